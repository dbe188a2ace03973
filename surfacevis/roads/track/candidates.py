"""Candidate places on the network for each GPS fix, and an estimate of each track's GPS noise."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surfacevis.roads.embedded import segments_near
from surfacevis.roads.lines import expand
from surfacevis.roads.matcher import Grid
from surfacevis.roads.track.network import Network

REACH_M = 25
_CELL_M = 16
_MAX_CELLS_ACROSS = 2000
_PAIRS_AT_ONCE = 50_000  # stays in the processor's cache
_MAX_CANDIDATES = 12  # of one fix, so that a tangle of ways costs no more than a busy junction
_WRONG_WAY = -0.45  # the cosine between course and arc below which the arc is no candidate

_USUAL_SIGMA_M, _SIGMA_RANGE_M = 4.0, (2.5, 8.0)
_USUAL_JITTER_M, _MIN_JITTER_M = 2.0, 1.0
_USUAL_WEIGHT = 10  # the number of fixes that the usual values count for
_MAX_PERSISTENCE = 0.93
_UNDERSTATED = 1.12  # errors measured against the nearest road are smaller than the true ones
_SIGMA_PER_JITTER = 1.8  # among parallel ways a fix is always near one, and only the jitter shows the noise

# Costs, as in route_model.
_OFF_COURSE, _OFF_COURSE_ALONE = 0.5, 3  # at a right angle. In a track the moves say most of this already
_PAST_THE_END, _PAST_THE_END_PER_SIGMA = 1.7, 1.5
_MAX_MISFIT = 3.8  # in standard deviations


@dataclass(frozen=True)
class Fixes:
    x: np.ndarray
    y: np.ndarray
    course: np.ndarray
    """The direction of travel as a complex number of length 1, or 0 where it is unknown."""
    travel: np.ndarray
    step_m: np.ndarray
    """From the previous fix."""
    previous: np.ndarray
    """-1 for the first of a window."""
    window: np.ndarray
    step: np.ndarray
    """The place in its window. Fixes are sorted by it, so that all windows can be worked on together."""


@dataclass(frozen=True)
class Noise:
    """The GPS error of each fix, which drifts from one fix to the next."""

    sigma_m: np.ndarray
    """The standard deviation of the error."""
    persistence: np.ndarray
    """The share of the previous fix's error that this fix keeps."""


@dataclass(frozen=True)
class Candidates:
    """Sorted by fix."""

    fix: np.ndarray
    arc: np.ndarray
    along_m: np.ndarray
    """From the start of the arc."""
    left_m: np.ndarray
    """How far the fix lies to the left of the arc."""
    beyond_m: np.ndarray
    """How far the fix lies past an end of the arc."""
    direction: np.ndarray
    cost: np.ndarray

    def take(self, rows: np.ndarray) -> "Candidates":
        return Candidates(*(column[rows] for column in vars(self).values()))


