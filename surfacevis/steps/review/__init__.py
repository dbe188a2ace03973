"""What steps 8 and 9 share: a model that never saw a photo doubts its label, and people look at it again."""

from collections.abc import Sequence
from typing import Any

from surfacevis.config.version import REVIEWS
from surfacevis.steps.declaration import Step
from surfacevis.steps.step6_batches import HAND_OUT_SETTINGS
from surfacevis.steps.step7_labels import Labels


class Review(Step):
    field: str
    """`type` or `quality`."""
    table = "review"
    passive_settings = HAND_OUT_SETTINGS

    def needs(self) -> Sequence[Step]:
        return Labels(self.job).needs()

    def settings(self) -> Sequence[str]:
        return ["version.review_types", "classes", "test_cities"]

    def inputs(self) -> dict[str, Any]:
        # The answers to reviews are left out, or every review would start another.
        chunks = Labels(self.job).facts.chunks
        return {
            "labels": {name: counts.model_dump() for name, counts in chunks.items() if name not in REVIEWS.values()},
            "predictions": self.job.ledger.stamp("predictions"),
        }
