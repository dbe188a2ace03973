import math

from surfacevis.annotation.dealing import hand_out
from surfacevis.annotation.ledger import taken_elsewhere
from surfacevis.config.version import AUDIT
from surfacevis.datasets import learning
from surfacevis.datasets.chunk_photos import audited_discards
from surfacevis.datasets.job import Job
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.hashing import random_order
from surfacevis.steps.step6_batches.work import task_files


def run(job: Job) -> Outcome:
    assert job.version.audit
    discards = audited_discards(job)
    order = random_order(discards["image_id"], job.version.seed, "audit")
    drawn = discards.iloc[order[: math.ceil(round(job.version.audit.share * len(discards), 6))]]
    sent = drawn["image_id"].isin(job.ledger.rows("handout", chunk=AUDIT, columns=["image_id"])["image_id"])
    taken = drawn["image_id"].isin(taken_elsewhere(job.workspace, job.version.name)) & ~sent
    photos = learning.with_paths(job, drawn[~sent & ~taken])
    gone = photos["path"].isna()
    # Show no pre-labels: the OSM tags of these photos are what the filter doubted.
    if not gone.all():
        hand_out(job.workspace, job.version, AUDIT, photos[~gone], prelabels=False)
    dropped = {
        "outside the random sample": len(discards) - len(drawn),
        "already given to people": int(taken.sum()),
        "no longer available": int(gone.sum()),
    }
    total = int(sent.sum() + (~gone).sum())
    return Outcome(total, "discards", dropped, outputs=task_files(job, AUDIT), verbs=("handed out", "left"))
