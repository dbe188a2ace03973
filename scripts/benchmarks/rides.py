"""Generated rides on real roads: route matching beside Valhalla, and the map that comes of it.

    SURFACEVIS_TEST_DATA=... python -m scripts.benchmarks.rides matching --valhalla ENVIRONMENT/bin/python
    SURFACEVIS_TEST_DATA=... python -m scripts.benchmarks.rides map

Valhalla needs an environment of its own, with Python 3.12 and `pip install pyvalhalla`. The positions, the true
surfaces and the predictions are all generated. Every constant was tuned in Aachen; Heidelberg is for reporting only.
"""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
import geopandas
import numpy as np
import pandas as pd

from scripts.benchmarks.harness import Timing, best_of, real_data, stopwatch, timed
from surfacevis.commands.map_roads import map_roads
from surfacevis.datasets import tables
from surfacevis.roads.table import read_roads
from surfacevis.steps.step3_intersect import work as step3
from surfacevis.survey.segments import cut_segments
from surfacevis.text import columns
from tests.publish import surveys
from tests.roads import rides
from tests.roads.world import give_table, make_job

PHOTO_COLUMNS = ["image_id", "sequence_id", "captured_at", "lon", "lat"]
YEAR_MS = 365 * 86_400_000
town_option = click.option("--town", type=click.Choice(["heidelberg", "aachen"]), default="heidelberg")
seed_option = click.option("--seed", default=1)
rides_option = click.option("--rides", "count", default=100, help="For each row. 100 make about 25,000 photos.")


def cases(extract: Path, count: int, rng: np.random.Generator) -> Iterator[tuple[rides.Town, int, list[pd.DataFrame]]]:
    for travel in ("car", "bike"):
        town = rides.Town.read(extract, travel)
        for error_m in (3, 6):
            yield town, error_m, town.routes(count, rng)


def show(rows: dict[str, dict[str, float]]) -> None:
    figures = list(next(iter(rows.values())))
    click.echo(columns(["", *rows], ([name, *(f"{row[name]:.2%}" for row in rows.values())] for name in figures)))


def ours(extract: Path, photos: pd.DataFrame) -> np.ndarray:
    """From the extract to the stored matches. It is told neither the way of travel nor the size of the error."""
    with tempfile.TemporaryDirectory() as folder:
        with stopwatch():
            job = make_job(Path(folder), extract, rule="track")
        give_table(job, photos[PHOTO_COLUMNS])
        with stopwatch():
            step3.run(job)
        ways = tables.read(job, "matches").set_index("image_id")["way_id"]
    return photos["image_id"].map(ways).fillna(0).to_numpy(int)


def valhalla(python: str, extract: Path, photos: pd.DataFrame) -> Timing:
    """It is told both."""
    points = photos[["lon", "lat"]].assign(time=photos["captured_at"] / 1000)
    asked = [
        {"travel": travel, "error_m": int(error_m), "shape": points.loc[ride.index].to_dict("records")}
        for (_, travel, error_m), ride in photos.groupby(["sequence_id", "travel", "error_m"], sort=False)
    ]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "rides.json").write_text(json.dumps(asked))
        command = [
            python,
            "-P",
            Path(__file__).with_name("valhalla_peer.py"),
            extract,
            Path(folder, "rides.json"),
            folder,
        ]
        answer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return Timing(answer["seconds"], answer["cpu_seconds"], 0, np.array(answer["ways"]))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.option("--valhalla", "python", required=True, help="A Python that has pyvalhalla.")
@town_option
@seed_option
@rides_option
def matching(python: str, town: str, seed: int, count: int) -> None:
    """Which way each photo was taken on, and how long all of them take: the better of two runs."""
    extract, rng = real_data() / f"street/osm/{town}.osm.pbf", np.random.default_rng(seed)
    parts, routes_of = [], {}
    for number, (network, error_m, routes) in enumerate(cases(extract, count, rng), 1):
        taken = network.photos(routes, error_m, rng, start=rides.JUNE_2024 - number * YEAR_MS, first_id=number * 10**7)
        parts.append(taken.assign(travel=network.travel, error_m=error_m))
        routes_of[network.travel, error_m] = routes
    photos = pd.concat(parts, ignore_index=True)
    timings = {
        "surfacevis": best_of(2, lambda: timed(ours, extract, photos)),
        "Valhalla": best_of(2, lambda: valhalla(python, extract, photos)),
    }
    for name, timing in timings.items():
        click.echo(
            f"\n{name}: {len(photos):,} photos in {timing.seconds:.2f} s, {timing.cpu_seconds:.2f} s of CPU time"
        )
        show(
            {
                f"{travel}, {error_m} m": rides.score_matches(
                    part, routes_of[travel, error_m], timing.result[part.index]
                )
                for (travel, error_m), part in photos.groupby(["travel", "error_m"], sort=False)
            }
        )


def mapped(extract: Path, photos: pd.DataFrame, predictions: pd.DataFrame, **options: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as folder:
        surveys.workspace(Path(folder), extract, photos, predictions)
        return geopandas.read_file(map_roads(folder, "city", **options).path, layer="segments")


@main.command("map")
@town_option
@seed_option
@rides_option
def map_command(town: str, seed: int, count: int) -> None:
    """`map-roads` with flawless predictions, then with one in five wrong, then beside the same rides a year later."""
    extract, rng = real_data() / f"street/osm/{town}.osm.pbf", np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        ways = cut_segments(read_roads(make_job(Path(folder), extract).roads), 50).roads
    truth = surveys.true_surfaces(ways, rng)
    later_truth, rows = surveys.resurfaced(truth, rng), {}
    for network, error_m, routes in cases(extract, count, rng):
        first = network.photos(routes, error_m, rng)
        second = network.photos(routes, error_m, rng, start=rides.JUNE_2024 + YEAR_MS, first_id=10**7)
        noisy = [surveys.predictions(first, truth, rng, 0.2), surveys.predictions(second, later_truth, rng, 0.2)]
        flawless = mapped(extract, first, surveys.predictions(first, truth, rng, 0))
        compared = mapped(extract, pd.concat([first, second]), pd.concat(noisy), compare="2025-01-01")
        rows[f"{network.travel}, {error_m} m"] = (
            surveys.score_lengths(flawless, routes)
            | surveys.score_types(mapped(extract, first, noisy[0]), routes, truth)
            | surveys.score_changes(compared, routes, truth, later_truth)
        )
    show(rows)


if __name__ == "__main__":
    main()