def find_candidates(network: Network, fixes: Fixes, arc_costs: np.ndarray) -> tuple[Candidates, Noise]:
    """`arc_costs` is indexed by means of travel and arc."""
    fix, piece = np.repeat(_nearest_pieces(network, fixes), 2, axis=1)
    sign = np.tile([1, -1], len(fix) // 2)
    direction = (network.east[piece] + 1j * network.north[piece]) * sign
    agreement = np.where(fixes.course[fix] == 0, 1, (direction * fixes.course[fix].conj()).real)
    fix, piece, sign, direction, agreement = (
        column[agreement > _WRONG_WAY] for column in (fix, piece, sign, direction, agreement)
    )
    along, left, beyond = network.offsets(piece, fixes.x[fix], fixes.y[fix])
    edge, is_reversed = network.edge[piece], sign < 0
    arc, along = 2 * edge + is_reversed, along + network.along_edge[piece]
    along = np.where(is_reversed, network.edge_length[edge] - along, along)
    # Outside a bend the nearest point is a vertex. That is beside the road, not past its end.
    at_end = np.where(beyond > 0, network.ends_edge[piece], network.starts_edge[piece])
    left = np.where(at_end, left, np.copysign(np.hypot(left, beyond), left)) * sign
    beyond = np.abs(beyond) * at_end
    is_alone = np.bincount(fixes.window)[fixes.window[fix]] == 1
    cost = arc_costs[fixes.travel[fix], arc] + np.where(is_alone, _OFF_COURSE_ALONE, _OFF_COURSE) * (1 - agreement)
    found = Candidates(fix, arc, along, left, beyond, direction, cost)

    noise = _estimate_noise(found, fixes)
    sigma = noise.sigma_m[fix]
    cost += _PAST_THE_END_PER_SIGMA * beyond / sigma + _PAST_THE_END * (beyond > 0)
    misfit = np.hypot(left, 1.5 * beyond) / sigma
    plausible = np.flatnonzero(misfit < _MAX_MISFIT)
    plausible = plausible[np.argsort(fix[plausible] + misfit[plausible] / _MAX_MISFIT, kind="stable")]
    rank = np.arange(len(plausible)) - np.searchsorted(fix[plausible], fix[plausible])
    return found.take(plausible[rank < _MAX_CANDIDATES]), noise


def _nearest_pieces(network: Network, fixes: Fixes) -> np.ndarray:
    """Two rows: fixes, and the pieces in reach at which an edge comes nearest to them. A hairpin does so twice."""
    extent = max(np.ptp(fixes.x), np.ptp(fixes.y))
    side = max(_CELL_M, extent / _MAX_CELLS_ACROSS)
    grid = Grid(fixes.x.min() - side, fixes.y.min() - side, side, int(extent / side) + 3, REACH_M)
    first, counts, members = segments_near(network, fixes.x, fixes.y, grid)
    found = []
    for batch in np.split(np.arange(len(first)), np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1):
        run, place = expand(first[batch], counts[batch])
        fix, piece = batch[run], members[place]
        _, left, beyond = network.offsets(piece, fixes.x[fix], fixes.y[fix])
        squared = left * left + beyond * beyond
        continues = (np.diff(piece) == 1) & (np.diff(run) == 0) & ~network.starts_edge[piece[1:]]
        next_is_nearer = squared[1:] < squared[:-1]
        keep = squared < REACH_M**2
        keep[:-1] &= ~(continues & next_is_nearer)
        keep[1:] &= ~continues | next_is_nearer
        found.append(np.stack([fix[keep], piece[keep]]))
    return np.hstack(found)


def _estimate_noise(found: Candidates, fixes: Fixes) -> Noise:
    """From how far each window's fixes lie beside their likeliest roads, and how much that changes between fixes."""
    misfit = np.hypot(found.left_m, 2 * found.beyond_m) + 15 * found.cost
    least = np.full(len(fixes.x), np.inf)
    np.minimum.at(least, found.fix, misfit)
    left = np.full(len(fixes.x) + 1, np.nan)  # the extra one is what a first fix has as its previous
    left[found.fix[misfit == least[found.fix]]] = found.left_m[misfit == least[found.fix]]

    def deviation(errors: np.ndarray, usual: float) -> np.ndarray:
        by_window = pd.Series(np.abs(errors)).groupby(fixes.window)
        count, measured = by_window.count(), 1.4826 * by_window.median().fillna(0)  # as a standard deviation
        return ((count * measured + _USUAL_WEIGHT * usual) / (count + _USUAL_WEIGHT)).to_numpy()[fixes.window]

    sigma = _UNDERSTATED * deviation(left[:-1], _USUAL_SIGMA_M)
    jitter = (_UNDERSTATED * deviation(left[:-1] - left[fixes.previous], _USUAL_JITTER_M)).clip(_MIN_JITTER_M)
    sigma = np.maximum(sigma, _SIGMA_PER_JITTER * jitter).clip(*_SIGMA_RANGE_M)
    persistence = (1 - jitter**2 / (2 * sigma**2)).clip(0, _MAX_PERSISTENCE)
    usual_step = pd.Series(fixes.step_m).groupby(fixes.window).transform("median").to_numpy().clip(1)
    return Noise(sigma, persistence ** np.maximum(1, fixes.step_m / usual_step))
