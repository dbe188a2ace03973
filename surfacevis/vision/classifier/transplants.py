"""A photo's surface set into another photo's surroundings, which shows the head what must not change the type.

Left alone, a head learns the scenery: if most photos with kerbs and parked cars show asphalt, so will all.
"""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

from surfacevis.sampling.hashing import random_order

COUNT = 400  # however many labels there are


class Transplant(NamedTuple):
    surface: Path
    surroundings: Path

    def absolute(self) -> "Transplant":
        return Transplant(self.surface.absolute(), self.surroundings.absolute())


def draw_pairs(image_ids: Sequence[str]) -> np.ndarray:
    """Rows of two positions: whose surface, and whose surroundings. Most pairs stay when labels are added."""
    drawn = random_order(image_ids, 0, "transplants")[:COUNT]
    return np.column_stack([drawn, np.roll(drawn, -1)])


def paint(surface: np.ndarray, surroundings: np.ndarray) -> np.ndarray:
    """Half of them are also seen at a flatter angle, and half through a poor camera. The same crops give the same."""
    rng = np.random.default_rng([zlib.crc32(crop.tobytes()) for crop in (surface, surroundings)])
    picture = _flatter(surface, rng) if rng.random() < 0.5 else Image.fromarray(surface)
    picture = Image.composite(picture, Image.fromarray(surroundings), _lane(picture.size, rng))
    return np.asarray(_poorer(picture, rng) if rng.random() < 0.5 else picture)


def _lane(size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """A mask that fills the bottom and narrows into the distance."""
    horizon, half_width, centre = rng.uniform([0.1, 0.1, 0.4], [0.35, 0.3, 0.6])
    corners = [(centre - half_width, horizon), (centre + half_width, horizon), (1.3, 1), (-0.3, 1)]
    mask = Image.new("L", size)
    ImageDraw.Draw(mask).polygon([(x * size[0], y * size[1]) for x, y in corners], 255)
    return mask.filter(ImageFilter.GaussianBlur(size[0] / 75))


def _flatter(crop: np.ndarray, rng: np.random.Generator) -> Image.Image:
    """The crop, mirrored to three times its size, as a plane that recedes: the top row spans `far` crops."""
    (height, width), (far, near) = crop.shape[:2], rng.uniform([2, 0.7], [3, 1])
    plane = Image.fromarray(np.pad(crop, ((2 * height, 0), (width, width), (0, 0)), mode="reflect"))
    depth = far / near
    slope = (depth - 1) / (2 * height)
    matrix = (far / 2, 1.5 * width * slope, (3 - far) * width / 2, 0, 1.5 * depth, 0, 0, slope)
    doubled = plane.transform((2 * width, 2 * height), Image.Transform.PERSPECTIVE, matrix, Image.Resampling.BILINEAR)
    return doubled.reduce(2)


def _poorer(picture: Image.Image, rng: np.random.Generator) -> Image.Image:
    scale, contrast, brightness, quality = rng.uniform([0.3, 0.6, 0.7, 40], [0.7, 1, 1.3, 80])
    small = picture.resize((int(picture.width * scale), int(picture.height * scale)), Image.Resampling.BILINEAR)
    jpeg = io.BytesIO()
    ImageEnhance.Brightness(ImageEnhance.Contrast(small).enhance(contrast)).enhance(brightness).save(
        jpeg, "JPEG", quality=int(quality)
    )
    return Image.open(jpeg).resize(picture.size, Image.Resampling.BICUBIC)
