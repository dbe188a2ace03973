"""Reading Label Studio's exports (JSON, JSON_MIN, CSV, TSV) and plain tables of labels."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.annotation.answers import Answer, TaskState, tidy
from surfacevis.annotation.forms import FOCUS_SUFFIXES
from surfacevis.annotation.ids import ROUNDED_ADVICE, exact_id, id_in_url, may_be_rounded
from surfacevis.errors import UserError
from surfacevis.files import read_text
from surfacevis.tabular import read_csv, read_header

MAX_EXPORT_MB = 1000  # an answer takes about 2 kB as JSON
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
PUBLISHED_ID = "mapillary_image_id"
EXPORTED_LABEL = "exported_label"
_SUFFIXES = {tidy(focus): suffix for focus, suffix in FOCUS_SUFFIXES.items()}
_FIELDS = ["nostreet", "roadtype", "rails", "focus", "correct"]
_FIELDS += [f"{name}{suffix}" for name in ("surface", "smoothness") for suffix in FOCUS_SUFFIXES.values()]
_DETAILS = ["annotation_id", "annotator", "updated_at", "lead_time", "image", "image_id", "batch", "assigned_to"]
COLUMNS = [*_FIELDS, *_DETAILS, PUBLISHED_ID, "surface_type", "surface_quality", "unusable"]
COLUMNS += [EXPORTED_LABEL, "input_version", "predictor"]


@dataclass
class Export:
    answers: list[Answer] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Rows that were read in part, or not at all."""
    tasks: list[TaskState] = field(default_factory=list)
    """Only Label Studio's JSON export has them."""
    is_table: bool = False
    """A table of labels, rather than an export of Label Studio."""
    exported_labels: dict[Answer, str] | None = None
    """For a copy of `export labels`: the label that each row had when it was written."""
    has_export_columns: bool = False
    """Whether it has columns that only `export labels` writes."""


def read_export(path: Path) -> Export | None:
    """The answers in a file. None if it is some other kind of file; a UserError if it is a damaged export."""
    if path.suffix.lower() == ".json":
        return _read_json(path)
    if path.suffix.lower() not in TABLE_SUFFIXES or not holds_answers(read_header(path, COLUMNS, max_mb=MAX_EXPORT_MB)):
        return None
    return read_table(read_csv(path, COLUMNS, max_mb=MAX_EXPORT_MB), path)


def holds_answers(columns: Iterable[str]) -> bool:
    """Whether these are the columns of answers. Predictions and OSM tags have similar ones, and must not match."""
    names = set(columns) - {""}
    if "predictor" in names:
        return False
    marks = {"annotation_id", "annotator", "input_version", "surface_type", "surface_quality"}
    return bool(names & marks) or names == {"image_id", "surface", "smoothness"}


def is_published(columns: Iterable[str]) -> bool:
    return {PUBLISHED_ID, "train"} <= set(columns)


def read_table(table: pd.DataFrame, path: Path) -> Export | None:
    """As `read_export`, for a table from `read_csv`."""
    if not holds_answers(table.columns):
        return None
    is_table = "surface_type" in table or not {"annotation_id", "annotator", "input_version"} & set(table.columns)
    if table.empty:
        return Export(is_table=is_table)
    if not is_table:
        if not {"image", "image_id"} & set(table.columns):
            raise UserError(f"{path} has neither 'image' nor 'image_id', so its photos are unknown. Export it again.")
        return _answers(_numbered_rows(table), path)
    kind = "published" if is_published(table.columns) else "corrections"
    spellings = {PUBLISHED_ID: "image_id", "surface": "surface_type", "smoothness": "surface_quality"}
    table = table.rename(columns={old: new for old, new in spellings.items() if new not in table})
    if missing := [name for name in ("image_id", "surface_type", "surface_quality") if name not in table]:
        raise UserError(
            f"{path} has no column '{missing[0]}'. Corrections need image_id, surface_type, surface_quality."
        )
    rows = [
        (place, {"kind": kind, "image_id": row["image_id"]} | _table_values(row))
        for place, row in _numbered_rows(table)
    ]
    export = _answers(rows, path)
    export.is_table, export.has_export_columns = True, {"who", "round"} <= set(table.columns)
    if EXPORTED_LABEL in table:
        labels = (
            label.strip("[]") for label, (_, row) in zip(table[EXPORTED_LABEL], rows, strict=True) if _photo(row)[0]
        )
        export.exported_labels = {
            row: label for row, label in zip(export.answers, labels, strict=True) if label
        } or None
    return export


