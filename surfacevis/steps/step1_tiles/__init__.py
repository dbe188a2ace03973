"""Step 1: choose tiles. They are ranked from OSM alone, and imagery is asked for only until there are enough."""

from collections.abc import Sequence

from pydantic import Field

from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job, TileSnapshot
from surfacevis.steps.declaration import Feedback, Step, TileStep
from surfacevis.steps.imported_table import unless_imported
from surfacevis.steps.roads import roads_of
from surfacevis.steps.step0_test_cities import TestCities

SHORT_QUOTAS = Feedback("short", (4,), "a class has fewer photos than its quota")


class TileFacts(TileSnapshot):
    held_out: list[str] = Field([])


class Tiles(TileStep[TileFacts]):
    key, number, title, table = "step1_tiles", 1, "tiles", "tiles"
    facts_type = TileFacts
    part = "barred"

    def needs(self) -> Sequence[Step]:
        pools = map(self.job.of, self.job.version.tiles.avoid)
        avoided = [unless_imported(Tiles(pool)) for pool in pools if _has_tiles(pool)]
        return [*roads_of(self.job), TestCities(self.job), *avoided]

    def settings(self) -> Sequence[str]:
        strategy = self.job.version.tiles.strategy
        return [
            *super().settings(),
            "version.tiles",
            "version.has_matching",
            "version.photos.exclude_highways",
            *(["version.seed"] if strategy != "all" else []),
            *(["classes", "version.selection.classes"] if strategy == "per_class" else []),
        ]

    def feedback(self) -> Sequence[Feedback]:
        return [SHORT_QUOTAS] if self.job.version.tiles.extra_rounds else []


def _has_tiles(job: Job) -> bool:
    is_pool = job.version.kind != "test" and not job.version.pools
    return is_pool and not Chunks(job).imported_tables & {"images", "matches", "selection"}


def extra_rounds(job: Job) -> dict[str, int]:
    """For each class, how often step 4 has asked for more tiles."""
    requests = job.ledger.entries(SHORT_QUOTAS.kind)
    return requests[-1].details["rounds"] if requests else {}
