"""Corrections that are removed, answers that are deleted, edited or retracted, and copies of `export labels`."""

import json
import shutil

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surfacevis
from surfacevis.annotation.ledger import Ledger
from tests.annotation.world import World

ANSWERED = dict.fromkeys("abcd", "asphalt/good")


@pytest.fixture
def world(tmp_path):
    """One annotator has answered the photos a to d, in export.json."""
    world = World(tmp_path, {"set": {"kind": "labelled", "labels": ["pool"]}}, annotators=1)
    world.hand_out("abcd")
    world.answer(ANSWERED, name="export.json")
    world.step7()
    return world


def rebuilt(world, version="pool"):
    """The labels, which must be the same after the loss of data/."""
    labels = world.labels(version)
    shutil.rmtree(world.workspace.data)
    world.step7()
    assert world.labels(version) == labels
    return labels


def changed(world, version="pool"):
    return {photo: label for photo, label in rebuilt(world, version).items() if label != "asphalt/good"}


def test_a_removed_row_stops_counting_with_all_its_edits_and_can_come_back(world):
    world.correct("a,sett,bad", "b,sett,bad")
    world.step7()
    world.correct("a,sett,good", "b,sett,bad")
    world.step7()
    world.correct("b,sett,bad")
    assert changed(world) == {"b": "sett/bad"}
    assert "No longer counting 2 answers: 2 removed from its file." in world.step7().notes
    world.correct("b,,")
    assert changed(world) == {}
    world.correct("a,sett,bad", "b,sett,bad")
    assert changed(world) == {"a": "sett/bad", "b": "sett/bad"}
    world.correct()
    assert changed(world) == {}


def test_a_deleted_table_loses_nothing_even_when_its_name_is_used_again(world):
    path = world.correct("a,sett,bad")
    world.step7()
    path.unlink()
    world.step7()
    world.correct("b,sett,bad")
    assert changed(world) == {"a": "sett/bad", "b": "sett/bad"}


def test_a_table_is_followed_through_a_rename_and_a_backup_is_no_rename(world):
    path = world.correct("a,sett,bad", "b,sett,bad")
    world.step7()
    path.rename(path.with_name("week1.csv"))
    world.correct("c,sett,bad", "d,sett,bad")
    assert set(changed(world)) == set("abcd")
    shutil.copy(path, path.with_name("backup.csv"))
    world.correct("c,sett,bad")
    world.correct("a,sett,bad", name="week1.csv")
    assert set(changed(world)) == set("ac")


@pytest.mark.parametrize("damaged", ["9.00720E+15", "9007199254740990"])
def test_a_row_whose_id_a_spreadsheet_rounded_was_not_removed(world, damaged):
    world.hand_out(["9007199254740993"], "c1")
    world.correct("9007199254740993,sett,bad")
    world.step7()
    world.correct(f"{damaged},sett,bad")
    assert changed(world) == {"9007199254740993": "sett/bad"}


def export_labels(world, version="pool"):
    world.step7(version)
    surfacevis.export(world.workspace, "labels", version, world.root / "labels.csv")
    return pd.read_csv(world.root / "labels.csv", dtype=str).set_index("image_id")


def save(world, table, version="pool"):
    """As a German spreadsheet would, and sorted another way."""
    world.drop("labels.csv", table[::-1].to_csv(sep=";"), version)


@pytest.mark.parametrize("version", ["pool", "set"])
@pytest.mark.parametrize(
    "kept_columns",
    [lambda table: table, lambda table: table.drop(columns="exported_label"), lambda table: table.iloc[:, :2]],
    ids=["all", "as 0.1.0 wrote them", "three"],
)
def test_only_the_changed_rows_of_an_exported_table_count(world, version, kept_columns):
    table = kept_columns(export_labels(world, version))
    table.loc["a", "surface_type"] = "sett"
    save(world, table, version)
    assert changed(world, version) == {"a": "sett/good"}
    assert "using 1 changed row, ignoring 3" in world.step7(version).notes[0]
    world.answer({"b": "concrete/bad"})
    world.step7()
    assert changed(world, version) == {"a": "sett/good", "b": "concrete/bad"}


