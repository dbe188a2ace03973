import itertools
import json
import shutil

import pytest

from surfacevis.annotation.revisions import close_chunk
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.errors import UserError
from tests.annotation.world import SKIP, World

NO_STREET = {"surface": "asphalt", "smoothness": "good", "nostreet": "(mainly) no street visible"}


@pytest.fixture
def alone(tmp_path):
    """One annotator, who has the photos a, b and c."""
    world = World(tmp_path, {"set": {"kind": "labelled", "labels": ["pool"]}}, annotators=1)
    world.hand_out("abc")
    return world


def shared(root, votes):
    """Three annotators have answered each photo, with its three votes."""
    world = World(root)
    world.hand_out(list(votes), inter_rater=True)
    for annotator in (1, 2, 3):
        world.answer({photo: given[annotator - 1] for photo, given in votes.items()}, annotator)
    return world


def test_nothing_yet_gives_an_empty_table(tmp_path):
    world = World(tmp_path)
    assert world.labels() == {}
    assert world.step7().facts.chunks == {}


def test_a_batch_is_finished_when_every_task_is_answered_or_skipped(alone):
    assert alone.open_tasks() == 3
    alone.answer({"a": "sett/bad", "b": NO_STREET})
    assert alone.open_tasks() == 1
    alone.answer({"c": SKIP})
    outcome = alone.step7()
    assert vars(outcome.facts.chunks["c0"]) == {"open": 0, "photos": 3, "labelled": 1, "unusable": 1, "unanswered": 1}
    assert outcome.facts.classes == {"sett/bad": 1}
    assert alone.folders() == ["no_street/b.jpg", "sett/bad/a.jpg"]
    assert alone.table().loc["a", ["who", "round", "osm_surface", "split"]].tolist() == [
        "user 1",
        "first",
        "asphalt",
        "train",
    ]


@pytest.mark.parametrize(
    ("votes", "verdict"),
    [
        (["sett/bad", "sett/good", "asphalt/bad"], "sett/bad"),
        (["sett/bad", "sett/good", "sett/intermediate"], "revise"),
        (["sett/bad", "asphalt/bad", SKIP], "revise"),
        (["sett/bad", NO_STREET, NO_STREET], "no_street"),
        (["sett/bad", "sett/bad", NO_STREET], "sett/bad"),
        (["sett/bad", NO_STREET, SKIP], "revise"),
        (["sett/excellent", "sett/good", "asphalt/excellent"], "revise"),
        (["sett/bad", "asphalt", "gravel/good"], "sett/bad"),
        ([{"nostreet": "too dark"}, {"nostreet": "too dark"}, "sett/bad"], "other"),
    ],
)
def test_the_vote_does_not_depend_on_who_gave_which_answer(tmp_path, votes, verdict):
    orders = {f"p{number}": order for number, order in enumerate(itertools.permutations(votes))}
    assert shared(tmp_path, orders).labels() == dict.fromkeys(orders, verdict)


def test_one_annotator_has_one_vote_however_many_files_repeat_it(tmp_path):
    world = shared(tmp_path, {"a": ["sett/bad", "asphalt/good", "asphalt/good"]})
    for _ in range(3):
        world.answer({"a": "sett/bad"}, 1)
    assert world.labels() == {"a": "asphalt/good"}


def test_people_with_a_server_each_are_told_apart(tmp_path):
    world = World(tmp_path)
    world.hand_out("a", inter_rater=True)
    for annotator, label in enumerate(["sett/bad", "sett/bad", "asphalt/good"], 1):
        path = world.answer({"a": label}, annotator, user=1)
        path.write_text(json.dumps([task | {"id": 1} for task in json.loads(path.read_text())]))
    assert world.labels() == {"a": "sett/bad"}


def test_people_who_share_an_account_are_told_that_it_has_one_vote(tmp_path):
    world = World(tmp_path)
    world.hand_out("ab", inter_rater=True)
    for annotator, user in enumerate([1, 1, 3], 1):
        world.answer(dict.fromkeys("ab", "sett/bad"), annotator, user=user)
    (warning,) = (note for note in world.step7().notes if "account" in note)
    assert warning.startswith("user 1 answered 2 photos in the projects of several annotators")


