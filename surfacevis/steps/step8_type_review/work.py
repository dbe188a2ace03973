from surfacevis.datasets.job import Job
from surfacevis.prediction.review import type_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review.work import review
from surfacevis.steps.step8_type_review import TypeReview


def run(job: Job) -> Outcome:
    return review(TypeReview(job), type_suspects)
