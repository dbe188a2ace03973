"""A workspace's own schema in PostGIS, where QGIS can open `roads`, `photos` and `matches`.

All of it is derived from the workspace, and is made again if it is lost.
"""

import re
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import sqlalchemy as sa
from geoalchemy2 import Geometry

from surfacevis.files import write_bytes
from surfacevis.progress import bar
from surfacevis.roads import bulk, tags
from surfacevis.roads.lines import Lines
from surfacevis.roads.table import ROADS_FILE
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import FORMAT, Workspace

ROW_BITS = 32  # a photo's id is its part's id, followed by its row in the part
_ROAD_TAGS = ["highway", "name", "surface", "smoothness"]
_SPATIAL = """
    CREATE INDEX ON {schema}.photo_points USING brin (geom) WITH (autosummarize = on);
    CREATE VIEW {schema}.photos AS
        SELECT photo.id, part.version, photo.image_id, photo.geom
        FROM {schema}.photo_points photo JOIN {schema}.parts part ON part.id = photo.id >> {row_bits};
    CREATE VIEW {schema}.matches AS
        SELECT id, version, image_id, way_id, highway, surface, smoothness, distance_m, photos.geom
        FROM {schema}.photos JOIN {schema}.photo_ways USING (id) JOIN {schema}.versions USING (version)
        JOIN {schema}.roads USING (snapshot, way_id)
"""


def schema_name(workspace: Workspace) -> str:
    """It differs for a copy of the workspace, and for a workspace with the same path on another machine."""
    path = workspace.data / "database_id.txt"
    with workspace.lock("database-id", wait=True):
        if not path.exists():
            write_bytes(path, uuid.uuid4().hex.encode(), durable=True)
    word = re.sub("[^a-z0-9]+", "_", workspace.root.name.lower())[:30]
    return f"surfacevis_{word}_{digest([FORMAT, workspace.root, path.read_text()])[:8]}"


def lock(connection: sa.Connection, *key: str) -> None:
    """Wait for others with this key, and keep them waiting until the transaction ends."""
    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(int(digest(key)[:15], 16))))


class Schema:
    def __init__(self, name: str) -> None:
        def key(column: str, kind: type[sa.types.TypeEngine]) -> sa.Column:
            return sa.Column(column, kind, primary_key=True, autoincrement=False)

        self.name = name
        self._metadata = sa.MetaData(schema=name)
        self.versions = self._table("versions", key("version", sa.Text), sa.Column("snapshot", sa.Text))
        self.parts = self._table(
            "parts",
            sa.Column("id", sa.BigInteger, primary_key=True),
            sa.Column("version", sa.Text),
            sa.Column("name", sa.Text),
            sa.UniqueConstraint("version", "name"),
        )
        self.photo_points = self._table(
            "photo_points",
            key("id", sa.BigInteger),
            sa.Column("image_id", sa.Text),
            sa.Column("geom", Geometry("POINT", 4326, spatial_index=False)),
        )
        self.photo_ways = self._table(
            "photo_ways",
            key("id", sa.BigInteger),
            sa.Column("way_id", sa.BigInteger),
            sa.Column("distance_m", sa.Double),
        )
        self._table(
            "roads",
            sa.Column("way_id", sa.BigInteger),
            sa.Column("snapshot", sa.Text),
            *(sa.Column(tag, sa.Text) for tag in _ROAD_TAGS),
            *(sa.Column(flag, sa.Boolean) for flag in tags.FLAG_COLUMNS),
            sa.Column("geom", Geometry("LINESTRING", 4326, spatial_index=False)),
            postgresql_partition_by="LIST (snapshot)",
        )

    def _table(self, name: str, *columns: sa.schema.SchemaItem, postgresql_partition_by: str | None = None) -> sa.Table:
        return sa.Table(name, self._metadata, *columns, postgresql_partition_by=postgresql_partition_by)

    def roads_of(self, snapshot: Path) -> str:
        """The partition of `roads` that holds a snapshot."""
        return f"{self.name}.roads_{_key(snapshot)}"

    def prepare(self, connection: sa.Connection, version: str, snapshot: Path) -> None:
        """Make what is missing, load the version's roads, and drop roads that no version uses."""
        lock(connection, self.name)
        inspector = sa.inspect(connection)
        present = {*inspector.get_table_names(self.name), *inspector.get_view_names(self.name)}
        if not present >= {"photos", "matches", *(table.name for table in self._metadata.tables.values())}:
            self._create(connection)
            present = set()
        connection.execute(self.versions.delete().where(self.versions.c.version == version))
        connection.execute(self.versions.insert().values(version=version, snapshot=_key(snapshot)))
        if f"roads_{_key(snapshot)}" not in present:
            self._load_roads(connection, snapshot)
        for table in present - {f"roads_{key}" for key in connection.scalars(sa.select(self.versions.c.snapshot))}:
            if re.fullmatch("roads_[0-9a-f]{8}", table):
                connection.exec_driver_sql(f"DROP TABLE {self.name}.{table}")

    def forget(self, connection: sa.Connection, *which: sa.ColumnElement[bool]) -> None:
        """Delete parts, with their photos and matches."""
        for part in connection.scalars(self.parts.delete().where(*which).returning(self.parts.c.id)).all():
            for table in (self.photo_points, self.photo_ways):
                connection.execute(table.delete().where(table.c.id.between(*photo_ids(part))))

    def _create(self, connection: sa.Connection) -> None:
        connection.execute(sa.schema.CreateSchema(self.name, if_not_exists=True))
        connection.exec_driver_sql(f"DROP TABLE IF EXISTS {', '.join(self._metadata.tables)} CASCADE")
        for table in self._metadata.tables.values():
            connection.execute(sa.schema.CreateTable(table))
        connection.exec_driver_sql(_SPATIAL.format(schema=self.name, row_bits=ROW_BITS))

    def _load_roads(self, connection: sa.Connection, snapshot: Path) -> None:
        # Loaded and indexed on its own, then attached: several times quicker, and it blocks no reader meanwhile.
        table, key = self.roads_of(snapshot), _key(snapshot)
        connection.exec_driver_sql(f"CREATE TABLE {table} (LIKE {self.name}.roads, CHECK (snapshot = '{key}'))")
        file = pq.ParquetFile(snapshot / ROADS_FILE, pre_buffer=False)
        with file, bar("Loading roads into PostGIS", file.metadata.num_rows) as advance:
            for batch in file.iter_batches(columns=["way_id", *_ROAD_TAGS, *tags.FLAG_COLUMNS, "geometry"]):
                roads = pa.table(batch)
                columns = [roads["way_id"].to_numpy(), pa.repeat(key, len(roads)), *roads.select(_ROAD_TAGS).columns]
                columns += [tags.flag(roads[name]) for name in tags.FLAG_COLUMNS]
                bulk.copy_rows(connection, table, [*columns, bulk.linestrings(Lines.from_arrow(roads["geometry"]))])
                advance(len(roads))
        connection.exec_driver_sql(
            f"ALTER TABLE {table} ADD PRIMARY KEY (way_id); CREATE INDEX ON {table} USING gist (geom);"
            f"ANALYZE {table} (way_id); ALTER TABLE {self.name}.roads ATTACH PARTITION {table} FOR VALUES IN ('{key}')"
        )


def photo_ids(part: int) -> tuple[int, int]:
    """The first and last id that a part's photos can have."""
    return part << ROW_BITS, (part + 1 << ROW_BITS) - 1


def _key(snapshot: Path) -> str:
    return digest(snapshot.name)[:8]
