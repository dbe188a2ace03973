"""What the runner works with: a stage, the outcome of its work, and the record that marks it as done."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from surfacevis.text import count

RECORD_FORMAT = 2


class Facts(BaseModel):
    """Small results that `status` and later stages read without opening a table. Every field needs a default."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True)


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
    facts: Facts = field(default_factory=Facts)
    waiting: str | None = None
    """What it waits for, to follow the words 'waiting for'. It runs again when an input changes."""
    verbs: tuple[str, str] = ("kept", "dropped")
    """What was done with those that are `kept`, and with the others."""
    is_news: bool = True
    """Whether `run` prints it."""


@dataclass
class Record:
    """Written last, so a stage without one is not done, whatever files it left."""

    inputs: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str | None] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    kept: int = 0
    unit: str = "photos"
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    waiting: str | None = None
    waiting_since: str | None = None
    finished_at: str = ""
    seconds: float = 0
    verbs: Sequence[str] = ("kept", "dropped")
    format: int = RECORD_FORMAT

    @staticmethod
    def read(path: Path) -> "Record | None":
        try:
            stored = json.loads(path.read_bytes())
            return Record(**{"format": 1} | stored) if "finished_at" in stored else None
        except (FileNotFoundError, ValueError, TypeError):
            return None  # an unreadable record proves nothing, so the stage runs again

    def summary(self) -> str:
        dropped = "; ".join(f"{number:,} {reason}" for reason, number in self.dropped.items())
        kept = count(self.kept, re.sub(r"s\b", "", self.unit, count=1), self.unit)  # records store the plural
        return f"{self.verbs[0]} {kept}" + (f"; {self.verbs[1]} {dropped}" if dropped else "")


class Stage(ABC):
    """One step, for one version and perhaps one chunk. Two stages with the same `id` are the same stage."""

    key: str
    """Names its record on disk, so it never changes."""
    title: str
    """For people only. No code may depend on it."""
    number: int | None = None
    """What `run-step` calls it. A stage without a number runs whenever another needs it."""
    part: str | None = None
    """The one part that it reads of those `needs` whose results come in parts."""

    def __init__(self, folder: Path, owner: str, chunk: str | None = None) -> None:
        self.folder = folder
        self.owner = owner
        """The version whose folder holds the results. One process at a time works for an owner."""
        self.chunk = chunk
        self.scope = f"{owner}/{chunk}" if chunk else owner
        self.id = f"{self.scope}:{self.key}"

    @abstractmethod
    def run(self) -> Outcome:
        """Do the work."""

    def needs(self) -> Sequence["Stage"]:
        """The stages whose results it reads."""
        return ()

    def fingerprint(self) -> dict[str, Any]:
        """Everything else that it reads, by a name that never changes. An empty value counts as no value."""
        return {}

    def explain_change(self, names: list[str]) -> str:
        """Why it is stale, given the parts of its fingerprint that changed."""
        return f"changed: {', '.join(names)}"

    def expiry(self, record: Record) -> str | None:
        """Any other reason why its record no longer holds."""
        return None

    @property
    def record_path(self) -> Path:
        return record_path(self.folder, self.key, self.chunk)

    @property
    def record(self) -> Record | None:
        return Record.read(self.record_path)

    @property
    def heading(self) -> str:
        return f"{self.scope}, {'' if self.number is None else f'step {self.number} '}{self.title}"

    @property
    def name(self) -> str:
        return f"the {self.title} step" if self.number is None else f"step {self.number} ({self.title})"

    def __str__(self) -> str:
        return f"{self.name} of {self.scope}"

    def __repr__(self) -> str:
        return self.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stage) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)


def record_path(folder: Path, key: str, chunk: str | None = None) -> Path:
    return folder / "records" / (f"{key}.{chunk}.json" if chunk else f"{key}.json")
