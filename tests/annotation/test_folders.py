"""People sort, edit and add files in the class folders, and step 7 leaves all that alone."""

import os

import pytest

from surfacevis.annotation import folders
from surfacevis.annotation.folders import mirror


@pytest.fixture
def file_as(tmp_path):
    def file_as(*names, **options):
        return mirror(tmp_path / "annotated", layout(tmp_path, names), **options)

    for name in "abc":
        (tmp_path / f"{name}.jpg").write_text(name)
    return file_as


def layout(store, names):
    return {f"{name}.jpg": f"{store}/{name[-1]}.jpg" for name in names}


def held(tmp_path):
    folder = tmp_path / "annotated"
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("[!.]*.*")}


def test_our_copies_follow_the_labels_and_the_store(tmp_path, file_as):
    file_as("sett/bad/a", "sett/good/b", "sett/good/c")
    (tmp_path / "b.jpg").write_text("b, blurred")
    assert file_as("asphalt/bad/a", "sett/good/b") == []
    assert held(tmp_path) == {"asphalt/bad/a.jpg": "a", "sett/good/b.jpg": "b, blurred"}
    assert not (tmp_path / "annotated/sett/bad").exists()


def test_notes_own_photos_and_edits_stay_and_the_store_is_untouched(tmp_path, file_as):
    file_as("sett/a", "sett/b")
    mine = {"sett/notes.txt": "look again", "sett/mine.jpg": "mine", "sett/a.jpg": "A!", "sett/b.jpg": "B!"}
    for name, text in mine.items():
        (tmp_path / "annotated" / name).write_text(text)
    for _ in range(2):
        (note,) = file_as("sett/a", "asphalt/b")
        assert held(tmp_path) == mine | {"asphalt/b.jpg": "b"}
    assert note.startswith("Kept 4 files") and "annotated/sett/a.jpg" in note
    assert (tmp_path / "a.jpg").read_text() == "a"


def test_a_photo_moved_by_hand_stays_and_is_ours_again_once_its_label_agrees(tmp_path, file_as):
    file_as("sett/a", "asphalt/b")
    (tmp_path / "annotated/sett/a.jpg").rename(tmp_path / "annotated/asphalt/a.jpg")
    (tmp_path / "annotated/asphalt/b.jpg").unlink()
    for _ in range(2):
        assert "does not change its label" in file_as("sett/a", "asphalt/b")[0]
        assert held(tmp_path) == {"asphalt/a.jpg": "a", "asphalt/b.jpg": "b"}
    assert file_as("asphalt/a", "asphalt/b") == file_as("asphalt/b") == []
    assert held(tmp_path) == {"asphalt/b.jpg": "b"}


def test_the_hard_links_of_the_first_release_become_copies(tmp_path, file_as):
    for name in ("sett/a", "sett/b", "moved/c"):
        (tmp_path / "annotated" / name).parent.mkdir(parents=True, exist_ok=True)
        os.link(tmp_path / f"{name[-1]}.jpg", tmp_path / "annotated" / f"{name}.jpg")
    file_as("sett/a", "asphalt/b", "sett/c", earlier_layout=lambda: layout(tmp_path, ["sett/a", "sett/b", "sett/c"]))
    assert held(tmp_path) == {"sett/a.jpg": "a", "asphalt/b.jpg": "b", "moved/c.jpg": "c"}
    assert [(tmp_path / f"{name}.jpg").stat().st_nlink for name in "abc"] == [1, 1, 1]


def test_a_workspace_that_was_copied_without_its_times_still_knows_our_copies(tmp_path, file_as):
    file_as("sett/a", "sett/b")
    for path in tmp_path.rglob("*.jpg"):
        os.utime(path, (path.parent == tmp_path,) * 2)
    (tmp_path / "b.jpg").write_text("B")
    assert file_as("asphalt/a", "sett/b") == []
    assert held(tmp_path) == {"asphalt/a.jpg": "a", "sett/b.jpg": "B"}


def test_a_run_that_ends_between_two_copies_leaves_none_that_looks_like_someones_work(tmp_path, file_as, monkeypatch):
    def move_one_and_fail(source, target):
        (tmp_path / source / "sett").rename(f"{target}/sett")
        raise OSError

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(folders, "_move_contents", move_one_and_fail)
        file_as("sett/a", "asphalt/b")
    assert file_as("concrete/a", "asphalt/b") == []
    assert held(tmp_path) == {"concrete/a.jpg": "a", "asphalt/b.jpg": "b"}


def test_served_copies_are_renewed_if_cut_short_or_linked_and_deleted_with_their_source(tmp_path, file_as):
    served, sources = tmp_path / "served", {f"{name}.jpg": f"{name}.jpg" for name in "abc"}
    folders.keep_copies(served, tmp_path, sources)
    (served / "a.jpg").write_text("")
    (served / "b.jpg").unlink()
    os.link(tmp_path / "b.jpg", served / "b.jpg")
    (tmp_path / "c.jpg").unlink()
    folders.keep_copies(served, tmp_path, sources)
    assert {path.read_text(): path.stat().st_nlink for path in served.iterdir()} == {"a": 1, "b": 1}
