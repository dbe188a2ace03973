"""Dated, immutable snapshots of tiles, fetched once and shared by all versions of a workspace."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import filelock
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surfacevis import geo
from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX, atomic
from surfacevis.imagery.photo_ledger import WITHDRAWN, Withdrawn, withdrawn
from surfacevis.imagery.source import PHOTO_COLUMNS, FaultError, TileContent, short_hash
from surfacevis.imagery.sources import open_source, outage
from surfacevis.progress import track
from surfacevis.runner.executor import in_threads
from surfacevis.runner.workspace import FORMAT, Workspace, check_format
from surfacevis.text import count

SNAPSHOT = re.compile(r"\d{8}T\d{6}\.\d{6}Z\.parquet")
MAX_CONNECTIONS = 5
MAX_UNCONFIRMED_404S = 300


@dataclass(frozen=True)
class StoredTile:
    tile: str
    path: str
    """A Parquet file with the `images` columns, relative to the workspace."""
    images: int
    dropped: dict[str, int] = field(hash=False)
    fetched_at: str
    not_found: bool = False
    """Empty because the answer was 404."""


class TileStore:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._source = open_source(workspace)
        self._folder = workspace.data / "tiles" / self._source.tiles_key
        self._relative_folder = workspace.relative(self._folder)
        # A marker file, written once this address has returned a tile. After that, a 404 means an empty tile.
        self._address_works = self._folder / f"answers-{short_hash(self._source.address)}"

    def listing(self) -> set[str] | None:
        """All tiles with photos, if the source knows them without a request."""
        return self._source.listing()

    @property
    def dropped(self) -> dict[str, int]:
        """How many of the source's photos belong to no tile, by reason."""
        return self._source.dropped()

    def cached(self, tile: str, newer_than: datetime | str | None = None) -> StoredTile | None:
        """The newest snapshot. Makes no request."""
        folder = self._tile_folder(tile)
        try:
            name = max(name for name in os.listdir(folder) if SNAPSHOT.fullmatch(name))  # noqa: PTH208 - faster
            facts = _facts_of(folder / name)
        except (FileNotFoundError, ValueError):  # no snapshot, or a damaged one
            return None
        check_format(facts, folder)
        if facts["stamp"] != self._source.tile_stamp(tile):
            return None
        stored = self._stored(tile, name, facts)
        return None if newer_than and _moment(stored.fetched_at) <= _moment(newer_than) else stored

    def recount(self, stored: StoredTile) -> StoredTile:
        """The same snapshot, with the counts that it has after a withdrawal."""
        path = self._workspace.path(stored.path)
        return self._stored(stored.tile, path.name, _facts_of(path))

    def get(self, tiles: Iterable[str], *, newer_than: datetime | str | None = None) -> Iterator[StoredTile]:
        """Each tile once: first those in the store, then the others as they arrive."""
        missing = []
        for tile in dict.fromkeys(tiles):
            if stored := self.cached(tile, newer_than):
                yield stored
            else:
                missing.append(tile)
        workers = min(MAX_CONNECTIONS, self._workspace.settings.imagery.connections)
        unconfirmed_404s: list[str] = []
        fetched = in_threads(lambda tile: self._fetch(tile, newer_than), missing, workers, halt=self._source.halt)
        with closing(fetched):
            for result in fetched:
                if isinstance(result, StoredTile):
                    yield result
                else:
                    unconfirmed_404s.append(result)
                while unconfirmed_404s and self._address_works.exists():
                    tile = unconfirmed_404s.pop()
                    with self._lock(tile):
                        stored = self._store(tile, TileContent(not_found=True))
                    yield stored
                if len(unconfirmed_404s) >= MAX_UNCONFIRMED_404S:
                    break
        if unconfirmed_404s:
            raise UserError(
                f"{self._source.title} answered 404 to every request ({count(len(unconfirmed_404s), 'tile')}). Either "
                "imagery.tiles_url is wrong, or the area has no photos. Check that setting and `area`."
            )

    def _fetch(self, tile: str, newer_than: datetime | str | None) -> StoredTile | str:
        """Returns only the tile's id after a 404 that may still mean a wrong address."""
        with self._lock(tile):
            if stored := self.cached(tile, newer_than):  # another process was quicker
                return stored
            try:
                content = self._source.read_tile(tile)
            except FaultError as fault:
                raise outage(self._source, fault) from None
            if not self._address_works.exists():
                if content.not_found:
                    return tile
                self._address_works.touch()
            return self._store(tile, content)

    def _store(self, tile: str, content: TileContent) -> StoredTile:
        """The caller holds the tile's lock, so a partial file here is a killed run's."""
        folder = self._tile_folder(tile)
        for partial in folder.glob(f"{PARTIAL_PREFIX}*"):
            partial.unlink()
        photos, dropped = _usable(content.photos)
        facts = {
            "format": FORMAT,
            "images": len(photos),
            "dropped": dropped,
            "not_found": content.not_found,
            "stamp": self._source.tile_stamp(tile),
        }
        photos = _without_withdrawn(self._workspace, photos, facts)
        # The date is in the name alone, so that equal photos give equal bytes.
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.parquet"
        _write_snapshot(photos, facts, folder / name)
        return self._stored(tile, name, facts)

    def _stored(self, tile: str, name: str, facts: dict) -> StoredTile:
        path = f"{self._relative_folder}/{tile}/{name}"
        fetched_at = _moment(name.removesuffix(".parquet")).isoformat(timespec="microseconds")
        return StoredTile(tile, path, facts["images"], facts["dropped"], fetched_at, facts["not_found"])

    def _tile_folder(self, tile: str) -> Path:
        if not re.fullmatch(rf"[0-9]{{1,5}}_[0-9]{{1,5}}_{geo.ZOOM}", tile):
            raise UserError(f"{tile!r} is not a tile. A tile is written x_y_{geo.ZOOM}, such as 8738_5555_{geo.ZOOM}.")
        return self._folder / tile

    def _lock(self, tile: str) -> filelock.BaseFileLock:
        return filelock.FileLock(self._tile_folder(tile) / ".lock")


