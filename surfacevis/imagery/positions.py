"""Reading a CSV file of photo positions, in the many forms that spreadsheets and tools write."""

import math
import re
import statistics
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pandas as pd
from dateutil import parser

from surfacevis.cells import booleans
from surfacevis.errors import UserError
from surfacevis.imagery.exif import is_position
from surfacevis.imagery.stamp import PICTURE_SUFFIXES
from surfacevis.tabular import numbers, read_csv, read_header

# Each column's names, the preferred first. They cover exiftool's output and our own exports.
NAMES = {
    "file": "file filename file_name path filepath file_path sourcefile image image_name photo name image_id id",
    "lon": "lon longitude lng long gpslongitude gps_longitude x",
    "lat": "lat latitude gpslatitude gps_latitude y",
    "time": "captured_at datetime date_time timestamp datetimeoriginal capture_time taken_at date time",
    "compass_angle": "compass_angle heading direction bearing azimuth gpsimgdirection",
    "sequence_id": "sequence_id sequence",
    "creator_id": "creator_id creator",
    "is_pano": "is_pano",
}
EXPECTED = "file, lon and lat"
MAX_MB = 500
BOX_COLUMNS = {"w", "h", "width", "height", "x2", "y2", "class", "label", "score"}
FAR_DEGREES = 0.1
MISSING = ("", "-", "nan", "na", "n/a", "null", "none", "nat")
SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_DAY_AND_MONTH = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d\d(\d\d)?\b")


class NotPositionsError(UserError):
    """The file is not a table of positions."""


@dataclass(frozen=True)
class Positions:
    path: Path
    rows: dict[int, dict[str, Any]]
    """By row number: `file`, and what else the row fills in, named as `exif.read_photo` names it."""
    overlong: list[int]
    """The rows that were left out, because it is unclear which cell belongs to which column."""
    may_be_pixels: bool
    """Its columns are called x and y, and it has a box's columns too, or its rows lie far apart."""

    def check_against(self, exif: dict[int, dict[str, Any]]) -> None:
        """Refuse x and y that may be pixels, if most are far from the EXIF positions. `exif` is keyed by row."""
        pairs = [(self.rows[number], photo) for number, photo in exif.items() if "lon" in photo]
        degrees = [math.dist(*((one["lon"], one["lat"]) for one in pair)) for pair in pairs if "lon" in pair[0]]
        if self.may_be_pixels and degrees and statistics.median(degrees) > FAR_DEGREES:
            raise _not_degrees(self.path)


def read_positions(path: Path) -> Positions:
    """Raises `NotPositionsError` for a table about something else, and `UserError` for a bad row of positions."""
    known = " ".join(NAMES.values()).split()
    try:
        header = read_header(path, known, max_mb=MAX_MB)
    except UserError as error:
        raise NotPositionsError(str(error)) from None
    found = {key: next((name for name in names.split() if name in header), None) for key, names in NAMES.items()}
    if lacking := [key for key in ("file", "lon", "lat") if not found[key]]:
        raise NotPositionsError(f"{path} has no column '{lacking[0]}'; a table of positions has {EXPECTED}.")
    overlong: list[int] = []
    table = read_csv(path, known, max_mb=MAX_MB, overlong=overlong)
    columns = {key: table[name] for key, name in found.items() if name}
    may_be_pixels = (found["lon"], found["lat"]) == ("x", "y") and _check_x_and_y(table, columns["file"], path)
    if found["time"] == "date" and "time" in table:
        columns["time"] = (table["date"] + " " + table["time"]).str.strip()
    if "image_id" in table and not table["image_id"].str.lower().str.endswith(PICTURE_SUFFIXES).any():
        columns["image_id"] = _ids(table["image_id"], path)
    readers = {"lon": _degrees, "lat": _degrees, "compass_angle": _degrees, "time": _times, "is_pano": _flags}
    values = pd.DataFrame(
        {key: readers[key](cells, path) if key in readers else cells for key, cells in columns.items()}
    )
    rows = {
        number: {key: value for key, value in row.items() if value != "" and not pd.isna(value)}
        for number, row in zip(table.index, values.to_dict("records"), strict=True)
    }
    for number, row in rows.items():
        lon, lat = row.pop("lon", None), row.pop("lat", None)
        if is_position(lon, lat):
            row.update(lon=lon, lat=lat)
        elif lon and lat:
            raise UserError(
                f"{path}, row {number}: lon {lon:g}, lat {lat:g} is not a position in degrees. Are the two swapped, "
                "or in metres?"
            )
    return Positions(path, rows, overlong, may_be_pixels)


