"""Anonymising a picture: removing its metadata, and blurring faces and number plates."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from PIL import Image, ImageChops, ImageFilter, ImageOps, JpegImagePlugin

from surfacevis.imagery.pictures import ORIENTATION

_QUALITY = 92
_MARGIN = 8 / 1024  # of the picture's long side: the detector's boxes are not exact
_CELLS = 8  # a blurred area keeps this many patches of colour along its long side
_EDGE = 0.97  # a box that reaches this far down is cut off by the picture's edge
_CHANGED = 6  # grey levels, of 255, that saving as JPEG again does not explain

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_END, _JFIF, _ADOBE, _COMMENT = 0xD9, 0xE0, 0xEE, 0xFE
_PLAIN_JFIF_BYTES = 18  # a longer one holds a thumbnail


class RoadUser(NamedTuple):
    """A person or a vehicle. The sides of its box are shares of the upright picture's width and height."""

    kind: str
    left: float
    top: float
    right: float
    bottom: float

    @property
    def spans_the_foreground(self) -> bool:
        """True of the car that the camera is in, and of a vehicle right in front of it."""
        return self.kind != "person" and self.bottom > _EDGE and self.right - self.left > 0.85


def upright(jpeg: bytes) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))).convert("RGB")


def as_jpeg(picture: Image.Image, made_from: bytes = b"") -> bytes:
    """Reuses the quantisation tables of `made_from`, if given. Other tables would degrade the road's texture."""
    options: dict[str, Any] = {"quality": _QUALITY}
    source = Image.open(io.BytesIO(made_from)) if made_from else None
    if isinstance(source, JpegImagePlugin.JpegImageFile) and source.getexif().get(ORIENTATION, 1) == 1:
        options = {"qtables": source.quantization, "subsampling": JpegImagePlugin.get_sampling(source)}
    output = io.BytesIO()
    picture.save(output, "JPEG", comment=b"", **options)
    return output.getvalue()


def without_metadata(content: bytes) -> bytes:
    """An upright JPEG keeps its pixels exactly; Pillow could drop the metadata only by compressing them again.

    Whatever follows the picture's end goes too: cameras put previews and even videos there.
    """
    with Image.open(io.BytesIO(content)) as picture:
        if picture.format not in ("JPEG", "MPO") or picture.getexif().get(ORIENTATION, 1) != 1:
            return as_jpeg(upright(content))
    kept, position, is_in_scan = [content[:2]], 2, False
    while marker := _MARKER.search(content, position):
        start, kind = marker.start(), marker[0][1]
        if is_in_scan:
            kept.append(content[position:start])
        if kind == _END:
            return b"".join([*kept, marker[0]])
        position = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        is_metadata = 0xE0 <= kind <= 0xEF or kind == _COMMENT
        says_how_to_decode = kind in (_JFIF, _ADOBE) and position - start <= _PLAIN_JFIF_BYTES
        if says_how_to_decode or not is_metadata:
            kept.append(content[start:position])
        is_in_scan = kind == 0xDA
    return as_jpeg(upright(content))


def private_areas(road_users: Iterable[RoadUser], size: tuple[int, int]) -> list[tuple[int, int, int, int]]:
    """The parts of the boxes, in pixels, in which a face or a plate can be. The rest is left, as it is partly road."""
    width, height = size
    margin = _MARGIN * max(size)
    areas = []
    for user in road_users:
        left, top, right, bottom = user.left * width, user.top * height, user.right * width, user.bottom * height
        if user.kind == "person":
            bottom = min(bottom, top + max(0.4 * (bottom - top), 1.2 * (right - left))) + margin
        elif user.kind in ("car", "motorcycle") and user.bottom <= _EDGE:
            bottom += margin / 2 - 0.1 * (bottom - top)  # only wheels and road are lower than the plate
        else:
            bottom += margin / 2
        start = max(0, int(left - margin)), max(0, int(top - margin))
        areas.append((*start, min(width, math.ceil(right + margin)), min(height, math.ceil(bottom))))
    return [area for area in areas if area[2] > area[0] and area[3] > area[1]]


def blur(picture: Image.Image, areas: Iterable[tuple[int, int, int, int]]) -> None:
    """By shrinking and enlarging. Unlike a Gaussian blur, that leaves no detail that could be computed back."""
    for area in areas:
        part = picture.crop(area)
        picture.paste(part.reduce(math.ceil(max(part.size) / _CELLS)).resize(part.size, Image.Resampling.BICUBIC), area)


def merge_edits(original: Image.Image, edits: Sequence[Image.Image]) -> Image.Image:
    """The first edit, plus the other edits' changes in the areas that the first left unchanged."""
    merged = edits[0].copy()
    for edit in edits[1:]:
        only_there = ImageChops.subtract(_changes(original, edit, merged.size), _changes(original, merged, merged.size))
        merged.paste(edit.resize(merged.size), mask=only_there.filter(ImageFilter.MaxFilter(3)))
    return merged


def blur_differences(original: Image.Image, edit: Image.Image) -> Image.Image:
    """The edit, blurred wherever it differs from the original: either of them may hide what the other shows."""
    darker = ImageChops.darker(original.resize(edit.size), edit)  # so that a black bar stays black
    blurred = darker.reduce(math.ceil(max(edit.size) / (2 * _CELLS))).resize(edit.size, Image.Resampling.BICUBIC)
    return Image.composite(blurred, edit, _changes(original, edit, edit.size))


def _changes(original: Image.Image, edit: Image.Image, size: tuple[int, int]) -> Image.Image:
    """A mask of where the two differ."""
    common = min(original.size, edit.size)
    grey = (picture.resize(common, Image.Resampling.LANCZOS).convert("L") for picture in (original, edit))
    differs = ImageChops.difference(*grey).filter(ImageFilter.BoxBlur(2)).point(lambda level: 255 * (level > _CHANGED))
    return differs.filter(ImageFilter.BoxBlur(3)).point(lambda level: 255 * (level > 0)).resize(size, 0)
