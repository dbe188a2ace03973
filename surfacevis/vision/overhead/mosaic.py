"""Cutting north-up chips of one metre a pixel out of any set of GeoTIFFs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import geopandas
import numpy as np
import pyproj
import shapely
from rasterio.windows import Window

from surfacevis.errors import UserError
from surfacevis.progress import log, track
from surfacevis.vision import pictures, rasters, vectors
from surfacevis.vision.overhead.chips import SIZE

MIN_WAY_METRES = 10
_SPACING_METRES = 128
_EARTH = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class Cut:
    row: int  # in the table of ways
    lon: float
    lat: float
    pixels: np.ndarray
    mask: np.ndarray


class Mosaic:
    """A GeoTIFF or a folder of them, each in its own coordinate system. Use it under `rasters.gdal()`."""

    def __init__(self, source: Path, bands: Sequence[int] | None, skipped: list[str]) -> None:
        self.source, self.skipped = source, skipped
        self._open = lru_cache(64)(lambda path: rasters.Raster(path, bands))
        self._from_degrees = lru_cache(None)(lambda crs: pyproj.Transformer.from_crs(4326, crs, always_xy=True))
        self.paths, footprints = [], []
        paths = pictures.list_pictures(source, recursive=True, suffixes=rasters.SUFFIXES)
        for path in track(paths, "Indexing"):
            try:
                footprints.append(self._open(path).footprint())
                self.paths.append(path)
            except UserError as error:
                if len(paths) == 1:
                    raise
                pictures.skip(error, skipped)
        if not footprints:
            raise UserError(f"None of the rasters in {source} can be used.")
        self.footprints = shapely.STRtree(footprints)
        self.ground = shapely.union_all(footprints)

    def ways(self, roads: Path) -> geopandas.GeoDataFrame:
        """The ways that can be seen from above, with `shown`, the part of each that lies on the imagery."""
        ways = vectors.read_roads(roads, self.ground.bounds)
        shapely.prepare(self.ground)
        inside = shapely.intersects(self.ground, ways.geometry.to_numpy())
        if not inside.any():
            raise UserError(f"No way of {roads} lies on {self.source}. Do they cover the same place?")
        _log_left_out((~inside).sum(), "outside the imagery")
        _log_left_out((inside & ways["is_tunnel"]).sum(), "in tunnels")
        ways = ways[inside & ~ways["is_tunnel"]]
        shown = ways.geometry.to_numpy().copy()
        crossing = ~shapely.covers(self.ground, shown)
        shown[crossing] = shapely.intersection(shown[crossing], self.ground)
        metres = np.array([_EARTH.geometry_length(part) for part in shown])
        _log_left_out((metres < MIN_WAY_METRES).sum(), f"with under {MIN_WAY_METRES} m on the imagery")
        ways = ways.assign(shown=shown, metres=metres)[metres >= MIN_WAY_METRES]
        # Neighbours in turn, so that few files are opened and few blocks decoded twice.
        return ways.iloc[np.argsort(ways.hilbert_distance(), kind="stable")] if len(ways) else ways

    def cuts(self, ways: geopandas.GeoDataFrame, max_per_way: int) -> Iterator[Cut]:
        """Up to `max_per_way` chips a way, spread evenly along it."""
        blank = 0
        for row, way in enumerate(track(ways.itertuples(), "Ways", len(ways))):
            count, made = min(max_per_way, math.ceil(way.metres / _SPACING_METRES)), 0
            lines = shapely.multilinestrings([part for part in shapely.get_parts(way.shown) if part.length])
            for middle in shapely.line_interpolate_point(lines, (np.arange(count) + 0.5) / count, normalized=True):
                pixels, valid = self.cut(middle.x, middle.y)
                mask = _draw(way.geometry, middle.x, middle.y) & valid
                if mask.sum() >= 2 * MIN_WAY_METRES:
                    made += 1
                    yield Cut(row, middle.x, middle.y, pixels, mask)
            blank += not made
        _log_left_out(blank, "where the imagery has no data")

    def cut(self, lon: float, lat: float) -> tuple[np.ndarray, np.ndarray]:
        """The chip round a place, and where it has data. It has near-infrared only if all its sources do."""
        corners = (lon, lat) + _pixel_degrees(lon, lat) * SIZE / 2 * np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]])
        pixels, valid = np.zeros((SIZE, SIZE, 4), np.uint8), np.zeros((SIZE, SIZE), bool)
        for index in np.sort(self.footprints.query(shapely.multipoints(corners).envelope, "intersects")):
            try:
                part, has_data = self._resample(self._open(self.paths[index]), corners)
            except UserError as error:
                if str(error) not in self.skipped:
                    pictures.skip(error, self.skipped)
                continue
            if (new := has_data & ~valid).any():
                pixels = pixels[..., : part.shape[2]]
                pixels[new], valid = part[new, : pixels.shape[2]], valid | new
        return pixels, valid

    def _resample(self, raster: rasters.Raster, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Over a chip's few metres every projection is affine, so three corners fix the mapping."""
        mapped = self._from_degrees(raster.crs).transform(*corners.T)
        at = np.array(~raster.transform @ mapped).T
        low, high = (np.clip(edge, 0, raster.shape[::-1]).astype(int) for edge in (at.min(0) - 2, at.max(0) + 3))
        if (high <= low).any():
            return np.zeros((SIZE, SIZE, 4), np.uint8), np.zeros((SIZE, SIZE), bool)
        # Finer imagery is averaged down as it is read, to about the chip's own resolution.
        shrink = np.minimum(1, SIZE / np.linalg.norm(at[1:3] - at[0], axis=0))
        extent = np.maximum(1, np.rint((high - low) * shrink)).astype(int)
        part, valid = raster.read(Window(*low, *(high - low)), tuple(extent[::-1].tolist()), without_collar=True)
        inner = (at[:3] - low) * extent / (high - low) - 0.5
        matrix = cv2.getAffineTransform(
            inner.astype(np.float32), np.array([[0, 0], [SIZE, 0], [0, SIZE]], np.float32) - 0.5
        )
        return (
            cv2.warpAffine(part, matrix, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE),
            cv2.warpAffine(valid.astype(np.uint8), matrix, (SIZE, SIZE), flags=cv2.INTER_NEAREST) > 0,
        )


def _pixel_degrees(lon: float, lat: float) -> np.ndarray:
    """The change in longitude from one column to the next, and in latitude from one row to the next."""
    return np.array([_EARTH.fwd(0, lat, 90, 1)[0], _EARTH.fwd(lon, lat, 180, 1)[1] - lat])


def _draw(way: shapely.Geometry, lon: float, lat: float) -> np.ndarray:
    step = _pixel_degrees(lon, lat)
    in_pixels = shapely.transform(way, lambda points: (points - (lon, lat)) / step + (SIZE - 1) / 2)
    parts = shapely.get_parts(shapely.clip_by_rect(in_pixels, -8, -8, SIZE + 8, SIZE + 8))
    lines = [np.rint(shapely.get_coordinates(part) * 16).astype(np.int32) for part in parts]
    return cv2.polylines(np.zeros((SIZE, SIZE), np.uint8), lines, False, 1, 2, shift=4) > 0


def _log_left_out(count: int, reason: str) -> None:
    if count:
        log.warning("Ways left out, %s: %d.", reason, count)
