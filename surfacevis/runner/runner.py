"""Telling whether a stage is done, and bringing it up to date."""

import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from surfacevis.errors import TryLaterError
from surfacevis.files import PARTIAL_PREFIX, remove, write_json
from surfacevis.progress import log
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Outcome, Record, Stage
from surfacevis.runner.workspace import Workspace

MAX_REPEATS = 200
StateName = Literal["done", "missing", "stale", "waiting"]
MayRun = Callable[[Stage], bool]
_STATE_IN_WORDS = {"done": "is done", "missing": "has not run", "stale": "must run again", "waiting": "is waiting"}


@dataclass(frozen=True)
class State:
    name: StateName
    reason: str = ""
    since: str | None = None
    cause: Stage | None = None
    """The stage that waits, which may be an earlier one."""

    @property
    def done(self) -> bool:
        return self.name == "done"

    @property
    def due(self) -> bool:
        return self.name in ("missing", "stale")

    @property
    def in_words(self) -> str:
        """To follow the name of a stage."""
        return _STATE_IN_WORDS[self.name]


class Schedule:
    """What the runner must know about stages besides their `needs`. This base class adds nothing."""

    def waits_for(self, stage: Stage) -> Sequence[Stage]:
        """Stages that must be done before it runs, but whose changes do not make it stale."""
        return ()

    def outdated_by(self, stage: Stage) -> Sequence[Stage]:
        """Stages that it does not wait for, but whose work changes its fingerprint. A dry run needs to know."""
        return ()

    def record(self, stage: Stage) -> Record | None:
        """Its record, in the present format."""
        return stage.record


