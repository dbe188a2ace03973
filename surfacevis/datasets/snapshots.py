"""The copies of tiles that a version uses. The version keeps each copy until a refresh."""

import json
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

import pyarrow.parquet as pq

from surfacevis.datasets.job import Job, TileSnapshot
from surfacevis.files import write_json
from surfacevis.imagery.photo_ledger import withdrawal_stamp
from surfacevis.imagery.tiles import StoredTile, TileStore
from surfacevis.progress import track


class Snapshots:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._path = job.folder / "snapshots.json"
        self.store = TileStore(job.workspace)
        self._source = json.dumps([job.settings.imagery.identity, job.source_stamp], default=str)
        saved = {}
        with suppress(FileNotFoundError, ValueError):  # without the file, use the store's newest tiles
            saved = dict(json.loads(self._path.read_bytes()))
        tiles = (StoredTile(**tile) for tile in saved["tiles"]) if saved.get("source") == self._source else ()
        self._known = {tile.tile: tile for tile in tiles if self._is_usable(tile)}
        if withdrawal_stamp(job.workspace):
            self._known = {name: self.store.recount(tile) for name, tile in self._known.items()}

    def _is_usable(self, tile: StoredTile) -> bool:
        after = self._job.imagery_after
        is_recent = after is None or datetime.fromisoformat(tile.fetched_at) >= after
        return is_recent and self._job.workspace.path(tile.path).exists()

    def get(self, tiles: Collection[str]) -> dict[str, StoredTile]:
        if new := [tile for tile in tiles if tile not in self._known]:
            arriving = self.store.get(new, newer_than=self._job.imagery_after)
            self._known.update((tile.tile, tile) for tile in track(arriving, "Tiles", len(new)))
        return {tile: self._known[tile] for tile in tiles}

    def save(self, used: Collection[StoredTile]) -> TileSnapshot:
        """Record which copies are used. The runner uses the result to detect lost files and a due refresh."""
        write_json(self._path, {"source": self._source, "tiles": [asdict(tile) for tile in self._known.values()]})
        file_list = self._job.list_files("tiles", [tile.path for tile in used])
        if not used:
            return TileSnapshot(file_list=file_list)
        oldest = min(datetime.fromisoformat(tile.fetched_at) for tile in used)
        as_of = max(oldest, self._job.imagery_after or oldest)
        return TileSnapshot(file_list=file_list, fetched_at=oldest.isoformat(), as_of=as_of.isoformat())


def dropped_from(tiles: Iterable[StoredTile]) -> Counter[str]:
    return sum((Counter(tile.dropped) for tile in tiles), Counter())


def sequences_in(job: Job, paths: Iterable[str]) -> set[str]:
    columns = (pq.ParquetFile(job.workspace.path(path)).read(["sequence_id"])[0] for path in paths)
    return {sequence for column in columns for sequence in column.unique().to_pylist() if sequence}
