"""`map-roads` with no model: it builds one from descriptions, tags and whatever labels there are."""

import pytest

from surfacevis import evaluate_classifier, map_roads
from surfacevis.commands.importing import import_files
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from tests.prediction.surfaces import TINY, paint, read_by_colour
from tests.publish.streets import layer, street_photos, write_streets
from tests.stand_ins.mapillary import Mapillary
from tests.towns import Site

pytest.importorskip("torch")

from surfacevis.vision.classifier.model import Model

SEEN = dict(enumerate(["asphalt", "sett", "unpaved"] * 4, 1))
MODEL = "data/versions/own/automatic.safetensors"


def town(root, tags=None, seen=SEEN, **classifier):
    """Twelve streets with six photos each. `sky` is a ride with the camera pointing up."""
    streets = {
        way: (
            {"highway": "track"} | ({"surface": tags[way]} if way in (tags or {}) else {}),
            [(range(20, 190, 30), f"{kind}/bad")],
        )
        for way, kind in seen.items()
    }
    taken = street_photos(streets)
    taken["file"] = taken["image_id"] + ".jpg"
    for photo in taken.itertuples():
        paint(root / "photos" / photo.file, None if photo.surface_type == "sky" else photo.surface_type, "good")
    taken[["file", "lon", "lat", "sequence_id"]].to_csv(root / "photos/positions.csv", index=False)
    with Mapillary() as unused:
        site = Site(root, unused, write_streets(root, streets))
    site.set(imagery={"source": "folder", "path": "photos"}, classifier=TINY | classifier)
    site.version("own", matching={"max_distance_m": 5})
    site.photos = taken
    return site


def test_words_alone_give_a_map_that_says_so_and_claims_no_grade(tmp_path, cli, monkeypatch):
    shown, site = read_by_colour(monkeypatch), town(tmp_path, seen=SEEN | {13: "sky"})
    command = ["-C", tmp_path, "map-roads", "--version", "own", "-o", tmp_path / "roads.gpkg"]
    said = cli(*command).stdout
    assert "Built a model" in said and "Grades need labels" in said and "are poor" not in said
    made = map_roads(tmp_path, "own", tmp_path / "roads.gpkg")
    ways = layer(made)
    assert ways["surface_type"].dropna().to_dict() == SEEN
    assert ways["why_not"][13] == "unclear photos" and ways["surface_quality"].isna().all()
    assert (
        set(ways["learnt_from"].dropna())
        == {made.learnt_from}
        == {"the descriptions of the types, with no labels by people"}
    )
    assert "The model learnt from the descriptions" in made.page.read_text("utf-8")
    assert not made.ran and len(shown) == len(site.photos)

    site.set(classes={"descriptions": {"sett": "Kopfsteinpflaster"}})
    assert "Built a model" in cli(*command).stdout


def test_tags_mend_the_words_but_none_vouches_for_itself(tmp_path, monkeypatch):
    read_by_colour(monkeypatch, {"sett": "concrete"})
    tags = {2: "sett", 5: "cobblestone", 8: "sett", 11: "sett", 1: "unpaved", 4: "asphalt"}
    town(tmp_path, tags | {13: "asphalt", 14: "asphalt", 15: "asphalt"}, SEEN | dict.fromkeys([13, 14, 15], "sky"))
    made = map_roads(tmp_path, "own")
    assert layer(made)["surface_type"].dropna().to_dict() == SEEN
    checks = layer(made, "to_check")
    assert checks.index[checks["surface_contradicted"]].tolist() == [1]
    assert "OSM's tags" in checks["learnt_from"][1]

    model = Model(tmp_path / MODEL)
    assert set(model.fold_of_way) >= set(map(str, tags))


def test_the_only_way_with_a_tag_is_judged_as_if_it_had_none(tmp_path, monkeypatch):
    read_by_colour(monkeypatch)
    town(tmp_path, {3: "paving_stones"}, {1: "asphalt", 2: "asphalt", 3: "sett"})
    assert layer(map_roads(tmp_path, "own"))["surface_type"][3] == "sett"


def test_test_photos_and_their_neighbours_are_not_learnt_from(tmp_path, monkeypatch):
    from surfacevis.datasets import weak_learning

    shown, site = read_by_colour(monkeypatch), town(tmp_path)
    job, photos = Job(site.workspace, site.workspace.versions["own"]), site.photos
    photos = photos.assign(path="photos/" + photos["file"], surface=photos["surface_type"], way_id=photos["way"])
    job.ledger.add("handout", "c1", photos[["image_id", "sequence_id"]][:1].assign(split="test"))
    learnt = weak_learning.train(job, photos, tmp_path / "model").settings["photos"]
    assert set(learnt) == {path.stem for path in shown} == set(photos["image_id"][photos["way"] != 1])


def test_imported_predictions_come_first(tmp_path, monkeypatch):
    shown, site = read_by_colour(monkeypatch), town(tmp_path)
    site.photos[["file"]].set_axis(["image_id"], axis=1).assign(model_prediction="concrete").to_csv(tmp_path / "p.csv")
    import_files(tmp_path, [tmp_path / "p.csv"], "own")
    assert not map_roads(tmp_path, "own").learnt_from and not shown


def test_without_the_image_text_model_it_says_what_to_fetch_and_where_to_put_it(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    town(tmp_path, image_text_model="nobody/not-stored")
    with pytest.raises(UserError, match=r"fetch config\.json, model\.safetensors, tokenizer\.json from .* a folder"):
        map_roads(tmp_path, "own")


def test_evaluate_scores_the_maps_model_with_the_labels_that_came_after_the_map(tmp_path, monkeypatch):
    read_by_colour(monkeypatch, {"sett": "concrete"})
    town(tmp_path)
    photos = layer(map_roads(tmp_path, "own"), "photos").reset_index().query("way_id <= 6")
    labels = photos.assign(surface_type=photos["way_id"].map(SEEN), surface_quality="bad", train=photos["way_id"] <= 3)
    labels = labels.rename(columns={"image_id": "mapillary_image_id"}).filter(regex="image_id|surface_|train")
    labels.to_csv(tmp_path / "labels.csv", index=False)
    import_files(tmp_path, [tmp_path / "labels.csv"], "own")
    result = evaluate_classifier(tmp_path, "own")
    assert (result.scored_on, result.model["type"]["accuracy"]) == ("the test photos", 1)
