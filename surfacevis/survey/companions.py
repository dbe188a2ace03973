"""Evidence from the two other models: potholes and cracks in photos, and paved or unpaved from above."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from surfacevis.annotation.ids import exact_ids
from surfacevis.cells import booleans, refuse, shares, whole_numbers
from surfacevis.config.classes import Classes
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictions import PredictionCache
from surfacevis.errors import UserError
from surfacevis.prediction.potholes import photo_ids
from surfacevis.survey.estimates import UNCLEAR
from surfacevis.survey.ways import PAVED, RESULT_COLUMNS, UNPAVED
from surfacevis.tabular import read_csv

if TYPE_CHECKING:
    from surfacevis.vision.potholes.model import Model

MAX_HIDDEN = 0.8
MIN_CONFIDENCE = 0.7


def load_pothole_model(job: Job, path: Path) -> "Model":
    from surfacevis.vision.potholes.model import load

    return load(path, job.settings.classifier.device)


def detect_damage(job: Job, path: Path, ids: list[str]) -> pd.DataFrame:
    """Whether each photo shows a `pothole` and a `crack`. NA is no answer. A model sees each photo only once."""
    from surfacevis.vision.pictures import read_each, read_rgb
    from surfacevis.vision.potholes.model import detect

    model, columns = load_pothole_model(job, path), ["score", "crack_score"]

    def score(photos: pd.DataFrame) -> pd.DataFrame:
        id_of, rows = dict(zip(map(job.workspace.path, photos["path"]), photos["image_id"], strict=True)), {}
        for file, picture in read_each(list(id_of), read_rgb, []):
            found = detect(model, picture)
            rows[id_of[file]] = (found.score, found.crack_score) if found.is_familiar else (None, None)
        return pd.DataFrame(rows.values(), pd.Index(rows, "str", name="image_id"), columns, float).reset_index()

    rows = PredictionCache(job, path, score).predict(pd.DataFrame({"image_id": ids}, dtype="str"))
    scores = rows.set_index("image_id").reindex(columns=columns).astype("Float64")
    return scores.set_axis(["pothole", "crack"], axis="columns") >= 0.5


def read_damage(path: Path) -> pd.DataFrame:
    """The same from the table of `potholes predict`, by the name that it gives each photo."""
    table = _read(path, ["image_id", "pothole"], "potholes predict", ["crack"])
    answers = {
        name: booleans(table[name], path, default=False).astype("boolean").mask(table[name] == "")
        for name in ("pothole", "crack")
    }
    return pd.DataFrame(answers).groupby(exact_ids(table["image_id"], path)).max()


def by_photo_id(damage: pd.DataFrame, image_ids: pd.Series) -> pd.DataFrame:
    return damage.groupby(photo_ids(pd.Series(damage.index, dtype="str"), image_ids)).max()


def count_damage(table: pd.DataFrame, photos: pd.DataFrame, damage: pd.DataFrame, by: str) -> pd.DataFrame:
    """Adds how many photos of each way or segment were checked, and the number and share that show damage."""
    seen = photos[["image_id", by]].join(damage, on="image_id", how="inner").sort_values("image_id")
    groups, keys = seen.groupby(by), table[by]
    columns = {"pothole_checked": keys.map(groups["pothole"].count()).fillna(0).astype(int)}
    for name in ["pothole", "crack"] if damage["crack"].notna().any() else ["pothole"]:
        columns[f"{name}_photos"] = keys.map(groups[name].sum()).fillna(0).astype(int)
        columns[f"{name}_share"] = keys.map(groups[name].mean().astype(float)).round(3)
    with_pothole = seen[seen["pothole"].fillna(False)].groupby(by)["image_id"].agg(" ".join)
    return table.assign(**columns, pothole_ids=keys.map(with_pothole.to_dict()).astype("str"))


def read_overhead(path: Path, classes: Classes) -> pd.DataFrame:
    """The `RESULT_COLUMNS` columns by way. A way that is mostly hidden from above, or a toss-up, has no type."""
    optional = ["paved_probability", "material", "hidden_share"]
    table = _read(path, ["way_id", "paved"], "overhead predict", optional)
    way_ids, paved = whole_numbers(table["way_id"], path), booleans(table["paved"], path)
    chance, hidden = (shares(table[name], path) for name in ("paved_probability", "hidden_share"))
    refuse(table["way_id"], way_ids.isna(), path, "is missing")
    refuse(table["way_id"], way_ids.duplicated() & ~table.duplicated(), path, "has two different rows. Keep one")
    material = table["material"].map({tag: classes.clean_surface(tag) for tag in table["material"].unique()})
    fits = material.isin(classes.types) & ((material != UNPAVED) == paved)
    confidence = chance.where(paved, 1 - chance).round(3)
    kind = material.astype("str").where(fits, paved.map({True: PAVED, False: UNPAVED}))
    answers = pd.DataFrame({"surface_type": kind.mask((confidence < MIN_CONFIDENCE) | (hidden > MAX_HIDDEN))})
    answers = answers.assign(surface_quality=None, confidence=confidence, source="overhead")
    return answers.set_axis(way_ids.astype(int))[lambda rows: ~rows.index.duplicated()]


def fill_from_above(ways: pd.DataFrame, overhead: pd.DataFrame) -> pd.DataFrame:
    """Answers the ways, or segments, that photos do not cover. Where photos cover one and disagree, it stays open."""
    above = overhead.reindex(ways["way_id"]).set_axis(ways.index)
    filled = ways["why_not"].notna() & (ways["why_not"] != UNCLEAR) & above["surface_type"].notna()
    return ways.assign(
        why_not=ways["why_not"].mask(filled), **{name: ways[name].mask(filled, above[name]) for name in RESULT_COLUMNS}
    ).astype({"surface_quality": "str"})


def _read(path: Path, needed: list[str], command: str, optional: list[str] | None = None) -> pd.DataFrame:
    """Every cell as text."""
    import pyogrio

    columns = [*needed, *(optional or [])]
    try:
        if path.suffix.lower() == ".parquet":
            table = pd.read_parquet(path)
        elif path.suffix.lower() in (".gpkg", ".geojson"):
            table = pyogrio.read_dataframe(path, read_geometry=False)
        else:
            table = read_csv(path, columns)
    except (pa.ArrowException, pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        raise UserError(f"{path} cannot be read as a table. Make it again with: surfacevis {command}") from None
    if lacking := [name for name in needed if name not in table]:
        raise UserError(f"{path} has no column '{lacking[0]}'. Give the table that `surfacevis {command}` writes.")
    return table.reindex(columns=columns).astype("str").fillna("")
