"""From the votes of one round to a verdict on one photo."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from surfacevis.annotation.answers import REVISE, Reading


class Verdict(NamedTuple):
    surface: str | None = None
    smoothness: str | None = None
    unusable: str | None = None
    """The folder of a photo that has no class. `revise` means that nothing was decided."""
    why: str | None = None
    """Why nothing was decided."""

    @property
    def name(self) -> str:
        """`type/quality`, or the unusable folder."""
        return self.unusable or f"{self.surface}/{self.smoothness}"


def vote(readings: Collection[Reading], pairs: Collection[tuple[str, str]]) -> Verdict:
    """First whether the photo is usable, then type and quality, each by the most votes. No tie is broken by chance."""
    labels = [reading for reading in readings if reading.status == "labelled"]
    reasons = [reading.reason for reading in readings if reading.status == "nostreet"]
    if len(labels) == len(reasons):
        return _undecided("a tie" if labels else "an incomplete or invalid answer")
    if len(reasons) > len(labels):
        # Most agree that it is unusable, so a tie among their reasons needs no revision.
        leaders = _leaders(reasons)
        return _undecided("an unsure annotator") if REVISE in leaders else Verdict(unusable=min(leaders))
    surfaces, grades = _leaders(label.surface for label in labels), _leaders(label.smoothness for label in labels)
    if surfaces[1:] or grades[1:]:
        return _undecided("a tie")
    if (surfaces[0], grades[0]) not in pairs:
        return _undecided("a pair outside the classes")
    return Verdict(surfaces[0], grades[0])


def is_lone_dissent(new: Verdict, label: Verdict, earlier: Collection[Verdict]) -> bool:
    """Whether one new vote contradicts several earlier ones on usability, type or quality, and is outnumbered."""
    for own, decided, *given in zip(_aspects(new), _aspects(label), *map(_aspects, earlier), strict=True):
        held = plurality(given) if label.unusable == REVISE else decided
        if held not in (None, "", REVISE, own) and given.count(held) > given.count(own) + 1:
            return True
    return False


def _aspects(verdict: Verdict) -> tuple[str, str, str]:
    usability = REVISE if verdict.unusable == REVISE else "unusable" if verdict.unusable else "usable"
    return usability, verdict.surface or "", verdict.smoothness or ""


def plurality(values: Iterable[str]) -> str | None:
    """The most frequent value of an optional field. None for a tie, which needs no revision."""
    leaders = _leaders(filter(None, values))
    return leaders[0] if len(leaders) == 1 else None


def _undecided(why: str) -> Verdict:
    return Verdict(unusable=REVISE, why=why)


def _leaders(values: Iterable[str]) -> list[str]:
    given = list(values)
    if len(given) <= 1:
        return given
    counts = Counter(given)
    return [value for value, count in counts.items() if count == max(counts.values())]
