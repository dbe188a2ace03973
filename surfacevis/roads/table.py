"""Reading a snapshot of the roads: a folder with the road table, as GeoParquet, and its summaries."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from surfacevis.geo import TILES_ACROSS, tile_position
from surfacevis.roads import tags
from surfacevis.roads.embedded import nearest_roads
from surfacevis.roads.lines import Lines, widen
from surfacevis.roads.matcher import Search

if TYPE_CHECKING:
    import geopandas
    import pandas as pd

ROADS_FILE = "roads.parquet"
GROUPS_FILE = "row_groups.parquet"
TILES_FILE = "tiles.parquet"
COUNTS_FILE = "tag_counts.parquet"
BOUNDS = ["xmin", "ymin", "xmax", "ymax"]
COLUMNS = ["way_id", *tags.TEXT_COLUMNS, *tags.FLAG_COLUMNS]


def read_roads(
    snapshot: Path, columns: Sequence[str] | None = None, bounds: Sequence[float] | None = None
) -> "geopandas.GeoDataFrame":
    """Whole ways by id, with uncleaned tags. With `bounds` (west, south, east, north), those whose box meets it."""
    import geopandas

    names = [name for name in (COLUMNS if columns is None else columns) if name != "geometry"]
    boxes = np.array([(-180, -90, 180, 90) if bounds is None else bounds], float)
    roads = roads_in(snapshot, boxes, [*names, "geometry"])
    geometry = Lines.from_arrow(roads["geometry"]).to_shapely()
    return geopandas.GeoDataFrame(roads.select(names).to_pandas(), geometry=geometry, crs=4326)


def road_tiles(snapshot: Path) -> set[str]:
    """Every tile that a road passes through, or within 10 m of."""
    return set(pq.ParquetFile(snapshot / TILES_FILE).read()["tile"].to_pylist())


def tag_counts(snapshot: Path) -> "pd.DataFrame":
    """`ways` by `tile`, `highway`, and uncleaned `surface` and `smoothness`. A way counts at its middle node."""
    return pq.ParquetFile(snapshot / COUNTS_FILE).read().to_pandas()


def near_roads(
    snapshot: Path, lon: np.ndarray, lat: np.ndarray, highways: Collection[str], distance_m: float
) -> np.ndarray:
    """For each position, whether a road of one of these kinds is nearer than the distance."""
    lon, lat = np.asarray(lon, float), np.asarray(lat, float)
    near = np.zeros(len(lon), bool)
    placed = np.flatnonzero(np.isfinite(lon + lat))
    x, y = tile_position(lon[placed], lat[placed])
    blocks = x // 8 * TILES_ACROSS + y // 8
    order = np.argsort(blocks)
    for rows in np.split(placed[order], np.flatnonzero(np.diff(blocks[order])) + 1) if len(placed) else []:
        boxes = widen(np.array([[lon[rows].min(), lat[rows].min(), lon[rows].max(), lat[rows].max()]]), distance_m)
        roads = roads_in(snapshot, boxes, ["highway", "geometry"])
        lines = Lines.from_arrow(roads.filter(tags.is_one_of(roads["highway"], list(highways)))["geometry"])
        near[rows[nearest_roads(lines, lon[rows], lat[rows], Search(distance_m)).photo]] = True
    return near


def roads_in(snapshot: Path, boxes: np.ndarray, columns: Sequence[str]) -> pa.Table:
    """The roads whose box meets one of the boxes, by `way_id`. Only the row groups that hold them are read."""
    path = snapshot / ROADS_FILE
    metadata, group_bounds = _cached_metadata(path, path.stat().st_mtime_ns)
    groups = np.flatnonzero(overlapping(group_bounds, boxes)).tolist()
    with pq.ParquetFile(path, metadata=metadata) as file:
        roads = file.read_row_groups(groups, list(dict.fromkeys([*columns, "way_id", "bbox"])), use_threads=False)
    rows = np.flatnonzero(overlapping([edge.to_numpy() for edge in roads["bbox"].flatten()], boxes))
    return roads.select(columns).take(rows[np.argsort(roads["way_id"].to_numpy()[rows])])


def traffic_columns(snapshot: Path) -> list[str]:
    """Those of `tags.TRAFFIC_COLUMNS` that the snapshot has."""
    path = snapshot / ROADS_FILE
    names = _cached_metadata(path, path.stat().st_mtime_ns)[0].schema.names
    return [name for name in tags.TRAFFIC_COLUMNS if name in names]


@lru_cache(maxsize=2)
def _cached_metadata(path: Path, _modified: int) -> tuple[pq.FileMetaData, list[np.ndarray]]:
    """A country's footer takes longer to parse than a town's roads take to read."""
    groups = pq.ParquetFile(path.with_name(GROUPS_FILE)).read()
    return pq.read_metadata(path), [edge.to_numpy() for edge in groups.columns]


def overlapping(bounds: list[np.ndarray], boxes: np.ndarray) -> np.ndarray:
    """Which of the `bounds`, given as four columns, overlap one of the boxes."""
    xmin, ymin, xmax, ymax = bounds
    meets = np.zeros(len(xmin), bool)
    for turn in (-360, 0, 360):  # a box at the antimeridian also meets what lies beyond it
        turned = boxes + np.array([turn, 0, turn, 0])
        in_range = (turned[:, 0] <= xmax.max(initial=-np.inf)) & (turned[:, 2] >= xmin.min(initial=np.inf))
        for west, south, east, north in turned[in_range]:
            meets |= (xmin <= east) & (xmax >= west) & (ymin <= north) & (ymax >= south)
    return meets
