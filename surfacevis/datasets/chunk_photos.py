"""The photos of a version or of one of its chunks."""

import pandas as pd

from surfacevis.datasets import tables
from surfacevis.datasets.chunks import Chunks, Origin
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError


def chunk_photos(job: Job) -> pd.DataFrame:
    """A chunk's rows from the selection, or from the ledger. For a labelled set, all its labels."""
    chunk = Chunks(job).get(job.chunk)
    if chunk is None:
        return tables.read(job, "labels")
    if chunk.origin is Origin.DRAWN:
        selection = tables.read(job, "selection")
        return selection[selection["chunk"] == job.chunk]
    return job.ledger.rows("import", "finds", "handout", chunk=job.chunk).drop_duplicates("image_id")


def downloaded(job: Job) -> pd.DataFrame:
    """The downloaded photos of the version or chunk, with their selection rows where there are any."""
    if not tables.table_files(job, "downloads") and tables.table_files(job, "labels"):
        return tables.read(job, "labels")[["image_id", "path", "split"]]
    Chunks(job).named(job.chunk)  # refuses a chunk that the version does not have
    part = tables.table_path(job, "downloads", job.chunk)
    if not (part.exists() if job.chunk else tables.table_files(job, "downloads")):
        chunk = f" --chunk {job.chunk}" if job.chunk else ""
        raise UserError(
            f"{job.reference} has no photos yet. Run: surfacevis run --version {job.version.name}{chunk} --until 5"
        )
    photos = pd.read_parquet(part) if job.chunk else tables.read(job, "downloads")
    photos = photos.loc[photos["path"].fillna("") != "", ["image_id", "path"]].drop_duplicates("image_id")
    if not tables.table_files(job, "selection"):
        return photos
    return photos.merge(tables.read(job, "selection").drop(columns="path", errors="ignore"), "left", on="image_id")


def audited_discards(job: Job) -> pd.DataFrame:
    """The photos that the audited pool's filter discarded, except those restored since."""
    assert job.version.audit
    pool = job.of(job.version.audit.of)
    discards = pool.ledger.rows("discard", chunk=pool.chunk).drop_duplicates("image_id")
    return discards[~discards["image_id"].isin(pool.ledger.rows("restore", columns=["image_id"])["image_id"])]
