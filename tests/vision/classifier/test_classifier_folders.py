import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytest.importorskip("torch")

from surfacevis.config.classifier import Classifier
from surfacevis.vision import trainer
from surfacevis.vision.classifier import embedding, folders
from surfacevis.vision.classifier.embedding import Embedder, Site
from surfacevis.vision.classifier.model import Model
from tests.dask_cluster import two_workers, with_a_worker_killed
from tests.prediction.surfaces import TINY, paint

CLASSES = ["asphalt/good", "asphalt/bad", "sett/good", "sett/bad", "unpaved"]
FLAGS = ["--backbone", TINY["backbone"], "--width", TINY["width"]]


def fill(folder, count, prefix, classes=CLASSES):
    for number, name in enumerate(classes * count):
        paint(folder / name / f"{prefix}{number}.jpg", *([None] if name == "no_street" else name.split("/")))
    return folder


@pytest.fixture(scope="module")
def root(tmp_path_factory, cli):
    root = tmp_path_factory.mktemp("folders")
    fill(root / "train", 12, "a")
    fill(root / "test", 8, "b")
    cli("classifier", "train", "--images", root / "train", "-o", root / "model.safetensors", *FLAGS)
    return root


def test_model_predicts_type_and_quality_of_new_photos(cli, root):
    cli("classifier", "predict", root / "model.safetensors", root / "test", "-o", root / "p.csv")
    rows = pd.read_csv(root / "p.csv")
    predicted = rows["surface_type"] + ("/" + rows["surface_quality"]).fillna("")
    assert rows["surface_type"].tolist() == rows["file"].str.split("/").str[0].tolist()
    assert (predicted == rows["file"].str.rpartition("/")[0]).mean() >= 0.9
    assert rows["usable_probability"].isna().all()
    assert set(rows["unknown_types"]) == {"concrete paving_stones"}
    sett = rows[rows["surface_type"] == "sett"]
    assert (sett[["p_excellent", "p_very_bad"]] == 0).all(axis=None)
    assert np.allclose(sett[["p_good", "p_intermediate", "p_bad"]].sum(axis=1), 1, atol=1e-3)


def test_only_the_focus_area_counts(root, tmp_path):
    pixels = np.array(Image.open(next((root / "test/sett/bad").iterdir())))
    Image.fromarray(pixels).save(tmp_path / "same.png")
    pixels[:33], pixels[:, :21], pixels[:, 75:] = 0, 255, 128
    Image.fromarray(pixels).save(tmp_path / "other.png")
    assert folders.predict(root / "model.safetensors", tmp_path)["quality_value"].nunique() == 1
    assert folders.predict(root / "model.safetensors", tmp_path, crop="none")["quality_value"].nunique() == 2


def test_evaluation_sets_the_model_beside_guessing(cli, root):
    result = cli("classifier", "evaluate", root / "model.safetensors", root / "test", "-o", root / "scores", "--json")
    scores = json.loads(result.stdout)
    assert (scores["model"]["type"]["accuracy"], scores["no_image"]["type"]["accuracy"]) == (1, 0.4)
    assert scores["model"]["quality"]["mae"] < scores["no_image"]["quality"]["mae"] / 2
    assert len(list((root / "scores").glob("*.png"))) == 3


def test_usable_is_judged_only_with_enough_rejections(root, tmp_path):
    images = fill(shutil.copytree(root / "train", tmp_path / "train"), 9, "c", ["no_street"])
    fill(tmp_path / "new", 2, "d", ["no_street", "sett/good"])
    for needed, expected in ((10, []), (9, [False, False, True, True])):
        folders.train(images, tmp_path / "m", settings=Classifier(**TINY, min_rejections=needed))
        usable = folders.predict(tmp_path / "m", tmp_path / "new")["usable_probability"].dropna()
        assert (usable > 0.5).tolist() == expected


def test_interrupted_training_embeds_no_finished_photo_again(root, tmp_path, monkeypatch):
    seen, real = [], embedding._embed_unit
    monkeypatch.setattr(embedding, "_embed_unit", lambda *given: seen.extend(given[-1]) or real(*given))
    embedder, paths = Embedder.of(Classifier(**TINY), Site(cache=tmp_path / "m.cache")), root.glob("train/**/*.jpg")
    finished, _ = next(embedder.batches(list(paths), []))
    seen.clear()
    folders.train(root / "train", tmp_path / "m", settings=Classifier(**TINY))
    assert sum(isinstance(photo, Path) for _, photo in seen) == 60 - len(finished)
    seen.clear()
    folders.train(root / "train", tmp_path / "m", settings=Classifier(**TINY))
    assert not seen


