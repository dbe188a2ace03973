"""From tables of photos to a selection."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from surfacevis.progress import track
from surfacevis.runner.executor import in_threads
from surfacevis.sampling.candidates import CandidateFilter, Candidates
from surfacevis.sampling.draw import draw

ALREADY_KEPT = "frozen"  # a reason to leave a photo out of the draw that does not count as dropping it


class Part(Protocol):
    """A part of a pool. It is read twice, so that only a few parts are in memory at a time."""

    def __call__(self, columns: set[str] | None) -> pa.Table: ...


@dataclass
class Selected:
    picks: list[pa.Table]
    """The new picks, with all their columns."""
    eligible: dict[str, int]
    """Class → candidates."""
    dropped: Counter[str]
    short: dict[str, str]


def select(parts: Sequence[Part], candidate_filter: CandidateFilter, frozen: pa.Table, elsewhere: pa.Table) -> Selected:
    """`frozen` photos count towards quotas and caps, photos `elsewhere` towards caps. Neither is picked again."""

    def read_candidates(number: int) -> tuple[int, Candidates]:
        return number, candidate_filter.eligible(parts[number](candidate_filter.columns))

    # After one large block has been freed, glibc keeps freed memory for reuse. That spares a third of the page faults.
    np.empty(30_000_000, np.uint8)
    by_part = dict(track(in_threads(read_candidates, range(len(parts))), "Reading candidates", len(parts)))
    fixed = len(frozen) + len(elsewhere)
    starts = np.cumsum([fixed, *(len(by_part[number].rows) for number in range(len(parts)))])
    candidates = Candidates.join(
        [candidate_filter.all(frozen), candidate_filter.all(elsewhere), *map(by_part.pop, range(len(parts)))]
    )
    drawn = draw(candidates, candidate_filter.rules, frozen=len(frozen), elsewhere=len(elsewhere))
    rows = np.split(candidates.rows[drawn.positions], np.searchsorted(drawn.positions, starts[1:-1]))

    def fetch(number: int) -> pa.Table:
        return parts[number](None).take(rows[number])

    picked_from = [number for number in range(len(parts)) if len(rows[number])]
    picks = list(track(in_threads(fetch, picked_from), "Collecting picks", len(picked_from)))
    del candidates.dropped[ALREADY_KEPT]
    return Selected(picks, drawn.eligible, candidates.dropped + drawn.dropped, drawn.short)
