import numpy as np
import pandas as pd
import pytest

torch = pytest.importorskip("torch")

from surfacevis.config.classes import Classes  # noqa: E402
from surfacevis.prediction import measures  # noqa: E402
from surfacevis.prediction.splits import grouped_folds  # noqa: E402
from surfacevis.vision.classifier.fitting import fit  # noqa: E402
from surfacevis.vision.classifier.head import Targets  # noqa: E402


def fitted(labels, features):
    labels = labels.assign(image_id=labels.index.astype(str))
    return fit(features, Targets.of(labels, Classes()), Classes(), grouped_folds(labels), 30)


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


def test_out_of_fold_outputs_cannot_learn_a_label_from_the_same_sequence():
    rng = np.random.default_rng(0)
    sequences = np.arange(200) // 4
    features = rng.normal(size=(50, 400)).astype(np.float32)[sequences]
    kinds = rng.choice(["asphalt", "sett"], 50)[sequences]
    labels = pd.DataFrame({"surface_type": kinds, "surface_quality": None, "sequence_id": sequences.astype(str)})
    head, unseen = fitted(labels, features)
    assert (head.describe(head(torch.from_numpy(features)))["surface_type"] == kinds).all()
    assert (head.describe(unseen)["surface_type"] == kinds).mean() < 0.7
