"""Each class's way from tagged roads to labels, and the step that cost a short class the most."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

ROADS, IN_TILES, MATCHED, ELIGIBLE, SELECTED = "Tagged roads", "In the tiles", "Matched photos", "Eligible", "Selected"
DOWNLOADED, PASSED, USABLE, CONFIRMED, OPEN = (
    "Less deleted",
    "Less vetoed",
    "Less unusable",
    "Less other class",
    "Not yet labelled",
)
ENOUGH = 0.8  # of the quota: some photos are always unusable
_MORE_GROUND = "choose a larger area, or search untagged photos with “surfacevis find similar”"

# Column: why a class is short there, and what helps.
_CAUSES = {
    ROADS: ("OSM has no road with these tags", _MORE_GROUND),
    IN_TILES: ("step 1: no tile has such a road", "draw more tiles, or set tiles.strategy to per_class"),
    MATCHED: ("step 3: few photos lie on such roads", _MORE_GROUND),
    ELIGIBLE: ("step 4: few photos are eligible", "loosen the rules under “photos”"),
    SELECTED: ("step 4: {cap}", "raise the caps, or add tiles"),
    DOWNLOADED: ("step 5: photos were deleted", "raise the caps, so that step 4 has spares"),
    PASSED: ("step 6: the filter vetoed them", "audit the filter's discards, or raise the quota"),
    USABLE: ("step 7: people found them unusable", "raise the quota"),
    CONFIRMED: ("step 7: people chose other classes", "raise the quota, or search with “surfacevis find similar”"),
}
_UNTRACED = ("under half of an even share", "search for more with “surfacevis find similar”")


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
    columns: list[str]
    rows: list[Row]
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
    """`supply` has the counts up to eligibility, by column and class. `caps` has step 4's word on each short class."""
    columns = {**supply, **_after_selection(photos)}
    labelled = Counter(photos["label"].dropna())
    still_open = Counter(photos.loc[photos["is_open"], "osm_class"].dropna())
    # Without a quota, short means less than half of an even share.
    fair = (labelled.total() + still_open.total()) / len(names) / 2
    rows, remedies = [], dict[str, list[str]]()
    for name in [name for name in names if name in quotas or labelled[name]] if quotas else names:
        row = Row(
            name, labelled[name], still_open[name], {column: counts.get(name, 0) for column, counts in columns.items()}
        )
        target = quotas.get(name, 0) if quotas else fair
        if name in caps or labelled[name] + still_open[name] < target * (ENOUGH if quotas else 1):
            row.lost_at = _greatest_loss(row.counts, target)
            why, remedy = _CAUSES.get(row.lost_at, _UNTRACED)
            row.why = why.format(cap=caps.get(name, "the quota"))
            remedies.setdefault(remedy, []).append(name)
        rows.append(row)
    return Funnel(
        list(columns),
        rows,
        _explanation(quotas, fair, bool(columns)),
        [_advice(remedy, short) for remedy, short in sorted(remedies.items(), key=lambda item: -len(item[1]))[:3]],
        max([1, *(labelled + still_open).values(), *quotas.values()]),
    )


def _after_selection(photos: pd.DataFrame) -> dict[str, Counter[str]]:
    """What is left of each OSM class after each loss. A photo whose turn has not come is not lost."""
    left = photos[photos["osm_class"].notna()]
    columns = {SELECTED: Counter(left["osm_class"])} if len(left) else {}
    losses = {
        DOWNLOADED: left["is_gone"],
        PASSED: left["is_vetoed"],
        USABLE: left["is_answered"] & left["label"].isna(),
        CONFIRMED: left["label"].notna() & (left["label"] != left["osm_class"]),
    }
    kept = pd.Series(True, left.index)
    for column, lost in losses.items():
        if (lost & kept).any():
            kept &= ~lost
            columns[column] = Counter(left.loc[kept, "osm_class"])
    if left["is_open"].any():
        columns[OPEN] = Counter(left.loc[left["is_open"], "osm_class"])
    return columns


def _greatest_loss(counts: dict[str, int], target: float) -> str:
    """The column that took the class furthest below its target. Roads are not photos: only none at all explains."""
    if not counts.get(SELECTED) and (empty := [name for name in (ROADS, IN_TILES) if counts.get(name) == 0]):
        return empty[0]
    losses, before = {}, target
    for column, count in counts.items():
        if column not in (ROADS, IN_TILES, OPEN):
            losses[column], before = before - min(count, target), min(count, target)
    return max(losses, key=losses.__getitem__, default="")


def _explanation(quotas: Mapping[str, int], fair: float, traced: bool) -> str:
    target = (
        f"{ENOUGH:.0%} of its quota of {max(quotas.values()):,}, or step 4 could not fill that"
        if quotas
        else f"half of an even share, {fair:,.0f} photos"
    )
    steps = " The other columns follow the photos that OSM gives the class; the marked one cost it the most."
    short = "A class is short if its labels and its unlabelled photos (the pale bar) come to less than"
    return f"{short} {target}.{steps * traced}"


def _advice(remedy: str, classes: list[str]) -> str:
    named = ", ".join(classes[:3]) + (f" and {len(classes) - 3} more" if classes[3:] else "")
    return f"For more of {named}: {remedy}."
