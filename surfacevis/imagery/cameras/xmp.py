"""The position, heading and time in XMP, where photo managers and drones write them."""

import re
from datetime import datetime
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

MAX_XMP_BYTES = 2_000_000

_NUMBER = r"\d{1,12}(?:\.\d{1,20})?"
_DEGREES = re.compile(rf"([+-]?)({_NUMBER})(?:,({_NUMBER}))?(?:,({_NUMBER}))? ?([NESW]?)")
_FRACTION = re.compile(rf"({_NUMBER})(?:/([1-9]\d{{0,12}}))?")


def xmp_facts(xmp: bytes) -> dict[str, Any]:
    """Those of `lon`, `lat`, `compass_angle` and `time` that are there. Damaged or oversized XMP has none."""
    try:
        root = fromstring(xmp.strip(b"\0 \r\n") if len(xmp) <= MAX_XMP_BYTES else b"")
    except (ParseError, ValueError, LookupError):
        return {}
    # A property may be an element or an attribute, and makers put the same names into namespaces of their own.
    values = {
        name.rpartition("}")[2].lower(): text.strip()
        for element in root.iter()
        for name, text in [(element.tag, element.text or ""), *element.attrib.items()]
    }

    def first(*names: str) -> str:
        return next((values[name] for name in names if values.get(name)), "")

    pose = first("poseheadingdegrees")  # of a panorama's centre; cameras without a compass write 0
    heading = _FRACTION.fullmatch(first("gpsimgdirection") or (pose if pose.strip("0.") else first("gpstrack")))
    facts = {
        "lon": _degrees(first("gpslongitude", "gpslongtitude"), first("gpslongituderef")),  # DJI's spelling
        "lat": _degrees(first("gpslatitude"), first("gpslatituderef")),
        "compass_angle": float(heading[1]) / float(heading[2] or 1) if heading else None,
        "time": _time(first("datetimeoriginal", "datecreated")),
    }
    return {name: value for name, value in facts.items() if value is not None}


def _degrees(text: str, hemisphere: str) -> float | None:
    """From 50,0.6N or 50,0,36N or +50.01."""
    if not (found := _DEGREES.fullmatch(text)):
        return None
    sign, *parts, letter = found.groups()
    degrees = sum(float(part or 0) / 60**place for place, part in enumerate(parts))
    return -degrees if sign == "-" or (letter or hemisphere[:1]) in ("S", "W") else degrees


def _time(text: str) -> str | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment.isoformat() if "T" in text and 1900 < moment.year < 2100 else None
