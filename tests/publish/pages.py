"""Opening a page as its reader would, with no network."""

import base64
import gzip
import json
import re
from contextlib import contextmanager

import pypdfium2

MARKUP = '=cmd</script><img src=x onerror="console.error(1)">&amp;'


@contextmanager
def opened(browser, path, width=1280, **options):
    """Fails on any console error, any request to a network, and any need to scroll sideways."""
    context = browser.new_context(offline=True, viewport={"width": width, "height": 800}, **options)
    context.set_default_timeout(20_000)
    page, complaints = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: request.url.startswith("http") and complaints.append(request.url))
    page.complaints = complaints
    page.goto(path.as_uri())
    if page.locator(".map").count():
        page.wait_for_selector(".map[data-ready]" if page.locator("#survey").count() else ".map[data-dots]")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    yield page
    context.close()
    assert complaints == []


def printed(page, paper="A4"):
    """The sheets that the browser's own printing gives."""
    return list(pypdfium2.PdfDocument(page.pdf(format=paper)))


def text_on(sheet):
    return " ".join(sheet.get_textpage().get_text_bounded().split())


def embedded_pictures(path):
    return [
        base64.b64decode(text) for text in re.findall(r"data:image/jpeg;base64,([\w+/=]+)", path.read_text("utf-8"))
    ]


def table(page, selector):
    """First cell → heading → text. The small print in the first cell is the row's `note`."""
    (_, *headings), *rows = page.locator(f"{selector} table").first.evaluate(
        "table => [...table.rows].slice(table.tHead.rows.length - 1).map("
        "row => [row.querySelector('small'), ...row.cells].map(cell => cell?.textContent.trim() ?? ''))"
    )
    return {row[0].removesuffix(note): dict(zip(headings, row, strict=True), note=note) for note, *row in rows}


def map_data(path, script=""):
    """The drawing, or with ' id="survey"' the survey's details."""
    packed = re.search(f'<script type="application/gzip"{script}>(.*?)</script>', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))
