"""Replacing an earlier release: keeping it as a backup, keeping the user's own files, and listing the changes."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.outputs import CLUTTER, sha256
from surfacevis.publish.card import dataset_card, describe_change
from surfacevis.publish.earlier_releases import EarlierRelease
from surfacevis.publish.release_files import CARD, CHECKSUMS, Digests, table_name, write_data, write_records
from surfacevis.publish.release_folder import swap_in

_HISTORY = ("date", "surfacevis", "changes")


@dataclass
class Published:
    is_unchanged: bool = False
    has_edited_card: bool = False
    own_files: list[str] = field(default_factory=list)
    """What the user added to the folder. It is still there."""
    kept: Path | None = None
    """Where the earlier release is now."""
    change: str | None = None
    edited_in_kept: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    """Files that had been deleted from the earlier release, and are in the new one."""


def publish(
    draft: Path,
    earlier: EarlierRelease,
    photos: pd.DataFrame,
    about: dict[str, Any],
    classes: Classes,
    picture: Callable[[str, str], bytes],
) -> Published:
    """Build the release in `draft`. It takes the place of `earlier`, unless that holds the same files.

    A card that the user edited is kept until the release's content changes.
    """
    written = write_data(draft, about["version"], photos, about["sizes"], picture)
    card_without_dates = dataset_card(photos, about | dict.fromkeys(_HISTORY, ""), classes)
    facts = hashlib.sha256((card_without_dates + written[table_name(about["version"])]).encode()).hexdigest()
    about = about | {"card_facts": facts}

    edited = earlier.changed_by_hand()
    card_is_current = earlier.about.get("card_facts") == facts and CARD in earlier.found
    is_unchanged = card_is_current and earlier.found == written | {CARD: earlier.found[CARD]}
    result = Published(is_unchanged, has_edited_card=card_is_current and CARD in edited)
    if is_unchanged or result.has_edited_card:
        about |= {name: earlier.about[name] for name in _HISTORY}
        written[CARD] = earlier.written[CARD]
        shutil.copyfile(earlier.folder / CARD, draft / CARD)
    else:
        about["changes"] = _changes(earlier, photos, about, written)
        result.change = describe_change(about["changes"][-1]) if about["changes"] else None
        (draft / CARD).write_bytes(dataset_card(photos, about, classes).encode())
        written[CARD] = sha256(draft / CARD)

    if is_unchanged:
        if edited or not (earlier.folder / CHECKSUMS).exists():
            write_records(earlier.folder, about, written)
        return result
    write_records(draft, about, written)
    result.edited_in_kept = edited
    result.restored = [name for name in written if name in earlier.written and name not in earlier.found]
    result.kept, own_files = swap_in(draft, earlier)
    result.own_files = [name for name in own_files if name not in CLUTTER]
    return result


def _changes(
    earlier: EarlierRelease, photos: pd.DataFrame, about: dict[str, Any], written: Digests
) -> list[dict[str, Any]]:
    """The earlier card's list, and this release."""
    if "date" not in earlier.about:
        return []
    change = {"date": about["date"], "since": earlier.about["date"], "photos": earlier.changes_to(photos, written)}
    if (sizes := earlier.about.get("sizes", [])) != about["sizes"]:
        change["sizes"] = [sizes, about["sizes"]]
    return [*earlier.about.get("changes", []), change]
