"""Which frames of a video to take: one about every so many metres, chosen without decoding any.

Sharpness is judged by a frame's size in the file. Blur removes detail, and the encoder then spends fewer bytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from surfacevis.imagery.cameras.track import Track
from surfacevis.imagery.cameras.video import FrameIndex

NEAREST, FURTHEST = 0.5, 1.48  # a frame's distance from the previous one, as a multiple of `every_m`
MAX_DETOUR = 1.5  # the way travelled counts up to this many times the straight line; more is a receiver's jitter


class Frame(NamedTuple):
    pts: int
    key_pts: int
    """The key frame from which decoding must start."""
    video_s: float
    track_s: float
    lon: float
    lat: float
    heading: float


def choose_frames(index: FrameIndex, track_s: np.ndarray, tracks: list[Track], every_m: float) -> list[Frame]:
    """`track_s` is each frame's time on the tracks' clock. Frames in a gap or a stop are never taken."""
    key_numbers = np.flatnonzero(index.is_key | (index.pts == index.pts[0]))
    frames: list[Frame] = []
    for track in tracks:
        numbers = np.flatnonzero(track.covers(track_s))
        numbers = numbers[track.is_moving(track_s[numbers])]
        if not len(numbers):
            continue
        places = track.metres(track_s[numbers]) / every_m
        numbers = numbers[list(_spaced(places, index.sizes[numbers], index.is_key[numbers]))]
        keys = key_numbers[np.searchsorted(key_numbers, numbers, "right") - 1]
        seconds = track_s[numbers]
        lon, lat = track.positions(seconds)
        columns = [index.pts[numbers], index.pts[keys], index.seconds[numbers].round(3), seconds.round(3)]
        columns += [lon.round(7), lat.round(7), track.headings(seconds)]
        frames += map(Frame, *(column.tolist() for column in columns))
    return frames


def _spaced(places: np.ndarray, sizes: np.ndarray, is_key: np.ndarray) -> Iterator[int]:
    """`places` are in units of `every_m`. Key frames are preferred: they are sharper, and quicker to decode."""
    travelled = np.cumsum(np.r_[0, abs(np.diff(places))])

    def best(start: int, ahead: np.ndarray, nearest: float, ideal: float, furthest: float) -> int:
        in_reach = np.flatnonzero((nearest <= ahead) & (ahead <= furthest))
        if not len(in_reach):  # the frames are further apart than the spacing
            return start + int(np.argmax(ahead >= nearest))
        if is_key[start + in_reach].any():
            in_reach = in_reach[is_key[start + in_reach]]
        return start + int(in_reach[np.argmax(sizes[start + in_reach] * (1 - (ahead[in_reach] - ideal) ** 2))])

    # Close to the start, so that the step from the chapter before stays short enough too.
    chosen = best(0, _progress(places, travelled, 0), 0, 0, FURTHEST - 1)
    yield chosen
    while (ahead := _progress(places, travelled, chosen))[-1] >= 1:
        chosen = best(chosen, ahead, NEAREST, 1, FURTHEST)
        yield chosen


def _progress(places: np.ndarray, travelled: np.ndarray, start: int) -> np.ndarray:
    """How far each frame from `start` on has come, as far as the first that is out of reach."""
    count = 256
    while True:
        part = slice(start, start + count)
        straight = abs(places[part] - places[start])
        ahead = np.maximum.accumulate(np.minimum(travelled[part] - travelled[start], MAX_DETOUR * straight))
        if ahead[-1] > FURTHEST or part.stop >= len(places):
            return ahead
        count *= 4
