"""The survey's page for all of Heidelberg's real roads, with generated rides and predictions.

SURFACEVIS_TEST_DATA=... python -m scripts.benchmarks.survey_page
"""

import shutil
import tempfile
from pathlib import Path

import click
import numpy as np
import pandas as pd
from playwright.sync_api import Browser, sync_playwright

from scripts.benchmarks.harness import real_data
from surfacevis.commands.map_roads import map_roads
from surfacevis.roads.table import read_roads
from surfacevis.survey.segments import cut_segments
from tests.publish import surveys
from tests.roads import rides
from tests.roads.world import make_job

RUNS = 3
# What the reader does, as a script that the page runs.
ACTIONS = {
    "change the view": "document.querySelector('[value=Type]').click()",
    "sort the streets": "document.querySelector('[data-sort=name]').click()",
    "search": "Object.assign(document.querySelector('[name=search]'), {value: 'st'}).dispatchEvent(new Event('input'))",
    "open a street": "document.querySelector('#streets tbody button').click()",
    "zoom out to the whole town": "document.querySelector('.zoom-whole').click()",
}
UNTIL_PAINTED = """async () => {{
    const start = performance.now();
    {};
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}}"""


def make_page(root: Path, ride_count: int) -> Path:
    extract, rng = real_data() / "street/osm/heidelberg.osm.pbf", np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        truth = surveys.true_surfaces(cut_segments(read_roads(make_job(Path(folder), extract).roads), 50).roads, rng)
    towns = {number: rides.Town.read(extract, travel) for number, travel in enumerate(("car", "bike"), 1)}
    taken = [town.photos(town.routes(ride_count // 2, rng), 3, rng, first_id=n * 10**7) for n, town in towns.items()]
    photos = pd.concat(taken, ignore_index=True)
    surveys.workspace(root, extract, photos, surveys.predictions(photos, truth, rng, 0.2))
    result = map_roads(root, "city")
    click.echo(f"{len(photos):,} photos. {result}")
    return result.page


def milliseconds(browser: Browser, path: Path) -> dict[str, tuple[float, float]]:
    """For each action, the time until it is painted, and the CPU time of the page's main thread."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu_ms() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    page.goto(path.as_uri())
    page.wait_for_selector(".map[data-ready]")
    times = {"open": (page.evaluate("performance.now()"), cpu_ms())}
    for name, script in ACTIONS.items():
        before = cpu_ms()
        times[name] = (page.evaluate(UNTIL_PAINTED.format(script)), cpu_ms() - before)
    page.close()
    return times


@click.command()
@click.option("--rides", "ride_count", default=1000)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder to leave the workspace in.")
def main(ride_count: int, keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        root = (keep or Path(folder)).resolve()
        root.mkdir(exist_ok=True)
        path = make_page(root, ride_count)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        runs = [milliseconds(browser, path) for _ in range(RUNS)]
        click.echo(f"The page has {path.stat().st_size / 1e6:.1f} MB. Medians of {RUNS} runs:")
    for name in runs[0]:
        waited, cpu = np.median([run[name] for run in runs], axis=0)
        click.echo(f"{name}: {waited:,.0f} ms, {cpu:,.0f} ms of CPU time")


if __name__ == "__main__":
    main()
