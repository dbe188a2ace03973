"""Tables as people save them, and tables for people to open."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from surfacevis.errors import UserError
from surfacevis.files import read_text
from surfacevis.outputs import replacing

MAX_CSV_MB = 2000
MAX_ROWS_ABOVE_HEADER = 50
MAX_COLUMNS = 1000
MAX_MISSING_CELLS = 5_000_000  # in blank or short rows, which take memory as if they were full
SUFFIXES = (".csv", ".parquet", ".gpkg", ".geojson")

# What a spreadsheet would run. A leading minus is harmless before a plain number or id, and those stay unchanged.
_FORMULA = r"[=+@\t\r]|-[\w.-]*[^\w.-]"


def column_name(cell: str) -> str:
    """'Image ID ' and 'image_id' name the same column."""
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


def read_header(path: Path, known_columns: Collection[str], *, max_mb: float = MAX_CSV_MB) -> list[str]:
    """The column names that `read_csv` would find. Empty if the file has none of `known_columns`."""
    return _find_header(read_text(path, max_mb=max_mb), set(known_columns))[2]


def read_csv(
    path: Path, known_columns: Collection[str], *, max_mb: float = MAX_CSV_MB, overlong: list[int] | None = None
) -> pd.DataFrame:
    """Every cell as stripped text, indexed by its row number as a spreadsheet shows it.

    The header is the first row that holds the most of `known_columns`, under whichever separator finds them.
    Column names come back as `column_name` spells them. Empty rows and repeats of the header are left out.
    A row with more cells than the header is refused or, given the list `overlong`, left out and its number added to it.
    """
    text = read_text(path, max_mb=max_mb)
    separator, header_row, header = _find_header(text, set(known_columns))
    if not header:
        expected = ", ".join(sorted(known_columns)[:12])
        raise UserError(f"{path} has no header row. Expected columns such as: {expected}.")
    _check_size(path, text, separator, len(header))
    try:
        if overlong is not None:
            text = _blank_overlong_rows(text, separator, header_row, len(header), overlong)
        table = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            names=range(len(header) + 1),  # one spare, to notice a row with too many cells
            index_col=False,
            skiprows=header_row,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (pd.errors.ParserError, csv.Error) as error:
        raise UserError(f"{path} is not a regular table ({str(error).strip()}). Mend that row or quote.") from None
    table.index += header_row + 1
    table = table.apply(lambda cells: cells.fillna("").str.strip().str.replace(f"^'({_FORMULA})", r"\1", regex=True))
    table = table[table.ne("").any(axis=1) & table.ne(table.iloc[0]).any(axis=1)]
    overflowing = table.index[table.pop(len(header)) != ""]
    if len(overflowing):
        raise UserError(
            f"{path}, row {overflowing[0]}: more cells than the header has. Quote cells with {separator!r}."
        )
    table.columns = pd.Index(header)
    repeated = set(table.columns[table.columns.duplicated()]) & set(known_columns)
    if repeated:
        raise UserError(f"{path}: the column '{min(repeated)}' appears twice. Remove or rename one.")
    return table.loc[:, (table.columns != "") & ~table.columns.duplicated()]


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _find_header(text: str, known: set[str]) -> tuple[str, int, list[str]]:
    """The separator, the number of rows above the header, and its names. No names if there is no header."""
    candidates: list[tuple[str, int, list[str]]] = [(",", -1, [])]
    for separator in ",;\t|":
        with suppress(csv.Error):  # under the wrong separator, a quote may never close
            for number, row in enumerate(islice(_rows(text[:1_000_000], separator), MAX_ROWS_ABOVE_HEADER)):
                candidates.append((separator, number, [column_name(cell) for cell in row]))
    return max(candidates, key=lambda found: (len(known & set(found[2])), -found[1]))


def _check_size(path: Path, text: str, separator: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"{path} has {columns:,} columns, more than the limit of {MAX_COLUMNS:,}. Delete the empty or unused ones."
        )
    rows = max(text.count("\n"), text.count("\r"))
    if rows * columns - text.count(separator) > MAX_MISSING_CELLS + len(text) // 10:
        raise UserError(
            f"{path} has {columns:,} columns, but its rows lack more than the limit of {MAX_MISSING_CELLS:,} cells. "
            "Delete the blank rows and the unused columns."
        )


def _blank_overlong_rows(text: str, separator: str, header_row: int, columns: int, overlong: list[int]) -> str:
    """Blanked rather than removed, so that the other rows keep their numbers."""
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter=separator)
    for number, row in enumerate(_rows(text, separator), 1):
        is_overlong = number > header_row and any(cell.strip() for cell in row[columns:])
        if is_overlong:
            overlong.append(number)
        writer.writerow([] if is_overlong else row[:columns])
    return rewritten.getvalue()


def numbers(cells: pd.Series, path: Path) -> pd.Series:
    """A column from `read_csv` as floats, with a decimal point or comma. Empty cells become NaN."""
    values = pd.to_numeric(cells.str.replace(",", ".").str.replace("−", "-"), errors="coerce").astype(float)
    wrong = cells[values.isna() & ~cells.str.lower().isin(["", "nan", "na", "n/a", "null", "none"])]
    if len(wrong):
        raise UserError(f"{path}, row {wrong.index[0]}: {cells.name} is {wrong.iloc[0]!r}, which is not a number.")
    return values


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write by suffix. Map formats need a geometry, or `lon` and `lat` columns. See `outputs` for what is kept."""
    if path.suffix.lower() == ".csv":  # as pandas spells it, which the published table's layout needs
        with replacing(path) as partial:
            defuse_formulas(table).to_csv(partial, index=False)
    else:
        write_parts([table], path)


