"""A version's tables: `NAME.parquet` in its folder, or a folder `NAME/` of Parquet parts."""

from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.files import atomic

_TEXT_TYPES = (pa.string(), pa.large_string())


def table_path(job: Job, name: str, part: str | None = None) -> Path:
    return job.folder / name / f"{part}.parquet" if part else job.folder / f"{name}.parquet"


def table_files(job: Job, name: str) -> list[Path]:
    """Empty if the table has not been made."""
    whole = table_path(job, name)
    return [whole] if whole.exists() else sorted((job.folder / name).glob("[!.]*.parquet"))


def write(job: Job, name: str, table: pd.DataFrame, part: str | None = None) -> Path:
    path = table_path(job, name, part)
    with atomic(path) as partial:
        table.to_parquet(partial, index=False)
    return path


def read(job: Job, name: str) -> pd.DataFrame:
    """A whole table. For the large ones, `images` and `matches`, see `parts`."""
    return pd.concat([to_pandas(part) for part in parts(job, name)], ignore_index=True)


def parts(job: Job, name: str) -> Iterator[pa.Table]:
    """A table, a part at a time."""
    files = table_files(job, name)
    if not files:
        raise UserError(
            f"{job.version.name} has no table '{name}' yet. Run: surfacevis run --version {job.version.name}"
        )
    if name == "images":
        return (read_tile(job.workspace.root, row) for row in image_files(job))
    return (pq.read_table(path) for path in files)


def image_files(job: Job) -> list[dict]:
    """Step 2 stores only a row for each tile file: `tile`, `path`, `images`, and the duplicate ids as `repeats`."""
    return pq.read_table(table_path(job, "images")).to_pylist()


def read_tile(root: Path, image_file: dict, columns: Collection[str] | None = None) -> pa.Table:
    """The photos of one row of `image_files`. `columns` must include `image_id`."""
    photos = read_part(root / image_file["path"], columns)
    if image_file["repeats"]:
        photos = photos.filter(pc.invert(pc.is_in(photos["image_id"], pa.array(image_file["repeats"]))))
    return photos


def write_image_files(job: Job, tiles: dict[str, tuple[Path, int, list[str]]]) -> Path:
    """`tiles` gives each tile's file, its number of photos, and its duplicate ids."""
    workspace = job.workspace
    rows = [
        (tile, workspace.relative(path), images - len(repeats), repeats, workspace.digests.of(path))
        for tile, (path, images, repeats) in sorted(tiles.items())
    ]
    return write(job, "images", pd.DataFrame(rows, columns=["tile", "path", "images", "repeats", "content"]))


def read_part(path: Path, columns: Collection[str] | None) -> pa.Table:
    """Read the wanted columns that the file has. Text stays dictionary-encoded, which is several times faster."""
    file = pq.ParquetFile(path, pre_buffer=False)
    schema = file.schema_arrow
    names = [name for name in schema.names if columns is None or name in columns]
    repeating = [name for name in names if name != "image_id" and schema.field(name).type in _TEXT_TYPES]
    if repeating:
        file = pq.ParquetFile(path, metadata=file.metadata, read_dictionary=repeating, pre_buffer=False)
    return file.read(names, use_threads=False)


def only(table: pa.Table, columns: set[str] | None) -> pa.Table:
    return table.select([name for name in table.column_names if columns is None or name in columns])


def plain(table: pa.Table) -> pa.Table:
    """Cast all text columns, including dictionary-encoded ones, to plain strings."""
    is_text = [pa.types.is_dictionary(field.type) or field.type in _TEXT_TYPES for field in table.schema]
    fields = (
        field.with_type(pa.string()) if text else field for field, text in zip(table.schema, is_text, strict=True)
    )
    return table.cast(pa.schema(fields))


def to_pandas(table: pa.Table) -> pd.DataFrame:
    """Uses nullable types, so that integer columns with nulls do not become floats."""
    types = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return plain(table).to_pandas(types_mapper=types.get, ignore_metadata=True)
