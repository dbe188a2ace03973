import json
from unittest.mock import Mock

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

from tests.vision.generated import patch_on_ground, write_pairs


def frames(count, seed):
    """Every second one has a pothole."""
    rng = np.random.default_rng(seed)
    return [patch_on_ground(rng, (20, 20, 20) if index % 2 else None) for index in range(count)]


@pytest.fixture(scope="module")
def model(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("potholes")
    recipe = ["--backbone", "untrained:test_resnet", "--size", "quick", "--epochs", 1, "--batch", 8]
    pairs = write_pairs(folder, frames(48, 0))
    cli("potholes", "train", *pairs, "-o", folder / "model", *recipe, "--val-share", 0.5, "--learning-rate", 0.02)
    assert {path.name for path in folder.iterdir() if not path.name.startswith(".")} == {"images", "masks", "model"}
    return folder / "model"


def test_folder_gives_masks_tables_and_drawings_despite_a_bad_file(cli, model, tmp_path):
    write_pairs(tmp_path, frames(4, 1))
    (tmp_path / "images/broken.jpg").write_text("no photo")
    result = cli("potholes", "predict", model, tmp_path / "images", "-o", out := tmp_path / "out")
    assert "broken.jpg" in result.stderr and "Skipped 1" in result.stdout
    table = pd.read_csv(out / "potholes.csv", dtype={"image_id": str})
    assert table.drop(columns="pothole_score").to_dict("list") == {
        "image_id": ["00", "01", "02", "03"],
        "pothole": [False, True, False, True],
        "potholes": [0, 1, 0, 1],
    }
    assert np.unique(Image.open(out / "01.png")).tolist() == [0, 255]
    assert not np.asarray(Image.open(out / "00.png")).any()
    assert sorted(path.name for path in (out / "drawn").iterdir()) == ["01.jpg", "03.jpg"]
    assert len(pd.read_csv(out / "boxes.csv")) == 2


@pytest.fixture
def video(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "drive.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (64, 64))
    for picture, _ in frames(6, 2):
        writer.write(picture)
    writer.release()
    return tmp_path / "drive.avi"


def test_video_gives_a_row_a_frame_and_a_drawn_video(cli, model, video, tmp_path):
    cli("potholes", "predict", model, video, "-o", tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/potholes.csv")
    assert table["pothole"].tolist() == [False, True] * 3
    assert table["seconds"].tolist() == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert (tmp_path / "out/drive_000001.png").exists()
    assert cv2.VideoCapture(str(tmp_path / "out/drawn/drive.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 6


def test_second_run_on_a_video_removes_the_first_ones_masks_and_no_other_file(cli, model, video, tmp_path):
    (tmp_path / "drive_000000.png").write_text("the user's own")
    cli("potholes", "predict", model, video, "-o", tmp_path)
    cli("potholes", "predict", model, video, "-o", tmp_path, "--frames", 2)
    assert sorted(path.stem for path in tmp_path.glob("*.png")) == ["drive_000000", "drive_000001"]


def test_folder_of_folders_is_refused_with_the_reason(cli, model, tmp_path):
    write_pairs(tmp_path / "rides", frames(1, 0))
    result = cli("potholes", "predict", model, tmp_path / "rides", "-o", tmp_path / "out", exit_code=2)
    assert "subfolders are not read" in result.stderr


def test_camera_stops_after_the_frames_asked_for(cli, model, video, tmp_path, monkeypatch):
    cameras = {2: cv2.VideoCapture(str(video))}
    monkeypatch.setattr(cv2, "VideoCapture", cameras.get)
    cli("potholes", "predict", model, "camera:2", "--frames", 3, "-o", tmp_path / "out")
    assert len(pd.read_csv(tmp_path / "out/potholes.csv")) == 3


def test_ctrl_c_keeps_what_the_camera_saw(cli, model, tmp_path, monkeypatch):
    read = Mock(side_effect=[*((True, picture) for picture, _ in frames(4, 2)), KeyboardInterrupt])
    with monkeypatch.context() as patch:
        patch.setattr(cv2, "VideoCapture", lambda number: Mock(read=read, get=lambda what: -1))
        cli("potholes", "predict", model, "camera", "-o", tmp_path)
    assert pd.read_csv(tmp_path / "potholes.csv")["pothole"].tolist() == [False, True] * 2
    (drawn,) = (tmp_path / "drawn").iterdir()
    assert cv2.VideoCapture(str(drawn)).get(cv2.CAP_PROP_FRAME_COUNT) == 4


@pytest.mark.parametrize(("name", "message"), [("a.mp4", "Cannot get a frame"), ("a.jpg", "Cannot read the picture")])
def test_unreadable_input_gets_one_message(cli, model, tmp_path, name, message):
    (tmp_path / name).write_text("broken")
    assert message in cli("potholes", "predict", model, tmp_path / name, "-o", tmp_path / "out", exit_code=2).stderr


def test_evaluation_sets_the_model_beside_its_baselines(cli, model, tmp_path):
    result = cli("potholes", "evaluate", model, *write_pairs(tmp_path, frames(10, 3)), "-o", tmp_path / "out", "--json")
    table = json.loads(result.stdout)
    assert (table["model"]["accuracy"], table["always no"]["accuracy"]) == (1, 0.5)
    assert table["model"]["union_box_iou"] > max(0.5, table["one fixed box"]["union_box_iou"])
    assert table["HOG + SVM"]["roc_auc"] > 0.5
    assert {path.stem for path in (tmp_path / "out").iterdir()} == {"boxes", "confusion", "learning-curves"}


def test_onnx_export_carries_the_calibration(cli, model, tmp_path):
    cli("potholes", "export", model, "-o", tmp_path / "model.onnx", "--size", 80, 48)
    exported = onnx.load(tmp_path / "model.onnx")
    assert [side.dim_value for side in exported.graph.output[0].type.tensor_type.shape.dim] == [1, 48, 80]
    assert float({entry.key: entry.value for entry in exported.metadata_props}["slope"]) not in (0, 1)


def test_validation_photos_may_not_be_training_photos(cli, tmp_path):
    pairs = write_pairs(tmp_path, frames(2, 0))
    result = cli("potholes", "train", *pairs, "--val-images", tmp_path / "images", "-o", tmp_path / "m", exit_code=2)
    assert "is in both" in result.stderr
