"""The ledger of a version: what was handed out, discarded, imported and answered.

Each entry is one file, `annotations/V/ledger/NUMBER.KIND.CHUNK.json`, written once and never changed. The runner needs
only the file names, so a run with nothing to do opens none of them.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from surfacevis.errors import UserError
from surfacevis.files import atomic, write_json
from surfacevis.imagery.photo_ledger import withdrawn_ids
from surfacevis.runner.workspace import FORMAT, Workspace, check_format

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Kind = Literal[
    "handout",  # a batch went to people
    "revision",  # answered photos went to people again
    "discard",  # a filter kept photos from people
    "restore",  # discards were put back
    "finds",  # a search proposed photos, as a new chunk
    "import",  # a chunk came from the user's files, frozen and finished
    "table",  # an imported table replaces a step's result; the entry's chunk is the table's name
    "predictions",  # predictions were imported, or made on request
    "answers",  # answers were read from an export
    "tasks",  # the answers that each Label Studio task had, to detect deleted answers
    "moved",  # a table of corrections was renamed or deleted
    "retraction",  # earlier answers stopped counting, or that was undone
    "upgrade",  # what release 0.1.0 had read, noted once so that later rules change none of its labels
    "close",  # a round was ended early
    "holdout",  # the tiles held out for testing, fixed at the first hand-out
    "size",  # an inter-rater chunk's size in the recipe when it was handed out
    "short",  # step 4 asked step 1 for more tiles
    "lost",  # selected photos were gone, or another version had them, so step 4 replaces them
    "chosen",  # an active round was chosen, so step 4 selects its photos
    "suspects",  # the labels that a review doubted, with a digest of its inputs
    "automatic",  # the predictions of a model that a filter or a search trained
]
FROZEN: tuple[Kind, ...] = ("handout", "discard", "import")
PULLED = "pulled"  # the folder, beside the ledger, of what came from a Label Studio server
_WRONG_FORMATS = dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), "save it as CSV") | {".zip": "unpack it"}


@dataclass(frozen=True)
class Entry:
    path: Path
    number: int
    kind: str
    chunk: str
    workspace: Workspace = field(compare=False, repr=False)

    @cached_property
    def details(self) -> dict[str, Any]:
        """What `Ledger.add` was given, and `at`, the time."""
        try:
            details = json.loads(self.path.read_bytes())
        except ValueError:
            details = None
        if not isinstance(details, dict) or "format" not in details:
            raise _damaged(self.path)
        check_format(details, self.path)
        return details

    @property
    def rows_path(self) -> Path:
        return self.path.with_suffix(".parquet")

    def stored_rows(self, columns: list[str] | None = None, photos: list[str] | None = None) -> "pa.Table":
        """The rows exactly as they were written: all, or those of some photos."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            if photos is not None:
                return pq.read_table(self.rows_path, columns=columns, filters=[("image_id", "in", photos)])
            with pq.ParquetFile(self.rows_path) as file:
                return file.read(columns, use_threads=False)
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, ValueError):
            raise _damaged(self.rows_path) from None

    def rows(self, columns: list[str] | None = None, photos: list[str] | None = None) -> "pd.DataFrame":
        """The rows, without withdrawn photos, and with pre-labels under the names that their classes have now."""
        return _with_later_changes(self.workspace, self.stored_rows(columns, photos))


def _with_later_changes(workspace: Workspace, stored: "pa.Table") -> "pd.DataFrame":
    rows = stored.to_pandas()
    if "image_id" in rows and (taken_out := withdrawn_ids(workspace)):
        rows = rows[~rows["image_id"].astype(object).isin(taken_out)].reset_index(drop=True)
    if renamed := workspace.settings.classes.renamed:
        for name in {"surface", "smoothness"} & set(rows.columns):
            rows[name] = rows[name].astype("str").replace(renamed)
    return rows


def joined_rows(entries: list[Entry], columns: list[str] | None = None) -> Iterator[tuple[Entry, "pd.DataFrame"]]:
    """As `Entry.rows`, with neighbours of one kind, chunk and schema joined: pandas is slow for many small tables.

    Each table comes with the first of its entries.
    """
    import pyarrow as pa

    stored = ((entry, entry.stored_rows(columns)) for entry in entries)
    for _, group in groupby(stored, lambda pair: (pair[0].kind, pair[0].chunk, pair[1].schema)):
        (first, *_), tables = zip(*group, strict=True)
        yield first, _with_later_changes(first.workspace, pa.concat_tables(tables))


def _damaged(path: Path) -> UserError:
    return UserError(f"The ledger file {path} is empty, damaged or missing. Restore it from a backup.")


