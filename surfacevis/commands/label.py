"""`label`: the labelling page."""

from functools import partial
from pathlib import Path

from surfacevis.annotation.desk import Desk
from surfacevis.datasets.job import Job
from surfacevis.labelling_page.content import Json
from surfacevis.labelling_page.server import LabellingPage
from surfacevis.pipeline.running import Report, open_version, refresh_labels, run
from surfacevis.runner.workspace import Where, Workspace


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
    if workspace.settings.imagery.source == "folder":
        run(workspace, version, report=report)
    else:  # a whole run could spend days of requests, which nobody asked for
        refresh_labels(workspace, version)


def _progress(job: Job) -> Json:
    return {}
