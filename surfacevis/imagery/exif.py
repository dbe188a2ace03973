"""What a photo's own file says: EXIF, and the JSON that Mapillary's apps put into its description."""

import json
import math
import os
import struct
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from surfacevis.imagery.pictures import DAMAGE, FORMATS, MAX_MEGAPIXELS, MAX_PICTURE_MB, TOO_LARGE
from surfacevis.imagery.service import entry, text_entry
from surfacevis.imagery.source import short_hash

TAIL_BYTES = 32_768


def read_photo(path: Path) -> dict[str, Any]:
    """The facts that are there, fit for JSON, or only a `problem`. `time` is ISO text; without a zone it is local."""
    try:
        with path.open("rb") as file, Image.open(file, formats=FORMATS) as picture:
            length = os.fstat(file.fileno()).st_size
            if picture.width * picture.height > MAX_MEGAPIXELS * 1e6 or length > MAX_PICTURE_MB * 1e6:
                return {"problem": TOO_LARGE}
            facts = _facts(picture.getexif())
            facts["is_pano"] = picture.width == 2 * picture.height or b"equirectangular" in picture.info.get("xmp", b"")
            # The end of a file is pixels, which stay the same when it is moved or its EXIF is corrected.
            file.seek(max(0, length - TAIL_BYTES))
            facts["pixels"] = short_hash(file.read().rpartition(b"\xff\xda")[2])
    except Image.DecompressionBombError:
        return {"problem": TOO_LARGE}
    except (*DAMAGE, struct.error):
        return {"problem": "not a readable picture"}
    return {name: value for name, value in facts.items() if value is not None}


def is_position(lon: float | None, lat: float | None) -> bool:
    """Receivers without a fix write 0, 0."""
    return lon is not None and lat is not None and abs(lon) <= 180 and abs(lat) <= 85.05 and (lon, lat) != (0, 0)


def _facts(exif: Image.Exif) -> dict[str, Any]:
    gps, camera, app = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif), _description(exif)
    positions = [
        (
            _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef)),
            _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef)),
        ),
        (_number(entry(app, "MAPLongitude")), _number(entry(app, "MAPLatitude"))),
    ]
    lon, lat = next((position for position in positions if is_position(*position)), (None, None))
    shutter = _text(camera.get(Base.DateTimeOriginal))
    fraction = _text(camera.get(Base.SubsecTimeOriginal)) or "0"
    # Times that know their zone come first; the camera's clock alone may be set to any.
    time = (
        _time(f"{shutter}.{fraction[:6]}{_text(camera.get(Base.OffsetTimeOriginal))}", "%Y:%m:%d %H:%M:%S.%f%z")
        or _gps_time(gps)
        or _time(f"{entry(app, 'MAPCaptureTime')}Z", "%Y_%m_%d_%H_%M_%S_%f%z")
        or _time(f"{shutter}.{fraction[:6]}", "%Y:%m:%d %H:%M:%S.%f")
        or _time(shutter.replace("-", ":").replace("T", " "), "%Y:%m:%d %H:%M:%S")
    )
    heading = _number(gps.get(GPS.GPSImgDirection, entry(app, "MAPCompassHeading", "TrueHeading")))
    names = (exif.get(Base.Make), exif.get(Base.Model), camera.get(Base.BodySerialNumber))
    return {
        "lon": lon,
        "lat": lat,
        "time": time,
        "compass_angle": heading,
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


def _sixtieths(parts: Any) -> float | None:
    """Degrees or hours, from themselves, minutes and seconds."""
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else [parts])]
    return None if None in numbers else sum((number or 0) / 60**place for place, number in enumerate(numbers[:3]))


def _degrees(parts: Any, hemisphere: Any) -> float | None:
    degrees = _sixtieths(parts)
    return -abs(degrees) if degrees and _text(hemisphere).upper().startswith(("S", "W")) else degrees


def _time(text: str, spelling: str) -> str | None:
    try:
        return datetime.strptime(text, spelling).isoformat()
    except ValueError:
        return None


def _gps_time(gps: dict[int, Any]) -> str | None:
    day, hours = _time(f"{_text(gps.get(GPS.GPSDateStamp))}Z", "%Y:%m:%d%z"), _sixtieths(gps.get(GPS.GPSTimeStamp))
    if day is None or hours is None or not 0 <= hours < 24 or not "1981" < day < "9999":
        return None
    return datetime.fromtimestamp(datetime.fromisoformat(day).timestamp() + round(hours * 3600, 3), UTC).isoformat()
