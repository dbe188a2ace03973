"""How many photos of each class the filter loses, estimated from a labelled random sample of its discards."""

import math

import pandas as pd

from surfacevis.config.version import AUDIT
from surfacevis.datasets.chunk_photos import audited_discards
from surfacevis.datasets.job import Job
from surfacevis.prediction.measures import class_counts
from surfacevis.steps.step7_labels import ClassCost, FilterCost


def filter_cost(job: Job, labels: pd.DataFrame) -> FilterCost:
    audited = labels[labels["image_id"].isin(job.ledger.rows("handout", chunk=AUDIT, columns=["image_id"])["image_id"])]
    audited = audited[audited["surface_type"].notna() | audited["unusable"].notna()]
    if not job.version.audit or audited.empty:
        return FilterCost()
    discards, pool = audited_discards(job), job.of(job.version.audit.of).ledger
    filtered = {*pool.chunks("discard"), *filter(job.of(pool.version).version.filter_sources, pool.chunks("handout"))}
    handed = pool.rows("handout", columns=["image_id"])
    passed = labels[labels["image_id"].isin(handed.loc[handed["chunk"].isin(filtered), "image_id"])]
    found, kept = class_counts(audited), class_counts(passed)
    classes = {}
    for name in job.settings.classes.names:
        count, passing = found.get(name, 0), kept.get(name, 0)
        lost = count * len(discards) / len(audited)
        if lost or passing:
            classes[name] = ClassCost(
                found=count,
                lost=round(lost),
                interval=[round(share * len(discards)) for share in _wilson(count, len(audited))],
                kept=passing,
                share_lost=round(lost / (lost + passing), 3),
            )
    return FilterCost(discards=len(discards), audited=len(audited), classes=classes)


def _wilson(hits: int, trials: int, z: float = 1.96) -> tuple[float, float]:
    centre, spread = hits + z * z / 2, z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (centre - spread) / (trials + z * z), (centre + spread) / (trials + z * z)
