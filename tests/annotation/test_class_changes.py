"""A change of the classes either keeps every answer's meaning or is refused."""

import shutil

import pandas as pd
import pytest
import yaml

import surfacevis
from surfacevis import UserError, Workspace
from surfacevis.annotation.class_changes import check_classes
from surfacevis.config.classes import Classes
from surfacevis.prediction import table
from surfacevis.prediction.renaming import under_current_names
from tests.annotation.world import World
from tests.towns import grid_site

WOOD = {"wood": ["good", "bad"]}
LABELS = {"a": "sett/bad", "b": "concrete/excellent", "c": "asphalt/good"}


def set_classes(world, **classes):
    (world.root / "surfacevis.yaml").write_text(yaml.safe_dump({"annotators": 1, "classes": classes}))
    world.workspace = Workspace(world.root)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, annotators=1)
    world.hand_out("abc")
    world.answer(LABELS)
    return world


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("state", ["unread", "read", "data lost"])
@pytest.mark.parametrize(
    ("classes", "lost"),
    [
        ({"types": WOOD}, "3 answers in pool"),
        ({"types": Classes().types | {"sett": ["good"]}}, r"sett/bad \(1\)"),
        ({"types": {"asphalt": ["good"], "sett": ["bad"]}, "renamed": {"concrete": "asphalt"}}, "concrete/excellent"),
    ],
)
def test_classes_that_orphan_answers_are_refused_and_nothing_changes(world, state, classes, lost):
    if state != "unread":
        world.step7()
    if state == "data lost":
        shutil.rmtree(world.workspace.data)
    set_classes(world, **classes)
    before = files(world.root)
    with pytest.raises(UserError, match=lost) as refusal:
        check_classes(world.workspace)
    assert files(world.root) == before
    assert "renamed" in str(refusal.value)
    suggested = yaml.safe_load(str(refusal.value).partition("at least: ")[2].splitlines()[0])
    set_classes(world, **classes | suggested)
    check_classes(world.workspace)
    assert set(world.labels()) == set(LABELS) and "revise" not in world.labels().values()


@pytest.mark.parametrize(
    ("classes", "changed"),
    [
        ({"types": Classes().types | WOOD}, {}),
        ({"types": {"sett": ["bad"], "concrete": ["excellent"], "asphalt": ["good"]}}, {}),
        ({"renamed": {"sett": "cobblestone"}}, {"a": "cobblestone/bad"}),
        ({"renamed": {"sett": "cobble", "cobble": "stone"}}, {"a": "stone/bad"}),
        ({"renamed": {"concrete": "sealed", "asphalt": "sealed"}}, {"b": "sealed/excellent", "c": "sealed/good"}),
        ({"renamed": {"excellent": "good"}}, {"b": "concrete/good"}),
    ],
)
def test_adding_renaming_merging_and_dropping_an_unused_class_keep_every_answer(world, classes, changed):
    world.step7()
    set_classes(world, **classes)
    check_classes(world.workspace)
    assert world.labels() == LABELS | changed
    assert len(world.batches()) == 1


def test_a_class_can_be_given_up_once_its_photos_are_corrected_or_retracted(world):
    world.step7()
    set_classes(world, types={"asphalt": ["good"]})
    assert "1 answer in pool" in surfacevis.retract(world.workspace, "pool", ["a"])[-1]
    world.correct("b,asphalt,good")
    check_classes(world.workspace)
    world.correct("c,sett,bad", name="mistake.csv")
    assert world.labels() == {"b": "asphalt/good", "c": "asphalt/good"}


def test_answers_from_a_form_with_the_former_classes_are_not_sent_back(tmp_path):
    world = World(tmp_path, annotators=1)
    world.hand_out("a")
    set_classes(world, types=WOOD)
    check_classes(world.workspace)
    world.answer({"a": "sett/bad"})
    with pytest.raises(UserError, match="sett/bad"):
        world.step7()
    set_classes(world, types=WOOD, renamed={"sett": "wood"})
    assert (world.labels(), len(world.batches())) == ({"a": "wood/bad"}, 1)


@pytest.mark.parametrize(
    ("renamed", "words"), [({"sett": "x", "x": "sett"}, "is a cycle"), ({"set": "cobble"}, "'cobble' in renamed")]
)
def test_a_renaming_that_leads_nowhere_is_refused(world, renamed, words):
    set_classes(world, renamed=renamed)
    with pytest.raises(UserError, match=words):
        check_classes(world.workspace)


