"""The bias check: people label a random share of what the filter discarded, which shows what it costs each class."""

import math
from typing import Any

import pandas as pd

from surfacevis.annotation.ledger import taken_elsewhere
from surfacevis.config.version import AUDIT
from surfacevis.datasets import learning
from surfacevis.datasets.job import Job
from surfacevis.prediction.measures import class_counts
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.hashing import random_order
from surfacevis.steps.review import send


def run(job: Job) -> Outcome:
    assert job.version.audit
    discards = _discards(job)
    order = random_order(discards["image_id"], job.version.seed, "audit")
    drawn = discards.iloc[order[: math.ceil(round(job.version.audit.share * len(discards), 6))]]
    sent = drawn["image_id"].isin(job.ledger.rows("handout", chunk=AUDIT, columns=["image_id"])["image_id"])
    taken = drawn["image_id"].isin(taken_elsewhere(job.workspace, job.version.name)) & ~sent
    photos = learning.with_paths(job, drawn[~sent & ~taken])
    gone = photos["path"].isna()
    # The OSM tags of these photos are the ones in doubt, so people do not get to see them.
    task_files = send(job, AUDIT, photos[~gone], prelabels=False)
    dropped = {
        "not drawn": len(discards) - len(drawn),
        "that people already have": int(taken.sum()),
        "that are gone": int(gone.sum()),
    }
    return Outcome(int(sent.sum() + (~gone).sum()), "discards", dropped, outputs=task_files)


def _discards(job: Job) -> pd.DataFrame:
    """What the audited pool's filters discarded, less what was put back."""
    assert job.version.audit
    pool = job.of(job.version.audit.of)
    discards = pool.ledger.rows("discard", chunk=pool.chunk).drop_duplicates("image_id")
    return discards[~discards["image_id"].isin(pool.ledger.rows("restore", columns=["image_id"])["image_id"])]


def filter_cost(job: Job, labels: pd.DataFrame) -> dict[str, Any]:
    """What the filter costs each class, from a version's labels, as JSON. Empty until the audit has answers.

    For each class: `found` in the audit, `lost` (the estimate for all discards) with its 95% `interval`,
    `kept` by the filter, and `share_lost`.
    """
    audited = labels[labels["image_id"].isin(job.ledger.rows("handout", chunk=AUDIT, columns=["image_id"])["image_id"])]
    audited = audited[audited["surface_type"].notna() | audited["unusable"].notna()]
    if not job.version.audit or audited.empty:
        return {}
    discards, pool = _discards(job), job.of(job.version.audit.of).ledger
    filtered = {*pool.chunks("discard"), *filter(job.of(pool.version).version.filter_sources, pool.chunks("handout"))}
    handed = pool.rows("handout", columns=["image_id"])
    passed = labels[labels["image_id"].isin(handed.loc[handed["chunk"].isin(filtered), "image_id"])]
    found, kept = class_counts(audited), class_counts(passed)
    classes = {}
    for name in job.settings.classes.names:
        count, passing = found.get(name, 0), kept.get(name, 0)
        lost = count * len(discards) / len(audited)
        if lost or passing:
            classes[name] = {
                "found": count,
                "lost": round(lost),
                "interval": [round(share * len(discards)) for share in _wilson(count, len(audited))],
                "kept": passing,
                "share_lost": round(lost / (lost + passing), 3),
            }
    return {"discards": len(discards), "audited": len(audited), "classes": classes}


def _wilson(hits: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    centre, spread = hits + z * z / 2, z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (centre - spread) / (trials + z * z), (centre + spread) / (trials + z * z)
