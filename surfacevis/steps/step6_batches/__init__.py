"""Step 6: give people the photos of a chunk that they do not have yet, less those that the filter vetoes."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from surfacevis.extras import has_extra
from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.runner.stage import Outcome
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step5_download import Download

# What went to people is frozen, so these apply to later batches only.
HAND_OUT_SETTINGS = ["annotators", "batch_size", "classifier", "imagery", "version.annotators"]
HAND_OUT_SETTINGS += ["checks", "version.seed", "version.chunks", "version.image_size"]


class Batches(Step):
    key, number, title = "step6_batches", 6, "batches"
    per_chunk = True
    passive_settings = (*HAND_OUT_SETTINGS, "test_cities")

    def needs(self) -> Sequence[Step]:
        return [Download(self.job)]

    def waits_for(self, order: Order) -> Sequence[Step]:
        return [*order.earlier_chunks(self, self.chunk), *order.training_labels(self.job)]

    def settings(self) -> Sequence[str]:
        return ["classes", "classes.descriptions"]  # the task files list them

    def inputs(self) -> dict[str, Any]:
        ledger, filter_sources = self.job.ledger, self.job.version.filter_sources(self.chunk or "")
        return {
            "filter": filter_sources,
            "predictions": filter_sources and [ledger.stamp("predictions"), has_extra("vision")],
            "own_photos": copies_stamp(self.job.workspace),
            "restored_discards": ledger.stamp("restore", chunk=self.chunk),
        }


class TaskFiles(Step):
    """Writes the task files of a chunk that the recipe does not have, such as a review started with `run-step`.

    After a kill, or the loss of `data/`, no other step would write them again.
    """

    key, title = "task_files", "task files"
    per_chunk = True
    passive_settings = HAND_OUT_SETTINGS

    def settings(self) -> Sequence[str]:
        return ["classes", "classes.descriptions"]

    def inputs(self) -> dict[str, Any]:
        batches = self.job.ledger.stamp("handout", chunk=self.chunk)
        return {"batches": batches, "own_photos": copies_stamp(self.job.workspace)}

    def run(self) -> Outcome:
        return import_module(f"{__name__}.work").rewrite_task_files(self.job)
