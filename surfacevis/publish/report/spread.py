"""The photos by contributor, year and season."""

from datetime import UTC, datetime

import pandas as pd

from surfacevis.sampling.eligibility import EARLIEST_PLAUSIBLE
from surfacevis.text import count

CONTRIBUTORS_SHOWN = 8
_SEASONS = ["Winter", "Spring", "Summer", "Autumn"]
Counts = list[tuple[str, int]]


def capture_times(milliseconds: pd.Series) -> pd.Series:
    """In UTC. Implausible times, from a wrong camera clock, become NaT."""
    earliest, latest = pd.Timestamp(EARLIEST_PLAUSIBLE).timestamp(), datetime.now(UTC).timestamp() + 2 * 86_400
    numbers = milliseconds.astype(float)
    return pd.to_datetime(numbers.where(numbers.between(1000 * earliest, 1000 * latest)), unit="ms")


def spread(photos: pd.DataFrame) -> dict[str, Counts]:
    if photos.empty:
        return {}
    # Only downloaded photos come with a name, and it holds for the contributor's other photos too.
    names = photos.groupby("creator_id")["creator"].first().dropna().to_dict()
    named = photos["creator_id"].map(names).astype("str").fillna(photos["creator"])
    people = named.fillna(photos["creator_id"]).value_counts()
    top = [(str(name), number) for name, number in people[:CONTRIBUTORS_SHOWN].items()]
    rest = people[CONTRIBUTORS_SHOWN:]
    taken = capture_times(photos["captured_at"])
    season = (taken.dt.month // 3 + 2 * (photos["lat"] < 0)) % 4
    tables = {
        "Contributors": [*top, *([(count(len(rest), "other"), rest.sum())] if len(rest) else [])],
        "Years": [(f"{year:.0f}", number) for year, number in taken.dt.year.value_counts().sort_index().items()],
        "Seasons": [(name, (season == number).sum()) for number, name in enumerate(_SEASONS)],
    }
    for counts in tables.values():
        if unknown := len(photos) - sum(number for _, number in counts):
            counts.append(("Unknown", unknown))
    return tables
