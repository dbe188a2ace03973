"""Encodes Mapbox Vector Tiles. It shares no code with the decoder, and works on whole columns to be quick."""

import numpy as np
import pandas as pd

EXTENT = 4096


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def _varints(numbers):
    """A block: one row of bytes for each number, in which -1 pads."""
    numbers = np.asarray(numbers).astype(np.uint64)[:, None]
    rest = numbers >> np.arange(0, max(int(numbers.max(initial=1)).bit_length(), 1), 7, dtype=np.uint64)
    block = np.where(rest > 0x7F, rest & 0x7F | 0x80, rest).astype(np.int16)
    block[:, 1:][rest[:, 1:] == 0] = -1
    return block


def _beside(*parts):
    """Join blocks and single bytes, row by row."""
    rows = next(len(part) for part in parts if isinstance(part, np.ndarray))
    return np.hstack([part if isinstance(part, np.ndarray) else np.full((rows, 1), part, np.int16) for part in parts])


def _fields(number, block):
    return _beside(number << 3 | 2, _varints((block >= 0).sum(axis=1)), block)


def _bytes(block):
    return block[block >= 0].astype(np.uint8).tobytes()


def _values(values):
    if pd.api.types.is_bool_dtype(values):
        return _bytes(_fields(4, _beside(7 << 3, _varints(values.to_numpy(bool)))))
    if pd.api.types.is_integer_dtype(values):
        kind = 5 if pd.api.types.is_unsigned_integer_dtype(values) else 4
        return _bytes(_fields(4, _beside(kind << 3, _varints(values.to_numpy()))))
    if pd.api.types.is_float_dtype(values):
        doubles = values.to_numpy("<f8").view(np.uint8).reshape(-1, 8).astype(np.int16)
        return _bytes(_fields(4, _beside(3 << 3 | 1, doubles)))
    return b"".join(field(4, field(1, str(value).encode())) for value in values.tolist())


def _zigzag(numbers):
    numbers = np.asarray(numbers, np.int64)
    return _varints(numbers << 1 ^ numbers >> 63)


def encode_layer(name, properties, x, y, *, lines=False):
    """A feature for each row, at whole tile coordinates with y downwards. Null properties are left out."""
    tags, values, count = [], [], 0
    for key, column in enumerate(properties):
        codes, distinct = pd.factorize(properties[column])
        tags.append(np.where(codes[:, None] < 0, np.int16(-1), _beside(key, _varints(np.maximum(codes, 0) + count))))
        values.append(_values(distinct))
        count += len(distinct)
    geometry = _beside(9, _zigzag(x), _zigzag(y), *([10, 2, 2] if lines else []))
    counter = _varints(np.arange(len(properties)) + 1)
    features = _beside(1 << 3, counter, _fields(2, _beside(*tags)), 3 << 3, 2 if lines else 1, _fields(4, geometry))
    keys = b"".join(field(3, column.encode()) for column in properties)
    head = varint(15 << 3) + varint(2) + field(1, name.encode())
    return field(3, head + _bytes(_fields(2, features)) + keys + b"".join(values) + varint(5 << 3) + varint(EXTENT))


def grid_position(photos, zoom):
    """The nearest point of the tiles' grid, counted from the north-west corner of the world."""
    lon, lat = photos["lon"].to_numpy(float), np.radians(photos["lat"].to_numpy(float))
    across, down = (lon + 180) / 360, (1 - np.arcsinh(np.tan(lat)) / np.pi) / 2
    exact = np.array([across, down]) * 2**zoom * EXTENT
    return np.minimum(np.round(exact), exact // EXTENT * EXTENT + EXTENT - 1).astype(np.int64)
