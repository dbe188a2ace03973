"""The pipeline's results, in words."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from surfacevis.text import columns

if TYPE_CHECKING:
    from surfacevis.pipeline.preview import Preview
    from surfacevis.pipeline.running import Result
    from surfacevis.pipeline.status import Status, StepRow
    from surfacevis.runner.workspace import Workspace


def run_result(result: "Result", last_step: int | None = None) -> str:
    """`last_step` is where the command was told to stop, so that later steps may still be due."""
    state = "up to date" if last_step is None else f"step {last_step} is up to date"
    return "\n".join(f"Waiting for {what}" for what in result.waiting) or f"{result.version}: {state}."


def preview(result: "Preview") -> str:
    lines = [f"Would run {step}" for step in result.would_run]
    lines += [f"May repeat {step}" for step in result.may_go_back]
    lines += [f"Waiting for {what}" for what in result.waiting]
    return "\n".join([*(lines or ["Nothing to do."]), *result.estimates])


def status(result: "Status") -> str:
    parts = [f"{result.version} ({result.kind})"]
    parts.append(columns(["step", "", "version", "state", ""], map(_step_cells, result.steps)))
    parts += [_table(rows) for rows in (result.classes, result.finds) if rows]
    if cost := result.filter_cost:
        rows = [_cost_row(name, **figures) for name, figures in cost["classes"].items()]
        heading = f"Photos lost to the filter, from {cost['audited']:,} checked of {cost['discards']:,} discards:"
        parts.append("\n".join([heading, *([_table(rows)] if rows else [])]))
    if result.curve:
        curve = _table([_curve_row(**point) for point in result.curve])
        parts.append("\n".join(["The learning curve:", curve, *result.curve_notes]))
    else:
        parts += result.curve_notes
    if result.people:
        parts.append("\n".join([_table([_person_row(**person) for person in result.people]), *result.flags]))
    parts += ["\n".join(lines) for lines in (result.older_cases, result.unread_files) if lines]
    return "\n\n".join([*parts, f"Next: {result.next}"])


def nothing_started(workspace: "Workspace") -> str:
    from surfacevis.pipeline.setup import first_steps, has_map, nearby_workspace, numbered

    steps = numbered(first_steps(workspace))
    if has_map(workspace, workspace.settings.version or "city"):
        return f"You have a first map, but no labels yet. Next:\n{steps}"
    return nearby_workspace(workspace) or f"No version has been started. To start one:\n{steps}"


def _table(rows: Sequence[Mapping[str, object]]) -> str:
    filled = [key for key in rows[0] if any(row[key] is not None for row in rows)]
    return columns([key.replace("_", " ") for key in filled], ([row[key] for key in filled] for row in rows))


def _curve_row(labels: int, **figures: float | None) -> dict[str, object]:
    def shown(name: str, value: float) -> str:
        return f"{value:.0%}" if name.endswith("changed") else f"{value:.2f}"

    return {"labels": labels} | {name: None if value is None else shown(name, value) for name, value in figures.items()}


def _person_row(name: str, version: str, open: int, since: str | None, answers: int, **_: object) -> dict[str, object]:
    waiting_since = f"{since[:16].replace('T', ' ')} UTC" if since else None
    return {"annotator": name, "version": version, "answers": answers, "open_tasks": open, "open_since": waiting_since}


def _cost_row(name: str, found: int, lost: int, interval: list[int], kept: int, share_lost: float) -> dict[str, object]:
    return {
        "class": name,
        "found in the audit": found,
        "lost, estimated": lost,
        "95% interval": f"{interval[0]:,} to {interval[1]:,}",
        "kept": kept,
        "share lost": f"{share_lost:.0%}",
    }


def _step_cells(step: "StepRow") -> list[object]:
    details = {
        "done": (step["summary"] or "").partition(";")[0],
        "waiting": f"for {step['reason']}, since {(step['since'] or '')[:16].replace('T', ' ')} UTC",
    }
    scope = "/".join(filter(None, (step["version"], step["chunk"])))
    return [step["step"], step["title"], scope, step["state"], details.get(step["state"], step["reason"])]
