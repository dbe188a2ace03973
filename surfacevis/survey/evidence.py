"""The evidence step: choose photos on each segment, and get their labels or else the model's predictions."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.annotation.label_table import is_in
from surfacevis.datasets import learning, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import source_labels
from surfacevis.datasets.predictors import ModelFile
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.imagery.sources import open_source
from surfacevis.prediction.table import LEARNT_FROM
from surfacevis.roads.track import tracks
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.columns import TextSet
from surfacevis.sampling.eligibility import Eligibility
from surfacevis.survey.photo_choice import choose_and_predict
from surfacevis.survey.photos import area_roads
from surfacevis.survey.request import Request
from surfacevis.survey.segments import cut_segments
from surfacevis.survey.steps import EvidenceFacts
from surfacevis.survey.visits import count_photos, place_visits
from surfacevis.text import count

_COLUMNS = [*tracks.COLUMNS, "lon", "lat", "way_id", "way_probability"]
_FOR_THE_MODEL = ["image_id", "way_id", "sequence_id", "lon", "lat"]
_NO_PREDICTION = "with no imported prediction"


def run(job: Job, request: Request) -> Outcome:
    if isinstance(request.predictor, ModelFile):
        _ = request.predictor.model  # loading refuses a pothole model, whose cached scores would look like predictions
    segments, labels = cut_segments(area_roads(job, request), request.segment_m), source_labels(request.source)
    rejected = labels.loc[labels["status"] == "unusable", "image_id"]
    labels = labels[learning.is_usable(labels) & labels["surface_type"].isin(job.settings.classes.types)]
    photos, dropped = _eligible(job, segments.roads["way_id"].to_numpy(), rejected)
    photos = place_visits(photos, segments)
    counts, predicted = count_photos(photos), request.predictor.known_photos()
    if predicted is not None:
        known = is_in(photos["image_id"], pd.concat([labels["image_id"], predicted]))
        dropped[_NO_PREDICTION] = int((~known).sum())
        photos = photos if known.all() else place_visits(photos[known], segments)  # the spacing has changed

    learnt_from: set[str] = set()

    def predict(wanted: pd.DataFrame) -> pd.DataFrame:
        tags = segments.roads[["way_id", "surface", "smoothness"]]
        rows = request.predictor.predict(wanted[_FOR_THE_MODEL].merge(pd.DataFrame(tags), "left"))
        learnt_from.update(rows[LEARNT_FROM].dropna().unique() if LEARNT_FROM in rows else [])
        return rows[~(rows["usable_probability"] < job.settings.classifier.min_usable)]

    is_local = predicted is not None or not open_source(job.workspace).is_remote
    seen = choose_and_predict(
        photos, labels, predict, segments, job.settings.classes, is_local=is_local, compare=request.compare
    )
    usable = int(seen["surface_type"].count())
    dropped.update({"not needed": len(photos) - len(seen), "gone or unusable": len(seen) - usable})
    notes = [*_label_notes(seen, len(labels)), *request.predictor.notes]
    if predicted is not None:
        name = request.source.version.name
        train = f" To map the other photos too: surfacevis classifier train --version {name}"
        notes.append(
            f"Used the predictions of {name}, so nothing was downloaded.{train * bool(dropped[_NO_PREDICTION])}"
        )
    outputs = [tables.write(job, "evidence", seen), tables.write(job, "photo-counts", counts)]
    facts = EvidenceFacts(learnt_from="; ".join(sorted(learnt_from)) or None)
    return Outcome(usable, "photos", dropped, notes, outputs, facts=facts)


def _label_notes(seen: pd.DataFrame, labels: int) -> list[str]:
    labelled = seen[seen["is_labelled"]]
    outdated = int(labelled["coverage"].isna().sum())
    notes = {
        "Found {} on the roads.": len(labelled),
        "Ignored {} where there is a newer survey.": outdated,
        "Ignored {} whose photo is deleted, or is not on a road in the area.": labels - len(labelled),
    }
    return [note.format(count(number, "label")) for note, number in notes.items() if number]


def _eligible(job: Job, way_ids: np.ndarray, rejected: pd.Series) -> tuple[pd.DataFrame, Counter[str]]:
    excluded = {
        "that people found unusable": rejected,
        "withdrawn": pd.Series(list(withdrawn_ids(job.workspace)), dtype="str"),
    }
    rules = Eligibility(job.version.photos, excluded={reason: TextSet(ids) for reason, ids in excluded.items()})
    parts, dropped = [], Counter[str]()
    for path in tables.table_files(job, "matches"):
        part = tables.read_part(path, {*_COLUMNS, *rules.columns})
        keep = np.isin(part["way_id"].to_numpy(), way_ids)
        dropped["on ways outside the area"] += int((~keep).sum())
        for reason, rows in rules.drop_reasons(part):
            dropped[reason] += int((rows & keep).sum())
            keep &= ~rows
        parts.append(tables.plain(tables.only(part, set(_COLUMNS)).filter(keep)))
    photos = tables.to_pandas(pa.concat_tables(parts, promote_options="permissive"))
    types = {"way_id": "int64", "captured_at": "float64", "source_file": "str", "source_seconds": "float64"}
    return photos.reindex(columns=_COLUMNS).astype(types), dropped