def test_a_stale_export_undoes_nothing_and_a_row_that_is_changed_back_stops_counting(world):
    table = export_labels(world)
    world.answer({"b": "concrete/bad"})
    edited = table.copy()
    edited.loc["a", "unusable"] = "no_street"
    save(world, edited)
    assert changed(world) == {"a": "no_street", "b": "concrete/bad"}
    save(world, table)
    assert changed(world) == {"b": "concrete/bad"}


def test_exporting_again_over_an_edited_copy_keeps_its_corrections(world):
    table = export_labels(world)
    table.loc["a", "surface_type"] = "Sett"
    save(world, table)
    save(world, export_labels(world))
    assert changed(world) == {"a": "sett/good"}


def test_an_exported_table_can_be_imported_whole_as_another_version(world):
    export_labels(world)
    surfacevis.import_files(world.workspace, [world.root / "labels.csv"], "moved")
    assert world.labels("moved") == ANSWERED


def rewrite(world, change, name="export.json"):
    tasks = json.loads((world.workspace.annotations / "pool/export.json").read_text())
    change(next(task for task in tasks if task["data"]["image_id"] == "a"))
    return world.drop(name, json.dumps(tasks))


def edit(time):
    def change(task):
        task["annotations"][0]["updated_at"] = time
        task["annotations"][0]["result"][0]["value"]["choices"] = ["sett"]

    return change


@pytest.mark.parametrize(
    ("name", "time", "counts"),
    [
        ("export.json", "2024-12-31T23:00:00.5Z", True),
        ("export.json", "", True),
        ("from a spreadsheet.json", "01.01.2025 00:00", True),
        ("an older export.json", "2024-12-31T23:00:00.5Z", False),
    ],
)
def test_an_edit_with_an_earlier_time_counts_but_an_older_export_does_not(world, name, time, counts):
    original = (world.workspace.annotations / "pool/export.json").read_text()
    rewrite(world, edit(time), name)
    world.step7()
    world.drop("stale.json", original + "\n")
    assert changed(world) == ({"a": "sett/good"} if counts else {})


def without_answer(**details):
    times = {"created_at": "2024-01-01T00:00:00Z", "updated_at": "2025-02-01T00:00:00Z"}
    return lambda task: task.update({"annotations": [], "total_annotations": 0} | times | details)


@pytest.mark.parametrize(
    ("details", "is_deleted"),
    [
        ({}, True),
        ({"updated_at": "2024-06-01T00:00:00Z"}, False),  # exported before the answer was given
        ({"created_at": "2025-01-15T00:00:00Z"}, False),  # a project that was made again
        ({"id": 0}, False),
        ({"total_annotations": 1}, False),  # an export that leaves annotations out
    ],
)
def test_an_answer_is_deleted_only_if_its_own_task_is_later_seen_without_it(world, details, is_deleted):
    rewrite(world, without_answer(**details), "later.json")
    assert ("a" not in rebuilt(world), world.open_tasks()) == (is_deleted, int(is_deleted))


def test_a_deletion_holds_when_the_older_export_is_read_last(world):
    later = rewrite(world, without_answer(), "later.json")
    first = later.with_name("export.json").rename(world.root / "export.json")
    for entry in Ledger(world.workspace, "pool").entries("answers"):
        entry.path.unlink()
    world.step7()
    first.rename(later.with_name("export.json"))
    assert set(rebuilt(world)) == set("bcd")


def test_retract_by_file_person_and_photo(world, cli):
    def retract(*arguments, **options):
        return cli("-C", world.root, "labels", "retract", *arguments, "--version", "pool", **options).output

    world.correct("a,sett,bad", "b,sett,bad", name="old/mine.csv")
    world.step7()
    (world.workspace.annotations / "pool/old/mine.csv").unlink()
    assert "Retracted 1 answer for" in retract("a.jpg", "--file", "mine.csv")
    assert world.table()["surface_type"].to_dict() == dict.fromkeys("acd", "asphalt") | {"b": "sett"}
    assert "Nothing was retracted" in retract("a", "--file", "annotations/pool/old/mine.csv")
    assert "Waiting for 3 answers" in retract("--by", "Annotator1")
    assert rebuilt(world) == {"b": "sett/bad"}
    history = cli("-C", world.root, "labels", "history", "a").output
    assert (history.count("retracted"), history.count("*")) == (2, 0)
    world.answer({"a": "sett/good"})
    assert rebuilt(world) == {"a": "sett/good", "b": "sett/bad"}
    for arguments, words in [
        ((), "give photo ids"),
        (("a", "nobody"), "nothing was changed"),
        (("--by", "user 7"), "Did you mean 'user 1'"),
        (("--file", "exprot.json"), "Did you mean 'export.json'"),
    ]:
        assert words in retract(*arguments, exit_code=2)


