"""`report` and `map-roads` on Heidelberg's real roads, with generated photos and predictions and scripted answers."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts import evaluate_road_map
from scripts.benchmarks.harness import SURFACEVIS, Row, real_data, stopwatch, timed, timed_command
from surfacevis.commands.importing import import_files
from surfacevis.commands.map_roads import map_roads
from surfacevis.commands.report import report
from tests.publish import drives
from tests.roads.world import read_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import Site, photos_on

AREAS = {1: [8.68, 49.40, 8.70, 49.413], 10: [8.63, 49.37, 8.73, 49.435]}


def rows(folder: Path, scale: int) -> Iterator[Row]:
    extract = real_data() / "street/osm/heidelberg.osm.pbf"
    yield _report_row(folder / "report", extract, 5_000 * scale)
    yield from _map_rows(folder / "map", extract, scale)


def _report_row(root: Path, extract: Path, count: int) -> Row:
    with Mapillary(photos_on(read_osm(extract), 5 * count)) as server:
        site = Site(root, server, extract)
        site.set(test_cities=[])
        site.version("pool", selection={"total": count}, chunks={"c0": {"per_class": 20}})
        site.run("pool")
        site.answer("pool")
        site.run("pool")
    assert len(site.table("selection", "pool")) == count
    ours = timed(_report, root)
    command = timed_command(*SURFACEVIS, "-C", root, "report", "--version", "pool")
    note = f"a page of {ours.result.stat().st_size / 1e6:.1f} MB, drawn in {timed(_open, ours.result).seconds:.2g} s"
    return Row("`report`", f"{count:,} selected photos", ours, command, note=note)


def _map_rows(root: Path, extract: Path, scale: int) -> Iterator[Row]:
    os.environ["MAPILLARY_TOKEN"] = TOKEN
    root.mkdir()
    rng, count = np.random.default_rng(1), 50_000 * scale
    with Mapillary() as server:
        job, roads = evaluate_road_map.prepare(root, extract, AREAS[scale], server)
        photos = drives.drive(roads, rng, passes=4, spacing_m=5)[:count]
        assert len(photos) == count
        said = drives.predict(photos, drives.true_types(roads, rng), rng, "mixed")
        photos[["image_id"]].assign(model_prediction=said).to_csv(root / "predictions.csv", index=False)
        import_files(root, [root / "predictions.csv"], "city")
        server.add(photos)
        map_roads(root, "city")  # fetches the tiles, which has a benchmark of its own
    command = [*SURFACEVIS, "-C", root, "map-roads", "--version", "city"]
    shutil.rmtree(job.workspace.version_dir("city.map"))
    ours = timed(_map, root)
    shutil.rmtree(job.workspace.version_dir("city.map"))
    size, note = f"{count:,} photos, {len(roads):,} ways", "with segments; tiles on disk, predictions imported"
    yield Row("`map-roads`", size, ours, timed_command(*command), note=note)
    yield Row("`map-roads`, nothing changed", size, timed(_map, root), timed_command(*command))


def _report(root: Path) -> Path:
    with stopwatch():
        return report(root, "pool")


def _map(root: Path) -> None:
    with stopwatch():
        map_roads(root, "city")


def _open(path: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        with stopwatch():
            page.goto(path.as_uri())
            page.wait_for_selector(".map[data-dots]")
