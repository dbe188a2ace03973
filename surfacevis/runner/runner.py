"""Telling whether a stage is done, and bringing it up to date."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Literal

from surfacevis.errors import TryLaterError
from surfacevis.files import PARTIAL_PREFIX, remove, write_json
from surfacevis.progress import log
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.stage import Record, Stage
from surfacevis.runner.workspace import Workspace

MAX_REPEATS = 200


@dataclass(frozen=True)
class State:
    name: Literal["done", "missing", "stale", "waiting"]
    reason: str = ""
    since: str | None = None
    cause: Stage | None = None
    """The stage that waits, which may be an earlier one."""

    @property
    def done(self) -> bool:
        return self.name == "done"


class Runner:
    def __init__(self, workspace: Workspace, report: Callable[[Stage, Record], None] = lambda *_: None) -> None:
        self._workspace = workspace
        self._report = report
        self._states: dict[Stage, State] = {}
        self.ran: Counter[Stage] = Counter()

    def state(self, stage: Stage) -> State:
        if stage not in self._states:
            state = self._own_state(stage)
            if state.name in ("missing", "stale"):
                earlier = map(self.state, (*stage.after(), *stage.needs))
                state = next((other for other in earlier if other.name == "waiting"), state)
            self._states[stage] = state
        return self._states[stage]

    def forget(self) -> None:
        """Look at the disk anew, after something else has changed it."""
        self._states.clear()

    def settle(self, stages: Sequence[Stage], may_run: Callable[[Stage], bool]) -> None:
        """Ensure every stage. A later one can undo an earlier one, so only a pass with nothing to do ends it."""
        before = None
        while before != self.ran.total():
            before = self.ran.total()
            for stage in stages:
                self.ensure(stage, may_run)

    def ensure(self, stage: Stage, may_run: Callable[[Stage], bool]) -> bool:
        """Run the stage and what it needs, as far as allowed. True if it is done."""
        while self.state(stage).name in ("missing", "stale"):
            pending = next((other for other in (*stage.after(), *stage.needs) if not self.state(other).done), None)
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
            if force or self._own_state(stage).name in ("missing", "stale"):
                self._work(stage)
            self.forget()

    def _work(self, stage: Stage) -> None:
        log.debug("Starting %s", stage)
        folder = self._workspace.version_dir(stage.owner)
        for leftover in [*folder.glob(f"{PARTIAL_PREFIX}*"), *folder.glob(f"*/{PARTIAL_PREFIX}*")]:
            remove(leftover)
        previous, inputs, started = stage.record, self._inputs(stage), time.perf_counter()
        outcome = stage.work()
        now = datetime.now(UTC).isoformat(timespec="seconds")
        record = Record(
            inputs=inputs,
            outputs={self._workspace.relative(path): self._workspace.digests.of(path) for path in outcome.outputs},
            parts=outcome.parts,
            facts=outcome.facts,
            kept=int(outcome.kept),
            unit=outcome.unit,
            dropped={reason: int(count) for reason, count in outcome.dropped.items() if count},
            notes=outcome.notes,
            waiting=outcome.waiting,
            waiting_since=((previous and previous.waiting_since) or now) if outcome.waiting else None,
            finished_at=now,
            seconds=round(time.perf_counter() - started, 3),
        )
        self._workspace.digests.save()
        write_json(stage.record_path, asdict(record))
        self.ran[stage] += 1
        self._report(stage, record)

    def _own_state(self, stage: Stage) -> State:
        record = stage.record
        if record is None:
            return State("missing")
        for need in stage.needs:
            if not self.state(need).done:
                return State("stale", f"{need} is {self.state(need).name}")
        inputs = self._inputs(stage)
        if changed := [name for name in inputs | record.inputs if inputs.get(name) != record.inputs.get(name)]:
            return State("stale", f"changed: {', '.join(changed)}")
        for path, content in record.outputs.items():
            if self._workspace.digests.of(self._workspace.path(path)) != content:
                return State("stale", f"{path} was changed or lost")
        if reason := stage.expiry(record):
            return State("stale", reason)
        return State("waiting", record.waiting, record.waiting_since, stage) if record.waiting else State("done")

    def _inputs(self, stage: Stage) -> dict[str, str]:
        inputs = {name: digest(value) for name, value in stage.inputs().items()}
        for need in stage.needs:
            record = need.record
            result = record and (record.parts.get(stage.part or "") or [record.outputs, record.parts])
            inputs[f"the result of {need}"] = digest(result)
        return inputs
