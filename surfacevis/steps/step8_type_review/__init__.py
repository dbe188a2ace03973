"""Step 8: send back each photo whose type, predicted by a model that never saw it, differs from its label."""

from surfacevis.steps.review import Review


class TypeReview(Review):
    key, number, title = "step8_type_review", 8, "type review"
    field = "type"