def test_retractions_are_undone_latest_first(world, cli):
    def undo(*arguments):
        return cli("-C", world.root, "labels", "retract", "--undo", *arguments, "--version", "pool").output

    corrections = world.correct("d,sett,bad")
    surfacevis.retract(world.workspace, "pool", ["a"])
    surfacevis.retract(world.workspace, "pool", file=corrections)
    assert "retract --undo --version pool" in surfacevis.retract(world.workspace, "pool", by="annotator1")[0]
    assert "No longer retracted: 1 answer for" in undo("b") and set(world.table().index) == {"b"}
    assert "No longer retracted: 2 answers" in undo("--by", "annotator1")
    assert rebuilt(world) == dict.fromkeys("bcd", "asphalt/good")
    world.correct()  # a row that has left its file stays out
    undo()
    undo()
    assert rebuilt(world) == ANSWERED and "no such retraction" in undo()


def test_a_retracted_answer_does_not_come_back_with_its_file(world):
    path = world.correct("b,sett,bad")
    surfacevis.retract(world.workspace, "pool", ["a"])
    surfacevis.retract(world.workspace, "pool", file=path)
    rewrite(world, lambda task: task["annotations"][0].update(updated_at="2025-01-01 00:00"), "resaved.json")
    world.correct("b,sett,bad", "c,sett,bad")
    assert rebuilt(world) == {"b": "asphalt/good", "c": "sett/bad", "d": "asphalt/good"}


def test_answers_that_another_command_read_reach_the_labels_although_their_file_is_gone(world):
    surfacevis.run_step(world.workspace, 7, "pool")
    path = world.correct("a,sett,bad")
    surfacevis.agreement_of(world.workspace, "pool")
    path.unlink()
    surfacevis.run_step(world.workspace, 7, "pool")
    assert world.table().loc["a", "surface_type"] == "sett"


@settings(max_examples=10)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(["bad", "good"])), min_size=1, max_size=4))
def test_an_edited_table_counts_as_its_last_state_and_the_ledger_only_grows(tmp_path_factory, states):
    world = World(tmp_path_factory.mktemp("edits"), annotators=1)
    world.hand_out("abcd")
    world.answer(ANSWERED)
    ledger = {}
    for state in states:
        world.correct(*(f"{photo},sett,{grade}" for photo, grade in state.items()))
        assert world.labels() == ANSWERED | {photo: f"sett/{grade}" for photo, grade in state.items()}
        now = {path: path.read_bytes() for path in world.job().ledger.folder.iterdir()}
        assert ledger.items() <= now.items()
        ledger = now


@pytest.mark.parametrize("content", [b"", b"[]", b"PAR1 not a table PAR1"])
@pytest.mark.parametrize(
    "pattern", ["*.handout.*.json", "*.handout.*.parquet", "*.answers.*.json", "*.answers.*.parquet"]
)
def test_a_damaged_ledger_file_is_named(world, cli, pattern, content):
    (path,) = world.job().ledger.folder.glob(pattern)
    path.write_bytes(content)
    output = cli("-C", world.root, "run-step", 7, "--version", "pool", exit_code=2).output
    assert f"{path.name} is empty, damaged or missing" in output


def test_an_emptied_ledger_file_is_named_although_no_step_is_due(world, cli):
    surfacevis.run_step(world.workspace, 7, "pool")
    (path,) = world.job().ledger.folder.glob("*.answers.*.parquet")
    path.write_bytes(b"")
    for command in (["run-step", 7], ["status"]):
        assert f"{path.name} is empty" in cli("-C", world.root, *command, "--version", "pool", exit_code=2).output
