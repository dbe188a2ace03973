"""Turning ways from any source into a snapshot: the road table, sorted by place, and its summaries by tile."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surfacevis.errors import UserError
from surfacevis.geo import MAX_LATITUDE, TILES_ACROSS, ZOOM, tile_position
from surfacevis.roads import tags
from surfacevis.roads.lines import RADIUS_M, Lines, crossed_cells
from surfacevis.roads.table import BOUNDS, COUNTS_FILE, GROUPS_FILE, ROADS_FILE, TILES_FILE

TILE_MARGIN_M = 10
_GROUP_ROWS = 4096  # the fewest rows that a read of one place has to load
_MERGE_ROWS = 64 * _GROUP_ROWS
_GEOMETRY = {
    "encoding": "linestring",
    "geometry_types": ["LineString"],
    "covering": {"bbox": {name: ["bbox", name] for name in BOUNDS}},
}
_GEOPARQUET = {
    "geo": json.dumps({"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": _GEOMETRY}})
}


def write_snapshot(batches: Iterable[pa.Table], folder: Path, scratch: Path, source: str) -> tuple[int, Counter[str]]:
    """Write a snapshot's tables from batches of raw ways. Returns the roads kept, and the ways dropped by reason."""
    dropped: Counter[str] = Counter()
    tiles, runs = [], []
    for number, ways in enumerate(batches):
        if len(roads := _usable(ways, dropped)):
            lines = Lines.from_arrow(roads["geometry"]).unwrapped()
            tiles.append(_tiles_near(lines))
            runs.append(_spill(_sorted_roads(roads, lines), scratch / f"{number}.arrow"))
    if not runs:
        found = "".join(f" It has {count:,} {reason}." for reason, count in dropped.items() if count)
        raise UserError(
            f"{source} holds no roads (complete ways with a highway tag).{found} Use one that contains roads."
        )
    kept = _write_roads(_merged(runs), folder)
    dropped["repeats of a way"] = sum(map(len, runs)) - kept
    pq.write_table(pa.table({"tile": _tile_ids(np.unique(np.concatenate(tiles)))}), folder / TILES_FILE)
    return kept, +dropped


def _usable(ways: pa.Table, dropped: Counter[str]) -> pa.Table:
    lines = Lines.from_arrow(ways["geometry"])
    whole = lines.counts >= 2
    whole[lines.line_of_point[np.isnan(lines.lon)]] = False
    unbuilt = tags.flag(tags.is_one_of(ways["highway"], tags.UNBUILT))
    dropped["unbuilt roads"] += int(unbuilt.sum())
    dropped["ways with missing nodes"] += int((~whole & ~unbuilt).sum())
    return ways.filter(whole & ~unbuilt)


def _sorted_roads(ways: pa.Table, lines: Lines) -> pa.Table:
    middle = lines.offsets[:-1] + lines.counts // 2
    x, y = (axis.astype(np.int64) for axis in tile_position((lines.lon[middle] + 180) % 360 - 180, lines.lat[middle]))
    z_order = sum(((x >> bit & 1) << 1 | y >> bit & 1) << 2 * bit for bit in range(ZOOM))
    columns = {
        "way_id": ways["way_id"],
        **tags.interpret(ways),
        "geometry": lines.to_arrow(),
        "bbox": pa.StructArray.from_arrays(lines.bounds(), BOUNDS),
        "tile": x * TILES_ACROSS + y,
        "place": z_order,
    }
    return pa.table(columns).sort_by("place")


def _spill(roads: pa.Table, path: Path) -> pa.Table:
    """The same table, memory-mapped from a file."""
    with pa.ipc.new_file(path, roads.schema) as writer:
        writer.write_table(roads)
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def _merged(runs: list[pa.Table]) -> Iterator[pa.Table]:
    """Runs that are each sorted by place, as one sorted table in pieces. No tile is split, and no way repeated."""
    places = [run["place"].to_numpy() for run in runs]
    limits = np.unique(np.append(np.sort(np.concatenate(places))[::_MERGE_ROWS], TILES_ACROSS**2))
    cuts = [np.searchsorted(place, limits) for place in places]
    for piece in range(len(limits) - 1):
        roads = pa.concat_tables(run[cut[piece] : cut[piece + 1]] for run, cut in zip(runs, cuts, strict=True))
        order = np.lexsort([roads["way_id"].to_numpy(), roads["place"].to_numpy()])
        way_id = roads["way_id"].to_numpy()[order]
        yield roads.take(order[np.append(True, way_id[1:] != way_id[:-1])])


def _write_roads(pieces: Iterator[pa.Table], folder: Path) -> int:
    first = next(pieces)
    schema = first.drop_columns(["tile", "place"]).schema.with_metadata(_GEOPARQUET)
    counts, groups, kept = [], [], 0
    options = {"use_dictionary": tags.TEXT_COLUMNS, "write_statistics": [f"bbox.{name}" for name in BOUNDS]}
    with pq.ParquetWriter(folder / ROADS_FILE, schema, compression="none", **options) as writer:
        for roads in chain([first], pieces):
            writer.write_table(roads.select(schema.names), _GROUP_ROWS)
            kept += len(roads)
            starts = np.arange(0, len(roads), _GROUP_ROWS)
            edges = zip([np.minimum, np.minimum, np.maximum, np.maximum], roads["bbox"].flatten(), strict=True)
            groups.append(pa.table([extreme.reduceat(edge.to_numpy(), starts) for extreme, edge in edges], BOUNDS))
            by_tags = roads.group_by(["tile", "highway", "surface", "smoothness"], use_threads=False)
            counts.append(by_tags.aggregate([([], "count_all")]).rename_columns({"count_all": "ways"}))
    table = pa.concat_tables(counts)
    pq.write_table(table.set_column(0, "tile", _tile_ids(table["tile"].to_numpy())), folder / COUNTS_FILE)
    pq.write_table(pa.concat_tables(groups), folder / GROUPS_FILE)
    return kept


def _tiles_near(lines: Lines) -> np.ndarray:
    """The tiles within the margin of any line, each as x * TILES_ACROSS + y."""
    x = (lines.lon + 180) / 360 * TILES_ACROSS  # may run past the antimeridian
    _, y = tile_position(lines.lon, lines.lat)
    tile_m = 0.99 * 2 * np.pi * RADIUS_M / TILES_ACROSS * np.cos(np.radians(np.abs(lines.lat).clip(0, MAX_LATITUDE)))
    reach = TILE_MARGIN_M / tile_m
    # Most points are well inside a tile. A segment between two of them in the same tile needs no closer look.
    tile = np.floor(x).astype(np.int64) * TILES_ACROSS + y.astype(np.int64)
    inside = (np.abs(x - np.floor(x) - 0.5) < 0.5 - reach) & (np.abs(y - np.floor(y) - 0.5) < 0.5 - reach)
    _, start = lines.segments()
    start = start[~(inside[:-1] & inside[1:] & (tile[:-1] == tile[1:]))[start]]
    _, column, row = crossed_cells(x[start], y[start], x[start + 1], y[start + 1], reach[start])
    crossed = column * TILES_ACROSS + row.clip(0, TILES_ACROSS - 1)
    return np.unique(np.concatenate([tile[lines.offsets[:-1]], crossed]) % TILES_ACROSS**2)


def _tile_ids(numbers: np.ndarray) -> pa.Array:
    x, y = (pa.array(axis).cast(pa.string()) for axis in np.divmod(numbers, TILES_ACROSS))
    return pc.binary_join_element_wise(x, y, str(ZOOM), "_")
