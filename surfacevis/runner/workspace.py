"""A workspace: its settings, its folders and its locks."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from surfacevis.config import yaml_file
from surfacevis.config.catalog import Catalog
from surfacevis.config.settings import SETTINGS_FILE, Settings
from surfacevis.errors import TryLaterError, UserError
from surfacevis.files import write_json
from surfacevis.runner.fingerprints import FileDigests

FORMAT = 1
"""Of the files inside a workspace that carry one: ledger entries, tiles, road snapshots and the like."""
WORKSPACE_FORMAT = 2
"""Of the whole. An earlier release must not open it: it would overlook retractions and withdrawals."""
DEMO_HEADING = "# The demo's workspace."
"""How the demo's settings file begins."""


class Workspace:
    """A folder with `surfacevis.yaml`. Settings are read once: make a new object to see an edit."""

    def __init__(self, root: str | Path = ".") -> None:
        self.root = Path(root).resolve()
        if not self.root.is_dir():
            raise UserError(f"The workspace {self.root} does not exist. Make it with: surfacevis -C {root} init")
        self.data = self.root / "data"
        self.annotations = self.root / "annotations"
        self._format_file = self.data / "format.json"
        self._format = self._stored_format()

    def _stored_format(self) -> int | None:
        try:
            stored = int(json.loads(self._format_file.read_bytes())["format"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None  # it holds nothing that cannot be written again
        if stored > WORKSPACE_FORMAT:
            raise UserError(
                f"{self.data} has format {stored}; this release reads {WORKSPACE_FORMAT}. Upgrade surfacevis."
            )
        return stored

    @cached_property
    def settings(self) -> Settings:
        """Without the file the defaults apply, so that importing and listing need none."""
        path = self.root / SETTINGS_FILE
        return yaml_file.validate(yaml_file.read(path) if path.exists() else {}, Settings, path)

    @property
    def is_demo(self) -> bool:
        path = self.root / SETTINGS_FILE
        return path.exists() and path.read_bytes().startswith(DEMO_HEADING.encode())

    @cached_property
    def versions(self) -> Catalog:
        return Catalog(self.root / "configs", self.annotations, self.settings.classes)

    @cached_property
    def digests(self) -> FileDigests:
        return FileDigests(self.root, self.data / "digests.json")

    def path(self, typed: str) -> Path:
        """A path from the settings or from a table: relative to the workspace, unless it is absolute."""
        return self.root / Path(typed.replace("\\", "/")).expanduser()

    def relative(self, path: Path) -> str:
        """How tables and messages write a path, so that a workspace can move."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def version_dir(self, version: str) -> Path:
        return self.data / "versions" / version

    def has_started(self, version: str) -> bool:
        """Whether a command has been run for the version."""
        return (self.data / "logs" / version).exists() or (self.annotations / version).exists()

    @contextmanager
    def lock(self, name: str, *, wait: bool = False) -> Iterator[None]:
        """Hold a lock across processes; a killed holder frees it. A command that changes a version locks its name."""
        import filelock

        if self._format != WORKSPACE_FORMAT or not self._format_file.exists():
            write_json(self._format_file, {"format": WORKSPACE_FORMAT})
            self._format = WORKSPACE_FORMAT
        (self.data / "locks").mkdir(exist_ok=True)
        lock = filelock.FileLock(self.data / "locks" / f"{name}.lock")
        try:
            lock.acquire(blocking=wait, poll_interval=0.02)
        except filelock.Timeout:
            raise TryLaterError(f"Another run holds the lock on {name}. Try again when it has ended.") from None
        try:
            yield
        finally:
            lock.release()


Where = Workspace | str | Path


def opened(workspace: Where) -> Workspace:
    return workspace if isinstance(workspace, Workspace) else Workspace(workspace)


def check_format(stored: dict[str, object], where: Path) -> None:
    if stored.get("format") != FORMAT:
        raise UserError(f"{where} has format {stored.get('format')}; this release reads {FORMAT}. Upgrade surfacevis.")
