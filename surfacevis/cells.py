"""Columns of text from `read_csv` as values. The first cell that is wrong is refused, by its row."""

from pathlib import Path

import pandas as pd

from surfacevis.errors import UserError
from surfacevis.tabular import numbers

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "wahr", "ja"], True)
_BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "falsch", "nein"], False)


def refuse(cells: pd.Series, wrong: pd.Series, path: Path, fault: str) -> None:
    """`fault` follows the column's name and the cell, as in "lat '525' should be in degrees"."""
    if wrong.any():
        raise UserError(f"{path}, row {cells[wrong].index[0]}: {cells.name} {cells[wrong].iloc[0]!r} {fault}.")


def booleans(cells: pd.Series, path: Path, *, default: bool | None = None) -> pd.Series:
    """An empty cell is refused unless there is a `default`."""
    values = cells.str.lower().map(_BOOLEANS | {"": default}).astype("boolean")
    refuse(cells, values.isna(), path, "should be True or False")
    return values.astype(bool)


def whole_numbers(cells: pd.Series, path: Path) -> pd.Series:
    values = numbers(cells, path)
    refuse(cells, values.abs() >= 2**53, path, "is too large")
    refuse(cells, values % 1 > 0, path, "should be a whole number")
    return values.astype("Int64")


def shares(cells: pd.Series, path: Path) -> pd.Series:
    """From fractions or percentages. Rounding may take one a little past 1."""
    percent = cells.str.endswith("%")
    values = numbers(cells.str.removesuffix("%").str.strip(), path) / percent.map({True: 100, False: 1}).astype(float)
    refuse(cells, (values < 0) | (values > 1.001), path, "should be between 0 and 1")
    return values.clip(upper=1)
