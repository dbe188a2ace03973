"""Random changes to training pictures. Pictures are height × width × channels; after `unit` they are floats in 0–1."""

import cv2
import numpy as np
import torch


def unit(picture: np.ndarray) -> np.ndarray:
    return picture.astype(np.float32) / 255 if picture.dtype == np.uint8 else picture


def as_batch(pictures: list[np.ndarray]) -> torch.Tensor:
    """N × channels × H × W, in 0–1."""
    return torch.from_numpy(unit(np.stack(pictures))).permute(0, 3, 1, 2)


def random_centre(shape: tuple[int, ...], size: int, rng: np.random.Generator) -> np.ndarray:
    """The (x, y) of a crop that lies in the picture. The rim gets more than its share of crops, as few reach it."""
    extent = np.array(shape[1::-1])
    half = np.minimum(size, extent) / 2
    return np.clip(rng.uniform(half / 2, extent - half / 2), half, extent - half)


def warp(
    picture: np.ndarray,
    mask: np.ndarray,
    centre: np.ndarray,
    size: int,
    rng: np.random.Generator,
    *,
    degrees: float,
    zoom: float,
    shear: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The same square of picture and mask, mirrored, turned, zoomed and sheared at random."""
    angle = np.radians(rng.uniform(-degrees, degrees))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.diag([rng.choice([-1, 1]), 1]) + rng.uniform(-shear, shear, (2, 2))
    linear = turn @ stretch * zoom ** rng.uniform(-1, 1)
    to_source = np.column_stack([linear, centre - 0.5 - linear @ np.full(2, (size - 1) / 2)])

    def cut(pixels: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(pixels, to_source, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)

    return unit(np.atleast_3d(cut(picture))), unit(cut(mask.view(np.uint8) * np.uint8(255)))


def quarter_turn(pixels: np.ndarray, which: int) -> np.ndarray:
    """One of the eight mirrorings and quarter turns, 0–7, which move no pixel off the grid."""
    return np.ascontiguousarray(np.rot90(pixels[::-1] if which >= 4 else pixels, which % 4))


def undo_quarter_turn(pixels: np.ndarray, which: int) -> np.ndarray:
    turned = np.rot90(pixels, -(which % 4))
    return turned[::-1] if which >= 4 else turned


def relight(picture: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """Other brightness, contrast, saturation and colour cast."""
    brightness, contrast, saturation = np.exp(rng.uniform(-strength, strength, 3))
    channels = picture.shape[2]
    cast = np.exp(rng.uniform(-strength, strength, channels) / 4)
    mixing = saturation * np.eye(channels) + (1 - saturation) / channels
    offset = np.full(channels, (1 - contrast) * picture.mean())
    matrix = np.column_stack([contrast * mixing, offset]) * (brightness * cast)[:, None]
    return np.atleast_3d(cv2.transform(picture, matrix)).clip(0, 1)


def shade(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cast a soft-edged shadow over a random part."""
    corners = rng.uniform(-0.2, 1.2, (4, 2)) * picture.shape[1::-1]
    light = np.ones(picture.shape[:2], np.float32)
    cv2.fillConvexPoly(light, cv2.convexHull(corners.astype(np.int32)), rng.uniform(0.45, 0.85))
    return picture * cv2.blur(light, (5, 5))[..., None]