def test_an_undecided_photo_goes_back_once_without_a_pre_label(alone):
    alone.answer({"a": "sett/excellent", "b": {"nostreet": "unsure - please revise"}})
    assert (alone.open_tasks(), len(alone.batches())) == (3, 1)
    alone.answer({"c": "sett/bad"})
    assert (alone.open_tasks(), len(alone.batches())) == (2, 2)
    (tasks,) = (alone.job().folder / "batches/c0").glob("batch004-*.json")
    assert "prelabel" not in tasks.read_text()
    assert set(alone.table()["status"]) == {"revising", "labelled"}
    alone.answer({"a": "sett/good", "b": "sett/excellent"})
    assert alone.labels() == {"a": "sett/good", "b": "revise", "c": "sett/bad"}
    assert (alone.open_tasks(), len(alone.batches())) == (0, 2)
    assert alone.table().loc["b", "status"] == "unresolved"


def test_a_revision_goes_to_someone_else(tmp_path):
    world = World(tmp_path, annotators=2)
    world.hand_out("a")
    world.answer({"a": "sett"})
    world.step7()
    assert world.batches()[-1].lists == {"annotator2": ["a"]}


def test_a_changed_label_moves_the_photo_and_leaves_no_stale_copy(alone):
    alone.answer({"a": "sett/bad"})
    alone.step7()
    alone.answer({"a": "asphalt/good"})
    alone.step7()
    assert alone.folders() == ["asphalt/good/a.jpg"]
    assert not (alone.job().folder / "annotated/sett").exists()


def test_answers_outlive_their_file_and_the_derived_data(alone):
    alone.answer({"a": "sett/bad"}, name="export.json")
    alone.step7()
    path = alone.answer({"b": "sett/good"}, name="export.json")
    alone.step7()
    path.unlink()
    shutil.rmtree(alone.workspace.data)
    assert alone.labels() == {"a": "sett/bad", "b": "sett/good"}


def test_an_edit_in_place_takes_effect_and_a_stale_copy_does_not_undo_it(alone):
    path = alone.answer({"a": "sett/bad"})
    first = path.read_text()
    alone.step7()
    path.write_text(first.replace('"bad"', '"intermediate"'))
    assert alone.labels() == {"a": "sett/intermediate"}
    alone.drop("zz-copy.json", first + "\n")
    assert alone.labels() == {"a": "sett/intermediate"}
    path.write_text(first)
    assert alone.labels() == {"a": "sett/bad"}


def test_a_second_run_writes_nothing_in_annotations(alone):
    alone.answer({"a": "sett/bad"})
    alone.step7()

    def state():
        return {path: path.read_bytes() for path in alone.workspace.annotations.rglob("*.*")}

    before = state()
    alone.step7()
    assert state() == before


def test_corrections_go_by_id_and_are_checked_against_the_classes(alone):
    alone.answer(dict.fromkeys("abc", "asphalt/good"))
    alone.correct(
        "nobody,sett,bad", "c,sett,good", "b,sett,excellent", "c,Paving stones,Bad", "6.7E+14,sett,bad", "a,no_street,"
    )
    assert alone.labels() == {"a": "no_street", "b": "asphalt/good", "c": "paving_stones/bad"}
    notes = "\n".join(alone.step7().notes)
    assert "nobody in corrections.csv" in notes
    assert "b in corrections.csv" in notes
    assert "row 6: left out, because a spreadsheet rounded the id" in notes


def test_corrections_as_people_type_them(alone):
    alone.correct("a.jpg,Unpaved,Very bad.", "b,unsure – please revise,")
    assert alone.labels() == {"a": "unpaved/very_bad", "b": "revise"}


def test_later_corrections_override_earlier_ones_even_if_those_are_renamed(alone):
    earlier = alone.correct("a,sett,bad", name="z.csv")
    alone.step7()
    alone.correct("a,sett,good", name="a.csv")
    alone.step7()
    earlier.rename(earlier.with_name("zz.csv"))
    assert alone.labels() == {"a": "sett/good"}
    assert alone.open_tasks() == 2


