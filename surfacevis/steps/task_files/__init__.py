"""The task files of a round that the recipe does not have, such as a review that was started with `run-step`."""

from collections.abc import Sequence
from typing import Any

from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.steps.declaration import Step
from surfacevis.steps.step6_batches import HAND_OUT_SETTINGS


class TaskFiles(Step):
    """Writes them from the ledger. After a kill, or the loss of `data/`, nothing else would."""

    key, title = "task_files", "task files"
    per_chunk = True
    passive_settings = HAND_OUT_SETTINGS

    def settings(self) -> Sequence[str]:
        return ["classes", "classes.descriptions"]

    def inputs(self) -> dict[str, Any]:
        batches = self.job.ledger.stamp("handout", chunk=self.chunk)
        return {"batches": batches, "own_photos": copies_stamp(self.job.workspace)}
