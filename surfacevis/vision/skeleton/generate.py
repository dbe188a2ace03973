"""Training pairs drawn from real roads: each way at a random width for its class, and as a bare line."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pyproj
import rasterio.features
import shapely

from surfacevis.errors import UserError
from surfacevis.progress import track
from surfacevis.tabular import write_table
from surfacevis.vision import pictures, rasters, vectors
from surfacevis.vision.batch import Outcome

SIZE = 256  # pixels of one metre
WIDTHS_M = {
    "motorway": (20, 35),
    "trunk": (15, 30),
    "primary": (10, 25),
    "secondary": (7, 15),
    "tertiary": (5, 10),
    "residential": (4, 8),
    "unclassified": (3, 7),
    "service": (2.5, 6),
    "cycleway": (1.5, 4),
    "footway": (1, 3),
    "path": (0.5, 2.5),
}
OTHER_WIDTH_M = (2, 4)
_HALF_WIDEST_M = 20
REACH_M = SIZE / 2**0.5 + _HALF_WIDEST_M  # no road further from the middle shows in a tile


def generate(roads: Path, output: Path, *, count: int = 500, seed: int = 0) -> Outcome:
    """Write images/, masks/ and tiles.csv for squares round random nodes. The images are clean: training distorts them.

    Tiles are named from west to east, so that the runs which training holds out are strips of land. Every second one
    is turned at random, so that a town built on a grid teaches other directions too.
    """
    if any(output.glob("images/[!.]*")) or any(output.glob("masks/[!.]*")):
        raise UserError(f"{output} already holds tiles, which new ones would replace. Give -o another folder.")
    ways, rng = vectors.read_roads(roads), np.random.default_rng(seed)
    nodes = shapely.get_coordinates(ways.geometry)
    centres = nodes[rng.integers(len(nodes), size=count)]
    tiles = pd.DataFrame(centres, columns=["lon", "lat"]).sort_values("lon", ignore_index=True)
    tiles.insert(0, "id", [f"{index:06d}" for index in tiles.index])
    tiles["degrees_clockwise"] = rng.uniform(0, 90, count).round(2) * (tiles.index % 2)
    for name, lon, lat, degrees in track(tiles.itertuples(index=False), "Drawing", count):
        thick, thin = draw(*_around(ways, lon, lat, degrees), rng)
        pictures.write_picture(output / "images" / f"{name}.png", thick)
        pictures.write_picture(output / "masks" / f"{name}.png", thin)
    write_table(tiles, output / "tiles.csv")
    return Outcome(output, count)


def _around(ways: geopandas.GeoDataFrame, lon: float, lat: float, degrees: float) -> tuple[np.ndarray, list[str]]:
    """The nearby lines in the tile's pixels, and their classes."""
    projection = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat)
    reach = REACH_M / 110_000 / np.array([np.cos(np.radians(lat)), 1])
    near = ways.iloc[
        np.sort(ways.sindex.query(shapely.box(*np.subtract((lon, lat), reach), *np.add((lon, lat), reach))))
    ]
    metres = shapely.transform(near.geometry.to_numpy(), projection, interleaved=False)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    pixels = shapely.transform(metres, lambda points: points @ [[cos, sin], [sin, -cos]] + SIZE / 2)
    seen = shapely.intersects(pixels, shapely.box(0, 0, SIZE, SIZE).buffer(_HALF_WIDEST_M))
    return pixels[seen], near["highway"][seen].tolist()


def draw(lines: np.ndarray, highways: list[str], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The thick and the thin mask of lines in pixel coordinates."""
    widths = rng.uniform(*np.transpose([WIDTHS_M.get(highway, OTHER_WIDTH_M) for highway in highways]))
    with rasters.gdal():
        thick, thin = (
            rasterio.features.rasterize(shapes, (SIZE, SIZE), dtype="uint8") > 0
            for shapes in (shapely.buffer(lines, widths / 2), lines)
        )
    return thick, thin