def test_fine_tuning_changes_the_backbone_and_resumes(root, tmp_path, monkeypatch):
    settings, epoch = Classifier(**TINY, fine_tune_epochs=2), trainer._Run.epoch
    whole = folders.train(root / "train", tmp_path / "whole", settings=settings)
    assert whole.settings["weights_id"] != Model(root / "model.safetensors").settings["weights_id"]
    assert folders.evaluate(whole.path, root / "test", tmp_path).model["type"]["accuracy"] == 1

    def killed(run, *given):
        epoch(run, *given)
        run.save(trainer.checkpoint_for(tmp_path / "cut"))
        raise KeyboardInterrupt

    monkeypatch.setattr(trainer._Run, "epoch", killed)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            folders.train(root / "train", tmp_path / "cut", settings=settings)
    assert folders.train(root / "train", tmp_path / "cut", settings=settings).name == whole.name


def test_dask_cluster_gives_the_local_table_even_if_a_worker_is_killed(cli, root, tmp_path):
    photos = fill(tmp_path / "photos", 40, "f")

    def predict(name):
        cli("-C", tmp_path, "classifier", "predict", root / "model.safetensors", photos, "-o", tmp_path / name)
        return (tmp_path / name).read_bytes()

    local = predict("local.csv")
    with two_workers() as client:
        (tmp_path / "surfacevis.yaml").write_text(f"dask_scheduler: {client.scheduler.address}")
        assert predict("remote.csv") == local
        assert with_a_worker_killed(client, lambda: predict("killed.csv")) == local


def test_model_of_other_features_is_refused(cli, root, tmp_path, monkeypatch):
    monkeypatch.setattr("surfacevis.vision.classifier.model.RECIPE", 0)
    command = ["classifier", "predict", root / "model.safetensors", root / "test", "-o", tmp_path / "p.csv"]
    assert "Train it again" in cli(*command, exit_code=2).stderr


def test_unreadable_photo_is_counted_and_the_rest_predicted(cli, root, tmp_path):
    fill(tmp_path / "in", 1, "e")
    (tmp_path / "in/broken.jpg").write_bytes(b"\xff\xd8 no picture")
    result = cli("classifier", "predict", root / "model.safetensors", tmp_path / "in", "-o", tmp_path / "p.csv")
    assert "Predicted 5 photos; 1 could not be read" in result.stdout
    assert "broken.jpg" in result.stderr


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("asfalt", "Did you mean 'asphalt'"),
        ("sett/excellent", "sett cannot be 'excellent'"),
        (".", "has no label"),
        ("Cobblestone/Bad", "too few labels to train on: 1 usable"),
    ],
)
def test_unusable_training_folder_is_explained(cli, tmp_path, folder, message):
    paint(tmp_path / "in" / folder / "1.jpg", "sett")
    result = cli("classifier", "train", "--images", tmp_path / "in", "-o", tmp_path / "m", *FLAGS, exit_code=2)
    assert message in result.stderr


@pytest.mark.parametrize("backbone", ["untrained:test_vit", "untrained:test_efficientnet", "untrained:test_resnet"])
def test_other_kinds_of_backbone_embed(root, backbone):
    embedder = Embedder.of(Classifier(backbone=backbone, width=50), Site())
    _, features = embedder.embed(sorted((root / "test/unpaved").iterdir()), [])
    assert np.isfinite(features).all()
    assert len(np.unique(features[:, : embedder.encoder.widths()[0]], axis=0)) == 8


def test_default_model_knows_real_surfaces(real_data, tmp_path):
    photos = real_data / "street/photos"
    labels = pd.read_csv(photos / "labels.csv").query("source == 'deep_pavements'")
    for number, row in enumerate(labels.groupby("surface").sample(20, random_state=0).itertuples()):
        target = tmp_path / ("train" if number % 4 else "test") / row.surface
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(photos / row.file, target)
    folders.train(tmp_path / "train", tmp_path / "m", settings=Classifier(crop="none", width=112))
    assert folders.evaluate(tmp_path / "m", tmp_path / "test", tmp_path).model["type"]["accuracy"] >= 0.7


def test_a_stored_model_predicts_under_the_names_that_its_classes_have_now(root):
    before = Model(root / "model.safetensors")
    now = Model(root / "model.safetensors", {"sett": "cobblestone", "unpaved": "asphalt"})
    assert list(now.classes.types) == ["asphalt", "concrete", "paving_stones", "cobblestone"]
    assert now.settings["counts"]["cobblestone/bad"] == 12
    old, new = before.out_of_fold(), now.out_of_fold()
    assert np.allclose(new["p_asphalt"], old["p_asphalt"] + old["p_unpaved"])
    assert set(new["surface_type"]) == {"asphalt", "cobblestone"}
