"""Steps 6 and 7, `release` and `import`, on generated photos with scripted answers.

Step 7 stands beside a plain pandas script that merges and copies.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.harness import Row, stopwatch, timed, timed_call, timed_cli
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.config.version import WHOLE
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.pipeline.running import refresh_labels
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.step6_batches import work as step6_batches
from surfacevis.steps.step7_labels import work as step7_labels

VERSION = "city"
OF_VERSION = ["--version", VERSION]
PHOTO_BYTES = 100_000  # about a photo of 1,024 pixels


def rows(folder: Path, scale: int) -> Iterator[Row]:
    for name in ("first", "later"):
        (folder / name).mkdir()
    yield from _first_labels(folder / "first", 2_000 * scale)
    yield _one_more_export(folder / "later", 10_000 * scale)


def _first_labels(folder: Path, count: int) -> Iterator[Row]:
    truth, size = _prepare(folder, count, PHOTO_BYTES), f"{count:,} photos"
    yield Row("Step 6", size, timed(_step6, folder))
    assert answer_open_tasks(Workspace(folder), VERSION, truth.get) == count
    peer, ours = timed(_plain_script, folder), timed(_step7, folder)
    assert ours.result == peer.result and len(ours.result) == count
    yield Row("Step 7, all answers new", size, ours, peers={"pandas and shutil.copy": peer})

    refresh_labels(Workspace(folder), VERSION)
    ours = timed_call("release", folder, VERSION, sizes=())
    yield Row("`release --table-only`", size, ours, timed_cli(folder, "release", *OF_VERSION, "--table-only"))
    (table,) = (folder / "releases" / VERSION).glob("streetSurfaceVis*.csv")
    assert len(pd.read_csv(table)) == count
    ours = timed_call("import_files", folder, [table], "imported")
    yield Row("`import` of that table", size, ours, timed_cli(folder, "import", table, "--version", "again"))


def _one_more_export(folder: Path, count: int) -> Row:
    """All exports but two have been read. The call reads one of these, and the command the other."""
    truth = _prepare(folder, count, photo_bytes=100)
    step6_batches.run(_job(folder, WHOLE))
    answer_open_tasks(Workspace(folder), VERSION, truth.get)
    exports = sorted((folder / "annotations" / VERSION).glob("*.json"))
    for path in exports:
        _add_times(path)
    late = {path: path.rename(folder / path.name) for path in exports[-2:]}
    refresh_labels(Workspace(folder), VERSION)
    late[exports[-2]].rename(exports[-2])
    timing = timed_call("run_step", folder, 7, VERSION)
    late[exports[-1]].rename(exports[-1])
    command = timed_cli(folder, "run-step", 7, *OF_VERSION)
    assert timing.result.ran and len(tables.read(_job(folder), "labels")) == count
    return Row("Step 7, one more export", f"{count:,} answers", timing, command)


def _add_times(export: Path) -> None:
    """What Label Studio's own exports have, and step 7 has to compare: the times of tasks, and the seconds taken."""
    tasks = json.loads(export.read_bytes())
    for task in tasks:
        (annotation,) = task["annotations"]
        annotation["lead_time"] = 2 + task["id"] % 7
        task |= {"created_at": "2025-01-01T00:00:00Z", "updated_at": annotation["updated_at"]}
    export.write_text(json.dumps(tasks))


def _prepare(folder: Path, count: int, photo_bytes: int) -> dict[str, tuple[str, str]]:
    """What steps 4 and 5 would leave. Returns each photo's class."""
    job = _job(folder)
    pairs, rng = job.settings.classes.pairs, np.random.default_rng(1)
    truth = {str(10**15 + number): pairs[number % len(pairs)] for number in range(count)}
    (folder / "photos").mkdir()
    content = rng.bytes(photo_bytes)
    for number, photo in enumerate(truth):
        # A hundred names share one file, which keeps the benchmark's disk small.
        if number % 100:
            (folder / f"photos/{photo}.jpg").hardlink_to(folder / f"photos/{int(photo) - 1}.jpg")
        else:
            (folder / f"photos/{photo}.jpg").write_bytes(content)
    photos = pd.DataFrame(list(truth.values()), columns=["surface", "smoothness"]).assign(image_id=list(truth))
    places = {"lon": rng.uniform(9, 10, count), "lat": rng.uniform(50, 51, count)}
    tables.write(job, "selection", photos.assign(chunk=WHOLE, **places))
    tables.write(job, "downloads", photos.assign(path="photos/" + photos["image_id"] + ".jpg"), WHOLE)
    PhotoLedger(job.workspace).add("credits", photos=[{"id": photo, "creator": "generated"} for photo in truth])
    return truth


def _job(folder: Path, chunk: str | None = None) -> Job:
    workspace = Workspace(folder)
    return Job(workspace, workspace.versions[VERSION], chunk)


def _step6(folder: Path) -> None:
    with stopwatch():
        step6_batches.run(_job(folder, WHOLE))


def _filed(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.jpg"))


def _step7(folder: Path) -> list[str]:
    with stopwatch():
        job = _job(folder)
        step7_labels.run(job)
        job.workspace.digests.save()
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
    return _filed(folder / "plain")
