"""Step 0: draw the test set from the test cities, and note what must stay out of training."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from surfacevis.config.version import TEST_SET
from surfacevis.datasets.job import Job, TileSnapshot
from surfacevis.steps.declaration import Feedback, Step, TileStep
from surfacevis.steps.roads import roads_of

LOST_PHOTOS = Feedback("lost", (5, 6), "a photo was deleted, is available again, or is in another version")


class TestCityFacts(TileSnapshot):
    chunks: dict[str, int] = Field({})


class TestCities(TileStep[TestCityFacts]):
    """It belongs to the workspace's test set, whichever pool asks for it."""

    __test__ = False  # not a pytest class
    key, number, title, table = "step0_test_cities", 0, "test cities", "test-images"
    facts_type = TestCityFacts
    passive_settings = ("classes.renamed",)  # it reads ledger rows, but test photos have no pre-labels

    def __init__(self, job: Job) -> None:
        super().__init__(job if job.version.kind == "test" else job.of(TEST_SET))

    def needs(self) -> Sequence[Step]:
        return roads_of(self.job) if self.job.settings.test_cities else []

    def settings(self) -> Sequence[str]:
        draw = ["version.seed", "version.photos", "version.selection", "version.tiles.area", "version.has_matching"]
        return [*(super().settings() if self.job.settings.test_cities else ["test_cities"]), *draw]

    def inputs(self) -> dict[str, Any]:
        if not self.job.settings.test_cities:
            return {}
        return super().inputs() | {"imports": self.job.ledger.stamp("import", "table")}

    def feedback(self) -> Sequence[Feedback]:
        return [LOST_PHOTOS]
