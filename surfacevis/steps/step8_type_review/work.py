from surfacevis.datasets.job import Job
from surfacevis.prediction.review import type_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review.work import review


def run(job: Job) -> Outcome:
    return review(job, "type", type_suspects)