class Ledger:
    def __init__(self, workspace: Workspace, version: str) -> None:
        self.workspace = workspace
        self.version = version
        self.folder = workspace.annotations / version / "ledger"

    def entries(self, *kinds: Kind, chunk: str | None = None) -> list[Entry]:
        """Oldest first. With no kinds, all."""
        try:
            names = os.listdir(self.folder)  # noqa: PTH208 - a plan asks hundreds of times, and pathlib is slow
        except FileNotFoundError:
            return []
        entries = []
        for name in names:
            match name.split("."):
                case [number, kind, its_chunk, "json"] if number.isdecimal():
                    if kind in (kinds or [kind]) and chunk in (None, its_chunk):
                        entries.append(Entry(self.folder / name, int(number), kind, its_chunk, self.workspace))
        return sorted(entries, key=lambda entry: entry.number)

    def chunks(self, *kinds: Kind) -> list[str]:
        return list(dict.fromkeys(entry.chunk for entry in self.entries(*kinds)))

    def stamp(self, *kinds: Kind, chunk: str | None = None) -> list[str]:
        """Changes whenever such an entry is added."""
        return [entry.path.name for entry in self.entries(*kinds, chunk=chunk)]

    def rows(self, *kinds: Kind, chunk: str | None = None, columns: list[str] | None = None) -> "pd.DataFrame":
        """The rows of those entries, oldest first, with the `chunk` of their entry."""
        import pandas as pd

        parts = joined_rows(self.entries(*kinds, chunk=chunk), columns)
        tables = [rows.assign(chunk=entry.chunk) for entry, rows in parts]
        empty = pd.DataFrame({name: pd.Series(dtype="str") for name in [*(columns or ["image_id"]), "chunk"]})
        return pd.concat(tables, ignore_index=True) if tables else empty

    def table(self, name: str) -> Path | None:
        """The Parquet file of the table last imported under this name."""
        entries = self.entries("table", chunk=name)
        return entries[-1].rows_path if entries else None

    def table_rows(self, name: str, columns: list[str] | None = None) -> "pd.DataFrame":
        """The rows of that table, which must exist."""
        return self.entries("table", chunk=name)[-1].rows(columns)

    def add(self, kind: Kind, chunk: str, rows: "pd.DataFrame | None" = None, **details: Any) -> Entry:
        """Append an entry. Its rows are written first, so an entry that exists is whole."""
        with self.workspace.lock(f"{self.version}.ledger", wait=True):
            number = max((entry.number for entry in self.entries()), default=0) + 1
            entry = Entry(self.folder / f"{number:06d}.{kind}.{chunk}.json", number, kind, chunk, self.workspace)
            if rows is not None:
                with atomic(entry.rows_path, durable=True) as partial:
                    rows.to_parquet(partial, index=False)
            at = datetime.now(UTC).isoformat(timespec="seconds")
            write_json(entry.path, {"format": FORMAT, "at": at, **details}, durable=True)
        return entry


def all_ledgers(workspace: Workspace) -> Iterator[Ledger]:
    for folder in sorted(workspace.annotations.glob("*/ledger")):
        yield Ledger(workspace, folder.parent.name)


def refuse_empty_files(workspace: Workspace) -> None:
    """Report empty ledger files early. An idle run opens no entry, and would not notice while backups still exist."""
    for ledger in all_ledgers(workspace):
        for file in os.scandir(ledger.folder):
            if file.name[0].isdecimal() and file.name.endswith((".json", ".parquet")) and not file.stat().st_size:
                raise _damaged(Path(file.path))


def taken_elsewhere(workspace: Workspace, version: str) -> set[str]:
    """The photos that another version has given to people, or has imported."""
    others = (ledger for ledger in all_ledgers(workspace) if ledger.version != version)
    return {photo for ledger in others for photo in ledger.rows("handout", "import", columns=["image_id"])["image_id"]}


def export_files(workspace: Workspace, version: str) -> list[Path]:
    """The files in `annotations/V/` and its subfolders, and misplaced ones: beside it, or in a misspelt `V`."""
    tops = [top for top in (workspace.annotations / version).glob("[!.~]*") if top.name != "ledger"]
    for other in workspace.annotations.glob("[!.~]*"):
        is_misspelt = other.name != version and not (other / "ledger").exists()
        if other.suffix in (".json", ".csv", ".tsv") or (
            is_misspelt and workspace.versions.find(other.name) == version
        ):
            tops.append(other)
    files = (path for top in tops for path in (top.rglob("[!.~]*") if top.is_dir() else [top]))
    return sorted(path for path in files if path.is_file())


def unread_files(workspace: Workspace, version: str) -> list[str]:
    """A message for each file that may have answers, but is in the wrong place or format and has no readable copy."""
    folder, files = workspace.annotations / version, export_files(workspace, version)
    readable = [path for path in files if path.is_relative_to(folder) and path.suffix.lower() not in _WRONG_FORMATS]
    stems, sentences = {path.stem for path in readable}, []
    for path in sorted(set(files) - set(readable)):
        if advice := _WRONG_FORMATS.get(path.suffix.lower()):
            has_twin = path.stem in stems
        else:
            advice, has_twin = "move it", workspace.digests.of(path) in map(workspace.digests.of, readable)
        if not has_twin:
            sentences.append(f"{workspace.relative(path)} is not read: {advice} to annotations/{version}/")
    return sentences
