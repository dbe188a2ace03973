"""Reading the highways of an osmosis pgsnapshot database. Nothing in it is changed."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import shapely
import sqlalchemy as sa

from surfacevis.errors import UserError
from surfacevis.progress import bar
from surfacevis.roads.credential import Credential
from surfacevis.roads.database import connect, require_postgis
from surfacevis.roads.lines import Lines
from surfacevis.roads.tags import KEYS, column_name

_BATCH_WAYS = 20_000
_COLUMNS = sa.text("SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(:name) AND NOT attisdropped")
_FROM_NODES = """(
    SELECT ST_MakeLine(nodes.geom ORDER BY member.place)
    FROM unnest(ways.nodes) WITH ORDINALITY AS member (id, place) JOIN nodes USING (id)
    HAVING count(nodes.geom) = cardinality(ways.nodes)
)"""
# osmosis bridges a missing node with a straight line, and leaves NULL where the column came after the import.
_FROM_COLUMN = f"CASE WHEN ST_NPoints(linestring) = cardinality(nodes) THEN linestring ELSE {_FROM_NODES} END"


def read_ways(credential: Credential) -> Iterator[pa.Table]:
    """Batches of `way_id`, raw tags and `geometry`. A way that lacks a node has no points."""
    with connect(credential) as connection:
        require_postgis(connection, credential)
        ways, nodes = (set(connection.scalars(_COLUMNS, {"name": name})) for name in ("ways", "nodes"))
        if not ({"id", "tags", "nodes"} <= ways and {"id", "geom"} <= nodes):
            raise UserError(
                f"The database {credential.identity} has no osmosis pgsnapshot tables ('ways' and 'nodes'). "
                "Set 'osm' in surfacevis.yaml to an extract, and its roads are loaded for you."
            )
        line = _FROM_COLUMN if "linestring" in ways else _FROM_NODES
        values = ", ".join(f"tags -> '{key}'" for key in KEYS)
        query = (
            f"SELECT id, CASE WHEN cardinality(nodes) > 1 THEN ST_AsBinary({line}) END, {values} "
            "FROM ways WHERE tags ? 'highway'"
        )
        connection.exec_driver_sql("SET TRANSACTION READ ONLY; SET LOCAL jit = off")
        rows = connection.exec_driver_sql(query, execution_options={"stream_results": True})
        with bar("Reading roads", None) as advance:
            for batch in rows.partitions(_BATCH_WAYS):
                yield _table(*zip(*batch, strict=True))
                advance(len(batch))


def _table(ids: Sequence[int], wkb: Sequence[memoryview | None], *values: Sequence[str | None]) -> pa.Table:
    shapes = shapely.from_wkb([line and bytes(line) for line in wkb])
    lon, lat = np.round(shapely.get_coordinates(shapes), 7).T  # OSM's own precision, which osmosis blurs
    geometry = Lines.from_counts(shapely.get_num_coordinates(shapes), lon, lat).to_arrow()
    tags = {column_name(key): pa.array(column, pa.string()) for key, column in zip(KEYS, values, strict=True)}
    return pa.table({"way_id": pa.array(ids, pa.int64()), **tags, "geometry": geometry})
