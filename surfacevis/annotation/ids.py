"""Reading photo ids from files. Spreadsheets round numbers to 15 digits, and Mapillary's ids have up to 16."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

import pandas as pd

from surfacevis.cells import refuse
from surfacevis.errors import UserError

SPREADSHEET_DIGITS = 15
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?E\+?\d+", re.IGNORECASE)
_WITH_DECIMALS = re.compile(r"(\d+)[.,]0+")
_IN_THOUSANDS = re.compile(r"(\d{1,3}([,.'\s])\d{3}(?:\2\d{3})+)(?:[.,]00?)?")
_EXACT_FLOATS = 2**53
_ROUNDED_IF_ALL_OF = 8  # that many long ids end in 0 by chance once in 100 million files

ROUNDED_ADVICE = "Open the original file with the id column set to text, and save it again."


def exact_id(cell: str) -> str | None:
    """The id in a cell, or None if it was written as a number that has lost digits."""
    if cell.isdecimal():
        return cell
    if found := _IN_THOUSANDS.fullmatch(cell):
        return found[1].replace(found[2], "")
    if found := _WITH_DECIMALS.fullmatch(cell):
        return found[1] if len(found[1]) < 20 and int(found[1]) < _EXACT_FLOATS else None
    return None if _SCIENTIFIC.fullmatch(cell) else cell.removeprefix("'")


def exact_ids(cells: pd.Series, path: Path) -> pd.Series:
    """A column of ids from `read_csv`. It is refused if one is missing or has lost digits."""
    refuse(cells, cells == "", path, "is missing")
    plain = cells.str.isdecimal()
    ids = cells.where(plain, cells[~plain].map(exact_id))
    refuse(cells, ids.isna(), path, f"was rounded by a spreadsheet. {ROUNDED_ADVICE.rstrip('.')}")
    long = ids[ids.str.isdecimal() & (ids.str.len() > SPREADSHEET_DIGITS)].drop_duplicates()
    if len(long) >= _ROUNDED_IF_ALL_OF and long.str.endswith("0").all():
        raise UserError(f"{path}: every long id ends in 0, so a spreadsheet rounded them. {ROUNDED_ADVICE}")
    return ids


def may_be_rounded(image_id: str) -> bool:
    """Whether a spreadsheet could have put zeros in place of its last digits."""
    return image_id.isdecimal() and len(image_id) > SPREADSHEET_DIGITS and not image_id[SPREADSHEET_DIGITS:].strip("0")


def id_in_url(url: str) -> str:
    """The photo id in a task's image URL: the file's stem, without the prefix that Label Studio adds to uploads."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    path = parse_qs(parts.query.replace("+", "%2B")).get("d", [unquote(parts.path)])[0]
    stem = PurePosixPath(path.replace("\\", "/")).stem
    return unquote(re.sub(r"^[0-9a-f]{8}-", "", stem) if "/upload/" in parts.path else stem)