class Runner:
    def __init__(
        self,
        workspace: Workspace,
        schedule: Schedule,
        on_finish: Callable[[Stage, Outcome, Record], None] = lambda *_: None,
    ) -> None:
        self._workspace = workspace
        self._schedule = schedule
        self._on_finish = on_finish
        self._needs: dict[Stage, Sequence[Stage]] = {}
        self._states: dict[Stage, State] = {}
        self._records: dict[Stage, Record | None] = {}
        self.ran: Counter[Stage] = Counter()

    def needs(self, stage: Stage) -> Sequence[Stage]:
        if stage not in self._needs:
            self._needs[stage] = stage.needs()
        return self._needs[stage]

    @property
    def seen(self) -> list[Stage]:
        """The stages that it has looked at so far, with all that they need."""
        return list(dict.fromkeys(one for stage, needs in self._needs.items() for one in (*needs, stage)))

    def earlier(self, stage: Stage) -> list[Stage]:
        """All that must be done before it runs."""
        return [*self._schedule.waits_for(stage), *self.needs(stage)]

    def record(self, stage: Stage) -> Record | None:
        if stage not in self._records:
            self._records[stage] = self._schedule.record(stage)
        return self._records[stage]

    def state(self, stage: Stage) -> State:
        if stage not in self._states:
            state = self._own_state(stage)
            if state.due:
                state = next(
                    (other for other in map(self.state, self.earlier(stage)) if other.name == "waiting"), state
                )
            self._states[stage] = state
        return self._states[stage]

    def forget(self) -> None:
        """Look at the disk anew, after something else has changed it."""
        self._states.clear()
        self._records.clear()

    def settle(self, stages: Sequence[Stage], may_run: MayRun = lambda stage: True) -> None:
        """Ensure every stage. A later one can send an earlier one back, so only a pass with nothing to do ends it."""
        before = None
        while before != self.ran.total():
            before = self.ran.total()
            for stage in stages:
                self.ensure(stage, may_run)

    def ensure(self, stage: Stage, may_run: MayRun) -> bool:
        """Run the stage and what it needs, as far as allowed. True if it is done."""
        while self.state(stage).due:
            pending = next((other for other in self.earlier(stage) if not self.state(other).done), None)
            if pending:
                if not self.ensure(pending, may_run):
                    return False
            elif may_run(stage):
                self.execute(stage)
            else:
                return False
        return self.state(stage).done

    def execute(self, stage: Stage, *, force: bool = False) -> None:
        if self.ran[stage] >= MAX_REPEATS:
            raise TryLaterError(f"The inputs of {stage} keep changing. Try again when nothing writes to them.")
        with self._workspace.lock(f"{stage.owner}.stage", wait=True):
            self.forget()
            # A run of another version may have done a shared stage while we waited for the lock.
            if force or self._own_state(stage).due:
                self._work(stage)
            self.forget()

    def _work(self, stage: Stage) -> None:
        log.debug("Starting %s", stage)
        for depth in ("", "*/", "*/*/"):  # what a killed run left, down to a chunk's task files
            for leftover in list(stage.folder.glob(f"{depth}{PARTIAL_PREFIX}*")):
                remove(leftover)
        previous, inputs, started = self.record(stage), self._inputs(stage), time.perf_counter()
        outcome = stage.run()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record = Record(
            inputs=inputs,
            outputs={self._workspace.relative(path): self._workspace.digests.of(path) for path in outcome.outputs},
            parts=outcome.parts,
            facts=outcome.facts.model_dump(mode="json", by_alias=True),
            kept=int(outcome.kept),
            unit=outcome.unit,
            verbs=outcome.verbs,
            dropped={reason: int(count) for reason, count in outcome.dropped.items() if count},
            notes=outcome.notes,
            waiting=outcome.waiting,
            waiting_since=((previous and previous.waiting_since) or now) if outcome.waiting else None,
            finished_at=now,
            seconds=round(time.perf_counter() - started, 6),
        )
        self._workspace.digests.save()
        write_json(stage.record_path, asdict(record))
        self.ran[stage] += 1
        self._on_finish(stage, outcome, record)

    def _own_state(self, stage: Stage) -> State:
        record = self.record(stage)
        if record is None:
            return State("missing")
        for need in self.needs(stage):
            if not self.state(need).done:
                return State("stale", f"{need} {self.state(need).in_words}")
        inputs = self._inputs(stage)
        if changed := [name for name in inputs | record.inputs if inputs.get(name) != record.inputs.get(name)]:
            results = {need.id: f"the result of {need}" for need in self.needs(stage)}
            return State("stale", stage.explain_change([results.get(name, name) for name in changed]))
        for path, content in record.outputs.items():
            if self._workspace.digests.of(self._workspace.path(path)) != content:
                return State("stale", f"{path} was changed or lost")
        if reason := stage.expiry(record):
            return State("stale", reason)
        return State("waiting", record.waiting, record.waiting_since, stage) if record.waiting else State("done")

    def _inputs(self, stage: Stage) -> dict[str, str]:
        return inputs_of(stage, {need: self.record(need) for need in self.needs(stage)})


class DryRunner(Runner):
    """The same walk without the work. It supposes that each stage succeeds, and changes its result."""

    def __init__(self, workspace: Workspace, schedule: Schedule) -> None:
        super().__init__(workspace, schedule)
        self._on_disk = Runner(workspace, schedule)
        self.would_run: dict[Stage, State] = {}

    def execute(self, stage: Stage, *, force: bool = False) -> None:
        self.would_run[stage] = self.state(stage)
        self.ran[stage] += 1
        self._states.clear()

    def _own_state(self, stage: Stage) -> State:
        if stage in self.would_run:
            return State("done")
        state = self._on_disk._own_state(stage)
        if state.due:
            return state
        for other in (*self.needs(stage), *self._schedule.outdated_by(stage)):
            if other in self.would_run:
                return State("stale", f"{other} would run before it")
        if all(self.state(need).done for need in self.needs(stage)):
            return state
        return State("stale", "an earlier step would run")


def inputs_of(stage: Stage, needed: Mapping[Stage, Record | None]) -> dict[str, str]:
    """What a record of the stage would hold if it ran now."""
    inputs = digests_of(stage.fingerprint())
    for need, record in needed.items():
        inputs[need.id] = digest(record and (record.parts.get(stage.part or "") or [record.outputs, record.parts]))
    return inputs


def digests_of(fingerprint: dict[str, Any]) -> dict[str, str]:
    """Empty values are left out, so that a release with one more input makes nothing stale."""
    return {name: digest(value) for name, value in fingerprint.items() if value not in (None, [], {})}
