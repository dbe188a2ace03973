"""Finding the top edge of the bonnet or handlebar, which is in the same place in every picture of a ride.

The result is appended to each stored JPEG file. So it travels with every copy of the picture, and caches that are
keyed by file content notice when it changes.
"""

import io
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

MIN_PICTURES = 6
HIGHEST_BOTTOM = 0.6  # a steady edge above this is likelier to be the horizon
_GRID = (160, 120)
_STEADY_SHARE = 0.8  # of the pictures, that must have an edge at the same spot
_MIN_WIDTH_SHARE = 0.2  # of the focus area's width, that the edge must cross
_USUAL_BOTTOM, _MIN_HIGH_WIDTH_SHARE = 0.7, 0.6
_MARGIN = 0.02
_NEGLIGIBLE_BELOW = 0.95
_NOTE = b"\nsurfacevis focus bottom "


def find_focus_bottom(jpegs: Sequence[bytes]) -> float:
    """The share of the height that is clear, from pictures taken at different places. 1 if nothing is in the way.

    Colour is no help, since a bonnet reflects its surroundings and a road may be uniform. So this looks for a
    horizontal edge at the same spot in nearly every picture. Lane markings and kerbs are steep, and they move.
    """
    if len(jpegs) < MIN_PICTURES:
        return 1.0
    width, height = _GRID
    edges = np.stack([_horizontal_edges(jpeg) for jpeg in jpegs])
    is_steady = edges.mean(axis=0) >= _STEADY_SHARE
    scenery = np.s_[height // 5 : height // 2]
    if (edges[:, scenery] & is_steady[scenery]).sum() > 0.3 * edges[:, scenery].sum():
        return 1.0  # the camera did not move, so every edge is steady
    first_row = round(HIGHEST_BOTTOM * height)
    lower = is_steady[first_row:, width // 4 : -width // 4]
    high = lower[: round(_USUAL_BOTTOM * height) - first_row]
    if high.any(axis=0).mean() < _MIN_HIGH_WIDTH_SHARE:
        high[:] = False  # a car ahead may stay in one place too, but it is narrow
    tops = lower.argmax(axis=0)[lower.any(axis=0)]
    if len(tops) < _MIN_WIDTH_SHARE * lower.shape[1]:
        return 1.0
    bottom = (first_row + float(np.percentile(tops, 10))) / height
    return 1.0 if bottom >= _NEGLIGIBLE_BELOW else round(max(bottom - _MARGIN, HIGHEST_BOTTOM), 2)


def _horizontal_edges(jpeg: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(jpeg)) as picture:
        small = ImageOps.exif_transpose(picture).convert("RGB").resize(_GRID, Image.Resampling.BOX)
    down, across = (np.abs(change).max(axis=2) for change in np.gradient(np.asarray(small, np.float32), axis=(0, 1)))
    grain = np.median(down[len(down) // 2 :])  # paving has edges everywhere
    return (down > 2 + 2 * grain) & (down > 2 * across)


def with_focus_bottom(jpeg: bytes, bottom: float) -> bytes:
    return jpeg if bottom >= 1 else jpeg + _NOTE + b"%.3f" % bottom


def focus_bottom_of(path: Path) -> float:
    """The value appended to the file, or 1 if there is none."""
    with path.open("rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - 64))
        found = re.search(_NOTE + rb"(0\.[3-9]\d\d)\Z", file.read())
    return float(found[1]) if found else 1.0
