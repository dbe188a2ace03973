"""Step 3 on generated photos along Heidelberg's roads, beside SedonaDB, geopandas and a LATERAL query.

Every contender reads the same tile files and road table, and writes matches with the same columns.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapely

from scripts.benchmarks.generated import along_roads, job_of, make_workspace, photos_at, store_tile
from scripts.benchmarks.harness import (
    SURFACEVIS,
    Row,
    Timing,
    best_of,
    is_quick,
    real_data,
    stopwatch,
    timed,
    timed_command,
)
from surfacevis import geo
from surfacevis.datasets import tables
from surfacevis.imagery.tiles import TileStore
from surfacevis.pipeline import running as pipeline
from surfacevis.roads import bulk, table, tags
from surfacevis.roads.credential import read_credential
from surfacevis.roads.database import connect
from surfacevis.roads.intersect import TAG_COLUMNS
from surfacevis.roads.lines import Lines
from surfacevis.runner.executor import CORES, in_threads
from surfacevis.steps.roads import work as roads
from surfacevis.steps.step3_intersect import work as step3_intersect

PHOTOS = 1_000_000
VERSION = "city"
EARTH = np.array([[-180.0, -90, 180, 90]])
# The peers get the cheapest projection that is true to 1% here: degrees times two constants.
METRES_PER_DEGREE = np.array([72_570, 111_220])

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # photo, road, distance


def _prepare(root: Path, photos: int) -> None:
    make_workspace(root, osm=str(real_data() / "street/osm/heidelberg.osm.pbf"))
    job, rng = job_of(root, VERSION), np.random.default_rng(1)
    snapshot, store = roads.snapshot(job), TileStore(job.workspace)
    positions = along_roads(Lines.from_arrow(table.roads_in(snapshot, EARTH, ["geometry"])["geometry"]), photos, rng)
    x, y = (axis.astype(int) for axis in geo.tile_position(*positions.T))
    first = 0
    for tile in sorted(table.road_tiles(snapshot)):
        column, row, _ = geo.parse_tile(tile)
        store_tile(store, tile, here := photos_at(positions[(x == column) & (y == row)], first, rng))
        first += len(here)
    pipeline.run(root, VERSION, until=2)


def ours(root: Path) -> Path:
    job = job_of(root, VERSION)
    if read_credential(root):  # the roads are in the database already, as for the peer
        step3_intersect.choose_matcher(job, job.roads).start(set())
    with stopwatch():
        return step3_intersect.run(job).outputs[0]


def _peer(root: Path, make_join: Callable[[Path, np.ndarray], Callable[[np.ndarray], Found]]) -> tuple[Path, float]:
    """Where a peer's matches are, and the seconds of its join alone. Preparing its roads is not counted."""
    job = job_of(root, VERSION)
    ways = table.roads_in(job.roads, EARTH, ["way_id", *TAG_COLUMNS, *tags.FLAG_COLUMNS, "geometry"])
    lines = shapely.transform(Lines.from_arrow(ways["geometry"]).to_shapely(), lambda xy: xy * METRES_PER_DEGREE)
    usable = ~(tags.flag(ways["is_tunnel"]) | tags.flag(ways["is_area"]))
    added = {name: ways[name].dictionary_encode() for name in TAG_COLUMNS} | {"way_id": ways["way_id"]}
    join, output = make_join(root, lines), root / "peer"
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    with stopwatch():
        photos = pa.concat_tables(in_threads(lambda row: tables.read_tile(root, row), tables.image_files(job)))
        start = time.perf_counter()
        photo, road, distance = join(np.column_stack([photos["lon"], photos["lat"]]) * METRES_PER_DEGREE)
        seconds = time.perf_counter() - start

        def write(rows: np.ndarray) -> None:
            matches = photos.take(photo[rows]).append_column("distance_m", [distance[rows]])
            for name, column in added.items():
                matches = matches.append_column(name, column.take(road[rows]))
            step3_intersect.write_part(matches, output / f"{rows[0]}.parquet")

        list(in_threads(write, np.array_split(np.flatnonzero(usable[road]), CORES)))
    return output, seconds


def geopandas_join(root: Path, lines: np.ndarray) -> Callable[[np.ndarray], Found]:
    import geopandas

    ways = geopandas.GeoDataFrame(geometry=lines)

    def join(xy: np.ndarray) -> Found:
        photos = geopandas.GeoDataFrame(geometry=shapely.points(xy))
        found = geopandas.sjoin_nearest(photos, ways, max_distance=2, distance_col="distance_m")
        found = found[~found.index.duplicated()]
        road = found["index_right"].to_numpy()
        middle = np.abs(shapely.line_locate_point(lines[road], found.geometry.array, normalized=True) - 0.5) <= 0.4
        return found.index.to_numpy()[middle], road[middle], found["distance_m"].to_numpy()[middle]

    return join


