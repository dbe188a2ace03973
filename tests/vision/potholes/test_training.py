import json
import math
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch

from surfacevis.errors import UserError
from surfacevis.vision import losses
from surfacevis.vision.pictures import write_picture
from surfacevis.vision.potholes.detection import calibrate, from_logits
from surfacevis.vision.potholes.model import detect, load, train
from surfacevis.vision.potholes.network import Encoder
from surfacevis.vision.potholes.pasting import blend, with_damage
from surfacevis.vision.segmentation.pairs import Pair
from tests.vision.generated import patch_on_ground, write_pairs

TINY = {"backbone": "untrained:test_resnet", "columns": 10, "rows": 10, "batch": 8, "learning_rate": 0.02, "epochs": 2}


def test_peak_loss_takes_the_best_hit_and_the_worst_false_spot():
    logits, targets = torch.full((2, 64, 64), -50.0), torch.zeros(2, 64, 64)
    targets[0, 8:12, 8:12] = 1
    logits[0, 9, 9], logits[0, 9, 14], logits[0, 50, 50], logits[1, 9, 9] = 1, 9, -2, 3  # 9 is just beside the outline
    expected = (math.log1p(math.exp(-1)) + math.log1p(math.exp(-2)) + math.log1p(math.exp(3))) / 2
    assert losses.peaks(logits, targets, 8).item() == pytest.approx(expected)


@pytest.mark.parametrize("target", [0.0, 1.0])
def test_peak_loss_has_a_gradient_with_no_target_and_with_nothing_else(target):
    logits = torch.zeros(1, 21, 30, requires_grad=True)
    losses.peaks(logits, torch.full_like(logits, target), 8).backward()
    assert logits.grad.sum().item() == pytest.approx(0.5 - target)


def test_pasted_pothole_takes_on_the_light_of_its_new_road():
    picture, source = np.full((64, 64, 3), (0.4, 0.3, 0.2), np.float32), np.full((64, 64, 3), 0.8, np.float32)
    mask = np.zeros((64, 64), np.float32)
    source[20:30, 20:30], mask[20:30, 20:30] = 0.4, 1
    pasted = blend(picture, source, mask)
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


def road(rng, has_pothole=False, has_crack=False):
    """In the mask, 1 is the lane, 2 a crack and 4 a pothole."""
    picture, hole = patch_on_ground(rng, (20, 20, 20) if has_pothole else None)
    mask = 1 + hole.astype(np.uint8) * 4
    if has_crack:
        row = rng.integers(4, 52)
        picture[row : row + 8], mask[row : row + 8] = (200, 90, 90), 3
    return picture, mask


def sett(rng):
    """Its joints have the colour of cracks."""
    picture = rng.integers(200, 250, (64, 64, 3)).astype(np.uint8)
    picture[rng.integers(4) :: 4] = (200, 90, 90)
    return picture


@pytest.mark.parametrize("seed", range(5))
def test_pasted_damage_lies_on_the_ground_ahead_where_its_mask_says(seed):
    rng = np.random.default_rng(seed)
    (holed, hole), (cracked, crack) = road(rng, has_pothole=True), road(rng, has_crack=True)
    donors = [Pair("a", holed, hole >= 4, hole * (hole < 4)), Pair("b", cracked, crack >= 4, crack)]
    street = Pair("street", np.full((192, 256, 3), 200, np.uint8), np.zeros((192, 256), bool))
    (pasted,) = with_damage([street], donors, [3], rng)
    assert np.median(pasted.picture[pasted.mask]) < 80 and (pasted.picture[:60] == 200).all()
    assert np.argwhere(pasted.mask)[:, 0].mean() > 110 and set(np.unique(pasted.others)) <= {0, 3}
    assert (street.picture == 200).all()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("roads"), np.random.default_rng(0)
    write_pairs(folder, [road(rng, index % 2, index % 3 == 0) for index in range(48)])
    for index in range(8):
        write_picture(folder / f"sound/street {index % 2}/{index // 2}.png", sett(rng))
    for name, picture in {"crack": road(rng, False, True)[0], "hole": road(rng, True)[0], "sett": sett(rng)}.items():
        write_picture(folder / f"new/{name}.png", picture)
    return folder


def trained(data, output, **options):
    train(data / "images", data / "masks", output, **{"mask_threshold": 4, "val_share": 0.5, **TINY, **options})
    return output


@pytest.fixture(scope="module")
def highways_only(data):
    return trained(data, data / "highways", cracks=[2, 3])


