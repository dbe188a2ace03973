import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from surfacevis.vision import losses, scores
from surfacevis.vision.skeleton.metrics import distance_mse, matched, measure
from surfacevis.vision.skeleton.thinning import valences


def drawn(*rows):
    return np.array([[cell == "#" for cell in row] for row in rows])


def test_valences_of_a_t():
    assert valences(drawn("#####", "..#..", "..#..")).tolist() == [[1, 3, 3, 3, 1], [0, 0, 4, 0, 0], [0, 0, 1, 0, 0]]


def test_overlap_by_hand():
    truth, found = drawn("###.."), drawn(".####")
    assert (scores.iou(truth, found), scores.dice(truth, found)) == pytest.approx((2 / 5, 4 / 7))


def test_losses_by_hand():
    logits, target = torch.zeros(4), torch.tensor([1.0, 1, 0, 0])
    assert losses.bce(logits, target).item() == pytest.approx(math.log(2))
    assert losses.dice(logits, target).item() == pytest.approx(1 - (2 + 1) / (2 + 2 + 1))
    assert losses.combined(logits, target).item() == pytest.approx((math.log(2) + 0.4) / 2)
    assert scores.cross_entropy(drawn("#."), np.log([[3, 3]])) == pytest.approx(-math.log(3 / 4 * 1 / 4) / 2)


def test_distance_mse_both_ways():
    truth, found = drawn("#...", "....", "...."), drawn("#..#", "..#.", "....")
    assert distance_mse(found, truth) == pytest.approx((0 + 9 + 5) / 12)
    assert distance_mse(truth, found) == 0


def test_empty_prediction_is_perfect_one_way_only():
    truth, nothing = drawn("#...", "....", "...."), np.zeros((3, 4), bool)
    measures = measure([truth], [nothing])
    assert (measures["mse_to_truth"], measures["mse_from_truth"]) == (0, 25 / 12)
    assert math.isnan(measures["valence_1_precision"])


def test_matching_is_maximal_where_nearest_first_is_not():
    assert matched(drawn("...#...#"), drawn("#...#...")) == 2


@pytest.mark.parametrize("seed", range(5))
def test_matching_agrees_with_optimal_assignment_on_long_broken_lines(seed):
    first, second = np.random.default_rng(seed).random((2, 2, 300)) < 0.6
    near = cdist(np.argwhere(first), np.argwhere(second)) <= 3
    assert matched(first, second) == near[linear_sum_assignment(near, maximize=True)].sum()


@pytest.mark.parametrize(("offset", "pairs"), [((0, 0), 1), ((0, 3), 1), ((2, 2), 1), ((1, 3), 0)])
def test_matching_reaches_three_pixels(offset, pairs):
    first, second = np.zeros((2, 5, 5), bool)
    first[0, 0] = second[offset] = True
    assert matched(first, second) == pairs


def test_connections_by_hand():
    whole, broken = drawn("#######"), drawn("####.##")
    # The pixel in the gap goes with one of the two pieces, which leaves 5 + 2 or 4 + 3 of the 7.
    assert measure([whole], [broken])["connection_recall"] in (11 / 21, 9 / 21)
    assert measure([whole], [broken])["connection_precision"] == 1
    assert measure([broken], [whole])["connection_precision"] == (6 + 1) / 15


def test_node_precision_and_recall_by_hand():
    t = drawn("###########", *[".....#....."] * 5)
    bar = drawn("###########", *["..........."] * 5)
    measures = measure([t, t], [t, bar])
    expected = {"valence_1": (1, 5 / 6), "valence_3": (1, 1 / 2), "valence_4": (1, 1 / 2)}
    for kind, pair in (expected | {"graph_junction": (1, 1 / 2)}).items():
        assert (measures[f"{kind}_precision"], measures[f"{kind}_recall"]) == pytest.approx(pair)
    # Of the stem's three pixels of valence 2, two are within reach of the bar.
    assert measures["valence_2_precision"] == measures["valence_2_recall"] == pytest.approx(17 / 18)
