"""A folder's GPS logs, and which of them go with a camera's files."""

from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from surfacevis.imagery.cameras.clocks import HOUR, ClockError, time_range
from surfacevis.imagery.cameras.track import METRES_A_DEGREE, Track, unbroken_tracks

SAME_RIDE_M = 100


@dataclass(frozen=True)
class GpsLog:
    name: str
    """Its file, relative to the folder."""
    tracks: list[Track]
    """At least one, in order of time."""

    @property
    def start(self) -> float:
        return self.tracks[0].seconds[0]

    @property
    def end(self) -> float:
        return self.tracks[-1].seconds[-1]


def nearest_logs(logs: list[GpsLog], name: str, start: float, end: float) -> list[GpsLog]:
    """The logs in the folder nearest to the file. Logs recorded within 15 hours of it are preferred."""
    timely = [log for log in logs if log.start - 15 * HOUR <= end and start <= log.end + 15 * HOUR] or logs
    by_folder = (
        [log for log in timely if PurePosixPath(log.name).is_relative_to(folder)]
        for folder in PurePosixPath(name).parents
    )
    return next(filter(None, by_folder))


def joined_tracks(logs: list[GpsLog], start: float, end: float) -> list[Track]:
    """The logs of that period, merged. Where they overlap, the one with the most points is used."""
    logs = [log for log in logs if log.start <= end and start <= log.end]
    if len(logs) == 1:
        return logs[0].tracks
    taken: list[tuple[str, Track]] = []
    points = [np.empty((0, 3))]
    for log in sorted(logs, key=lambda log: -sum(len(track.seconds) for track in log.tracks)):
        for track in log.tracks:
            is_new = np.ones(len(track.seconds), bool)
            for other_name, other in taken:
                if other.seconds[0] <= track.seconds[-1] and track.seconds[0] <= other.seconds[-1]:
                    is_shared = other.covers(track.seconds)
                    is_new &= ~is_shared
                    _check_same_ride(track.seconds[is_shared], track, other, f"{other_name} and {log.name}")
            points.append(np.c_[track.seconds, *track.positions(track.seconds)][is_new])
            taken.append((log.name, track))
    return unbroken_tracks(np.concatenate(points))


def _check_same_ride(seconds: np.ndarray, track: Track, other: Track, names: str) -> None:
    (lon, lat), (other_lon, other_lat) = track.positions(seconds), other.positions(seconds)
    apart_m = np.hypot((lon - other_lon) * np.cos(np.radians(lat)), lat - other_lat) * METRES_A_DEGREE
    if len(seconds) and np.median(apart_m) > SAME_RIDE_M:
        raise ClockError(
            f"{names} are in different places from {time_range(seconds[0], seconds[-1])} UTC. Put each track in a "
            "folder with its own camera's files."
        )
