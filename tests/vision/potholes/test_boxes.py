import numpy as np
import pytest

from surfacevis.vision.potholes import boxes
from surfacevis.vision.potholes.model import from_logits
from surfacevis.vision.scores import two_class_measures

A, B, FAR = [0, 0, 10, 10], [20, 0, 30, 10], [90, 90, 99, 99]
NONE = np.empty((0, 4))


def test_regions_are_eight_connected_with_exclusive_far_edges():
    assert boxes.regions(np.array([[1, 0, 0, 1], [0, 1, 0, 0]]))[1].tolist() == [[0, 0, 2, 2], [3, 0, 4, 1]]


def test_union_iou_counts_a_miss_as_zero_and_ignores_sound_frames():
    truth, found = [np.array([A, B]), np.array([A]), NONE], [np.array([A]), NONE, np.array([A])]
    assert boxes.mean_union_iou(truth, found) == pytest.approx((100 / 300 + 0) / 2)


def test_average_precision_by_hand():
    # Hit, the same box again, hit; one of three is never found. Precision is 1 and 2/3 at the hits.
    truth, found = [np.array([A, B]), np.array([FAR])], [np.array([A, A, B]), NONE]
    assert boxes.average_precision(truth, found, [np.array([0.9, 0.8, 0.7]), np.array([])]) == pytest.approx(5 / 9)


def test_frame_measures_by_hand():
    measures = two_class_measures(np.array([1, 1, 0, 0, 0], bool), np.array([2, -1, 1, -2, -3]))
    assert list(measures.values()) == pytest.approx([3 / 5, (1 / 2 + 2 / 3) / 2, 1 / 2, 1 / 2, 5 / 6])


def test_boxes_come_surest_first_in_the_photos_own_pixels():
    logits = np.full((10, 20), -9.0)
    logits[1:3, 1:3], logits[5:9, 10:15], logits[0, 19] = 1, 3, -0.5
    found = from_logits(logits, (40, 80))
    assert found.boxes.tolist() == [[40, 20, 60, 36], [4, 4, 12, 12]]
    assert found.box_scores == pytest.approx([0.953, 0.731], abs=1e-3)
    assert found.score == found.box_scores[0]
    assert sorted(boxes.regions(found.mask)[1].tolist()) == sorted(found.boxes.tolist())
    assert not from_logits(logits, (40, 80), offset=-4).mask.any()
