"""`export`: writing a version's tables for other programs."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from surfacevis.annotation.label_table import with_exported_label
from surfacevis.config.version import TEST_SET
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError, nearest
from surfacevis.pipeline.plan import steps_by_table
from surfacevis.pipeline.running import open_version
from surfacevis.runner.workspace import Where
from surfacevis.tabular import write_parts

_ROWS_AT_A_TIME = 500_000


def read_table(workspace: Where, table: str, version: str | None = None, chunk: str | None = None) -> pd.DataFrame:
    """Read one of a version's tables into memory."""
    return pd.concat(_parts(workspace, table, version, chunk), ignore_index=True)


def export(
    workspace: Where,
    table: str,
    version: str,
    output: str | Path,
    chunk: str | None = None,
    *,
    layer: str | None = None,
) -> int:
    """Write a table as .csv, .parquet, .gpkg or .geojson, a part at a time. Returns the number of rows.

    In a GeoPackage it is the layer `layer`, which is by default named after the file.
    """
    if layer and Path(output).suffix.lower() != ".gpkg":
        raise UserError(f"Only a GeoPackage has layers. End the name of {output} in .gpkg, or leave out --layer.")
    parts = _parts(workspace, table, version, chunk)
    return write_parts(map(with_exported_label, parts) if table.lower() == "labels" else parts, Path(output), layer)


def _parts(workspace: Where, table: str, version: str | None, chunk: str | None) -> Iterator[pd.DataFrame]:
    name = table.lower().replace("_", "-")
    steps = steps_by_table()
    if name not in (names := [*steps, "predictions"]):
        raise UserError(f"There is no table '{table}'. {nearest(name, names)} Tables: {', '.join(names)}.")
    workspace, target, chunk = open_version(workspace, version, chunk)
    job = Job(workspace, workspace.versions[TEST_SET] if name == "test-images" else target)
    if name == "predictions":
        from surfacevis.datasets.predictions import read_predictions

        frames = iter([read_predictions(job)])
    elif not tables.table_files(job, name):
        number = steps[name].number
        command = f"surfacevis {'run' if number is None else f'run-step {number}'} --version {job.version.name}"
        raise UserError(f"{job.version.name} has no table '{name}' yet. Run: {command}")
    else:
        frames = map(tables.to_pandas, _in_blocks(tables.parts(job, name)))
    for frame in frames:
        if "lon" not in frame and "image_id" in frame:
            frame = _with_positions(job, frame)
        if chunk and "chunk" not in frame:
            raise UserError(f"The table '{name}' has no chunks. Leave out --chunk.")
        yield frame[frame["chunk"] == chunk] if chunk else frame


def _in_blocks(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Thousands of small tiles are written far more quickly as a few large blocks."""
    block: list[pa.Table] = []
    for part in parts:
        block.append(tables.plain(part))
        if sum(map(len, block)) >= _ROWS_AT_A_TIME:
            yield pa.concat_tables(block, promote_options="permissive")
            block = []
    if block:
        yield pa.concat_tables(block, promote_options="permissive")


def _with_positions(job: Job, frame: pd.DataFrame) -> pd.DataFrame:
    """Add coordinates, so that downloads, predictions and reviews can be shown on a map too."""
    known = [tables.read(job, name) for name in ("selection", "labels") if tables.table_files(job, name)]
    if not known:
        return frame
    columns = ["image_id", *(name for name in ("lon", "lat", "chunk") if name not in frame)]
    return frame.merge(pd.concat(known).reindex(columns=columns).drop_duplicates("image_id"), on="image_id", how="left")
