"""Running a version: all that is missing or stale, or one step."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.ledger import Ledger, refuse_empty_files
from surfacevis.config.version import TEST_SET, Version
from surfacevis.datasets.job import Job, RunContext
from surfacevis.datasets.upkeep import catch_up
from surfacevis.errors import UserError
from surfacevis.imagery.stamp import listed_once
from surfacevis.pipeline.false_starts import refuse_empty_test_set, refuse_lost_recipes
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.setup import command, missing_setup, numbered, require_workspace, version_or_default
from surfacevis.progress import log
from surfacevis.runner.journal import journal
from surfacevis.runner.runner import Runner, Schedule
from surfacevis.runner.stage import Outcome, Record, Stage
from surfacevis.runner.workspace import Where, Workspace, opened
from surfacevis.steps.declaration import TileStep
from surfacevis.steps.step6_batches import Batches, TaskFiles
from surfacevis.steps.step7_labels import Labels
from surfacevis.text import count

Report = Callable[[str], None]
LAST_STEP = 9


@dataclass
class Result:
    """What a run did, and what it waits for."""

    version: str
    ran: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    waiting_since: str | None = None


def open_version(
    workspace: Where, name: str | None, chunk: str | None = None, *, until: int | None = None
) -> tuple[Workspace, Version, str | None]:
    """As `find_version`, but a folder that is no workspace is refused. `until` is the step that the user asked for."""
    found = find_version(workspace, name, chunk)
    require_workspace(found[0], found[1].name, until)
    refuse_lost_recipes(Job(*found))
    return found


def find_version(workspace: Where, name: str | None, chunk: str | None = None) -> tuple[Workspace, Version, str | None]:
    """With no name, the workspace's default version. The chunk `test` is the test set, whichever version is given."""
    workspace = opened(workspace)
    version, named_chunk = workspace.versions.resolve(version_or_default(workspace, name))
    chunk = chunk or named_chunk
    return (workspace, workspace.versions[TEST_SET], None) if chunk == TEST_SET else (workspace, version, chunk)


class Walk:
    """The way that `run` takes through a version's plan. A dry run takes the same way."""

    def __init__(
        self, workspace: Where, version: str | None, chunk: str | None, until: int, refresh: bool, ahead: bool = False
    ) -> None:
        job = Job(*open_version(workspace, version, chunk, until=until if until < LAST_STEP else None))
        context = RunContext(frozenset(_with_own_imagery(job) if refresh else ()), keeps_round_ready=ahead)
        self.job = Job(job.workspace, job.version, job.chunk, context=context)
        self._until = until
        self.reaches_people = until >= Batches.number
        self.plan = Plan(self.job, in_order_from=5 if self.reaches_people and not job.chunk else None)
        self.steps = [step for step in self.plan.steps() if self._may_run(step)]

    def take(self, runner: Runner) -> None:
        with listed_once(self.job.workspace):
            runner.settle(self.steps, self._may_run)

    def _may_run(self, stage: Stage) -> bool:
        return stage.owner != self.job.version.name or (stage.number or 0) <= self._until


def _with_own_imagery(job: Job) -> set[str]:
    """What `--refresh` applies to: the version, and those that its photos or labels come from."""
    sources = map(job.of, [*job.version.labels, *job.version.pools])
    return {job.version.name}.union(*map(_with_own_imagery, sources))


def run(
    workspace: Where,
    version: str | None = None,
    chunk: str | None = None,
    *,
    until: int = LAST_STEP,
    refresh: bool = False,
    ahead: bool = False,
    report: Report = lambda line: None,
) -> Result:
    """Run what is missing or stale, as far as it gets without people. `report` gets a line as each step ends.

    With `ahead`, an active round is chosen while the one before is still being labelled.
    """
    walk = Walk(workspace, version, chunk, until, refresh, ahead)
    with running(walk.job, walk.plan, report) as (runner, result):
        if walk.reaches_people:
            refuse_empty_test_set(walk.job, runner)
        walk.take(runner)
        while walk.reaches_people and walk.job.settings.label_studio and _exchange(walk.job.workspace, walk.steps):
            runner.forget()
            walk.take(runner)
        _note_waits(runner, walk.steps, result)
    return result


def run_step(
    workspace: Where,
    step: int,
    version: str | None = None,
    chunk: str | None = None,
    *,
    force: bool = False,
    report: Report = lambda line: None,
) -> Result:
    """Run one step, for one chunk or for each whose turn it is. An earlier step that is not done is an error."""
    job = Job(*open_version(workspace, version, chunk, until=step), force=force)
    name, plan = job.version.name, Plan(job, in_order_from=None if job.chunk else Batches.number)
    stages = plan.numbered(step)
    if not stages:
        raise UserError(f"{name} has no step {step}. Its steps: surfacevis status --version {name}")

    def may_run(other: Stage) -> bool:
        # The steps before it were done, so they run only if this one sends them back.
        is_earlier = other.owner == name and (other.number or 0) < min(step, Labels.number)
        return other in stages or other.number is None or is_earlier

    with running(job, plan, report) as (runner, result):
        ready: list[Stage] = []
        for stage in stages:
            obstacle = _obstacle(runner, stage, stages) if force or not runner.state(stage).done else None
            if obstacle is None:
                ready.append(stage)
                if force and all(runner.ensure(need, may_run) for need in runner.needs(stage)):
                    runner.execute(stage, force=True)
                runner.ensure(stage, may_run)
            elif runner.state(obstacle).name == "waiting":
                ready.append(obstacle)
            elif not runner.ran and (obstacle.number != Labels.number or not ready):
                raise UserError(_way_to_step(runner, job, step, obstacle))
            else:
                result.waiting.append(f"{obstacle}, which must run before {stage}")
                break
        runner.settle(ready, may_run)
        _note_waits(runner, ready, result)
    return result


