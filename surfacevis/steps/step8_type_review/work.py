"""Step 8: send back each photo whose type, predicted by a model that never saw it, differs from its label."""

from surfacevis.datasets.job import Job
from surfacevis.prediction.review import type_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review import review


def run(job: Job) -> Outcome:
    return review(job, "type", type_suspects)
