"""Stable ids for a folder's photos. A photo keeps its id when its name, folder or metadata changes.

A new photo gets the id NAME-HASH, from its file name and its pixels. The ledger records each id's pixels, name and
position. A file gets a recorded id if it has the same pixels, or if it is an edit of a recorded photo that is missing.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from surfacevis.errors import UserError
from surfacevis.imagery.photo_index import stored_copies
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.imagery.pictures import look_alike
from surfacevis.imagery.source import short_hash
from surfacevis.runner.workspace import Workspace

Facts = dict[str, Any]
Key = Callable[[Facts], Hashable | None]

_RECORDED = ("file", "pixels", "lon", "lat", "captured_at")
_GENERATED_ID = re.compile(r"(.+?)-([0-9a-f]{8})(-[0-9a-f]{8})?")


@dataclass(frozen=True)
class Identified:
    ids: dict[str, str]
    """File → id. A file without a position has one only if its photo had a position before."""
    copies: list[str]
    """Files that duplicate another file."""


def store_key(workspace: Workspace) -> str:
    """The name of the folder's stores. It comes from the folder's first path, and stays when the folder moves."""
    if recorded := PhotoLedger(workspace).entries("store"):
        return recorded[0]["key"]
    key = f"folder-{short_hash(workspace.relative(workspace.path(workspace.settings.imagery.path or '.').resolve()))}"
    stores = sorted((workspace.data / "photos").glob("folder-*"), key=lambda store: store.stat().st_mtime)
    return key if not stores or key in (store.name for store in stores) else stores[-1].name


def identify(workspace: Workspace, key: str, files: dict[str, Facts]) -> Identified:
    """Give the files their ids, and record what is new. The caller holds the scan's lock.

    Each file has `pixels` and, where known, `lon`, `lat`, `captured_at`, `time` and a table's own `image_id`.
    """
    ledger = PhotoLedger(workspace)
    photos = [facts | {"file": name} for name, facts in files.items()]
    recorded = ledger.photos("ids")
    upgraded = [] if recorded else _handed_out_before_the_ledger(workspace, photos)
    matching = _Matching(recorded or upgraded, photos)
    matching.take_stated_ids()
    matching.match_content()
    matching.match_edits(workspace.data / "photos" / key, workspace.path(workspace.settings.imagery.path or "."))
    matching.name_the_rest()

    new_records = [*upgraded, *matching.changed_records()]
    if new_records and not ledger.paths("store"):
        ledger.add("store", key=key)
    if new_records:
        ledger.add("ids", photos=new_records)
    return Identified({photo["file"]: image_id for image_id, photo in matching.found.items()}, sorted(matching.copies))


class _Matching:
    def __init__(self, records: list[Facts], photos: list[Facts]) -> None:
        self._latest = {record["id"]: record for record in records}
        self._history = records
        self._unmatched = {photo["file"]: photo for photo in photos}
        self.found: dict[str, Facts] = {}
        self.copies: list[str] = []

    def take_stated_ids(self) -> None:
        for photo in [photo for photo in self._unmatched.values() if "image_id" in photo and "lon" in photo]:
            if other := self.found.get(photo["image_id"]):
                raise UserError(
                    f"{other['file']} and {photo['file']} both have the image_id {photo['image_id']!r}. Change one."
                )
            self._assign(photo["image_id"], photo)

    def match_content(self) -> None:
        """The same pixels in two places are two photos, so the place and the name tell them apart."""
        self._match(lambda photo: tuple(map(photo.get, _RECORDED)), in_order=True)  # most files, and quickly
        self._match(lambda photo: (photo["pixels"], photo["file"], _place(photo)), in_order=True)
        # A photo that was blurred in place comes before a backup of its original.
        known = {record["pixels"] for record in self._history}
        self._match(
            lambda photo: _second(photo) and (photo["file"], _place(photo)),
            if_also=lambda _, photo: photo["pixels"] not in known,
        )
        self._match(_content_and_place, in_order=True)
        self._drop_copies()
        self._match(lambda photo: (photo["pixels"], photo["file"]))
        self._match(lambda photo: (photo["pixels"], _name(photo)))
        self._match(lambda photo: photo["pixels"])
        # An edit was undone.
        earlier = {record["pixels"]: record["id"] for record in self._history}
        for photo in list(self._unmatched.values()):
            image_id = earlier.get(photo["pixels"])
            if image_id and self._latest[image_id]["pixels"] != photo["pixels"]:
                if image_id in self.found:
                    self._mark_as_copy(photo)
                else:
                    self._assign(image_id, photo)

    def match_edits(self, store: Path, folder: Path) -> None:
        """Blurring changes the pixels. A camera that reuses a name changes them too, but also the time and the view."""

        def likeness(record: Facts, photo: Facts) -> bool | None:
            """None if we have no copy to compare with."""
            copy = next(stored_copies(store, record["id"]), None)
            return look_alike(copy, folder / photo["file"]) if copy else None

        def is_alike(record: Facts, photo: Facts) -> bool:
            return bool(likeness(record, photo))

        def may_be_alike(record: Facts, photo: Facts) -> bool:
            return likeness(record, photo) is not False

        def lost_its_metadata(record: Facts, photo: Facts) -> bool:
            return None in (_second(record), _second(photo)) and is_alike(record, photo)

        self._match(lambda photo: _second(photo) and (_name(photo), _second(photo)))
        self._match(lambda photo: _second(photo) and _place(photo), if_also=may_be_alike)
        self._match(lambda photo: _place(photo) and (_name(photo), _place(photo)), if_also=may_be_alike)
        self._match(lambda photo: photo["file"], if_also=lost_its_metadata)
        self._match(_name, if_also=lost_its_metadata)

    def name_the_rest(self) -> None:
        seen = self._contents_and_places(self.found.values())
        for photo in [photo for photo in self._unmatched.values() if "lon" in photo]:
            if _content_and_place(photo) in seen:
                self._mark_as_copy(photo)
                continue
            seen.add(_content_and_place(photo))
            image_id = f"{_name(photo)}-{photo['pixels'][:8]}"
            if image_id in self.found:
                place = f"{photo['lon']} {photo['lat']} {photo.get('time')}"
                image_id += f"-{short_hash(place)[:8]}"
            self._assign(image_id, photo)

    def changed_records(self) -> list[Facts]:
        records = []
        for image_id, photo in self.found.items():
            before = self._latest.get(image_id, {})
            record = before | {"id": image_id} | {name: photo[name] for name in _RECORDED if name in photo}
            record["file"] = record["file"].encode(errors="replace").decode()
            if record != before:
                records.append(record)
        return records

    def _match(
        self, key: Key, *, in_order: bool = False, if_also: Callable[[Facts, Facts], bool] | None = None
    ) -> None:
        """Pair missing photos with unmatched files that have the same key.

        If several share a key, none is paired, unless `in_order` allows pairing the first of each.
        """
        missing = (record for image_id, record in self._latest.items() if image_id not in self.found)
        records = _grouped(list(missing), key) if self._unmatched else {}
        for value, photos in _grouped(list(self._unmatched.values()) if records else [], key).items():
            candidates = records.get(value, [])
            is_clear = candidates and (in_order or len(candidates) == len(photos) == 1)
            if is_clear and (if_also is None or if_also(candidates[0], photos[0])):
                self._assign(candidates[0]["id"], photos[0])

    def _drop_copies(self) -> None:
        present = [*self.found.values(), *(record for record in self._history if record["id"] in self.found)]
        seen = self._contents_and_places(present) - {None}
        for photo in [photo for photo in self._unmatched.values() if _content_and_place(photo) in seen]:
            self._mark_as_copy(photo)

    def _contents_and_places(self, photos: Iterable[Facts]) -> set[Hashable | None]:
        """Only for the photos that have the same pixels as an unmatched file."""
        pixels = {photo["pixels"] for photo in self._unmatched.values()}
        return {_content_and_place(photo) for photo in photos if photo["pixels"] in pixels}

    def _assign(self, image_id: str, photo: Facts) -> None:
        self.found[image_id] = self._unmatched.pop(photo["file"])

    def _mark_as_copy(self, photo: Facts) -> None:
        self.copies.append(self._unmatched.pop(photo["file"])["file"])


def _grouped(photos: list[Facts], key: Key) -> dict[Hashable, list[Facts]]:
    groups = defaultdict(list)
    for photo in photos:
        if value := key(photo):
            groups[value].append(photo)
    return groups


def _name(photo: Facts) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", PurePosixPath(photo["file"]).stem.lower()).strip("-_")[:60] or "photo"


def _second(photo: Facts) -> int | None:
    """The capture time in whole seconds, since photo editors drop the fraction."""
    return None if photo.get("captured_at") is None else photo["captured_at"] // 1000


def _place(photo: Facts) -> tuple[float, float, int | None] | None:
    """To a decimetre, since editors round positions."""
    return (round(photo["lon"], 6), round(photo["lat"], 6), _second(photo)) if "lon" in photo else None


def _content_and_place(photo: Facts) -> Hashable | None:
    return _place(photo) and (photo["pixels"], _place(photo))


def _handed_out_before_the_ledger(workspace: Workspace, photos: list[Facts]) -> list[Facts]:
    """Records for the ids that release 0.1.0 handed out. Such an id contains the photo's name and most of its hash."""
    columns = ["image_id", "lon", "lat", "captured_at"]
    whole_hash = {photo["pixels"][:8]: photo["pixels"] for photo in photos}
    records: dict[str, Facts] = {}
    for path in sorted(workspace.annotations.glob("*/ledger/*.handout.*.parquet"), key=_written_at):
        if not set(columns) <= set(pq.read_schema(path).names):
            continue
        for row in pq.read_table(path, columns=columns).to_pylist():
            parts = _GENERATED_ID.fullmatch(image_id := row.pop("image_id"))
            if parts and pd.notna(row["lon"]):
                known = {name: value for name, value in row.items() if pd.notna(value)}
                pixels = whole_hash.get(parts[2], parts[2])
                records.setdefault(image_id, {"id": image_id, "file": f"{parts[1]}.jpg", "pixels": pixels} | known)
    # A photo that was renamed and handed out again keeps its first id.
    return [first for first, *_ in _grouped(list(records.values()), _content_and_place).values()]


def _written_at(rows: Path) -> tuple[str, Path]:
    try:
        return json.loads(rows.with_suffix(".json").read_bytes())["at"], rows
    except (OSError, ValueError, KeyError):
        return "", rows
