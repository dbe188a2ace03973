"""Running a version: all that is missing or stale, or one step."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from surfacevis.annotation.ledger import Ledger
from surfacevis.config.version import TEST_SET, Version
from surfacevis.errors import UserError
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.stages import TITLES, Stages
from surfacevis.progress import log
from surfacevis.runner.journal import journal
from surfacevis.runner.runner import Runner
from surfacevis.runner.stage import Record, Stage
from surfacevis.runner.workspace import Where, Workspace, opened

Report = Callable[[str], None]


@dataclass
class Result:
    """What a run did, and what it waits for."""

    version: str
    ran: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    waiting_since: str | None = None

    def __str__(self) -> str:
        return "\n".join(f"Waiting for {what}" for what in self.waiting) or f"{self.version}: up to date."


def open_version(workspace: Where, name: str, chunk: str | None = None) -> tuple[Workspace, Version, str | None]:
    """The chunk `test` is the test set, whichever version is given."""
    workspace = opened(workspace)
    version, named_chunk = workspace.versions.resolve(name)
    chunk = chunk or named_chunk
    return (workspace, workspace.versions[TEST_SET], None) if chunk == TEST_SET else (workspace, version, chunk)


def run(
    workspace: Where,
    version: str,
    chunk: str | None = None,
    *,
    until: int = 9,
    refresh: bool = False,
    report: Report = lambda line: None,
) -> Result:
    """Run what is missing or stale, as far as it gets without people. `report` gets a line as each step ends."""
    workspace, target, chunk = open_version(workspace, version, chunk)
    plan = Plan(Stages(workspace, target, refresh=refresh), in_order_from=None if chunk or until < 6 else 5)

    def may_run(stage: Stage) -> bool:
        return stage.owner != target.name or (stage.step or 0) <= until

    with running(workspace, target, report) as (runner, result):
        stages = [stage for stage in plan.of(target, chunk) if may_run(stage)]
        runner.settle(stages, may_run)
        while until >= 6 and workspace.settings.label_studio and _exchange(workspace, stages):
            runner.forget()
            runner.settle(stages, may_run)
        _note_waits(runner, stages, result)
    return result


def run_step(
    workspace: Where,
    step: int,
    version: str,
    chunk: str | None = None,
    *,
    force: bool = False,
    report: Report = lambda line: None,
) -> Result:
    """Run one step, for one chunk or for each whose turn it is. An earlier step that is not done is an error."""
    workspace, target, chunk = open_version(workspace, version, chunk)
    plan = Plan(Stages(workspace, target, force=force), in_order_from=None if chunk else 6)
    stages = plan.step(target, step, chunk) if 0 <= step < len(TITLES) else []
    if not stages:
        raise UserError(f"{target.name} has no step {step}. Its steps: surfacevis status --version {target.name}")

    def may_run(other: Stage) -> bool:
        # Step 4 runs again when step 5 finds a photo deleted; steps 1–3 when step 4 asks for more tiles.
        return other in stages or other.step is None or (other.owner == target.name and other.step < min(step, 7))

    with running(workspace, target, report) as (runner, result):
        ready = []
        for stage in stages:
            obstacle = _obstacle(runner, stage, stages) if force or not runner.state(stage).done else None
            if obstacle is None:
                ready.append(stage)
                if force and all(runner.ensure(need, may_run) for need in stage.needs):
                    runner.execute(stage, force=True)
                runner.ensure(stage, may_run)
            elif runner.state(obstacle).name == "waiting":
                ready.append(obstacle)
            elif not runner.ran and (obstacle.step != 7 or not ready):
                raise UserError(_run_first(runner, obstacle, target, step))
            else:
                result.waiting.append(f"{obstacle}, before {stage}")
                break
        runner.settle(ready, may_run)
        _note_waits(runner, ready, result)
    return result


@contextmanager
def running(workspace: Workspace, version: Version, report: Report) -> Iterator[tuple[Runner, Result]]:
    result = Result(version.name)

    def finished(stage: Stage, record: Record) -> None:
        result.ran.append(str(stage))
        if stage.title != "answers" and record.facts.get("is_news", True):
            for line in (f"{stage.heading}: {record.summary()}", *(f"  {note}" for note in record.notes)):
                log.debug("%s", line)
                report(line)

    with workspace.lock(version.name), journal(workspace, version.name, result):
        yield Runner(workspace, finished), result
        workspace.digests.save()


def _note_waits(runner: Runner, stages: list[Stage], result: Result) -> None:
    waits = [state for state in map(runner.state, stages) if state.name == "waiting"]
    result.waiting += dict.fromkeys(state.reason for state in waits)
    result.waiting_since = min((state.since for state in waits if state.since), default=None)


def _exchange(workspace: Workspace, stages: list[Stage]) -> bool:
    """Push batches to Label Studio and pull answers. True if any came."""
    from surfacevis.annotation.sync import sync

    owners = dict.fromkeys(stage.owner for stage in stages)
    news = [sync(workspace, owner) for owner in owners if Ledger(workspace, owner).stamp("handout", "revision")]
    return any(news)


def _obstacle(runner: Runner, stage: Stage, requested: list[Stage]) -> Stage | None:
    """The first earlier step that is not done. Reading the roads is no step: it happens when it is needed."""
    earlier = (other for other in (*stage.after(), *stage.needs) if other.step is not None and other not in requested)
    return next((other for other in earlier if not runner.state(other).done), None)


def _run_first(runner: Runner, obstacle: Stage, target: Version, step: int) -> str:
    earliest = obstacle
    while earlier := _obstacle(runner, earliest, []):
        earliest = earlier
    state = runner.state(earliest)
    owner = target.name if earliest.step == 0 else earliest.owner
    chunk = f" --chunk {earliest.chunk}" if earliest.chunk else ""
    first = f"surfacevis run-step {earliest.step} --version {owner}{chunk}"
    reason = f" ({state.reason})" if state.reason else ""
    message = f"Step {step} cannot run yet: {earliest} is {state.name}{reason}. Run: {first}"
    if earliest is not obstacle:
        message += (
            f"\nOr run all steps up to {obstacle}: surfacevis run --version {obstacle.owner} --until {obstacle.step}"
        )
    return message
