"""Reading a YAML file into a schema, with messages that name the file, the key and the nearest valid one."""

import re
import types
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import yaml
from pydantic import ValidationError

from surfacevis.config.schema import Schema
from surfacevis.errors import UserError, nearest
from surfacevis.files import MEGABYTE, read_text

MAX_MB = 1
MAX_DEPTH = 20
MAX_VALUES = 50_000  # with aliases expanded, as is MAX_MB
MAX_VALUE_LENGTH = 10_000

S = TypeVar("S", bound=Schema)


class _TextLoader(yaml.SafeLoader):
    """Every scalar but null stays text until the schema types it, so that 0.10 never becomes 0.1."""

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


def read(path: Path, schema: type[Schema]) -> dict[str, Any]:
    """The file's mapping, with keys and choices spelt as the schema spells them. Values are not checked yet."""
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
    return _respell(content or {}, schema, path, ())


def validate(content: dict[str, Any], schema: type[S], path: Path) -> S:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if re.fullmatch(r"[\w/-]+", str(part)))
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
    """Count on the parser's events, before an alias is expanded or deep nesting recurses."""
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


def alternatives(annotation: Any) -> Iterator[Any]:
    """The plain types that an annotation allows."""
    if get_origin(annotation) is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, types.UnionType):
        for member in get_args(annotation):
            yield from alternatives(member)
    else:
        yield annotation


def _plain(word: object) -> str:
    return re.sub(r"[\s-]+", "_", str(word).strip().lower())


def _respell(value: Any, annotation: Any, path: Path, where: tuple[str, ...]) -> Any:
    for kind in alternatives(annotation):
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is None and isinstance(kind, type) and issubclass(kind, Schema) and isinstance(value, dict):
            return dict(_respell_fields(value, kind, path, where))
        if origin is dict and isinstance(value, dict):
            return {key: _respell(item, arguments[1], path, (*where, key)) for key, item in value.items()}
        if origin is list and isinstance(value, list | str):
            items = value if isinstance(value, list) else [item.strip() for item in value.split(",")]
            return [_respell(item, arguments[0], path, where) for item in items]
        if origin is Literal:
            value = next((choice for choice in arguments if _plain(choice) == _plain(value)), value)
    return value


def _respell_fields(
    content: dict[str, Any], schema: type[Schema], path: Path, where: tuple[str, ...]
) -> Iterator[tuple[str, Any]]:
    fields = {field.alias or name: field for name, field in schema.model_fields.items()}
    for typed, value in content.items():
        key = _plain(typed)
        if key not in fields:
            raise UserError(f"{path}: '{'.'.join((*where, str(typed)))}' is not a setting. {nearest(key, fields)}")
        allowed = list(alternatives(fields[key].annotation))
        # A section whose lines are all commented out reads as null.
        if value is None and type(None) not in allowed:
            continue
        yield key, _respell(value, fields[key].annotation, path, (*where, key))
