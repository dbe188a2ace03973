"""The filter, the audit and the reviews, from imported predictions and scripted answers."""

import json

import pytest

from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.commands.importing import import_predictions
from surfacevis.datasets import predictions, tables
from surfacevis.errors import UserError
from surfacevis.steps.audit import work as audit
from surfacevis.steps.review import QualityReview, TypeReview
from surfacevis.steps.step6_batches.work import filter_chunk
from tests.annotation.world import World

VERSIONS = {
    "pool": {"chunks": {"c1": {"per_class": 5, "filter": {"learn_from": ["V0.4"]}}}},
    "checked": {"kind": "labelled", "labels": ["pool"], "audit": {"of": "pool"}},
    "setts": {"kind": "labelled", "labels": ["pool"], "review_types": ["sett"]},
}


@pytest.fixture
def world(tmp_path, without_vision):
    return World(tmp_path, VERSIONS, annotators=1)


def bring(world, header, *rows, version="pool"):
    (world.root / "p.csv").write_text("\n".join([header, *rows]))
    return import_predictions(world.job(version), world.root / "p.csv")


def label(world, labels, **columns):
    world.hand_out(world.photos(labels, **columns), "c1")
    answer_open_tasks(world.workspace, "pool", lambda photo: tuple(labels[photo].split("/")))
    for version in VERSIONS:
        world.step7(version)


def tasks(world, version, chunk):
    files = sorted((world.job(version).folder / "batches" / chunk).glob("*.json"))
    return [task["data"] for path in files for task in json.loads(path.read_text())]


def test_missing_prediction_is_neither_kept_nor_discarded(world):
    header = "image_id,predictor,surface_type,usable_probability"
    bring(world, header, "1.0,m,asphalt,", "2,m,sett,0.9", "3,m,asphalt,0.2", "4,m,,")
    kept, discards, missing, _ = filter_chunk(world.job().of("pool/c1"), world.photos("12345"))
    assert kept["image_id"].tolist() == ["1"]
    assert discards[["image_id", "predicted_type", "reason"]].to_numpy().tolist() == [
        ["2", "sett", "the model disagrees with OSM"],
        ["3", "asphalt", "looks unusable"],
    ]
    assert missing["image_id"].tolist() == ["4", "5"]


def test_without_model_or_predictions_both_remedies_are_named(world):
    with pytest.raises(UserError, match=r"\[vision\].\n.*surfacevis import FILE --version pool --chunk c1"):
        filter_chunk(world.job().of("pool/c1"), world.photos("1"))


def test_importing_again_changes_nothing_and_a_later_file_overrides(world):
    for kind in ("sett", "sett", "asphalt"):
        bring(world, "image_id,model_prediction", f"1,{kind}", "2,sett")
    assert len(world.job().ledger.entries("predictions")) == 2
    assert predictions.read_predictions(world.job())["surface_type"].tolist() == ["asphalt", "sett"]


def test_type_review_sends_likeliest_errors_first_once_and_answers_return(world):
    label(world, dict.fromkeys(["11", "12", "13", "14", "15"], "asphalt/good"), split=["train"] * 4 + ["test"])
    rows = ["11,sett,0.6", "12,asphalt,0.9", "13,sett,0.99", "15,sett,1"]
    bring(world, "image_id,model_prediction,class_probability", *rows, version="checked")
    outcome = TypeReview(world.job("checked")).run()
    assert (outcome.kept, outcome.dropped["without a prediction"], outcome.dropped["held out for testing"]) == (3, 1, 1)
    sent = tasks(world, "checked", "type-review")
    assert [(task["image_id"], task["prelabel_surface"]) for task in sent] == [("13", "asphalt"), ("11", "asphalt")]

    answer_open_tasks(world.workspace, "checked", lambda photo: ("sett" if photo == "13" else "asphalt", "good"))
    assert world.labels("checked")["13"] == "sett/good"
    TypeReview(world.job("checked")).run()
    assert tasks(world, "checked", "type-review") == sent


def test_quality_review_looks_both_ways_and_only_at_its_types(world):
    label(world, {"21": "sett/good", "22": "sett/bad", "23": "sett/bad", "24": "asphalt/bad"})
    rows = [f"{photo},{value},quality,sett,bad" for photo, value in {"21": 3.2, "22": 2.1, "23": 3, "24": 1}.items()]
    bring(world, "Image,Prediction,Level,Level_0,Level_1", *rows, version="setts")
    QualityReview(world.job("setts")).run()
    review = tables.read(world.job("setts"), "review")
    assert review["image_id"].tolist() == ["22", "21"]
    assert review["score"].tolist() == pytest.approx([1.9, 1.2])


def test_review_does_not_trust_predictions_of_a_model_that_learnt_the_labels(world):
    label(world, {"1": "asphalt/good"})
    bring(world, "image_id,model_prediction", "1,asphalt")
    world.job("checked").ledger.add("predictions", "all", predictions.read_predictions(world.job()), model="m")
    with pytest.raises(UserError, match="needs predictions"):
        TypeReview(world.job("checked")).run()


def test_audit_draws_a_tenth_of_all_discards_and_estimates_the_cost(world):
    label(world, dict.fromkeys(map(str, range(100, 120)), "sett/bad"))
    ledger = world.job().ledger
    ledger.add("discard", "c1", world.photos([str(number) for number in range(200, 230)]))
    ledger.add("discard", "c5", world.photos([str(number) for number in range(300, 311)]))
    ledger.add("restore", "c5", world.photos(["310"]))
    for _ in range(2):
        assert audit.run(world.job("checked")).kept == 4
    drawn = tasks(world, "checked", "audit")
    assert len(drawn) == 4
    assert not any("prelabel_surface" in task for task in drawn)

    lost = {task["image_id"] for task in drawn[:2]}
    answer_open_tasks(world.workspace, "checked", lambda photo: ("sett", "bad") if photo in lost else None)
    cost = world.step7("checked").facts.filter_cost.model_dump()
    assert (cost["discards"], cost["audited"]) == (40, 4)
    assert cost["classes"] == {"sett/bad": {"found": 2, "lost": 20, "interval": [6, 34], "kept": 20, "share_lost": 0.5}}


@pytest.mark.parametrize(("doubted", "sent"), [(30, 30), (31, 0)])
def test_a_model_that_doubts_over_a_third_of_the_labels_sends_none_to_people(world, doubted, sent):
    photos = [str(number) for number in range(100, 190)]
    label(world, dict.fromkeys(photos, "asphalt/good"))
    rows = [f"{photo},{'sett' if place < doubted else 'asphalt'}" for place, photo in enumerate(photos)]
    bring(world, "image_id,model_prediction", *rows, version="checked")
    outcome = TypeReview(world.job("checked")).run()
    assert len(tasks(world, "checked", "type-review")) == sent
    assert len(tables.read(world.job("checked"), "review")) == doubted
    assert any("people are not asked" in note for note in outcome.notes) == (not sent)
