"""Finding withdrawn photos, and removing them from `data/`. The ledgers are not changed."""

import json
import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surfacevis.annotation.batches import task_folder, write_task_files
from surfacevis.annotation.folders import photo_name
from surfacevis.annotation.ledger import all_ledgers
from surfacevis.annotation.server import served_folder
from surfacevis.datasets import sharing
from surfacevis.files import atomic, write_json
from surfacevis.imagery import tiles
from surfacevis.imagery.photo_index import PhotoIndex, all_indexes, file_name
from surfacevis.imagery.photo_ledger import WITHDRAWN, PhotoLedger, Withdrawn, names_in, withdrawn
from surfacevis.imagery.views import CROP_SHEET
from surfacevis.outputs import KEPT_PREFIX, remove_output, sha256
from surfacevis.progress import track
from surfacevis.runner.workspace import Workspace

_COLUMNS = ["image_id", "creator_id", "creator"]
# In data/versions/. They may hold pictures.
_PAGES = ("*/report.html", "*/road-map/*.html", "*/evaluation/*-mistakes.png")


def photos_in_use(workspace: Workspace) -> pd.DataFrame:
    """`image_id`, `creator_id` and `creator` of every photo that was selected, imported, stored or scanned.

    This includes withdrawn photos that are in a ledger. A photo may have several rows.
    """
    paths = [
        *workspace.annotations.glob("*/ledger/[!.]*.parquet"),
        *workspace.data.glob("versions/*/selection.parquet"),
    ]
    ledger = PhotoLedger(workspace)
    records = [*ledger.photos("ids"), *ledger.photos("credits")]
    records += [index.get(image_id) for index in all_indexes(workspace) for image_id in index.ids()]
    recorded = pd.DataFrame(records, columns=["id", "creator"]).rename(columns={"id": "image_id"})
    parts = [recorded, *(table.to_pandas() for table in _read_id_columns(paths))]
    return pd.concat(part.reindex(columns=_COLUMNS).astype("str") for part in parts).drop_duplicates()


def photos_in_tiles(workspace: Workspace, column: str, values: Collection[str]) -> pd.DataFrame:
    """The same columns for the rows of stored tiles that have one of these values."""
    wanted = pa.array(sorted(values), pa.string())
    tables = _read_id_columns(list(workspace.data.glob("tiles/*/*/[!.]*.parquet")) if values else [])
    parts = [table.filter(pc.is_in(table[column], wanted)).to_pandas() for table in tables]
    return pd.concat(part.reindex(columns=_COLUMNS).astype("str") for part in [pd.DataFrame(), *parts])


def _read_id_columns(paths: list[Path]) -> Iterator[pa.Table]:
    for path in track(paths, "Looking for the photos"):
        with suppress(pa.ArrowInvalid), pq.ParquetFile(path) as file:  # the step that needs a damaged file reports it
            if "image_id" in (names := [name for name in _COLUMNS if name in file.schema_arrow.names]):
                yield file.read(names).cast(pa.schema(dict.fromkeys(names, pa.string())))


def photos_of(photos: pd.DataFrame, names: Collection[str], creator_ids: Collection[str]) -> set[str]:
    """The ids of the photos by these creators. `names` must be casefolded."""
    credits = [credit for credit in photos["creator"].dropna().unique() if names_in(credit) & set(names)]
    return set(photos["image_id"][photos["creator"].isin(credits) | photos["creator_id"].isin(creator_ids)])


def follow_creators(workspace: Workspace) -> None:
    """Withdraw new photos of withdrawn creators, such as those that an import added."""
    withdrawals = withdrawn(workspace)
    if not (withdrawals.creators or withdrawals.creator_ids):
        return
    ids = photos_of(photos_in_use(workspace), withdrawals.creators, withdrawals.creator_ids)
    for index in all_indexes(workspace):
        ids |= {image_id for image_id in index.ids() if index.get(image_id).get("reason") == WITHDRAWN}
    if ids - withdrawals.ids:
        PhotoLedger(workspace).add("withdrawal", ids=sorted(ids - withdrawals.ids), creators=[], creator_ids=[])


