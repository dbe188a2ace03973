"""Tiles, areas and local time. A tile is a zoom-14 Web Mercator tile, with the id `x_y_z`."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import mercantile
import numpy as np
import shapely

from surfacevis.errors import UserError

if TYPE_CHECKING:
    from surfacevis.config.schema import Box
    from surfacevis.runner.workspace import Workspace

ZOOM = 14
TILES_ACROSS = 2**ZOOM
MAX_LATITUDE = 85.051128
MAX_AREA_TILES = 20_000_000  # the box of Europe has 7 million
MAX_POLYGON_MB = 200


def tile_id(x: int, y: int) -> str:
    return f"{x}_{y}_{ZOOM}"


def parse_tile(tile: str) -> mercantile.Tile:
    return mercantile.Tile(*map(int, tile.split("_")))


def tile_position(lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions in units of tiles: the whole parts are the tile's x and y."""
    mercator = np.arcsinh(np.tan(np.radians(np.clip(lat, -MAX_LATITUDE, MAX_LATITUDE))))
    x = (np.asarray(lon) + 180) / 360 * TILES_ACROSS
    return np.minimum(x, np.nextafter(TILES_ACROSS, 0)), (1 - mercator / np.pi) / 2 * TILES_ACROSS


def lon_lat(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `tile_position`."""
    return x / TILES_ACROSS * 360 - 180, np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * y / TILES_ACROSS))))


def tiles_of(lon: np.ndarray, lat: np.ndarray) -> list[str]:
    """The tile of each position."""
    x, y = tile_position(lon, lat)
    return list(map(tile_id, x.astype(int).tolist(), y.astype(int).tolist()))


def tile_numbers(tiles: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    x, y, _ = np.array([tile.split("_") for tile in tiles], dtype=int).reshape(-1, 3).T
    return x, y


def tile_boxes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return shapely.box(*lon_lat(x, y + 1), *lon_lat(x + 1, y))


def _touches(area: shapely.Geometry, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    # The margin, a millimetre or two, keeps an area that is exactly one tile from touching its neighbours.
    shapely.prepare(area)
    return shapely.intersects(area, shapely.box(*lon_lat(x + 1e-6, y + 1 - 1e-6), *lon_lat(x + 1 - 1e-6, y + 1e-6)))


def tiles_touching(area: shapely.Geometry) -> set[str]:
    """Every tile that shares ground with the area."""
    tiles: set[str] = set()
    for part in shapely.get_parts(area):
        (west, east), (south, north) = tile_position(np.array(part.bounds[::2]), np.array(part.bounds[1::2]))
        columns, rows = np.arange(int(west), int(east) + 1), np.arange(int(north), int(south) + 1)
        if len(columns) * len(rows) > MAX_AREA_TILES:
            raise UserError(f"An area spans more than the limit of {MAX_AREA_TILES:,} tiles. Give a smaller one.")
        for row in rows.tolist():
            tiles.update(tile_id(x, row) for x in columns[_touches(part, columns, np.full(len(columns), row))])
    return tiles


def only_touching(area: shapely.Geometry, tiles: Iterable[str]) -> set[str]:
    """Those of the tiles that share ground with the area."""
    tiles = list(tiles)
    return set(compress(tiles, _touches(area, *tile_numbers(tiles))))


def read_area(workspace: "Workspace", area: "Box | str") -> shapely.Geometry:
    """A box or polygon file from the settings, in degrees, prepared for many tests."""
    shape = _read_polygons(workspace.path(area)) if isinstance(area, str) else shapely.box(*area)
    shapely.prepare(shape)
    return shape


def _read_polygons(path: Path) -> shapely.Geometry:
    from surfacevis.map_files import read_polygons  # slow to import, and a box does not need it

    if not path.is_file():
        raise UserError(f"The area file {path} does not exist. Mend its name in the settings.")
    return read_polygons(path, max_text_mb=MAX_POLYGON_MB)


def time_zone(lon: float, lat: float) -> str:
    import tzfpy

    return tzfpy.get_tz(lon, lat) or "UTC"
