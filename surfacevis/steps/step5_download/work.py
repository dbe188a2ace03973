"""Step 5: download a chunk's photos. Deleted ones are reported to step 4, which replaces them."""

import pandas as pd

from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.imagery.photos import PhotoStore
from surfacevis.runner.stage import Outcome


def run(job: Job) -> Outcome:
    assert job.chunk
    photos, drawn = chunk_photos(job)
    downloads = PhotoStore(job.workspace).download(list(photos["image_id"]), job.version.image_size)
    gone = set(downloads["image_id"][_is_gone(downloads)])

    # A photo that was replaced keeps its row, so that the table says what became of it.
    path = tables.table_path(job, "downloads", job.chunk)
    if path.exists():
        before = pd.read_parquet(path)
        replaced = before[_is_gone(before) & ~before["image_id"].isin(downloads["image_id"])]
        downloads = pd.concat([downloads, replaced]) if len(replaced) else downloads
    tables.write(job, "downloads", downloads.sort_values("image_id"), job.chunk)
    replaceable = (
        gone - set(job.ledger.rows("handout", "discard", columns=["image_id"])["image_id"]) if drawn else set()
    )
    job.mark_unavailable(replaceable)
    present = downloads["path"][~_is_gone(downloads)]
    return Outcome(
        kept=len(present),
        dropped=downloads["reason"][_is_gone(downloads)].value_counts().to_dict(),
        notes=[f"Step 4 replaces {len(replaceable):,} photos, where the caps leave spares."] if replaceable else [],
        outputs=[path],
        facts=job.list_files(f"photos.{job.chunk}", list(present)),
    )


def chunk_photos(job: Job) -> tuple[pd.DataFrame, bool]:
    """The chunk's photos, and whether step 4 draws them."""
    if job.chunk in job.version.chunk_names and not job.ledger.stamp("import", chunk=job.chunk):
        selection = tables.read(job, "selection")
        return selection[selection["chunk"] == job.chunk], True
    if job.ledger.stamp("import", "finds", "handout", chunk=job.chunk):
        return job.ledger.rows("import", "finds", "handout", chunk=job.chunk).drop_duplicates("image_id"), False
    return tables.read(job, "labels"), False


def _is_gone(downloads: pd.DataFrame) -> pd.Series:
    return downloads["path"].fillna("") == ""
