"""Map matching: the road on which each photo was taken, and the probability of that match."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from surfacevis.roads.lines import Lines, expand
from surfacevis.roads.track.candidates import Fixes, find_candidates
from surfacevis.roads.track.network import Network, Plane
from surfacevis.roads.track.route_model import candidate_probabilities
from surfacevis.roads.track.tracks import Tracks, choose_fixes, find_tracks, movement
from surfacevis.roads.track.travel import TRAVELS, way_costs

MIN_PROBABILITY = 0.8
_WINDOW, _OVERLAP = 500, 40  # in fixes. A long track is cut into windows that are matched side by side
_FIXES_AT_ONCE = 40_000


@dataclass(frozen=True)
class Routed:
    """One entry for each photo, in the order of the table."""

    road: np.ndarray
    """The row of the likeliest road, or -1 where the photo is more likely on none."""
    probability: np.ndarray
    distance_m: np.ndarray


def match_tracks(photos: pd.DataFrame, roads: pa.Table, travel: str = "auto") -> Routed:
    """`photos` has `lon`, `lat` and the `tracks.COLUMNS`, and spans up to some 50 km."""
    routed = Routed(np.full(len(photos), -1), np.zeros(len(photos)), np.full(len(photos), np.nan))
    if not (len(photos) and len(roads)):
        return routed
    lon, lat = photos["lon"].to_numpy(float), photos["lat"].to_numpy(float)
    plane = Plane(lon.min(), (lat.min() + lat.max()) / 2)
    network = Network(Lines.from_arrow(roads["geometry"]), plane)
    if not network.arcs:
        return routed
    tracks = find_tracks(photos, *plane(lon, lat))
    travels, is_stopped = movement(tracks)
    if travel != "auto":
        travels = np.full_like(travels, TRAVELS.index(travel))
    chosen = choose_fixes(tracks, is_stopped)
    fixes = tracks.take(chosen)
    compass = photos.reindex(columns=["compass_angle"]).to_numpy(float, na_value=np.nan)[fixes.row, 0]
    arc_costs = way_costs(roads)[:, network.edge_road].reshape(-1, network.arcs)
    edge, probability = _match_fixes(network, fixes, _courses(fixes, compass), travels[chosen], arc_costs)

    # A photo between two fixes is on the nearer of their two edges.
    before = np.searchsorted(chosen, np.arange(len(tracks.row)), side="right") - 1
    after = np.where(chosen[before] == np.arange(len(before)), before, fixes.around(1)[1][before])
    first_m = network.distance_to(edge[before], tracks.x, tracks.y)
    second_m, differs = first_m.copy(), edge[before] != edge[after]
    second_m[differs] = network.distance_to(edge[after[differs]], tracks.x[differs], tracks.y[differs])
    fix = np.where(second_m < first_m, after, before)
    routed.road[tracks.row] = np.where((edge[before] < 0) | (edge[after] < 0), -1, network.edge_road[edge[fix]])
    routed.probability[tracks.row] = probability[fix]
    routed.distance_m[tracks.row] = np.minimum(first_m, second_m).round(3)
    return routed


def _courses(fixes: Tracks, compass: np.ndarray) -> np.ndarray:
    """From the neighbouring fixes. The compass is for lone photos only, since a camera may face sideways or back."""
    before, after = fixes.around(1)
    place = fixes.x + 1j * fixes.y
    steps = np.stack([place - place[before], place[after] - place])
    course = (steps / np.abs(steps).clip(1e-9) ** 2).sum(axis=0)  # a long step, as over a gap, says little about here
    goes_on = np.abs(np.sign(steps).sum(axis=0)) > 0.99  # not so at a U-turn
    facing = np.where(compass > 0, np.exp(1j * np.radians(90 - np.nan_to_num(compass))), 0)  # 0 often means unset
    return np.where(before == after, facing, goes_on * np.sign(course))


def _match_fixes(
    network: Network, fixes: Tracks, course: np.ndarray, travel: np.ndarray, arc_costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each fix's likeliest edge, or -1, and the chance of that edge's road."""
    edge, probability = np.full(len(course), -1), np.zeros(len(course))
    step_m = fixes.metres(fixes.around(1)[0], np.arange(len(course)))
    own_start, own_end, start, end = _windows(fixes.track)
    for batch in np.split(np.arange(len(start)), np.flatnonzero(np.diff(np.cumsum(end - start) // _FIXES_AT_ONCE)) + 1):
        window, fix = expand(start[batch], (end - start)[batch])
        step = fix - start[batch][window]
        order = np.argsort(step, kind="stable")
        previous = np.where(step == 0, -1, np.roll(np.argsort(order), 1))[order]
        window, fix, step = window[order], fix[order], step[order]
        windows = Fixes(fixes.x[fix], fixes.y[fix], course[fix], travel[fix], step_m[fix], previous, window, step)
        likeliest, chance = _likeliest_edges(network, windows, arc_costs)
        is_own = (fix >= own_start[batch][window]) & (fix < own_end[batch][window])
        edge[fix[is_own]], probability[fix[is_own]] = likeliest[is_own], chance[is_own]
    return edge, probability


def _windows(track: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The start and end of the fixes that each window decides, and of those plus the overlap."""
    counts = np.bincount(track)
    track_end, windows = np.cumsum(counts), -(-counts // _WINDOW)
    of_track, number = expand(np.zeros_like(windows), windows)
    first, last = (track_end - counts)[of_track], track_end[of_track]
    start, end = (first + (number + side) * counts[of_track] // windows[of_track] for side in (0, 1))
    return start, end, np.maximum(start - _OVERLAP, first), np.minimum(end + _OVERLAP, last)


def _likeliest_edges(network: Network, fixes: Fixes, arc_costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found, noise = find_candidates(network, fixes, arc_costs)
    chance = candidate_probabilities(network, fixes, found, noise)
    on_network = np.bincount(found.fix, chance, len(fixes.x))
    same_road = pd.factorize(found.fix << 32 | network.edge_road[found.arc >> 1])[0]
    road_chance = np.bincount(same_road, chance)[same_road]
    score = road_chance + chance / 1000  # the likeliest candidate of the likeliest road
    highest = np.zeros(len(fixes.x))
    np.maximum.at(highest, found.fix, score)
    best = np.flatnonzero((score == highest[found.fix]) & (on_network[found.fix] > 0.5))
    edge, probability = np.full(len(fixes.x), -1), np.zeros(len(fixes.x))
    edge[found.fix[best]], probability[found.fix[best]] = found.arc[best] >> 1, road_chance[best].clip(max=1)
    return edge, probability
