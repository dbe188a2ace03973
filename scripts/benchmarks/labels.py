"""Step 7 on generated photos with scripted answers, beside a plain pandas script that merges and copies."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.harness import Row, stopwatch, timed
from surfacevis.annotation.batches import hand_out
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.runner.workspace import Workspace
from surfacevis.steps import step7_labels
from surfacevis.steps.job import Job

VERSION = "V0.4"
PHOTO_BYTES = 100_000  # about a photo of 1,024 pixels


def rows(folder: Path, scale: int) -> Iterator[Row]:
    count = 5_000 * scale
    _prepare(folder, count)
    peer, ours = timed(_plain_script, folder), timed(_step7, folder)
    assert ours.result == peer.result and len(ours.result) == count
    yield Row("step 7, all answers new", f"{count:,} photos", ours, peers={"pandas and shutil.copy": peer})
    yield Row("step 7, again", f"{count:,} photos", timed(_step7, folder), peers={"pandas and shutil.copy": peer})


def _prepare(folder: Path, count: int) -> None:
    workspace = Workspace(folder)
    pairs = workspace.settings.classes.pairs
    truth = {str(10**15 + number): pairs[number % len(pairs)] for number in range(count)}
    (folder / "photos").mkdir()
    content = np.random.default_rng(1).bytes(PHOTO_BYTES)
    for number, photo in enumerate(truth):
        # A hundred names share one file, which keeps the benchmark's disk small.
        if number % 100:
            (folder / f"photos/{photo}.jpg").hardlink_to(folder / f"photos/{int(photo) - 1}.jpg")
        else:
            (folder / f"photos/{photo}.jpg").write_bytes(content)
    photos = pd.DataFrame(list(truth.values()), columns=["surface", "smoothness"])
    photos = photos.assign(image_id=list(truth), path=[f"photos/{photo}.jpg" for photo in truth])
    hand_out(workspace, workspace.versions[VERSION], "all", photos, annotators=3)
    answer_open_tasks(workspace, VERSION, truth.get)


def _filed(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.jpg"))


def _step7(folder: Path) -> list[str]:
    with stopwatch():
        workspace = Workspace(folder)
        job = Job(workspace, workspace.versions[VERSION])
        step7_labels.run(job)
        workspace.digests.save()
    return _filed(job.folder / "annotated")


def _plain_script(folder: Path) -> list[str]:
    """No history, votes or checks: the last answer wins."""
    with stopwatch():
        answers = pd.DataFrame(
            {"image_id": task["data"]["image_id"]}
            | {result["from_name"]: result["value"]["choices"][0] for result in annotation["result"]}
            for path in (folder / "annotations" / VERSION).glob("*.json")
            for task in json.loads(path.read_bytes())
            for annotation in task["annotations"]
        ).drop_duplicates("image_id", keep="last")
        answers.to_csv(folder / "combined.csv", index=False)
        for (surface, smoothness), group in answers.groupby(["surface", "smoothness"]):
            target = folder / "plain" / surface / smoothness
            target.mkdir(parents=True)
            for photo in group["image_id"]:
                shutil.copy(folder / f"photos/{photo}.jpg", target)
    filed = _filed(folder / "plain")
    shutil.rmtree(folder / "plain")
    return filed
