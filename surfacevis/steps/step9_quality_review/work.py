"""Step 9: send back each photo whose predicted quality is more than one grade from its label, either way."""

from surfacevis.datasets.job import Job
from surfacevis.prediction.review import quality_suspects
from surfacevis.runner.stage import Outcome
from surfacevis.steps.review import review


def run(job: Job) -> Outcome:
    return review(job, "quality", quality_suspects)
