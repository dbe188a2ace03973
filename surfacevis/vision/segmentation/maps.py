"""From tiles, or a GeoTIFF of any size, to masks and map data. Only one window is in memory at a time."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import geopandas
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.windows import Window

from surfacevis.errors import UserError
from surfacevis.files import PARTIAL_PREFIX
from surfacevis.outputs import move_into_place
from surfacevis.progress import log, track
from surfacevis.tabular import write_table
from surfacevis.vision import pictures, rasters
from surfacevis.vision.batch import Outcome, guard_inputs
from surfacevis.vision.segmentation.pairs import by_stem

CORE = 1024
MARGIN = 128  # of context on each side. Both are multiples of every network's stride, so windows share one grid.

ToMask = Callable[[np.ndarray], np.ndarray]  # from RGB
ToShapes = Callable[[Any], geopandas.GeoDataFrame]  # from the open mask file, in its pixel coordinates


class _Tile:
    """A plain picture that reads like a Raster."""

    crs = None
    transform = Affine.identity()

    def __init__(self, path: Path) -> None:
        self.pixels = pictures.read_rgb(path)
        self.shape = self.pixels.shape[:2]

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        pixels = self.pixels[window.toslices()]
        return pixels, np.ones(pixels.shape[:2], bool)


def windows(shape: tuple[int, ...], core: int, margin: int) -> Iterator[tuple[Window, Window, tuple[slice, slice]]]:
    """Cores that cover the raster once, each with its surroundings and its place in them."""
    whole = Window(0, 0, shape[1], shape[0])
    for top in range(0, shape[0], core):
        for left in range(0, shape[1], core):
            inner = Window(left, top, core, core).intersection(whole)
            outer = Window(left - margin, top - margin, core + 2 * margin, core + 2 * margin).intersection(whole)
            yield inner, outer, Window(left - outer.col_off, top - outer.row_off, inner.width, inner.height).toslices()


def predict_maps(
    source: Path,
    output: Path,
    to_mask: ToMask,
    to_shapes: ToShapes,
    *,
    vector_format: str = "geojson",
    bands: Sequence[int] | None = None,
) -> Outcome:
    """Write STEM.png and STEM.geojson (or .gpkg) for each input, and STEM.tif for those with a coordinate system."""
    guard_inputs(source, output)
    outcome = Outcome(output)
    output.mkdir(parents=True, exist_ok=True)
    for path in track(by_stem(pictures.list_pictures(source), outcome.skipped), "Predicting"):
        try:
            with _open(path, bands) as raster, TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=output) as scratch:
                mask_file, picture_file = (Path(scratch) / f"{path.stem}.{suffix}" for suffix in ("tif", "png"))
                _write_mask(raster, to_mask, mask_file)
                with rasterio.open(mask_file.resolve()) as mask:
                    rasterio.shutil.copy(mask, picture_file.resolve(), driver="PNG")
                    shapes = to_shapes(mask)
                _write_shapes(shapes, raster, output / f"{path.stem}.{vector_format}")
                if shapes.empty:
                    log.info("Nothing was found in %s.", path)
                move_into_place([picture_file, mask_file] if raster.crs else [picture_file], output)
            outcome.done += 1
        except UserError as error:
            pictures.skip(error, outcome.skipped)
    outcome.require_any()
    return outcome


@contextmanager
def _open(path: Path, bands: Sequence[int] | None) -> Iterator[rasters.Raster | _Tile]:
    if path.suffix.lower() in rasters.SUFFIXES:
        with rasters.open_raster(path, bands) as raster:
            yield raster
    else:
        with rasters.gdal():
            yield _Tile(path)


def _write_mask(raster: rasters.Raster | _Tile, to_mask: ToMask, path: Path) -> None:
    height, width = raster.shape
    layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate", "bigtiff": "if_safer"}
    with rasterio.open(path.resolve(), "w", "GTiff", width, height, **layout) as mask:
        if raster.crs:
            mask.crs, mask.transform = raster.crs, raster.transform
        parts = list(windows(raster.shape, CORE, MARGIN))
        for inner, outer, core in track(parts, "Windows") if len(parts) > 1 else parts:
            pixels, valid = raster.read(outer)
            if valid[core].any():
                mask.write((to_mask(pixels[..., :3]) & valid)[core].astype(np.uint8) * 255, 1, window=inner)


def _write_shapes(shapes: geopandas.GeoDataFrame, raster: rasters.Raster | _Tile, path: Path) -> None:
    if raster.crs:
        shapes = shapes.set_geometry(shapes.affine_transform(raster.transform.to_shapely()), crs=raster.crs)
        if path.suffix == ".geojson" and (raster.crs.is_geographic or raster.crs.is_projected):
            shapes = shapes.to_crs("EPSG:4326")  # the only system that GeoJSON allows
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        write_table(shapes, path)