def remove_everywhere(workspace: Workspace) -> None:
    """Remove every withdrawn photo from the stores, caches, tables, task files and pages. It is safe to repeat."""
    withdrawals = withdrawn(workspace)
    pictures = _pictures(workspace, withdrawals.ids)
    _forget_embeddings(workspace, {sha256(path) for path in pictures})  # before the files: their hash is the key
    for path in pictures:
        path.unlink()
    for index in all_indexes(workspace):
        _forget_credits(workspace, index, withdrawals.ids)
    sharing.forget(workspace, withdrawals.ids)
    tiles.remove_withdrawn(workspace)
    for folder in ("versions", "predictions"):
        for path in (workspace.data / folder).rglob("[!.]*.parquet"):
            _drop_rows(path, withdrawals)
    (workspace.data / CROP_SHEET).unlink(missing_ok=True)
    for pattern in _PAGES:
        for page in (workspace.data / "versions").glob(pattern):
            remove_output(page)
    for ledger in all_ledgers(workspace):
        for chunk in ledger.chunks("handout", "revision"):
            if task_folder(workspace, ledger.version, chunk).exists():
                write_task_files(workspace, workspace.versions[ledger.version], chunk)
    for path in workspace.data.glob(f"versions/*/batches/*/{KEPT_PREFIX}*/*.json"):
        _drop_tasks(path, withdrawals.ids)


def kept_pages(workspace: Workspace) -> list[Path]:
    """Pages and galleries that were moved instead of deleted, because the user may have edited them."""
    kept = (workspace.data / "versions").glob(f"**/{KEPT_PREFIX}*/*")
    return sorted(path for path in kept if any(path.match(Path(pattern).name) for pattern in _PAGES))


def _drop_tasks(path: Path, ids: Collection[str]) -> None:
    """Remove these photos from a task file that the user edited. Its other tasks stay."""
    with suppress(ValueError, KeyError, TypeError):
        tasks = json.loads(path.read_bytes())
        if len(others := [task for task in tasks if task["data"]["image_id"] not in ids]) < len(tasks):
            write_json(path, others)


def _pictures(workspace: Workspace, ids: Collection[str]) -> list[Path]:
    """Every copy of these photos: in the store, in `served/`, and anywhere in `annotated/`."""
    found = []
    folders = [served_folder(workspace), *workspace.data.glob("versions/*/annotated")]
    for folder, naming in [(workspace.data / "photos", file_name), *((folder, photo_name) for folder in folders)]:
        wanted = set(map(naming, ids))
        found += [Path(parent, name) for parent, _, names in os.walk(folder) for name in wanted.intersection(names)]
    return found


def _forget_embeddings(workspace: Workspace, digests: set[str]) -> None:
    for path in (workspace.data / "embeddings").glob("*.sqlite") if digests else ():
        try:
            with closing(sqlite3.connect(path, timeout=600)) as cache, cache:
                cache.execute("PRAGMA secure_delete = ON")
                keys = cache.execute("SELECT photo FROM features WHERE photo IS NOT NULL").fetchall()
                stale = [key for key in keys if digests.intersection(re.findall("[0-9a-f]{64}", key[0]))]
                cache.executemany("DELETE FROM features WHERE photo = ?", stale)
        except sqlite3.DatabaseError:
            path.unlink()  # damaged, and only a cache


def _forget_credits(workspace: Workspace, index: PhotoIndex, ids: Collection[str]) -> None:
    with workspace.lock(f"photos-{index.folder.parent.name}", wait=True):
        index.erase(ids)


def _drop_rows(path: Path, withdrawals: Withdrawn) -> None:
    for identities in _read_id_columns([path]):
        if (is_withdrawn := tiles.is_withdrawn(identities, withdrawals)).any():
            with atomic(path) as partial:
                pq.write_table(pq.read_table(path, partitioning=None).filter(~is_withdrawn), partial)
