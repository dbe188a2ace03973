"""Preparing fetched pictures: cutting a forward view from a panorama, and ending the focus area above the bonnet."""

import io
import json
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pandas as pd
from PIL import Image

from surfacevis.files import write_json
from surfacevis.imagery import mounting, panoramas
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.imagery.pictures import verified_jpeg, width_of
from surfacevis.imagery.source import FaultError, GoneError, ImageSource, Link, short_hash
from surfacevis.imagery.tiles import stored_photos_around
from surfacevis.progress import track
from surfacevis.runner.executor import in_threads
from surfacevis.runner.workspace import Workspace

SAMPLES_A_RIDE = 16
CROP_SHEET = "focus_areas.png"  # in data/


class Views:
    """Wraps the source while the store fetches one set of photos in one size."""

    def __init__(self, workspace: Workspace, source: ImageSource, ids: Sequence[str], size: str) -> None:
        self._workspace, self._source, self._ids, self._size = workspace, source, ids, size
        self._listing = threading.Lock()
        self._turn_degrees: dict[str, float] = {}
        self._listed: set[str] | None = None
        self._asked_large: set[str] = set()
        self._bottoms: dict[str, float] = {}
        if (photos := source.all_photos()) is not None:
            self._note_panoramas(photos)

    def find_mountings(self) -> None:
        """Find the focus area of each ride that contains one of the photos. Call it before `fetch`."""
        wanted = set(self._ids)
        rides = [ride for ride in self._source.rides() if not wanted.isdisjoint(ride)]
        for ride in track(rides, "Finding the bonnet or handlebar"):
            stated = {image_id: self._source.stated_focus_bottom(image_id) for image_id in ride}
            found = self._found_bottom(ride) if None in stated.values() else 1.0
            self._bottoms |= {image_id: bottom or found for image_id, bottom in stated.items()}

    def focus_bottom(self, image_id: str) -> float:
        return self._bottoms.get(image_id, 1.0)

    def locate(self, ids: Sequence[str]) -> Mapping[str, Link]:
        """A view shows a fifth of a panorama's width, so a larger size is asked for."""
        large = [image_id for image_id in ids if image_id in self._turn_degrees]
        self._asked_large.update(large)
        usual = [image_id for image_id in ids if image_id not in large]
        groups = [(usual, self._size), (large, self._large_size(self._size))]
        return {key: link for group, size in groups if group for key, link in self._source.locate(group, size).items()}

    def fetch(self, image_id: str, link: Link | None) -> tuple[bytes, Link]:
        if image_id in self._asked_large:
            jpeg, link = self._forward_view(image_id, self._size, link)
        else:
            jpeg, link = self._source.fetch(image_id, self._size, link)
            if self._is_unannounced_panorama(image_id, jpeg):
                jpeg, link = self._forward_view(image_id, self._size, None)
        return mounting.with_focus_bottom(jpeg, self.focus_bottom(image_id)), link

    def samples(self, ride: Sequence[str], count: int = SAMPLES_A_RIDE) -> dict[str, bytes]:
        """Small pictures by id, from all along the ride. Those that cannot be read are left out."""

        def small(image_id: str) -> tuple[str, bytes | None]:
            with suppress(GoneError, FaultError):
                if image_id in self._turn_degrees:
                    return image_id, self._forward_view(image_id, "256", None)[0]
                return image_id, self._source.fetch(image_id, "256", None)[0]
            return image_id, None

        pictures = in_threads(small, self._sample_ids(ride, count), in_order=True)
        return {image_id: jpeg for image_id, jpeg in pictures if jpeg}

    def _sample_ids(self, ride: Sequence[str], count: int) -> list[str]:
        """Chosen by a hash of the id, so that a ride that grows keeps most of its samples."""
        return sorted(set(ride) - withdrawn_ids(self._workspace), key=short_hash)[:count]

    def _found_bottom(self, ride: Sequence[str]) -> float:
        if len(ride) < mounting.MIN_PICTURES:
            return 1.0
        path = (
            self._workspace.data / "mountings" / f"{short_hash(' '.join(self._sample_ids(ride, SAMPLES_A_RIDE)))}.json"
        )
        with suppress(FileNotFoundError, ValueError):
            return float(json.loads(path.read_bytes()))
        bottom = mounting.find_focus_bottom(list(self.samples(ride).values()))
        write_json(path, bottom)
        return bottom

    def _large_size(self, size: str) -> str:
        return "2048" if size == "256" and self._source.is_remote else "original"

    def _forward_view(self, image_id: str, size: str, link: Link | None) -> tuple[bytes, Link]:
        jpeg, link = self._source.fetch(image_id, self._large_size(size), link)
        with Image.open(io.BytesIO(jpeg)) as picture:
            if not (panoramas.is_wide_enough(picture) or panoramas.is_panorama(picture)):
                return verified_jpeg(jpeg, width_of(size)), link  # marked as a panorama by mistake
        return panoramas.forward_view(jpeg, self._turn_degrees.get(image_id, 0), width_of(size)), link

    def _is_unannounced_panorama(self, image_id: str, jpeg: bytes) -> bool:
        """The stored tiles are searched only once a picture has that shape. An imported photo may be in none."""
        with Image.open(io.BytesIO(jpeg)) as picture:
            if not panoramas.is_wide_enough(picture):
                return False
            with self._listing:
                if self._listed is None:
                    photos = stored_photos_around(self._workspace, self._source.tiles_key, self._ids)
                    # Services give 0, or less, for a heading that they lack.
                    self._note_panoramas(photos.assign(compass_angle=photos["compass_angle"].where(lambda a: a > 0)))
            assert self._listed is not None
            return image_id in self._turn_degrees if image_id in self._listed else panoramas.is_panorama(picture)

    def _note_panoramas(self, photos: pd.DataFrame) -> None:
        self._turn_degrees = panoramas.turns_to_travel(photos)
        self._listed = set(photos["image_id"].tolist())
