"""Names, second opinions, dissents, decoys, flags and the desk. Every answer here is scripted."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

import surfacevis
from surfacevis.annotation.desk import Choice, Desk
from surfacevis.annotation.flags import flags
from surfacevis.annotation.guide import DECOY_RULE
from surfacevis.annotation.ledger import Ledger
from surfacevis.config.settings import Settings
from surfacevis.errors import UserError
from tests.annotation.world import SKIP, World
from tests.imagery.world import save_photo

TEAM = ["ana", "ben", "cara"]
SET = {"set": {"kind": "labelled", "labels": ["pool"]}}


def numbered(count, prefix="p"):
    return [f"{prefix}{number}" for number in range(count)]


def desk(world, name, version="pool"):
    return Desk(world.workspace, version, name)


def open_photos(world, version="pool"):
    """Run step 7, and give each person's open photos."""
    world.step7(version)
    lists = {}
    for task in desk(world, world.workspace.settings.annotators[0], version).rounds.open_tasks:
        lists.setdefault(task.annotator, []).append(task.image_id)
    return lists


def work(world, name, label, version="pool", seconds=2.0):
    """Answer all of a person's tasks: with `type/quality`, SKIP, or a function from a task to one of those."""
    own, choices = desk(world, name, version), []
    for task in own.tasks():
        said = label(task) if callable(label) else label
        choices.append(
            Choice(task.id, skipped=True) if said == SKIP else Choice(task.id, *said.split("/"), seconds=seconds)
        )
    return own.answer(choices)


def accept(task):
    return f"{task.surface}/{task.smoothness}"


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("2", 2),
        (2.0, 2),
        ("Ana", ["ana"]),
        ("Ana, Ben;", ["ana", "ben"]),
        (["Jörg Müller", 2], ["jörg-müller", "annotator2"]),
    ],
)
def test_annotators_as_people_type_them(typed, read):
    assert Settings(annotators=typed).annotators == read


@pytest.mark.parametrize("typed", [0, "101", "2.5", [], ["ana", "Ana"], ["../ana"], ["a" * 31], {"ana": 1}, True])
def test_annotators_that_are_refused(typed):
    with pytest.raises(ValidationError):
        Settings(annotators=typed)


@settings(max_examples=12)
@given(st.integers(1, 90), st.integers(1, 4), st.sampled_from([0, 0.1, 0.5, 1]), st.integers(10, 40))
def test_a_share_and_every_test_photo_go_to_two_people_in_one_batch(tmp_path_factory, count, people, share, size):
    checks = {"second_opinions": share}
    world = World(tmp_path_factory.mktemp("twice"), annotators=people, checks=checks, batch_size=size)
    photos = world.photos("x").loc[[0] * count].assign(image_id=numbered(count), path="", split="train")
    world.hand_out(photos)
    world.hand_out(photos.assign(image_id=numbered(count, "t"), split="test")[:9], "c1")
    asked = [pair for batch in world.batches() for pair in batch.annotators_of.items()]
    assert len(asked) == count + min(count, 9)
    assert all(len(set(names)) == len(names) == min(2, people) for photo, names in asked if photo[0] == "t")
    twice = sum(len(set(names)) == 2 for photo, names in asked if photo[0] == "p")
    assert abs(twice - share * count) <= 1.5 if people > 1 else twice == 0
    assert all(len(ids) <= size for batch in world.batches() for ids in batch.lists.values())


def test_a_skipped_photo_goes_to_each_other_person_once(tmp_path):
    world = World(tmp_path, annotators=["ana", "ben"])
    world.hand_out("ab")
    ((first,), (second,)) = open_photos(world).values()
    work(world, "ana", SKIP), work(world, "ben", SKIP)
    assert open_photos(world) == {"ben": [first], "ana": [second]}
    assert accept(desk(world, "ben").tasks()[0]) == "asphalt/good"
    work(world, "ana", SKIP), work(world, "ben", "sett/bad")
    assert (open_photos(world), world.labels()) == ({}, {first: "sett/bad"})


def test_a_new_name_does_not_reopen_a_skipped_photo_that_two_have_labelled(tmp_path):
    world = World(tmp_path, annotators=TEAM)
    world.hand_out("a", inter_rater=True)
    work(world, "ana", "sett/bad"), work(world, "ben", "sett/bad"), work(world, "cara", SKIP)
    world.set(annotators=[*TEAM, "dan"])
    assert (open_photos(world), world.labels()) == ({}, {"a": "sett/bad"})


