"""Writing our layers into a GeoPackage that may also hold other people's layers, styles and projects.

The description of each layer and style that we write has a digest of its content, which tells later if it was edited.
"""

import sqlite3
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyogrio
import xxhash
from pyogrio.errors import DataLayerError, DataSourceError

from surfacevis import outputs
from surfacevis.errors import TryLaterError
from surfacevis.progress import log

VERSION = "1.2"  # GDAL's default is 1.4, about which QGIS 3.22 warns at every opening
_STYLES = "layer_styles"
_STAMP = "Written by surfacevis, "
_GEOMETRY = "geom"
_BUSY = "Another program is writing to {}. Save and stop editing there, and try again."
_WKB_POINT = np.dtype([("byte_order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])

Part: TypeAlias = pd.DataFrame | pa.Table
"""A table, with or without geometry, or what `as_points` gives."""
Layer: TypeAlias = pd.DataFrame | Iterable[Part]
Styles = Mapping[str, Mapping[str, str]]


def write_geopackage(
    path: Path,
    layers: Mapping[str, Layer],
    *,
    styles: Styles | None = None,
    geometry_types: Mapping[str, str] | None = None,
    obsolete: Collection[str] = (),
) -> None:
    """Add or replace layers, all or none. A layer is a table, with or without geometry, or the parts of a large one.

    `styles` has each layer's QML by style name, the default first. `geometry_types` is for layers that may be empty.
    `obsolete` layers are removed if we wrote them. If a layer to replace is not as we wrote it, a copy of the whole
    file is kept first.
    """
    path = path.resolve() if path.is_symlink() else path
    with outputs.scratch_folder(path) as scratch:
        draft = scratch / path.name

        def write() -> None:
            for name, layer in layers.items():
                _write_layer(draft, name, layer, (geometry_types or {}).get(name))
            _stamp_layers(draft, layers)
            _write_styles(draft, styles or {})

        try:
            if not _must_be_updated(path, layers):
                write()
                outputs.move_into_place([draft], path.parent)
                return
            # The file is changed through SQLite and not swapped, because QGIS may have it open.
            with closing(sqlite3.connect(path)) as original:
                revision = original.execute("PRAGMA data_version").fetchone()
                with closing(sqlite3.connect(draft)) as copy:
                    _copy(original, copy, path)
                edited = _drop_layers(draft, layers, obsolete)
                write()
                if edited:
                    _keep_copy(original, path, edited)
                if original.execute("PRAGMA data_version").fetchone() != revision:
                    raise TryLaterError(_BUSY.format(path))
                with closing(sqlite3.connect(draft)) as copy:
                    _copy(copy, original, path)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise TryLaterError(_BUSY.format(path)) from None
            raise OSError(None, str(error), str(path)) from None


def as_points(rows: pd.DataFrame) -> pa.Table:
    """A part of a layer, with a point at each `lon` and `lat`. It saves making a Shapely object of each."""
    points = np.ones(len(rows), _WKB_POINT)  # little-endian, and of the type Point
    points["x"], points["y"] = (rows[axis].to_numpy(float, na_value=np.nan) for axis in ("lon", "lat"))
    shapes = pa.array(points.view(f"S{points.itemsize}"), pa.binary(points.itemsize), mask=np.isnan(points["x"]))
    return _arrow(rows).append_column(_GEOMETRY, shapes.cast(pa.binary()))


def _must_be_updated(path: Path, names: Collection[str]) -> bool:
    """False if there is no GeoPackage, or if all that it holds would be replaced and none of that is ours."""
    if not path.is_file():
        return False
    with closing(sqlite3.connect(path)) as database:
        try:
            described = _descriptions(database)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise
            return False
        in_use = path.with_name(f"{path.name}-wal").exists()
    others = set(described) - {_STYLES, *map(str.lower, names)}
    return bool(others) or in_use or any(text.startswith(_STAMP) for text in described.values())


def _descriptions(database: sqlite3.Connection) -> dict[str, str]:
    """By layer name, in lower case as SQLite compares names."""
    rows = database.execute("SELECT table_name, coalesce(description, '') FROM gpkg_contents")
    return {name.lower(): description for name, description in rows}


def _copy(source: sqlite3.Connection, target: sqlite3.Connection, path: Path) -> None:
    def stop_if_busy(status: int, remaining: int, total: int) -> None:
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
            raise TryLaterError(_BUSY.format(path))

    source.backup(target, progress=stop_if_busy)


def _keep_copy(original: sqlite3.Connection, path: Path, edited: list[str]) -> None:
    kept = outputs.place_to_keep([path]) / path.name
    with closing(sqlite3.connect(kept)) as copy:
        _copy(original, copy, path)
    log.warning("%s may hold someone's work in the layer %s, so it is kept as %s", path.name, ", ".join(edited), kept)


def _drop_layers(path: Path, names: Collection[str], obsolete: Collection[str]) -> list[str]:
    """Drop the layers and our styles for them. Returns those that were not as we wrote them."""
    with closing(sqlite3.connect(path)) as database:
        described = _descriptions(database)
    ours = [name for name in obsolete if described.get(name.lower(), "").startswith(_STAMP)]
    present = [name for name in dict.fromkeys([*names, *ours]) if name.lower() in described]
    edited = [name for name in present if not _has_stamp(path, name, described[name.lower()])]
    with closing(sqlite3.connect(path)) as database:
        _drop_tables(database, present, [*names, *ours])
    return edited


def _drop_tables(database: sqlite3.Connection, layers: list[str], styled_layers: list[str]) -> None:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    registers = ("gpkg_geometry_columns", "gpkg_extensions", "gpkg_ogr_contents", "gpkg_data_columns")
    database.create_function("stamp", 1, lambda qml: _stamp([str(qml).encode()]))
    with database:
        for name in layers:
            columns = "SELECT column_name FROM gpkg_geometry_columns WHERE lower(table_name) = lower(?)"
            for (column,) in database.execute(columns, [name]).fetchall():
                database.execute(f"DROP TABLE IF EXISTS {_quoted(f'rtree_{name}_{column}')}")
            database.execute(f"DROP TABLE {_quoted(name)}")
            for register in (*registers, "gpkg_metadata_reference", "gpkg_contents"):
                if register in tables:
                    database.execute(f"DELETE FROM {register} WHERE lower(table_name) = lower(?)", [name])
        if _STYLES in tables:
            our_styles = f"DELETE FROM {_STYLES} WHERE f_table_name = ? AND description = stamp(styleQML)"
            database.executemany(our_styles, [[name] for name in styled_layers])


def _write_layer(path: Path, name: str, layer: Layer, geometry_type: str | None) -> None:
    """All parts go in one stream: GDAL then builds the spatial index once, and not row by row."""
    parts = iter([layer] if isinstance(layer, pd.DataFrame) else layer)
    first = next(parts)
    geometry = {}
    if isinstance(first, geopandas.GeoDataFrame):
        found = first.geom_type.dropna().unique()
        geometry = {
            "geometry_name": _GEOMETRY,
            "geometry_type": found[0] if len(found) == 1 else "Unknown" if len(found) else geometry_type or "Unknown",
            "crs": first.crs.to_wkt() if first.crs else None,
        }
    elif isinstance(first, pa.Table):
        geometry = {"geometry_name": _GEOMETRY, "geometry_type": "Point", "crs": "EPSG:4326"}
    start = _arrow(first)
    schema = pa.schema(field.with_type(_plain_type(field.type)) for field in start.schema)
    failures: list[Exception] = []

    def batches() -> Iterable[pa.RecordBatch]:
        try:
            for table in chain([start], map(_arrow, parts)):
                yield from table.cast(schema).to_batches()
        except Exception as error:  # GDAL would pass on only its text
            failures.append(error)

    options = {} if path.exists() else {"VERSION": VERSION}
    stream = pa.RecordBatchReader.from_batches(schema, batches())
    pyogrio.write_arrow(stream, path, layer=name, driver="GPKG", dataset_options=options, **geometry)
    if failures:
        raise failures[0]


def _arrow(part: Part) -> pa.Table:
    if isinstance(part, pa.Table):
        return part
    if not isinstance(part, geopandas.GeoDataFrame):
        return pa.Table.from_pandas(part, preserve_index=False)
    table = pa.Table.from_pandas(pd.DataFrame(part.drop(columns=part.geometry.name)), preserve_index=False)
    shapes = pa.array(part.geometry.to_wkb().to_numpy(), pa.binary(), from_pandas=True)
    return pa.table([*table.columns, shapes], [*table.column_names, _GEOMETRY])


def _plain_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.large_string() if pa.types.is_null(kind) else kind


def _stamp_layers(path: Path, names: Iterable[str]) -> None:
    stamps = [(_layer_stamp(path, name), name) for name in names]
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany("UPDATE gpkg_contents SET description = ? WHERE table_name = ?", stamps)


def _write_styles(path: Path, styles: Styles) -> None:
    """Into the table in which QGIS keeps styles. A default style that the user saved stays the default."""
    with closing(sqlite3.connect(path)) as database:
        has_styles = bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_STYLES]).fetchone())
        defaults = database.execute(f"SELECT f_table_name FROM {_STYLES} WHERE useAsDefault") if has_styles else []
        styled = {layer for (layer,) in defaults}
    rows = [
        {"f_table_catalog": "", "f_table_schema": "", "f_table_name": layer, "f_geometry_column": _GEOMETRY}
        | {"styleName": name, "styleQML": qml, "styleSLD": "", "useAsDefault": number == 0 and layer not in styled}
        | {"description": _stamp([qml.encode()]), "owner": "", "ui": ""}
        | {"update_time": pd.Timestamp.now("UTC").floor("s")}
        for layer, named in styles.items()
        for number, (name, qml) in enumerate(named.items())
    ]
    if rows:
        pyogrio.write_dataframe(pd.DataFrame(rows), path, _STYLES, driver="GPKG", append=has_styles)


def _layer_stamp(path: Path, name: str) -> str:
    """GDAL reads the layer into Arrow's buffers six times as fast as Python's sqlite3 gives its rows."""
    with pyogrio.open_arrow(path, layer=name, return_fids=True, use_pyarrow=True) as (about, batches):
        header = repr([about["crs"], batches.schema.names]).encode()
        return _stamp(chain([header], (batch.serialize() for batch in batches)))


def _has_stamp(path: Path, name: str, description: str) -> bool:
    try:
        return description.startswith(_STAMP) and description == _layer_stamp(path, name)
    except (DataLayerError, DataSourceError, OSError):  # we wrote it readable
        return False


def _stamp(blocks: Iterable[bytes]) -> str:
    digest = xxhash.xxh3_64()
    for block in blocks:
        digest.update(block)
    return f"{_STAMP}{digest.hexdigest()}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
