"""The labelling page in a real browser: key presses against Label Studio, and the wait for the next grid.

SURFACEVIS_TEST_DATA=... python -m scripts.benchmarks.labelling_page [presses] [wait]

The photos are real. Their classes and suggestions are generated, and a script does the labelling.
"""

import shutil
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd
from playwright.sync_api import Browser, Page, sync_playwright

import surfacevis
from scripts.benchmarks.harness import real_data
from surfacevis.annotation.client import TOKEN_FILE
from surfacevis.annotation.sync import sync
from surfacevis.config.classes import Classes
from tests.annotation.world import World
from tests.label_studio import started_in, ticked

CLASSES, TASKS, WRONG, POOL, GRIDS = Classes(), 60, 0.15, 20_000, 10
TYPES = list(CLASSES.types)
# Ctrl+Enter counts as one press.
COUNTER = """() => {
  window.presses = 0;
  addEventListener("keydown", (event) => (window.presses += event.key !== "Control"), true);
  addEventListener("mousedown", () => (window.presses += 1), true);
}"""
ALL_SHOWN = "() => document.querySelector('.card') && [...document.images].every((image) => image.complete)"
ANOTHER_PHOTO = """(before) => {
  const image = document.querySelector(".photo canvas + img");
  return image?.naturalWidth > 0 && image.src !== before && image.src;
}"""
# From the key that saves a grid to the first frame with all photos of the next.
NEXT_GRID = """async () => {
  const [start, old] = [performance.now(), document.querySelector(".card")];
  dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", code: "Enter" }));
  while (old.isConnected || !document.querySelector(".card")) await new Promise(requestAnimationFrame);
  await Promise.all([...document.querySelectorAll("main img")].map((image) => image.decode()));
  await new Promise(requestAnimationFrame);
  const saving = performance.getEntriesByName(`${origin}/api/answers`).at(-1).duration;
  return [(performance.now() - start) / 1000, saving / 1000];
}"""


def tasks(count: int) -> tuple[pd.DataFrame, dict[str, str]]:
    """Photos with suggestions, and their classes. The wrong suggestions miss type, quality and both, in turn."""
    rng, files = np.random.default_rng(0), sorted((real_data() / "street/photos/berlin_asphalt").glob("*.jpg"))
    truth = [CLASSES.pairs[number] for number in rng.integers(len(CLASSES.pairs), size=count)]
    suggested = list(truth)
    for turn, number in enumerate(rng.choice(count, round(WRONG * count), replace=False)):
        (kind, grade), misses = truth[number], [(True, False), (False, True), (True, True)][turn % 3]
        wrong = [pair for pair in CLASSES.pairs if (pair[0] != kind, pair[1] != grade) == misses]
        wrong = wrong or [pair for pair in CLASSES.pairs if pair[0] != kind]
        suggested[number] = wrong[rng.integers(len(wrong))]
    ids = [f"photo{number}" for number in range(count)]
    paths = [str(files[number % len(files)]) for number in range(count)]
    photos = pd.DataFrame(suggested, columns=["surface", "smoothness"]).assign(image_id=ids, path=paths)
    return photos, dict(zip(ids, map("/".join, truth), strict=True))


def open_page(browser: Browser, url: str) -> Page:
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto(url, timeout=0)
    page.wait_for_function(ALL_SHOWN, timeout=0)
    return page


