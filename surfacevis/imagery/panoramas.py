"""360° panoramas: recognising one, and cutting an ordinary level view out of it, along the direction of travel."""

import io
import math
import re

import numpy as np
import pandas as pd
from PIL import Image, ImageChops
from PIL.ExifTags import IFD, Base

from surfacevis.imagery.sequences import MAX_GAP_M, METRES_A_DEGREE

# The view ends 23° below the horizon, which is above a car's roof and a rider's helmet.
VIEW_DEGREES = 74
VIEW_SHAPE = 16 / 9
_MESH = (32, 18)  # within a cell, the projection is taken to be linear
_FORWARD_DEGREES = 15  # a smaller turn is likelier to be GPS noise than a crooked mounting
_MIN_STEP_M = 3
_WIDEST_ORDINARY_LENS_MM = 20


def is_wide_enough(picture: Image.Image) -> bool:
    """A panorama is twice as wide as high, or wider where its top and bottom were cut off."""
    return picture.width >= 1.98 * picture.height


def is_panorama(picture: Image.Image) -> bool:
    """True if its metadata says so, or if it is 2:1 and its left and right edges join. Phones take 2:1 photos too."""
    if b"equirectangular" in _xmp(picture):
        return True
    lens_mm = picture.getexif().get_ifd(IFD.Exif).get(Base.FocalLengthIn35mmFilm)
    if picture.width != 2 * picture.height or (isinstance(lens_mm, int) and lens_mm >= _WIDEST_ORDINARY_LENS_MM):
        return False
    picture.draft("RGB", (256, 128))
    pixels = np.asarray(picture.convert("RGB").resize((256, 128), Image.Resampling.BOX), np.float32)
    steps = np.abs(pixels - np.roll(pixels, 1, axis=1)).mean(axis=(0, 2))  # the first is across the join
    beside_the_join = np.r_[steps[1:5], steps[-4:]].mean()
    far_apart = np.abs(pixels - np.roll(pixels, 64, axis=1)).mean()  # the sides of a blank picture join too
    return bool(steps[0] <= 1.6 * beside_the_join + 1 and far_apart > 2 * steps[0] + 1)


def turns_to_travel(photos: pd.DataFrame) -> dict[str, float]:
    """For each panorama among the `images` rows, the degrees from its centre to the direction of travel, clockwise.

    Its heading is that of its centre. Without one, or without neighbours in its sequence, the centre is ahead.
    """
    panoramas = photos[photos["is_pano"].fillna(False).astype(bool)].sort_values(["captured_at", "image_id"])
    turns = dict.fromkeys(panoramas["image_id"], 0.0)
    for _, sequence in panoramas.dropna(subset="captured_at").groupby("sequence_id", observed=True):
        lon, lat = (np.pad(sequence[name].to_numpy(float), 1, "edge") for name in ("lon", "lat"))
        east, north = (lon[2:] - lon[:-2]) * np.cos(np.radians(lat[1:-1])), lat[2:] - lat[:-2]
        metres = pd.Series(np.hypot(east, north) * METRES_A_DEGREE, sequence.index)
        turn = (np.degrees(np.arctan2(east, north)) - sequence["compass_angle"].astype(float) + 180) % 360 - 180
        turn = turn.where(metres.between(_MIN_STEP_M, MAX_GAP_M))
        if turn.abs().median() > _FORWARD_DEGREES:
            turns.update(zip(sequence["image_id"], turn.ffill().bfill(), strict=True))
    return turns


def forward_view(jpeg: bytes, turn_degrees: float, width: int | None) -> bytes:
    """The view as a JPEG, at most `width` wide and never enlarged. Any tilt stated in the file is corrected."""
    half_width = math.tan(math.radians(VIEW_DEGREES / 2))
    with Image.open(io.BytesIO(jpeg)) as picture:
        xmp, file_width = _xmp(picture), picture.width
        # A part of the sphere says how large the whole is, and where in it the part lies.
        stated_width = _photo_sphere_value(xmp, "CroppedAreaImageWidthPixels") or file_width
        share = np.clip(stated_width / (_photo_sphere_value(xmp, "FullPanoWidthPixels") or stated_width), 0.05, 1)
        sharpest = max(round(file_width / share * half_width / math.pi), 16)
        width = min(width or sharpest, sharpest)
        picture.draft("RGB", (math.ceil(file_width * width / sharpest), 1))
        sphere = picture.convert("RGB")
    sphere = sphere.reduce(max(1, int(sphere.width / file_width * sharpest / width)))
    per_radian = sphere.width / share / (2 * math.pi)
    horizon = sphere.height / 2
    if full_height := _photo_sphere_value(xmp, "FullPanoHeightPixels"):
        horizon = (full_height / 2 - _photo_sphere_value(xmp, "CroppedAreaTopPixels")) * sphere.width / stated_width

    size = (width, round(width / VIEW_SHAPE))
    xs, ys = (
        np.unique(np.linspace(0, side, cells + 1).round().astype(int)) for side, cells in zip(size, _MESH, strict=True)
    )
    right, down = np.meshgrid((2 * xs - size[0]) * half_width / width, (2 * ys - size[1]) * half_width / width)
    turn = math.radians(turn_degrees) if share > 0.99 else 0
    pitch, roll = (math.radians(_photo_sphere_value(xmp, f"Pose{name}Degrees")) for name in ("Pitch", "Roll"))
    rays = np.stack([right, -down, np.ones_like(right)], axis=-1)  # right, up, ahead
    rays = _rotated(_rotated(_rotated(rays, 2, 0, turn), 1, 2, pitch), 0, 1, roll)
    bearing = (np.arctan2(rays[..., 0], rays[..., 2]) - turn + math.pi) % (2 * math.pi) - math.pi
    elevation = np.arctan2(rays[..., 1], np.hypot(rays[..., 0], rays[..., 2]))
    corners = np.stack([sphere.width / 2 + bearing * per_radian, horizon - elevation * per_radian], axis=-1)
    mesh = [
        (
            (xs[x], ys[y], xs[x + 1], ys[y + 1]),
            corners[[y, y + 1, y + 1, y], [x, x, x + 1, x + 1]].ravel().tolist(),
        )
        for y in range(len(ys) - 1)
        for x in range(len(xs) - 1)
    ]
    centred = ImageChops.offset(sphere, -round(turn * per_radian), 0)
    output = io.BytesIO()
    centred.transform(size, Image.Transform.MESH, mesh, Image.Resampling.BICUBIC).save(output, "JPEG", quality=90)
    return output.getvalue()


def _rotated(rays: np.ndarray, start: int, towards: int, radians: float) -> np.ndarray:
    """Turned so that the axis `start` moves towards the other."""
    matrix = np.eye(3)
    matrix[[start, towards], [start, towards]] = math.cos(radians)
    matrix[start, towards], matrix[towards, start] = math.sin(radians), -math.sin(radians)
    return rays @ matrix


def _xmp(picture: Image.Image) -> bytes:
    return picture.info.get("xmp") or b""


def _photo_sphere_value(xmp: bytes, name: str) -> float:
    """A number of Google's Photo Sphere metadata, as an element or an attribute. 0 if it is not there."""
    found = re.search(rb"GPano:%b\s*(?:>|=\s*[\"'])\s*([+-]?\d{1,6}(?:\.\d{1,20})?)" % name.encode(), xmp)
    return float(found[1]) if found else 0.0
