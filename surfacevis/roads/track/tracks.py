"""From photos to tracks: runs of photos in the order in which one camera took them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from surfacevis.roads.track.travel import UNKNOWN, travel_at

MAX_GAP_S = 120
MAX_GAP_M = 200
COLUMNS = ["image_id", "sequence_id", "captured_at", "creator_id", "compass_angle", "source_file", "source_seconds"]
"""What is read of a table of photos, besides the position. Only `image_id` must be there."""

_FIX_SPACING_M = 7  # between closer photos, the direction of travel is mostly noise
_FIX_SPACING_AT_A_STOP_M = 25  # a position drifts this far while the camera stands still
_SPEED_OVER = 3  # photos on each side
_STOP_SHARE = 0.35  # of the cruising speed
_MAX_PARALLEL_CAMERAS = 8
_TOP_SPEED = 40  # m/s


@dataclass(frozen=True)
class Tracks:
    """Photos in order, track after track."""

    row: np.ndarray
    """Each photo's row in the table that it came from."""
    track: np.ndarray
    x: np.ndarray
    y: np.ndarray
    seconds: np.ndarray

    def around(self, photos: int) -> tuple[np.ndarray, np.ndarray]:
        """For each photo, the ones so many before and after it, or else its track's first and last."""
        counts = np.bincount(self.track)
        end, here = np.cumsum(counts), np.arange(len(self.track))
        return np.maximum(here - photos, (end - counts)[self.track]), np.minimum(here + photos, end[self.track] - 1)

    def metres(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.hypot(self.x[second] - self.x[first], self.y[second] - self.y[first])

    def take(self, photos: np.ndarray) -> "Tracks":
        return Tracks(*(column[photos] for column in vars(self).values()))


def find_tracks(photos: pd.DataFrame, x: np.ndarray, y: np.ndarray) -> Tracks:
    """A track ends at a pause or a jump, and runs on where one sequence takes over from another.

    A photo with no sequence, or with neither a time nor a file name to order it by, is a track of its own.
    """
    photos = photos.reindex(columns=COLUMNS)
    seconds = photos["captured_at"].to_numpy(float, na_value=np.nan) / 1000
    sequence = pd.factorize(photos["sequence_id"], sort=True)[0]
    is_alone = (sequence < 0) | (np.isnan(seconds) & photos["source_file"].isna().to_numpy())
    row = _in_order(photos, sequence, seconds)
    x, y, seconds, is_alone = x[row], y[row], seconds[row], is_alone[row]
    is_cut = (np.diff(sequence[row]) != 0) | is_alone[1:] | is_alone[:-1]
    is_cut |= (np.hypot(np.diff(x), np.diff(y)) > MAX_GAP_M) | (np.diff(seconds) > MAX_GAP_S)
    runs = Tracks(row, np.cumsum(np.append(False, is_cut))[: len(row)], x, y, seconds)
    track = _joined(runs, pd.factorize(photos["creator_id"])[0][row], is_alone)[runs.track]
    return Tracks(row, track, x, y, seconds).take(np.lexsort([np.nan_to_num(seconds), track]))


def _in_order(photos: pd.DataFrame, sequence: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """By sequence and time. Sorting text is slow, so names and ids are looked at only if the times leave ties."""
    row = np.lexsort([seconds, sequence])
    if ((np.diff(sequence[row]) != 0) | (np.diff(seconds[row]) > 0)).all():
        return row
    names = photos["source_file"].astype("str").str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)
    ties = (photos["image_id"], photos["source_seconds"], names)
    return np.lexsort([*(pd.factorize(column, sort=True)[0] for column in ties), seconds, sequence])


def _joined(runs: Tracks, creator: np.ndarray, is_alone: np.ndarray) -> np.ndarray:
    """The track of each run. A run continues the nearest one that the same creator had just ended."""
    counts = np.bincount(runs.track)
    last = np.cumsum(counts) - 1
    first = last - counts + 1
    timed = np.flatnonzero(~is_alone[first] & ~np.isnan(runs.seconds[first]))
    by_end = timed[np.lexsort([runs.seconds[last[timed]], creator[last[timed]]])]
    # One number that sorts by creator, then by time.
    moment = creator * (np.ptp(np.nan_to_num(runs.seconds)) + 2 * MAX_GAP_S if len(timed) else 0) + runs.seconds
    latest = np.searchsorted(moment[last[by_end]], moment[first[timed]], side="right") - 1
    earlier = by_end[(latest[:, None] - np.arange(_MAX_PARALLEL_CAMERAS)).clip(0)].ravel()
    later = np.repeat(timed, _MAX_PARALLEL_CAMERAS)
    pause, metres = moment[first[later]] - moment[last[earlier]], runs.metres(last[earlier], first[later])
    fits = (pause >= 0) & (pause <= MAX_GAP_S) & (metres <= np.minimum(MAX_GAP_M, _TOP_SPEED * (pause + 1)))
    fits &= runs.seconds[first[earlier]] < runs.seconds[first[later]]
    links = pd.DataFrame({"earlier": earlier, "later": later, "gap": metres + pause})[fits]
    links = links.sort_values("gap", kind="stable").drop_duplicates("later").drop_duplicates("earlier")
    start = np.arange(len(counts))
    start[links["later"]] = links["earlier"]
    while (start != start[start]).any():
        start = start[start]
    return np.unique(start, return_inverse=True)[1]


def movement(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """For each photo: the means of travel that its track's speed suggests, and whether the camera was stopped."""
    before, after = tracks.around(_SPEED_OVER)
    seconds = tracks.seconds[after] - tracks.seconds[before]
    speed = tracks.metres(before, after) / np.where(seconds > 0, seconds, np.nan)
    cruising = pd.Series(speed).groupby(tracks.track).quantile(0.8).to_numpy()[tracks.track]
    travel = travel_at(cruising)
    return travel, (speed < _STOP_SHARE * cruising) & (travel != UNKNOWN)


def choose_fixes(tracks: Tracks, is_stopped: np.ndarray) -> np.ndarray:
    """The photos that the route is fitted to: each track's first, and then each that is far enough from the last."""
    spacing = np.where(is_stopped, _FIX_SPACING_AT_A_STOP_M, _FIX_SPACING_M)
    spacing[np.diff(tracks.track, prepend=-1) != 0] = 0
    fixes, last = [], 0j
    for photo, (place, needed) in enumerate(zip((tracks.x + 1j * tracks.y).tolist(), spacing.tolist(), strict=True)):
        if abs(place - last) >= needed:
            fixes.append(photo)
            last = place
    return np.array(fixes, int)