def _check_x_and_y(table: pd.DataFrame, files: pd.Series, path: Path) -> bool:
    """Raises if x and y are clearly places within the pictures. Returns whether they still might be."""
    points = pd.DataFrame({"x": _x_or_y(table["x"], path), "y": _x_or_y(table["y"], path)}).dropna()
    points = points[points.ne(0).any(axis=1)]
    is_several_a_photo = points.assign(file=files).drop_duplicates()["file"].duplicated()
    if (
        (points % 1 == 0).all(axis=None)  # pixels
        or points.stack().between(0, 1).all()  # shares of the picture
        or (points.abs() > [180, 90]).any(axis=1).mean() > 0.1
        or is_several_a_photo.mean() > 0.1
    ):
        raise _not_degrees(path)
    return bool(BOX_COLUMNS & set(table.columns)) or bool((points.max() - points.min() > 1).any())


def _x_or_y(cells: pd.Series, path: Path) -> pd.Series:
    try:
        return _degrees(cells, path)
    except UserError:
        if cells.str.contains(r"\d[.,]\d").mean() > 0.5:
            raise  # probably positions, with a typo in one row
        raise _not_degrees(path) from None


def _not_degrees(path: Path) -> NotPositionsError:
    return NotPositionsError(
        f"{path} has columns x and y that do not look like positions in degrees. If they are, rename them lon and lat."
    )


def _ids(cells: pd.Series, path: Path) -> pd.Series:
    rounded = cells[cells.str.fullmatch(r"\d[.,]?\d*[eE]\+\d+")]
    if len(rounded):
        raise UserError(
            f"{path}, row {rounded.index[0]}: a spreadsheet has rounded the image_id to {rounded.iloc[0]}. Restore the "
            "ids as text, or remove the column."
        )
    return cells


def _degrees(cells: pd.Series, path: Path) -> pd.Series:
    """Also 13.4°E, and 13 deg 24' 1.6" E as exiftool writes it."""
    number = r"(\d+(?:[.,]\d+)?)"
    parts = cells.str.extract(
        rf"^{number}\s*(?:°|deg|(?=[NESW]))\s*(?:{number}['′]\s*)?(?:{number}[\"″]\s*)?([NESW]?)$"
    )
    spelt_out = parts[0].notna()
    plain = numbers(cells.mask(spelt_out | (cells == "-"), "").str.rstrip("°"), path)
    summed = sum(numbers(parts[place].fillna("0"), path) / 60**place for place in range(3))
    return plain.mask(spelt_out, summed * parts[3].isin(["S", "W"]).map({True: -1, False: 1}))


def _flags(cells: pd.Series, path: Path) -> pd.Series:
    filled = cells[~cells.str.lower().isin(MISSING)]
    return booleans(filled.replace(["x", "X"], "true"), path).astype(object)


def _times(cells: pd.Series, path: Path) -> pd.Series:
    cells = cells[~cells.str.lower().isin(MISSING)]
    day_first = _is_day_first(cells, path)
    times = {}
    for row, cell in cells.items():
        try:
            times[row] = _time(cell, day_first).isoformat()
        except (ValueError, OverflowError, OSError, parser.UnknownTimezoneWarning):
            raise UserError(
                f"{path}, row {row}: {cell!r} is not a date and time. Write it as 2024-05-31 14:30:00."
            ) from None
    return pd.Series(times, dtype=object)


def _is_day_first(cells: pd.Series, path: Path) -> bool:
    """Decides an ambiguous date such as 01/02/2024 by the other dates in its column."""
    pairs = {
        row: (int(found[1]), int(found[2])) for row, cell in cells.items() if (found := _DAY_AND_MONTH.match(cell))
    }
    day_first, month_first = (any(pair[place] > 12 for pair in pairs.values()) for place in (0, 1))
    unclear = [row for row, (first, second) in pairs.items() if first != second]
    if unclear and day_first == month_first:
        raise UserError(
            f"{path}, row {unclear[0]}: in {cells[unclear[0]]!r} it is unclear which is the day and which the month. "
            "Write dates as 2024-05-31."
        )
    return day_first


def _time(cell: str, day_first: bool) -> datetime:
    if re.fullmatch(r"\d{5}([.,]\d+)?", cell):
        return SPREADSHEET_DAY_ZERO + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
    if re.fullmatch(r"0|(\d{9,10}|\d{12,13})([.,]\d+)?", cell):
        number = float(cell.replace(",", "."))
        return datetime.fromtimestamp(number / 1000 if number > 1e11 else number, UTC)
    cell = re.sub(r"^(\d{4}):(\d\d):(\d\d)", r"\1-\2-\3", cell)
    if re.fullmatch(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z|[+-][\d:]+)?)?", cell):
        return datetime.fromisoformat(cell)
    day_first = bool(re.match(r"\d\d?\.", cell) or (day_first and _DAY_AND_MONTH.match(cell)))
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        readings = {parser.parse(cell, dayfirst=day_first, default=datetime(n, n, n)) for n in (1, 2)}
    if len(readings) > 1:  # the year, month or day came from the default
        raise ValueError
    return readings.pop()
