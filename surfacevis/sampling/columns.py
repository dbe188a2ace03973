"""Fast work on columns of text. Where values repeat, it is done once for each distinct value."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.sampling.hashing import random_keys


def encode(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values, and each row's position among them. A null's position is -1."""
    array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    array = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    return array.dictionary, (array.indices.fill_null(-1) if array.null_count else array.indices).to_numpy()


def per_row(per_value: Any, positions: np.ndarray, null: Any) -> np.ndarray:
    """From one result for each distinct value to one for each row."""
    results = np.append(np.asarray(per_value, dtype=np.asarray(null).dtype), null)
    return np.full(len(positions), null) if (results == null).all() else results.take(positions)


def with_columns(table: pd.DataFrame, types: dict[str, str]) -> pd.DataFrame:
    """Exactly these columns and types, with a fresh index. `reindex` and `astype` are slow to add missing text."""
    nowhere = np.full(len(table), -1)
    columns = {
        name: table[name].array.astype(kind) if name in table else pd.array([], kind).take(nowhere, allow_fill=True)
        for name, kind in types.items()
    }
    return pd.DataFrame(columns, copy=False)


class TextSet:
    """A set of ids that tests whole columns. It compares 64-bit hashes, and builds its index once."""

    def __init__(self, members: Iterable[str] = ()) -> None:
        self._index = pd.Index(np.unique(random_keys(list(members), 0)))
        self._index.get_indexer(self._index[:1])  # the index is built on first use, which threads must not race for

    def __bool__(self) -> bool:
        return len(self._index) > 0

    def holds(self, column: pa.ChunkedArray) -> np.ndarray:
        if pa.types.is_dictionary(column.type):
            values, positions = encode(column)
            return per_row(self._index.get_indexer(random_keys(values, 0)) >= 0, positions, False)
        return self._index.get_indexer(random_keys(column, 0)) >= 0
