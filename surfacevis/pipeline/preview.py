"""A dry run: what would run, what it would cost, and the most that it could select."""

from collections.abc import Iterator
from dataclasses import dataclass

from surfacevis.annotation.class_changes import check_classes
from surfacevis.pipeline.running import LAST_STEP, Walk
from surfacevis.runner.runner import DryRunner, Runner
from surfacevis.runner.stage import Stage
from surfacevis.runner.workspace import Where
from surfacevis.steps.declaration import Step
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
    return Preview(
        [f"{stage}: {state.name}{f', {state.reason}' if state.reason else ''}" for stage, state in due.items()],
        list(dict.fromkeys(waits)),
        _estimates([step for step in dict.fromkeys([*walk.plan.steps(), *due]) if isinstance(step, Tiles)]),
        list(dict.fromkeys(way for stage in due for way in _ways_back(runner, stage, stage.number))),
    )


def _ways_back(runner: Runner, stage: Stage, from_step: int | None) -> Iterator[str]:
    for need in runner.needs(stage):
        if isinstance(need, Step) and need.owner == stage.owner:
            yield from (f"{need}, if {way.when}" for way in need.feedback() if from_step in way.from_steps)
            yield from _ways_back(runner, need, from_step)


def _estimates(steps: list[Tiles]) -> list[str]:
    if not steps:
        return []
    from surfacevis.steps.step1_tiles.estimate import estimate

    return estimate([step.job for step in steps])
