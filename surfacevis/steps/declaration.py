"""How a step declares itself.

A step is a folder. Its `__init__.py` has a subclass of `Step`, and its `work.py` has `run(job) -> Outcome`. The
declaration imports no table library, so that `status` and a run with nothing to do start quickly.
"""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from pydantic import BaseModel

from surfacevis.annotation.ledger import Kind
from surfacevis.config.version import TEST_SET
from surfacevis.datasets.job import Job, SharedFiles, TileSnapshot
from surfacevis.imagery.photo_ledger import withdrawal_stamp
from surfacevis.runner.stage import Facts, Outcome, Record, Stage

F = TypeVar("F", bound=Facts)
T = TypeVar("T", bound=TileSnapshot)

_VERSION = "version."
_AREAS = ("area", "draw_area")


@dataclass(frozen=True)
class Feedback:
    """A way back in the plan: later steps add an entry to the ledger, and that makes this step run again."""

    kind: Kind
    from_steps: tuple[int, ...]
    when: str


class Order(Protocol):
    """What a step can ask the plan, in order to say what must come before it."""

    def labels_of_sources(self, version: str) -> list["Step"]:
        """The steps that are all done once the labels that a labelled set unites are complete."""

    def earlier_chunks(self, step: "Step", name: str | None) -> list["Step"]:
        """The answers to the chunks before this one. A search's finds do not wait, nor does a chunk that is out."""

    def training_labels(self, job: Job) -> list["Step"]:
        """The labels that a chunk's filter learns from: none if the chunk is empty, is out, or needs no training."""

    def hand_outs(self, version: str) -> list["Step"]:
        """All steps that give photos of the version to people."""


class Step(Stage, Generic[F]):
    facts_type: type[Facts] = Facts
    table: str | None = None
    """The table that it makes."""
    per_chunk = False
    handles_photos = True
    """If so, it runs again when a photo is withdrawn."""
    passive_settings: Sequence[str] = ()
    """Settings that its work reads, but whose change must not redo finished work."""

    def __init__(self, job: Job) -> None:
        self.job = job if self.per_chunk else job.for_chunk(None)
        super().__init__(job.folder, job.version.name, self.job.chunk)

    def needs(self) -> Sequence["Step"]:
        return ()

    def waits_for(self, order: Order) -> Sequence["Step"]:
        """Steps that must be done before it runs, but whose changes do not make it stale."""
        return ()

    def outdated_by(self, order: Order) -> Sequence["Step"]:
        """Steps that it does not wait for, but whose work changes its `inputs`. A dry run needs to know."""
        return ()

    def settings(self) -> Sequence[str]:
        """The settings that its work reads: `classes` of surfacevis.yaml, or `version.seed` of the recipe."""
        return ()

    def inputs(self) -> dict[str, Any]:
        """What it reads besides settings and `needs`, such as files and ledger entries. The names never change."""
        return {}

    def feedback(self) -> Sequence[Feedback]:
        return ()

    def run(self) -> Outcome:
        return import_module(f"surfacevis.steps.{self.key}.work").run(self.job)

    @property
    def facts(self) -> F:
        """What it last reported. All fields have their defaults if it has not run."""
        return self.facts_in(self.record)

    def facts_in(self, record: Record | None) -> F:
        return cast(F, self.facts_type.model_validate(record.facts if record else {}))

    def fingerprint(self) -> dict[str, Any]:
        sent_back = {way.kind: self.job.ledger.stamp(way.kind) for way in self.feedback()}
        withdrawals = withdrawal_stamp(self.job.workspace) if self.handles_photos else None
        return self.settings_fingerprint() | self.inputs() | sent_back | {"withdrawals": withdrawals}

    def settings_fingerprint(self) -> dict[str, Any]:
        """A setting at its default is left out, so that declaring a new one makes nothing stale."""
        values = {name: self.setting(name) for name in self.settings()}
        changed = {name: [value] for name, value in values.items() if not self._is_default(name, value)}
        return changed | {"area_files": [self.job.workspace.digests.of(file) for file in self.area_files()]}

    def area_files(self) -> list[Path]:
        typed = (area for name in self.settings() for area in _area_files(name, self.setting(name)))
        return list(map(self.job.workspace.path, typed))

    def setting(self, name: str) -> Any:
        return attrgetter(name)(self.job if name.partition(".")[0] == "version" else self.job.settings)

    def _is_default(self, name: str, value: Any) -> bool:
        section, _, key = name.rpartition(".")
        field = type(self.setting(section) if section else self.job.settings).model_fields.get(key)
        return field is not None and field.default_factory is None and field.default == value

    def explain_change(self, names: list[str]) -> str:
        for way in self.feedback():
            if names == [way.kind]:
                return f"step {' or '.join(map(str, way.from_steps))} reported that {way.when}"
        return super().explain_change([name.removeprefix(_VERSION).removesuffix(".identity") for name in names])

    def __str__(self) -> str:
        if self.owner != TEST_SET:
            return super().__str__()
        return f"{self.name} of the test set" if self.number != 0 else self.name

    def lost_files(self, facts: SharedFiles, what: str) -> str | None:
        if facts.file_list is None:
            return None
        try:
            paths = json.loads(self.job.workspace.path(facts.file_list).read_bytes())
        except (FileNotFoundError, ValueError):
            return f"the list of its {what} was lost"
        root = f"{self.job.workspace.root}/"  # joined as text, since this loop is most of an idle run
        absent = (path for path in paths if not os.access(root + path, os.F_OK))
        lost = sum(not self.job.workspace.path(path).exists() for path in absent)  # a path may be absolute
        return f"{lost:,} of its {what} are no longer on disk" if lost else None


class TileStep(Step[T]):
    """A step that asks the source of imagery for tiles."""

    facts_type: type[Facts] = TileSnapshot

    def settings(self) -> Sequence[str]:
        return ["imagery.identity", "area", "test_cities"]

    def inputs(self) -> dict[str, Any]:
        return {"photo_folder": self.job.source_stamp}

    def expiry(self, record: Record) -> str | None:
        facts, oldest_allowed = self.facts_in(record), self.job.imagery_after
        if oldest_allowed and facts.as_of and datetime.fromisoformat(facts.as_of) < oldest_allowed:
            return "the imagery is due for a refresh"
        return self.lost_files(facts, "tiles")


def _area_files(name: str, value: Any) -> Iterator[str]:
    """The polygon files that a setting names. Their contents count too."""
    if isinstance(value, str) and name.rpartition(".")[2] in _AREAS:
        yield value
        if value.lower().endswith(".shp"):  # its coordinate system is in a file of its own
            yield value[:-3] + ("PRJ" if value.endswith("SHP") else "prj")
    elif isinstance(value, BaseModel):
        for key in _AREAS:
            yield from _area_files(key, vars(value).get(key))
    elif isinstance(value, list):
        for item in value:
            yield from _area_files(name, item)
