"""From a soft roof mask to a clean one, and on to polygons with straight walls."""

from typing import Any

import cv2
import geopandas
import numpy as np
import rasterio
import rasterio.features
import shapely

MIN_ROOF_PIXELS = 40
MAX_HOLE_PIXELS = 600  # a larger one is a courtyard
_TOLERANCE_PIXELS = 2.0
_SNAP_RADIANS = np.radians(17)
_MIN_WALL_PIXELS = 6.0
_MIN_OVERLAP = 0.88


def tidy(mask: np.ndarray) -> np.ndarray:
    """Fill small holes and drop specks."""
    holes = _small_regions(np.pad(~mask, 1, constant_values=True), MAX_HOLE_PIXELS, keep_corner=True)[1:-1, 1:-1]
    return (mask | holes) & ~_small_regions(mask | holes, MIN_ROOF_PIXELS)


def _small_regions(mask: np.ndarray, pixels: int, *, keep_corner: bool = False) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8), connectivity=4)
    small = stats[:, cv2.CC_STAT_AREA] < pixels
    small[labels[0, 0]] &= not keep_corner
    return np.take(small, np.asarray(labels, np.int32)) & mask


def polygons(mask: np.ndarray) -> list[shapely.Polygon]:
    """One straightened polygon a roof, in pixel coordinates."""
    shapes = rasterio.features.shapes(mask.astype(np.uint8), mask=mask)
    return [straighten(shapely.geometry.shape(shape), mask.shape) for shape, _ in shapes]


def outlines(mask_file: Any) -> geopandas.GeoDataFrame:
    """The same for a mask file of any size: GDAL traces it row by row, so no roof is cut at a window's edge."""
    band, to_pixels = rasterio.band(mask_file, 1), (~mask_file.transform).to_shapely()
    traced = (shapely.geometry.shape(shape) for shape, _ in rasterio.features.shapes(band, mask=band))
    exact = (shapely.transform(shapely.affinity.affine_transform(roof, to_pixels), np.rint) for roof in traced)
    roofs = [straighten(roof, mask_file.shape) for roof in exact]
    return geopandas.GeoDataFrame({"roof": np.arange(len(roofs)) + 1}, geometry=roofs)


def straighten(roof: shapely.Polygon, shape: tuple[int, ...]) -> shapely.Polygon:
    """Walls near the roof's two main directions are turned onto them, and meet in sharp corners.

    A roof that this would distort, such as a round one, is only simplified.
    """
    simple = roof.simplify(_TOLERANCE_PIXELS)
    rings = [_straight_ring(ring, shape) for ring in (roof.exterior, *roof.interiors)]
    if min(len(ring) for ring in rings) < 3:
        return simple
    straight = shapely.Polygon(rings[0], rings[1:])
    if not straight.is_valid:
        return simple
    straight &= shapely.box(0, 0, shape[1], shape[0])
    fits = straight.geom_type == "Polygon" and (straight & roof).area >= _MIN_OVERLAP * (straight | roof).area
    return straight if fits else simple


def _straight_ring(ring: shapely.LinearRing, shape: tuple[int, ...]) -> np.ndarray:
    points = shapely.get_coordinates(ring.segmentize(1))[:-1]
    corners = cv2.approxPolyDP(points.astype(np.float32), _TOLERANCE_PIXELS, closed=True)[:, 0]
    starts = np.unique([np.abs(points - corner).sum(axis=1).argmin() for corner in corners])
    ends = np.append(starts[1:], starts[0] + len(points))
    runs = [points.take(range(start, end + 1), axis=0, mode="wrap") for start, end in zip(starts, ends, strict=True)]
    lengths = np.array([np.linalg.norm(run[-1] - run[0]) for run in runs])
    angles = np.array([np.arctan2(*cv2.fitLine(run, cv2.DIST_L2, 0, 0.01, 0.01)[1::-1, 0]) for run in runs], float)
    on_rim = np.array([((run == 0) | (run == shape[1::-1])).any(axis=1).mean() > 0.7 for run in runs])
    main = np.angle((lengths**2 * ~on_rim * np.exp(4j * angles)).sum()) / 4
    deviation = (angles - main + np.pi / 4) % (np.pi / 2) - np.pi / 4
    square = (np.abs(deviation) < _SNAP_RADIANS) & ~on_rim
    angles -= deviation * square
    # A short run, above all a slanting one, is a rounded corner: its neighbours meet without it.
    kept = np.flatnonzero(lengths >= np.where(square | on_rim, 1, 2) * _MIN_WALL_PIXELS)
    walls = [(runs[index], angles[index]) for index in kept]
    return np.array([corner for pair in zip(walls, walls[1:] + walls[:1], strict=True) for corner in _meet(*pair)])


def _meet(first: tuple[np.ndarray, float], second: tuple[np.ndarray, float]) -> list[np.ndarray]:
    """Where two walls cross; or, if they run alike, the step between them; or nothing if they are one wall."""
    middles = [run.mean(axis=0) for run, _ in (first, second)]
    directions = [np.array([np.cos(angle), np.sin(angle)]) for _, angle in (first, second)]
    joint = (first[0][-1] + second[0][0]) / 2
    if abs(np.sin(first[1] - second[1])) > 0.3:
        along = np.linalg.solve(np.column_stack(directions), middles[1] - middles[0])[0]
        return [middles[0] + along * directions[0]]
    step = [middle + (joint - middle) @ unit * unit for middle, unit in zip(middles, directions, strict=True)]
    if np.linalg.norm(step[0] - step[1]) > _TOLERANCE_PIXELS:
        return step
    return [] if abs(np.sin(first[1] - second[1])) < 1e-6 else [(step[0] + step[1]) / 2]
