"""Generated recordings: routes, their GPX, NMEA and telemetry, and videos whose frames show their own number."""

import struct
from datetime import UTC, datetime
from fractions import Fraction
from functools import reduce
from operator import xor

import av
import numpy as np
from PIL import Image, ImageFilter

START = datetime(2024, 5, 4, 10, tzinfo=UTC).timestamp()
LON, LAT = 8.01, 50.01
METRES_A_DEGREE = 111_195
BITS = 16


def route(speeds, start=START, *, from_m=0):
    """Rows of Unix seconds, lon and lat: due north, a point a second, at these metres a second."""
    north = from_m + np.cumsum([0, *speeds])
    return np.c_[start + np.arange(len(north)), np.full(len(north), LON), LAT + north / METRES_A_DEGREE]


def metres_north(lat):
    return (np.asarray(lat) - LAT) * METRES_A_DEGREE


def utc(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def gpx(points):
    rows = "".join(
        f'<trkpt lat="{lat:.8f}" lon="{lon:.8f}"><time>{utc(seconds):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>\n'
        for seconds, lon, lat in points
    )
    head = '<?xml version="1.0" encoding="UTF-8"?>\n<gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    return f"{head}<trk><name>ride</name><trkseg>\n{rows}</trkseg></trk></gpx>\n"


def nmea(points, *, status="A", checksums=True):
    lines = []
    for seconds, lon, lat in points:
        position = f"{int(lat):02}{lat % 1 * 60:09.6f},N,{int(lon):03}{lon % 1 * 60:09.6f},E"
        body = f"GPRMC,{utc(seconds):%H%M%S}.00,{status},{position},0.0,0.0,{utc(seconds):%d%m%y},,,A"
        lines.append(f"${body}*{reduce(xor, body.encode()):02X}\n" if checksums else f"${body}\n")
    return "".join(lines)


def xmp(lat, lon):
    return (
        "<x:xmpmeta xmlns:x='adobe:ns:meta/'><rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'>"
        f"<rdf:Description xmlns:exif='http://ns.adobe.com/exif/1.0/' exif:GPSLatitude='{lat}' exif:GPSTrack='183/2'>"
        f"<exif:GPSLongitude>{lon}</exif:GPSLongitude>"
        "<exif:DateTimeOriginal>2024-05-04T12:00:00+02:00</exif:DateTimeOriginal></rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def _gpmf(key, kind, sample_bytes, content):
    return (
        struct.pack(">4scBH", key, kind, sample_bytes, len(content) // sample_bytes)
        + content
        + bytes(-len(content) % 4)
    )


def _gpmf_device(*entries):
    names = _gpmf(b"DVID", b"L", 4, struct.pack(">I", 1)) + _gpmf(b"DVNM", b"c", 1, b"Generated")
    return _gpmf(b"DEVC", b"\0", 1, names + _gpmf(b"STRM", b"\0", 1, b"".join(entries)))


def gps5_packet(points, fix=3):
    samples = b"".join(struct.pack(">5i", round(lat * 1e7), round(lon * 1e7), 0, 0, 0) for _, lon, lat in points)
    return _gpmf_device(
        _gpmf(b"GPSF", b"L", 4, struct.pack(">I", fix)),
        _gpmf(b"GPSU", b"U", 16, f"{utc(points[0][0]):%y%m%d%H%M%S.%f}"[:16].encode()),
        _gpmf(b"GPSP", b"S", 2, struct.pack(">H", 150)),
        _gpmf(b"SCAL", b"l", 4, struct.pack(">5i", 10**7, 10**7, 1000, 1000, 100)),
        _gpmf(b"GPS5", b"l", 20, samples),
    )


def gps9_packet(points, fix=3):
    samples = b""
    for seconds, lon, lat in points:
        days, rest = divmod(seconds - datetime(2000, 1, 1, tzinfo=UTC).timestamp(), 86_400)
        samples += struct.pack(
            ">7i2H", round(lat * 1e7), round(lon * 1e7), 0, 0, 0, int(days), round(rest * 1000), 150, fix
        )
    scales = struct.pack(">9i", 10**7, 10**7, 1000, 1000, 100, 1, 1000, 100, 1)
    return _gpmf_device(_gpmf(b"SCAL", b"l", 4, scales), _gpmf(b"GPS9", b"?", 32, samples))


def camm_packet(point, fix=3, *, unix_time=False):
    seconds, lon, lat = point
    return struct.pack("<HHdi2d7f", 0, 6, seconds if unix_time else seconds - 315_964_782, fix, lat, lon, *[0] * 7)


def camm_position_packet(point):
    return struct.pack("<HH3d", 0, 5, point[2], point[1], 0)


def numbered_pictures(count, size=(128, 96), *, seed=0, is_blurred=lambda number: False):
    """Texture that moves by, under a strip that spells the frame's number in black and white."""
    width, height = size
    texture = np.random.default_rng(seed).integers(0, 255, (height, width // 2), np.uint8).repeat(2, 0).repeat(2, 1)
    for number in range(count):
        picture = Image.fromarray(np.roll(texture, 3 * number, 0)[:height])
        pixels = np.array(picture.filter(ImageFilter.GaussianBlur(2)) if is_blurred(number) else picture)
        pixels[: height // 6] = ((number >> np.arange(BITS) & 1) * 255).repeat(width // BITS)
        yield av.VideoFrame.from_ndarray(pixels, "gray")


def number_shown(picture):
    strip = np.array(picture.convert("L").resize((BITS, 12), Image.Resampling.BOX))[0]
    return int((strip > 128) @ (1 << np.arange(BITS)))


def save_video(path, pictures, *, packets=(), fps=10, key_every=5, codec="libx264", options=None, **marks):
    """`packets` is telemetry, one a second. `marks`: `rotation`, `created` (Unix seconds), `tags`, `faststart`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = "+faststart" * marks.get("faststart", False) + "+use_metadata_tags" * ("tags" in marks)
    with av.open(path, "w", "mp4", options={"movflags": flags} if flags else {}) as file:
        file.metadata.update(marks.get("tags", {}))
        if "created" in marks:
            file.metadata["creation_time"] = f"{utc(marks['created']):%Y-%m-%dT%H:%M:%SZ}"
        keys = f"keyint={key_every}:min-keyint={key_every}:scenecut=0"
        tuning = {"x264-params": keys} if codec == "libx264" else {"x265-params": f"{keys}:log-level=none"}
        video = file.add_stream(codec, fps, {"preset": "veryfast"} | tuning | (options or {}))
        if "rotation" in marks:
            video.set_display_rotation(marks["rotation"])
        data = file.add_data_stream("bin_data") if packets else None
        if data is not None:
            data.time_base = Fraction(1, 1000)
        for number, picture in enumerate(pictures):
            if number == 0:
                video.width, video.height = picture.width, picture.height
            picture.pts, picture.time_base = number, Fraction(1, fps)
            file.mux(video.encode(picture))
            if number % fps == 0 and number // fps < len(packets):
                file.mux(_packet(data, packets[number // fps], number // fps))
        file.mux(video.encode())
    if packets and not packets[0].startswith(b"DEVC"):  # FFmpeg labels all telemetry as GoPro's
        path.write_bytes(path.read_bytes().replace(b"gpmd", b"camm"))
    return path


def _packet(stream, content, second):
    packet = av.Packet(content)
    packet.stream, packet.time_base = stream, Fraction(1, 1000)
    packet.pts = packet.dts = second * 1000
    packet.duration = 1000
    return packet


def mark_as_panorama(path):
    """Adds the box of Google's Spherical Video V1 to the video track. The index must be at the file's end."""
    content = bytearray(path.read_bytes())
    xml = (
        b"<rdf:SphericalVideo><GSpherical:Spherical>true</GSpherical:Spherical>"
        b"<GSpherical:Stitched>true</GSpherical:Stitched><GSpherical:StitchingSoftware>x</GSpherical:StitchingSoftware>"
        b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType></rdf:SphericalVideo>"
    )
    box = struct.pack(">I4s", 24 + len(xml), b"uuid") + bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml
    movie = content.rindex(b"moov") - 4
    for start in (movie, content.index(b"trak", movie) - 4):
        (length,) = struct.unpack_from(">I", content, start)
        struct.pack_into(">I", content, start, length + len(box))
    path.write_bytes(content[: start + length] + box + content[start + length :])


def loop_video(source, target, times, packets):
    """A long video from a short one, without encoding again."""
    with av.open(source) as short, av.open(target, "w", "mp4") as file:
        original = short.streams.video[0]
        video, data = file.add_stream_from_template(original), file.add_data_stream("bin_data")
        data.time_base = Fraction(1, 1000)
        file.metadata["creation_time"] = f"{utc(START):%Y-%m-%dT%H:%M:%SZ}"
        frames, second = [packet for packet in short.demux(original) if packet.size], 0
        for shift in range(0, times * original.duration, original.duration):
            for frame in frames:
                packet = av.Packet(bytes(frame))
                packet.stream, packet.time_base, packet.is_keyframe = video, frame.time_base, frame.is_keyframe
                packet.pts, packet.dts, packet.duration = frame.pts + shift, frame.dts + shift, frame.duration
                if second < len(packets) and packet.dts * packet.time_base >= second:
                    file.mux(_packet(data, packets[second], second))
                    second += 1
                file.mux(packet)
    return target
