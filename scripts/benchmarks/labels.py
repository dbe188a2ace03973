"""Steps 6 and 7, `release` and `import`, on generated photos with scripted answers.

Step 7 stands beside a plain pandas script that merges and copies.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.harness import SURFACEVIS, Row, stopwatch, timed, timed_command
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.commands.importing import import_files
from surfacevis.commands.release import release
from surfacevis.config.version import WHOLE
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.pipeline.running import refresh_labels
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.step6_batches import work as step6_batches
from surfacevis.steps.step7_labels import work as step7_labels

VERSION = "city"
PHOTO_BYTES = 100_000  # about a photo of 1,024 pixels


def rows(folder: Path, scale: int) -> Iterator[Row]:
    count = 2_000 * scale
    truth, size = _prepare(folder, count), f"{count:,} photos"
    yield Row("step 6", size, timed(_step6, folder))
    assert answer_open_tasks(Workspace(folder), VERSION, truth.get) == count
    peer, ours = timed(_plain_script, folder), timed(_step7, folder)
    assert ours.result == peer.result and len(ours.result) == count
    yield Row("step 7, all answers new", size, ours, peers={"pandas and shutil.copy": peer})
    yield Row("step 7, again", size, timed(_step7, folder), peers={"pandas and shutil.copy": peer})

    refresh_labels(Workspace(folder), VERSION)
    command = [*SURFACEVIS, "-C", folder]
    ours = timed(_release, folder)
    yield Row(
        "release --table-only", size, ours, timed_command(*command, "release", "--version", VERSION, "--table-only")
    )
    (table,) = (folder / "releases" / VERSION).glob("streetSurfaceVis*.csv")
    assert len(pd.read_csv(table)) == count
    ours = timed(_import, folder, table)
    yield Row("import of that table", size, ours, timed_command(*command, "import", table, "--version", "again"))


def _prepare(folder: Path, count: int) -> dict[str, tuple[str, str]]:
    """What steps 4 and 5 would leave. Returns each photo's class."""
    job = _job(folder)
    pairs, rng = job.settings.classes.pairs, np.random.default_rng(1)
    truth = {str(10**15 + number): pairs[number % len(pairs)] for number in range(count)}
    (folder / "photos").mkdir()
    content = rng.bytes(PHOTO_BYTES)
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


def _release(folder: Path) -> None:
    with stopwatch():
        release(folder, VERSION, sizes=())


def _import(folder: Path, table: Path) -> None:
    with stopwatch():
        import_files(folder, [table], "imported")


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
    filed = _filed(folder / "plain")
    shutil.rmtree(folder / "plain")
    return filed
