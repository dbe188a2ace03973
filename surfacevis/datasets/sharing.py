"""Preparing photos for sharing: removing metadata, and blurring faces and number plates.

Mapillary and Panoramax blur their photos themselves. Edits that the user made in a release are kept.
"""

import hashlib
import json
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageStat

from surfacevis.errors import UserError
from surfacevis.extras import has_extra, install_command
from surfacevis.files import atomic, remove, write_bytes, write_json
from surfacevis.imagery import blurring
from surfacevis.imagery.blurring import RoadUser
from surfacevis.imagery.photo_index import file_name
from surfacevis.imagery.pictures import DAMAGE
from surfacevis.prediction.focus import focus_area
from surfacevis.publish.earlier_releases import RECORDS
from surfacevis.runner.workspace import Workspace

_FOUND = "road_users.json"
_ENOUGH_PIXELS = 1024  # along the long side: the detector sees no more of a larger picture
_NO_DETECTOR = (
    "Faces and number plates in your own photos must be blurred before they are shared, and that needs the 'vision' "
    "extra. If the photos are blurred already, set `anonymised: true` under `imagery` in surfacevis.yaml. "
    f"If not, install the extra: {install_command('vision')}"
)


class SharedPictures:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        imagery = workspace.settings.imagery
        self.blurs = imagery.source == "folder" and not imagery.anonymised

    @property
    def obstacle(self) -> str | None:
        """The reason why photos cannot be shared, or None."""
        return _NO_DETECTOR if self.blurs and not has_extra("vision") else None

    def jpeg(self, image_id: str, stored: Path) -> bytes:
        """The stored photo, ready to share. People and vehicles are detected once, for all sizes."""
        if self.obstacle:
            raise UserError(self.obstacle)
        try:
            original = stored.read_bytes()
            content = self._with_hand_edits(image_id, original)
            return self._blurred(image_id, content) if self.blurs else blurring.without_metadata(content)
        except DAMAGE as error:
            if getattr(error, "errno", None):
                raise
            raise UserError(f"{stored} is damaged. Delete it, and it will be fetched again.") from None

    def is_mostly_blurred(self, image_id: str) -> bool:
        """Whether `jpeg` blurred more than half of the focus area, which is what the label describes."""
        path = _cache_folder(self._workspace, image_id) / _FOUND
        if not (self.blurs and path.exists()):
            return False
        mask = Image.new("L", (256, 192))
        for area in blurring.private_areas(map(RoadUser._make, json.loads(path.read_bytes())["found"]), mask.size):
            mask.paste(255, area)
        return ImageStat.Stat(focus_area(mask, (16, 16))).mean[0] > 255 / 2

    def hand_edits(self, image_id: str) -> list[Path]:
        """The newest first."""
        edits = _edits_folder(self._workspace, image_id).glob("[!.]*.jpg")
        return sorted(edits, key=lambda path: (path.stat().st_mtime, path.name), reverse=True)

    def remember_hand_edit(self, image_id: str, edited: Path, stored: Path | None) -> None:
        """Copy the user's edit to annotations/. `stored` is the unedited photo of that size.

        A damaged file, or one that equals the stored photo, is ignored.
        """
        content = edited.read_bytes()
        copy = _edits_folder(self._workspace, image_id) / f"{_digest(content)}.jpg"
        if copy.exists() or (stored and stored.read_bytes() == content):
            return
        try:
            blurring.upright(content)
        except DAMAGE:
            return
        if stored:
            made_from = {"path": self._workspace.relative(stored), "digest": _digest(stored.read_bytes())}
            write_json(copy.with_suffix(".json"), made_from, durable=True)
        with atomic(copy, durable=True) as partial:
            partial.write_bytes(blurring.without_metadata(content))
            os.utime(partial, (edited.stat().st_mtime,) * 2)

    def _with_hand_edits(self, image_id: str, content: bytes) -> bytes:
        """An edit is scaled down for a smaller size, but is never enlarged."""
        paths = self.hand_edits(image_id)
        if not paths:
            return content
        original = blurring.upright(content)
        edits = [(blurring.upright(path.read_bytes()), path) for path in paths]
        edits.sort(key=lambda edit: -min(edit[0].width, original.width))
        is_outdated = any(map(self._source_has_changed, paths))
        if len(edits) == 1 and edits[0][0].width <= original.width and not is_outdated:
            return edits[0][1].read_bytes()
        shown = blurring.upright(self._blurred(image_id, content)) if self.blurs else original
        united = blurring.merge_edits(shown, [picture for picture, _ in edits])
        united.thumbnail((original.width, united.height), Image.Resampling.LANCZOS)
        return blurring.as_jpeg(blurring.blur_differences(shown, united) if is_outdated else united)

    def _source_has_changed(self, edit: Path) -> bool:
        """The photo may have been blurred at its source after the edit was made."""
        if not edit.with_suffix(".json").exists():
            return False
        made_from = json.loads(edit.with_suffix(".json").read_bytes())
        stored = self._workspace.path(made_from["path"])
        return not stored.exists() or _digest(stored.read_bytes()) != made_from["digest"]

    def _blurred(self, image_id: str, content: bytes) -> bytes:
        cached = _cache_folder(self._workspace, image_id) / f"{_digest(content)}.jpg"
        if cached.exists():
            return cached.read_bytes()
        picture = blurring.upright(content)
        areas = blurring.private_areas(self._road_users(image_id, picture), picture.size)
        blurring.blur(picture, areas)
        result = blurring.as_jpeg(picture, content) if areas else blurring.without_metadata(content)
        write_bytes(cached, result)
        return result

    def _road_users(self, image_id: str, picture: Image.Image) -> list[RoadUser]:
        """Reuses an earlier detection if it was made on the same picture, at the same or a higher resolution."""
        path = _cache_folder(self._workspace, image_id) / _FOUND
        pixels, shape = min(max(picture.size), _ENOUGH_PIXELS), picture.width / picture.height
        likeness = list(picture.convert("L").resize((8, 8), Image.Resampling.BOX).tobytes())
        with suppress(FileNotFoundError, ValueError):
            seen = json.loads(path.read_bytes())
            is_same = math.isclose(seen["shape"], shape, rel_tol=0.02) and math.dist(seen["likeness"], likeness) < 24
            if is_same and seen["pixels"] >= pixels:
                return [RoadUser(*user) for user in seen["found"]]
        from surfacevis.vision.road_users import find_road_users

        found = find_road_users(picture, self._workspace.settings.classifier.device)
        write_json(path, {"pixels": pixels, "shape": shape, "likeness": likeness, "found": found})
        return found


def forget(workspace: Workspace, image_ids: Iterable[str]) -> None:
    """Delete the blurred and the hand-edited copies of these photos."""
    for image_id in image_ids:
        remove(_cache_folder(workspace, image_id))
        remove(_edits_folder(workspace, image_id))


def _cache_folder(workspace: Workspace, image_id: str) -> Path:
    return workspace.data / "blurred" / file_name(image_id).removesuffix(".jpg")


def _edits_folder(workspace: Workspace, image_id: str) -> Path:
    return workspace.annotations / RECORDS / "edited_photos" / file_name(image_id).removesuffix(".jpg")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
