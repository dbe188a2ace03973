"""What a user or cron waits for most often, on a generated pool that is downloaded, handed out and then labelled."""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import requests

import surfacevis
from scripts.benchmarks.generated import job_of, make_workspace, photos_at, store_tile
from scripts.benchmarks.harness import (
    SURFACEVIS,
    Row,
    Timing,
    best_of,
    is_quick,
    stopwatch,
    timed,
    timed_call,
    timed_cli,
    timed_command,
)
from surfacevis import geo
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.imagery.photo_index import PhotoIndex, file_name
from surfacevis.imagery.tiles import TileStore
from surfacevis.steps.review import QualityReview, TypeReview
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.stand_ins.service import generated_picture
from tests.towns import grid_town

COLUMNS, ROWS = 10, 50
PICKS_A_TILE = 4
POOL, LABELLED, LARGE = "pool", "labelled", "large"
VERSIONS = {POOL: {"selection": {"max_per_tile": PICKS_A_TILE}}, LABELLED: {"kind": "labelled", "labels": [POOL]}}
VERSIONS[LARGE] = {"selection": {"max_per_tile": 10 * PICKS_A_TILE, "max_per_sequence": None}}
OF_POOL = ["--version", POOL]
PEOPLE = ["ana", "ben", "cara"]


def rows(folder: Path, scale: int) -> Iterator[Row]:
    root, tiles = folder / "workspace", COLUMNS * scale * ROWS
    with Mapillary(tiles={}) as server:
        matches = _make_town(root, scale, server.settings())
        photos = _hand_out(root, POOL)
        size = f"{len(photos):,} photos, {tiles:,} tiles"
        if scale == 1:
            yield from _first_commands(folder, root)
        yield Row("`doctor`", size, timed_call("doctor", root), timed_cli(root, "doctor"))
        yield _idle_run(root, POOL, size)
        yield Row("`status`", size, timed_call("status", root, POOL), _quickest(root, "status", *OF_POOL))
        dry_run = timed_cli(root, "run", "--dry-run", *OF_POOL)
        yield Row("`run --dry-run`", size, timed_call("preview", root, POOL), dry_run)
        yield from _exports(folder, root, matches)
        yield Row("`label`, to the first grid", size, timed(_open_page, root), _label_command(root))
        yield from _reviews(root, photos)
        yield _release(folder, root, len(photos))
        yield from _changes_of_labels(root, photos)
        if scale == 10 and not is_quick():
            yield _idle_run(root, LARGE, f"{len(_hand_out(root, LARGE)):,} photos, {tiles:,} tiles")


def _make_town(root: Path, scale: int, imagery: dict) -> int:
    """Returns the number of photos in its tiles."""
    ways, photos = grid_town(COLUMNS * scale, ROWS, per_road=10)
    positions, rng = photos[["lon", "lat"]].to_numpy(), np.random.default_rng(1)
    make_workspace(root, VERSIONS, osm="town.osm", imagery=imagery, annotators=PEOPLE)
    write_osm(root / "town.osm", ways)
    store = TileStore(job_of(root, POOL).workspace)
    for tile, rows in photos.groupby(np.array(geo.tiles_of(*positions.T))).indices.items():
        store_tile(store, tile, photos_at(positions[rows], rows[0], rng))
    return len(photos)


def _hand_out(root: Path, version: str) -> list[str]:
    """The photos are put straight into the store, since downloading has a benchmark of its own."""
    surfacevis.run(root, version, until=4)
    photos = surfacevis.read_table(root, "selection", version)["image_id"].tolist()
    index, picture = PhotoIndex(root / "data/photos/mapillary/1024"), generated_picture("1")
    index.folder.mkdir(parents=True, exist_ok=True)
    for photo in photos:
        (index.folder / file_name(photo)).write_bytes(picture)
        index.add(photo, bytes=len(picture), creator="generated", licence="CC0-1.0", page_url=None)
    assert surfacevis.run(root, version).waiting
    return photos


def _quickest(root: Path, *arguments: object) -> Timing:
    return best_of(5, lambda: timed_cli(root, *arguments), is_cheap=True)


