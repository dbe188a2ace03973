"""The points of GPX and NMEA files, as rows of Unix seconds, lon and lat."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from pathlib import Path

import gpxpy
import gpxpy.gpx
import pynmea2

from surfacevis.errors import UserError
from surfacevis.files import MEGABYTE, read_text

MAX_GPX_MB = 100  # a week at one point a second
MAX_NMEA_MB = 500
Point = tuple[float, float, float]

# Dashcams put their own time before a sentence. RMC is the one sentence that has both a date and a position.
_RMC = re.compile(r"\$[A-Z]{2}RMC,[\w.,+-]{1,120}(\*[0-9A-Fa-f]{2})?")


class NotATrackError(Exception):
    """The message says why, without the file's name."""


def read_points(path: Path) -> list[Point]:
    """The points that have a time and a fix. A file with none raises `UserError`."""
    try:
        if path.suffix.lower() == ".gpx":
            return gpx_points(read_text(path, max_mb=MAX_GPX_MB))
        if path.stat().st_size > MAX_NMEA_MB * MEGABYTE:
            raise NotATrackError(f"is larger than the limit of {MAX_NMEA_MB} MB. Split it.")
        return nmea_points(path.read_text("ascii", "ignore"))  # receivers mix binary messages into their logs
    except NotATrackError as error:
        raise UserError(f"{path} {error}") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def gpx_points(text: str) -> list[Point]:
    if "<!ENTITY" in text:
        raise NotATrackError("declares XML entities, which no GPS logger does. Export it again.")
    try:
        gpx = gpxpy.parse(_closed(text.strip()))
        points = [
            (point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp(), point.longitude, point.latitude)
            for point in gpx.walk(only_points=True)
            if point.time and 1990 < point.time.year < 2100 and point.type_of_gpx_fix != "none"
        ]
    except (gpxpy.gpx.GPXException, ValueError, OverflowError, RecursionError) as error:
        raise NotATrackError(f"is not valid GPX ({str(error)[:200]}). Export it again.") from None
    if not points:
        raise NotATrackError("has no track point with a time. Export the recorded track, not a planned route.")
    return points


def _closed(text: str) -> str:
    """Adds the closing tags that are missing if the logger's battery ran out. Its complete points are still valid."""
    whole, last_tag, rest = text.rpartition("</trkpt>")
    return f"{whole}{last_tag}</trkseg></trk></gpx>" if last_tag and "</gpx" not in rest else text


def nmea_points(text: str) -> list[Point]:
    points = list(_valid_rmc(text))
    if not points:
        raise NotATrackError("has no RMC sentence with a fix. Set the receiver to log RMC, or convert it to GPX.")
    return points


def _valid_rmc(text: str) -> Iterator[Point]:
    for found in _RMC.finditer(text):
        # pynmea2 raises any of these for a field that is missing or garbled.
        with suppress(ValueError, TypeError, AttributeError, OverflowError):
            sentence = pynmea2.parse(found[0])
            if sentence.status == "A" and sentence.lat_dir in ("N", "S") and sentence.lon_dir in ("E", "W"):
                is_estimate = sentence.data[11:12] in (["N"], ["E"])
                if sentence.lat and sentence.lon and not is_estimate:
                    yield sentence.datetime.replace(tzinfo=UTC).timestamp(), sentence.longitude, sentence.latitude
