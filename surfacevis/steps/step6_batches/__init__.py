"""Step 6: give people the photos of a chunk that they do not have yet, less those that the filter vetoes."""

from collections.abc import Sequence
from typing import Any

from surfacevis.extras import has_extra
from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.steps.declaration import Step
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
