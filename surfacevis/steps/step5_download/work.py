import pandas as pd

from surfacevis.datasets import tables
from surfacevis.datasets.chunk_photos import chunk_photos
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job, SharedFiles
from surfacevis.imagery.photos import PhotoStore
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step0_test_cities import LOST_PHOTOS


def run(job: Job) -> Outcome:
    assert job.chunk
    downloads = PhotoStore(job.workspace).download(list(chunk_photos(job)["image_id"]), job.version.image_size)
    frozen = job.ledger.rows("handout", "discard", columns=["image_id"])["image_id"]
    lost = downloads.loc[_is_gone(downloads) & ~downloads["image_id"].isin(frozen), ["image_id", "reason"]]
    notes = []
    if len(lost) and Chunks(job).is_drawn(job.chunk):
        job.ledger.add(LOST_PHOTOS.kind, job.chunk, lost)
        notes.append(f"Back to step 4, which replaces {len(lost):,} photos where the caps leave spares.")

    # A photo that was replaced keeps its row, so that the table says what became of it.
    replaced = job.ledger.rows(LOST_PHOTOS.kind, chunk=job.chunk, columns=["image_id", "reason"]).dropna()
    downloads = pd.concat([downloads, replaced.drop(columns="chunk").assign(path="")]).drop_duplicates("image_id")
    present = downloads["path"][~_is_gone(downloads)]
    return Outcome(
        kept=len(present),
        dropped=downloads["reason"][_is_gone(downloads)].value_counts().to_dict(),
        notes=notes,
        outputs=[tables.write(job, "downloads", downloads.astype("str").sort_values("image_id"), job.chunk)],
        facts=SharedFiles(file_list=job.list_files(f"photos.{job.chunk}", list(present))),
    )


def _is_gone(downloads: pd.DataFrame) -> pd.Series:
    return downloads["path"].fillna("") == ""
