import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")

from surfacevis.config.classes import Classes  # noqa: E402
from surfacevis.prediction import measures  # noqa: E402
from surfacevis.prediction.splits import grouped_folds  # noqa: E402
from surfacevis.vision import device  # noqa: E402
from surfacevis.vision.classifier.embedding import Source  # noqa: E402
from surfacevis.vision.classifier.fitting import fit  # noqa: E402
from surfacevis.vision.classifier.head import Targets  # noqa: E402
from surfacevis.vision.classifier.transplants import paint  # noqa: E402


def fitted(labels, features, shifts=None):
    labels = labels.assign(image_id=labels.index.astype(str))
    shifts = features[:0] if shifts is None else shifts
    return fit(features, shifts, Targets.of(labels, Classes()), Classes(), grouped_folds(labels), 30)


def noisy_world(rng, count):
    features = rng.normal(size=(count, 20)).astype(np.float32)
    kinds = (2 * features[:, :3] + rng.gumbel(size=(count, 3))).argmax(axis=1)
    grades = np.digitize(features[:, 3] + 0.3 * rng.logistic(size=count), [-0.5, 0.5])
    labels = pd.DataFrame(
        {
            "surface_type": np.array(["asphalt", "concrete", "sett"])[kinds],
            "surface_quality": np.array(["good", "intermediate", "bad"])[grades],
        }
    )
    labels[2 * features[:, 4] + rng.logistic(size=count) > 1.5] = None
    return labels, features


def test_probabilities_come_true_on_new_photos():
    rng = np.random.default_rng(0)
    head, _ = fitted(*noisy_world(rng, 1500))
    labels, features = noisy_world(rng, 6000)
    said = head.describe(head(torch.from_numpy(features)))
    usable = labels["surface_type"].notna()
    right = said["surface_type"] == labels["surface_type"]
    assert 0.6 < right[usable].mean() < 0.9
    assert measures.calibration_error(said["type_probability"][usable], right[usable]) < 0.03
    assert measures.calibration_error(said["usable_probability"], usable) < 0.03
    assert measures.calibration_error(said["p_bad"][usable], labels["surface_quality"][usable] == "bad") < 0.03


def test_type_is_not_read_from_what_changes_with_the_surroundings():
    rng = np.random.default_rng(0)
    is_sett = np.arange(200) % 2
    labels = pd.DataFrame({"surface_type": np.array(["asphalt", "sett"])[is_sett], "surface_quality": None})
    surface, scenery = is_sett + 0.2 * rng.normal(size=200), is_sett + 0.05 * rng.normal(size=200)
    features = np.column_stack([surface, scenery]).astype(np.float32)
    sett_in_asphalts_scenery = torch.tensor([[1.0, 0.0]])
    for shifts, expected in ((None, "asphalt"), (np.column_stack([0 * scenery, scenery[::-1] - scenery]), "sett")):
        head, _ = fitted(labels, features, shifts)
        assert head.describe(head(sett_in_asphalts_scenery))["surface_type"].item() == expected


def test_transplant_keeps_the_ground_ahead_and_swaps_the_corners():
    for shade in range(20):
        painted = paint(np.full((36, 48, 3), shade, np.uint8), np.full((36, 48, 3), 250, np.uint8))
        assert painted[-10:, 16:32].max() < 90 < painted[:2, [0, -1]].min()


def test_out_of_fold_outputs_cannot_learn_a_label_from_the_same_sequence():
    rng = np.random.default_rng(0)
    sequences = np.arange(200) // 4
    features = rng.normal(size=(50, 400)).astype(np.float32)[sequences]
    kinds = rng.choice(["asphalt", "sett"], 50)[sequences]
    labels = pd.DataFrame({"surface_type": kinds, "surface_quality": None, "sequence_id": sequences.astype(str)})
    head, unseen = fitted(labels, features)
    assert (head.describe(head(torch.from_numpy(features)))["surface_type"] == kinds).all()
    assert (head.describe(unseen)["surface_type"] == kinds).mean() < 0.7


def test_a_cpu_without_bfloat16_gives_the_features_of_plain_torch(monkeypatch):
    monkeypatch.setattr(device, "has_bfloat16", lambda _: False)
    encoder = Source.of_backbone("untrained:test_vit", 48).build().eval()
    crops = torch.randint(256, (3, *encoder.size[::-1], 3), generator=torch.Generator().manual_seed(0))
    with torch.inference_mode():
        plain = encoder(crops)
        device.speed_up(encoder.backbone, torch.device("cpu"))
        assert torch.allclose(encoder(crops), plain, atol=1e-4)
