"""A dry run: what would run, what it would cost, and the most that it could select."""

from dataclasses import dataclass

from surfacevis.annotation.class_changes import check_classes
from surfacevis.pipeline.running import LAST_STEP, Walk
from surfacevis.runner.runner import DryRunner
from surfacevis.runner.workspace import Where
from surfacevis.steps.step1_tiles import Tiles


@dataclass
class Preview:
    would_run: list[str]
    """Each step that may run, with the reason. A run stops earlier if it has to wait for people."""
    waiting: list[str]
    estimates: list[str]
    may_go_back: list[str]
    """Where a later step can send the run back to an earlier one."""


def preview(
    workspace: Where,
    version: str | None = None,
    chunk: str | None = None,
    *,
    until: int = LAST_STEP,
    refresh: bool = False,
) -> Preview:
    """Asks for no imagery and marks no step done. It does read the roads, and keeps them for the real run."""
    walk = Walk(workspace, version, chunk, until, refresh)
    check_classes(walk.job.workspace, read_only=True)
    runner = DryRunner(walk.job.workspace, walk.plan)
    walk.take(runner)
    due = runner.would_run
    waits = [state.reason for state in map(runner.state, walk.steps) if state.name == "waiting"]
    ways_back = walk.plan.ways_back(runner.seen)
    return Preview(
        [f"{stage}: {state.name}{f', {state.reason}' if state.reason else ''}" for stage, state in due.items()],
        list(dict.fromkeys(waits)),
        _estimates([step for step in dict.fromkeys([*walk.plan.steps(), *due]) if isinstance(step, Tiles)]),
        [f"{way.to}, if {way.when}" for way in ways_back if any(map(way.starts_at, due))],
    )


def _estimates(steps: list[Tiles]) -> list[str]:
    if not steps:
        return []
    from surfacevis.steps.step1_tiles.estimate import estimate

    return estimate([step.job for step in steps])
