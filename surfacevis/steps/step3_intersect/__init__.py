"""Step 3: give each photo the tags of its road."""

from collections.abc import Sequence
from typing import Any

from surfacevis.steps.declaration import Step
from surfacevis.steps.imported_table import unless_imported
from surfacevis.steps.roads import Roads, roads_of
from surfacevis.steps.step2_metadata import Metadata


class Intersect(Step):
    key, number, title, table = "step3_intersect", 3, "intersect", "matches"

    def needs(self) -> Sequence[Step]:
        return [*roads_of(self.job), unless_imported(Metadata(self.job))]

    def settings(self) -> Sequence[str]:
        return ["version.matching", "classes"]

    def inputs(self) -> dict[str, Any]:
        return {"road_snapshot": Roads(self.job).facts.snapshot, "database": self.job.database}
