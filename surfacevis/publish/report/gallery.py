"""A few pictures of each class, with their credit."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from surfacevis.errors import UserError
from surfacevis.progress import log
from surfacevis.publish.web.page import credit, embedded_picture, web_link
from surfacevis.sampling.hashing import random_order

PHOTOS_A_CLASS = 4
LONGEST_SIDE = 640

LookUp = Callable[[list[str]], pd.DataFrame]
"""From ids to their `downloads` rows."""
ReadShared = Callable[[str, str], bytes]
"""From a stored photo's id and path to a JPEG that others may see."""


@dataclass
class Picture:
    image_id: str
    address: str
    credit: str
    url: str | None


@dataclass
class Shelf:
    name: str
    note: str
    photos: list[Picture]


def shelves(photos: pd.DataFrame, names: list[str], look_up: LookUp, read: ReadShared) -> list[Shelf]:
    """Labelled photos where a class has any, or else those that OSM gives it."""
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
        if pictures := [picture for row in rows if row["path"] and (picture := _picture(row, read))]:
            found.append(Shelf(name, note, pictures))
    return found


def _picture(download: dict, read: ReadShared) -> Picture | None:
    try:
        address = embedded_picture(read(download["image_id"], download["path"]), LONGEST_SIDE)
    except (UserError, OSError) as error:
        log.warning("%s is left out of the gallery: %s", download["path"], error)
        return None
    credited = credit(download["creator"] or "Creator unknown", download["licence"])
    return Picture(download["image_id"], address, credited, web_link(download["page_url"]))
