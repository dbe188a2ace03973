"""Reading prediction files: the original's six layouts and our own, told apart by their headers."""

from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from surfacevis.annotation.ids import exact_ids
from surfacevis.cells import refuse, shares
from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.prediction import table
from surfacevis.tabular import column_name, numbers, read_csv

# Layouts with one row per photo: the columns that identify the layout, and our name for each column.
_WIDE = [
    (
        {"image_id", "predictor", "surface_type"},
        {name: name for name in table.COLUMNS},
    ),
    (
        {"image_id", "model_prediction"},
        {"image_id": "image_id", "model_prediction": "surface_type", "class_probability": "type_probability"},
    ),
    (
        {"image_file_name", "type_class"},
        {
            "image_file_name": "image_id",
            "type_class": "surface_type",
            "quality_class": "surface_quality",
            "score": "type_probability",
        },
    ),
    (
        {"image_file_name", "predicted_class"},
        {"image_file_name": "image_id", "predicted_class": "surface_type", "class_probability": "type_probability"},
    ),
    (
        {"image", "coarse_prediction"},
        {
            "image": "image_id",
            "coarse_prediction": "surface_type",
            "coarse_probability": "type_probability",
            "fine_prediction": "surface_quality",
        },
    ),
]
_LONG = [{"image", "probability", "level_0"}, {"image", "prediction", "level_0"}]
_NO_GRADE = ("outside", "nan", "none", "na")  # `outside`: the value rounds beyond the type's grades

PREDICTION_COLUMNS = frozenset({"level_1"}.union(*_LONG, *(meanings for _, meanings in _WIDE)))


def is_prediction_header(columns: Collection[str]) -> bool:
    names = set(map(column_name, columns))
    return any(marks <= names for marks in [*_LONG, *(marks for marks, _ in _WIDE)])


def read_predictions_file(path: Path, classes: Classes) -> pd.DataFrame:
    """The file as a `predictions` table. Rows that predict nothing are left out; all others must be valid."""
    cells = read_csv(path, PREDICTION_COLUMNS)
    if not is_prediction_header(cells.columns):
        raise UserError(f"{path} is not a prediction file. It needs at least the columns image_id, model_prediction.")
    meanings = next((meanings for marks, meanings in _WIDE if marks <= set(cells.columns)), None)
    rows = _read_wide(cells, meanings, path, classes) if meanings else _read_long(cells, path, classes)
    rows = table.complete(rows)
    rows["predictor"] = rows["predictor"].fillna(path.name)
    rows["quality_value"] = rows["quality_value"].fillna(table.ranks(rows["surface_quality"], classes))
    rows["surface_quality"] = table.nearest_grades(rows["surface_type"], rows["quality_value"], classes)
    if rows[["surface_type", "surface_quality"]].isna().all(axis=None):
        raise UserError(f"{path} contains no prediction, only a header or empty cells.")
    return rows


def _read_wide(cells: pd.DataFrame, meanings: dict[str, str], path: Path, classes: Classes) -> pd.DataFrame:
    readers: dict[str, Callable[[pd.Series], pd.Series]] = {
        "image_id": lambda column: _ids(column, path),
        "predictor": lambda column: column.where(column != ""),
        table.UNKNOWN_TYPES: lambda column: column.where(column != ""),
        "surface_type": lambda column: _types(column, path, classes),
        "surface_quality": lambda column: _grades(column.str.replace(r".*__", "", regex=True), path, classes),
        "quality_value": lambda column: _values(column, path, classes),
    }
    each_type = [column(kind) for column in (table.probability_column, table.value_column) for kind in classes.types]
    readers |= {table.value_column(kind): readers["quality_value"] for kind in classes.types}
    rows = pd.DataFrame(
        {
            meaning: readers.get(meaning, lambda column: shares(column, path))(cells[name])
            for name, meaning in (meanings | {column_name(name): name for name in each_type}).items()
            if name in cells
        }
    )
    return _drop_duplicates(rows, ["image_id"], path)


