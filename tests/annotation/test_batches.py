import json
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.annotation.ledger import Ledger
from tests.annotation.world import World

CLASSES = [("asphalt", "good"), ("sett", "bad"), ("unpaved", "bad"), ("concrete", "good")]
NONE = {"second_opinions": 0}


def photos_of(sizes):
    rows = [
        (f"{kind}{number}", "", kind, grade)
        for (kind, grade), size in zip(CLASSES, sizes, strict=False)
        for number in range(size)
    ]
    return pd.DataFrame(rows, columns=["image_id", "path", "surface", "smoothness"])


def task_files(folder):
    return {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}


def ids(tasks):
    return [task["data"]["image_id"] for task in tasks]


@given(st.lists(st.integers(0, 11), min_size=1, max_size=4), st.integers(1, 4), st.integers(4, 12))
def test_the_split_loses_no_photo_and_spreads_each_class_evenly(tmp_path_factory, sizes, annotators, batch_size):
    world = World(tmp_path_factory.mktemp("split"), annotators=annotators, batch_size=batch_size, checks=NONE)
    photos = photos_of(sizes)
    files = task_files(world.hand_out(photos))
    assert sorted(photo for tasks in files.values() for photo in ids(tasks)) == sorted(photos["image_id"])
    assert all(0 < len(tasks) <= batch_size for tasks in files.values())
    dealt = Counter(
        (t["data"]["assigned_to"], t["data"]["prelabel_surface"]) for tasks in files.values() for t in tasks
    )
    for kind, _ in CLASSES:
        counts = [dealt[f"annotator{number + 1}", kind] for number in range(annotators)]
        assert max(counts) - min(counts) <= 1


def test_each_chunk_keeps_its_own_task_files(tmp_path):
    world = World(tmp_path, annotators=1)
    folders = [world.hand_out(["a"], "c0"), world.hand_out(["b"], "c1")]
    assert [ids(tasks) for folder in folders for tasks in task_files(folder).values()] == [["a"], ["b"]]


def test_tasks_are_shuffled_whatever_order_the_photos_come_in(tmp_path):
    photos = photos_of([20, 20])
    one, other = (
        task_files(World(tmp_path / name, annotators=1).hand_out(rows))
        for name, rows in (("a", photos), ("b", photos[::-1]))
    )
    assert one == other
    kinds = pd.Series([task["data"]["prelabel_surface"] for task in one["batch001-annotator1"]])
    assert (kinds != kinds.shift()).sum() > 10


def test_a_review_keeps_its_ranking(tmp_path):
    photos = photos_of([3, 3])[::-1]
    (tasks,) = task_files(World(tmp_path, annotators=1).hand_out(photos, "type-review")).values()
    assert ids(tasks) == photos["image_id"].tolist()


def test_everyone_gets_the_inter_rater_photos_without_pre_labels(tmp_path):
    files = task_files(World(tmp_path).hand_out(photos_of([4, 4]), inter_rater=True))
    assert [len(tasks) for tasks in files.values()] == [8, 8, 8]
    assert not any(word in json.dumps(files) for word in ("prelabel", "predictions", "good"))


def test_only_valid_pre_labels_of_training_photos_are_sent(tmp_path):
    world = World(tmp_path, annotators=1)
    photos = world.photos("abcde", ["sett", "wood", "sett", None, "sett"], ["bad", "bad", "excellent", None, "bad"])
    (tasks,) = task_files(world.hand_out(photos.assign(split=["train"] * 4 + ["test"]))).values()
    sent = {
        task["data"]["image_id"]: [
            result["value"]["choices"] for one in task.get("predictions", []) for result in one["result"]
        ]
        for task in tasks
    }
    assert sent == {"a": [["sett"], ["bad"]], "b": [], "c": [["sett"]], "d": [], "e": []}


@pytest.mark.parametrize("inter_rater", [False, True])
def test_a_kill_between_two_batches_loses_and_repeats_nothing(tmp_path, monkeypatch, inter_rater):
    world, photos, add = World(tmp_path, batch_size=2), photos_of([7, 6]), Ledger.add

    def add_once(ledger, *arguments, **details):
        if ledger.entries():
            raise KeyboardInterrupt
        return add(ledger, *arguments, **details)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "add", add_once)
        world.hand_out(photos, inter_rater=inter_rater)
    files = task_files(world.hand_out(photos, inter_rater=inter_rater))
    sent = Counter(photo for tasks in files.values() for photo in ids(tasks))
    assert sent == dict.fromkeys(photos["image_id"], 3 if inter_rater else 1)


def test_a_task_points_at_its_photo_below_the_document_root(tmp_path):
    (tasks,) = task_files(World(tmp_path, annotators=1).hand_out(["17"])).values()
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=pool/17.jpg"
    assert (tmp_path / "data/served/pool/17.jpg").read_bytes() == (tmp_path / "photos/17.jpg").read_bytes()