def sedona_join(root: Path, lines: np.ndarray) -> Callable[[np.ndarray], Found]:
    import sedonadb

    engine = sedonadb.connect()
    engine.create_data_frame(pa.table({"road": np.arange(len(lines)), "wkb": shapely.to_wkb(lines)})).to_view("wkb")
    engine.sql("SELECT road, ST_GeomFromWKB(wkb) AS geom FROM wkb").to_memtable().to_view("roads")
    engine.sql("SELECT 1").to_arrow_table()  # loads modules, which is start-up
    query = """
        WITH nearest AS (
            SELECT photo, min(CAST(round(ST_Distance(p.geom, r.geom) * 1000) AS bigint) * 1000000 + road) AS rank,
                min(x) AS x, min(y) AS y
            FROM (SELECT *, ST_Point(x, y) AS geom FROM photos) p JOIN roads r ON ST_DWithin(p.geom, r.geom, 2)
            GROUP BY photo
        )
        SELECT photo, road, (rank / 1000000) / 1000.0 AS distance_m FROM roads JOIN nearest ON road = rank % 1000000
        WHERE abs(ST_LineLocatePoint(geom, ST_Point(x, y)) - 0.5) <= 0.4
    """

    def join(xy: np.ndarray) -> Found:
        photos = pa.table({"photo": np.arange(len(xy)), "x": xy[:, 0], "y": xy[:, 1]})
        engine.create_data_frame(pa.Table.from_batches(photos.to_batches(8192))).to_view("photos")
        return tuple(column.to_numpy() for column in engine.sql(query).to_arrow_table().columns)

    return join


def lateral_join(root: Path, lines: np.ndarray) -> Callable[[np.ndarray], Found]:
    """One connection for each core. It stores photos and matches too, though without keys or indexes."""
    credential = read_credential(root)
    with connect(credential) as connection:
        connection.exec_driver_sql("CREATE SCHEMA peer; CREATE TABLE peer.roads (road bigint, geom geometry)")
        wkb = pa.array(shapely.to_wkb(shapely.set_srid(lines, 4326), include_srid=True))  # as `bulk.points` says
        bulk.copy_rows(connection, "peer.roads", [np.arange(len(lines)), wkb])
        connection.exec_driver_sql("CREATE INDEX ON peer.roads USING gist (geom); ANALYZE peer.roads")
    query = """
        CREATE TABLE {0}_matches AS SELECT photo, road, distance_m FROM {0} p, LATERAL (
            SELECT road, ST_Distance(r.geom, p.geom) AS distance_m, r.geom
            FROM peer.roads r WHERE ST_DWithin(r.geom, p.geom, 2) ORDER BY 2, 1 LIMIT 1
        ) r WHERE ST_LineLocatePoint(r.geom, p.geom) BETWEEN 0.1 AND 0.9;
        SELECT string_agg(float8send(photo) || float8send(road) || float8send(distance_m), '') FROM {0}_matches
    """

    def join(xy: np.ndarray) -> Found:
        def share(rows: np.ndarray) -> np.ndarray:
            photos = f"peer.photos_{rows[0]}"
            with connect(credential) as connection:
                connection.exec_driver_sql(f"SET LOCAL jit = off; CREATE TABLE {photos} (photo bigint, geom geometry)")
                bulk.copy_rows(connection, photos, [rows, bulk.points(*xy[rows].T)])
                return np.frombuffer(connection.exec_driver_sql(query.format(photos)).scalar(), ">f8").reshape(-1, 3)

        with ThreadPoolExecutor(CORES) as threads:
            found = np.concatenate(list(threads.map(share, np.array_split(np.arange(len(xy)), 8 * CORES))))
        return found[:, 0].astype(int), found[:, 1].astype(int), found[:, 2].astype(float)

    return join


def _matches(folder: Path) -> pa.Table:
    return pq.read_table(folder, columns=["image_id", "way_id"])


def _row(work: str, root: Path, photos: int, joins: dict[str, Callable]) -> Row:
    repeats = 3 if photos == PHOTOS and not read_credential(root) else 1
    timing = best_of(repeats, lambda: timed(ours, root))
    matches, peers, alone = _matches(timing.result), {}, []
    for name, join in joins.items():
        peer: Timing = best_of(1 if join is geopandas_join else repeats, lambda join=join: timed(_peer, root, join))
        theirs = _matches(peer.result[0])
        same = len(matches.join(theirs, ["image_id", "way_id"], join_type="inner"))
        assert same > 0.995 * max(len(matches), len(theirs)), (name, same, len(matches), len(theirs))
        peers[name] = peer
        alone.append(f"{name} {peer.result[1]:.3g} s")
    command = timed_command(*SURFACEVIS, "-C", root, "run-step", 3, "--version", VERSION, "--force")
    note = f"the join alone: {', '.join(alone)}; we match {photos / timing.seconds:,.0f} photos/s"
    return Row(work, f"{photos:,} photos on Heidelberg", timing, command, peers, note)


def rows(folder: Path, scale: int) -> Iterator[Row]:
    from tests.postgis import running_server

    root, photos, small = folder / "workspace", PHOTOS * scale, scale == 1
    _prepare(root, photos)
    joins = {"SedonaDB": sedona_join} | ({"geopandas": geopandas_join} if small else {})
    yield _row("Step 3, embedded", root, photos, joins)
    if is_quick() and not small:
        return
    embedded = _matches(job_of(root, VERSION).folder / "matches")
    with running_server() as server:
        server.new_database().write_credential(root)
        row = _row("Step 3, PostGIS", root, photos, {"`LATERAL` query": lateral_join})
    assert _matches(job_of(root, VERSION).folder / "matches").equals(embedded)
    yield row