def _read_long(cells: pd.DataFrame, path: Path, classes: Classes) -> pd.DataFrame:
    """Read the layout with one row per photo and type (the highest score wins), plus rows for the quality."""
    scores = cells["probability" if "probability" in cells else "prediction"]
    first, second = cells["level_0"], cells.get("level_1", pd.Series("", index=cells.index, name="level_1"))
    alone = first.map(classes.clean_smoothness).isin([*classes.qualities, "outside"])  # a quality model on its own
    rows = pd.DataFrame(
        {
            "image_id": _ids(cells["image"], path),
            "surface_type": _types(first.mask(alone, ""), path, classes),
            "surface_quality": _grades(second.mask(alone, first), path, classes),
            "is_quality": alone | ~second.str.lower().isin(["", "nan"]),
            "score": numbers(scores, path),
        }
    )
    if "level" in cells:
        rows["is_quality"] |= cells["level"].str.lower() == "quality"
    rows = _drop_duplicates(rows, ["image_id", "surface_type", "surface_quality", "is_quality"], path)
    shares(scores[rows.index[~rows["is_quality"]]], path)
    photos = pd.DataFrame(index=pd.Index(rows["image_id"].unique(), name="image_id"))
    # If a type's probability is missing, the second-best type could wrongly be taken as the prediction.
    incomplete = rows.loc[rows["score"].isna() & rows["surface_type"].notna() & ~rows["is_quality"], "image_id"]
    rows = rows[~rows["image_id"].isin(incomplete)]
    rows = rows.dropna(subset="score").sort_values(["score", "surface_type", "surface_quality"], ascending=False)

    types = rows[~rows["is_quality"]].dropna(subset="surface_type")
    best = types.drop_duplicates("image_id").set_index("image_id")
    photos = photos.assign(surface_type=best["surface_type"], type_probability=best["score"])

    grades = rows[rows["is_quality"]]
    winner = photos["surface_type"].reindex(grades["image_id"]).set_axis(grades.index)
    grades = grades[winner.isna() | grades["surface_type"].isna() | (grades["surface_type"] == winner)]
    # Several rows for a photo are the probabilities of its grades; a single row holds the value itself.
    is_value = ~grades["image_id"].duplicated(keep=False) & (scores.name == "prediction")
    values = _values(scores[grades.index[is_value]], path, classes)
    grades = grades.assign(value=values).drop_duplicates("image_id").set_index("image_id")
    photos["surface_type"] = photos["surface_type"].fillna(grades["surface_type"])
    photos = photos.assign(surface_quality=grades["surface_quality"], quality_value=grades["value"])

    each = types.pivot(index="image_id", columns="surface_type", values="score")
    return photos.join(each.rename(columns=table.probability_column)).reset_index()


def _ids(cells: pd.Series, path: Path) -> pd.Series:
    """From an id, a file name, a path, or an id that was written as a float."""
    return exact_ids(cells.str.replace(r"(?i)^.*[/\\]|\.(jpe?g|png|webp)$", "", regex=True), path)


def _names(cells: pd.Series, path: Path, clean: Callable[[str], str | None], valid: list[str]) -> pd.Series:
    names = cells.map({cell: clean(cell) or cell for cell in cells.unique()}).astype("str")
    refuse(cells, ~names.isin([*valid, *_NO_GRADE, ""]), path, f"is not one of {', '.join(valid)}")
    return names.where(names.isin(valid))


def _types(cells: pd.Series, path: Path, classes: Classes) -> pd.Series:
    return _names(cells, path, classes.clean_surface, list(classes.types))


def _grades(cells: pd.Series, path: Path, classes: Classes) -> pd.Series:
    return _names(cells, path, classes.clean_smoothness, classes.qualities)


def _values(cells: pd.Series, path: Path, classes: Classes) -> pd.Series:
    values, worst = numbers(cells, path), len(classes.qualities)
    refuse(cells, (values < -worst) | (values > 3 * worst), path, f"should be a quality value, near 1 to {worst}")
    return values


def _drop_duplicates(rows: pd.DataFrame, key: list[str], path: Path) -> pd.DataFrame:
    rows = rows.drop_duplicates()
    problem = "is predicted differently in an earlier row. Keep one of the two"
    refuse(rows["image_id"], rows.duplicated(key), path, problem)
    return rows
