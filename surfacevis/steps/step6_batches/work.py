"""Step 6: give people the photos of a chunk that they do not have yet, less those that the filter vetoes."""

import pandas as pd

from surfacevis.annotation.batches import hand_out, write_task_files
from surfacevis.annotation.ledger import Kind, taken_elsewhere
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step5_download.work import chunk_photos


def run(job: Job) -> Outcome:
    assert job.chunk
    photos, drawn = chunk_photos(job)
    paths = pd.read_parquet(tables.table_path(job, "downloads", job.chunk)).set_index("image_id")["path"]
    photos = photos.assign(path=photos["image_id"].map(paths).fillna(""))
    outcome = Outcome(dropped={"that are gone": int((photos["path"] == "").sum())})
    photos = photos[(photos["path"] != "") & ~photos["image_id"].isin(_ids(job, "handout", None))]
    is_discarded = photos["image_id"].isin(_ids(job, "discard", job.chunk))
    new, restored = (
        photos[~is_discarded],
        photos[is_discarded & photos["image_id"].isin(_ids(job, "restore", job.chunk))],
    )

    if len(new) and job.version.filter_sources(job.chunk):
        from surfacevis.datasets.predictions import filter_chunk

        filtered = filter_chunk(job, new)
        outcome.notes += filtered.notes
        if len(filtered.missing):
            command = f"surfacevis import FILE --version {job.version.name}"
            outcome.waiting = (
                f"predictions for {len(filtered.missing):,} photos of {job.version.name}/{job.chunk}: {command}"
            )
            return outcome
        if len(filtered.discards):
            job.ledger.add("discard", job.chunk, filtered.discards)
        new = new[new["image_id"].isin(filtered.kept["image_id"])]

    # Under one lock for all versions, so that two runs at once cannot give out the same photo.
    with job.workspace.lock("handout.all", wait=True):
        outgoing = pd.concat([new, restored])
        taken = set(outgoing["image_id"]) & taken_elsewhere(job.workspace, job.version.name) if len(outgoing) else set()
        outcome.dropped["that another version has"] = len(taken)
        if drawn and (replaceable := taken & set(new["image_id"])):
            job.mark_unavailable(replaceable)
            return outcome  # step 4 replaces them, and this step runs again
        _hand_out(job, outgoing[~outgoing["image_id"].isin(taken)])

    handed_out = _ids(job, "handout", job.chunk)
    if handed_out:
        folder = write_task_files(job.workspace, job.version, job.chunk)
        outcome.outputs += sorted(folder.glob("[!.]*"))  # not the folder: step 7 adds revisions to it
        outcome.notes.append(f"Tasks for Label Studio: {job.workspace.relative(folder)}")
    outcome.kept = len(handed_out)
    outcome.dropped["vetoed by the filter"] = len(_ids(job, "discard", job.chunk) - handed_out)
    return outcome


def _ids(job: Job, kind: Kind, chunk: str | None) -> set[str]:
    return set(job.ledger.rows(kind, chunk=chunk, columns=["image_id"])["image_id"])


def _hand_out(job: Job, photos: pd.DataFrame) -> None:
    assert job.chunk
    if photos.empty:
        return
    held_out = job.facts("step1_tiles").get("held_out")
    if held_out and not job.ledger.stamp("holdout"):
        job.ledger.add("holdout", job.chunk, tiles=held_out)
    recipe = job.version.chunks.get(job.chunk)
    inter_rater = bool(recipe and recipe.inter_rater)
    prelabels = not inter_rater and job.version.kind != "test"
    hand_out(
        job.workspace,
        job.version,
        job.chunk,
        photos,
        annotators=job.annotators,
        inter_rater=inter_rater,
        prelabels=prelabels,
    )
