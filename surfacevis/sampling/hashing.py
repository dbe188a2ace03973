"""Random values from a hash of seed and id. They do not depend on row order, the machine or the other rows."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

_BLOCK = 32_768  # rows whose arrays stay in the processor's cache
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)


def random_keys(ids: Any, seed: int | str, purpose: str = "") -> np.ndarray:
    """A uniform uint64 for each text id. Draws with another `purpose` are independent."""
    salt = np.uint64(int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:8], "little"))
    column = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids, pa.large_string(), from_pandas=True)
    keys = np.empty(len(column), np.uint64)
    done = 0
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        for start in range(0, len(chunk), _BLOCK):
            block = chunk.slice(start, _BLOCK)
            keys[done : done + len(block)] = _hash_texts(block, salt)
            done += len(block)
    return keys


def random_fractions(ids: Any, seed: int | str, purpose: str = "") -> np.ndarray:
    """`random_keys` as numbers in (0, 1)."""
    return ((random_keys(ids, seed, purpose) >> np.uint64(12)) + 0.5) / 2.0**52


def random_order(ids: Any, seed: int | str, purpose: str = "") -> np.ndarray:
    """The positions of the ids, shuffled."""
    return np.argsort(random_keys(ids, seed, purpose), kind="stable")


def _hash_texts(texts: pa.Array, salt: np.uint64) -> np.ndarray:
    """Mixes eight bytes of every text at a time, straight from Arrow's buffer: no Python string is made."""
    if texts.type not in (pa.string(), pa.large_string()):
        texts = texts.cast(pa.large_string())
    _, offset_buffer, data = texts.buffers()
    offset_type = np.int32 if texts.type == pa.string() else np.int64
    offsets = np.frombuffer(offset_buffer, offset_type)[texts.offset : texts.offset + len(texts) + 1].astype(np.intp)
    starts, lengths = offsets[:-1] - offsets[0], np.diff(offsets)
    shortest, longest = int(lengths.min()), int(lengths.max())
    padded = np.zeros(offsets[-1] - offsets[0] + longest + 8, np.uint8)
    padded[: offsets[-1] - offsets[0]] = np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    keys = _mix(np.arange(longest + 1, dtype=np.uint64) ^ salt).take(lengths)
    for position in range(0, longest, 8):
        word = words[position:][starts]
        if shortest < position + 8:
            word &= _FIRST_BYTES.take(lengths - position, mode="clip")
        word ^= keys
        keys = _mix(word) if shortest > position else np.where(lengths > position, _mix(word), keys)
    return keys


def _mix(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser, in place."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values
