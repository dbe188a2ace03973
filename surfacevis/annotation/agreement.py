"""How well annotators agree, and how fast they work."""

from collections import defaultdict
from statistics import median
from typing import Any

import krippendorff
import numpy as np

from surfacevis.annotation.answers import Reading
from surfacevis.annotation.rounds import Rounds
from surfacevis.config.classes import Classes
from surfacevis.text import count


def alpha(units: list[list[str]], values: list[str], *, ordinal: bool = False) -> float | None:
    """Krippendorff's alpha. A unit is one photo's ratings, and `values` gives their order. None if undefined."""
    counts = np.array([[unit.count(value) for value in values] for unit in units if len(unit) > 1], dtype=int)
    if not len(counts) or np.count_nonzero(counts.sum(axis=0)) < 2:
        return None
    level = "ordinal" if ordinal else "nominal"
    return round(float(krippendorff.alpha(value_counts=counts, level_of_measurement=level)), 4)  # type: ignore[arg-type]


def measure(rounds: Rounds, classes: Classes) -> dict[str, Any]:
    """Alpha over the photos that several people labelled in one round, and figures for each person.

    A person's agreement is how often their answer equals another person's answer for the same photo. People have the
    same names as in `status`.
    """
    units: list[list[Reading]] = []
    seconds: dict[str, list[float | None]] = defaultdict(list)
    pairings: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for person, answers in rounds.batch_votes.items():
        seconds[person] = [answer.seconds for answer in answers]
    for answer in (answer for one in rounds.imports for votes in one.votes.values() for answer in votes):
        seconds[rounds.names.person(answer)].append(answer.seconds)
    for one in (*rounds.by_number.values(), *rounds.imports):
        for votes in (votes for votes in one.votes.values() if len(votes) > 1):
            readings = {answer: rounds.read(answer) for answer in votes}
            labels = {answer: reading for answer, reading in readings.items() if reading.status == "labelled"}
            if len(labels) > 1:
                units.append(list(labels.values()))
            for answer, own in labels.items():
                name = rounds.names.person(answer)
                others = (label for other, label in labels.items() if other is not answer)
                pairings[name] += [(own.surface == it.surface, own.smoothness == it.smoothness) for it in others]
    return {
        "shared_photos": len(units),
        "alpha_type": alpha([[label.surface for label in unit] for unit in units], list(classes.types)),
        "alpha_quality": alpha(
            [[label.smoothness for label in unit] for unit in units], classes.qualities, ordinal=True
        ),
        "annotators": [_annotator(name, seconds[name], pairings[name]) for name in sorted(seconds)],
    }


def _annotator(name: str, seconds: list[float | None], pairings: list[tuple[bool, bool]]) -> dict[str, Any]:
    timed = [value for value in seconds if value is not None]
    same_type, same_quality = np.mean(pairings, axis=0).round(4).tolist() if pairings else (None, None)
    return {
        "annotator": name,
        "answers": len(seconds),
        "median_seconds": round(median(timed), 1) if timed else None,
        "type_agreement": same_type,
        "quality_agreement": same_quality,
    }


def describe(figures: dict[str, Any]) -> list[str]:
    """The result of `measure`, as lines for people."""
    lines = []
    if figures["shared_photos"]:
        kind, quality = (_shown(figures[f"alpha_{field}"], ".2f") for field in ("type", "quality"))
        lines.append(
            f"Krippendorff's alpha on {count(figures['shared_photos'], 'shared photo')}: type {kind}, quality {quality}"
        )
    for person in figures["annotators"]:
        parts = [count(person["answers"], "answer")]
        if person["median_seconds"] is not None:
            parts.append(f"{person['median_seconds']:g} s per photo (median)")
        if person["type_agreement"] is not None:
            parts.append(
                f"agreement {person['type_agreement']:.0%} on type, {person['quality_agreement']:.0%} on quality"
            )
        lines.append(f"{person['annotator']}: {', '.join(parts)}")
    return lines


def _shown(value: float | None, spec: str) -> str:
    return "undefined" if value is None else format(value, spec)
