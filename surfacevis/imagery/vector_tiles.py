"""The points of a Mapbox Vector Tile as columns, without a Python object for each property.

Protobuf reads messages that are joined end to end as one, and appends their repeated fields. So a single call
parses all features, and another all values, and the rest is array arithmetic.
"""

import zlib
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf import __version__ as protobuf_version
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from surfacevis import geo
from surfacevis.files import MEGABYTE
from surfacevis.imagery.source import FaultError
from surfacevis.imagery.web import TooLargeError

MAX_TILE_MB = 64  # the densest known tile has 12
# Version 6, which other tile libraries pin, makes a Python object of each number. Its bytes are twice as quick to read.
GIVES_ARRAYS = int(protobuf_version.partition(".")[0]) >= 7

_TEXT, _FLOAT, _DOUBLE, _INT, _UINT, _SINT, _BOOL = range(1, 8)
_MESSAGES = {
    "Tile": {"layers": (3, "BYTES")},
    "Layer": {
        "name": (1, "BYTES"),
        "features": (2, "BYTES"),
        "keys": (3, "BYTES"),
        "values": (4, "BYTES"),
        "extent": (5, "UINT32"),
    },
    "Features": {"tags": (2, "UINT32"), "geometry": (4, "UINT32")},
    "Values": {
        f"of_{number}": (number, kind)
        for number, kind in enumerate(["BYTES", "FLOAT", "DOUBLE", "INT64", "UINT64", "SINT64", "BOOL"], _TEXT)
    },
}
_BLOCK = 65_536  # bytes at a time, which keeps the arithmetic in the processor's cache
_END = 2**28 - 1  # no real index or coordinate, so it can mark where a feature ends
_NO_KIND = 0


class Points:
    """One layer. A property that is missing, empty or of no use as the type asked for is null."""

    def __init__(self, content: bytes, layer_name: str, x: int, y: int, zoom: int) -> None:
        try:
            layer = _find_layer(_unzipped(content), layer_name)
            self._read_values(layer.values[:])
            self._read_features(layer, x, y, zoom)
        except (DecodeError, zlib.error, ValueError, IndexError):
            raise FaultError("a damaged tile") from None

    def text(self, key: str) -> pa.Array:
        return self._as_text(self._indices(key))

    def repeated_text(self, key: str) -> pa.DictionaryArray:
        indices = self._indices(key)
        is_text = np.isin(self._kinds, (_TEXT, _INT, _UINT, _SINT))
        encoded = pa.array(indices, mask=~is_text[indices]).dictionary_encode()
        return pa.DictionaryArray.from_arrays(encoded.indices, self._as_text(encoded.dictionary.to_numpy()))

    def number(self, key: str) -> pa.Array:
        numbers = self._numbers[self._indices(key)]
        return pa.array(numbers, mask=~(np.abs(numbers) < 2**63))

    def _read_values(self, values: list[bytes]) -> None:
        """Each array has one more entry, at index -1, that stands for a missing value."""
        joined, offsets = _joined(pa.array(values, pa.binary()))
        parsed = _message("Values").FromString(joined)
        lengths, first_bytes = np.diff(offsets), np.frombuffer(joined + b"\0", np.uint8)[offsets[:-1]]
        self._kinds = np.append(np.where(lengths > 0, first_bytes >> 3, _NO_KIND), _NO_KIND)
        self._numbers = np.full(len(self._kinds), np.nan)
        self._integers = np.zeros(len(self._kinds), np.int64)  # for text, its place in `_texts`
        for kind, dtype in enumerate([np.float32, np.float64, np.int64, np.uint64, np.int64, bool], _FLOAT):
            places = np.flatnonzero(self._kinds == kind)
            numbers = np.asarray(getattr(parsed, f"of_{kind}"), dtype).reshape(places.shape)
            self._numbers[places] = numbers
            if kind >= _INT:
                self._integers[places] = numbers.astype(np.int64)
        self._texts = pa.array(getattr(parsed, f"of_{_TEXT}")[:], pa.binary()).cast(pa.string())
        places = np.flatnonzero(self._kinds == _TEXT)
        self._integers[places] = np.arange(len(self._texts)).reshape(places.shape)
        self._kinds[places[pc.binary_length(self._texts).to_numpy() == 0]] = _NO_KIND

    def _read_features(self, layer: Any, x: int, y: int, zoom: int) -> None:
        tags, geometry = _tags_and_geometry(layer.features[:])
        self._count = len(layer.features)
        self._key_names = layer.keys[:]
        self._keys, self._values = tags.reshape(-1, 2).T.copy()
        is_end = self._keys == _END
        self._owners = np.cumsum(is_end, dtype=np.int32)
        geometry = np.append(geometry, np.zeros(2, np.uint32))
        ends = np.flatnonzero(geometry == _END)
        is_known = (self._values < len(layer.values)) & (self._keys < len(layer.keys))
        if not len(ends) == np.count_nonzero(is_end) == self._count or not np.all(is_known | is_end):
            raise ValueError
        starts = np.append(0, ends + 1)[:-1]
        extent = max(layer.extent, default=0) or 4096
        scale = 2.0 ** (geo.ZOOM - zoom)
        across, down = (_unzigzag(geometry[starts + offset]) / extent for offset in (1, 2))
        lon, lat = geo.lon_lat((x + across) * scale, (y + down) * scale)
        self.lon, self.lat = (pa.array(degrees, mask=ends - starts < 3) for degrees in (lon, lat))

    def _indices(self, key: str) -> np.ndarray:
        """For each feature, which value it has under the key."""
        indices = np.full(self._count, -1)
        for number, name in enumerate(self._key_names):
            if name == key.encode():
                tags = np.flatnonzero(self._keys == number)
                indices[self._owners[tags]] = self._values[tags]
        return indices

    def _as_text(self, indices: np.ndarray) -> pa.Array:
        """Whole numbers keep every digit. A float has lost some, so it is no id."""
        kinds, integers = self._kinds[indices], self._integers[indices]
        is_whole = (kinds >= _INT) & (kinds <= _SINT)
        is_negative = is_whole & (kinds != _UINT) & (integers < 0)
        return pc.coalesce(
            pa.array(integers.view(np.uint64), mask=~is_whole | is_negative).cast(pa.string()),
            pa.array(integers, mask=~is_negative).cast(pa.string()),
            self._texts.take(pa.array(integers, mask=kinds != _TEXT)),
        )


