"""Which frames are chosen, from made-up indexes: no video is encoded."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surfacevis.imagery.cameras.spacing import choose_frames
from surfacevis.imagery.cameras.track import unbroken_tracks
from surfacevis.imagery.cameras.video import FrameIndex
from tests.imagery.recordings import METRES_A_DEGREE, START, metres_north, route

FPS = 30


def chosen(points, key_every=FPS, every_m=10, seed=0):
    numbers = np.arange((len(points) - 1) * FPS)
    sizes = np.random.default_rng(seed).integers(800, 1200, len(numbers))
    index = FrameIndex(numbers, numbers / FPS, sizes, numbers % key_every == 0)
    return choose_frames(index, START + index.seconds, unbroken_tracks(points), every_m)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.floats(1, 35), min_size=2, max_size=6),
    st.sampled_from([1, 8, 15, 30, 60, 250]),
    st.sampled_from([3, 10, 25]),
)
def test_frames_are_never_half_as_far_again_nor_under_half(speeds, key_every, every_m):
    points = route(np.interp(np.arange(90), np.linspace(0, 90, len(speeds)), speeds))
    north = metres_north([frame.lat for frame in chosen(points, key_every, every_m)])
    steps = np.diff(north) / every_m
    assert steps.min() > 0.49 and steps.max() < 1.5
    assert north[0] < every_m / 2 and metres_north(points[-1, 2]) - north[-1] < every_m + 35 / FPS


@pytest.mark.parametrize("speed", [1.4, 4, 7.5, 10, 14])
def test_only_key_frames_are_taken_where_they_are_close_enough(speed):
    frames = chosen(route([speed] * 200))
    assert all(frame.pts == frame.key_pts for frame in frames[:-1])  # none may follow the last key frame
    assert 7.4 < 200 * speed / len(frames) < 14.1


@pytest.mark.parametrize("seed", range(5))
def test_a_receivers_jitter_during_a_stop_gives_no_frame(seed):
    points = route([8] * 20 + [0] * 120 + [8] * 20)
    points[21:140, 1:] += np.random.default_rng(seed).normal(0, 1, (119, 2)) / METRES_A_DEGREE
    frames = chosen(points)
    assert not [frame for frame in frames if 22 < frame.video_s < 138]
    assert np.diff(metres_north([frame.lat for frame in frames])).max() < 15
    assert chosen(points[25:135] - [25, 0, 0]) == []


def test_the_spacing_holds_round_a_corner_and_the_heading_turns():
    points = route([6] * 20 + [0] * 20)
    points[20:, 1] += np.arange(21) * 6 / (METRES_A_DEGREE * np.cos(np.radians(points[-1, 2])))
    frames = chosen(points, key_every=8)
    assert np.diff([frame.video_s for frame in frames]).max() * 6 < 15
    assert (frames[0].heading, frames[-1].heading) == (0, 90)
