"""The index of a folder of stored photos: a JSON Lines log, in which each photo's last line is its current state."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from surfacevis.files import write_bytes
from surfacevis.imagery.source import short_hash
from surfacevis.runner.workspace import FORMAT, Workspace, check_format

Record = dict[str, Any]
SET_ASIDE = "missing"  # the subfolder for our copies of photos that the user has deleted


class PhotoIndex:
    """A record has `bytes` and the credit, or the `reason` why the photo is gone, or a count of `failed_runs`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / "index.jsonl"
        self._records: dict[str, Record] = {}
        self._read_up_to = 0

    def catch_up(self) -> None:
        """Read what any process has added since the last call."""
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._read_up_to)
            lines = file.read().rpartition(b"\n")[0]
        self._read_up_to += len(lines)
        for line in filter(None, lines.decode(errors="replace").split("\n")):
            try:
                record = json.loads(line)
            except ValueError:
                continue  # cut short by a full disk; its photo was never stored
            check_format(record, self._path)
            self._records[record["id"]] = record

    def add(self, image_id: str, **facts: Any) -> None:
        # The leading line break separates this record from an incomplete one before it.
        line = f"\n{json.dumps({'format': FORMAT, 'id': image_id, **facts})}\n"
        with self._path.open("ab") as file:
            file.write(line.encode())

    def erase(self, ids: Collection[str]) -> None:
        """Blank these photos' lines. The file keeps its length, so that other readers keep their place."""
        self.catch_up()
        if not any(image_id in ids for image_id in self._records):
            return
        lines = self._path.read_bytes().split(b"\n")
        write_bytes(self._path, b"\n".join(b"\n" * len(line) if _id_in(line) in ids else line for line in lines))
        self._records = {image_id: record for image_id, record in self._records.items() if image_id not in ids}

    def get(self, image_id: str) -> Record:
        return self._records.get(image_id, {})

    def ids(self) -> list[str]:
        return list(self._records)

    def has_file(self, image_id: str) -> bool:
        """The record is written before the file, so a photo that is there never lacks its credit."""
        expected = self.get(image_id).get("bytes")
        try:
            return expected is not None and os.stat(f"{self.folder}/{file_name(image_id)}").st_size == expected  # noqa: PTH116
        except FileNotFoundError:
            return False


def _id_in(line: bytes) -> str | None:
    try:
        return json.loads(line)["id"]
    except ValueError:
        return None


def all_indexes(workspace: Workspace, source_key: str = "*") -> list[PhotoIndex]:
    """One for each size of each source's store, read to its end."""
    indexes = [PhotoIndex(folder) for folder in sorted(workspace.data.glob(f"photos/{source_key}/*/"))]
    for index in indexes:
        index.catch_up()
    return indexes


def stored_copies(store: Path, image_id: str) -> Iterator[Path]:
    """A photo's files in one source's store: in every size, and those that were set aside."""
    for size in sorted(store.glob("*/")):
        yield from filter(Path.exists, (size / file_name(image_id), size / SET_ASIDE / file_name(image_id)))


def file_name(image_id: str) -> str:
    """The id itself, unless it could be a path, or clash with another where letter case is ignored."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,99}", image_id):
        return f"{image_id}.jpg"
    return f"{re.sub(r'[^A-Za-z0-9-]', '_', image_id)[:60] or '_'}.{short_hash(image_id)}.jpg"
