"""A few pictures of each class, with their credit."""

from dataclasses import dataclass

import pandas as pd

from surfacevis.publish.web.page import credit, web_link
from surfacevis.sampling.hashing import random_order

PHOTOS_PER_CLASS = 4
LONGEST_SIDE = 640


@dataclass
class Picture:
    image_id: str
    address: str
    credit: str
    url: str | None


@dataclass
class Section:
    name: str
    note: str
    photos: list[Picture]


def choose(photos: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The `image_id`, `section` and `note` of a few photos of each class, from different sequences.

    Labelled photos are used if the class has any. Otherwise unlabelled photos with that class's OSM tags are used.
    """
    stored = photos[photos["path"].notna()]
    stored = stored.iloc[random_order(stored["image_id"], 0, "gallery")]
    stored = stored.iloc[stored.groupby("sequence_id", dropna=False).cumcount().argsort(kind="stable")]
    waiting, groups = stored[stored["is_open"]], []
    for name in names:
        members, note = stored[stored["label"] == name], ""
        if members.empty:
            members, note = waiting[waiting["osm_class"] == name], "by OSM's tags: not labelled yet"
        groups.append(members[:PHOTOS_PER_CLASS].assign(section=name, note=note))
    groups.append(waiting[waiting["osm_class"].isna()][:PHOTOS_PER_CLASS].assign(section="not labelled yet", note=""))
    return pd.concat(groups)[["image_id", "section", "note"]]


def sections(chosen: pd.DataFrame, addresses: dict[str, str]) -> list[Section]:
    """`chosen` has the columns of `downloads` too. A photo with no address is left out."""
    found: dict[str, Section] = {}
    for photo in chosen[chosen["image_id"].isin(list(addresses))].fillna("").itertuples():
        credited = credit(photo.creator or "Creator unknown", photo.licence)
        picture = Picture(photo.image_id, addresses[photo.image_id], credited, web_link(photo.page_url))
        found.setdefault(photo.section, Section(photo.section, photo.note, [])).photos.append(picture)
    return list(found.values())
