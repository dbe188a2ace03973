"""Step 4: fill each class's quota under the caps, and cut the selection into chunks."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job
from surfacevis.runner.stage import Facts
from surfacevis.steps.declaration import Feedback, Step
from surfacevis.steps.imported_table import unless_imported
from surfacevis.steps.step0_test_cities import LOST_PHOTOS, TestCities
from surfacevis.steps.step1_tiles import Tiles
from surfacevis.steps.step2_metadata import Metadata
from surfacevis.steps.step3_intersect import Intersect

CANDIDATES = "candidates"  # the table, and the part of the result, that active rounds are chosen from
CHOSEN = Feedback("chosen", (4,), "a round was chosen")


class ClassSelection(Facts):
    quota: int | None = None
    eligible: int = 0
    selected: int = 0
    short: str | None = None
    """What keeps it below its quota."""


class SelectionFacts(Facts):
    classes: dict[str, ClassSelection] = Field({})
    chunks: dict[str, int] = Field({})
    """Each chunk's number of photos."""
    candidates: int = 0
    """With `selection.active`: the photos that later rounds can still take."""


class Select(Step[SelectionFacts]):
    key, number, title, table = "step4_select", 4, "select", "selection"
    facts_type = SelectionFacts
    part = "barred"

    def needs(self) -> Sequence[Step]:
        job, imported = self.job, Chunks(self.job).imported_tables
        if "selection" in imported:
            return []
        if job.version.pools:
            pools = [selecting_step(job.of(pool)) for pool in job.version.pools]
            matches = [need for pool in pools for need in pool.needs()] if job.version.top_up else []
            return list(dict.fromkeys([*matches, *pools]))
        if "matches" in imported:
            return [unless_imported(Intersect(job))]
        tiles = [] if "images" in imported else [TestCities(job), unless_imported(Tiles(job))]
        return [*tiles, unless_imported(Metadata(job)), *([Intersect(job)] if job.version.matching else [])]

    def settings(self) -> Sequence[str]:
        recipe = ["seed", "photos", "selection", "chunk_sizes", "has_matching", "top_up", "draws_from"]
        recipe += ["tiles.area", "tiles.extra_rounds"]
        return ["classes", "area", "test_cities", *(f"version.{name}" for name in recipe)]

    def inputs(self) -> dict[str, Any]:
        return {"imports": self.job.ledger.stamp("import", "table")}

    def feedback(self) -> Sequence[Feedback]:
        return [LOST_PHOTOS, CHOSEN] if self.job.version.selection.active else [LOST_PHOTOS]


def selecting_step(job: Job) -> Step:
    """The step that writes a version's `selection`."""
    return TestCities(job) if job.version.kind == "test" else Select(job)
