"""Where a version stands, read from the records alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.running import open_version
from surfacevis.pipeline.stages import Stages
from surfacevis.runner.runner import Runner
from surfacevis.runner.stage import Stage
from surfacevis.runner.workspace import Where, Workspace, opened
from surfacevis.text import columns


@dataclass
class Status:
    version: str
    kind: str
    steps: list[dict[str, Any]]
    classes: list[dict[str, Any]]
    finds: list[dict[str, Any]]
    filter_cost: list[dict[str, Any]]
    waiting: list[str]
    next: str
    """What to do now, as a sentence."""

    def __str__(self) -> str:
        tables = [columns(["step", "", "of", "state", ""], map(_step_row, self.steps))]
        for rows in (self.classes, self.finds, self.filter_cost):
            if rows:
                tables.append(columns([key.replace("_", " ") for key in rows[0]], (row.values() for row in rows)))
        return "\n\n".join([f"{self.version} ({self.kind})", *tables, f"Next: {self.next}"])


def status(workspace: Where, version: str) -> Status:
    """Each step's state, each class's counts, and what to do next."""
    workspace, target, _ = open_version(workspace, version)
    runner = Runner(workspace)
    steps = [_describe(runner, stage) for stage in Plan(Stages(workspace, target)).of(target)]
    job = Job(workspace, target)
    labelled = job.facts("step7_labels")
    waiting = list(dict.fromkeys(step["reason"] for step in steps if step["state"] == "waiting"))
    if any(step["state"] in ("missing", "stale") for step in steps):
        advice = f"surfacevis run --version {target.name}"
    elif waiting:
        advice = f"it waits for {waiting[0]}" + (f", and for {len(waiting) - 1} more" if waiting[1:] else "")
    else:
        advice = (
            f"all done. To publish: surfacevis release --version {target.name}"
            if labelled.get("classes")
            else "all done."
        )
    classes = list(_classes(job, labelled.get("classes", {})))
    return Status(
        target.name,
        target.kind,
        steps,
        classes,
        labelled.get("finds", []),
        labelled.get("filter_cost", []),
        waiting,
        advice,
    )


def started(workspace: Workspace) -> list[str]:
    """The versions that a command has been run for."""
    return [
        name
        for name in workspace.versions.names()
        if (workspace.data / "logs" / name).exists() or (workspace.annotations / name).exists()
    ]


def versions(workspace: Where) -> list[dict[str, Any]]:
    """The known versions, their kind and what each builds on. One that cannot be read says why."""
    workspace = opened(workspace)
    rows = []
    for name in workspace.versions.names():
        try:
            version = workspace.versions[name]
        except UserError as error:
            rows.append({"version": name, "kind": "invalid", "builds_on": [], "description": str(error)})
        else:
            rows.append(
                {
                    "version": name,
                    "kind": version.kind,
                    "builds_on": workspace.versions.builds_on(version),
                    "description": version.description,
                }
            )
    return rows


def _describe(runner: Runner, stage: Stage) -> dict[str, Any]:
    state, record = runner.state(stage), stage.record
    return {
        "step": stage.step,
        "title": stage.title,
        "version": stage.owner,
        "chunk": stage.chunk,
        "state": state.name,
        "reason": state.reason or None,
        "since": state.since,
        "finished_at": record and record.finished_at,
        "summary": record and record.summary(),
        "kept": record and record.kept,
        "dropped": record.dropped if record else {},
        "notes": record.notes if record else [],
    }


def _step_row(step: dict[str, Any]) -> list[Any]:
    details = {
        "done": (step["summary"] or "").partition(";")[0],
        "waiting": f"for {step['reason']}, since {(step['since'] or '')[:16].replace('T', ' ')} UTC",
    }
    scope = "/".join(filter(None, (step["version"], step["chunk"])))
    return [step["step"], step["title"], scope, step["state"], details.get(step["state"], step["reason"])]


def _classes(job: Job, labelled: dict[str, int]) -> Iterator[dict[str, Any]]:
    selected = job.facts("step4_select").get("classes", {})
    for name in dict.fromkeys([*selected, *(name for name in job.settings.classes.names if labelled.get(name))]):
        facts = selected.get(name, {})
        yield {
            "class": name,
            **{key: facts.get(key) for key in ("quota", "eligible", "selected")},
            "labelled": labelled.get(name, 0),
            "short_because_of": facts.get("short"),
        }
