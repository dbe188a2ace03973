"""The nearest-road query in PostGIS. A part is one transaction, so it is stored whole or not at all."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import sqlalchemy as sa

from surfacevis.errors import UserError
from surfacevis.roads import bulk, lines, matcher
from surfacevis.roads.credential import CREDENTIAL_FILE, Credential, read_credential
from surfacevis.roads.database import connect, require_postgis
from surfacevis.roads.matcher import Nearest, Search
from surfacevis.roads.schema import Schema, lock, photo_ids

# The planner cannot guess how many rows the query's steps give, so it is told how to join them.
_PLANNING = (
    "SET LOCAL jit = off; SET LOCAL work_mem = '128MB'; SET LOCAL enable_mergejoin = off; "
    "SET LOCAL enable_nestloop = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;"
)


def _float(value: float) -> str:
    return f"'{float(value)!r}'::float8"


def _sine(point: str) -> str:
    return f"sin(radians(least(greatest(ST_Y({point}), -{lines.POLE}), {lines.POLE})))"


_tables = cache(Schema)  # SQLAlchemy compiles a statement once for each table object
_E = _float(lines.ECCENTRICITY)
_QUERY = Path(__file__).with_name("nearest.sql").read_text("utf-8")
_CONSTANTS = {
    "sine_of_vertex": _sine("(point).geom"),
    "sine_of_photo": _sine("geom"),
    "y": f"{_float(lines.RADIUS_M)} * (atanh(sine) - {_E} * atanh({_E} * sine))",
    "eccentricity": _E,
    "units_per_degree": _float(lines.UNITS_PER_DEGREE),
    "end_slack": _float(matcher.END_SLACK),
    "rest_bits": matcher.REST_BITS,
    "rest_mask": matcher.REST_MASK,
    "road_shift": matcher.ROAD_SHIFT,
    "mm_shift": matcher.MM_SHIFT,
    "max_mm": matcher.MAX_MM,
}


@dataclass(frozen=True)
class PostgisMatcher:
    root: Path
    """The workspace. Each worker reads the credential there, so no password travels through a Dask scheduler."""
    schema: str
    version: str
    snapshot: Path

    def start(self, parts: set[str]) -> set[str]:
        schema = _tables(self.schema)
        with connect(self._credential()) as connection:
            require_postgis(connection, self._credential())
            schema.prepare(connection, self.version, self.snapshot)
        ours = schema.parts.c.version == self.version
        with connect(self._credential()) as connection:
            stored = set(connection.scalars(sa.select(schema.parts.c.name).where(ours)))
            schema.forget(connection, ours, schema.parts.c.name.in_(stored - parts))
        return stored & parts

    def nearest(self, part: str, photos: pa.Table, roads: pa.Table, gives_match: np.ndarray, search: Search) -> Nearest:
        schema = _tables(self.schema)
        lon, lat = photos["lon"].to_numpy(), photos["lat"].to_numpy()
        with connect(self._credential()) as connection:
            first_id, last_id = self._add_part(connection, part, photos)
            way_ids, answer = roads["way_id"].to_numpy(), None
            if len(photos) and len(roads):
                answer = connection.exec_driver_sql(self._query(first_id, last_id, lon, lat, way_ids, search)).scalar()
            pairs = np.frombuffer(answer or b"", ">i8").astype(np.int64).reshape(-1, 2)
            nearest = Nearest.from_ranks(*pairs[np.argsort(pairs[:, 0])].T)
            kept = gives_match[nearest.road] & ~nearest.in_trimmed_end
            matches = [first_id + nearest.photo, way_ids[nearest.road], nearest.distance_m]
            bulk.copy_rows(connection, schema.photo_ways.fullname, [column[kept] for column in matches])
        return nearest

    def store(
        self, part: str, photos: pa.Table, matched: np.ndarray, way_id: np.ndarray, distance_m: np.ndarray
    ) -> None:
        with connect(self._credential()) as connection:
            first_id, _ = self._add_part(connection, part, photos)
            bulk.copy_rows(
                connection, _tables(self.schema).photo_ways.fullname, [first_id + matched, way_id, distance_m]
            )

    def _add_part(self, connection: sa.Connection, part: str, photos: pa.Table) -> tuple[int, int]:
        """Store a part's photos, in place of any earlier ones. Returns the range of their ids."""
        schema = _tables(self.schema)
        lock(connection, self.schema, self.version, part)  # a worker that Dask believes dead may still be writing
        schema.forget(connection, schema.parts.c.version == self.version, schema.parts.c.name == part)
        added = schema.parts.insert().values(version=self.version, name=part).returning(schema.parts.c.id)
        first_id, last_id = photo_ids(connection.execute(added).scalar_one())
        points = bulk.points(photos["lon"].to_numpy(), photos["lat"].to_numpy())
        columns = [first_id + np.arange(len(photos)), photos["image_id"], points]
        bulk.copy_rows(connection, schema.photo_points.fullname, columns)
        return first_id, last_id

    def _query(
        self, first_id: int, last_id: int, lon: np.ndarray, lat: np.ndarray, way_ids: np.ndarray, search: Search
    ) -> str:
        """Only numbers and names of our own are written into it."""
        grid = search.grid(*lines.project(lon, lat))
        numbers = grid._asdict() | {"trim": search.trim, "near_lon": lon[0]}
        return _PLANNING + _QUERY.format_map(
            _CONSTANTS
            | {name: _float(value) for name, value in numbers.items()}
            | {"size": grid.size, "first_id": first_id, "last_id": last_id, "limit": search.limit}
            | {"schema": self.schema, "roads": _tables(self.schema).roads_of(self.snapshot)}
            | {"way_ids": "'{" + ",".join(map(str, way_ids.tolist())) + "}'"}
            | {"candidates": "without_ends" if search.skip_ends else "ranked"}
        )

    def _credential(self) -> Credential:
        credential = read_credential(self.root)
        if credential is None:
            raise UserError(f"{self.root / CREDENTIAL_FILE} is gone. Dask workers must see the whole workspace.")
        return credential
