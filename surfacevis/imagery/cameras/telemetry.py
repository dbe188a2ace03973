"""GPS positions in the packets of a video's data tracks: GoPro's GPMF (GPS5, GPS9) and Google's CAMM.

Both parsers take any bytes, in time linear in their length. Damaged data, and data without a fix, is skipped.
"""

import math
import struct
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

MAX_PACKET_BYTES = 1_000_000  # a GoPro writes about 10,000 a second
MAX_DILUTION = 10  # of precision; above this a position can be a block away
FIX_2D = 2

_GPMF_HEADER = struct.Struct(">4scBH")  # key, type, bytes in a sample, samples
_GPS5 = struct.Struct(">5i")  # latitude, longitude, height, two speeds
_GPS9 = struct.Struct(">7i2H")  # those, days since 2000, seconds since midnight, dilution, fix
_YEAR_2000 = datetime(2000, 1, 1, tzinfo=UTC).timestamp()

_CAMM_HEADER = struct.Struct("<HH")  # zero, type
_CAMM_BYTES = {0: 12, 1: 8, 2: 12, 3: 12, 4: 12, 5: 24, 6: 56, 7: 12}
_CAMM_POSITION, _CAMM_GPS = 5, 6
_GPS_TO_UNIX_S = datetime(1980, 1, 6, tzinfo=UTC).timestamp() - 18  # GPS time has no leap seconds
_FIRST_CAMM_CAMERA = datetime(2017, 1, 1, tzinfo=UTC).timestamp()
_YEAR_2100 = datetime(2100, 1, 1, tzinfo=UTC).timestamp()


class Fix(NamedTuple):
    video_s: float
    lon: float
    lat: float
    utc: float | None
    """Unix seconds, where the camera gives this point a time of its own."""


def gpmf_fixes(packet: bytes, start_s: float, duration_s: float) -> list[Fix]:
    """The fixes of one packet, which are spread evenly over its duration. GPS9 is preferred to GPS5."""
    if not packet.startswith(b"DEVC") or len(packet) > MAX_PACKET_BYTES:
        return []
    streams = [
        dict(_gpmf_entries(stream))
        for device_key, device in _gpmf_entries(memoryview(packet))
        if device_key == b"DEVC"
        for key, stream in _gpmf_entries(device)
        if key == b"STRM"
    ]
    for key, read in ((b"GPS9", _gps9), (b"GPS5", _gps5)):
        if stream := next((stream for stream in streams if key in stream), None):
            try:
                return list(read(stream, start_s, duration_s))
            except (KeyError, ValueError, ZeroDivisionError, struct.error):
                return []
    return []


def _gpmf_entries(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    position = 0
    while position + _GPMF_HEADER.size <= len(data):
        key, _, sample_bytes, samples = _GPMF_HEADER.unpack_from(data, position)
        start, length = position + _GPMF_HEADER.size, sample_bytes * samples
        yield key, data[start : start + length]
        position = start + length + -length % 4


def _gps5(stream: dict[bytes, memoryview], start_s: float, duration_s: float) -> Iterator[Fix]:
    (fix,), (dilution,) = struct.unpack(">I", stream[b"GPSF"]), struct.unpack(">H", stream.get(b"GPSP", b"\0\0"))
    if fix < FIX_2D or dilution / 100 > MAX_DILUTION:
        return
    utc = datetime.strptime(str(stream[b"GPSU"], "ascii"), "%y%m%d%H%M%S.%f").replace(tzinfo=UTC).timestamp()
    lat_scale, lon_scale, *_ = struct.unpack(">5i", stream[b"SCAL"])
    samples = list(_GPS5.iter_unpack(stream[b"GPS5"]))
    for number, (lat, lon, *_) in enumerate(samples):
        video_s = start_s + duration_s * number / len(samples)
        yield Fix(video_s, lon / lon_scale, lat / lat_scale, None if number else utc)


def _gps9(stream: dict[bytes, memoryview], start_s: float, duration_s: float) -> Iterator[Fix]:
    scales = struct.unpack(">9i", stream[b"SCAL"])
    samples = list(_GPS9.iter_unpack(stream[b"GPS9"]))
    for number, sample in enumerate(samples):
        lat, lon, *_, days, seconds, dilution, fix = (raw / scale for raw, scale in zip(sample, scales, strict=True))
        utc = _YEAR_2000 + days * 86_400 + seconds
        if fix >= FIX_2D and dilution <= MAX_DILUTION and _YEAR_2000 < utc < _YEAR_2100:
            yield Fix(start_s + duration_s * number / len(samples), lon, lat, utc)


def camm_fixes(packet: bytes, video_s: float, recorded_about: float) -> list[Fix]:
    """The fixes of one packet. `recorded_about` is a Unix time within a few years of the recording."""
    fixes, position = [], 0
    while position + _CAMM_HEADER.size <= len(packet) <= MAX_PACKET_BYTES:
        zero, kind = _CAMM_HEADER.unpack_from(packet, position)
        start = position + _CAMM_HEADER.size
        if zero or kind not in _CAMM_BYTES or start + _CAMM_BYTES[kind] > len(packet):
            break
        position = start + _CAMM_BYTES[kind]
        if kind == _CAMM_POSITION:
            lat, lon = struct.unpack_from("<2d", packet, start)
            fixes.append(Fix(video_s, lon, lat, None))
        elif kind == _CAMM_GPS:
            time, fix, lat, lon = struct.unpack_from("<di2d", packet, start)
            if fix >= FIX_2D:
                fixes.append(Fix(video_s, lon, lat, _camm_utc(time, recorded_about)))
    return [fix for fix in fixes if math.isfinite(fix.lon) and math.isfinite(fix.lat)]


def _camm_utc(time: float, recorded_about: float) -> float | None:
    """CAMM prescribes GPS time, but many writers put Unix time there. The two are ten years apart."""
    possible = [utc for utc in (time + _GPS_TO_UNIX_S, time) if _FIRST_CAMM_CAMERA < utc < _YEAR_2100]
    return min(possible, key=lambda utc: abs(utc - recorded_about), default=None)
