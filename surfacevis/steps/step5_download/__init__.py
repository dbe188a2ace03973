"""Step 5: download a chunk's photos. Deleted ones are reported to step 4, which replaces them."""

from collections.abc import Sequence
from typing import Any

from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job, SharedFiles
from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.runner.stage import Record
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step4_select import selecting_step


class Download(Step[SharedFiles]):
    key, number, title, table = "step5_download", 5, "download", "downloads"
    facts_type = SharedFiles
    per_chunk = True
    passive_settings = ("classes.renamed",)  # it reads ledger rows, but uses only their ids

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.part = job.chunk

    def needs(self) -> Sequence[Step]:
        return [selecting_step(self.job)] if Chunks(self.job).is_drawn(self.chunk) else []

    def waits_for(self, order: Order) -> Sequence[Step]:
        return order.earlier_chunks(self, self.chunk)

    def settings(self) -> Sequence[str]:
        return ["version.image_size", "imagery.identity"]

    def inputs(self) -> dict[str, Any]:
        added = self.job.ledger.stamp("import", "finds", chunk=self.chunk)
        return {"added_photos": added, "own_photos": copies_stamp(self.job.workspace)}

    def expiry(self, record: Record) -> str | None:
        return self.lost_files(self.facts_in(record), "photos")
