"""The user's own geotagged photos. They are only ever read."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.imagery.folder_ids import store_key
from surfacevis.imagery.folder_scan import Scan, scan_folder
from surfacevis.imagery.pictures import DamagedError, verified_jpeg, width_of
from surfacevis.imagery.source import PHOTO_COLUMNS, GoneError, ImageSource, Link, TileContent, short_hash
from surfacevis.imagery.stamp import photo_folder
from surfacevis.progress import log
from surfacevis.runner.workspace import Workspace

NAMES_SHOWN = 5


class Source(ImageSource):
    title = "The folder of photos"
    is_remote = False

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._settings = workspace.settings.imagery
        self._folder = photo_folder(workspace)
        self.address = workspace.relative(self._folder)
        self.tiles_key = self.photos_key = store_key(workspace)
        self.halt = threading.Event()
        self._scanning = threading.Lock()
        self._scanned: Scan | None = None

    def listing(self) -> set[str]:
        return set(self._rows_by_tile)

    def dropped(self) -> dict[str, int]:
        for line in self._remarks():
            log.warning(line)
        return {reason: len(names) for reason, names in self._scan.left_out.items()}

    def tile_stamp(self, tile: str) -> str:
        return short_hash(self._row_hashes[self._rows_by_tile.get(tile, [])].tobytes())

    def stated_credit(self) -> dict[str, str]:
        return self._settings.model_dump(include={"creator", "licence"}, exclude_none=True)

    def read_tile(self, tile: str) -> TileContent:
        if tile not in self._rows_by_tile:
            return TileContent()
        photos = self._scan.photos.iloc[self._rows_by_tile[tile]]
        columns = [pa.array(photos[field.name].tolist(), field.type, from_pandas=True) for field in PHOTO_COLUMNS]
        return TileContent(pa.table(columns, PHOTO_COLUMNS))

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        links = {}
        for image_id in filter(self._scan.by_id.__contains__, ids):
            photo = self._scan.by_id[image_id]
            creator, revision = photo.get("creator_id", self._settings.creator), f"{photo['pixels']} {photo['state']}"
            links[image_id] = Link(photo["file"], creator, self._settings.licence, None, width_of(size), revision)
        return links

    def locate_one(self, image_id: str, size: str) -> Link:
        if link := self.locate([image_id], size).get(image_id):
            return link
        raise GoneError("no longer in the folder")

    def fetch(self, image_id: str, size: str, link: Link | None) -> tuple[bytes, Link]:
        link = link or self.locate_one(image_id, size)
        try:
            return verified_jpeg((self._folder / link.url).read_bytes(), link.width), link
        except FileNotFoundError:
            raise GoneError("no longer in the folder") from None
        except DamagedError as damage:
            raise GoneError(str(damage)) from None

    def check(self) -> str:
        return " ".join([f"{len(self._scan.photos):,} photos with a position in {self._folder}.", *self._remarks()])

    def _remarks(self) -> list[str]:
        remarks = [f"Not used: {why}" for why in self._scan.unused_tables]
        for reason, names in self._scan.left_out.items():
            more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
            remarks.append(f"Left out ({reason}): {', '.join(names[:NAMES_SHOWN])}{more}.")
        return [remark.encode(errors="replace").decode() for remark in remarks]

    @property
    def _scan(self) -> Scan:
        with self._scanning:
            self._scanned = self._scanned or scan_folder(self._workspace, self.tiles_key)
        return self._scanned

    @cached_property
    def _rows_by_tile(self) -> dict:
        return self._scan.photos.groupby("tile").indices

    @cached_property
    def _row_hashes(self) -> np.ndarray:
        return pd.util.hash_pandas_object(self._scan.photos[PHOTO_COLUMNS.names], index=False).to_numpy()