def test_a_copy_of_earlier_corrections_is_named_and_undoes_nothing(alone):
    for name, grade in (("1.csv", "bad"), ("2.csv", "good"), ("3.csv", "bad")):
        alone.correct(f"a,sett,{grade}", name=name)
    assert alone.labels() == {"a": "sett/good"}
    assert alone.step7().notes[0].endswith("earlier corrections): 3.csv")


@pytest.mark.parametrize("place", ["export.json", "POOL/export.json"])
def test_an_export_that_missed_its_folder_is_named(alone, cli, place):
    command = ("-C", alone.root, "run-step", 7, "--version", "pool")
    cli(*command)
    export = alone.answer({"a": "sett/bad"})
    alone.drop(place, export.read_text(), version="")
    export.unlink()
    assert f"outside annotations/pool/): annotations/{place}" in cli(*command).output


def test_step_7_is_printed_only_when_it_has_news(alone, cli):
    def is_printed(*options):
        return "step 7 labels" in cli("-C", alone.root, "run-step", 7, "--version", "pool", *options).output

    assert not is_printed()
    alone.answer({"a": "sett/bad"})
    assert is_printed()
    alone.hand_out("d", "c1")
    assert not is_printed()
    alone.answer({"a": "sett/good"}, batch=0)
    assert is_printed()
    assert is_printed("--force")


def test_stray_files_are_named_and_a_damaged_export_costs_no_other(alone):
    alone.drop("README.txt", "Exports of March.")
    alone.drop("tasks.json", next((alone.job().folder / "batches/c0").glob("*.json")).read_text())
    good = alone.answer({"a": "sett/bad"})
    damaged = alone.drop("cut.json", good.read_text()[:90])
    with pytest.raises(UserError, match=r"cut\.json is incomplete"):
        alone.step7()
    damaged.unlink()
    good.unlink()
    assert alone.labels() == {"a": "sett/bad"}
    assert "Ignored 2 files (not an export): README.txt, tasks.json" in alone.step7().notes


def test_closing_ends_a_chunk_and_late_answers_still_count(alone):
    alone.answer({"a": "sett/excellent"})
    alone.step7()
    assert close_chunk(alone.workspace, alone.job().version, "c0") == (2, 0)
    assert (alone.open_tasks(), len(alone.batches())) == (0, 1)
    alone.answer({"b": "sett/bad"})
    assert alone.labels() == {"a": "revise", "b": "sett/bad"}


def test_closing_can_give_the_leftovers_to_others(tmp_path):
    world = World(tmp_path)
    world.hand_out("abcdef")
    first = world.batches()[0].lists
    for annotator in (1, 2):
        world.answer(dict.fromkeys("abcdef", "sett/bad"), annotator)
    world.step7()
    assert close_chunk(world.workspace, world.job().version, "c0", ["annotator1", "annotator2"]) == (2, 2)
    leftovers = world.batches()[-1]
    assert (sorted(leftovers.lists), sorted(leftovers.annotators_of)) == (
        ["annotator1", "annotator2"],
        sorted(first["annotator3"]),
    )
    assert world.open_tasks() == 2


def test_a_labelled_set_unites_chunks_then_its_own_rounds_then_filters_types(tmp_path):
    union = {"kind": "labelled", "labels": ["pool/c0", "other"]}
    world = World(tmp_path, {"other": {"seed": 2}, "set": union, "sett": union | {"types": ["sett"]}}, annotators=1)
    world.hand_out(world.photos("abc", split=["test", "train", "train"]))
    world.answer(dict.fromkeys("abc", "asphalt/good"))
    world.hand_out("d", "c1")
    world.answer({"d": "sett/bad"})
    world.hand_out(world.photos("a", split="train"), version="other")
    world.answer({"a": "sett/bad"}, version="other")
    world.step7(), world.step7("other")
    world.hand_out(world.photos("bc", "concrete"), "type-review", "set")
    world.answer({"b": "sett/good", "c": SKIP}, version="set")
    assert world.labels("set") == {"a": "sett/bad", "b": "sett/good", "c": "asphalt/good"}
    assert world.table("set")["split"].to_dict() == {"a": "test", "b": "train", "c": "train"}
    assert world.table("set").loc["b", ["version", "chunk", "osm_surface"]].tolist() == [
        "set",
        "type-review",
        "asphalt",
    ]
    world.correct("c,sett,good", version="sett")
    assert world.labels("sett") == {"a": "sett/bad", "c": "sett/good"}


