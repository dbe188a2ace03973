from surfacevis.datasets.job import Job
from surfacevis.prediction.review import quality_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review.work import review
from surfacevis.steps.step9_quality_review import QualityReview


def run(job: Job) -> Outcome:
    return review(QualityReview(job), quality_suspects)
