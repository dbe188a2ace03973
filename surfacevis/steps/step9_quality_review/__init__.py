"""Step 9: send back each photo whose predicted quality is more than one grade from its label, either way."""

from surfacevis.steps.review import Review


class QualityReview(Review):
    key, number, title = "step9_quality_review", 9, "quality review"
    field = "quality"
