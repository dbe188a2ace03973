"""A version's predictions: importing them, reading them, and filtering a chunk by them."""

from pathlib import Path

import pandas as pd

from surfacevis.config.version import WHOLE
from surfacevis.datasets import learning, tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.extras import has_extra
from surfacevis.prediction import table
from surfacevis.prediction.agreement import Filtered, apply_filter
from surfacevis.prediction.layouts import PREDICTION_COLUMNS, is_prediction_header, read_predictions_file

__all__ = ["PREDICTION_COLUMNS", "Filtered", "filter_chunk", "import_predictions", "is_prediction_header"]


def import_predictions(job: Job, path: Path) -> str:
    """Add a prediction file to the version's ledger, unless that would change nothing. Returns a line to print."""
    rows = read_predictions_file(path, job.settings.classes)
    empty = rows["surface_type"].isna() & rows["surface_quality"].isna()
    rows, before = rows[~empty], imported_predictions(job)
    known, after = (_sorted(table.latest(parts)) for parts in ([before], [before, rows]))
    if known.equals(after):
        return f"{path.name}: {job.version.name} already has these {len(rows):,} predictions."
    job.ledger.add("predictions", job.chunk or WHOLE, rows, file=path.name)
    left_out = f"; left out {empty.sum():,} with an empty prediction" if empty.any() else ""
    return f"{path.name}: imported predictions for {len(rows):,} photos into {job.version.name}{left_out}."


def _sorted(predictions: pd.DataFrame) -> pd.DataFrame:
    return predictions.sort_values("image_id", ignore_index=True)


def imported_predictions(job: Job) -> pd.DataFrame:
    return table.latest([entry.rows() for entry in job.ledger.entries("predictions") if "file" in entry.details])


def read_predictions(job: Job) -> pd.DataFrame:
    """One row a photo; empty if there are none. What the user imported or asked for wins over what a step made."""
    made = [pd.read_parquet(path) for path in tables.table_files(job, "predictions")]
    return table.latest([*made, *(entry.rows() for entry in job.ledger.entries("predictions"))])


def filter_chunk(job: Job, photos: pd.DataFrame) -> Filtered:
    """Keep the photos on which OSM and the model agree, and which look usable."""
    chunk, entries = job.chunk or WHOLE, job.ledger.entries("predictions")
    predictions, notes = table.latest([entry.rows() for entry in entries]), []
    lacking = photos[~photos["image_id"].isin(predictions["image_id"])]
    # A user who brings predictions is waited for, rather than given a mixture of two models.
    user_brings = any("file" in entry.details and entry.chunk in (chunk, WHOLE) for entry in entries)
    if len(lacking) and not user_brings and (has_extra("vision") or not entries):
        require_model(job, f"The filter of {job.version.name}/{chunk}")
        model = learning.train(job, learning.labels_of(job, job.version.filter_sources(chunk)), "filter")
        made, notes = learning.predict(job, model, lacking), model.notes()
        keep_predictions(job, made, chunk)
        predictions = table.latest([made, predictions])
    filtered = apply_filter(photos, predictions, job.settings.classifier.min_usable)
    return filtered._replace(notes=[*notes, *filtered.notes])


def keep_predictions(job: Job, predictions: pd.DataFrame, part: str) -> Path:
    """Add to a part of the `predictions` table."""
    path = tables.table_path(job, "predictions", part)
    earlier = [pd.read_parquet(path)] if path.exists() else []
    return tables.write(job, "predictions", table.latest([*earlier, predictions]), part)


def require_model(job: Job, purpose: str) -> None:
    if not has_extra("vision"):
        chunk = f" --chunk {job.chunk}" if job.chunk else ""
        raise UserError(
            f"{purpose} needs predictions. Either install the model, in the surfacevis checkout: "
            f'pip install ".[vision]"; or bring your own: surfacevis import FILE --version {job.version.name}{chunk}'
        )
