"""Pick a few photos of each way, and find out what they show: from people's labels, or else from the model."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.annotation.label_table import is_in
from surfacevis.datasets import learning, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import source_labels
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.columns import TextSet
from surfacevis.sampling.eligibility import Eligibility
from surfacevis.survey import candidates
from surfacevis.survey.photos import area_roads
from surfacevis.survey.request import Request
from surfacevis.survey.survey import survey

_COLUMNS = ["image_id", "sequence_id", "captured_at", "lon", "lat", "way_id", "distance_m"]
_NO_PREDICTION = "with no imported prediction"


def run(job: Job, request: Request) -> Outcome:
    roads, labels, name = area_roads(job, request), source_labels(request.source), request.source.version.name
    rejected = labels.loc[labels["status"] == "unusable", "image_id"]
    labels = labels[learning.is_usable(labels)]
    photos, dropped = _eligible(job, roads["way_id"].to_numpy(), rejected)
    is_labelled = is_in(photos["image_id"], labels["image_id"]).to_numpy()
    counts = photos["way_id"].value_counts().sort_index().rename("photos")

    predictor = request.predictor
    predicted = predictor.known_photos()
    if predicted is not None:
        known = is_labelled | is_in(photos["image_id"], predicted).to_numpy()
        dropped[_NO_PREDICTION] = int((~known).sum())
        photos, is_labelled = photos[known], is_labelled[known]

    def predict(ids: list[str]) -> pd.DataFrame:
        rows = predictor.predict(pd.DataFrame({"image_id": ids}, dtype="str")).dropna(subset="surface_type")
        return rows[~(rows["usable_probability"] < job.settings.classifier.min_usable)]

    shortlist = candidates.shortlist(candidates.place(photos, roads), job.version.seed, is_labelled)
    seen = survey(shortlist, labels, predict, job.settings.classes)
    usable = int(seen["surface_type"].count())
    dropped.update({"not needed": len(photos) - len(seen), "gone or unusable": len(seen) - usable})
    notes = [f"{by_people:,} have people's labels."] if (by_people := seen["by_people"].sum()) else []
    notes += predictor.notes
    if predicted is not None:
        train = f" To map the other photos too: surfacevis classifier train --version {name}"
        notes.append(
            f"Used the predictions of {name}, so nothing was downloaded.{train * bool(dropped[_NO_PREDICTION])}"
        )
    outputs = [tables.write(job, "evidence", seen), tables.write(job, "photo-counts", counts.reset_index())]
    return Outcome(usable, "photos", dropped, notes, outputs)


def _eligible(job: Job, way_ids: np.ndarray, rejected: pd.Series) -> tuple[pd.DataFrame, Counter[str]]:
    rules = Eligibility(job.version.photos, excluded={"that people found unusable": TextSet(rejected)})
    parts, dropped = [], Counter[str]()
    for path in tables.table_files(job, "matches"):
        part = tables.read_part(path, {*_COLUMNS, *rules.columns})
        keep = np.isin(part["way_id"].to_numpy(), way_ids)
        dropped["on ways outside the area"] += int((~keep).sum())
        for reason, rows in rules.objections(part):
            dropped[reason] += int((rows & keep).sum())
            keep &= ~rows
        parts.append(tables.plain(part.select(_COLUMNS).filter(keep)))
    photos = tables.to_pandas(pa.concat_tables(parts, promote_options="permissive"))
    return photos.astype({"way_id": "int64", "captured_at": "float64"}), dropped
