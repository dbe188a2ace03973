"""Converting predictions made before classes were renamed or merged to the current names."""

from collections import defaultdict

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction import table

_PROBABILITY = table.probability_column("")
_VALUE = table.value_column("")


def under_current_names(predictions: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """A `predictions` table with the current class names. The probabilities of merged classes are added."""
    if not classes.renamed or predictions.empty:
        return predictions
    rows = table.complete(predictions)
    parts: dict[str, list[str]] = defaultdict(list)
    scored = [column.removeprefix(_PROBABILITY) for column in rows.columns if column.startswith(_PROBABILITY)]
    for name in scored:
        parts[classes.current_name(name)].append(name)
    scale = [name for name in scored if classes.current_name(name) in classes.qualities]
    for column in ("surface_type", "surface_quality"):
        rows[column] = rows[column].replace(classes.renamed)
    rows[table.UNKNOWN_TYPES] = rows[table.UNKNOWN_TYPES].map(
        lambda names: _still_unknown(names.split(), parts, classes), na_action="ignore"
    )
    if table.MISS_RATES in rows:
        rows[table.MISS_RATES] = rows[table.MISS_RATES].map(
            lambda text: rates_under_current_names(text, classes), na_action="ignore"
        )
    rows = _merge_columns(_rescaled(rows, scale, classes), parts, classes)
    if any(len(parts[kind]) > 1 for kind in classes.types):
        _choose_type_again(rows, classes)
    return table.complete(rows).set_axis(predictions.index)


def _still_unknown(unknown: list[str], parts: dict[str, list[str]], classes: Classes) -> str:
    """A predictor knows a merged type if it knew any of its parts."""
    names = dict.fromkeys(map(classes.current_name, unknown))
    return " ".join(name for name in names if set(parts.get(name, [])) <= set(unknown))


def rates_under_current_names(text: str, classes: Classes) -> str:
    """A merged class is missed no more often than the worst of its parts."""
    worst_last = sorted(table.read_miss_rates(text).items(), key=lambda entry: entry[1])
    return table.write_miss_rates({classes.current_name(name): rate for name, rate in worst_last})


def _rescaled(rows: pd.DataFrame, scale: list[str], classes: Classes) -> pd.DataFrame:
    """A quality value is a rank, and merging qualities changes the ranks. `scale` is the predictor's, if known."""
    if not set(classes.renamed.values()) & set(classes.qualities):
        return rows
    values = [column for column in rows.columns if column == "quality_value" or column.startswith(_VALUE)]
    if scale:
        old = np.arange(1, len(scale) + 1)
        shifts = [classes.rank(classes.current_name(name)) for name in scale] - old
        return rows.assign(**{name: rows[name] + np.interp(rows[name], old, shifts) for name in values})
    ranks = table.ranks(rows["surface_quality"], classes)
    is_off = (rows["quality_value"] - ranks).abs() > 0.5
    return rows.assign(
        **{name: rows[name].mask(is_off, ranks if name == "quality_value" else np.nan) for name in values}
    )


def _merge_columns(rows: pd.DataFrame, parts: dict[str, list[str]], classes: Classes) -> pd.DataFrame:
    """Probabilities add up. The value of a merged type is the mean of its parts', weighted by their probabilities."""
    merged = {}
    for new, olds in parts.items():
        shares = rows[list(map(table.probability_column, olds))]
        merged[table.probability_column(new)] = shares.sum(axis=1, min_count=1)
        if olds[1:] and new in classes.types:
            values = rows.reindex(columns=list(map(table.value_column, olds)))
            weights = (shares.fillna(0).to_numpy() + 1e-9) * values.notna()
            merged[table.value_column(new)] = (values * weights).sum(axis=1, min_count=1) / weights.sum(axis=1)
    for old, new in classes.renamed.items():
        if table.value_column(old) in rows:
            merged.setdefault(table.value_column(new), rows[table.value_column(old)])
    former = [column(old) for old in classes.renamed for column in (table.probability_column, table.value_column)]
    return rows.assign(**merged).drop(columns=former, errors="ignore")


def _choose_type_again(rows: pd.DataFrame, classes: Classes) -> None:
    """After a merge, the merged type may be more likely than the type that was predicted before."""
    columns = {table.probability_column(kind): kind for kind in classes.types}
    shares = rows.reindex(columns=list(columns)).rename(columns=columns)
    shares = shares[rows["surface_type"].notna() & shares.notna().any(axis=1)]
    types = shares.idxmax(axis=1)
    values = table.for_types(rows.loc[types.index], types, {kind: table.value_column(kind) for kind in classes.types})
    rows.loc[types.index, "surface_type"] = types
    rows.loc[types.index, "type_probability"] = shares.max(axis=1)
    rows["quality_value"] = values.reindex(rows.index).fillna(rows["quality_value"])
    rows["surface_quality"] = table.nearest_grades(rows["surface_type"], rows["quality_value"], classes)
