"""Shared by steps 0 and 4: the photos that must stay selected or be excluded, and the resulting selection table."""

import pandas as pd
import pyarrow as pa

from surfacevis.annotation.ledger import FROZEN, taken_elsewhere
from surfacevis.config.version import AUDIT, REVIEWS
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.sampling.columns import TextSet, with_columns
from surfacevis.sampling.selection import ALREADY_KEPT

CAME_BACK = "came back"  # as the `reason` in a later `lost` entry of the ledger, it cancels the earlier one
_TEXT = ["image_id", "sequence_id", "creator_id", "tile", "highway", "surface", "smoothness", "chunk", "split"]
_TYPES = dict.fromkeys(_TEXT, "str") | {"captured_at": "Int64", "way_id": "Int64", "is_pano": "boolean"}
_TYPES |= dict.fromkeys(["compass_angle", "lon", "lat", "distance_m"], "float64")
_ORDER = ["image_id", "sequence_id", "captured_at", "compass_angle", "is_pano", "creator_id", "lon", "lat", "tile"]
_ORDER += ["way_id", "highway", "surface", "smoothness"]
_LAST = ["distance_m", "chunk", "split"]


def conform(photos: pd.DataFrame, *extra: str) -> pd.DataFrame:
    """Give rows from any source the columns, column order and types of the `selection` table."""
    extra += tuple(sorted(name for name in photos.columns if name.startswith("cycleway")))
    return with_columns(photos, {name: _TYPES.get(name, "str") for name in (*_ORDER, *extra, *_LAST)})


def frozen(job: Job, *extra: str) -> pd.DataFrame:
    """The photos that went to people, were discarded or were imported. They stay selected, in their chunk."""
    rows = job.ledger.rows(*FROZEN)
    return conform(rows[~rows["chunk"].isin([AUDIT, *REVIEWS.values()])].drop_duplicates("image_id"), *extra)


def lost(job: Job) -> pd.DataFrame:
    """The `image_id`, `reason` and `chunk` of selected photos that could not be downloaded, and are still missing.

    A photo that another version took has no `reason`.
    """
    rows = job.ledger.rows("lost", columns=["image_id", "reason"]).drop_duplicates("image_id", keep="last")
    return rows[~rows["reason"].isin([CAME_BACK])]


def excluded(job: Job, frozen: pd.DataFrame) -> dict[str, TextSet]:
    return {
        ALREADY_KEPT: TextSet(frozen["image_id"]),
        "used by another version": TextSet(taken_elsewhere(job.workspace, job.version.name)),
        "no longer available": TextSet(lost(job)["image_id"]),
    }


def to_arrow(photos: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(photos, preserve_index=False)


def unite(frozen: pd.DataFrame, picks: list[pa.Table]) -> pd.DataFrame:
    """The frozen photos and the new picks as one table, sorted by id. New picks have no chunk yet."""
    new = [tables.to_pandas(pa.concat_tables(picks, promote_options="permissive"))] if picks else []
    extra = ["city"] if "city" in frozen else []
    photos = pd.concat([frozen, *(conform(table.assign(chunk=None), *extra) for table in new)], ignore_index=True)
    return conform(photos, *extra).sort_values("image_id", ignore_index=True)
