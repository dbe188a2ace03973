"""Write docs/settings.md from the schemas. A test fails while the page is out of date."""

import ast
import inspect
import types
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml
from pydantic_core import to_jsonable_python

from surfacevis.config.schema import Schema
from surfacevis.config.settings import Settings
from surfacevis.config.version import Version
from surfacevis.config.yaml_file import MAX_DEPTH, MAX_MB, MAX_VALUES

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
LONGEST_DEFAULT = 70

_INTRODUCTION = f"""\
# Settings

<!-- Generated from surfacevis/config/ by: python -m scripts.settings_reference -->

Write only the keys that you want to change. `imagery.source` means the key `source`, indented under `imagery:`. For
words such as pool, chunk and cap, see [the terms](pipeline.md#terms).

If a key is misspelt or a value is wrong, the error names the file and the key, and suggests a correction. Keys and
choices can be in upper or lower case. A file can have up to {MAX_MB} MB, {MAX_DEPTH} levels of nesting and
{MAX_VALUES:,} values, with aliases expanded.
"""


def _descriptions(schema: type[Schema]) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(schema)).body
    return {
        field.target.id: " ".join(text.value.value.split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, types.UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    else:
        yield annotation


def _sections(annotation: Any, key: str) -> Iterator[tuple[type[Schema], str]]:
    for kind in _alternatives(annotation):
        if get_origin(kind) in (list, dict):
            yield from _sections(get_args(kind)[-1], key + ("[]" if get_origin(kind) is list else ".NAME"))
        elif get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Schema):
            yield kind, key


def _rows(schema: type[Schema], prefix: str = "") -> Iterator[str]:
    descriptions = _descriptions(schema)
    for name, field in schema.model_fields.items():
        if (schema, name) == (Version, "name"):
            continue
        key, text = prefix + (field.alias or name), descriptions[name]
        sections = list(_sections(field.annotation, key))
        choices = [
            word for kind in _alternatives(field.annotation) if get_origin(kind) is Literal for word in get_args(kind)
        ]
        if len(choices) > 1 and not all(f"`{word}`" in text for word in choices):
            text += f" One of {', '.join(f'`{word}`' for word in choices)}."
        default = "required" if field.is_required() else "" if sections else _default(field.get_default())
        yield f"| {f'**`{key}`**' if sections else f'`{key}`'} | {default} | {text} |"
        for section, path in sections:
            yield from _rows(section, f"{path}.")


def _default(value: Any) -> str:
    text = yaml.safe_dump([to_jsonable_python(value)], default_flow_style=True, width=1000, sort_keys=False).strip()[
        1:-1
    ]
    return (
        ""
        if value in (None, "")
        else f"`{text}`"
        if len(text) <= LONGEST_DEFAULT
        else "[built in](versions.md#classes)"
    )


def page() -> str:
    header = "| Key | Default | Meaning |\n| --- | --- | --- |"
    tables = {"The workspace: `surfacevis.yaml`": Settings, "A version: `configs/NAME.yaml`": Version}
    return _INTRODUCTION + "".join(
        "\n".join(["", f"## {title}", "", header, *_rows(schema), ""]) for title, schema in tables.items()
    )


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