def write_parts(parts: Iterable[pd.DataFrame], path: Path, layer: str | None = None) -> int:
    """As `write_table`, for a table too large to hold. Returns the number of rows."""
    suffix, rows = path.suffix.lower(), 0
    if suffix not in SUFFIXES:
        raise UserError(f"Cannot tell the format of {path}. End its name in one of: {', '.join(SUFFIXES)}.")

    def counted() -> Iterator[pd.DataFrame]:
        nonlocal rows
        for part in parts:
            rows += len(part)
            yield part

    if suffix == ".gpkg":
        from surfacevis.geopackage import as_points, write_geopackage

        layer_parts = (part if _has_geometry(part, path) else as_points(part) for part in counted())
        write_geopackage(path, {layer or path.stem: layer_parts})
        return rows
    with replacing(path) as partial:
        if suffix == ".csv":
            _write_csv(counted(), partial)
        elif suffix == ".parquet":
            _write_parquet(counted(), partial)
        else:
            for number, part in enumerate(counted()):
                features = _with_geometry(part, path)
                features.to_file(partial, layer=path.stem, index=False, append=number > 0, use_arrow=True)
    return rows


def _write_csv(parts: Iterator[pd.DataFrame], path: Path) -> None:
    """Arrow writes ten times as fast as pandas, and quotes all text."""
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            rows = pa.Table.from_pandas(defuse_formulas(part), preserve_index=False)
            pyarrow.csv.write_csv(rows, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _write_parquet(parts: Iterator[pd.DataFrame], path: Path) -> None:
    first = next(parts)
    if hasattr(first, "geometry"):
        pd.concat([first, *parts]).to_parquet(path, index=False)  # geopandas adds what makes it GeoParquet
        return
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with pq.ParquetWriter(path, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, schema, preserve_index=False))


def defuse_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run. `read_csv` takes it off again."""
    table = pd.DataFrame(table).copy()
    for name in table.select_dtypes(include=["object", "string", "category"]):
        table[name] = table[name].astype("string").str.replace(f"^({_FORMULA})", r"'\1", regex=True)
    return table


def _has_geometry(part: pd.DataFrame, path: Path) -> bool:
    """False for a table with `lon` and `lat` instead. One with neither is refused."""
    import geopandas

    if not isinstance(part, geopandas.GeoDataFrame) and not {"lon", "lat"} <= set(part.columns):
        raise UserError(f"This table has no positions, so it cannot become {path.name}. Use .csv or .parquet.")
    return isinstance(part, geopandas.GeoDataFrame)


def _with_geometry(part: pd.DataFrame, path: Path) -> pd.DataFrame:
    import geopandas

    if _has_geometry(part, path):
        return part
    points = geopandas.points_from_xy(part["lon"], part["lat"])
    points[part["lon"].isna().to_numpy()] = None
    return geopandas.GeoDataFrame(part, geometry=points, crs="EPSG:4326")