def test_step_7_names_who_left_and_the_new_task_files(tmp_path):
    world = World(tmp_path, annotators=["ana", "ben"])
    world.hand_out("ab")
    world.set(annotators=["anna", "ben"])
    moved, new_files = world.step7().notes
    assert "of ana (no longer in `annotators`)" in moved
    assert (tmp_path / new_files.removeprefix("New tasks for Label Studio: ")).is_file()


def test_a_flagged_person_checks_nobody_while_there_is_someone_else(tmp_path):
    world = World(tmp_path, SET, annotators=TEAM, checks={"second_opinions": 0})
    world.hand_out(world.photos("x").loc[[0] * 180].assign(image_id=numbered(180), path=""))
    disputed = desk(world, "ana").tasks()[1].image_id
    desk(world, "ana").answer([Choice(desk(world, "ana").tasks()[0].id, unusable="revise")])
    work(world, "ana", accept), work(world, "ben", accept, seconds=0.1), work(world, "cara", accept)
    assert set(open_photos(world)) == {"cara"}
    world.hand_out([disputed], "type-review", "set")
    assert set(open_photos(world, "set")) == {"cara"}
    surfacevis.recheck(tmp_path, "pool", by="cara")
    assert set(open_photos(world)) == {"ana", "cara"}


def test_the_tasks_of_someone_who_leaves_move_and_keep_their_two_votes(tmp_path):
    world = World(tmp_path, annotators=TEAM)
    world.hand_out(world.photos("t", split="test"))
    world.hand_out("i", "c1", inter_rater=True)
    assert sorted(world.batches()[0].lists) == ["ana", "ben"]
    world.set(annotators=["ana", "cara"])
    assert open_photos(world) == {"ana": ["t", "i"], "cara": ["t", "i"]}
    (
        work(world, "ana", "sett/bad"),
        work(world, "cara", lambda task: "sett/good" if task.image_id == "t" else "sett/bad"),
    )
    assert world.labels() == {"t": "revise", "i": "sett/bad"}
    world.hand_out("xyz", "c2")
    assert "ben" not in open_photos(world)


def test_a_leavers_retracted_answer_goes_to_someone_else(tmp_path):
    world = World(tmp_path, annotators=["ana", "ben"])
    world.hand_out("abcd")
    answered, _ = desk(world, "ben").tasks()
    desk(world, "ben").answer([Choice(answered.id, "sett", "bad")])
    world.set(annotators=["ana"])
    assert len(open_photos(world)["ana"]) == 3
    surfacevis.retract(tmp_path, "pool", by="Ben")
    assert sorted(open_photos(world)["ana"]) == list("abcd")


def test_an_open_revision_does_not_hold_up_the_next_chunk(tmp_path):
    for number in range(4):
        save_photo(tmp_path / f"camera/{number}.jpg", 8.7, 49.4 + number / 1000, seed=number)
    recipe = {"matching": None, "chunks": {"c0": {"per_class": 2}, "c1": {"per_class": "all"}}}
    world = World(tmp_path, {"pool": recipe}, annotators=["ana"], imagery={"source": "folder", "path": "camera"})
    surfacevis.run(tmp_path, "pool")
    own = desk(world, "ana")
    first, second = own.tasks()
    own.answer([Choice(first.id, unusable="revise")])
    surfacevis.run(tmp_path, "pool")
    assert own.tasks() == [second]
    own.answer([Choice(second.id, "sett", "bad")])
    assert len(surfacevis.run(tmp_path, "pool").waiting) == 2
    assert [(task.chunk, task.purpose) for task in own.tasks()] == [("c0", "revision"), *[("c1", "first")] * 2]
    assert surfacevis.run(tmp_path, "pool").ran == []


def test_names_in_place_of_a_number_take_no_task_away(tmp_path):
    world = World(tmp_path, annotators=2)
    world.hand_out("ab")
    world.set(annotators=TEAM)
    assert set(open_photos(world)) == {"annotator1", "annotator2"}


@pytest.mark.parametrize(
    ("further", "label"), [("sett/bad", "sett/bad"), ("asphalt/bad",) * 2, ("unpaved/bad", "sett/bad")]
)
def test_a_lone_reviewer_against_several_goes_to_a_further_person(tmp_path, further, label):
    world = World(tmp_path, SET, annotators=["ana", "ben"])
    world.hand_out("a", inter_rater=True)
    work(world, "ana", "sett/bad"), work(world, "ben", "sett/bad")
    world.step7()
    world.set(annotators=[*TEAM, "dan"])
    world.hand_out("a", "type-review", "set")
    world.hand_out("a", "quality-review", "set")
    work(world, "dan", "asphalt/bad", "set")
    assert (open_photos(world, "set"), world.labels("set")) == ({"cara": ["a"]}, {"a": "sett/bad"})
    work(world, "cara", further, "set")
    assert (open_photos(world, "set"), world.labels("set")) == ({}, {"a": label})
    assert not any(world.step7("set").dropped.values())
    desk(world, "ana", "set").correct([Choice("a", "concrete", "good")])
    shutil.rmtree(world.workspace.data)
    world.step7()
    assert (open_photos(world, "set"), world.labels("set")) == ({}, {"a": "concrete/good"})