def test_the_test_form_takes_the_pair_in_focus(tmp_path):
    world = World(tmp_path, {"test": {"kind": "test"}}, annotators=1)
    folder = world.hand_out("abcd", "all", "test", prelabels=False)
    assert 'name="surface_cycleway"' in (folder / "config.xml").read_text()
    pairs = {"surface": "asphalt", "smoothness": "good", "surface_cycleway": "sett", "smoothness_cycleway": "bad"}
    pairs |= {"surface_pedestrian": "sett", "smoothness_pedestrian": "not recognizable"}
    focus = ["car/path in focus", "cycleway in focus", "pedestrian in focus", "no focus"]
    world.answer({photo: pairs | {"focus": one} for photo, one in zip("abcd", focus, strict=True)}, version="test")
    assert world.labels("test") == {"a": "asphalt/good", "b": "sett/bad", "c": "not_recognizable", "d": "no_street"}
    assert set(world.table("test")["split"]) == {"test"}


def test_finds_are_counted_as_proposed_and_confirmed(tmp_path):
    world = World(tmp_path, annotators=1)
    finds = world.photos("abc", "sett", "bad")
    world.job().ledger.add("finds", "similar1", finds, method="similar")
    world.hand_out(finds, "similar1")
    world.answer({"a": "sett/bad", "b": "sett/good", "c": NO_STREET})
    found = {"chunk": "similar1", "method": "similar", "class": "sett/bad", "proposed": 3, "confirmed": 1}
    assert world.step7().facts.model_dump(by_alias=True)["finds"] == [found]


def test_scripted_answers_finish_a_chunk_and_say_what_they_are(tmp_path):
    world = World(tmp_path)
    world.hand_out("ab", inter_rater=True)
    assert answer_open_tasks(world.workspace, "pool", {"a": ("sett", "bad"), "b": None}.get) == 6
    assert answer_open_tasks(world.workspace, "pool", {}.get) == 0
    assert world.labels() == {"a": "sett/bad", "b": "no_street"}
    assert world.table().loc["a", "who"].count("scripted") == 3


@pytest.mark.parametrize(
    "text",
    [
        "image_id,predictor,surface_type,surface_quality\na,model,sett,bad",
        "image_id,highway,surface,smoothness\na,path,sett,bad",
        "Corrections need the columns image_id and surface_type.",
    ],
)
def test_predictions_tags_and_notes_never_pass_for_labels(alone, text):
    alone.drop("table.csv", text)
    assert alone.labels() == {}


def test_an_export_in_the_wrong_versions_folder_does_not_answer_its_review(alone):
    export = alone.answer({"a": "sett/bad"})
    alone.step7()
    alone.hand_out("a", "type-review", "set")
    alone.drop("misplaced.json", export.read_text(), "set")
    assert alone.open_tasks("type-review", "set") == 1
    assert "move the file to annotations/pool/" in alone.step7("set").notes[0]


def test_lost_task_files_of_a_revision_are_written_again(alone):
    alone.answer(dict.fromkeys("abc", "sett"))
    alone.step7()
    shutil.rmtree(alone.workspace.data)
    alone.step7()
    assert len(list((alone.job().folder / "batches/c0").glob("*.json"))) == 2


def test_the_kind_of_way_is_voted_on_too(tmp_path):
    votes = [{"surface": "sett", "smoothness": "bad", "roadtype": way} for way in ("road(car)", "sidewalk", "sidewalk")]
    world = shared(tmp_path, {"a": votes})
    world.step7()
    assert world.table().loc["a", "roadtype"] == "sidewalk"
