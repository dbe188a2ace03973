"""The commands leave people's files, layers and edits alone."""

import geopandas
import pyogrio
import pytest

from tests.annotation.world import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, annotators=1)
    world.hand_out(world.photos("ab", lon=9.0, lat=49.5), "all")
    world.answer({"a": "sett/bad", "b": "sett/good"})
    world.step7()
    return world


def test_export_adds_its_layer_to_a_project(world, cli):
    project = world.root / "project.gpkg"
    geopandas.GeoDataFrame(geometry=geopandas.points_from_xy([9], [49]), crs=4326).to_file(project, layer="hydrants")
    for _ in range(2):
        assert "kept" not in cli("-C", world.root, "export", "labels", "--version", "pool", "-o", project).output
    counts = {name: len(pyogrio.read_dataframe(project, layer=name)) for name, _ in pyogrio.list_layers(project)}
    assert counts == {"hydrants": 1, "project": 2}


@pytest.mark.parametrize(("command", "name"), [(["export", "labels"], "labels.csv"), (["report"], "report.html")])
def test_an_edited_output_is_kept_and_the_command_says_where(world, cli, command, name):
    arguments = ["-C", world.root, *command, "--version", "pool", "-o", world.root / name]
    cli(*arguments)
    (world.root / name).write_text("mine")
    printed = cli(*arguments).output
    (kept,) = world.root.glob(f"kept-*/{name}")
    assert kept.read_text() == "mine" and str(kept) in printed


def test_files_saved_or_edited_among_the_task_files_survive_the_next_batch(world):
    folder = world.job().folder / "batches/all"
    for name in ("answers.json", "config.xml"):
        (folder / name).write_text("mine")
    world.hand_out("c", "all")
    assert [path.read_text() for path in (folder / "answers.json", *folder.glob("kept-*/*"))] == ["mine", "mine"]


def test_step_7_names_what_it_left_alone_and_an_edit_reaches_no_stored_photo(world):
    stored = (world.root / "photos/a.jpg").read_bytes()
    for copy in (world.job().folder / "annotated/sett/bad/a.jpg", world.root / "data/served/pool/a.jpg"):
        copy.write_bytes(b"edited")
    assert any("annotated/sett/bad/a.jpg" in note for note in world.step7().notes)
    assert (world.root / "photos/a.jpg").read_bytes() == stored