def test_a_review_goes_to_someone_else_and_overrides_one_person(tmp_path):
    world = World(tmp_path, SET, annotators=TEAM)
    world.hand_out("abcdef")
    first = open_photos(world)
    for name in TEAM:
        work(world, name, "sett/bad")
    world.step7()
    world.hand_out("fedcba", "type-review", "set")
    for name, photos in open_photos(world, "set").items():
        assert set(photos).isdisjoint(first[name])
        work(world, name, "asphalt/bad", "set")
    assert set(world.labels("set").values()) == {"asphalt/bad"}


def test_whoever_breaks_a_tie_on_quality_cannot_change_the_agreed_type_alone(tmp_path):
    world = World(tmp_path, annotators=TEAM)
    world.hand_out(world.photos("t", split="test"))
    work(world, "ana", "sett/bad"), work(world, "ben", "sett/good")
    assert open_photos(world) == {"cara": ["t"]}
    work(world, "cara", "asphalt/good")
    assert (open_photos(world), world.table().loc["t", "status"]) == ({"ana": ["t"]}, "revising")
    work(world, "ana", "sett/good")
    assert (open_photos(world), world.labels()) == ({}, {"t": "sett/good"})


def test_batches_of_the_first_release_keep_its_rules(tmp_path, monkeypatch):
    add = Ledger.add
    monkeypatch.setattr(Ledger, "add", lambda *given, checked=None, **details: add(*given, **details))
    world = World(tmp_path, SET, annotators=TEAM)
    world.hand_out("a", inter_rater=True)
    world.hand_out("s", "c1")
    for name in TEAM:
        work(world, name, lambda task: SKIP if task.image_id == "s" else "sett/bad")
    assert open_photos(world) == {}
    world.hand_out("a", "type-review", "set")
    work(world, *open_photos(world, "set"), "asphalt/bad", "set")
    assert (open_photos(world, "set"), world.labels("set")) == ({}, {"a": "asphalt/bad"})


def test_decoys_are_no_votes_and_whoever_accepts_them_is_flagged_and_rechecked(tmp_path, cli):
    world = World(tmp_path, SET, annotators=TEAM, checks={"decoys": 0.25, "second_opinions": 0})
    known = numbered(6, "known")
    world.hand_out(known, inter_rater=True)
    for name in TEAM:
        work(world, name, "sett/bad")
    folder = world.hand_out(numbered(24), "c1")
    tasks = json.loads(next(folder.glob("*-cara.json")).read_text())
    assert len(tasks) == 10 and "decoy" not in json.dumps(tasks)
    assert len({json.dumps(task["predictions"]) for task in tasks}) == 1
    assert DECOY_RULE in (folder / "config.xml").read_text()
    guide = desk(world, "ana").guide()
    assert DECOY_RULE in guide.rules and len(guide.examples) == 2

    careful = lambda task: "sett/bad" if task.image_id in known else accept(task)  # noqa: E731
    work(world, "ana", careful), work(world, "ben", careful), work(world, "cara", accept)
    assert Counter(world.labels().values()) == {"sett/bad": 6, "asphalt/good": 24}
    assert set(world.table().loc[known, "round"]) == {"first"} and open_photos(world) == {}
    decoy = next(task["data"]["image_id"] for task in tasks if task["data"]["image_id"] in known)
    assert not any(event["counts"] for event in surfacevis.photo_history(tmp_path, decoy) if "decoy" in event["round"])
    cli("-C", tmp_path, "run-step", 7, "--version", "pool")
    advice = "cara accepted 2 of 2 decoys. Nobody else saw 8 photos that they labelled. For a second look: "
    assert advice in cli("-C", tmp_path, "status", "--version", "pool").output
    page = surfacevis.report(tmp_path, "pool").read_text()
    assert advice in page and '<td class="text">accepted 2 of 2 decoys</td>' in page

    recheck = ("-C", tmp_path, "labels", "recheck", "--version", "set", "--by")
    assert "cara" in cli(*recheck, "carla", exit_code=2).output
    assert "4 to ana, 4 to ben" in cli(*recheck, "Cara").output
    assert "Nothing was sent" in cli(*recheck, "cara").output
    people = {one["name"]: one for one in surfacevis.status(tmp_path, "pool").people}
    assert [(one["open"], bool(one["since"])) for one in people.values()] == [(4, True), (4, True), (0, False)]
    assert {task.surface for task in desk(world, "ana").tasks()} == {None}
    work(world, "ana", "concrete/good")
    assert Counter(world.labels().values()) == {"sett/bad": 6, "asphalt/good": 20, "concrete/good": 4}


