"""A photo's metadata: EXIF, XMP, and the JSON that Mapillary's apps put into its description."""

import json
import math
import os
import re
import struct
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from surfacevis.imagery.cameras.xmp import xmp_facts
from surfacevis.imagery.panoramas import is_panorama
from surfacevis.imagery.pictures import DAMAGE, FORMATS, MAX_MEGAPIXELS, MAX_PICTURE_MB, TOO_LARGE
from surfacevis.imagery.service import entry, text_entry
from surfacevis.imagery.source import short_hash

TAIL_BYTES = 32_768
GPS_WEEK_ROLLOVER = timedelta(weeks=1024)  # old receivers count weeks in ten bits, and start again
ANY_ZONE = timedelta(hours=26)
OLDEST_FIX = timedelta(minutes=30)


def read_photo(path: Path) -> dict[str, Any]:
    """The metadata as JSON values, or only a `problem`. `time` is in ISO format, and local if it has no zone."""
    try:
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as picture:
            length = os.fstat(file.fileno()).st_size
            if picture.width * picture.height > MAX_MEGAPIXELS * 1e6 or length > MAX_PICTURE_MB * 1e6:
                return {"problem": TOO_LARGE}
            facts = _facts(picture.getexif(), xmp_facts(picture.info.get("xmp") or b""))
            facts["is_pano"] = is_panorama(picture)
            # The end of a file is pixels, which stay the same when it is moved or its EXIF is corrected.
            file.seek(max(0, length - TAIL_BYTES))
            pixels = _heif_pixels(path) if picture.format == "HEIF" else file.read().rpartition(b"\xff\xda")[2]
            facts["pixels"] = short_hash(pixels)
    except Image.DecompressionBombError:
        return {"problem": TOO_LARGE}
    except (*DAMAGE, struct.error):
        return {"problem": "not a readable picture"}
    return {name: value for name, value in facts.items() if value is not None}


def is_position(lon: float | None, lat: float | None) -> bool:
    """Receivers without a fix write 0, 0."""
    return lon is not None and lat is not None and abs(lon) <= 180 and abs(lat) <= 85.05 and (lon, lat) != (0, 0)


def _heif_pixels(path: Path) -> bytes:
    """The encoded image data. Metadata can be anywhere in a HEIF file, so hashing the file's end would not do."""
    import av

    try:
        with av.open(str(path.absolute()), format="mp4", options={"skip_frame": "all"}) as file:
            return b"".join(bytes(packet) for packet in file.demux(list(file.streams.video)) if packet.size)
    except av.FFmpegError as error:
        raise ValueError from error


def _facts(exif: Image.Exif, xmp: dict[str, Any]) -> dict[str, Any]:
    gps, camera, app = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif), _description(exif)
    positions = [
        (
            _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef)),
            _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef)),
        ),
        (_number(entry(app, "MAPLongitude")), _number(entry(app, "MAPLatitude"))),
        (xmp.get("lon"), xmp.get("lat")),
    ]
    lon, lat = next((position for position in positions if is_position(*position)), (None, None))
    clock = _camera_clock(camera) or (datetime.fromisoformat(xmp["time"]) if "time" in xmp else None)
    gps_time, app_time = _gps_time(gps), _time(f"{entry(app, 'MAPCaptureTime')}Z", "%Y_%m_%d_%H_%M_%S_%f%z")
    time = _capture_time(clock, gps_time, app_time)
    headings = [gps.get(GPS.GPSImgDirection), entry(app, "MAPCompassHeading", "TrueHeading")]
    headings += [xmp.get("compass_angle"), gps.get(GPS.GPSTrack)]
    names = (exif.get(Base.Make), exif.get(Base.Model), camera.get(Base.BodySerialNumber))
    return {
        "lon": lon,
        "lat": lat,
        "time": time.isoformat() if time else None,
        "times_differ": any(_apart(time, other) > ANY_ZONE for other in (clock, gps_time, app_time) if time and other)
        or None,
        "compass_angle": next((angle for angle in map(_number, headings) if angle is not None), None),
        "sequence_id": text_entry(app, "MAPSequenceUUID"),
        "camera": " ".join(map(_text, names)).strip(),
    }