def _first_commands(folder: Path, root: Path) -> Iterator[Row]:
    pandas = best_of(5, lambda: timed_command(sys.executable, "-c", "import pandas"), is_cheap=True)
    yield Row("`--help`", "", None, _quickest(root, "--help"), {"`import pandas`": pandas})
    yield Row("`versions`", "", timed_call("versions", root), _quickest(root, "versions"))
    extract = str(root / "town.osm")
    yield Row("`init`", "", timed_call("init", folder / "one", extract), timed_cli(folder / "two", "init", extract))
    yield Row("`demo`", "", None, timed_cli(folder, "demo", folder / "demo"))


def _idle_run(root: Path, version: str, size: str) -> Row:
    timing = timed_call("run", root, version)
    assert timing.result.ran == []
    return Row("`run`, nothing to do", size, timing, _quickest(root, "run", "--version", version))


def _exports(folder: Path, root: Path, matches: int) -> Iterator[Row]:
    for suffix in ("parquet", "csv", "gpkg"):
        timing = timed_call("export", root, "matches", POOL, folder / f"call.{suffix}")
        assert timing.result == matches
        command = timed_cli(root, "export", "matches", *OF_POOL, "-o", folder / f"command.{suffix}")
        yield Row(f"`export` to {suffix}", f"{matches:,} matches", timing, command)


def _first_grid(url: str) -> None:
    requests.get(f"{url}/api/setup").raise_for_status()
    assert requests.post(f"{url}/api/tasks", json={"held": []}).json()["grid"]


def _open_page(root: Path) -> None:
    label = surfacevis.label
    with stopwatch():
        page = label(root, POOL, name=PEOPLE[0], port=0)
        _first_grid(page.url.rstrip("/"))
    page.close()


def _label_command(root: Path) -> Timing:
    command = [*SURFACEVIS, "-C", root, "label", *OF_POOL, "--as", PEOPLE[0], "--port", "0", "--no-browser"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            _first_grid(re.search(r"http://[^/\s]+", server.stdout.readline())[0])
            used = psutil.Process(server.pid)
            return Timing(time.perf_counter() - start, sum(used.cpu_times()[:2]), used.memory_info().rss / 2**20)
        finally:
            server.terminate()


def _review(root: Path, step: type[TypeReview | QualityReview]) -> None:
    import surfacevis.steps.review.work  # noqa: F401 - start-up

    with stopwatch():
        step(job_of(root, LABELLED)).run()


def _reviews(root: Path, photos: list[str]) -> Iterator[Row]:
    """Scripted answers, and predictions that contradict every tenth in both fields."""
    answer_open_tasks(job_of(root, POOL).workspace, POOL, lambda photo: ("asphalt", "bad"))
    surfacevis.run(root, LABELLED)
    wrong = np.arange(len(photos)) % 10 == 0
    said = {"surface_type": np.where(wrong, "concrete", "asphalt"), "quality_value": np.where(wrong, 1, 4)}
    pd.DataFrame({"image_id": photos, **said, "predictor": "generated"}).to_csv(root / "predictions.csv", index=False)
    surfacevis.import_files(root, [root / "predictions.csv"], LABELLED)
    for reviews, step in enumerate((TypeReview, QualityReview), 1):
        timing = timed(_review, root, step)
        assert len(surfacevis.read_table(root, "review", LABELLED)) == wrong.sum() * reviews
        yield Row(f"Step {step.number}, predictions imported", f"{len(photos):,} labels", timing)


def _release(folder: Path, root: Path, labels: int) -> Row:
    timing = timed_call("release", root, POOL, folder / "called", ["1024"])
    command = timed_cli(root, "release", *OF_POOL, "-o", folder / "commanded", "--size", 1024)
    return Row("`release`, with tiny photos", f"{labels:,} labels", timing, command)


def _changes_of_labels(root: Path, photos: list[str]) -> Iterator[Row]:
    """Where a command changes the workspace, the call and the command are given different photos or people."""
    first, second, third, fourth = photos[1:5]
    for command, arguments, call in (
        ("labels history", [first], partial(timed_call, "photo_history", root, first)),
        ("labels agreement", OF_POOL, partial(timed_call, "agreement_of", root, POOL)),
        ("labels retract", [second, *OF_POOL], partial(timed_call, "retract", root, POOL, [first])),
        ("labels recheck", ["--by", PEOPLE[1], *OF_POOL], partial(timed_call, "recheck", root, POOL, by=PEOPLE[0])),
        ("withdraw", [fourth], partial(timed_call, "withdraw", root, [third])),
    ):
        yield Row(f"`{command}`", f"{len(photos):,} labels", call(), timed_cli(root, *command.split(), *arguments))
