"""A hidden Markov model of a ride: the chance of each candidate, given all the fixes before and after it.

Costs are minus the logarithm of a likelihood. Besides its candidates each fix has one more state, off the network,
for roads that OSM lacks. The costs were tuned on generated rides in Aachen (scripts/benchmarks/rides.py).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from surfacevis.roads.lines import expand
from surfacevis.roads.track.candidates import Candidates, Fixes, Noise
from surfacevis.roads.track.network import Network

_OFF_NETWORK = 2.6  # for each fix
# A jump goes to a road that no short route leads to. Between near photos that is rare, such as over a kerb. Between
# far ones it is usual, as for someone who takes one photo of each street.
_JUMP_STEPS_M, _JUMP_COSTS = (50, 100), (9.0, 1.0)
_LEAVE_OR_JOIN_STEPS_M, _LEAVE_OR_JOIN_COSTS = (90, 110), (5.0, 1.0)  # the same holds for leaving the network
_U_TURN = 7.0
_RIGHT_ANGLE = 0.2
_DEGREES_OF_FREEDOM = 12  # of Student's t, whose heavy tails allow for sudden GPS jumps


@dataclass(frozen=True)
class _Moves:
    """Every move from a candidate to one of the next fix, sorted by where it ends."""

    start: np.ndarray
    end: np.ndarray
    likelihood: np.ndarray


def candidate_probabilities(network: Network, fixes: Fixes, found: Candidates, noise: Noise) -> np.ndarray:
    """By the forward-backward algorithm. A fix's probabilities add up to its chance of being on the network."""
    moves = _moves(network, fixes, found, noise)
    count = len(fixes.x)
    fresh = np.exp(-found.cost - (found.left_m / noise.sigma_m[found.fix]) ** 2 / 2)
    stay_off = np.exp(-_OFF_NETWORK)
    cross = np.exp(-np.interp(fixes.step_m, _LEAVE_OR_JOIN_STEPS_M, _LEAVE_OR_JOIN_COSTS))
    jump = np.exp(-np.interp(fixes.step_m, _JUMP_STEPS_M, _JUMP_COSTS))
    fix_at = np.searchsorted(fixes.step, np.arange(fixes.step[-1] + 2))
    candidate_at = np.searchsorted(found.fix, fix_at)
    move_at = np.searchsorted(moves.end, candidate_at)
    steps = [list(map(slice, *ends)) for ends in pairwise(zip(fix_at, candidate_at, move_at, strict=True))]

    # The extra last entries stand before the first fix of every window.
    forward, forward_off, scale = np.zeros(len(fresh)), np.append(np.zeros(count), 1), np.ones(count)
    for at, own, arriving in steps:
        fix, was_off = found.fix[own] - at.start, forward_off[fixes.previous[at]]
        flow = forward[moves.start[arriving]] * moves.likelihood[arriving]
        on = np.bincount(moves.end[arriving] - own.start, flow, len(fix))
        on = on + fresh[own] * (was_off * cross[at] + (1 - was_off) * jump[at])[fix]
        off = stay_off * (was_off + (1 - was_off) * cross[at]) * (cross[at] if at.start == 0 else 1)
        scale[at] = np.bincount(fix, on, len(off)) + off
        forward[own], forward_off[at] = on / scale[at][fix], off / scale[at]

    backward, backward_off = np.ones(len(fresh)), np.ones(count)
    for (earlier_at, earlier, _), (at, own, arriving) in reversed(list(pairwise(steps))):
        fix, previous = found.fix[own] - at.start, fixes.previous[at]
        ahead, ahead_off = backward[own] / scale[at][fix], stay_off * backward_off[at] / scale[at]
        afresh = np.bincount(fix, fresh[own] * ahead, len(previous))
        backward_off[previous] = cross[at] * afresh + ahead_off
        unlinked = np.ones(earlier_at.stop - earlier_at.start)  # stays 1 for the last fix of a window
        unlinked[previous - earlier_at.start] = jump[at] * afresh + cross[at] * ahead_off
        flow = ahead[moves.end[arriving] - own.start] * moves.likelihood[arriving]
        linked = np.bincount(moves.start[arriving] - earlier.start, flow, earlier.stop - earlier.start)
        backward[earlier] = linked + unlinked[found.fix[earlier] - earlier_at.start]
    return forward * backward


def _moves(network: Network, fixes: Fixes, found: Candidates, noise: Noise) -> _Moves:
    counts = np.bincount(found.fix, minlength=len(fixes.x) + 1)
    previous = fixes.previous[found.fix]
    end, start = expand((np.cumsum(counts) - counts)[previous], counts[previous])

    to_end_m = network.edge_length[found.arc >> 1] - found.along_m
    next_step_m = np.zeros(len(fixes.x) + 1)
    next_step_m[fixes.previous] = fixes.step_m
    reach_m = np.zeros(network.arcs)
    np.maximum.at(reach_m, found.arc, 1.4 * next_step_m[found.fix] + 2.5 * noise.sigma_m[found.fix] - to_end_m)
    between_m, turns = network.routes(reach_m).between(found.arc[start], found.arc[end])

    # Most pairs have no route. Those are jumps, whose cost does not depend on the pair.
    same_edge = found.arc[start] >> 1 == found.arc[end] >> 1
    linked = np.flatnonzero(same_edge | (between_m < np.inf))
    start, end, same_edge = start[linked], end[linked], same_edge[linked]
    step_m, turns_back = fixes.step_m[found.fix[end]], found.arc[start] == found.arc[end] ^ 1
    onward_m = to_end_m[start] + between_m[linked] + found.along_m[end]
    on_edge_m = np.where(turns_back, step_m, found.along_m[end] - found.along_m[start])
    stays = same_edge & (np.abs(on_edge_m - step_m) <= np.abs(onward_m - step_m))  # unless it goes round a loop
    detour_m, turns = np.abs(np.where(stays, on_edge_m, onward_m) - step_m), turns[linked] * ~stays

    sigma_m, persistence = noise.sigma_m[found.fix[end]], noise.persistence[found.fix[end]]
    alignment = (found.direction[start] * found.direction[end].conj()).real
    cost = found.cost[end] + _U_TURN * (stays & turns_back) + _RIGHT_ANGLE * turns
    cost += _drift_cost(found.left_m[start] / sigma_m, found.left_m[end] / sigma_m, persistence, alignment)
    cost += _detour_cost(detour_m, step_m, 0.7 * sigma_m * np.sqrt((1 - alignment).clip(0)) + turns)
    return _Moves(start, end, np.exp(-cost))


def _drift_cost(before: np.ndarray, after: np.ndarray, persistence: np.ndarray, alignment: np.ndarray) -> np.ndarray:
    """The cost of a change in the sideways error, in standard deviations. After a right angle the two are unrelated."""
    kept = persistence * alignment
    squared_deviation = (after - kept * before) ** 2 / (1 - kept**2)
    return (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squared_deviation / _DEGREES_OF_FREEDOM) + np.log(
        (1 - kept**2) / (1 - persistence**2)
    ) / 2


def _detour_cost(detour_m: np.ndarray, step_m: np.ndarray, corner_slack_m: np.ndarray) -> np.ndarray:
    """The cost of a route whose length differs from the distance between its fixes. A long step may hide bends."""
    straight_slack_m = 3 + 0.05 * step_m + 0.0015 * step_m**2
    slack_m = straight_slack_m + corner_slack_m
    return detour_m / slack_m + np.log(slack_m / straight_slack_m)