def _usable(photos: pa.Table) -> tuple[pa.Table, dict[str, int]]:
    dropped = {}
    for column, reason in (("image_id", "no id"), ("lon", "no position")):
        if photos[column].null_count:
            dropped[reason] = photos[column].null_count
            photos = photos.filter(photos[column].is_valid())
    distinct = pc.unique(photos["image_id"])
    if len(distinct) < len(photos):
        dropped["listed twice"] = len(photos) - len(distinct)
        photos = photos.take(pc.index_in(distinct, photos["image_id"]))
    return photos, dropped


def stored_photos_around(workspace: Workspace, tiles_key: str, ids: Sequence[str]) -> pd.DataFrame:
    """These photos and the others of their sequences in the same tile, from the newest snapshot that lists each."""
    wanted, parts = pa.array(ids, pa.string()), [PHOTO_COLUMNS.empty_table()]
    for path in sorted((workspace.data / "tiles" / tiles_key).glob("*/[!.]*.parquet")):
        with suppress(ValueError), pq.ParquetFile(path) as file:
            is_wanted = pc.is_in(file.read(["image_id"], use_threads=False)[0], wanted)
            if pc.any(is_wanted).as_py():
                photos = file.read(PHOTO_COLUMNS.names)
                sequences = photos["sequence_id"].cast(pa.string())
                parts.append(photos.filter(pc.is_in(sequences, sequences.filter(is_wanted).combine_chunks())))
    return pd.concat(part.to_pandas() for part in parts).drop_duplicates("image_id", keep="last", ignore_index=True)


def is_withdrawn(photos: pa.Table, withdrawals: Withdrawn) -> np.ndarray:
    """For each row, by its `image_id` and, if the table has one, its `creator_id`."""
    found = np.zeros(len(photos), bool)
    for name, values in (("image_id", withdrawals.ids), ("creator_id", withdrawals.creator_ids)):
        if values and name in photos.column_names:
            found |= pc.is_in(photos[name].cast(pa.string()), pa.array(sorted(values))).to_numpy()
    return found


def remove_withdrawn(workspace: Workspace) -> None:
    """Rewrite the snapshots of every source that list withdrawn photos. Nothing else ever changes a snapshot."""
    withdrawals = withdrawn(workspace)
    id_columns = ["image_id", "creator_id"] if withdrawals.creator_ids else ["image_id"]
    for path in track(sorted(workspace.data.glob("tiles/*/*/[!.]*.parquet")), "Checking tiles"):
        with suppress(ValueError):  # a damaged snapshot is never used
            if is_withdrawn(pq.ParquetFile(path).read(id_columns, use_threads=False), withdrawals).any():
                facts, photos = _facts_of(path), pq.ParquetFile(path).read().drop_columns("tile")
                _write_snapshot(_without_withdrawn(workspace, photos, facts), facts, path)


def _without_withdrawn(workspace: Workspace, photos: pa.Table, facts: dict) -> pa.Table:
    """Also corrects the counts in `facts`."""
    leaving = is_withdrawn(photos, withdrawn(workspace))
    if not leaving.any():
        return photos
    facts["images"] -= int(leaving.sum())
    facts["dropped"][WITHDRAWN] = facts["dropped"].get(WITHDRAWN, 0) + int(leaving.sum())
    # Rebuilt, so that no dictionary keeps a withdrawn name, and the bytes equal those of a rebuild.
    return pa.Table.from_pydict(photos.filter(~leaving).to_pydict(), photos.schema.remove_metadata())


def _facts_of(snapshot: Path) -> dict:
    return json.loads(pq.read_metadata(snapshot).metadata[b"surfacevis"])


def _write_snapshot(photos: pa.Table, facts: dict, path: Path) -> None:
    tile = pa.DictionaryArray.from_arrays(np.zeros(len(photos), np.int32), [path.parent.name])
    photos = photos.append_column("tile", tile)
    options = {
        "compression": {"image_id": "zstd"} | dict.fromkeys(photos.column_names[1:], "snappy"),
        "use_dictionary": ["sequence_id", "creator_id", "tile", "lon", "lat"],  # positions lie on a grid of 4,096
        "column_encoding": {"captured_at": "DELTA_BINARY_PACKED"},
        "write_statistics": False,
    }
    with atomic(path) as partial, pq.ParquetWriter(partial, photos.schema, **options) as writer:
        writer.write_table(photos)
        writer.add_key_value_metadata({"surfacevis": json.dumps(facts)})


def _moment(when: datetime | str) -> datetime:
    moment = datetime.fromisoformat(when) if isinstance(when, str) else when
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
