"""Reading a YAML file into a schema, with messages that name the file, the key and the nearest valid one."""

import re
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from surfacevis.config.schema import Layers, Schema, setting_name
from surfacevis.errors import UserError, nearest
from surfacevis.files import MEGABYTE, read_text

MAX_MB = 1
MAX_DEPTH = 20
MAX_VALUES = 50_000  # with aliases expanded, as is MAX_MB
MAX_VALUE_LENGTH = 10_000

S = TypeVar("S", bound=Schema)


class _TextLoader(yaml.SafeLoader):
    """Loads every value except null as text, so that 0.10 does not become 0.1. The schema converts the types."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value).lower() in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value).lower())
        return node


def read(path: Path) -> dict[str, Any]:
    """The file's mapping, with its top keys in lower case. Nothing is checked against a schema yet."""
    text = read_text(path, max_mb=MAX_MB).replace("\N{NO-BREAK SPACE}", " ").expandtabs(2)
    try:
        _check_size(path, text)
        content = yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{path}{line}: {error.problem}. Check the indentation, brackets and quotes there.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not YAML text: {str(error).splitlines()[0]}.") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold lines of the form 'key: value', with a space after the colon.")
    return {setting_name(key): value for key, value in (content or {}).items()}


def validate(content: dict[str, Any] | Layers, schema: type[S], path: Path | str) -> S:
    schema.build()
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if re.fullmatch(r"[\w/-]+", str(part)))
    if problem["type"] == "unknown_setting":
        typed = ".".join(filter(None, (key, problem["ctx"]["key"])))
        raise UserError(f"{path}: '{typed}' is not a setting. {problem['ctx']['hint']}")
    message = problem["msg"].removeprefix("Value error, ").replace("Input", "it").rstrip(".")
    if problem["type"] == "missing":
        message = "it is missing. Add it"
    elif problem["type"] == "literal_error":
        message += ". " + nearest(str(problem["input"]), re.findall("'(.*?)'", problem["ctx"]["expected"]))
    elif problem["type"] == "model_type":
        message = "it should hold indented 'key: value' lines"
    value = f" is {problem['input']!r}" if isinstance(problem["input"], str) else ""
    raise UserError(f"{path}: {key}{value}{': ' if key else ''}{message}{'' if message.endswith('?') else '.'}")


def _check_size(path: Path, text: str) -> None:
    """Check the limits while parsing, before aliases are expanded or deep nesting can exhaust the stack."""
    open_nodes: list[tuple[str | None, Counter[str]]] = []
    anchor_sizes: dict[str | None, Counter[str]] = {}
    size: Counter[str] = Counter()
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _ in open_nodes)
            size.update({"values": MAX_VALUES} if inside_itself else anchor_sizes.get(event.anchor, {}))
        elif isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MAX_VALUE_LENGTH:
                raise UserError(
                    f"{path} has a value longer than the limit of {MAX_VALUE_LENGTH:,} characters: "
                    f"{event.value[:30]!r}... Shorten it, or check its quotes."
                )
            anchor_sizes[event.anchor] = Counter(characters=len(event.value))
            size.update(anchor_sizes[event.anchor])
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, size.copy()))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before = open_nodes.pop()
            anchor_sizes[anchor] = size - size_before
        size["values"] += 1
        if len(open_nodes) > MAX_DEPTH:
            raise UserError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels. Check its brackets.")
        if size["values"] > MAX_VALUES:
            raise UserError(f"{path} has more than the limit of {MAX_VALUES:,} values, aliases expanded. Shorten it.")
        if size["characters"] > MAX_MB * MEGABYTE:
            raise UserError(f"{path} is larger than the limit of {MAX_MB} MB, aliases expanded. Shorten it.")
