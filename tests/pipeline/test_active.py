"""Active rounds through `run`, on generated photos with scripted answers."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import surfacevis
from surfacevis.extras import has_extra
from surfacevis.steps.next_round import CurvePoint, RoundFacts
from tests.prediction.surfaces import TINY, paint
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import Site, grid_town


def active(site, total, size, **recipe):
    selection = {"total": total, "active": {"round": size}} | recipe.pop("selection", {})
    site.version("mine", selection=selection, **recipe)
    site.set(annotators=1)


def test_rounds_go_out_one_at_a_time_within_the_caps_and_survive_the_loss_of_data(site):
    active(site, 25, 10, tiles={"hold_out": 0.25}, selection={"max_per_sequence": 1})
    site.version("set", kind="labelled", labels=["mine"])
    assert site.run("mine").waiting == ["10 answers to mine/all, in annotations/mine/"]
    assert site.run("mine").ran == []
    first = site.table("selection", "mine")
    assert first["split"].value_counts().to_dict() == {"train": 8, "test": 2}
    assert not first[first["split"] == "train"].duplicated(["surface", "smoothness"]).any()

    assert site.answer("mine") == 10
    site.run("mine")
    before = site.table("selection", "mine")
    shutil.rmtree(site.root / "data")
    site.run("mine")
    pd.testing.assert_frame_equal(site.table("selection", "mine"), before)

    sizes = []
    while site.run("set").waiting:  # a set that builds on the pool waits for all its rounds
        sizes.append(site.answer("mine"))
    labels = site.table("labels", "set")
    assert (sizes, len(labels), labels["sequence_id"].nunique()) == ([10, 5], 25, 25)
    assert (site.run("mine").ran, site.run("mine").waiting) == ([], [])


def test_a_round_can_be_kept_ready_and_a_deleted_photo_costs_no_label(site):
    active(site, 15, 5)
    site.run("mine", until=4)
    site.server.deleted = set(site.table("selection", "mine")["image_id"][:2])
    site.run("mine", ahead=True)
    assert (site.run("mine").ran, site.answer("mine")) == ([], 8)
    while site.run("mine").waiting:
        site.answer("mine")
    assert len(site.table("labels", "mine")) == 15


@pytest.mark.skipif(not has_extra("vision"), reason="needs the vision extra")
def test_the_model_finds_the_rare_types_in_a_town_with_few_and_wrong_tags(tmp_path, cli):
    ways, photos = grid_town(4, 1, per_road=3)
    ways = {way: (line, {"highway": "residential"}) for way, (line, _) in ways.items()}
    ways |= {way: (ways[way][0], {"highway": "residential", "surface": "asphalt"}) for way in list(ways)[::2]}
    kinds = ["sett", "unpaved", *["asphalt"] * 18]
    truth = {photo: kinds[number % 20] for number, photo in enumerate(photos["image_id"])}

    def picture(photo, size):
        paint(path := Path(tmp_path, "painted", f"{photo}.jpg"), truth[photo], "bad")
        return path.read_bytes()

    with Mapillary(photos) as server:
        server.picture = picture
        site = Site(tmp_path, server, write_osm(tmp_path / "town.osm", ways).name)
        site.set(classifier=TINY)
        active(site, 80, 16, tiles={"hold_out": 0.25})
        while site.run("mine").waiting:
            site.answer("mine", lambda photo: (truth[photo], "bad"))

    selection, status = site.table("selection", "mine"), surfacevis.status(tmp_path, "mine")
    rounds = [entry.rows().query("split == 'train'") for entry in site.ledger("mine").entries("chosen")]
    assert set(rounds[0]["image_id"].map(truth)) == {"asphalt", "sett", "unpaved"}
    assert rounds[-1]["suggested_surface"].tolist() == rounds[-1]["image_id"].map(truth).tolist()
    assert rounds[0]["suggested_surface"].equals(rounds[0]["surface"])
    assert selection["suggested_surface"][selection["split"] == "test"].isna().tolist() == [True] * 20
    assert [(point["labels"], point["type_macro_f1"]) for point in status.curve] == [(16, 1), (32, 1), (48, 1)]
    assert "rest on 20 test photos" in cli("-C", tmp_path, "status", "--version", "mine").stdout
    assert "Would more labels help?" in surfacevis.report(tmp_path, "mine").read_text("utf-8")


@pytest.mark.parametrize(
    ("types", "grades", "gain", "words"),
    [
        (0.01, 0.03, 0, "stopped helping"),
        (0.01, 0.2, 0, "types have settled"),
        (0.1, 0, 0, "still help"),
        (0.01, 0.03, 0.02, "still help"),
    ],
)
def test_when_more_labels_have_stopped_helping(types, grades, gain, words):
    curve = [
        CurvePoint(labels=20 * number, type_macro_f1=0.8 + number * gain, types_changed=types, grades_changed=grades)
        for number in range(1, 5)
    ]
    assert words in RoundFacts(curve=curve).verdict
    assert RoundFacts(curve=curve[:3]).verdict is None
