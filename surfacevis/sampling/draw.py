"""Selecting photos up to the quotas, within the caps.

Each class has a queue of its photos in random order. The class with the fewest picks takes its next photo that fits the
caps; in a tie, the rarest class goes first. A class stops when its quota is reached or no photo fits.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from surfacevis.config.version import Selection
from surfacevis.runner.executor import map_in_threads
from surfacevis.sampling.candidates import Candidates, cap_limits

_FIRST_SORTED = 2048
_KEY_RANGE = 2**64 - 1
_OVER = "over "


@dataclass
class Drawn:
    positions: np.ndarray
    """Of the new picks, among the candidates."""
    dropped: Counter[str]
    eligible: dict[str, int]
    """Class → candidates."""
    short: dict[str, str]
    """Class → why its quota is not met."""


class _Caps:
    def __init__(self, candidates: Candidates, rules: Selection) -> None:
        self.limits = cap_limits(rules)
        self._codes = {name: groups.codes for name, groups in candidates.caps.items()}
        self._room = {
            name: np.full(len(candidates.caps[name].labels) + 1, limit, np.int32) for name, limit in self.limits.items()
        }
        for room in self._room.values():
            room[-1] = np.iinfo(np.int32).max  # for code -1: a photo with no sequence shares none
        # Memory views give single numbers several times as quickly as arrays do.
        self._pairs = [(self._room[name].data, self._codes[name].data) for name in self.limits]

    def fits(self, position: int) -> bool:
        for room, codes in self._pairs:  # noqa: SIM110 - three times as quick as all()
            if room[codes[position]] <= 0:
                return False
        return True

    def take(self, position: int) -> None:
        for room, codes in self._pairs:
            room[codes[position]] -= 1

    def fitting(self, positions: np.ndarray, blocked: Counter[str]) -> np.ndarray:
        for name, room in self._room.items():
            before = len(positions)
            if room.min() <= 0:
                positions = positions[(room > 0).take(self._codes[name].take(positions))]
            blocked[name] += before - len(positions)
        return positions


def _in_random_order(positions: np.ndarray, keys: np.ndarray, caps: _Caps) -> Iterator[int]:
    """Yield the positions that fit the caps when their turn comes.

    For speed, only the next part of the order is sorted at a time. Between parts, photos that no longer fit are dropped
    in bulk.
    """
    head_size, floor = _FIRST_SORTED, 0
    while len(positions := caps.fitting(positions, Counter())):
        floor = min(_KEY_RANGE, floor + (_KEY_RANGE - floor) * head_size // len(positions))
        in_head = keys.take(positions) <= np.uint64(floor)
        head, positions = positions[in_head], positions[~in_head]
        yield from filter(caps.fits, head[np.argsort(keys[head], kind="stable")].tolist())
        head_size *= 3


def _draw_order(members: np.ndarray, candidates: Candidates, caps: _Caps, prefer: int) -> Iterator[int]:
    if prefer <= 0:
        return _in_random_order(members, candidates.keys, caps)
    is_preferred = candidates.preferred.take(members)
    preferred = _in_random_order(members[is_preferred], candidates.keys, caps)
    others = _in_random_order(members[~is_preferred], candidates.keys, caps)
    return chain(islice(preferred, prefer), others, preferred)


def draw(candidates: Candidates, rules: Selection, *, frozen: int = 0, elsewhere: int = 0) -> Drawn:
    """Pick among the candidates. The first `frozen` are picked already; the next `elsewhere` only use up caps."""
    fixed, names, class_of = frozen + elsewhere, candidates.classes.labels, candidates.classes.codes
    shared = _Caps(candidates, rules)
    found = map_in_threads(lambda code: np.flatnonzero(class_of == code), range(len(names)))
    members = {code: new for code, rows in enumerate(found) if len(new := rows[rows.searchsorted(fixed) :])}
    caps = {code: shared if rules.caps == "global" else _Caps(candidates, rules) for code in members}
    for position in range(fixed):
        caps.get(class_of[position], shared).take(position)
    counts = Counter(class_of[:frozen].tolist())
    preferred = Counter(class_of[:frozen][candidates.preferred[:frozen]].tolist())
    streams = map_in_threads(
        lambda code: _draw_order(members[code], candidates, caps[code], rules.prefer_up_to - preferred[code]), members
    )
    keys, seen, picks = candidates.keys.data, set(candidates.keys[:fixed].tolist()), list[int]()
    queues = {code: (p for p in stream if keys[p] not in seen) for code, stream in zip(members, streams, strict=True)}

    quota, total = rules.per_class or np.inf, rules.total or np.inf
    turns = sorted((counts[code], len(members[code]), names[code], code) for code in members)
    while turns and frozen + len(picks) < total:
        count, rarity, name, code = heapq.heappop(turns)
        if count < quota and (pick := next(queues[code], None)) is not None:
            caps[code].take(pick)
            seen.add(keys[pick])
            picks.append(pick)
            counts[code] += 1
            heapq.heappush(turns, (count + 1, rarity, name, code))

    eligible = {names[code]: len(positions) for code, positions in members.items()}
    drawn = Drawn(np.sort(np.array(picks, int)), Counter(), eligible, {})
    is_full = {code: counts[code] >= quota or frozen + len(picks) >= total for code in members}

    def reasons(code: int) -> Counter[str]:
        taken = drawn.positions[class_of[drawn.positions] == code]
        return _why_not_picked(members[code], taken, None if is_full[code] else caps[code])

    for code, left in zip(members, map_in_threads(reasons, members), strict=True):
        drawn.dropped.update(left)
        if limits := [reason.removeprefix(_OVER) for reason in left if reason.startswith(_OVER)]:
            drawn.short[names[code]] = " and ".join(limits)
    return drawn


def _why_not_picked(members: np.ndarray, taken: np.ndarray, caps: _Caps | None) -> Counter[str]:
    """A class's other photos, by reason. `caps` is None for a class that is full."""
    if caps is None:
        return Counter({"beyond the quota": len(members) - len(taken)})
    blocked: Counter[str] = Counter()
    repeated = len(caps.fitting(np.delete(members, members.searchsorted(taken)), blocked))
    over = {f"{_OVER}the cap of {caps.limits[cap]} per {cap}": count for cap, count in blocked.items() if count}
    return Counter({"repeated": repeated} | over)
