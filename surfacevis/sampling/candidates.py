"""Candidates for a draw: each photo as a few numbers, so that tens of millions fit in memory."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.config.version import Selection
from surfacevis.runner.executor import map_in_threads
from surfacevis.sampling.columns import encode, per_row
from surfacevis.sampling.eligibility import Eligibility, is_among
from surfacevis.sampling.hashing import random_keys

ANY_CLASS = "any"
NO_CLASS = "untagged"
UNTAGGED = "without both tags"
_METRES_PER_DEGREE = 111_200


@dataclass
class Groups:
    """Which group each photo is in: `labels[codes]`. A code of -1 means in none."""

    labels: np.ndarray
    codes: np.ndarray

    @staticmethod
    def join(parts: Sequence["Groups"]) -> "Groups":
        renumbered, labels = pd.factorize(np.concatenate([part.labels for part in parts]))
        tables = np.split(renumbered, np.cumsum([len(part.labels) for part in parts]))
        none = np.min_scalar_type(-len(labels) - 1).type(-1)
        codes = np.empty(sum(len(part.codes) for part in parts), none.dtype)
        places = np.split(codes, np.cumsum([len(part.codes) for part in parts]))
        for part, table, place in zip(parts, tables, places, strict=False):
            place[:] = per_row(table, part.codes, none)
        return Groups(labels, codes)


@dataclass
class Candidates:
    rows: np.ndarray
    """Each photo's row in the table that it came from."""
    keys: np.ndarray
    """Its place in the random order."""
    preferred: np.ndarray
    classes: Groups
    caps: dict[str, Groups]
    dropped: Counter[str] = field(default_factory=Counter)

    @staticmethod
    def join(parts: Sequence["Candidates"]) -> "Candidates":
        def joined(column: tuple) -> Any:
            return Groups.join(column) if isinstance(column[0], Groups) else np.concatenate(column)

        columns = zip(*((p.rows, p.keys, p.preferred, p.classes, *p.caps.values()) for p in parts), strict=True)
        rows, keys, preferred, classes, *caps = map_in_threads(joined, columns)
        dropped = sum((part.dropped for part in parts), Counter[str]())
        return Candidates(rows, keys, preferred, classes, dict(zip(parts[0].caps, caps, strict=True)), dropped)


def cap_limits(rules: Selection) -> dict[str, int]:
    limits = {"tile": rules.max_per_tile, "sequence": rules.max_per_sequence, "cell": rules.max_per_cell}
    return {name: limit for name, limit in limits.items() if limit}


@dataclass(frozen=True)
class CandidateFilter:
    """Drops the photos of a table that are not eligible, and makes candidates of the others."""

    rules: Selection
    eligibility: Eligibility
    seed: int
    class_columns: tuple[str, ...]
    """Their values, joined with '/', are the class. With none, all photos are of one class."""
    wanted: Collection[str] | None
    """The classes to keep; None for all."""

    @property
    def columns(self) -> set[str]:
        return (
            self.eligibility.columns | set(self.class_columns) | ({"lon", "lat"} if self.rules.max_per_cell else set())
        )

    def eligible(self, table: pa.Table) -> Candidates:
        classes = self._classes(table)
        wanted = [self.wanted is None or name in self.wanted for name in classes.labels]
        drop_reasons = [
            (UNTAGGED, classes.codes < 0),
            ("of other classes", ~per_row(wanted, classes.codes, True)),
        ]
        keep, dropped = np.ones(len(table), bool), Counter[str]()
        for reason, rows in (*drop_reasons, *self.eligibility.drop_reasons(table)):
            dropped[reason] += int(np.count_nonzero(rows & keep))
            keep &= ~rows
        return self._candidates(table, classes, np.flatnonzero(keep), dropped)

    def all(self, table: pa.Table) -> Candidates:
        return self._candidates(table, self._classes(table), np.arange(len(table)), Counter())

    def _candidates(self, table: pa.Table, classes: Groups, rows: np.ndarray, dropped: Counter[str]) -> Candidates:
        preferred = np.zeros(len(rows), bool)
        if self.rules.prefer_up_to and "highway" in table.column_names:
            preferred = is_among(table["highway"], self.rules.prefer_highways).take(rows)
        ids = table["image_id"]
        keys = (
            random_keys(ids.take(rows), self.seed)
            if 2 * len(rows) < len(ids)
            else random_keys(ids, self.seed).take(rows)
        )
        caps = {name: self._cap_groups(table, name, rows) for name in cap_limits(self.rules)}
        classes = Groups(classes.labels, classes.codes.take(rows))
        return Candidates(rows.astype(np.int32), keys, preferred, classes, caps, dropped)

    def _classes(self, table: pa.Table) -> Groups:
        if not self.class_columns:
            return Groups(np.array([ANY_CLASS], object), np.zeros(len(table), np.int32))
        values, codes = encode(table[self.class_columns[0]])
        names = values.to_pylist()
        for column in self.class_columns[1:]:
            values, positions = encode(table[column])
            names = [f"{name}/{value}" for name in names for value in values.to_pylist()]
            codes = np.where((codes < 0) | (positions < 0), -1, codes * len(values) + positions)
        if self.rules.active:  # a model needs no tags to choose a photo
            names, codes = [*names, NO_CLASS], np.where(codes < 0, len(names), codes)
        return Groups(np.array(names, object), codes)

    def _cap_groups(self, table: pa.Table, cap: str, rows: np.ndarray) -> Groups:
        if cap == "cell":
            codes, labels = pd.factorize(
                cells(table["lon"].to_numpy()[rows], table["lat"].to_numpy()[rows], self.rules.cell_m)
            )
            return Groups(labels, codes.astype(np.int32))
        values, positions = encode(table["sequence_id" if cap == "sequence" else "tile"])
        return Groups(random_keys(values, 0), positions.take(rows))


def cells(lon: np.ndarray, lat: np.ndarray, side_m: float) -> np.ndarray:
    """A number for each square of a grid that is true to scale at any latitude. NaN without a position."""
    row = np.floor(lat * _METRES_PER_DEGREE / side_m)
    shrink = np.cos(np.radians((row + 0.5) * side_m / _METRES_PER_DEGREE))
    return row * 2**26 + np.floor(lon * _METRES_PER_DEGREE * shrink / side_m)