def test_osm_tags_count_under_the_new_name():
    classes = Classes(renamed={"sett": "paving_stones", "very_bad": "awful"})
    assert {classes.clean_surface(tag) for tag in ("sett", "cobblestone", "sett;paving_stones")} == {"paving_stones"}
    assert {classes.clean_smoothness(tag) for tag in ("Very bad", "horrible", "awful")} == {"awful"}
    assert "sett" not in classes.types


def test_every_command_refuses_a_list_of_types_that_voids_the_labels(tmp_path, without_vision, cli):
    with grid_site(tmp_path, columns=1, rows=1) as site:
        site.version("mine", selection={"per_class": 1})
        site.run("mine")
        site.answer("mine")
        site.run("mine")
        site.set(classes={"types": WOOD})
        kept = [tmp_path / "annotations", tmp_path / "data/versions"]
        before = list(map(files, kept))
        commands = ["run", "run --dry-run", "run-step 7", "status", "release --table-only", "report"]
        for command in [*commands, "labelstudio close", "labels agreement"]:
            output = cli("-C", tmp_path, *command.split(), "--version", "mine", exit_code=2).output
            assert "18 answers in mine would have no class" in output, command
        assert "18 answers" in surfacevis.doctor(tmp_path)[0].finding
        assert list(map(files, kept)) == before


def test_a_renamed_class_keeps_its_tiles_quota_and_batches(tmp_path, without_vision):
    with grid_site(tmp_path, columns=3) as site:
        selection = {"per_class": 2, "classes": ["sett"]}
        chunks = {"first": {"classes": {"sett/bad": 1}}, "rest": {"per_class": "all"}}
        site.version("mine", tiles={"strategy": "per_class", "count": 1}, selection=selection, chunks=chunks)
        for _ in chunks:
            site.run("mine")
            site.answer("mine")
        site.run("mine")
        before, batches = site.table("labels", "mine"), site.ledger("mine").stamp("handout", "revision")
        tiles = site.table("tiles", "mine")["tile"].tolist()
        site.set(classes={"renamed": {"sett": "cobblestone"}})
        assert site.run("mine").waiting == []
        assert site.table("labels", "mine").equals(before.replace("sett", "cobblestone"))
        assert site.table("selection", "mine")["surface"].tolist() == ["cobblestone"] * 6
        assert site.table("tiles", "mine")["tile"].tolist() == tiles
        assert site.ledger("mine").stamp("handout", "revision") == batches


def test_merged_types_share_their_probability_and_may_then_win():
    row = {"image_id": "a", "surface_type": "sett", "type_probability": 0.4, "surface_quality": "bad"}
    row |= {"quality_value": 4.0, "unknown_types": "unpaved", "p_sett": 0.4, "p_asphalt": 0.3, "p_concrete": 0.3}
    row |= {"value_if_sett": 4.0, "value_if_asphalt": 1.0, "value_if_concrete": 3.0}
    classes = Classes(renamed={"concrete": "asphalt", "unpaved": "gravel"})
    (now,) = under_current_names(pd.DataFrame([row]), classes).to_dict("records")
    assert (now["surface_type"], now["surface_quality"], now["unknown_types"]) == ("asphalt", "good", "gravel")
    assert (now["type_probability"], now["quality_value"]) == pytest.approx((0.6, 2))
    assert not any("concrete" in column for column in now)


@pytest.mark.parametrize("gives_its_scale", [False, True])
def test_merged_qualities_move_the_quality_values(gives_its_scale):
    grades = Classes().qualities
    rows = pd.DataFrame({"image_id": list("abcd"), "surface_type": "asphalt", "surface_quality": grades[:4]})
    rows["quality_value"] = [1.0, 2.0, 3.0, 4.0]
    if gives_its_scale:
        rows[list(map(table.probability_column, grades))] = 0.2
    now = under_current_names(rows, Classes(renamed={"excellent": "good"}))
    assert now["surface_quality"].tolist() == ["good", "good", "intermediate", "bad"]
    assert now["quality_value"].tolist() == [1, 1, 2, 3]
    assert under_current_names(now, Classes(renamed={"excellent": "good"})).equals(now)


def test_a_misspelt_old_name_is_pointed_out_once(world, caplog):
    check_classes(world.workspace)
    for renamed in ({"set": "paving_stones"}, {"set": "paving_stones", "concrete": "asphalt"}):
        set_classes(world, renamed=renamed)
        check_classes(world.workspace)
    assert caplog.messages == ["classes.renamed: no type or quality was called 'set'. Did you mean 'sett'?"]
