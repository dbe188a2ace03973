"""Generated imagery with known answers, for the tests and for the check that the overhead model uses its mask."""

import cv2
import numpy as np
import pandas as pd
import rasterio

from surfacevis.vision.overhead.chips import SIZE, write_chip
from surfacevis.vision.pictures import write_picture

# Red, green, blue and near-infrared, then how coarse the grain is. Light concrete and gravel share their colours.
SURFACES = {
    "asphalt": ((95, 95, 100, 80), 2),
    "concrete": ((170, 167, 160, 140), 2),
    "gravel": ((168, 163, 155, 140), 13),
    "dirt": ((150, 125, 100, 135), 9),
}
LAND = [(75, 105, 65, 175), (135, 140, 95, 165), (160, 140, 115, 150)]


def crossing_roads(rng, surfaces):
    """Roads that cross in the middle of fields, under trees and changing light; and each road's line."""

    def noise(cells):
        return cv2.resize(rng.normal(size=(cells, cells)), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)[..., None]

    pixels = np.array(LAND)[rng.integers(len(LAND), size=3)][np.digitize(noise(4)[..., 0], (-0.5, 0.5))] + 6 * noise(50)
    angles = rng.uniform(0, np.pi) + np.array([0, rng.uniform(0.7, np.pi - 0.7)])
    along, lines = np.linspace(-170, 170, 40)[:, None], {}
    for index in rng.permutation(2):
        direction = np.array([np.cos(angles[index]), np.sin(angles[index])])
        points = SIZE / 2 + along * direction + rng.uniform(-1, 1) * along**2 / 700 * direction[::-1] * (1, -1)
        colour, grain = SURFACES[surfaces[index]]
        road = _line(points, rng.integers(4, 9))
        pixels[road] = (np.add(colour, rng.normal(0, 4, 4)) + grain * noise(SIZE // 2))[road]
        lines[index] = _line(points + rng.normal(0, 1, 2), 2)  # as mapped, a little off
    trees = (noise(16) > rng.uniform(0.7, 2.5))[..., 0]
    pixels[trees] = ((45, 75, 45, 165) + 10 * noise(70))[trees]
    pixels = cv2.GaussianBlur(pixels * rng.uniform(0.75, 1.2), (0, 0), 0.6) + rng.normal(0, 2, pixels.shape)
    return pixels.clip(1, 255).astype(np.uint8), [lines[0], lines[1]]


def _line(points, width):
    return cv2.polylines(np.zeros((SIZE, SIZE), np.uint8), [np.rint(points).astype(np.int32)], False, 1, int(width)) > 0


def write_crossings(folder, scenes, seed):
    """Every scene gives two chips with the same pixels: one for its paved road and one for its unpaved road."""
    rng, rows = np.random.default_rng(seed), []
    for scene in range(scenes):
        surfaces = [rng.choice(["asphalt", "concrete"]), rng.choice(["gravel", "dirt"])]
        pixels, lines = crossing_roads(rng, surfaces)
        for surface, line in zip(surfaces, lines, strict=True):
            rows.append({"id": f"{len(rows):04d}", "surface": surface, "region": scene})
            write_chip(folder, rows[-1]["id"], pixels, line)
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder


def write_pairs(folder, pairs):
    for name, (picture, mask) in enumerate(pairs):
        write_picture(folder / "images" / f"{name:02d}.png", picture)
        write_picture(folder / "masks" / f"{name:02d}.png", mask)
    return ["--images", folder / "images", "--masks", folder / "masks"]


def patch_on_ground(rng, colour, size=64):
    """A coloured box on grainy grey, and its mask. With no colour, the ground alone."""
    picture, mask = rng.integers(110, 140, (size, size, 3)).astype(np.uint8), np.zeros((size, size), bool)
    if colour:
        top, left = rng.integers(4, size - 28, 2)
        mask[top : top + rng.integers(16, 24), left : left + rng.integers(16, 24)] = True
        picture[mask] = colour
    return picture, mask


def write_raster(path, pixels, crs="EPSG:32633", corner=(400_000, 5_800_000), step=1.0, **options):
    """A GeoTIFF from height × width (× bands), with its top left corner at `corner`."""
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    transform = rasterio.Affine(step, 0, corner[0], 0, -step, corner[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", *bands.shape[:0:-1], len(bands), crs, transform, bands.dtype, **options
    ) as file:
        file.write(bands)
    return path
