"""GPS tracks: series of positions without jumps or gaps, which can be interpolated at any moment."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

METRES_A_DEGREE = 111_195
MAX_LATITUDE = 85.05

# A step is a jump if the speed around it, hard acceleration and GPS noise together cannot explain it.
MAX_SPEED_M_S = 70
MAX_ACCELERATION_M_S2 = 5
NOISE_M = 15
TRUSTED_AFTER_S = 60  # positions that go on for this long after a jump are accepted again

# A pause between points is a gap if it is unusually long for this receiver, unless the receiver stayed where it was.
SHORTEST_GAP_S, LONGEST_STEP_S = 5, 60
STAYED_M, LONGEST_STAY_S = 25, 1800

STANDING_M_S = 0.5
SHORTEST_MOVE_M = 4
HEADING_REACH_M = 3


@dataclass(frozen=True)
class Track:
    """Two or more points in order of time. Any moment between the first and the last has a position."""

    seconds: np.ndarray
    lon: np.ndarray
    """Runs on beyond ±180 where the track crosses that meridian."""
    lat: np.ndarray

    def covers(self, seconds: np.ndarray) -> np.ndarray:
        return (self.seconds[0] <= seconds) & (seconds <= self.seconds[-1])

    def positions(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lon = np.interp(seconds, self.seconds, self.lon)
        return (lon + 180) % 360 - 180, np.interp(seconds, self.seconds, self.lat)

    def metres(self, seconds: np.ndarray) -> np.ndarray:
        """Positions on a local plane, as east + north × 1j, so that `abs` of a difference is a distance."""
        return np.interp(seconds, self.seconds, np.cumsum(np.r_[0, _steps(self.lon, self.lat)]))

    def headings(self, seconds: np.ndarray) -> np.ndarray:
        """The direction of travel, in degrees from north. During a stop it is that of the road on either side."""
        grid, moving = self._moving_by_second()
        if not moving.any():
            return np.full(len(seconds), np.nan)
        places = self.metres(grid[moving])
        travelled = np.cumsum(np.r_[0, abs(np.diff(places))])
        here = np.interp(seconds, grid[moving], travelled)
        ahead, behind = (np.interp(here + reach, travelled, places) for reach in (HEADING_REACH_M, -HEADING_REACH_M))
        direction = ahead - behind
        return np.where(direction == 0, np.nan, np.degrees(np.arctan2(direction.real, direction.imag)).round(1) % 360)

    def is_moving(self, seconds: np.ndarray) -> np.ndarray:
        grid, moving = self._moving_by_second()
        return np.interp(seconds, grid, moving) >= 0.5

    def _moving_by_second(self) -> tuple[np.ndarray, np.ndarray]:
        duration = self.seconds[-1] - self.seconds[0]
        grid = np.linspace(self.seconds[0], self.seconds[-1], int(duration) + 2)
        places = self.metres(grid)
        # The short window finds the moment of stopping. The long one averages out a standing receiver's jitter.
        moving = (_speeds(grid, places, 1) >= STANDING_M_S) & (_speeds(grid, places, 5) >= STANDING_M_S)
        smooth = _window_means(places, 2, 2) if duration > 10 else places
        for start, end in np.flatnonzero(np.diff(np.r_[False, moving, False])).reshape(-1, 2):
            if abs(smooth[start:end] - smooth[start]).max() < min(SHORTEST_MOVE_M, STANDING_M_S * duration / 2):
                moving[start:end] = False
        return grid, moving

    def between(self, start: float, end: float) -> "Track":
        """The points in that time, and one on either side."""
        first = np.clip(np.searchsorted(self.seconds, start, "right") - 1, 0, len(self.seconds) - 2)
        part = slice(first, max(np.searchsorted(self.seconds, end) + 1, first + 2))
        return Track(self.seconds[part], self.lon[part], self.lat[part])

    def extended(self, *, start: bool, end: bool) -> "Track":
        """Extrapolated by one step of up to a second, since a video runs that far past its first and last fix."""
        rows = np.c_[self.seconds, self.lon, self.lat]
        first_step, last_step = (step / max(1, step[0]) for step in (rows[1] - rows[0], rows[-1] - rows[-2]))
        return Track(*np.vstack([*[rows[0] - first_step] * start, rows, *[rows[-1] + last_step] * end]).T)


def unbroken_tracks(points: ArrayLike) -> list[Track]:
    """From rows of seconds, lon and lat in any order. Leaves out impossible positions and jumps, and cuts at gaps."""
    rows = np.asarray(points, float).reshape(-1, 3)
    seconds, lon, lat = rows.T
    rows = rows[np.isfinite(seconds) & (abs(lon) <= 180) & (abs(lat) <= MAX_LATITUDE) & ((lon != 0) | (lat != 0))]
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if len(rows) < 2:
        return []
    seconds, lon, lat = _without_jumps(rows).T
    if len(seconds) < 2:
        return []
    lon = np.unwrap(lon, period=360)
    step_s, step_m = np.diff(seconds), abs(_steps(lon, lat))
    usual_s = np.clip(3 * np.percentile(step_s, 90, method="lower"), SHORTEST_GAP_S, LONGEST_STEP_S)
    is_gap = (step_s > usual_s) & ((step_m > STAYED_M) | (step_s > LONGEST_STAY_S))
    is_gap |= step_m > _reach_m(step_s, _usual_speeds(step_s, step_m))
    return [Track(seconds[part], lon[part], lat[part]) for part in _runs(is_gap) if part.stop - part.start > 1]


def _without_jumps(rows: np.ndarray) -> np.ndarray:
    """Keeps the longest run between jumps, and then each run that can be reached from the last one kept."""
    seconds, lon, lat = rows.T
    step_s, step_m = np.diff(seconds), abs(_steps(lon, lat))
    speeds = _usual_speeds(step_s, step_m)
    runs = _runs(step_m > _reach_m(step_s, speeds))
    longest = max(range(len(runs)), key=lambda number: runs[number].stop - runs[number].start)
    indices = range(len(rows))
    is_kept = np.zeros(len(rows), bool)
    is_kept[runs[longest]] = True
    for onward, near, far in ((runs[longest + 1 :], 0, -1), (runs[:longest][::-1], -1, 0)):
        last = indices[runs[longest]][far]
        for run in onward:
            pair = [last, indices[run][near]]
            reach_m = _reach_m(abs(np.diff(seconds[pair])), speeds[min(pair)])
            if abs(_steps(lon[pair], lat[pair])) <= reach_m or np.ptp(seconds[run]) >= TRUSTED_AFTER_S:
                is_kept[run], last = True, indices[run][far]
    return rows[is_kept]


def _steps(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    east = ((np.diff(lon) + 180) % 360 - 180) * np.cos(np.radians(lat[1:]))
    return (east + 1j * np.diff(lat)) * METRES_A_DEGREE


def _usual_speeds(step_s: np.ndarray, step_m: np.ndarray) -> np.ndarray:
    speeds = step_m / np.maximum(step_s, 0.001)
    return np.median(sliding_window_view(np.pad(speeds, 4, "symmetric"), 9), axis=1)


def _reach_m(step_s: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    return np.minimum(1.5 * speeds + MAX_ACCELERATION_M_S2 * step_s, MAX_SPEED_M_S) * step_s + NOISE_M


def _runs(is_cut: np.ndarray) -> list[slice]:
    return [slice(*ends) for ends in pairwise([0, *np.flatnonzero(is_cut) + 1, len(is_cut) + 1])]


def _window_means(values: np.ndarray, before: int, after: int) -> np.ndarray:
    totals, numbers = np.cumsum(np.r_[0, values]), np.arange(len(values))
    starts, ends = np.maximum(numbers - before, 0), np.minimum(numbers + after + 1, len(values))
    return (totals[ends] - totals[starts]) / (ends - starts)


def _speeds(seconds: np.ndarray, places: np.ndarray, reach: int) -> np.ndarray:
    """From the mean position of the `reach` points before to that of the points after."""
    moved, elapsed = (
        _window_means(values, 0, reach) - _window_means(values, reach, 0) for values in (places, seconds - seconds[0])
    )
    return abs(moved) / elapsed
