"""Step 2: the photos of the chosen tiles, each once. The tiles themselves stay in the shared store."""

from collections.abc import Sequence
from typing import Any

from surfacevis.datasets.job import TileSnapshot
from surfacevis.steps.declaration import Step, TileStep
from surfacevis.steps.imported_table import unless_imported
from surfacevis.steps.step1_tiles import Tiles


class Metadata(TileStep[TileSnapshot]):
    key, number, title, table = "step2_metadata", 2, "metadata", "images"

    def needs(self) -> Sequence[Step]:
        return [unless_imported(Tiles(self.job))]

    def settings(self) -> Sequence[str]:
        return ["imagery.identity"]

    def inputs(self) -> dict[str, Any]:
        # Step 1's table has each tile's digest, unless it was imported.
        return super().inputs() if self.job.ledger.table("tiles") else {}
