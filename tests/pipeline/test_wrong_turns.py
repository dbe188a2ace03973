"""Mistakes that people make while they build a dataset, and where the advice then leads."""

import pytest
import requests

import surfacevis
from surfacevis.commands.search import pool_to_search
from surfacevis.errors import UserError
from tests.towns import CORNER, tile_box


@pytest.fixture
def dataset(site):
    """The labelled set `set` of the pool `mine`, with all labels given and one of them corrected in the set."""
    site.version("mine", selection={"total": 4}, annotators=1)
    site.version("set", kind="labelled", labels=["mine"])
    site.run("set")
    site.answer("mine")
    site.run("set")
    photo = site.table("labels", "set")["image_id"].iloc[0]
    (site.root / "annotations/set").mkdir(exist_ok=True)
    (site.root / "annotations/set/fix.csv").write_text(f"image_id,surface_type,surface_quality\n{photo},sett,bad\n")
    site.run("set")
    return site


def rename_recipe(site, old, new):
    (site.root / f"configs/{old}.yaml").rename(site.root / f"configs/{new}.yaml")


def test_a_renamed_labelled_set_is_neither_emptied_nor_started_again(dataset, cli):
    labels = dataset.table("labels", "set")
    rename_recipe(dataset, "set", "final")
    for line in ("run --version set", "release --table-only --version set", "run --version final", "doctor"):
        assert "configs/set.yaml is missing" in cli("-C", dataset.root, *line.split(), exit_code=2).output
    rename_recipe(dataset, "final", "set")
    dataset.version("final", kind="labelled", labels=["set"])
    dataset.run("final")
    columns = ["image_id", "surface_type", "surface_quality"]
    assert dataset.table("labels", "final")[columns].equals(labels[columns])


def test_a_renamed_pool_gives_people_no_new_work_until_the_old_one_is_given_up(dataset):
    rename_recipe(dataset, "mine", "ours")
    dataset.version("set", kind="labelled", labels=["ours"])
    with pytest.raises(UserError, match="ours would start without that work"):
        dataset.run("set")
    assert not dataset.ledger("ours").stamp()
    dataset.version("mine", description="not in use")
    assert dataset.run("set").waiting


def test_a_pool_without_its_recipe_gives_its_labels_but_no_more_photos(dataset):
    dataset.version("more", top_up="mine", selection={"total": 2})
    dataset.run("more")
    (dataset.root / "configs/mine.yaml").unlink()
    dataset.run("set")
    assert len(dataset.table("labels", "set")) == 4
    with pytest.raises(UserError, match=r"configs/mine\.yaml is missing"):
        dataset.run("more")


def test_nobody_labels_before_the_test_city_has_photos_or_is_declined(site):
    site.version("set", kind="labelled", labels=["mine", "test"])
    west, south, east, north = tile_box(*CORNER)
    for cities in ({}, {"test_cities": [{"name": "Swapped", "area": [south, west, north, east]}]}):
        site.set(**cities)
        with pytest.raises(UserError, match="The test set of set is empty"):
            site.run("set")
        assert not site.ledger("mine").stamp("handout")
    site.set(test_cities=[])
    site.run("set")
    assert site.ledger("mine").stamp("handout")


def test_run_says_how_to_label_and_the_page_names_the_tasks_that_remain(site, cli):
    site.set(test_cities=[{"name": "Here", "area": tile_box(*CORNER)}], annotators=["ana", "ben"], version="set")
    site.version("set", kind="labelled", labels=["mine", "test"])
    assert "surfacevis label --as NAME -C" in cli("-C", site.root, "run").stdout
    with surfacevis.label(site.root, name="ana", port=0) as page:
        assert "to label in test" in requests.post(f"{page.url}api/tasks", json={"held": []}).json()["when_done"]


def test_retracting_in_a_labelled_set_names_the_versions_with_the_other_answers(dataset, cli):
    retract = ("-C", dataset.root, "labels", "retract", "--version", "set")
    assert "--version one of: mine." in cli(*retract, "--by", "annotator1", exit_code=2).stderr
    assert "--version one of: mine." in cli(*retract, "--file", "fix.csv").stdout


def test_a_search_of_a_labelled_set_goes_to_its_pool_of_candidates(site):
    site.version("rare", top_up="mine", annotate="finds")
    site.version("set", kind="labelled", labels=["mine", "rare"])
    assert pool_to_search(site.root, "set", None).version.name == "rare"
    with pytest.raises(UserError, match=r"one of these: .*V0\.101"):
        pool_to_search(site.root, "V1.0", None)


def test_a_command_in_a_subfolder_points_to_the_workspace(site, cli, monkeypatch):
    monkeypatch.chdir(site.root / "configs")
    for said in (cli("run", exit_code=2).stderr, cli("status").stdout):
        assert f"-C {site.root}" in said
        assert "init" not in said


def test_the_card_of_own_classes_describes_them_and_does_not_credit_them_to_others(dataset):
    classes = {"renamed": {"sett": "lajota"}, "descriptions": {"lajota": "Blocos sextavados"}}
    dataset.set(classes=classes)
    dataset.run("set")
    card = (surfacevis.release(dataset.root, "set", sizes=()).folder / "README.md").read_text()
    assert "| lajota | Blocos sextavados |" in card
    assert "The method is that of" in card


def test_a_repeated_step_6_says_that_its_photos_are_not_new_work(dataset):
    dataset.set(classes={"renamed": {"sett": "lajota"}})
    said = []
    dataset.run("set", report=said.append)
    assert "  People got 4 of them earlier, and do not get them again." in said
