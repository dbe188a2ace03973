"""What a step is given. Every step module has `run(job: Job) -> Outcome`."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from surfacevis.annotation.ledger import Ledger
from surfacevis.config.settings import Settings
from surfacevis.config.version import Version
from surfacevis.files import write_bytes, write_json
from surfacevis.runner.stage import Record
from surfacevis.runner.workspace import Workspace


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    version: Version
    chunk: str | None = None
    force: bool = False
    """Redo units of work that a kill would have kept. It never fetches again."""
    roads_after: datetime | None = None
    """A snapshot of the roads from before this time is given up."""
    imagery_after: datetime | None = None
    """The same for tiles."""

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
    def annotators(self) -> int:
        return self.version.annotators or self.settings.annotators

    def of(self, reference: str) -> "Job":
        """The job for another version, given as `V` or `V/chunk`."""
        return Job(self.workspace, *self.workspace.versions.resolve(reference))

    def record_path(self, module: str, chunk: str | None = None) -> Path:
        return self.folder / "records" / f"{module}{f'.{chunk}' if chunk else ''}.json"

    def facts(self, module: str, chunk: str | None = None) -> dict[str, Any]:
        """What a step of this version last reported; empty if it has not run."""
        record = Record.read(self.record_path(module, chunk))
        return record.facts if record else {}

    @property
    def roads(self) -> Path | None:
        """The folder of this version's road snapshot, if it has one."""
        snapshot = self.facts("roads").get("snapshot")
        return self.workspace.path(snapshot) if snapshot else None

    def list_files(self, name: str, paths: list[str]) -> dict[str, Any]:
        """Note the shared files that a step relies on. Returns the fact by which the runner finds the list."""
        path = self.folder / "records" / f"{name}.files.json"
        write_json(path, paths)
        return {"file_list": self.workspace.relative(path)}

    def unavailable(self) -> set[str]:
        """Selected photos that turned out to be deleted, or taken by another version. Step 4 replaces them."""
        path = self.folder / "unavailable.txt"
        return set(path.read_text("utf-8").splitlines()) if path.exists() else set()

    def mark_unavailable(self, image_ids: set[str]) -> None:
        if image_ids:
            write_bytes(self.folder / "unavailable.txt", "\n".join(sorted(self.unavailable() | image_ids)).encode())
