"""Steps 8 and 9: a model that never saw a photo doubts its label, and people look at it again."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from surfacevis.config.version import REVIEWS
from surfacevis.runner.stage import Outcome
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step6_batches import HAND_OUT_SETTINGS
from surfacevis.steps.step7_labels import Labels


class Review(Step):
    field: str
    """`type` or `quality`."""
    table = "review"
    passive_settings = HAND_OUT_SETTINGS

    def needs(self) -> Sequence[Step]:
        return Labels(self.job).needs()

    def waits_for(self, order: Order) -> Sequence[Step]:
        return [*order.earlier_chunks(self, REVIEWS[self.field]), Labels(self.job)]

    def outdated_by(self, order: Order) -> Sequence[Step]:
        return [Labels(self.job)]

    def settings(self) -> Sequence[str]:
        return ["version.review_types", "classes", "test_cities"]

    def inputs(self) -> dict[str, Any]:
        # The answers to reviews are left out, or every review would start another.
        chunks = Labels(self.job).facts.chunks
        return {
            "labels": {name: counts.model_dump() for name, counts in chunks.items() if name not in REVIEWS.values()},
            "predictions": self.job.ledger.stamp("predictions"),
        }

    def run(self) -> Outcome:
        return import_module(f"{__name__}.work").review(self)


class TypeReview(Review):
    """Sends back each photo whose predicted type differs from its label."""

    key, number, title = "step8_type_review", 8, "type review"
    field = "type"


class QualityReview(Review):
    """Sends back each photo whose predicted quality is more than one grade from its label, either way."""

    key, number, title = "step9_quality_review", 9, "quality review"
    field = "quality"
