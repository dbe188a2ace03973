"""For each class, how many photos remain after each step, and where a short class lost the most."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

ROADS, IN_TILES, MATCHED, ELIGIBLE, SELECTED = "Tagged roads", "In the tiles", "Matched photos", "Eligible", "Selected"
# What became of a selected photo. Each has exactly one of these.
DELETED, DISCARDED, UNUSABLE = "Deleted at the source", "Discarded by the filter", "Unusable or undecided"
OTHER_CLASS, CONFIRMED, OPEN = "Given another class", "Confirmed", "Not yet labelled"
LOSSES = [DELETED, DISCARDED, UNUSABLE, OTHER_CLASS]
GAINED = "Gained from other rows"
NO_CLASS = "other OSM tags or none"
ENOUGH = 0.8  # of the quota: some photos are always unusable
_SEARCH_WIDER = "choose a larger area, or search untagged photos with surfacevis find similar"

# Column: why a class is short there, and what helps.
_CAUSES = {
    ROADS: ("OSM has no road with these tags", _SEARCH_WIDER),
    IN_TILES: ("step 1: no tile has such a road", "draw more tiles, or set tiles.strategy to per_class"),
    MATCHED: ("step 3: few photos lie on such roads", _SEARCH_WIDER),
    ELIGIBLE: ("step 4: few photos are eligible", "loosen the rules under “photos”"),
    SELECTED: ("step 4: {cap}", "raise the caps, or add tiles"),
    DELETED: ("step 5: photos were deleted", "raise the caps, so that step 4 has spares"),
    DISCARDED: ("step 6: the filter discarded them", "audit the filter's discards, or raise the quota"),
    UNUSABLE: ("step 7: people found them unusable", "raise the quota"),
    OTHER_CLASS: ("step 7: people chose other classes", "raise the quota, or search with surfacevis find similar"),
}
_UNKNOWN_CAUSE = ("under half of the average class", "search for more with surfacevis find similar")


@dataclass
class Row:
    name: str
    labelled: int
    unlabelled: int
    counts: dict[str, int]
    lost_at: str = ""
    why: str = ""


@dataclass
class Funnel:
    groups: dict[str, list[str]]
    """The columns, under the headings that they share."""
    rows: list[Row]
    total: Row
    explanation: str
    advice: list[str]
    longest: float
    """The count that fills a bar."""


def trace(
    names: list[str],
    photos: pd.DataFrame,
    supply: Mapping[str, Mapping[str, int]],
    quotas: Mapping[str, int],
    caps: Mapping[str, str],
) -> Funnel:
    """`supply` has the counts up to eligibility, by column and class. `caps` has why step 4 left a class short."""
    outcomes = _outcomes(photos, names)
    columns = {**supply, **outcomes}
    labelled = Counter(photos["label"].dropna())
    still_open = Counter(photos.loc[photos["is_open"], "osm_class"].dropna())
    # Without a quota, short means less than half of an even share.
    half_average = (labelled.total() + still_open.total()) / len(names) / 2
    rows, remedies = [], dict[str, list[str]]()
    present = {*quotas, *labelled, *outcomes.get(SELECTED, ())}
    for name in [name for name in names if name in present or not quotas]:
        row = Row(
            name, labelled[name], still_open[name], {column: counts.get(name, 0) for column, counts in columns.items()}
        )
        target = quotas.get(name, 0) if quotas else half_average
        if name in caps or labelled[name] + still_open[name] < target * (ENOUGH if quotas else 1):
            row.lost_at = _greatest_loss(row.counts, target)
            why, remedy = _CAUSES.get(row.lost_at, _UNKNOWN_CAUSE)
            row.why = why.format(cap=caps.get(name, "the quota"))
            remedies.setdefault(remedy, []).append(name)
        rows.append(row)
    if NO_CLASS in present:
        rows.append(Row(NO_CLASS, 0, 0, {column: counts[NO_CLASS] for column, counts in outcomes.items()}))
    sums = {column: sum(row.counts.get(column, 0) for row in rows) for column in columns}
    groups = {
        "What there was to select from": list(supply),
        "What became of the selected photos": [column for column in outcomes if column != GAINED],
        "": [column for column in outcomes if column == GAINED],
    }
    return Funnel(
        {heading: members for heading, members in groups.items() if members},
        rows,
        Row("Total", sum(row.labelled for row in rows), 0, sums),
        _explanation(quotas, half_average, bool(columns)),
        [_advice(remedy, short) for remedy, short in sorted(remedies.items(), key=lambda item: -len(item[1]))[:3]],
        max([1, *(labelled + still_open).values(), *quotas.values()]),
    )


def _outcomes(photos: pd.DataFrame, names: list[str]) -> dict[str, Counter[str]]:
    """The photos by their OSM class and what became of them. A column with no photos is left out."""
    if photos["osm_class"].isna().all():
        return {}
    osm_class = photos["osm_class"].where(photos["osm_class"].isin(names), NO_CLASS)
    is_labelled, agrees = photos["label"].notna(), photos["label"] == osm_class
    outcomes = {
        DELETED: photos["is_gone"],
        DISCARDED: photos["is_discarded"],
        UNUSABLE: photos["is_answered"] & ~is_labelled,
        OTHER_CLASS: is_labelled & ~agrees,
        CONFIRMED: agrees,
        OPEN: photos["is_open"],
    }
    columns = {
        SELECTED: Counter(osm_class),
        **{outcome: Counter(osm_class[rows]) for outcome, rows in outcomes.items()},
    }
    columns[GAINED] = Counter(photos.loc[outcomes[OTHER_CLASS], "label"])
    return {column: counts for column, counts in columns.items() if counts}


def _greatest_loss(counts: dict[str, int], target: float) -> str:
    """The column that took the class furthest below its target. A count of roads is blamed only if it is 0."""
    if not counts.get(SELECTED) and (empty := [name for name in (ROADS, IN_TILES) if counts.get(name) == 0]):
        return empty[0]
    losses, before, left = {}, target, 0
    for column in [column for column in (MATCHED, ELIGIBLE, SELECTED, *LOSSES) if column in counts]:
        left = left - counts[column] if column in LOSSES else counts[column]
        losses[column], before = before - min(left, target), min(left, target)
    return max(losses, key=losses.__getitem__, default="")


def _explanation(quotas: Mapping[str, int], half_average: float, traced: bool) -> str:
    target = (
        f"{ENOUGH:.0%} of its quota of {max(quotas.values()):,} photos, or if step 4 found too few to fill that quota"
        if quotas
        else f"{math.ceil(half_average):,} photos, which is about half of the average class"
    )
    steps = (
        " “Labelled” counts photos by the class that people gave them. The other columns count them by their OSM tags. "
        "An orange cell shows where a short class lost the most."
    )
    waiting = "Photos that still wait for a label (the pale bar) count too."
    return f"A class is short if it has under {target}. {waiting}{steps * traced}"


def _advice(remedy: str, classes: list[str]) -> str:
    named = ", ".join(classes[:3]) + (f" and {len(classes) - 3} more" if classes[3:] else "")
    return f"For more of {named}: {remedy}."
