"""Noise and blur for road rasters, which are floats in 0–1, height × width."""

from collections.abc import Callable

import cv2
import numpy as np

Distortion = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def _salt_and_pepper(raster: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    share, draws = rng.uniform(0.01, 0.1), rng.random(raster.shape)
    return np.where(draws < share, draws < share / 2, raster)


def _motion(raster: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    length = int(rng.choice([3, 5, 7, 9]))  # an even length would shift the roads by half a pixel
    return cv2.blur(raster, (length, 1) if rng.random() < 0.5 else (1, length))


def _defocus(raster: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    radius = rng.integers(2, 6)
    steps = np.arange(-radius, radius + 1)
    disc = np.hypot(steps, steps[:, None]) <= radius
    return cv2.filter2D(raster, -1, disc / disc.sum())


NOISES: dict[str, Distortion] = {
    "Gaussian noise": lambda raster, rng: raster + rng.normal(0, rng.uniform(0.01, 0.05), raster.shape),
    "salt and pepper": _salt_and_pepper,
    "speckle": lambda raster, rng: raster * rng.normal(1, rng.uniform(0.05, 0.15), raster.shape),
    "Poisson noise": lambda raster, rng: rng.poisson(raster * 255) / 255,
}
BLURS: dict[str, Distortion] = {
    "Gaussian blur": lambda raster, rng: cv2.GaussianBlur(raster, (0, 0), rng.uniform(0.5, 2)),
    "motion blur": _motion,
    "defocus": _defocus,
}


def apply(distortion: Distortion, picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One distortion on an 8-bit picture, which stays one."""
    raster = distortion(picture.reshape(picture.shape[:2]).astype(np.float32) / 255, rng)
    return np.rint(raster.clip(0, 1) * 255).astype(np.uint8).reshape(picture.shape)


def distort(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One noise with probability 0.8, then one blur with probability 0.6."""
    for probability, distortions in ((0.8, NOISES), (0.6, BLURS)):
        if rng.random() < probability:
            picture = apply(list(distortions.values())[rng.integers(len(distortions))], picture, rng)
    return picture