def _description(exif: Image.Exif) -> Any:
    try:
        return json.loads(_text(exif.get(Base.ImageDescription)))
    except (ValueError, RecursionError):
        return None


def _text(value: Any) -> str:
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")).strip("\0 ")


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, ZeroDivisionError, OverflowError):
        return None


def _from_sexagesimal(parts: Any) -> float | None:
    """Decimal degrees or hours, from (degrees or hours, minutes, seconds)."""
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else [parts])]
    return None if None in numbers else sum((number or 0) / 60**place for place, number in enumerate(numbers[:3]))


def _degrees(parts: Any, hemisphere: Any) -> float | None:
    degrees = _from_sexagesimal(parts)
    return -abs(degrees) if degrees and _text(hemisphere).upper().startswith(("S", "W")) else degrees


def _time(text: str, time_format: str) -> datetime | None:
    try:
        moment = datetime.strptime(text, time_format)
    except ValueError:
        return None
    return moment if 1900 < moment.year < 9000 else None


def _camera_clock(camera: dict[int, Any]) -> datetime | None:
    """With a zone only if the file states one. Some apps write the fraction or the zone into the time itself."""
    written = _text(camera.get(Base.DateTimeOriginal))
    if not (found := re.fullmatch(r"(\d{4})\D(\d+)\D(\d+)\D([\d:]+)(?:\.(\d+))? ?(Z|[+-][\d:]+)?", written)):
        return None
    year, month, day, time, fraction, zone = found.groups()
    fraction = re.sub(r"\D.*", "", fraction or _text(camera.get(Base.SubsecTimeOriginal)))[:6] or "0"
    local, time_format = f"{year}-{month}-{day} {time}.{fraction}", "%Y-%m-%d %H:%M:%S.%f"
    zone = zone or _text(camera.get(Base.OffsetTimeOriginal))
    return _time(local + zone, f"{time_format}%z") or _time(local, time_format)


def _gps_time(gps: dict[int, Any]) -> datetime | None:
    day, hours = (
        _time(f"{_text(gps.get(GPS.GPSDateStamp))}Z", "%Y:%m:%d%z"),
        _from_sexagesimal(gps.get(GPS.GPSTimeStamp)),
    )
    if day is None or hours is None or not 0 <= hours < 24 or day.year < 1981:
        return None
    return day + timedelta(seconds=round(hours * 3600, 3))


def _capture_time(clock: datetime | None, gps: datetime | None, app: datetime | None) -> datetime | None:
    """Any of the three can be wrong, so each is checked against the others. Times with a zone are preferred."""
    if clock is None:
        return gps or app
    if gps is None:
        has_wrong_date = app and _apart(clock, app) > ANY_ZONE and _same_second(clock, app)
        return clock if clock.tzinfo or has_wrong_date else app or clock
    if _apart(gps + GPS_WEEK_ROLLOVER, clock) <= ANY_ZONE:
        gps += GPS_WEEK_ROLLOVER
    if clock.tzinfo and _apart(clock, gps) < OLDEST_FIX:
        return clock
    return gps.replace(microsecond=clock.microsecond) if _same_second(clock, gps) and not gps.microsecond else gps


def _apart(one: datetime, other: datetime) -> timedelta:
    """A time without a zone counts as UTC."""
    return abs(one.replace(tzinfo=one.tzinfo or UTC) - other.replace(tzinfo=other.tzinfo or UTC))


def _same_second(one: datetime, other: datetime) -> bool:
    """Whether the times are equal, ignoring the date and the zone. Zones differ by multiples of 15 minutes."""
    return (one.minute % 15, one.second) == (other.minute % 15, other.second)
