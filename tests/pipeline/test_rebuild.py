"""However a workspace got where it is, `data/` holds what a rebuild would give, and `status` tells the truth."""

import shutil

import geopandas
import pandas as pd
import pyogrio
import pyproj
import pytest
import shapely

import surfacevis
from surfacevis.datasets.predictors import Purpose, predictor_for
from surfacevis.prediction.table import complete
from surfacevis.steps.review import work as review
from tests.towns import CORNER, grid_town, numbered, tile_box

IN_CHUNKS = {"c0": {"per_class": 1, "inter_rater": True}, "c1": {"per_class": 1}, "c2": {"per_class": "all"}}


def finish(site, version="mine"):
    while site.run(version).waiting:
        assert site.answer(version)


def files_in(site, folder, version="mine"):
    top = site.root / "data/versions" / version / folder
    return sorted(path.relative_to(top) for path in top.rglob("[!.]*") if path.is_file())


def handed_out(site):
    return site.ledger("mine").rows("handout")["chunk"].value_counts().to_dict()


def test_the_class_folders_are_whole_after_the_loss_of_data(site):
    site.version("mine", selection={"per_class": 3}, chunks=IN_CHUNKS)
    finish(site)
    before = files_in(site, "annotated")
    shutil.rmtree(site.root / "data")
    site.run("mine")
    assert (files_in(site, "annotated"), len(before)) == (before, 54)


def test_extra_tiles_and_lost_photos_survive_the_loss_of_data(site):
    tiles = {"strategy": "random", "count": 1, "extra_rounds": 3}
    site.version("mine", tiles=tiles, selection={"per_class": 6, "classes": ["sett"]})
    site.run("mine", until=4)
    site.server.deleted = set(site.table("selection", "mine")["image_id"][:2])
    site.run("mine")
    before = {name: site.table(name, "mine") for name in ("tiles", "selection", "downloads")}
    assert (len(before["tiles"]), before["downloads"]["reason"].count()) == (2, 2)
    shutil.rmtree(site.root / "data")
    site.run("mine")
    for name, table in before.items():
        pd.testing.assert_frame_equal(site.table(name, "mine"), table)


