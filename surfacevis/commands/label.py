"""`label`: the labelling page."""

from functools import partial
from pathlib import Path

from surfacevis.annotation.desk import Desk
from surfacevis.config.version import WHOLE
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import with_batches
from surfacevis.errors import UserError
from surfacevis.labelling_page.content import Json
from surfacevis.labelling_page.server import LabellingPage
from surfacevis.pipeline.running import Report, open_version, refresh_labels, run
from surfacevis.runner.workspace import Where, Workspace
from surfacevis.steps.next_round import NextRound, photos_to_come
from surfacevis.steps.step4_select import Select


def label(
    workspace: Where, version: str | None = None, *, name: str | None = None, port: int | None = None
) -> LabellingPage:
    """Start serving `name`'s tasks on loopback. The result has `url`, `wait()` and `close()`.

    For a labelled set, it serves the first of the versions that it unites in which `name` has open tasks.
    """
    asked = Job(*open_version(workspace, version))
    sources = with_batches(asked) if asked.version.labels else []
    job, *later = [one for one in sources if _has_tasks(one, name)] or [asked]
    desk = Desk(job.workspace, job.version.name, name)
    work = partial(_bring_up_to_date, job.workspace.root, job.version.name)
    progress = partial(_progress, job, asked, [one.version.name for one in later])
    return LabellingPage(job, desk, work, progress, port)


def _has_tasks(job: Job, name: str | None) -> bool:
    try:
        return bool(Desk(job.workspace, job.version.name, name).tasks())
    except UserError:  # that version has other annotators
        return False


def _bring_up_to_date(root: Path, version: str, report: Report) -> None:
    workspace = Workspace(root)  # opened again, since the settings may have been edited
    if workspace.versions[version].selection.active or workspace.settings.imagery.source == "folder":
        run(workspace, version, ahead=True, report=report)
    else:  # a whole run could spend days of requests, which nobody asked for
        refresh_labels(workspace, version)


def _progress(job: Job, asked: Job, later: list[str]) -> Json:
    """`later` names the other versions in which this person has open tasks."""
    name = job.version.name
    if asked.version.labels:
        if later:
            again = "Stop `surfacevis label` with Ctrl+C, and start it again."
            return {"when_done": f"You also have photos to label in {' and '.join(later)}. {again}"}
        return {"when_done": f"To get the next photos, if there are any: surfacevis run --version {asked.version.name}"}
    if not job.ledger.stamp("handout"):
        return {"when_done": f"{name} has no photos to label. To see why: surfacevis status --version {name}"}
    if not job.version.selection.active:
        return {"when_done": f"To see what comes next: surfacevis status --version {name}"}
    rounds, total = NextRound(job).facts, job.version.selection.total
    why = f"No more photos can be chosen. To see why: surfacevis status --version {name}"
    if total and Select(job).facts.chunks.get(WHOLE, 0) >= total:
        why = f"To label more than {total:,} photos, raise `selection.total` in configs/{name}.yaml."
    return {
        "to_come": 0 if rounds.is_exhausted else photos_to_come(job),
        "advice": rounds.verdict if rounds.has_levelled_off else None,
        "when_done": f"Make the map with: surfacevis map-roads --version {name}\n\n{why}",
    }
