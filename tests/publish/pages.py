"""Opening a page as its reader would, with no network."""

import base64
import gzip
import json
import re
from contextlib import contextmanager

MARKUP = '=cmd</script><img src=x onerror="console.error(1)">&amp;'


@contextmanager
def opened(browser, path, width=1280):
    """Fails on any console error, any request beyond the file, and any need to scroll sideways."""
    context = browser.new_context(offline=True, viewport={"width": width, "height": 800})
    page, complaints = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url != path.as_uri() and complaints.append(request.url))
    page.goto(path.as_uri())
    if page.locator(".map").count():
        page.wait_for_selector(".map[data-dots]")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    yield page
    context.close()
    assert complaints == []


def table(page, selector):
    """First cell → heading → text. The small print in the first cell is the row's `note`."""
    (_, *headings), *rows = page.locator(f"{selector} table").first.evaluate(
        "table => [...table.rows].map(row => [row.querySelector('small'), ...row.cells]"
        ".map(cell => cell?.textContent.trim() ?? ''))"
    )
    return {row[0].removesuffix(note): dict(zip(headings, row, strict=True), note=note) for note, *row in rows}


def map_data(path):
    packed = re.search(r'<script type="application/gzip">(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
