"""A template as one HTML file that needs no network."""

import base64
import hashlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from surfacevis.files import write_bytes

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, **content: Any) -> str:
    """Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": _spelt(",.0f"), "percent": _spelt(".0%"), "decimal": _spelt(".2f"), "words": words}
    return environment.get_template(template).render(content)


def write_page(path: Path, template: str, **content: Any) -> None:
    """The page tells the browser to run no script but ours, and to fetch nothing."""
    script = (_TEMPLATES / "map.js").read_text("utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    made_at = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    page = render(template, script=Markup(script), script_hash=script_hash, made_at=made_at, **content)
    write_bytes(path, page.encode(errors="replace"))


def _spelt(spec: str) -> Any:
    return lambda value: "–" if pd.isna(value) else format(value, spec)


def words(name: str) -> str:
    """'paving_stones/very_bad' as people say it."""
    return name.replace("_", " ").replace("/", ", ")


def web_link(url: object) -> str | None:
    """A service's address for a photo, unless a click on it could do anything but open a page."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else None
