"""What a step is given: a version of a workspace, and perhaps one of its chunks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

from surfacevis.annotation.ledger import Ledger
from surfacevis.config.settings import Settings
from surfacevis.config.version import Version
from surfacevis.files import write_json
from surfacevis.imagery.stamp import source_stamp
from surfacevis.roads.credential import Credential, read_credential
from surfacevis.runner.stage import Facts, Record, record_path
from surfacevis.runner.workspace import Workspace

ROADS_KEY = "roads"


class RoadSnapshot(Facts):
    """The part of the roads' facts that every reader of roads needs."""

    snapshot: str | None = None


class SharedFiles(Facts):
    """Tiles and photos belong to all versions. They are no step's outputs, but a step is not done without them."""

    file_list: str | None = None


class TileSnapshot(SharedFiles):
    fetched_at: str | None = None
    """When the oldest tile was fetched."""
    as_of: str | None = None
    """The same, or the time of the last refresh if that is later."""


@dataclass(frozen=True)
class RunContext:
    """What all the jobs of one command share."""

    refreshed: frozenset[str] = frozenset()
    """The versions that fetch their roads and tiles again."""
    keeps_round_ready: bool = False
    """Choose an active round while people still label the one before, so that they need not wait for it."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    source_stamp: Callable[[Workspace], str | None] = field(default_factory=lambda: cache(source_stamp))
    credential: Callable[[Path], Credential | None] = field(default_factory=lambda: cache(read_credential))


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    version: Version
    chunk: str | None = None
    force: bool = False
    """Redo units of work that a kill would have kept. It never fetches again."""
    context: RunContext = field(default_factory=RunContext, compare=False)

    @property
    def settings(self) -> Settings:
        return self.workspace.settings

    @property
    def folder(self) -> Path:
        return self.workspace.version_dir(self.version.name)

    @property
    def ledger(self) -> Ledger:
        return Ledger(self.workspace, self.version.name)

    @property
    def reference(self) -> str:
        """`V` or `V/chunk`."""
        return f"{self.version.name}/{self.chunk}" if self.chunk else self.version.name

    def of(self, reference: str) -> "Job":
        """The job for another version, given as `V` or `V/chunk`."""
        version, chunk = self.workspace.versions.resolve(reference)
        return Job(self.workspace, version, chunk, self.force and version.name == self.version.name, self.context)

    def for_chunk(self, chunk: str | None) -> "Job":
        return self if chunk == self.chunk else Job(self.workspace, self.version, chunk, self.force, self.context)

    @property
    def roads_after(self) -> datetime | None:
        """A snapshot of the roads from before this time is replaced."""
        return self._oldest_allowed(self.settings.refresh.roads_days)

    @property
    def imagery_after(self) -> datetime | None:
        """The same for tiles."""
        return self._oldest_allowed(self.settings.refresh.imagery_days)

    def _oldest_allowed(self, days: float | None) -> datetime | None:
        if self.version.name in self.context.refreshed:
            return self.context.started_at
        return None if days is None else self.context.started_at - timedelta(days=days)

    @property
    def database(self) -> str | None:
        """Which PostGIS database the workspace uses, if any."""
        credential = self.context.credential(self.workspace.root)
        return credential.identity if credential else None

    @property
    def source_stamp(self) -> str | None:
        """Changes with the files of the folder of photos. The folder is listed once for each command."""
        return self.context.source_stamp(self.workspace)

    @property
    def roads(self) -> Path | None:
        """The folder of this version's road snapshot, if it has one."""
        record = Record.read(record_path(self.folder, ROADS_KEY))
        snapshot = RoadSnapshot.model_validate(record.facts).snapshot if record else None
        return self.workspace.path(snapshot) if snapshot else None

    def list_files(self, name: str, paths: list[str]) -> str:
        """Write the `file_list` of `SharedFiles`, and return its path."""
        path = self.folder / "records" / f"{name}.files.json"
        write_json(path, paths)
        return self.workspace.relative(path)
