import math

import numpy as np
import pytest
import torch

from surfacevis.vision import augment, backbones, losses
from surfacevis.vision.potholes.model import calibrate, detect, from_logits, train
from surfacevis.vision.segmentation.model import Segmenter
from tests.vision.generated import patch_on_ground, write_pairs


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


@pytest.mark.parametrize("rim", [-0.5, -2.5, -4.5])
def test_outline_is_fitted_to_where_the_labels_end(rim):
    hole, sound = np.zeros((2, 32, 32), bool)
    hole[8:20, 8:20] = True
    seen = np.full(hole.shape, -9.0)
    seen[4:24, 4:24], seen[hole], seen[14, 14] = rim - 1, rim, 6
    fitted = calibrate([hole, sound] * 10, [seen, np.full(hole.shape, -9.0)] * 10)
    assert from_logits(seen, seen.shape, **fitted).boxes.tolist() == [[8, 8, 20, 20]]


def test_only_the_depthwise_filters_are_frozen():
    network = backbones.fetch("untrained:convnext_atto").create()
    backbones.freeze_depthwise(network)
    names = dict(network.named_parameters())
    assert {name for name in names if not names[name].requires_grad} == {name for name in names if "conv_dw" in name}


def cracked_road(rng, has_pothole):
    """In the mask, 2 is a crack and 4 a pothole."""
    picture, hole = patch_on_ground(rng, (20, 20, 20) if has_pothole else None)
    mask, row = hole.astype(np.uint8) * 4, rng.integers(4, 52)
    picture[row : row + 8], mask[row : row + 8] = (255, 0, 0), 2
    return picture, mask


def test_other_classes_in_the_masks_are_learnt_but_never_reported(tmp_path):
    rng = np.random.default_rng(0)
    write_pairs(tmp_path, [cracked_road(rng, index % 2) for index in range(20)])
    recipe = {"backbone": "untrained:test_resnet", "epochs": 8, "batch": 4, "learning_rate": 0.02, "crop": 64}
    train(tmp_path / "images", tmp_path / "masks", tmp_path / "model", mask_threshold=4, val_share=0, **recipe)

    model, (picture, mask) = Segmenter.load(tmp_path / "model", "potholes", "cpu"), cracked_road(rng, False)
    assert not len(detect(model, picture).boxes) and len(detect(model, cracked_road(rng, True)[0]).boxes)
    cracks = model.network(augment.as_batch([picture]), with_auxiliary=True)[0, 2].detach().numpy() > 0
    assert cracks[mask == 2].mean() > 0.7 and cracks[mask == 0].mean() < 0.2