def test_flags_without_decoys(tmp_path):
    world = World(tmp_path, annotators=[*TEAM, "dan"], checks={"second_opinions": 0})
    world.hand_out("abcdef", inter_rater=True)
    for name in [*TEAM, "dan"]:
        work(world, name, {"ben": "sett/intermediate", "dan": "asphalt/bad"}.get(name, "sett/bad"))
    world.hand_out(world.photos("x").loc[[0] * 240].assign(image_id=numbered(240), path=""), "c1")
    mends_some = lambda task: "sett/bad" if int(task.image_id[1:]) % 5 == 0 else accept(task)  # noqa: E731
    work(world, "ana", mends_some, seconds=0.5), work(world, "dan", mends_some)
    work(world, "ben", mends_some, seconds=0.1), work(world, "cara", accept)
    found = flags(desk(world, "ana").rounds)
    assert found.pop("cara")[0].startswith("changed 0 of 60 suggestions, where the others change")
    assert found == {
        "ben": ["gave 60 answers on the labelling page at 0.1 s per photo"],
        "dan": ["disagreed with the others on 6 of 6 shared photos"],
    }


def test_one_task_answered_in_both_tools_is_one_vote(tmp_path):
    world = World(tmp_path, annotators=2)
    world.hand_out("a", inter_rater=True)
    world.answer({"a": "asphalt/good"}, 1), world.answer({"a": "sett/bad"}, 2)
    world.step7()
    task = f"{world.batches()[0].entry.number}-a"
    desk(world, "1").answer([Choice(task, "sett", "bad")])
    world.step7()
    assert world.table().loc["a", ["surface_type", "who"]].tolist() == ["sett", "annotator1, user 2"]


def test_the_desk_keeps_every_answer_beside_a_run_and_takes_one_back(tmp_path):
    world = World(tmp_path, {"pool": {"annotators": 2}}, annotators=["ana"])
    world.hand_out(world.photos(numbered(8), suggested_surface="sett", suggested_smoothness="bad"))
    surfacevis.run_step(tmp_path, 7, "pool")
    one, other = Desk(world.workspace, "pool"), Desk(world.workspace, "pool", "Ana")
    tasks = one.tasks()
    assert set(map(accept, tasks)) == {"sett/bad"}
    with world.workspace.lock("pool"), ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda task: one.answer([Choice(task.id, "sett", "bad")]), tasks))
    photo, receipt = tasks[0].image_id, other.answer([Choice(tasks[0].id, unusable="no_street")])
    assert (one.tasks(), one.answered(), one.labels()[photo].label) == ([], 8, "no_street")
    other.undo(receipt)
    surfacevis.run_step(tmp_path, 7, "pool")
    assert world.table()[["surface_type", "osm_surface", "who"]].values.tolist() == [["sett", "asphalt", "ana"]] * 8
    for wrong in (Choice(tasks[0].id, "sett"), Choice(tasks[0].id, "sett", "excellent"), Choice("1-x", "sett", "bad")):
        with pytest.raises(UserError):
            one.answer([Choice(tasks[1].id, "asphalt", "bad"), wrong])
    assert {label for label, _ in one.labels().values()} == {"sett/bad"}


def test_the_guide_has_own_words_and_no_test_or_disputed_example(tmp_path):
    classes = {"types": {"sett": ["bad"], "wood": ["good"]}, "descriptions": {"wood": "木道", "wood/good": "eben"}}
    world = World(tmp_path, annotators=["ana", "ben"], classes=classes)
    world.hand_out(world.photos("atd", split=["train", "test", "train"]), inter_rater=True)
    (
        work(world, "ana", "wood/good"),
        work(world, "ben", lambda task: "sett/bad" if task.image_id == "d" else "wood/good"),
    )
    sett, wood = desk(world, "ana").guide().types
    assert "cobbles" in sett.description and not sett.grades[0].examples
    assert wood == ("wood", "木道", [("good", "eben", [("a", tmp_path / "photos/a.jpg")])])
    form = (world.hand_out("n", "c1") / "config.xml").read_text()
    assert "wood: 木道" in form and "?d=pool/a.jpg" in form and DECOY_RULE not in form
