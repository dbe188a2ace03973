"""`label`: the labelling page."""

from functools import partial
from pathlib import Path

from surfacevis.annotation.desk import Desk
from surfacevis.datasets.job import Job
from surfacevis.labelling_page.content import Json
from surfacevis.labelling_page.server import LabellingPage
from surfacevis.pipeline.running import Report, open_version, refresh_labels, run
from surfacevis.runner.workspace import Where, Workspace
from surfacevis.steps.next_round import NextRound, photos_to_come


def label(
    workspace: Where, version: str | None = None, *, name: str | None = None, port: int | None = None
) -> LabellingPage:
    """Start serving `name`'s tasks on loopback. The result has `url`, `wait()` and `close()`."""
    job = Job(*open_version(workspace, version))
    desk = Desk(job.workspace, job.version.name, name)
    work = partial(_bring_up_to_date, job.workspace.root, job.version.name)
    return LabellingPage(job, desk, work, partial(_progress, job), port)


def _bring_up_to_date(root: Path, version: str, report: Report) -> None:
    workspace = Workspace(root)  # anew, since the settings may have been edited
    if workspace.versions[version].selection.active or workspace.settings.imagery.source == "folder":
        run(workspace, version, ahead=True, report=report)
    else:  # a whole run could spend days of requests, which nobody asked for
        refresh_labels(workspace, version)


def _progress(job: Job) -> Json:
    name = job.version.name
    if not job.ledger.stamp("handout"):
        return {"when_done": f"{name} has handed out no photos. To see why: surfacevis status --version {name}"}
    if not job.version.selection.active:
        return {"when_done": f"To see what comes next: surfacevis status --version {name}"}
    learnt = NextRound(job).facts
    return {
        "to_come": 0 if learnt.is_exhausted else photos_to_come(job),
        "advice": learnt.verdict if learnt.has_levelled_off else None,
        "when_done": "Make the map with: surfacevis map-roads\nTo label more, raise `selection.total` in the recipe.",
    }
