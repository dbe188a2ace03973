"""What a new user types first, and the recipes that `init` offers."""

import re
import shlex
import shutil

import pandas as pd
import pytest
import requests
import yaml

import surfacevis
from surfacevis import geo
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.extras import has_extra
from tests.imagery.world import save_photo
from tests.label_studio import annotate
from tests.prediction.surfaces import TINY
from tests.roads.world import at, write_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import grid_town

IN_AN_EMPTY_FOLDER = [
    "run-step 3 --version V0.5",
    "run --version V0.5",
    "run --version V0.5 --dry-run",
    "run",
    "map-roads",
    "label --version city",
    "report --version V0.5",
    "release --version V1.0",
    "export labels --version V0.5 -o labels.csv",
    "labelstudio push --version V1.0",
    "labels agreement --version V0.5",
    "find vlm --version V0.101",
]


@pytest.mark.parametrize("line", IN_AN_EMPTY_FOLDER)
def test_a_command_in_an_empty_folder_makes_nothing_and_says_how_to_start(tmp_path, cli, monkeypatch, line):
    monkeypatch.chdir(tmp_path)
    assert "1. surfacevis init" in cli(*line.split(), exit_code=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_the_way_from_an_empty_folder_leads_to_the_step(tmp_path, cli, monkeypatch):
    ways, photos = grid_town(2, 1)
    extract, root = write_osm(tmp_path / "town.osm", ways), tmp_path / "my work"
    root.mkdir()
    said = cli("run-step", 3, "--version", "V0.5", "-C", root, exit_code=2).stderr
    init, token, run = re.findall(r"^  \d\. (.+)", said.partition("To map a town")[0], re.MULTILINE)
    cli(*shlex.split(init.replace("REGION", str(extract), 1), comments=True)[1:])
    assert token.endswith(str(root / "mapillary_token.txt"))
    assert token in cli("run-step", 3, "--version", "V0.5", "-C", root, exit_code=2).stderr
    (root / "mapillary_token.txt").write_text(TOKEN)
    with Mapillary(photos) as service:
        change_settings(root, imagery=service.settings())
        cli(*shlex.split(run)[1:])
    assert len(surfacevis.read_table(root, "matches", "V0.5")) > 0


def change_settings(root, **settings):
    path = root / "surfacevis.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text("utf-8")) | settings))


def test_a_missing_chunk_is_blamed_on_the_version_that_wants_it(site, cli):
    site.version("V0.5", extends="V0.5", chunks={name: {"per_class": 1} for name in ("c0", "c1", "c2")})
    said = cli("-C", site.root, "run", "--version", "V1.0", exit_code=2).stderr
    assert "V0.9 builds on V0.5/c3, but V0.5 has no chunk 'c3'. Its chunks: c0, c1, c2. Check configs/V0.5.yaml" in said
    assert re.search(r"V0\.9 and all that build on them cannot run", cli("-C", site.root, "doctor").stdout)
    for key, recipe in {"labels": {"kind": "labelled"}, "draws_from": {}}.items():
        site.version("own", **recipe, **{key: ["V0.5/c7"]})
        for command in (["doctor"], ["status", "--version", "own"]):
            assert "own builds on V0.5/c7, but" in cli("-C", site.root, *command, exit_code=2).output


def test_the_labelling_page_of_a_labelled_set_serves_its_sources_tasks(site):
    site.version("set", kind="labelled", labels=["mine"])
    site.version("mine", selection={"per_class": 1}, annotators=1)
    site.run("set")
    with surfacevis.label(site.root, "set", port=0) as page:
        assert requests.post(f"{page.url}api/tasks", json={"held": []}).json()["grid"]


def test_closing_a_labelled_set_names_the_versions_that_have_tasks(site, cli):
    site.version("set", kind="labelled", labels=["mine"])
    site.run("set")
    assert "one of these: mine" in cli("-C", site.root, "labelstudio", "close", "--version", "set", exit_code=2).stderr


def test_push_and_pull_of_a_labelled_set_reach_its_sources(site, cli, label_studio):
    site.version("set", kind="labelled", labels=["mine"])
    site.version("mine", selection={"total": 2}, annotators=1)
    site.run("set")
    shutil.copytree(label_studio.root / "label-studio", site.root / "label-studio", ignore=only_the_login)
    (project,) = re.findall(r"/projects/(\d+)", cli("-C", site.root, "labelstudio", "push", "--version", "set").stdout)
    for task in label_studio.tasks(project):
        annotate(label_studio.admin, task, "sett/bad")
    assert surfacevis.pull(site.root, "set").new_answers == 2


def only_the_login(_, names):
    return [name for name in names if name != "login.json"]


@pytest.mark.parametrize("name", ["", "../up", "a b", "2027", "city", "v5", "x" * 60])
def test_a_dataset_needs_a_free_and_plain_name(tmp_path, cli, name):
    cli("-C", tmp_path, "init", "--dataset", name, exit_code=2)
    assert list(tmp_path.iterdir()) == []


def test_a_dataset_can_be_added_later_and_never_replaces_a_recipe(tmp_path, cli):
    cli("-C", tmp_path, "init")
    settings = (tmp_path / "surfacevis.yaml").read_bytes()
    assert "run --version no" in cli("-C", tmp_path, "init", "--dataset", "no").stdout
    assert surfacevis.Workspace(tmp_path).versions["no"].labels == ["no-pool", "no-rare", "test"]
    (tmp_path / "configs/no-pool.yaml").write_text("seed: 5")
    cli("-C", tmp_path, "init", "--dataset", "No", exit_code=2)
    assert surfacevis.Workspace(tmp_path).versions["no-pool"].seed == 5
    assert (tmp_path / "surfacevis.yaml").read_bytes() == settings


@pytest.mark.skipif(not has_extra("vision"), reason="needs the vision extra")
def test_the_ready_dataset_goes_through_filter_search_and_reviews_to_a_release(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = geo.tile_position(7.385, 48.07)
    ways, photos = grid_town(4, 1, corner=(int(x), int(y)), per_road=6)
    tags = photos["sequence_id"].str.removeprefix("way").astype(int).map(lambda way: ways[way][1])
    shown = dict(zip(photos["image_id"], [(tag["surface"], tag["smoothness"]) for tag in tags], strict=True))
    cli("init", write_osm(tmp_path / "alsace.osm", ways), "--dataset", "alsace")
    (tmp_path / "mapillary_token.txt").write_text(TOKEN)
    pool = tmp_path / "configs/alsace-pool.yaml"  # smaller chunks, so that the small town fills them
    pool.write_text(
        pool.read_text().replace("per_class: 5,", "per_class: 1,").replace("per_class: 30}", "per_class: 5}")
    )
    with Mapillary(photos) as service:
        colmar = {"name": "Colmar", "area": [7.32, 48.05, 7.39, 48.10]}
        change_settings(tmp_path, imagery=service.settings(), classifier=TINY, test_cities=[colmar])
        for _ in range(12):
            said = cli("run").stdout
            owners = set(re.findall(r"answers? to ([\w.-]+)/", said))
            for owner in owners:
                answer_open_tasks(surfacevis.Workspace(), owner, shown.get)
            if not owners and (search := re.search(r": surfacevis (find .+)", said)):
                cli(*search[1].split())
            elif not owners:
                break
        assert said.endswith("alsace: up to date.\n")
        cli("release", "--table-only")
    steps = {row["key"]: row["state"] for row in surfacevis.status(".").steps}
    assert steps["step8_type_review"] == steps["step9_quality_review"] == "done"
    assert Ledger(surfacevis.Workspace(), "alsace-pool").stamp("automatic", chunk="rest")
    assert Ledger(surfacevis.Workspace(), "alsace-rare").stamp("finds")
    assert surfacevis.status(".", "alsace-rare").next == "all done. Its labels go into alsace."
    assert cli("status").stdout.endswith("surfacevis release --version alsace\n")
    released = pd.read_csv(next(tmp_path.glob("releases/alsace/street*.csv")))
    assert set(released["train"]) == {True, False}


def test_status_and_init_send_a_town_the_same_way(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "town.osm").touch()
    (tmp_path / "rides").mkdir()
    for said in (cli("init", "--photos", "rides").stdout, cli("status").stdout, surfacevis.status(".").next):
        assert re.findall(r"surfacevis ([a-z-]+)$", said, re.MULTILINE) == ["map-roads", "label"]


@pytest.fixture
def mill_lane(tmp_path, monkeypatch):
    """A folder with a ride, the extract of its town, and that of a town 50 km north."""
    monkeypatch.chdir(tmp_path)
    for name, north in (("town", 0), ("other", 50_000)):
        write_osm(tmp_path / f"{name}.osm", {1: ([at(0, north), at(100, north)], {"highway": "residential"})})
    for east in range(5, 100, 10):
        lon, lat = at(east, 1)
        save_photo(tmp_path / "rides" / f"{east}.jpg", lon=lon, lat=lat, seed=east)
    return tmp_path


def import_predictions(cli):
    surfacevis.run(".", "city", until=2)
    surfacevis.read_table(".", "images", "city")[["image_id"]].assign(model_prediction="sett").to_csv("predictions.csv")
    cli("import", "predictions.csv")


def test_the_extract_of_another_town_is_refused_and_replaces_no_map(mill_lane, cli):
    cli("init", "town.osm", "--photos", "rides")
    cli("doctor")
    import_predictions(cli)
    assert "0.1 of 0.1 km are surveyed" in cli("map-roads", "-o", "roads.gpkg").stdout
    good_map = (mill_lane / "roads.gpkg").read_bytes()
    change_settings(mill_lane, osm="other.osm")
    for command in (["doctor"], ["map-roads", "-o", "roads.gpkg"]):
        assert "other.osm and your 10 photos are in different places" in cli(*command, exit_code=2).output
    assert (mill_lane / "roads.gpkg").read_bytes() == good_map


def test_after_the_first_map_status_advises_labelling(mill_lane, cli):
    cli("init", "town.osm", "--photos", "rides")
    import_predictions(cli)
    cli("map-roads")
    shutil.rmtree(mill_lane / "annotations/city")  # the automatic model leaves nothing there
    shutil.rmtree(mill_lane / "data/logs/city", ignore_errors=True)
    assert "You have a first map, but no labels yet. Next:\n  1. surfacevis label\n" in cli("status").stdout


def test_starting_again_with_photos_gives_the_towns_recipe_but_keeps_an_edited_one(mill_lane, cli):
    def start_again(*options):
        (mill_lane / "surfacevis.yaml").unlink(missing_ok=True)
        cli("init", "town.osm", *options)
        return surfacevis.Workspace().versions["city"]

    assert not start_again().selection.active
    assert start_again("--photos", "rides").selection.active
    with (mill_lane / "configs/city.yaml").open("a") as recipe:
        recipe.write("seed: 5\n")
    assert start_again().seed == 5


def test_init_refuses_a_file_that_is_no_extract_and_doctor_shows_both_ways_to_start(mill_lane, cli):
    assert "not an OpenStreetMap extract" in cli("init", "rides/5.jpg", "--photos", "rides", exit_code=2).stderr
    assert "init town.osm.pbf --photos FOLDER" in cli("doctor", exit_code=2).stdout
