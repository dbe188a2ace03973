"""Finding how far a camera's clock is from UTC. It may be set to any time zone, and be minutes wrong."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from surfacevis import geo
from surfacevis.imagery.cameras.track import Track

HOUR = 3600
ZONES_S = range(-12 * HOUR, 15 * HOUR, HOUR)
LONGEST_BREAK_S = 1800  # a tunnel or a short break does not end a ride
SLACK_S = 2
RIDES_SHOWN = 4
SUSPECT_SHARE, SUSPECT_S = 0.1, 10


class ClockError(Exception):
    """The camera's times cannot be matched to the track's. The message gives both, and says what to do."""


@dataclass(frozen=True)
class Clock:
    offset_s: float
    """The camera's clock minus UTC."""
    is_inferred: bool


def clock_seconds(reading: datetime) -> float:
    """What the camera's clock showed, counted as if it were UTC."""
    return reading.replace(tzinfo=UTC).timestamp()


def find_clock_offset(
    readings: np.ndarray, zone_s: float | None, tracks: list[Track], setting_s: float | None, *, is_for_all: bool
) -> Clock:
    """`readings` are in `clock_seconds`, `zone_s` is the zone that the camera states, `setting_s` the user's offset.

    `is_for_all` says that the setting is one number for the whole folder, and so may be meant for another outing.
    A wrong offset would put every photo in a wrong place, so any ambiguous case raises `ClockError`.
    """
    rides = _rides(tracks)
    local_s = _local_zone_s(tracks[0])

    def share_off_track(offset_s: float) -> float:
        moments = readings - offset_s
        ride = np.maximum(np.searchsorted(rides[:, 0] - SLACK_S, moments, "right") - 1, 0)
        return float(np.mean((moments < rides[ride, 0] - SLACK_S) | (moments > rides[ride, 1] + SLACK_S)))

    def clock_error(problem: str) -> ClockError:
        # Rides that are more than a time zone away say nothing about this clock.
        near = rides[(rides[:, 1] >= readings.min() - 15 * HOUR) & (rides[:, 0] <= readings.max() + 15 * HOUR)]
        times = " and ".join(time_range(*ride) for ride in (near if len(near) else rides)[:RIDES_SHOWN])
        return ClockError(
            f"the camera's clock reads {time_range(readings.min(), readings.max())}, and the track runs from {times} "
            f"UTC. {problem}. Set imagery.clock_offset_s to the camera's time minus UTC, in seconds: "
            f"{local_s:.0f} if the camera shows the exact local time. For one subfolder or file, write "
            f"{{NAME: {local_s:.0f}}}."
        )

    if setting_s is not None and share_off_track(setting_s) < 1:
        # If the file states its zone, a small setting is meant as an error on top of that zone.
        if (
            zone_s
            and abs(setting_s) < abs(setting_s - zone_s)
            and share_off_track(zone_s + setting_s) <= share_off_track(setting_s)
        ):
            return Clock(zone_s + setting_s, is_inferred=True)
        an_hour_off = min(share_off_track(setting_s - HOUR), share_off_track(setting_s + HOUR))
        if is_for_all and share_off_track(setting_s) >= SUSPECT_SHARE and 2 * an_hour_off < share_off_track(setting_s):
            raise clock_error(f"An hour more or less fits better than {setting_s:g}, as after a change to summer time")
        return Clock(setting_s, is_inferred=False)
    # The setting does not fit by itself, so try it as an error on top of each time zone.
    zones = [zone_s] if zone_s is not None else {*ZONES_S, local_s}
    best, *others = sorted((zone + (setting_s or 0) for zone in zones), key=share_off_track)
    others = [other for other in others if abs(other - best) >= HOUR or share_off_track(other) == share_off_track(best)]
    if share_off_track(best) == 1:
        problem = "They do not overlap"
    elif others and share_off_track(others[0]) <= 2 * share_off_track(best) + 0.05:
        problem = "More than one time zone fits"
    elif setting_s is None and share_off_track(best) >= SUSPECT_SHARE and _is_shifted(readings - best, rides):
        problem = "They overlap only in part, so the camera's clock may be minutes off"
    else:
        return Clock(best, is_inferred=zone_s is None)
    raise clock_error(problem)


def time_range(start: float, end: float) -> str:
    first, last = (f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}" for seconds in (start, end))
    return f"{first} to {last[11:] if last[:10] == first[:10] else last}"


def offset_text(offset_s: float) -> str:
    minutes, seconds = divmod(round(abs(offset_s)), 60)
    return f"UTC{'-' if offset_s < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" * bool(seconds))


def _rides(tracks: list[Track]) -> np.ndarray:
    """Rows of start and end."""
    rides: list[list[float]] = []
    for start, end in sorted((track.seconds[0], track.seconds[-1]) for track in tracks):
        if rides and start - rides[-1][1] <= LONGEST_BREAK_S:
            rides[-1][1] = max(rides[-1][1], end)
        else:
            rides.append([start, end])
    return np.array(rides)


def _local_zone_s(track: Track) -> float:
    lon, lat = track.positions(track.seconds[:1])
    local = datetime.fromtimestamp(track.seconds[0], ZoneInfo(geo.time_zone(lon[0], lat[0])))
    return clock_seconds(local) - local.timestamp()


def _is_shifted(moments: np.ndarray, rides: np.ndarray) -> bool:
    """The camera starts and ends earlier than the track, or both later, by amounts that one shift would explain."""
    start, end = rides[np.argmax([np.sum((start <= moments) & (moments <= end)) for start, end in rides])]
    early, late = start - moments.min(), moments.max() - end
    return max(early, late) > SUSPECT_S and early + late <= SUSPECT_S
