"""Photo ids as files give them. A spreadsheet keeps 15 digits of a number, and Mapillary's ids have up to 16."""

import re
from pathlib import PurePosixPath
from urllib.parse import parse_qs, unquote, urlsplit

SPREADSHEET_DIGITS = 15
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?E\+?\d+", re.IGNORECASE)
_WITH_DECIMALS = re.compile(r"(\d+)[.,]0+")
_EXACT_FLOATS = 2**53

ROUNDED_ADVICE = "Open the original file with the id column set to text, and save it again."


def exact_id(cell: str) -> str | None:
    """The id in a cell, or None if it was written as a number that has lost digits."""
    if cell.isdecimal():
        return cell
    if found := _WITH_DECIMALS.fullmatch(cell):
        return found[1] if len(found[1]) < 20 and int(found[1]) < _EXACT_FLOATS else None
    return None if _SCIENTIFIC.fullmatch(cell) else cell.removeprefix("'")


def may_be_rounded(image_id: str) -> bool:
    """Whether a spreadsheet could have put zeros in place of its last digits."""
    return image_id.isdecimal() and len(image_id) > SPREADSHEET_DIGITS and not image_id[SPREADSHEET_DIGITS:].strip("0")


def id_in_url(url: str) -> str:
    """The stem of a task's image, less the prefix that Label Studio gives to uploads."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    path = parse_qs(parts.query.replace("+", "%2B")).get("d", [unquote(parts.path)])[0]
    stem = PurePosixPath(path.replace("\\", "/")).stem
    return unquote(re.sub(r"^[0-9a-f]{8}-", "", stem) if "/upload/" in parts.path else stem)
