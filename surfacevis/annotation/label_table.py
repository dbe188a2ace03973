"""The `labels` table: each photo's verdict, with what is known about the photo."""

from pathlib import Path

import pandas as pd

from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.exports import EXPORTED_LABEL
from surfacevis.annotation.folders import Layout, photo_name
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.voting import plurality
from surfacevis.config.version import REVIEWS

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
    return table.reindex(columns=list(_TYPES)).astype(_TYPES).reset_index(drop=True)


def verdicts(rounds: Rounds, version: str) -> pd.DataFrame:
    """`status` is `labelled`, `unusable`, `revising` (people will look again) or `unresolved` (they will not)."""
    in_work = rounds.holders.keys() | {photo for photo, _ in rounds.to_look_at_again()}
    rows = []
    for photo, (verdict, deciding, votes) in rounds.labels.items():
        if verdict.unusable == REVISE:
            status = "revising" if photo in in_work else "unresolved"
        else:
            status = "unusable" if verdict.unusable else "labelled"
        who = ", ".join(sorted(rounds.names.account(answer.annotator) for answer in votes))
        at = max(answer.updated_at for answer in votes) or deciding.entry.details["at"]
        chunk = deciding.chunk or rounds.of_photo[photo][0].chunk or deciding.name
        usable = [] if verdict.unusable else [answer for answer in votes if not answer.nostreet]
        extras = plurality([answer.roadtype for answer in usable]), plurality([answer.rails for answer in usable])
        rows.append((photo, *verdict[:3], status, verdict.why, who, at, deciding.name, chunk, version, *extras))
    return typed(pd.DataFrame(rows, columns=["image_id", *VERDICT]))


def photo_facts(ledger: Ledger, image_ids: pd.Series) -> pd.DataFrame:
    """What the ledger knows about these photos, from hand-outs, imported chunks and imported tables."""
    # The pre-label of a review or of a find is not OpenStreetMap's.
    not_osm = {*REVIEWS.values(), *ledger.chunks("finds")}
    parts = [
        entry.rows().rename(columns={} if entry.chunk in not_osm else _OSM).assign(imported=entry.kind == "import")
        for entry in ledger.entries("handout", "import")
    ]
    parts += [rows.rename(columns=_OSM) for rows in imported_rows(ledger, image_ids)]
    return pd.concat([typed(part) for part in parts or [pd.DataFrame()]], ignore_index=True)


def imported_rows(ledger: Ledger, image_ids: pd.Series) -> list[pd.DataFrame]:
    """These photos' rows in each table that was imported."""
    names = filter(ledger.table, ("selection", "matches", "images")) if len(image_ids) else ()
    return [ledger.entries("table", chunk=name)[-1].rows(photos=image_ids.tolist()) for name in names]


def unite(labels: list[pd.DataFrame], facts: pd.DataFrame, default_split: str) -> pd.DataFrame:
    """A later label overrides an earlier one. Facts about a photo come from the first that has them."""
    stacked = pd.concat(labels, ignore_index=True)
    known = pd.concat([stacked, facts], ignore_index=True)
    latest = stacked.drop_duplicates("image_id", keep="last")[["image_id", *VERDICT]]
    united = latest.join(known.groupby("image_id")[list(FACTS)].first(), on="image_id")
    tested = is_in(united["image_id"], known.loc[known["split"] == "test", "image_id"])
    united["split"] = united["split"].fillna(default_split).mask(tested, "test")
    united["imported"] = united["imported"].fillna(False)
    return typed(united)


def with_exported_label(labels: pd.DataFrame) -> pd.DataFrame:
    """With a copy of each label, by which step 7 tells the rows that someone changed from those that were exported."""
    label = (labels["surface_type"] + "/" + labels["surface_quality"]).fillna(labels["unusable"])
    # The brackets keep a spreadsheet from taking a class such as 1/2 for a date.
    return labels.assign(**{EXPORTED_LABEL: "[" + label + "]"})


def is_in(ids: pd.Series, others: pd.Series) -> pd.Series:
    """`isin`, which pandas does slowly for long columns of Arrow text."""
    return ids.astype(object).isin(others.astype(object))


def class_names(labels: pd.DataFrame) -> pd.Series:
    """`type/quality`, and nothing for a photo that has no class."""
    return labels["surface_type"] + "/" + labels["surface_quality"]


def class_layout(root: Path, labels: pd.DataFrame) -> Layout:
    """Where each stored photo goes in `annotated/`. `root` is the workspace's."""
    shown = labels[labels["path"].notna()]
    names = class_names(shown).fillna(shown["unusable"]) + "/" + shown["image_id"].map(photo_name).astype("str")
    return dict(zip(names.tolist(), (f"{root}/" + shown["path"]).tolist(), strict=True))
