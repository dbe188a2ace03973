"""A stage of work, what it reports, and the record that makes it done."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Outcome:
    """What a stage's work returns."""

    kept: int = 0
    unit: str = "photos"
    dropped: dict[str, int] = field(default_factory=dict)
    """Reason → count. Zeros are not shown."""
    notes: list[str] = field(default_factory=list)
    outputs: list[Path] = field(default_factory=list)
    """Files or folders. Later stages are stale when their contents change, and this one when they are lost."""
    parts: dict[str, str] = field(default_factory=dict)
    """Digests of parts of the result, for later stages that read one part only."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Small JSON values that `status` and later stages get without opening a table."""
    waiting: str | None = None
    """What it waits for, to follow the words 'waiting for'. It runs again when an input changes."""


@dataclass
class Record:
    """Written last, so a stage without one is not done, whatever files it left."""

    inputs: dict[str, str]
    outputs: dict[str, str | None]
    parts: dict[str, str]
    facts: dict[str, Any]
    kept: int
    unit: str
    dropped: dict[str, int]
    notes: list[str]
    waiting: str | None
    waiting_since: str | None
    finished_at: str
    seconds: float

    @staticmethod
    def read(path: Path) -> "Record | None":
        try:
            return Record(**json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None  # an unreadable record proves nothing, so the stage runs again

    def summary(self) -> str:
        dropped = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        return f"kept {self.kept:,} {self.unit}" + (f"; dropped {dropped}" if dropped else "")


@dataclass(eq=False)
class Stage:
    owner: str
    """The version whose folder holds the results. One process at a time works for an owner."""
    title: str
    record_path: Path
    work: Callable[[], Outcome]
    step: int | None = None
    chunk: str | None = None
    inputs: Callable[[], dict[str, Any]] = dict
    """What the work reads besides `needs`, each under the name that `status` gives when it changes."""
    needs: Sequence["Stage"] = ()
    """Stages whose results it reads."""
    part: str | None = None
    """The one part that it reads of those `needs` whose results come in parts."""
    after: Callable[[], Sequence["Stage"]] = tuple
    """Stages that must be done before it runs, but whose changes do not make it stale."""
    expiry: Callable[[Record], str | None] = lambda record: None
    """Any other reason why its record no longer holds."""

    @property
    def record(self) -> Record | None:
        return Record.read(self.record_path)

    @property
    def scope(self) -> str:
        return f"{self.owner}/{self.chunk}" if self.chunk else self.owner

    @property
    def heading(self) -> str:
        return f"{self.scope}, {'' if self.step is None else f'step {self.step} '}{self.title}"

    def __str__(self) -> str:
        what = f"the {self.title}" if self.step is None else f"step {self.step} ({self.title})"
        return f"{what} of {self.scope}"
