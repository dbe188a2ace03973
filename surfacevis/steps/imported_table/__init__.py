"""Steps 1–3 for a version whose tiles, images or matches were imported."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from surfacevis.runner.stage import Outcome
from surfacevis.steps.declaration import Step


class ImportedTable(Step):
    """Takes the place of a step, under that step's key."""

    def __init__(self, replaced: Step) -> None:
        self.key, self.number, self.title, self.table = replaced.key, replaced.number, replaced.title, replaced.table
        super().__init__(replaced.job)

    def settings(self) -> Sequence[str]:
        return ["classes.renamed"]

    def inputs(self) -> dict[str, Any]:
        return {"imported_table": self.job.ledger.stamp("table", chunk=self.table)}

    def run(self) -> Outcome:
        return import_module(f"{__name__}.work").run(self.job, self.job.ledger, self.table)


def unless_imported(step: Step) -> Step:
    return ImportedTable(step) if step.job.ledger.stamp("table", chunk=step.table) else step
