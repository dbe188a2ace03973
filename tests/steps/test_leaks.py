"""Training, evaluation, the filter, search and release leave out the same photos."""

import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import surfacevis
from surfacevis.datasets import leaks, learning
from surfacevis.datasets.job import Job
from surfacevis.runner.workspace import Workspace
from tests.prediction.surfaces import TINY
from tests.towns import CORNER, grid_site, tile_box

WEST = [{"name": "West", "area": tile_box(*CORNER)}]
WEST_TILE = f"{CORNER[0]}_{CORNER[1]}_14"


def test_a_test_area_added_after_labelling_is_left_out_everywhere(tmp_path, cli):
    pytest.importorskip("torch")
    with grid_site(tmp_path, 2, 1, per_road=6) as site:
        site.set(test_cities=[], classifier=TINY, version="mine")
        site.version("mine", selection={"classes": ["asphalt/good", "sett/bad"]})
        site.version("test", extends="test", selection={"per_class": 3})
        site.run("mine")
        site.answer("mine")
        assert len(surfacevis.train_classifier(tmp_path).settings["photos"]) == 24

        site.set(test_cities=WEST)
        site.run("test")
        site.answer("test", lambda photo: ("asphalt", "good"))
        site.run("test")
        refused = cli("classifier", "evaluate", "-C", tmp_path, exit_code=2).stderr
        assert "learnt from 12 photos that give away the test set" in refused

        labels = site.table("labels", "mine")
        outside = set(labels["image_id"][labels["tile"] != WEST_TILE])
        assert set(surfacevis.train_classifier(tmp_path).settings["photos"]) == outside
        assert (
            json.loads(cli("classifier", "evaluate", "--json", "-C", tmp_path).stdout)["scored_on"] == "the test photos"
        )
        job = Job(site.workspace, site.workspace.versions["mine"])
        assert set(learning.for_training(job, labels)["image_id"]) == outside  # what a search takes its examples from
        assert "skipped 12 too close to the test set" in cli("run-step", 8, "-C", tmp_path).stdout
        surfacevis.release(tmp_path, "mine", sizes=())
    (table,) = (tmp_path / "releases/mine").glob("street*.csv")
    assert set(pd.read_csv(table, dtype=str).iloc[:, 0]) == outside


photo = st.tuples(st.sampled_from("abcd"), st.sampled_from([WEST_TILE, "1_1_14", "2_2_14", "3_3_14"]), st.booleans())


@given(st.lists(photo, max_size=8))
def test_no_photo_left_for_training_shares_a_tile_or_sequence_with_the_test_set(tmp_path_factory, photos):
    root = tmp_path_factory.mktemp("leaks")
    (root / "surfacevis.yaml").write_text(json.dumps({"test_cities": WEST}))
    labels = pd.DataFrame(photos, columns=["sequence_id", "tile", "split"])
    labels = labels.assign(image_id=labels.index.astype(str), split=labels["split"].map({True: "test", False: "train"}))
    barred = labels[(labels["split"] == "test") | (labels["tile"] == WEST_TILE)]
    is_apart = ~labels["tile"].isin(barred["tile"]) & ~labels["sequence_id"].isin(barred["sequence_id"])
    is_left = leaks.leaking(Workspace(root), labels).isna() & (labels["split"] == "train")
    assert is_left.tolist() == is_apart.tolist()
