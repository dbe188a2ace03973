"""Training inside a workspace: the filter, the reviews and the `classifier` commands."""

import json

import pytest

from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.datasets import predictions, tables
from surfacevis.errors import UserError
from surfacevis.steps.review import QualityReview, TypeReview
from surfacevis.steps.step6_batches.work import filter_chunk
from tests.annotation.world import World
from tests.prediction.surfaces import TINY, paint_all

pytest.importorskip("torch")

COUNTS = {"asphalt/good": 16, "asphalt/bad": 16, "sett/good": 16, "sett/bad": 16, None: 10}
VERSIONS = {
    "more": {"chunks": {"c1": {"per_class": 5, "filter": {"learn_from": ["pool"]}}}},
    "checked": {"kind": "labelled", "labels": ["pool"]},
}


def labelled_world(root, wrong=(), test=(), counts=COUNTS):
    world = World(root, VERSIONS, annotators=1, classifier=TINY | {"min_rejections": 10})
    photos = paint_all(root, counts)
    world.hand_out(photos.assign(split=["test" if photo in test else "train" for photo in photos["image_id"]]))
    rows = photos.dropna(subset="surface").itertuples()
    truth = {row.image_id: (row.surface, row.smoothness) for row in rows} | dict(wrong)
    answer_open_tasks(world.workspace, "pool", truth.get)
    world.step7()
    return world


def with_downloads(world, photos):
    job = world.job("more")
    tables.write(job, "selection", photos.drop(columns="path").assign(chunk="c1"))
    tables.write(job, "downloads", photos[["image_id", "path"]], "c1")
    return job


def test_filter_trains_by_itself_and_spares_types_that_it_never_saw(tmp_path):
    world = labelled_world(tmp_path)
    photos = paint_all(tmp_path, {"asphalt/good": 2, "sett/bad": 2, None: 1}, first=101)
    photos["surface"] = ["asphalt", "sett", "sett", "concrete", "concrete"]
    kept, discards, missing, notes = filter_chunk(world.job().of("more/c1"), photos)
    assert kept["image_id"].tolist() == ["101", "103", "104"]
    assert discards["reason"].tolist() == ["the model disagrees with OSM", "looks unusable"]
    assert missing.empty
    assert "learnt from 64 labels" in notes[0]
    assert len(predictions.read_predictions(world.job("more"))) == 5


def test_too_few_labels_are_a_clear_error(tmp_path):
    world = labelled_world(tmp_path, counts={"sett/bad": 4})
    with pytest.raises(UserError, match="too few labels to train on: 4 usable photos"):
        filter_chunk(world.job().of("more/c1"), paint_all(tmp_path, {"sett/bad": 1}, first=9))


def test_reviews_find_planted_errors_that_a_model_trained_on_them_would_repeat(tmp_path):
    wrong = {"3": ("sett", "good"), "5": ("asphalt", "bad"), "20": ("asphalt", "good"), "7": ("sett", "bad")}
    world = labelled_world(tmp_path, wrong, test=["7"])
    world.step7("checked")
    for step in (TypeReview, QualityReview):
        step(world.job("checked")).run()
    found = tables.read(world.job("checked"), "review").groupby("review")["image_id"].agg(list)
    assert found["type"] == ["3"]
    assert set(found["quality"][:2]) == {"5", "20"}


def test_model_is_scored_on_test_photos_that_it_never_learnt(cli, tmp_path):
    test = ["1", "2", "33", "34"]
    labelled_world(tmp_path, test=test)
    # Three more photos share a sequence with a test photo.
    assert "learnt from 57 labels" in cli("-C", tmp_path, "classifier", "train", "--version", "pool").stdout
    scores = json.loads(cli("-C", tmp_path, "classifier", "evaluate", "--version", "pool", "--json").stdout)
    assert (scores["scored_on"], scores["model"]["type"]["photos"]) == ("the test photos", 4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("classifier train --version pool --device cuda:99", "no device 'cuda:99'"),
        ("classifier train --version pool -o .", "is a folder"),
        ("classifier train --version pool -o surfacevis.yaml", "would replace it"),
        ("classifier train --version pool --labels osm", "no OSM tags"),
        ("classifier evaluate --version pool -o surfacevis.yaml", "is a file"),
        ("classifier predict --version more", "surfacevis run --version more --until 5"),
        ("classifier predict --version more --chunk c2", "no chunk 'c2'"),
        ("find similar --version checked", "not a pool of photos"),
        ("find vlm --version more", "surfacevis run --version more --until 5"),
    ],
)
def test_mistaken_command_says_how_to_mend_it(cli, tmp_path, monkeypatch, command, message):
    labelled_world(tmp_path, counts={"sett/bad": 10})
    monkeypatch.chdir(tmp_path)
    assert message in cli(*command.split(), exit_code=2).stderr


def test_weak_model_is_marked_and_still_doubts_a_wrong_tag(cli, tmp_path):
    world = World(tmp_path, VERSIONS, classifier=TINY)
    photos = paint_all(tmp_path, {"asphalt/good": 14, "sett/bad": 14})
    photos.loc[0, "surface"] = "sett"
    job = with_downloads(world, photos)
    command = ["-C", tmp_path, "classifier", "train", "--version", "more"]
    assert "--labels osm" in cli(*command, exit_code=2).stderr
    assert "without its own tag" in cli(*command, "--labels", "osm").stdout
    for _ in range(2):
        cli("-C", tmp_path, "classifier", "predict", "--version", "more", "--chunk", "c1")
    assert len(job.ledger.entries("predictions")) == 1
    discards = filter_chunk(job.of("more/c1"), photos).discards
    assert discards["image_id"].tolist() == ["1"]
    assert discards["predictor"].str.startswith("weak-").all()
