"""GeoTIFFs of any band order, bit depth and size, read a part at a time as 8-bit pictures."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import rasterio
import shapely
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import CRSError, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from surfacevis.errors import UserError
from surfacevis.files import read_text

SUFFIXES = (".tif", ".tiff")
MAX_PIXELS = 10**11  # 300 km square at 1 m
_SAMPLE_SIDE = 1024
_BLANK_METRES = 24  # a square of this side that is all black or all white is no ground: no road is so wide
_BLANK_NOISE = 4  # what JPEG compression makes of a blank
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


@contextmanager
def gdal() -> Iterator[None]:
    """A bounded block cache, and no warning for a picture that is not a map."""
    with (
        rasterio.Env(GDAL_CACHEMAX=128 * 2**20),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        yield


@contextmanager
def open_raster(path: Path, bands: Sequence[int] | None = None) -> Iterator["Raster"]:
    with gdal(), (raster := Raster(path, bands)).dataset:
        yield raster


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except RasterioError:
        raise UserError(f"Cannot read the raster {path}: it is damaged, or not a GeoTIFF.") from None


def _crs_beside(path: Path) -> rasterio.CRS | None:
    """From a .prj file. GDAL itself reads the other side files: .aux.xml, .tfw and .msk."""
    prj = next((file for suffix in (".prj", ".PRJ") if (file := path.with_suffix(suffix)).is_file()), None)
    try:
        return prj and rasterio.CRS.from_wkt(read_text(prj, max_mb=1).strip())
    except CRSError:
        raise UserError(f"{prj} holds no coordinate system in WKT. Export it again, for example from QGIS.") from None


def _blank_patches(values: np.ndarray, side: int) -> np.ndarray:
    """The black and the white areas that hold a square of this side, in pixels."""
    is_whole = np.issubdtype(values.dtype, np.integer)
    noise, white = (_BLANK_NOISE, np.iinfo(values.dtype).max) if is_whole else (0, np.inf)
    patches = np.zeros(values.shape[1:], bool)
    for in_band in (values <= noise, values >= white - noise):
        blank = np.asarray(in_band.all(axis=0), np.uint8)
        middles = cv2.erode(blank, np.ones((side, side), np.uint8)) > 0
        if middles.any():
            _, areas = cv2.connectedComponents(blank)
            patches |= np.isin(areas, np.unique(areas[middles]))
    return patches


class Raster:
    """`bands` numbers red, green, blue and perhaps near-infrared from 1, where the file does not say or is wrong."""

    def __init__(self, path: Path, bands: Sequence[int] | None) -> None:
        with _explained(path):
            dataset = rasterio.open(path.resolve(), driver="GTiff")
        self.path, self.dataset = path, dataset
        self.shape, self.transform = dataset.shape, dataset.transform
        self.crs = None if dataset.transform.is_identity else dataset.crs or _crs_beside(path)
        if dataset.width * dataset.height > MAX_PIXELS:
            raise UserError(f"{path} has more than {MAX_PIXELS // 10**9} billion pixels. Cut it up.")
        if bands and (len(bands) not in (3, 4) or not set(bands) <= set(dataset.indexes)):
            raise UserError(f"{path} has bands 1 to {dataset.count}. Name three or four of them, such as 3,2,1.")
        self.bands = list(bands or self._find_bands())
        alpha = [index for index in dataset.indexes if dataset.colorinterp[index - 1] == ColorInterp.alpha]
        self.alpha = [index for index in alpha if index not in self.bands][:1]

    def footprint(self) -> shapely.Polygon:
        """The ground it covers, in longitude and latitude."""
        if not self.crs or not (self.crs.is_geographic or self.crs.is_projected):
            raise UserError(
                f"{self.path} has no coordinate system, so it cannot be placed on the map. "
                "Georeference it first, for example with QGIS or gdal_edit."
            )
        rim = shapely.box(0, 0, *self.shape[::-1]).segmentize(max(self.shape) / 16)
        rim = shapely.affinity.affine_transform(rim, self.transform.to_shapely())
        to_degrees = pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True)
        rim = shapely.transform(rim, to_degrees.transform, interleaved=False)
        if not np.all(np.abs(rim.bounds) <= [360, 90, 360, 90]):
            raise UserError(f"{self.path} lies outside its own coordinate system. Give it the right one.")
        return rim

    def read(
        self, window: Window, shape: tuple[int, int] | None = None, *, without_collar: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Height × width × (RGB or RGB + near-infrared), black where there is no data; and where there is data.

        With `without_collar`, the blank rim of an aerial sheet is no data too, though the file does not mark it.
        """
        values, valid = self._read(self.bands, window, shape, Resampling.average)
        if without_collar and self.dataset.colorinterp[0] != ColorInterp.palette:
            pixel_metres = self._pixel_metres * window.width / valid.shape[1]
            valid &= ~_blank_patches(values[:3], int(np.clip(_BLANK_METRES / pixel_metres, 3, max(valid.shape) + 3)))
        if self.dataset.colorinterp[0] == ColorInterp.palette:
            colours = self.dataset.colormap(1)
            pixels = np.array([colours[index][:3] for index in range(len(colours))], np.uint8)[values[0]]
        else:
            low, high = self._range
            if values.dtype != np.uint8 or high != 255:
                values = np.nan_to_num((values.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255).round()
            pixels = np.moveaxis(values, 0, -1).astype(np.uint8)
        return np.ascontiguousarray(pixels * valid[..., None]), valid

    def _read(self, bands: list[int], window: Any, shape: Any, resampling: Any) -> tuple[np.ndarray, np.ndarray]:
        with _explained(self.path):
            values = self.dataset.read(bands + self.alpha, window=window, out_shape=shape, resampling=resampling)
            valid = np.isfinite(values).all(axis=0)
            if self.alpha:
                return values[:-1], valid & (values[-1] > 0)
            if MaskFlags.alpha not in self.dataset.mask_flag_enums[0]:
                valid &= self.dataset.read_masks(bands, window=window, out_shape=shape).any(axis=0)
        return values, valid

    def _sample(self, bands: list[int]) -> np.ndarray:
        shape = tuple(min(side, _SAMPLE_SIDE) for side in self.shape)
        values, valid = self._read(bands, None, shape, Resampling.nearest)
        return values[:, valid]

    def _find_bands(self) -> list[int]:
        kinds = list(self.dataset.colorinterp)
        if len(kinds) < 3:
            return [1, 1, 1]
        rgb = [kinds.index(kind) + 1 for kind in _RGB] if set(_RGB) <= set(kinds) else [1, 2, 3]
        if len(kinds) < 4 or 4 in rgb:
            return rgb
        if kinds[3] == ColorInterp.alpha:
            # Aerial surveys often tag near-infrared as alpha. True alpha is nearly all clear or opaque.
            self.alpha = []
            fourth = self._sample([4])
            if np.isin(fourth, (0, fourth.max())).mean() > 0.9:
                return rgb
        return [*rgb, 4]

    @cached_property
    def _pixel_metres(self) -> float:
        area, _ = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(self.footprint())
        return float(np.sqrt(abs(area) / (self.shape[0] * self.shape[1])))

    @cached_property
    def _range(self) -> tuple[float, float]:
        """The values that become 0 and 255: one pair for the whole file and all colours, so that no window differs."""
        eight_bit = self.dataset.dtypes[0] == "uint8"
        low, high = 0.0, 255.0
        if not eight_bit or self.dataset.count == 1:
            sample = self._sample(self.bands[:3])
            if eight_bit:
                high = 1.0 if sample.max(initial=0) == 1 else 255.0
            elif sample.size:
                if sample.dtype == np.uint16:  # a blank collar would take up the whole range
                    is_blank = (sample == 0).all(axis=0) | (sample == 2**16 - 1).all(axis=0)
                    sample = sample if is_blank.all() else sample[:, ~is_blank]
                low, high = np.percentile(sample, (0.5, 99.5))
                high = high if high > low else max(float(sample.max()), low + 1)
        return float(low), float(high)
