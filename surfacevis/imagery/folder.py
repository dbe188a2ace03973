"""The user's own photos and videos. They are only ever read."""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.imagery.cameras.decoding import FrameAddress, FrameExtractor
from surfacevis.imagery.cameras.video import UnreadableVideoError
from surfacevis.imagery.folder_frames import frame_address
from surfacevis.imagery.folder_ids import store_key
from surfacevis.imagery.folder_scan import Scan, scan_folder
from surfacevis.imagery.pictures import DamagedError, verified_jpeg, width_of
from surfacevis.imagery.source import PHOTO_COLUMNS, GoneError, ImageSource, Link, TileContent, short_hash
from surfacevis.imagery.stamp import photo_folder
from surfacevis.progress import log
from surfacevis.runner.workspace import Workspace
from surfacevis.text import count

RIDE_GAP_S = 600  # after such a pause, the camera may have been remounted
COLUMNS = pa.schema([*PHOTO_COLUMNS, ("source_file", pa.string()), ("source_seconds", pa.float64())])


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
        self._extractor = FrameExtractor()

    def listing(self) -> set[str]:
        return set(self._rows_by_tile)

    def all_photos(self) -> pd.DataFrame:
        return self._scan.photos

    def rides(self) -> list[list[str]]:
        self._check_named_paths("focus_bottom")
        by_camera = defaultdict(list)
        for image_id, photo in self._scan.by_id.items():
            camera = photo["file"].rpartition("/")[0], photo.get("camera"), photo.get("is_pano")
            by_camera[camera].append((photo.get("captured_at") or 0, image_id))
        rides: list[list[str]] = []
        for photos in by_camera.values():
            before = -math.inf
            for captured_at, image_id in sorted(photos):
                if captured_at - before > RIDE_GAP_S * 1000:
                    rides.append([])
                rides[-1].append(image_id)
                before = captured_at
        return rides

    def stated_focus_bottom(self, image_id: str) -> float | None:
        return self._settings.focus_bottom_for(self._scan.by_id[image_id]["file"])

    def dropped(self) -> dict[str, int]:
        self._check_named_paths("clock_offset_s")
        for line in self._scan.remarks:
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
        columns = [pa.array(photos[field.name].tolist(), field.type, from_pandas=True) for field in COLUMNS]
        return TileContent(pa.table(columns, COLUMNS))

    def fetch_order(self, ids: Sequence[str]) -> list[str]:
        """Photos, then each video's frames from start to end."""
        frames = {image_id: address for image_id in ids if (address := self._frame_address(image_id))}
        self._extractor.announce(frames.values())
        return [*(image_id for image_id in ids if image_id not in frames), *sorted(frames, key=frames.__getitem__)]

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        links = {}
        for image_id in filter(self._scan.by_id.__contains__, ids):
            photo = self._scan.by_id[image_id]
            creator = photo.get("creator_id", self._settings.creator)
            revision = f"{photo['pixels']} {photo['state']} {photo.get('is_pano')} {self.stated_focus_bottom(image_id)}"
            links[image_id] = Link(photo["file"], creator, self._settings.licence, None, width_of(size), revision)
        return links

    def locate_one(self, image_id: str, size: str) -> Link:
        if link := self.locate([image_id], size).get(image_id):
            return link
        raise GoneError("no longer in the folder")

    def fetch(self, image_id: str, size: str, link: Link | None) -> tuple[bytes, Link]:
        link = link or self.locate_one(image_id, size)
        try:
            if address := self._frame_address(image_id):
                return self._extractor.jpeg(address, link.width), link
            return verified_jpeg((self._folder / link.url).read_bytes(), link.width), link
        except FileNotFoundError:
            raise GoneError("no longer in the folder") from None
        except (DamagedError, UnreadableVideoError) as damage:
            raise GoneError(str(damage)) from None

    def check(self) -> str:
        photos = self._scan.photos
        frames = photos.loc[photos["source_seconds"].notna(), "source_file"]
        found = f"{count(len(photos), 'photo')} with a position in {self._folder}"
        found += f" ({len(frames):,} from {count(frames.nunique(), 'video')})." if len(frames) else "."
        self._check_named_paths("clock_offset_s")
        return "\n".join([found, *self._scan.remarks])

    def _check_named_paths(self, setting: str) -> None:
        for path in self._settings.paths_named_by(setting):
            if not (self._folder / path).exists():
                log.warning(f"imagery.{setting} names {path}, which is not in {self._folder}. Check its spelling.")

    def _frame_address(self, image_id: str) -> FrameAddress | None:
        photo = self._scan.by_id.get(image_id, {})
        return frame_address(self._folder, photo) if "video" in photo else None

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
        return pd.util.hash_pandas_object(self._scan.photos[COLUMNS.names], index=False).to_numpy()