def test_a_damaged_photo_is_selected_again_once_it_is_mended(tmp_path, real_data, without_vision):
    shutil.copytree(real_data / "odd_files/kml-folders", tmp_path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for folder in (tmp_path, tmp_path / "photos"):
        folder.chmod(0o755)
    photo = tmp_path / "photos/east.jpg"
    whole = photo.read_bytes()
    photo.write_bytes(whole[:-200])
    surfacevis.run(tmp_path, "city")
    assert surfacevis.read_table(tmp_path, "downloads", "city")["reason"].tolist() == ["damaged picture"]
    photo.write_bytes(whole)
    assert surfacevis.run(tmp_path, "city").waiting == ["1 answer to city/all, in annotations/city/"]
    assert surfacevis.read_table(tmp_path, "downloads", "city")["reason"].isna().tolist() == [True]


def test_a_photo_that_was_wrongly_written_off_is_taken_back(site):
    site.version("mine", selection={"classes": ["sett/bad"]})
    site.run("mine", until=4)
    before = site.table("selection", "mine")
    site.server.deleted = {before["image_id"][0]}
    site.run("mine", until=5)
    assert len(site.table("selection", "mine")) == len(before) - 1
    site.server.deleted = set()
    index = site.root / "data/photos/mapillary/1024/index.jsonl"
    index.write_text("".join(line for line in index.read_text().splitlines(True) if "deleted from" not in line))
    surfacevis.run_step(site.root, 5, "mine", force=True)
    pd.testing.assert_frame_equal(site.table("selection", "mine"), before)


def test_a_shapefiles_coordinate_system_is_an_input(site):
    area = geopandas.GeoSeries([shapely.box(*tile_box(*CORNER))], crs=4326).to_crs(25832)
    area.to_file(site.root / "area.shp")
    site.set(area="area.shp")
    site.run("mine", until=1)
    (site.root / "area.prj").write_text(pyproj.CRS(25833).to_wkt("WKT1_ESRI"))
    assert site.states("mine")[1] == "stale"


def test_status_shows_why_a_step_was_sent_back(site):
    site.run("mine", until=4)
    site.ledger("mine").add("lost", "all", site.table("selection", "mine")[["image_id"]][:1].assign(reason="deleted"))
    steps = {step["key"]: step for step in surfacevis.status(site.root, "mine").steps}
    assert steps["step4_select"]["reason"].startswith("step 5 or 6 reported that a photo was deleted")
    assert steps["step5_download"]["goes_back_to"] == ["step4_select"]


@pytest.mark.parametrize("accident", ["killed", "data lost"])
def test_a_review_started_by_hand_gets_its_task_files_back(site, monkeypatch, accident):
    finish(site)
    said = site.table("labels", "mine")[["image_id"]][:4].assign(model_prediction="sett", class_probability=0.9)
    said.to_csv(site.root / "said.csv", index=False)
    surfacevis.import_files(site.root, [site.root / "said.csv"], "mine")
    if accident == "killed":
        monkeypatch.setattr(review, "task_files", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            surfacevis.run_step(site.root, 8, "mine")
    else:
        surfacevis.run_step(site.root, 8, "mine")
        shutil.rmtree(site.root / "data")
    assert site.run("mine").waiting == ["4 answers to mine/type-review, in annotations/mine/"]
    assert sum(map(len, site.tasks("mine", "type-review").values())) == 4


@pytest.mark.parametrize("reviewed", ["mine", "set"])
def test_a_finished_review_is_not_held_again_after_the_loss_of_data(site, monkeypatch, reviewed):
    trainings = []

    def doubt_another_photo(_, photos):  # as a model may, that has learnt from the review's answers
        trainings.append(photos["image_id"].sort_values().iloc[len(trainings)])
        said = photos[["image_id", "surface_type"]].assign(type_probability=0.9)
        return complete(
            said.assign(surface_type=said["surface_type"].mask(said["image_id"] == trainings[-1], "asphalt"))
        )

    monkeypatch.setattr(type(predictor_for(None, Purpose.TYPE_REVIEW)), "predict", doubt_another_photo)
    site.version("mine", selection={"per_class": 2, "classes": ["sett"]}, review=["type"] * (reviewed == "mine"))
    site.version("set", kind="labelled", labels=["mine"], review=["type"])
    site.run("mine")
    site.answer("mine")
    assert site.run(reviewed).waiting == [f"1 answer to {reviewed}/type-review, in annotations/{reviewed}/"]
    site.answer(reviewed, lambda photo: ("asphalt", "good"))
    assert not site.run(reviewed).waiting
    before = site.table("review", reviewed)
    shutil.rmtree(site.root / "data")
    assert (site.run(reviewed).waiting, len(trainings)) == ([], 1)
    pd.testing.assert_frame_equal(site.table("review", reviewed), before)
    surfacevis.run_step(site.root, 8, reviewed, force=True)
    assert len(trainings) == 2


def test_new_imagery_passes_a_finished_inter_rater_chunk_by_but_a_new_size_reopens_it(site):
    chunks = {"c0": {"per_class": 17, "inter_rater": True}, "c1": {"per_class": "all"}}
    site.version("mine", selection={"classes": ["sett/bad"]}, chunks=chunks)
    finish(site)
    site.server.add(numbered(grid_town(1, 1, per_road=2)[1], first=2 * 10**15))
    assert site.run("mine", refresh=True).waiting == ["2 answers to mine/c1, in annotations/mine/"]
    assert handed_out(site) == {"c0": 16, "c1": 2}

    site.server.add(numbered(grid_town(1, 1, per_road=3)[1], first=3 * 10**15))
    site.version("mine", selection={"classes": ["sett/bad"]}, chunks=chunks | {"c0": chunks["c0"] | {"per_class": 18}})
    site.run("mine", refresh=True)
    assert handed_out(site) == {"c0": 18, "c1": 3}


def test_a_labelled_set_refreshes_its_pools_and_a_dry_run_says_what_that_costs(site):
    site.version("set", kind="labelled", labels=["mine"])
    assert "Tiles still to fetch: at least 4," in surfacevis.preview(site.root, "set").estimates[-1]
    finish(site)
    site.run("set")
    assert surfacevis.preview(site.root, "set").would_run == []
    foreseen = surfacevis.preview(site.root, "set", refresh=True)
    assert "step 1 (tiles) of mine: stale, the imagery is due for a refresh" in foreseen.would_run
    assert "Tiles still to fetch: at least 4," in foreseen.estimates[-1]
    site.server.log.clear()
    site.run("set", refresh=True)
    assert len(site.server.asked("tile")) == 4


@pytest.mark.parametrize(
    "damaged", ["format.json", "digests.json", "versions/mine/records/tiles.files.json", "versions/mine/snapshots.json"]
)
@pytest.mark.parametrize("content", ["", "[]"])
def test_an_emptied_file_under_data_is_written_again(site, cli, damaged, content):
    site.run("mine", until=2)
    (site.root / "data" / damaged).write_text(content)
    cli("status", "-C", site.root)
    cli("run-step", 1, "--force", "--version", "mine", "-C", site.root)
    cli("run", "--until", 2, "--version", "mine", "-C", site.root)
    assert len(site.server.asked("tile")) == 4


def test_the_workspace_may_name_its_version_and_c_may_stand_anywhere(site, cli):
    assert "`version: V` in surfacevis.yaml" in cli("run", "-C", site.root, exit_code=2).stderr
    site.set(version="mine")
    assert "mine/all" in cli("run", "-C", site.root).stdout
    for words in (["-C", site.root, "labels", "agreement"], ["labels", "-C", site.root, "agreement"]):
        cli(*words)
    assert surfacevis.status(site.root).version == "mine"


def test_a_dry_run_of_a_labelled_set_names_the_ways_back_in_its_pools(site):
    site.version("set", kind="labelled", labels=["mine"])
    ways_back = surfacevis.preview(site.root, "set").may_go_back
    assert [way.partition(",")[0] for way in ways_back] == ["step 4 (select) of mine"]


def test_several_tables_share_one_geopackage(site, cli):
    site.run("mine", until=2)
    project = site.root / "project.gpkg"
    cli("export", "tiles", "-o", project, "--version", "mine", "-C", site.root)
    cli("export", "images", "-o", project, "--layer", "photos", "--version", "mine", "-C", site.root)
    assert [len(pyogrio.read_dataframe(project, layer=name)) for name in ("project", "photos")] == [4, 288]


def test_task_files_that_a_kill_left_half_written_are_cleared_away(site):
    site.run("mine")
    leftover = site.root / "data/versions/mine/batches/all/.partial-0123456789ab"
    leftover.mkdir()
    (leftover / "config.xml").write_text("<View")
    surfacevis.run_step(site.root, 7, "mine", force=True)
    assert not leftover.exists()
