"""The `labels` table: each photo's label and metadata."""

from collections.abc import Iterable
from functools import cache
from operator import add
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.exports import EXPORTED_LABEL
from surfacevis.annotation.folders import Layout, photo_name
from surfacevis.annotation.ledger import Ledger, joined_rows
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.voting import plurality
from surfacevis.config.version import REVIEWS
from surfacevis.sampling.columns import with_columns

VERDICT = ["surface_type", "surface_quality", "unusable", "status", "why", "who", "at", "round", "chunk", "version"]
VERDICT += ["roadtype", "rails"]
FACTS = {
    "split": "str",
    "imported": "boolean",
    "sequence_id": "str",
    "lon": "float64",
    "lat": "float64",
    "tile": "str",
    "captured_at": "Int64",
    "creator_id": "str",
    "creator": "str",
    "licence": "str",
    "page_url": "str",
    "city": "str",
    "osm_surface": "str",
    "osm_smoothness": "str",
    "path": "str",
}
_TYPES = dict.fromkeys(["image_id", *VERDICT], "str") | FACTS
_OSM = {"surface": "osm_surface", "smoothness": "osm_smoothness"}


def typed(table: pd.DataFrame) -> pd.DataFrame:
    """Exactly the table's columns, with the same types whether it is empty or not."""
    return with_columns(table, _TYPES)


def verdicts(rounds: Rounds, version: str) -> pd.DataFrame:
    """`status` is `labelled`, `unusable`, `revising` (people will look again) or `unresolved` (they will not)."""
    in_work = rounds.holders.keys() | {photo for photo, _ in rounds.to_look_at_again()}
    account, rows = cache(rounds.names.account), []
    for photo, ((surface, smoothness, unusable, why), deciding, votes) in rounds.labels.items():
        if unusable == REVISE:
            status = "revising" if photo in in_work else "unresolved"
        else:
            status = "unusable" if unusable else "labelled"
        if len(votes) == 1 and not unusable:  # most photos, quickly
            (vote,) = votes
            who, at, roadtype, rails = (
                account(vote.annotator),
                vote.updated_at,
                vote.roadtype or None,
                vote.rails or None,
            )
        else:
            who, at = ", ".join(sorted(account(vote.annotator) for vote in votes)), max(one.updated_at for one in votes)
            usable = [] if unusable else [vote for vote in votes if not vote.nostreet]
            roadtype, rails = plurality(vote.roadtype for vote in usable), plurality(vote.rails for vote in usable)
        at = at or deciding.entry.details["at"]
        chunk = deciding.chunk or rounds.of_photo[photo][0].chunk or deciding.name
        rows.append(
            (photo, surface, smoothness, unusable, status, why, who, at, deciding.name, chunk, version, roadtype, rails)
        )
    columns = zip(["image_id", *VERDICT], zip(*rows, strict=True), strict=False)
    return typed(pa.table({name: pa.array(values, pa.large_string()) for name, values in columns}).to_pandas())


def photo_facts(ledger: Ledger, image_ids: pd.Series) -> pd.DataFrame:
    """What the ledger knows about these photos, from hand-outs, imported chunks and imported tables."""
    # In reviews and search results, the pre-label does not come from OSM.
    not_osm = {*REVIEWS.values(), *ledger.chunks("finds")}
    parts = [
        rows.rename(columns={} if entry.chunk in not_osm else _OSM).assign(imported=entry.kind == "import")
        for entry, rows in joined_rows(ledger.entries("handout", "import"))
    ]
    parts += [rows.rename(columns=_OSM) for rows in imported_rows(ledger, image_ids)]
    types = {"image_id": "str"} | FACTS
    return pd.concat([with_columns(part, types) for part in parts or [pd.DataFrame()]], ignore_index=True)


def imported_rows(ledger: Ledger, image_ids: pd.Series) -> list[pd.DataFrame]:
    """These photos' rows in each table that was imported."""
    names = filter(ledger.table, ("selection", "matches", "images")) if len(image_ids) else ()
    return [ledger.entries("table", chunk=name)[-1].rows(photos=image_ids.tolist()) for name in names]


def unite(labels: list[pd.DataFrame], facts: pd.DataFrame, default_split: str) -> pd.DataFrame:
    """A later label overrides an earlier one. Facts about a photo come from the first that has them."""
    stacked = pd.concat(labels, ignore_index=True)
    known = pd.concat([stacked[["image_id", *FACTS]], facts], ignore_index=True)
    latest = stacked.drop_duplicates("image_id", keep="last")[["image_id", *VERDICT]]
    united = latest.join(known.groupby("image_id", sort=False)[list(FACTS)].first(), on="image_id")
    tested = is_in(united["image_id"], known.loc[known["split"] == "test", "image_id"])
    united["split"] = united["split"].fillna(default_split).mask(tested, "test")
    united["imported"] = united["imported"].fillna(False)
    return typed(united)


def with_exported_label(labels: pd.DataFrame) -> pd.DataFrame:
    """Add a copy of each label, so that step 7 can tell which rows the user has edited."""
    label = (labels["surface_type"] + "/" + labels["surface_quality"]).fillna(labels["unusable"])
    # The brackets keep a spreadsheet from taking a class such as 1/2 for a date.
    return labels.assign(**{EXPORTED_LABEL: "[" + label + "]"})


def is_in(ids: pd.Series, others: Iterable[str]) -> pd.Series:
    """`isin`, which pandas does slowly for long columns of Arrow text."""
    values = pd.Series(others if isinstance(others, pd.Series) else list(others), dtype="str")
    found = pc.is_in(pa.array(ids.astype("str"), pa.large_string()), pa.array(values, pa.large_string()))
    return pd.Series(found.to_numpy(zero_copy_only=False), ids.index)


def class_names(labels: pd.DataFrame) -> pd.Series:
    """`type/quality`, and nothing for a photo that has no class."""
    return labels["surface_type"] + "/" + labels["surface_quality"]


def class_layout(root: Path, labels: pd.DataFrame) -> Layout:
    """Where each stored photo goes in `annotated/`. `root` is the workspace's."""
    shown = labels[labels["path"].notna()]
    folders = (class_names(shown).fillna(shown["unusable"]) + "/").tolist()
    names = map(add, folders, map(photo_name, shown["image_id"].tolist()))
    return dict(zip(names, (f"{root}/" + shown["path"]).tolist(), strict=True))