def _joined(pieces: pa.BinaryArray) -> tuple[bytes, np.ndarray]:
    """End to end, and where each piece starts. Several times as fast as `bytes.join`."""
    offsets = np.frombuffer(pieces.buffers()[1], np.int32, len(pieces) + 1)
    return pieces.buffers()[2][: offsets[-1]].to_pybytes(), offsets


def _tags_and_geometry(features: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Those of all features in a row, with `_END` after each feature's."""
    end = _message("Features")(tags=[_END, _END], geometry=[_END]).SerializeToString()
    ended = pc.binary_join_element_wise(pa.array(features, pa.binary()), end, b"")
    merged = _message("Features").FromString(_joined(ended)[0])
    if GIVES_ARRAYS:
        return np.asarray(merged.tags, np.uint32), np.asarray(merged.geometry, np.uint32)
    merged.DiscardUnknownFields()
    numbers = _varints(merged.SerializeToString())  # each of the two fields: its key, its length, its numbers
    return numbers[2 : 2 + len(merged.tags)], numbers[4 + len(merged.tags) :]


def _varints(packed: bytes) -> np.ndarray:
    """Numbers of up to 28 bits: seven to a byte, lowest first, and the top bit clear in the last byte."""
    content = np.frombuffer(b"\0" + packed + b"\0\0\0", np.uint8)
    four_bytes_after = np.ndarray(len(packed), "<u4", content, offset=1, strides=(1,))
    pieces = [np.empty(0, np.uint32)]
    for start in range(0, len(packed), _BLOCK):
        block = slice(start, min(start + _BLOCK, len(packed)))
        words = four_bytes_after[block].copy().take(np.flatnonzero(content[block] < 0x80))
        last_bytes = ~words & 0x80808080
        words &= last_bytes ^ (last_bytes - 1)  # keeps all up to the first of them
        pairs = words & 0x007F007F | words >> 1 & 0x3F803F80
        pieces.append(pairs & 0x3FFF | pairs >> 16 << 14)
    return np.concatenate(pieces)


def _unzigzag(numbers: np.ndarray) -> np.ndarray:
    return (numbers >> 1).astype(np.int64) ^ -(numbers & 1).astype(np.int64)


def _unzipped(content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    unzipper = zlib.decompressobj(wbits=31)
    content = unzipper.decompress(content, MAX_TILE_MB * MEGABYTE + 1)
    if len(content) > MAX_TILE_MB * MEGABYTE:
        raise TooLargeError
    if not unzipper.eof:
        raise ValueError
    return content


def _find_layer(content: bytes, name: str) -> Any:
    layers = [_message("Layer").FromString(layer) for layer in _message("Tile").FromString(content).layers]
    if content and not layers:
        raise ValueError  # protobuf skips what it does not know, so other data can parse as a tile with nothing in it
    return next((layer for layer in layers if name.encode() in layer.name), _message("Layer")())


def _message(name: str) -> Any:
    return _message_classes()[f"surfacevis.{name}"]


@cache
def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(
        name="surfacevis_vector_tile.proto", package="surfacevis", syntax="proto3"
    )
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field, (number, kind) in fields.items():
            message.field.add(name=field, number=number, type=f"TYPE_{kind}", label="LABEL_REPEATED")
    return message_factory.GetMessages([file])
