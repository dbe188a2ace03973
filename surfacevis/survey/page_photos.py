"""The survey page's photos: links to local files, or a few blurred and embedded pictures for a shared page.

`featured` are the ids of the photos that illustrate the worst streets.
"""

import os
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from surfacevis.datasets.job import Job
from surfacevis.datasets.page_pictures import embed_pictures
from surfacevis.imagery.photos import PhotoStore
from surfacevis.progress import log
from surfacevis.publish.web.page import credit, web_link
from surfacevis.text import count

PHOTOS_PER_SEGMENT = 8
SHARED_SIZE = 1024
_SHOWN_BY_BROWSERS = (".jpg", ".jpeg", ".png", ".webp")
_CAPTION_COLUMNS = ["segment_id", "date", "source", "surface_type", "surface_quality", "outdated"]


def linked(job: Job, photos: pd.DataFrame, featured: pd.Series, page: Path) -> pd.DataFrame:
    """The photos, grouped by segment, with URLs relative to `page` for the stored picture and its original."""
    photos = _choose(photos, featured, PHOTOS_PER_SEGMENT)
    imagery = job.settings.imagery
    picture = _relative_urls(photos["file"], job.workspace.root, page)
    listed = photos[["image_id", *_CAPTION_COLUMNS]].join(_service_pages(job, photos))
    if imagery.path:
        name, seconds = photos["source_file"].astype("str"), photos["source_seconds"].astype(float)
        original = _relative_urls(name, job.workspace.path(imagery.path), page)
        picture = picture.fillna(original.where(name.str.lower().str.endswith(_SHOWN_BY_BROWSERS)))
        is_frame = seconds.notna()
        start = seconds.map("#t={:.1f}".format).astype("str").where(is_frame, "")
        clock = seconds.map(_minutes_and_seconds, na_action="ignore").astype("str").where(is_frame, "")
        listed["original"] = listed["original"].fillna(original + start)
        listed["original_name"] = listed["original_name"].fillna(name + clock)
    from_service = photos.loc[photos["file"].notna() & photos["page_url"].notna(), "image_id"]
    credits = _credits(PhotoStore(job.workspace).lookup(from_service, job.version.image_size))
    return listed.assign(picture=picture, credit=photos["image_id"].map(credits))


def shared(job: Job, photos: pd.DataFrame, featured: pd.Series) -> pd.DataFrame:
    """The `featured` embedded, and for other segments a link to one public photo. No path or file name is given."""
    photos = _choose(photos[photos["page_url"].notna() | photos["image_id"].isin(featured)], featured, 1)
    store = PhotoStore(job.workspace)
    gone = store.recheck(featured)  # never share our copy of a photo that its owner has deleted or edited
    downloads = store.download([photo for photo in featured if photo not in gone], job.version.image_size)
    if missing := len(featured) - int((downloads["path"] != "").sum()):
        log.warning("The shared page lacks %s that the source no longer has.", count(missing, "photo"))
    pictures, credits = embed_pictures(job.workspace, downloads, SHARED_SIZE), _credits(downloads)
    ids = photos["image_id"]
    listed = photos[["image_id", *_CAPTION_COLUMNS]].join(_service_pages(job, photos))
    return listed.assign(picture=ids.map(pictures), credit=ids.map(credits))


def _choose(photos: pd.DataFrame, featured: pd.Series, limit: int) -> pd.DataFrame:
    """Up to `limit` photos per segment: featured first, then current before outdated, labelled first, newest first.

    One outdated photo is always included, to show the earlier state.
    """
    table = pd.DataFrame(photos.drop(columns="geometry"))
    table = table.assign(is_other=~table["image_id"].isin(featured), by_model=table["source"] != "people")
    order = {"segment_id": True, "is_other": True, "outdated": True, "by_model": True, "date": False, "along_m": True}
    table = table.sort_values(list(order), ascending=list(order.values()), ignore_index=True)
    is_before = table["outdated"] & ~table.duplicated(["segment_id", "outdated"])
    turn = table.groupby("segment_id").cumcount()
    turn = turn.mask(is_before, turn.clip(upper=0.5))
    return table[turn.groupby(table["segment_id"]).rank(method="first") <= limit].reset_index(drop=True)


def _credits(downloads: pd.DataFrame) -> dict[str, str]:
    return {row.image_id: credit(row.creator, row.licence) for row in downloads.itertuples()}


def _service_pages(job: Job, photos: pd.DataFrame) -> pd.DataFrame:
    urls = photos["page_url"].map(web_link, na_action="ignore").astype("str")
    names = pd.Series(f"Open in {job.settings.imagery.source.title()}", photos.index, dtype="str")
    return pd.DataFrame({"original": urls, "original_name": names.where(urls.notna())})


def _relative_urls(files: pd.Series, folder: Path, page: Path) -> pd.Series:
    """URLs are relative, so that the workspace can be moved or opened from a network drive."""
    try:
        start = quote(os.fsencode(Path(os.path.relpath(folder.resolve(), page.parent.resolve())).as_posix()))
    except ValueError:  # on another drive
        start = folder.resolve().as_uri()
    return files.map(lambda file: f"{start}/{quote(os.fsencode(file))}", na_action="ignore").astype("str")


def _minutes_and_seconds(seconds: float) -> str:
    return f" at {seconds // 60:.0f}:{int(seconds % 60):02}"
