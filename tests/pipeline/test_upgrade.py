"""Workspaces and model files that release 0.1.0 wrote. `scripts/store_workspaces.py` made the archive."""

import json
import shutil
import tarfile
from pathlib import Path

import geopandas
import pandas as pd
import pytest
import shapely
import yaml

import surfacevis
from surfacevis.datasets import learning
from surfacevis.imagery.stamp import photo_folder
from surfacevis.runner.fingerprints import digest
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import grid_town

pytest.importorskip("torch")

ARCHIVE = Path(__file__).parent / "stored" / "release-0.1.0.tar.xz"
LAB_VERSIONS = ["pool", "open", "test", "final"]
SAME_LABEL = ["image_id", "surface_type", "surface_quality", "unusable", "who", "round", "split"]


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="tar")
    return tmp_path


@pytest.fixture
def server(stored):
    with Mapillary(grid_town(5, 1)[1]) as server:
        change(stored / "lab/surfacevis.yaml", imagery=server.settings())
        (stored / "lab/mapillary_token.txt").write_text(TOKEN)
        yield server


def change(path, **settings):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings, sort_keys=False))


def batches(root):
    return sorted(path for kind in ("handout", "revision") for path in root.glob(f"annotations/*/ledger/*.{kind}.*"))


def assert_same_labels(stored, workspace, version):
    before = json.loads((stored / "labels.json").read_text())[f"{workspace}/{version}"]
    now = json.loads(surfacevis.read_table(stored / workspace, "labels", version).to_json(orient="records"))
    assert [[row[name] for name in SAME_LABEL] for row in now] == [[row[name] for name in SAME_LABEL] for row in before]


def test_a_labs_workspace_is_still_up_to_date(stored, server):
    root, before = stored / "lab", batches(stored / "lab")
    for version in LAB_VERSIONS:
        assert {step["state"] for step in surfacevis.status(root, version).steps} <= {"done", "waiting"}
        assert surfacevis.run(root, version).ran == []
        assert_same_labels(stored, "lab", version)
    assert (server.log, batches(root)) == ([], before)


def test_every_step_run_again_gives_the_same_labels_with_no_request_and_no_new_batch(stored, server):
    root, before = stored / "lab", batches(stored / "lab")
    selection = surfacevis.read_table(root, "selection", "pool")
    downloads = surfacevis.read_table(root, "downloads", "pool")
    for step in range(8):
        surfacevis.run_step(root, step, "pool", force=True)
    for version in LAB_VERSIONS:
        surfacevis.run(root, version)
        assert_same_labels(stored, "lab", version)
    assert (server.log, batches(root), list(root.rglob("kept-*"))) == ([], before, [])
    pd.testing.assert_frame_equal(surfacevis.read_table(root, "selection", "pool"), selection)
    pd.testing.assert_frame_equal(surfacevis.read_table(root, "downloads", "pool"), downloads)


def test_a_setting_changed_before_the_first_run_is_not_taken_as_done(stored, server):
    change(stored / "lab/configs/pool.yaml", seed=5)
    states = {step["key"]: step["state"] for step in surfacevis.status(stored / "lab", "pool").steps}
    assert (states["roads"], states["step1_tiles"], states["step4_select"]) == ("done", "stale", "stale")


@pytest.mark.parametrize("without_data", [False, True])
def test_a_towns_photos_keep_their_ids_labels_and_recipe(stored, without_data):
    root, before = stored / "town", batches(stored / "town")
    if without_data:
        shutil.rmtree(root / "data")
    result = surfacevis.run(root, "city")
    assert (result.waiting, batches(root), bool(result.ran)) == ([], before, without_data)
    assert_same_labels(stored, "town", "city")


@pytest.mark.parametrize(("added", "state"), [("ride.gpx", "done"), ("clip.360", "done"), ("new.jpg", "stale")])
def test_kinds_of_file_that_the_release_overlooked_are_no_change_in_the_folder(stored, added, state):
    (photo_folder(surfacevis.Workspace(stored / "town")) / added).touch()
    states = {step["key"]: step["state"] for step in surfacevis.status(stored / "town", "city").steps}
    assert states["step1_tiles"] == state


def test_the_class_folders_let_go_of_a_photo_that_is_deleted_after_the_upgrade(stored):
    root = stored / "town"
    surfacevis.run(root, "city")
    (copy,) = root.glob("data/versions/city/annotated/*/*/img_0-*.jpg")
    next(root.rglob("[Ii][Mm][Gg]_0.*")).unlink()
    lines = []
    surfacevis.run(root, "city", report=lines.append)
    assert not copy.exists() and not any("by hand" in line for line in lines)


def test_an_earlier_release_of_the_dataset_survives_a_new_one(stored, server):
    root = stored / "lab"
    before = {path.read_bytes() for path in (root / "releases").rglob("*") if path.is_file()}
    surfacevis.release(root, "final")
    assert before <= {path.read_bytes() for path in (root / "releases").rglob("*") if path.is_file()}
    assert server.asked("picture") == []


def test_models_predict_what_they_did(stored, cli):
    model, pictures = stored / "lab/data/versions/final/classifier.safetensors", stored.glob("lab/data/photos/*/1024")
    cli("classifier", "predict", model, next(pictures), "-o", stored / "now.csv")
    cli("potholes", "predict", stored / "potholes/model", stored / "potholes/images", "-o", stored / "now")
    for now, before in (("now.csv", "lab/said.csv"), ("now/potholes.csv", "potholes/said/potholes.csv")):
        before = pd.read_csv(stored / before)
        pd.testing.assert_frame_equal(pd.read_csv(stored / now)[before.columns], before, atol=0.05)


def test_its_review_is_not_held_again_after_the_loss_of_data(stored, server, monkeypatch):
    root, before = stored / "lab", batches(stored / "lab")
    surfacevis.run(root, "final")
    shutil.rmtree(root / "data")
    monkeypatch.setattr(learning, "out_of_fold", lambda *_: pytest.fail("trained again"))
    assert (surfacevis.run(root, "final").waiting, batches(root)) == ([], before)


@pytest.mark.parametrize(("layers", "state"), [(["a"], "done"), (["a", "b"], "stale")])
def test_an_area_file_of_which_it_read_one_layer_is_read_again(stored, server, layers, state):
    root = stored / "lab"
    for layer in layers:
        geopandas.GeoSeries([shapely.box(8, 49, 10, 50)], crs=4326).to_file(root / "area.gpkg", layer=layer)
    change(root / "surfacevis.yaml", area="area.gpkg")
    path = root / "data/versions/test/records/step0_test_cities.json"
    record = json.loads(path.read_text())
    record["inputs"]["area"] = digest(surfacevis.Workspace(root).digests.of(root / "area.gpkg"))
    path.write_text(json.dumps(record))
    assert surfacevis.status(root, "test").steps[1]["state"] == state