def _table_values(row: dict[str, str]) -> dict[str, str]:
    """In an edited `labels` table, the user's edit wins: either a class, or a reason why the photo is unusable."""
    surface, smoothness = row["surface_type"], row["surface_quality"]
    is_new_class = surface and row.get(EXPORTED_LABEL) != f"[{surface}/{smoothness}]"
    return {"surface": surface, "smoothness": smoothness, "nostreet": "" if is_new_class else row.get("unusable", "")}


def _numbered_rows(table: pd.DataFrame) -> Iterator[tuple[str, dict[str, str]]]:
    columns = list(table.columns)
    for number, *cells in zip(table.index, *(table[name].tolist() for name in columns), strict=True):
        yield f"row {number}", dict(zip(columns, cells, strict=True))


def _read_json(path: Path) -> Export | None:
    try:
        items = json.loads(read_text(path, max_mb=MAX_EXPORT_MB))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is incomplete or is not JSON ({error}). Export it again, or move it away.") from None
    items = items.get("tasks", [items]) if isinstance(items, dict) else items
    marks = {"annotations", "annotation_id"}
    if not isinstance(items, list) or (items and not any(isinstance(one, dict) and marks & set(one) for one in items)):
        return None
    rows = []
    for number, item in enumerate(items, 1):
        try:
            rows += [(f"task {number}", row) for row in (_task_rows(item) if "data" in item else [dict(item.items())])]
        except (AttributeError, KeyError, TypeError):
            raise UserError(f"{path}, task {number}: this is not a Label Studio task. Export it again.") from None
    export = _answers(rows, path)
    export.tasks = _task_states([item for item in items if "data" in item])
    return export


def _task_states(tasks: list[dict[str, Any]]) -> list[TaskState]:
    """The states of our own tasks, if the export has their times and all their annotations."""
    described = []
    for task in tasks:
        data, annotations = task["data"], task.get("annotations")
        if not (task.get("updated_at") and data.get("batch") and isinstance(annotations, list)):
            continue
        answered = sum(not annotation.get("was_cancelled") for annotation in annotations)
        if task.get("total_annotations", answered) == answered:
            ids = " ".join(_number(annotation.get("id")) for annotation in annotations)
            key = _photo(data)[0], _text(data["batch"]), _text(data.get("assigned_to")).lower(), _number(task.get("id"))
            described.append(((*key, ids), task))
    if not described:
        return []
    created, updated = (_utc([_text(task.get(time)) for _, task in described]) for time in ("created_at", "updated_at"))
    return [TaskState(*values, *times) for (values, _), *times in zip(described, created, updated, strict=True)]


def _task_rows(task: dict[str, Any]) -> list[dict[str, Any]]:
    """A task of the JSON export, as the flat exports would give it."""
    shared = {key: task["data"].get(key) for key in ("image", "image_id", "batch", "assigned_to")} | {
        "id": task.get("id")
    }
    rows = [
        {result.get("from_name"): result.get("value") for result in annotation["result"] or []}
        | shared
        | {
            "kind": "skip" if annotation.get("was_cancelled") else "annotation",
            "annotation_id": annotation.get("id"),
            "annotator": annotation.get("completed_by"),
            "updated_at": annotation.get("updated_at") or annotation.get("created_at"),
            "lead_time": annotation.get("lead_time"),
        }
        for annotation in task.get("annotations") or []
    ]
    return rows or [shared]


