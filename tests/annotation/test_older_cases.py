"""What release 0.1.0 had read keeps its labels. Today's rules apply to what changes after the upgrade."""

import shlex

import pandas as pd
import pytest

from surfacevis import UserError
from surfacevis.annotation.answers import Answer
from surfacevis.annotation.class_changes import check_classes
from surfacevis.annotation.exports import read_export
from surfacevis.annotation.history import History
from surfacevis.annotation.upgrade import may_have_older_cases, older_cases
from tests.annotation.test_class_changes import WOOD, set_classes
from tests.annotation.test_taking_back import ANSWERED, changed, edit, rewrite, without_answer
from tests.annotation.world import World


def read_as_before(world, path):
    """The ledger entry that 0.1.0 wrote: the answers that it had not seen."""
    ledger, export = world.job().ledger, read_export(path)
    answers = [row._replace(annotator=path.name) if row.from_table else row for row in export.answers]
    seen = {record.answer for record in History(ledger).records}
    rows = pd.DataFrame([row for row in answers if row not in seen], columns=list(Answer._fields))
    digest = world.workspace.digests.of(path)
    ledger.add("answers", "file", rows, file=path.name, digest=digest, problems=[], is_table=export.is_table)


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, annotators=1)
    world.hand_out("abcd")
    read_as_before(world, world.answer(ANSWERED, name="export.json"))
    return world


def listed(world):
    return older_cases(History(world.job().ledger))


def follow_advice(world, cli):
    (line,) = listed(world)
    cli("-C", world.root, *shlex.split(line.partition("surfacevis ")[2]))
    assert listed(world) == []


def test_an_ordinary_workspace_has_no_older_cases(world):
    assert not may_have_older_cases(world.job().ledger)
    assert (changed(world), listed(world)) == ({}, [])


def test_a_row_removed_before_keeps_counting_and_one_removed_after_does_not(world, cli):
    read_as_before(world, world.correct("a,sett,bad", "b,sett,bad", "c,sett,bad"))
    read_as_before(world, world.correct("b,sett,bad", "c,sett,bad"))
    assert may_have_older_cases(world.job().ledger)
    assert listed(world)[0].startswith("Still counting 1 row removed from corrections.csv")
    check_classes(world.workspace)
    world.correct("c,sett,bad")
    assert set(changed(world)) == set("ac")
    follow_advice(world, cli)
    assert set(changed(world)) == {"c"}


def test_a_row_removed_between_the_upgrade_and_the_first_run_stops_counting(world):
    read_as_before(world, world.correct("a,sett,bad", "b,sett,bad"))
    world.correct("b,sett,bad")
    assert (set(changed(world)), listed(world)) == ({"b"}, [])


def test_an_older_copy_of_exported_labels_still_overrides_until_it_is_retracted(world, cli):
    rows = "".join(f"{photo},asphalt,good,user 1,first\n" for photo in "abcd")
    read_as_before(world, world.drop("my labels.csv", f"image_id,surface_type,surface_quality,who,round\n{rows}"))
    world.answer({"a": "sett/bad"})
    assert changed(world) == {}
    follow_advice(world, cli)
    assert changed(world) == {"a": "sett/bad"}


def test_an_answer_deleted_before_the_upgrade_keeps_counting(world, cli):
    rewrite(world, without_answer(), "later.json")
    assert world.labels() == ANSWERED
    follow_advice(world, cli)
    assert "a" not in world.labels()


def test_an_older_answer_that_is_deleted_after_the_upgrade_stops_counting(world):
    check_classes(world.workspace)
    rewrite(world, without_answer(updated_at=pd.Timestamp.now("UTC").isoformat()), "later.json")
    assert ("a" in world.labels(), listed(world)) == (False, [])


def test_an_edit_that_was_ignored_stays_so_until_it_is_corrected(world):
    read_as_before(world, rewrite(world, edit("2024-12-31T23:00:00Z")))
    rewrite(world, lambda task: task.update(meta={}))
    assert changed(world) == {}
    assert "Ignoring 1 answer edited before the upgrade" in listed(world)[0]
    world.correct("a,sett,good")
    assert (changed(world), listed(world)) == ({"a": "sett/good"}, [])


def test_classes_changed_together_with_the_upgrade_are_refused(world):
    for entry in world.job().ledger.entries("handout"):
        entry.path.write_text(entry.path.read_text().replace('"classes"', '"unrecorded"'))
    set_classes(world, types=WOOD)
    with pytest.raises(UserError, match="4 answers in pool"):
        check_classes(world.workspace)


def test_the_upgrade_separates_the_class_folders_from_the_stored_photos(world):
    filed, stored = world.job().folder / "annotated/asphalt/good/a.jpg", world.root / "photos/a.jpg"
    filed.parent.mkdir(parents=True)
    filed.hardlink_to(stored)
    check_classes(world.workspace)
    assert filed.read_bytes() == stored.read_bytes() and not filed.samefile(stored)
