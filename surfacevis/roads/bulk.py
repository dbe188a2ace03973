"""Loading Arrow columns into PostgreSQL with binary COPY, without a Python object for each row."""

import io
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from surfacevis.roads.lines import Lines

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_POINT = bytes.fromhex("0101000020e6100000")  # extended WKB: little-endian, the kind, and EPSG:4326
_LINE = bytes.fromhex("0102000020e6100000")
_BLOCK_BYTES = 1 << 18

Column: TypeAlias = np.ndarray | pa.Array | pa.ChunkedArray


def copy_rows(connection: sa.Connection, table: str, columns: Sequence[Column]) -> None:
    """Append rows: NumPy arrays for numbers and flags, Arrow arrays for text and geometry, in the table's order."""
    if not len(columns[0]):
        return
    pieces: list[pa.Array | bytes] = [len(columns).to_bytes(2)]
    for column in columns:
        if isinstance(column, np.ndarray):
            pieces += [column.itemsize.to_bytes(4), _as_bytes(column.astype(column.dtype.newbyteorder(">")))]
        else:
            values = pa.chunked_array([column]).cast(pa.binary()).combine_chunks()
            pieces += [_as_bytes(pc.binary_length(values).fill_null(-1).to_numpy().astype(">i4")), values]
    rows = pc.binary_join_element_wise(*pieces, b"", null_handling="replace")
    content = b"".join([_HEADER, rows.buffers()[2], _TRAILER])
    cursor = connection.connection.cursor()
    cursor.copy_expert(f"COPY {table} FROM STDIN (FORMAT binary)", io.BytesIO(content), _BLOCK_BYTES)


def points(lon: np.ndarray, lat: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(_POINT, _as_bytes(np.column_stack([lon, lat]).astype("<f8")), b"")


def linestrings(lines: Lines) -> pa.Array:
    coordinates = _cut(np.column_stack([lines.lon, lines.lat]).astype("<f8"), lines.offsets * 16)
    return pc.binary_join_element_wise(_LINE, _as_bytes(lines.counts.astype("<i4")), coordinates, b"")


def _as_bytes(rows: np.ndarray) -> pa.Array:
    return _cut(rows, np.arange(len(rows) + 1) * (rows.nbytes // max(len(rows), 1)))


def _cut(values: np.ndarray, offsets: np.ndarray) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(values.reshape(-1).view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