def _answers(rows: Iterable[tuple[str, dict[str, Any]]], path: Path) -> Export:
    answers = []
    faults: dict[str, list[str]] = {}
    for place, row in rows:
        image_id, fault = _photo(row)
        if fault:
            faults.setdefault(fault, []).append(place)
        if image_id:
            answers.append(_answer(image_id, row))
    times = _utc([answer.updated_at for answer in answers])
    problems = [f"{path.name}, {_some(places)}: {fault}" for fault, places in faults.items()]
    return Export([answer._replace(updated_at=time) for answer, time in zip(answers, times, strict=True)], problems)


def _some(places: list[str]) -> str:
    return places[0] + (f" and {len(places) - 1:,} more" if places[1:] else "")


def _photo(row: dict[str, Any]) -> tuple[str, str]:
    """The id, and any problem with it. Spreadsheets do not change the image URL, so it has the exact id."""
    written = exact_id(_text(row.get("image_id")).removesuffix(".jpg"))
    if written and not may_be_rounded(written):
        return written, ""
    in_url = id_in_url(_text(row.get("image")))
    if written and not (in_url.isdecimal() and len(in_url) == len(written) and in_url != written):
        return written, ""
    if in_url:
        return in_url, "" if written == "" else "a spreadsheet rounded the id, so it was read from the image URL."
    if written is None:
        return "", f"left out, because a spreadsheet rounded the id. {ROUNDED_ADVICE}"
    return "", "left out, because no photo is named."


def _answer(image_id: str, row: dict[str, Any]) -> Answer:
    values = {name: _choice(row[name]) if name in row else "" for name in _FIELDS}
    user = row.get("annotator")
    user = user if isinstance(user, dict) else {"id": user}
    annotator, annotation_id = _number(user.get("id") or user.get("email")), _number(row.get("annotation_id"))
    kind = row.get("kind") if row.get("kind") in ("annotation", "skip", "corrections", "published") else None
    focus = tidy(values["focus"])
    suffix = _SUFFIXES.get(focus, "")
    rejected = {"no": "rejected", "revise": "revise"}.get(tidy(values["correct"]), "")
    return Answer(
        image_id,
        annotator,
        kind or ("annotation" if annotation_id or annotator or row.get("input_version") else "unannotated"),
        surface=values[f"surface{suffix}"],
        smoothness=values[f"smoothness{suffix}"],
        nostreet=values["nostreet"] or rejected or ("" if focus in _SUFFIXES else values["focus"]),
        roadtype=values["roadtype"],
        rails=values["rails"],
        updated_at=_text(row.get("updated_at")),
        annotation_id=annotation_id,
        task_id=_number(row.get("id")),
        batch=_text(row.get("batch")),
        assigned_to=_text(row.get("assigned_to")).lower(),
        seconds=_seconds(row.get("lead_time")),
        email=_text(user.get("email")),
    )


def _text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def _number(value: Any) -> str:
    return _text(value).removesuffix(".0").removesuffix(",0")


def _choice(value: Any) -> str:
    """Empty if nothing is chosen. Several choices are joined, so that they match no class."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return value
    value = value.get("choices") if isinstance(value, dict) else value
    return " + ".join(map(_text, value)) if isinstance(value, list) else _text(value)


def _seconds(value: Any) -> float | None:
    try:
        seconds = float(_text(value).replace(",", "."))
    except ValueError:
        return None
    return seconds if math.isfinite(seconds) else None


def _utc(texts: list[str]) -> list[str]:
    cells = pd.Series(texts, dtype="str")
    times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    retyped = times.isna() & (cells != "")
    if retyped.any():
        dotted = bool(cells[retyped].str.match(r"\d\d?\.|(1[3-9]|[23]\d)/").any())
        parsed = pd.to_datetime(cells[retyped], format="mixed", dayfirst=dotted, utc=True, errors="coerce")
        times[retyped] = parsed.dt.as_unit("us")
    return ["" if text == "NaT" else f"{text}Z" for text in times.dt.tz_localize(None).to_numpy().astype(str)]