def answers(cli, model, photos, output, *options):
    said = cli("potholes", "predict", model, photos, "-o", output, *options)
    table = pd.read_csv(output / "potholes.csv", index_col="image_id", dtype=str, keep_default_na=False)
    assert table["pothole_score"].astype(float).between(0, 1).all()
    return table[["pothole", "potholes", "crack"]].agg(",".join, axis=1).to_dict(), said.stderr


def test_cracks_are_reported_and_an_unfamiliar_road_gets_no_answer(cli, data, highways_only, tmp_path):
    guessed, warning = answers(cli, highways_only, data / "new", tmp_path, "--guess")
    assert guessed["sett"] != ",," and "No answer" not in warning and (tmp_path / "sett.png").exists()
    said, warning = answers(cli, highways_only, data / "new", tmp_path)
    assert said == {"crack": "False,0,True", "hole": "True,1,False", "sett": ",,"}
    assert "No answer for 1 of 3 photos" in warning and "--sound-roads" in warning
    assert not (tmp_path / "sett.png").exists()


def test_sound_roads_make_a_street_familiar_and_teach_that_it_is_undamaged(cli, data, tmp_path):
    model = trained(data, tmp_path / "model", cracks=[2, 3], sound_roads=data / "sound")
    said, _ = answers(cli, model, data / "new", tmp_path / "out")
    assert said == {"crack": "False,0,True", "hole": "True,1,False", "sett": "False,0,False"}


def test_what_is_found_on_sound_validation_photos_raises_the_bar_for_cracks(data, tmp_path):
    rng = np.random.default_rng(0)
    seam = road(rng, has_crack=True)[0]
    write_picture(tmp_path / "sound/0.png", sett(rng))
    write_picture(tmp_path / "sound/1.png", seam)  # held out for validation
    model = load(trained(data, tmp_path / "model", cracks=[3], sound_roads=tmp_path / "sound"))
    assert model.crack_threshold > 0 and detect(model, seam).crack_score == pytest.approx(0.5, abs=0.01)


def test_evaluation_counts_cracks_and_the_sound_roads_without_an_answer(cli, data, highways_only, tmp_path):
    rng = np.random.default_rng(1)
    pairs = write_pairs(tmp_path, [road(rng, index % 2, index < 2) for index in range(4)])
    said = cli("potholes", "evaluate", highways_only, *pairs, "--sound-roads", data / "new", "--json")
    measures = json.loads(said.stdout)["model"]
    assert (measures["crack_recall"], measures["crack_precision"], measures["unfamiliar"]) == (1, 1, 0)
    assert (measures["sound_unfamiliar"], measures["false_potholes"], measures["false_cracks"]) == (0.3333, 0.5, 0.5)


def test_a_stopped_run_keeps_its_features_and_ends_like_an_unbroken_one(data, highways_only, tmp_path, monkeypatch):
    describe, photos = Encoder.describe, []

    def stop_once(encoder, photo):
        photos.append(photo)
        if len(photos) == 31:
            raise KeyboardInterrupt
        return describe(encoder, photo)

    monkeypatch.setattr(Encoder, "describe", stop_once)
    with pytest.raises(KeyboardInterrupt):
        trained(data, tmp_path / "model", cracks=[2, 3])
    trained(data, tmp_path / "model", cracks=[2, 3])
    assert len(photos) == 48 + 1 and not (tmp_path / "model.features").exists()
    assert detect(load(tmp_path / "model"), photos[0]).score == detect(load(highways_only), photos[0]).score


def test_a_cache_is_kept_and_another_backbone_does_not_use_it(data, tmp_path):
    for seed, files in ((0, 48), (0, 48), (1, 96)):  # the seed sets an untrained backbone's weights
        model = trained(data, tmp_path / "model", cache=tmp_path / "cache", epochs=1, seed=seed)
        assert len(list((tmp_path / "cache").iterdir())) == files
    assert detect(load(model), sett(np.random.default_rng(0))).crack_score is None


def test_mistakes_are_refused_before_the_slow_part(data, tmp_path, monkeypatch):
    monkeypatch.setattr(Encoder, "describe", None)
    with pytest.raises(UserError, match="No mask marks a crack with 2"):
        trained(data, tmp_path / "model", cracks=[2])
    with pytest.raises(UserError, match="too much for cracks"):
        trained(data, tmp_path / "model", cracks=[1, 3])
    with pytest.raises(UserError, match=r"01\.png has a pothole in the masks"):
        trained(data, tmp_path / "model", sound_roads=data / "images")
    monkeypatch.setattr("shutil.disk_usage", lambda folder: Mock(free=1000))
    with pytest.raises(UserError, match="Give --cache a folder on another disk"):
        trained(data, tmp_path / "model")
