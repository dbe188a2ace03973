"""The bias check: people label a random share of what the filter discarded, which shows what it costs each class."""

from collections.abc import Sequence
from typing import Any

from surfacevis.config.version import AUDIT
from surfacevis.datasets.job import Job
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step6_batches import HAND_OUT_SETTINGS, Batches


class Audit(Step):
    key, number, title = "audit", 6, "audit"
    per_chunk = True
    passive_settings = HAND_OUT_SETTINGS

    def __init__(self, job: Job) -> None:
        super().__init__(job.for_chunk(AUDIT))

    def waits_for(self, order: Order) -> Sequence[Step]:
        return order.labels_of_sources(self.owner)

    def outdated_by(self, order: Order) -> Sequence[Step]:
        if not (audit := self.job.version.audit):
            return []
        pool = self.job.of(audit.of)
        return [Batches(pool.for_chunk(name)) for name in pool.version.chunk_names]

    def settings(self) -> Sequence[str]:
        return ["version.audit", "version.seed", "classes"]

    def inputs(self) -> dict[str, Any]:
        audit = self.job.version.audit
        return {"discards": self.job.of(audit.of).ledger.stamp("discard") if audit else None}