def refresh_labels(workspace: Workspace, version: str, *, required: bool = False) -> list[str]:
    """Run step 7 where it is stale, and return what it reports. The caller must not hold the version's lock.

    A pool's answers are read even while its earlier steps are stale. A labelled set waits for its sources, which is an
    error if its labels are `required`.
    """
    lines: list[str] = []
    job = Job(workspace, workspace.versions[version])
    plan, labels = Plan(job), Labels(job)
    with running(job, plan, lines.append) as (runner, _):
        runner.settle(plan.numbered(Labels.number), _reads_answers)
        state = runner.state(labels)
    if not state.done:
        cause = f"Waiting for {state.reason}" if state.name == "waiting" else f"Run: surfacevis run --version {version}"
        lines.append(f"The labels of {version} are not up to date. {cause}")
        if required:
            raise UserError(lines[-1])
    still_open = {name: counts.open for name, counts in labels.facts.chunks.items() if counts.open}
    return lines + [f"Waiting for {count(tasks, 'answer')} to {version}/{name}" for name, tasks in still_open.items()]


def _reads_answers(stage: Stage) -> bool:
    return stage.number == Labels.number or isinstance(stage, TaskFiles)


@contextmanager
def running(job: Job, schedule: Schedule, report: Report) -> Iterator[tuple[Runner, Result]]:
    """Lock the version, keep its log, and give a runner that reports each step."""
    workspace, result = job.workspace, Result(job.version.name)

    def finished(stage: Stage, outcome: Outcome, record: Record) -> None:
        result.ran.append(str(stage))
        if outcome.is_news:
            for line in (f"{stage.heading}: {record.summary()}", *(f"  {note}" for note in record.notes)):
                log.debug("%s", line)
                report(line)

    with workspace.lock(job.version.name), journal(workspace, job.version.name, result):
        refuse_empty_files(workspace)
        check_classes(workspace)
        catch_up(workspace)
        yield Runner(workspace, schedule, finished), result
        catch_up(workspace)
        workspace.digests.save()


def _note_waits(runner: Runner, stages: Sequence[Stage], result: Result) -> None:
    waits = [state for state in map(runner.state, stages) if state.name == "waiting"]
    result.waiting += dict.fromkeys(state.reason for state in waits)
    result.waiting_since = min((state.since for state in waits if state.since), default=None)


def _exchange(workspace: Workspace, stages: Sequence[Stage]) -> bool:
    """Push batches to Label Studio and pull answers. True if any came."""
    from surfacevis.annotation.sync import sync

    owners = dict.fromkeys(stage.owner for stage in stages)
    news = [sync(workspace, owner) for owner in owners if Ledger(workspace, owner).stamp("handout", "revision")]
    return any(news)


def _obstacle(runner: Runner, stage: Stage, requested: Sequence[Stage]) -> Stage | None:
    """The first earlier step that is not done. A stage without a number is none: it runs when it is needed."""
    earlier = (other for other in runner.earlier(stage) if other.number is not None and other not in requested)
    return next((other for other in earlier if not runner.state(other).done), None)


def _way_to_step(runner: Runner, job: Job, step: int, obstacle: Stage) -> str:
    """Why `run-step` cannot run, and all that the user must do to get there."""
    earliest = obstacle
    while earlier := _obstacle(runner, earliest, []):
        earliest = earlier
    state, version = runner.state(earliest), job.version.name
    why = f"{earliest} {state.in_words}" + (f" ({state.reason})" if state.reason else "")
    chunk = f" --chunk {job.chunk}" if job.chunk else ""
    way = [command(job.workspace, f"run --version {version}{chunk} --until {step}")]
    if step > Labels.number:  # `run` makes only the reviews that the recipe lists
        way = [command(job.workspace, f"{one} --version {version}") for one in ("run", f"run-step {step}")]
    setup = missing_setup(job.workspace) if isinstance(earliest, TileStep) and state.name == "missing" else []
    message = f"Step {step} cannot run yet: {why}. To run all steps up to step {step}:\n{numbered([*setup, *way])}"
    if setup:
        return message
    owner = version if earliest.number == 0 else earliest.owner
    first = f"run-step {earliest.number} --version {owner}" + (f" --chunk {earliest.chunk}" if earliest.chunk else "")
    return f"{message}\nTo go one step at a time, start with: {command(job.workspace, first)}"
