from pathlib import Path

import pandas as pd

from surfacevis.annotation.batches import write_task_files
from surfacevis.annotation.dealing import hand_out
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import Kind, taken_elsewhere
from surfacevis.datasets import learning, tables
from surfacevis.datasets.chunk_photos import chunk_photos
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import Purpose, predictor_for
from surfacevis.prediction.filtering import Filtered, apply_filter
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step0_test_cities import LOST_PHOTOS
from surfacevis.steps.step1_tiles import Tiles
from surfacevis.text import count


def run(job: Job) -> Outcome:
    assert job.chunk
    photos = chunk_photos(job)
    paths = pd.read_parquet(tables.table_path(job, "downloads", job.chunk)).set_index("image_id")["path"]
    photos = photos.assign(path=photos["image_id"].map(paths).fillna(""))
    outcome = Outcome(
        verbs=("handed out", "held back"), dropped={"no longer available": int((photos["path"] == "").sum())}
    )
    photos = photos[(photos["path"] != "") & ~is_in(photos["image_id"], _ids(job, "handout", None))]
    is_discarded = is_in(photos["image_id"], _ids(job, "discard", job.chunk))
    new, restored = (
        photos[~is_discarded],
        photos[is_discarded & is_in(photos["image_id"], _ids(job, "restore", job.chunk))],
    )

    if len(new) and job.version.filter_sources(job.chunk):
        filtered = filter_chunk(job, new)
        outcome.notes += filtered.notes
        if len(filtered.missing):
            command = f"surfacevis import FILE --version {job.version.name}"
            outcome.waiting = (
                f"predictions for {count(len(filtered.missing), 'photo')} of {job.version.name}/{job.chunk}: {command}"
            )
            return outcome
        if len(filtered.discards):
            job.ledger.add("discard", job.chunk, filtered.discards)
        new = new[is_in(new["image_id"], filtered.kept["image_id"])]

    # Under one lock for all versions, so that two runs at once cannot give out the same photo.
    with job.workspace.lock("handout.all", wait=True):
        outgoing = pd.concat([new, restored])
        taken = set(outgoing["image_id"]) & taken_elsewhere(job.workspace, job.version.name) if len(outgoing) else set()
        outcome.dropped["used by another version"] = len(taken)
        if Chunks(job).is_drawn(job.chunk) and (lost := sorted(taken & set(new["image_id"]))):
            job.ledger.add(LOST_PHOTOS.kind, job.chunk, pd.DataFrame({"image_id": lost, "reason": None}, dtype="str"))
            outcome.notes.append(f"Back to step 4, to replace {count(len(lost), 'photo')} if the caps allow.")
            return outcome
        _hand_out_chunk(job, outgoing[~is_in(outgoing["image_id"], taken)])

    Chunks(job).record_size(job.chunk)
    handed_out = _ids(job, "handout", job.chunk)
    if earlier := len(handed_out) - len(outgoing) + len(taken):
        outcome.notes.append(f"People got {earlier:,} of them earlier, and do not get them again.")
    outcome.outputs = task_files(job, job.chunk)
    if outcome.outputs:
        outcome.notes.append(f"Tasks for Label Studio: {job.workspace.relative(outcome.outputs[0].parent)}")
    outcome.kept = len(handed_out)
    outcome.dropped["discarded by the filter"] = len(_ids(job, "discard", job.chunk) - handed_out)
    return outcome


def filter_chunk(job: Job, photos: pd.DataFrame) -> Filtered:
    """Keep the photos on which OSM and the model agree, and which look usable."""
    predictor = predictor_for(job, Purpose.FILTER)
    filtered = apply_filter(photos, predictor.predict(photos), job.settings.classifier.min_usable)
    return filtered._replace(notes=[*predictor.notes, *filtered.notes])


def task_files(job: Job, chunk: str) -> list[Path]:
    """Write the chunk's task files. Returns the files, not their folder, to which step 7 adds revisions."""
    if not job.ledger.stamp("handout", chunk=chunk):
        return []
    return sorted(path for path in write_task_files(job.workspace, job.version, chunk).glob("[!.]*") if path.is_file())


def rewrite_task_files(job: Job) -> Outcome:
    assert job.chunk
    photos = job.ledger.rows("handout", chunk=job.chunk).drop_duplicates("image_id")
    learning.with_paths(job, photos)  # downloads those that are no longer on disk
    return Outcome(len(photos), outputs=task_files(job, job.chunk), is_news=False)


def _ids(job: Job, kind: Kind, chunk: str | None) -> set[str]:
    return set(job.ledger.rows(kind, chunk=chunk, columns=["image_id"])["image_id"])


def _hand_out_chunk(job: Job, photos: pd.DataFrame) -> None:
    assert job.chunk
    if photos.empty:
        return
    held_out = Tiles(job).facts.held_out
    if held_out and not job.ledger.stamp("holdout"):
        job.ledger.add("holdout", job.chunk, tiles=held_out)
    recipe = job.version.chunks.get(job.chunk)
    inter_rater = bool(recipe and recipe.inter_rater)
    prelabels = not inter_rater and job.version.kind != "test"
    hand_out(job.workspace, job.version, job.chunk, photos, inter_rater=inter_rater, prelabels=prelabels)
