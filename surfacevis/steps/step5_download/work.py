import pandas as pd

from surfacevis.annotation.label_table import is_in
from surfacevis.datasets import picks, tables
from surfacevis.datasets.chunk_photos import chunk_photos
from surfacevis.datasets.chunks import Chunks
from surfacevis.datasets.job import Job, SharedFiles
from surfacevis.imagery.photos import PhotoStore
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step0_test_cities import LOST_PHOTOS
from surfacevis.text import count


def run(job: Job) -> Outcome:
    assert job.chunk
    store = PhotoStore(job.workspace)
    downloads = store.download(list(chunk_photos(job)["image_id"]), job.version.image_size)
    frozen = job.ledger.rows("handout", "discard", columns=["image_id"])["image_id"]
    lost = downloads.loc[_is_gone(downloads) & ~is_in(downloads["image_id"], frozen), ["image_id", "reason"]]
    notes = _report_returned(job, store)
    if len(lost) and Chunks(job).is_drawn(job.chunk):
        job.ledger.add(LOST_PHOTOS.kind, job.chunk, lost)
        notes.append(f"Back to step 4, to replace {count(len(lost), 'photo')} if the caps allow.")

    # A replaced photo keeps its row, so that the table shows what happened to it.
    downloads = pd.concat([downloads, _replaced(job).assign(path="")]).drop_duplicates("image_id")
    present = downloads["path"][~_is_gone(downloads)]
    return Outcome(
        kept=len(present),
        dropped=downloads["reason"][_is_gone(downloads)].value_counts().to_dict(),
        notes=notes,
        outputs=[tables.write(job, "downloads", downloads.astype("str").sort_values("image_id"), job.chunk)],
        facts=SharedFiles(file_list=job.list_files(f"photos.{job.chunk}", list(present))),
    )


def _replaced(job: Job) -> pd.DataFrame:
    """The `image_id` and `reason` of this chunk's photos that step 4 replaced because they were unavailable."""
    lost = picks.lost(job).dropna()
    return lost.loc[lost["chunk"] == job.chunk, ["image_id", "reason"]]


def _report_returned(job: Job, store: PhotoStore) -> list[str]:
    """Tell step 4 about replaced photos that are available again, such as a damaged file that was repaired."""
    assert job.chunk
    if not (ids := list(_replaced(job)["image_id"])):
        return []
    found = (store.download if job.force else store.lookup)(ids, job.version.image_size)
    returned = found.loc[~_is_gone(found), ["image_id"]]
    if returned.empty:
        return []
    job.ledger.add(LOST_PHOTOS.kind, job.chunk, returned.assign(reason=picks.CAME_BACK))
    return [f"Back to step 4: {count(len(returned), 'missing photo')} available again."]


def _is_gone(downloads: pd.DataFrame) -> pd.Series:
    return downloads["path"].fillna("") == ""
