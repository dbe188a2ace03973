"""Training tiles from a GeoTIFF, labelled with OSM's buildings."""

from collections.abc import Sequence
from pathlib import Path

import rasterio.features
import shapely

from surfacevis.errors import UserError
from surfacevis.progress import log, track
from surfacevis.vision import pictures, rasters, vectors
from surfacevis.vision.batch import Outcome
from surfacevis.vision.segmentation.maps import windows


def cut_tiles(
    source: Path, buildings: Path, output: Path, *, size: int = 256, bands: Sequence[int] | None = None
) -> Outcome:
    """Write images/ and masks/ for the tiles that hold a building: an empty one may only be unmapped."""
    if any(path.stem.rsplit("_", 2)[0] == source.stem for path in output.glob("masks/*")):
        raise UserError(f"{output} already has masks of {source}, which may have been edited. Give -o another folder.")
    outcome, empty = Outcome(output), 0
    with rasters.open_raster(source, bands) as raster:
        shapes = vectors.read_buildings(buildings, raster.footprint().bounds).to_crs(raster.crs)
        for window, _, _ in track(list(windows(raster.shape, size, 0)), "Cutting"):
            transform = raster.transform @ rasterio.Affine.translation(window.col_off, window.row_off)
            ground = shapely.affinity.affine_transform(shapely.box(0, 0, size, size), transform.to_shapely())
            near = shapes.iloc[shapes.sindex.query(ground)]
            if len(near):
                pixels, valid = raster.read(window, without_collar=True)
                mask = (rasterio.features.rasterize(near, valid.shape, transform=transform) > 0) & valid
            if not len(near) or not mask.any():
                empty += 1
                continue
            name = f"{source.stem}_{window.row_off:06d}_{window.col_off:06d}.png"
            pictures.write_picture(output / "images" / name, pixels[..., :3])
            pictures.write_picture(output / "masks" / name, mask)
            outcome.done += 1
    if not outcome.done:
        raise UserError(f"No building of {buildings} lies on {source}. Do they cover the same place?")
    log.info("Left out %d tiles without a building.", empty)
    return outcome
