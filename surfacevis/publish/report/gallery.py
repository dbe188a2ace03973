"""A few small pictures of each class, with their credit."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image, ImageOps

from surfacevis.progress import log
from surfacevis.publish.web.page import web_link
from surfacevis.sampling.hashing import random_order

PHOTOS_A_CLASS = 4
THUMBNAIL = (256, 192)


@dataclass
class Thumbnail:
    image_id: str
    jpeg: str
    credit: str
    url: str | None


@dataclass
class Shelf:
    name: str
    note: str
    photos: list[Thumbnail]


def shelves(
    photos: pd.DataFrame, names: list[str], root: Path, look_up: Callable[[list[str]], pd.DataFrame]
) -> list[Shelf]:
    """Labelled photos where a class has any, or else those that OSM gives it. `look_up` gives `downloads` rows."""
    stored = photos[photos["path"].notna()]
    stored = stored.iloc[random_order(stored["image_id"], 0, "gallery")]
    stored = stored.iloc[stored.groupby("sequence_id", dropna=False).cumcount().argsort(kind="stable")]
    waiting = stored[stored["is_open"]]
    groups = {"not labelled yet": ("", waiting[waiting["osm_class"].isna()])}
    for name in names:
        labelled = stored[stored["label"] == name]
        by_osm = "by OSM's tags: not labelled yet", waiting[waiting["osm_class"] == name]
        groups[name] = ("", labelled) if len(labelled) else by_osm
    found = []
    for name in [*names, "not labelled yet"]:
        note, members = groups[name]
        rows = look_up(list(members["image_id"][:PHOTOS_A_CLASS])).fillna("").to_dict("records")
        if thumbnails := [thumbnail for row in rows if row["path"] and (thumbnail := _thumbnail(row, root))]:
            found.append(Shelf(name, note, thumbnails))
    return found


def _thumbnail(download: dict, root: Path) -> Thumbnail | None:
    small = io.BytesIO()
    try:
        with Image.open(root / download["path"]) as picture:
            picture.draft("RGB", THUMBNAIL)
            ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), THUMBNAIL).save(small, "JPEG", quality=65)
    except OSError:
        log.warning("%s cannot be read, and is left out of the gallery.", download["path"])
        return None
    credit = " · ".join(filter(None, (download["creator"] or "Creator unknown", download["licence"])))
    jpeg = base64.b64encode(small.getvalue()).decode()
    return Thumbnail(download["image_id"], jpeg, credit, web_link(download["page_url"]))
