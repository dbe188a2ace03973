import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from surfacevis.errors import UserError
from surfacevis.vision import backbones, device, modelfile
from surfacevis.vision.potholes.model import detect, load
from surfacevis.vision.unet import UNet


def test_model_file_keeps_weights_settings_and_history(tmp_path):
    modelfile.save(tmp_path / "m", "roofs", {"w": torch.arange(3)}, {"crop": 9}, [{"epoch": 1}])
    file = modelfile.load(tmp_path / "m", "roofs")
    assert (file.weights["w"].tolist(), file.settings, file.history) == ([0, 1, 2], {"crop": 9}, [{"epoch": 1}])


@pytest.mark.parametrize(
    ("version", "box", "score"), [(1, [302, 198, 348, 242], 0.9959), (2, [300, 198, 345, 240], 0.9968)]
)
def test_pothole_model_of_an_earlier_format_answers_as_it_did(tmp_path, version, box, score):
    # A tiny model of generated pictures. The answer is that of the release that wrote it.
    model = load(Path(__file__).parent / f"stored/potholes-format-{version}.model", "cpu")
    model.save(tmp_path / "again")
    photo = np.full((480, 768, 3), 125, np.uint8)
    photo[200:241, 301:345] = 20
    for each in (model, load(tmp_path / "again", "cpu")):
        found = detect(each, photo)
        assert found.boxes.tolist() == [box]
        assert found.score == pytest.approx(score, abs=1e-3)
        assert found.is_familiar and found.crack_score is None


@pytest.mark.parametrize("command", ["potholes", "skeleton", "overhead"])
def test_another_tasks_model_is_named_for_what_it_is(cli, tmp_path, command):
    modelfile.save(model := tmp_path / "m", "roofs", {}, {}, [])
    more = ["--roads", model] if command == "overhead" else []
    result = cli(command, "predict", model, tmp_path, *more, "-o", tmp_path / "out.csv", exit_code=2)
    assert f"a model for 'roofs', not for '{command}'" in result.output


def test_pickles_foreign_weights_and_newer_formats_are_refused(tmp_path, monkeypatch):
    torch.save({}, tmp_path / "pickle")
    safetensors.torch.save_file({"w": torch.zeros(1)}, tmp_path / "foreign")
    for name in ("pickle", "foreign"):
        with pytest.raises(UserError, match="not a surfacevis model"):
            modelfile.load(tmp_path / name, "roofs")
    with monkeypatch.context() as patch:
        patch.setattr(modelfile, "FORMAT_VERSION", 99)
        modelfile.save(tmp_path / "newer", "roofs", {}, {}, [])
    with pytest.raises(UserError, match="newer surfacevis"):
        modelfile.load(tmp_path / "newer", "roofs")


def test_backbone_comes_from_a_folder(tmp_path):
    original = backbones.fetch("untrained:test_resnet").create()
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    with pytest.raises(UserError, match=r"no model\.safetensors"):
        backbones.fetch(str(tmp_path))
    safetensors.torch.save_file(original.state_dict(), tmp_path / "model.safetensors")
    assert torch.equal(backbones.fetch(str(tmp_path)).create().fc.weight, original.fc.weight)


def test_backbone_that_cannot_be_had_is_for_the_user_to_mend(monkeypatch):
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        backbones.fetch("resnt18")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="Cannot download the backbone"):
        backbones.fetch("timm/test_vit.r160_in1k")


def test_missing_device_lists_those_present():
    with pytest.raises(UserError, match=r"auto.*cpu"):
        device.choose("cuda:99")


@pytest.mark.parametrize("backbone", [None, backbones.Backbone("test_resnet"), backbones.Backbone("test_convnext")])
@pytest.mark.parametrize("shape", [(1, 1), (37, 70)])
def test_unet_answers_for_every_pixel_of_any_size(backbone, shape):
    assert UNet(backbone, width=8).eval()(torch.rand(2, 3, *shape)).shape == (2, *shape)
