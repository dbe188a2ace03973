from surfacevis.datasets import learning
from surfacevis.datasets.job import Job
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step6_batches.work import task_files


def run(job: Job) -> Outcome:
    assert job.chunk
    photos = job.ledger.rows("handout", chunk=job.chunk).drop_duplicates("image_id")
    learning.with_paths(job, photos)
    return Outcome(len(photos), outputs=task_files(job, job.chunk), is_news=False)
