"""Remake the pictures in docs/images from the demo's generated town. It needs Chromium and Playwright.

python -m scripts.doc_images
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

import surfacevis
from surfacevis.commands.demo import PRACTICE

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WINDOW = {"width": 1366, "height": 800}


def save(page: Page, name: str, down_to: str) -> None:
    """The page as far as the end of an element. With 256 colours, the file has a third of the size."""
    page.wait_for_load_state("networkidle")
    page.wait_for_timeout(1000)  # the map repaints after a move
    box = page.locator(down_to).first.bounding_box()
    part = {"x": 0, "y": 0, "width": WINDOW["width"], "height": box["y"] + box["height"] + 5}
    picture = Image.open(io.BytesIO(page.screenshot(clip=part, full_page=True))).convert("RGB")
    picture.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3).save(IMAGES / name, optimize=True)


def main(folder: Path) -> None:
    surfacevis.demo(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=WINDOW)
        page.goto((folder / "survey.html").as_uri())
        page.locator("#streets tbody button").first.click()
        page.locator(".zoom-whole").click()
        page.locator("h1").click()
        save(page, "survey.png", ".map")

        page.goto((folder / "report.html").as_uri())
        save(page, "report.png", "#classes")

        server = surfacevis.label(folder, PRACTICE)
        try:
            page.set_viewport_size(WINDOW | {"height": 720})
            page.goto(server.url)
            page.wait_for_selector("img")
            save(page, "labelling-page.png", "body")
        finally:
            server.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
