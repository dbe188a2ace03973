"""The ledger of photos, shared by all versions: ids, credits and withdrawals, which could not be recomputed.

Each entry is one file, `annotations/_photos/TIME.KIND.json`, which is never changed. This module imports no table
library, since idle runs use it too.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from surfacevis.errors import UserError
from surfacevis.files import write_json
from surfacevis.runner.workspace import FORMAT, Workspace, check_format

FOLDER = "_photos"
WITHDRAWN = "withdrawn"  # the `reason` of such a photo in the `downloads` table
_TIME = "%Y%m%dT%H%M%S%fZ"

Kind = Literal[
    "store",  # the name under which the folder's photos are stored
    "ids",  # which content, name and place each id of the folder's photos stands for
    "credits",  # creator, licence and page of photos that went to people
    "deleted",  # photos that a release found deleted from the service, or available again
    "withdrawal",  # photos and creators that were withdrawn
]


class PhotoLedger:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folder = workspace.annotations / FOLDER

    def paths(self, kind: Kind) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob(f"[0-9]*Z.{kind}.json"))

    def entries(self, kind: Kind) -> list[dict[str, Any]]:
        return [_read(path) for path in self.paths(kind)]

    def photos(self, kind: Kind) -> list[dict[str, Any]]:
        """The records of all those entries, oldest first."""
        return [record for entry in self.entries(kind) for record in entry["photos"]]

    def add(self, kind: Kind, **details: Any) -> None:
        with self._workspace.lock("photo.ledger", wait=True):
            # Later than every other entry, even if a clock was wrong.
            earlier = (datetime.strptime(path.name.partition(".")[0], _TIME) for path in self.paths(kind)[-1:])
            now = max([datetime.now(UTC).replace(tzinfo=None), *(at + timedelta(microseconds=1) for at in earlier)])
            write_json(self._folder / f"{now:{_TIME}}.{kind}.json", {"format": FORMAT, **details}, durable=True)


def _read(path: Path) -> dict[str, Any]:
    try:
        entry = json.loads(path.read_bytes())
    except ValueError:
        entry = None
    if not isinstance(entry, dict) or "format" not in entry:
        raise UserError(f"The ledger file {path} is empty or damaged. Restore it from a backup.")
    check_format(entry, path)
    return entry


@dataclass(frozen=True)
class Withdrawn:
    ids: frozenset[str]
    """Photos by id. A withdrawn creator's photos are among them as far as the workspace had used them."""
    creators: frozenset[str]
    """Names as they appear in credits, case-folded."""
    creator_ids: frozenset[str]
    """The same people, as the column `creator_id` gives them."""

    def covers(self, image_id: str, creator: str | None) -> bool:
        return image_id in self.ids or not self.creators.isdisjoint(names_in(creator))


def names_in(credit: str | None) -> set[str]:
    """A credit may list several people, with commas between them."""
    return {credit.casefold(), *credit.casefold().split(", ")} if credit else set()


def withdrawn(workspace: Workspace) -> Withdrawn:
    return _withdrawn(tuple(PhotoLedger(workspace).paths("withdrawal")))


@lru_cache(maxsize=1)
def _withdrawn(paths: tuple[Path, ...]) -> Withdrawn:
    entries = [_read(path) for path in paths]
    ids, creators, creator_ids = (
        frozenset(value for entry in entries for value in entry[key]) for key in ("ids", "creators", "creator_ids")
    )
    return Withdrawn(ids, frozenset(map(str.casefold, creators)), creator_ids)


def withdrawn_ids(workspace: Workspace) -> frozenset[str]:
    return withdrawn(workspace).ids


def withdrawal_stamp(workspace: Workspace) -> list[str] | None:
    """Changes with every withdrawal. None before the first."""
    return [path.name for path in PhotoLedger(workspace).paths("withdrawal")] or None


def copies_stamp(workspace: Workspace) -> str | None:
    """Changes when a stored picture is replaced, is found to be gone, or comes back. None before the first time."""
    path = _copies_file(workspace)
    return path.read_text("ascii") if path.exists() else None


def note_changed_copies(workspace: Workspace) -> None:
    write_json(_copies_file(workspace), datetime.now(UTC).isoformat())


def _copies_file(workspace: Workspace) -> Path:
    return workspace.data / "photos" / "changed.json"
