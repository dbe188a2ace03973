from surfacevis.datasets.job import Job
from surfacevis.prediction.review import quality_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review.work import review


def run(job: Job) -> Outcome:
    return review(job, "quality", quality_suspects)