def presses_on_the_page(browser: Browser, root: Path, *, with_pointer: bool) -> int:
    (photos, truth), world = tasks(TASKS), World(root, annotators=1)
    for start in range(0, TASKS, 20):  # as active rounds come, with all types in one grid
        world.hand_out(photos[start : start + 20])
    with surfacevis.label(root, "pool", port=0) as served:
        page = open_page(browser, served.url)
        page.evaluate(COUNTER)
        for stage in [0, 1] * (TASKS // 20):
            page.wait_for_function(ALL_SHOWN)
            shown = page.eval_on_selector_all(
                ".card",
                "all => all.map(card => [card.dataset.photo, card.querySelector('[aria-pressed=true]')?.value])",
            )
            for photo, value in shown:
                if (right := truth[photo].split("/")[stage]) != value:
                    if with_pointer:
                        page.click(f"[data-photo={photo}] button[value={right}]")
                    else:
                        move_cursor(page, photo)
                        page.keyboard.press(str((CLASSES.qualities if stage else TYPES).index(right) + 1))
            question = page.inner_text("#question")
            while "more" in page.inner_text("#accept"):
                page.keyboard.press("Enter")
                page.wait_for_timeout(100)
            page.keyboard.press("Enter")
            page.locator("#question", has_not_text=question).wait_for()
        presses = page.evaluate("window.presses")
        page.close()
    assert world.labels() == truth
    return presses


def move_cursor(page: Page, photo: str) -> None:
    script = """(photo) => {
      const cards = [...document.querySelectorAll(".card")];
      const [from, to] = [".current", `[data-photo=${photo}]`].map((selector) => document.querySelector(selector));
      return [cards.indexOf(to) - cards.indexOf(from), to.offsetTop - from.offsetTop];
    }"""
    while (away := page.evaluate(script, photo))[0]:
        page.keyboard.press("ArrowDown" if away[1] > 0 else "ArrowRight" if away[0] > 0 else "ArrowLeft")


def presses_in_label_studio(browser: Browser, root: Path) -> int:
    photos, truth = tasks(TASKS)
    (root / "server").mkdir(parents=True)
    with started_in(root / "server") as server:
        world = World(root / "workspace", annotators=1, label_studio={"url": server.url})
        (world.root / TOKEN_FILE).write_text(server.token)
        world.hand_out(photos)
        sync(world.workspace, "pool")
        (project,) = server.projects("pool ").values()
        order = [task["data"] for task in sorted(server.tasks(project), key=lambda task: task["id"])]
        with server.labelling_page(browser, project) as page:
            page.evaluate(COUNTER)
            page.set_default_timeout(30_000)
            shown = ""
            for task in order:
                shown = page.wait_for_function(ANOTHER_PHOTO, arg=shown).json_value()
                page.locator(".fields input:checked").nth(1).wait_for(state="attached")
                kind, grade = truth[task["image_id"]].split("/")
                for name, key in ((kind, str(TYPES.index(kind) + 1)), (grade, "qwert"[CLASSES.qualities.index(grade)])):
                    if name not in ticked(page):
                        page.keyboard.press(key)
                with page.expect_response(lambda reply: reply.request.method == "POST" and "annotations" in reply.url):
                    page.keyboard.press("Control+Enter")
            presses = page.evaluate("window.presses")
        sync(world.workspace, "pool")
    assert world.labels() == truth
    return presses


def waits(browser: Browser, root: Path) -> None:
    """All of the pool is handed out, which is the most that the page can have to look through."""
    world = World(root, annotators=1)
    world.hand_out(tasks(POOL)[0])
    with surfacevis.label(root, "pool", port=0) as served:
        page, seconds = open_page(browser, served.url), []
        cpu = time.process_time()
        for _ in range(GRIDS):
            page.wait_for_timeout(5000)  # a very quick person's time for 20 photos
            while "Save" not in page.inner_text("#accept"):
                page.keyboard.press("Enter")
                page.wait_for_timeout(200)
            page.evaluate("performance.clearResourceTimings()")
            seconds.append(page.evaluate(NEXT_GRID))
        cpu = (time.process_time() - cpu) / GRIDS
    (whole, saving), longest = np.median(seconds, axis=0), np.max(seconds)
    click.echo(
        f"Next grid among {POOL:,} open tasks: median {whole:.3f} s ({saving:.3f} s to save), longest {longest:.3f} s"
    )
    click.echo(f"The server's CPU time for each grid, with step 7 in the background: {cpu:.2f} s")


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["presses", "wait"]))
def main(parts: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if "wait" in parts or not parts:
            waits(browser, Path(folder, "wait"))
        if "presses" in parts or not parts:
            for name, count in {
                "The page": lambda root: presses_on_the_page(browser, root, with_pointer=True),
                "The page, by keyboard alone": lambda root: presses_on_the_page(browser, root, with_pointer=False),
                "Label Studio": lambda root: presses_in_label_studio(browser, root),
            }.items():
                presses = count(Path(tempfile.mkdtemp(dir=folder), "root"))
                click.echo(f"{name}: {presses} presses and clicks for {TASKS} labels, {presses / TASKS:.2f} each")


if __name__ == "__main__":
    main()
