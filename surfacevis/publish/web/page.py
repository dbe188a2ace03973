"""A template as one HTML file that needs no network."""

import base64
import gzip
import hashlib
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from surfacevis.text import count, kilometres

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = Path(__file__).with_name("scripts")
_LEAFLET = Path(__file__).with_name("vendor") / "leaflet"
_SHARED_SCRIPTS = ["common.js", "painter.js", "map.js", "print.js", "viewer.js"]
_COMMAND = re.compile(r"(surfacevis .+?)(?=[.,;] |\.?$)", re.MULTILINE)


def render(template: str, **content: Any) -> str:
    """Every value is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "n": _rounded(",.0f"),
        "count": count,
        "percent": _rounded(".0%"),
        "decimal": _rounded(".2f"),
    }
    environment.filters |= {"km": kilometres, "words": words, "with_commands": with_commands, "packed": _packed}
    return environment.get_template(template).render(content)


def build_page(template: str, scripts: list[str], **content: Any) -> bytes:
    """The page tells the browser to run no script but these and Leaflet, and to fetch nothing but pictures."""
    licence = (_LEAFLET / "LICENSE").read_text("utf-8")
    leaflet = (_LEAFLET / "leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0]
    library = f"/* Leaflet\n{licence}*/\n{leaflet}"
    own = "\n".join((_SCRIPTS / name).read_text("utf-8") for name in [*_SHARED_SCRIPTS, *scripts])
    page = render(
        template,
        library=Markup(library),
        library_style=Markup((_LEAFLET / "leaflet.css").read_text("utf-8")),
        script=Markup(own),
        script_hashes=[base64.b64encode(hashlib.sha256(code.encode()).digest()).decode() for code in (library, own)],
        made_at=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        **content,
    )
    return page.encode(errors="replace")


def _packed(content: Any) -> str:
    """Gzipped JSON in base 64: a third of the size, and no text in it can be taken for markup."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()


def with_commands(text: str) -> Markup:
    """Sets each command in a message as code, which one click selects."""
    parts = enumerate(_COMMAND.split(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if number % 2 else part for number, part in parts)


def _rounded(spec: str) -> Any:
    """Halves round up, as they do in the page's scripts and in spreadsheets."""
    return lambda value: "–" if pd.isna(value) else format(value + 1e-9, spec)


def words(name: str) -> str:
    """Turns 'paving_stones/very_bad' into 'paving stones, very bad'."""
    return name.replace("_", " ").replace("/", ", ")


def web_link(url: object) -> str | None:
    """The URL if it is http or https. Other schemes, such as javascript:, are unsafe in a link."""
    return url if isinstance(url, str) and url.startswith(("https://", "http://")) else None


def credit(creator: object, licence: object) -> str:
    return " · ".join(part for part in (creator, licence) if isinstance(part, str) and part)
