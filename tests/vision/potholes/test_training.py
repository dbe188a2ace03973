import math

import numpy as np
import pytest
import torch

from surfacevis.vision import augment, losses


def test_peak_loss_takes_the_best_hit_and_the_worst_false_spot():
    logits, targets = torch.full((2, 64, 64), -50.0), torch.zeros(2, 64, 64)
    targets[0, 8:12, 8:12] = 1
    logits[0, 9, 9], logits[0, 9, 14], logits[0, 50, 50], logits[1, 9, 9] = 1, 9, -2, 3  # 9 is just beside the outline
    expected = (math.log1p(math.exp(-1)) + math.log1p(math.exp(-2)) + math.log1p(math.exp(3))) / 2
    assert losses.peaks(logits, targets).item() == pytest.approx(expected)


@pytest.mark.parametrize("target", [0.0, 1.0])
def test_peak_loss_has_a_gradient_with_no_target_and_with_nothing_else(target):
    logits = torch.zeros(1, 21, 30, requires_grad=True)
    losses.peaks(logits, torch.full_like(logits, target)).backward()
    assert logits.grad.sum().item() == pytest.approx(0.5 - target)


def test_pasted_pothole_takes_on_the_light_of_its_new_road():
    picture, source = np.full((64, 64, 3), (0.4, 0.3, 0.2), np.float32), np.full((64, 64, 3), 0.8, np.float32)
    mask = np.zeros((64, 64), np.float32)
    source[20:30, 20:30], mask[20:30, 20:30] = 0.4, 1
    pasted = augment.paste(picture, source, mask)
    assert pasted[25, 25] == pytest.approx((0.2, 0.15, 0.1), abs=0.01)
    assert pasted[mask == 0] == pytest.approx(picture[mask == 0], abs=0.01)
