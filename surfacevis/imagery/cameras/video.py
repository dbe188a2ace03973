"""A video file's metadata, frame index and GPS telemetry. Only its first frame is decoded."""

import hashlib
import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Discard

from surfacevis.imagery.cameras.telemetry import Fix, camm_fixes, gpmf_fixes

MAX_HOURS = 24
MAX_FRAMES = 5_000_000
MAX_FRAME_MEGAPIXELS = 70  # 11K 360° video has 61
TIME_LAPSE_FROM = 1.5  # real seconds in a second of video
EQUIRECTANGULAR = bytes(4)  # the start of FFmpeg's spherical mapping
CUT_OFF = "cut-off or damaged video"
TOO_LARGE = f"over the limit of {MAX_HOURS} hours, {MAX_FRAMES:,} frames or {MAX_FRAME_MEGAPIXELS} megapixels"

_TIME_IN_NAME = re.compile(r"(?<!\d)(20\d\d)[-_]?(\d\d)[-_]?(\d\d)[-_ T]?(\d\d)[-_.]?(\d\d)[-_.]?(\d\d)")


class UnreadableVideoError(Exception):
    """The message is the reason under which the file is left out."""


@dataclass(frozen=True)
class FrameIndex:
    """Every frame, in the order shown."""

    pts: np.ndarray
    """Presentation timestamps, in the stream's own unit."""
    seconds: np.ndarray
    sizes: np.ndarray
    """Bytes in the file."""
    is_key: np.ndarray

    @property
    def duration_s(self) -> float:
        """To the end of the last frame."""
        return float(self.seconds[-1] * len(self.seconds) / max(1, len(self.seconds) - 1))


@dataclass(frozen=True)
class Telemetry:
    points: np.ndarray
    """Rows of seconds into the video, lon and lat."""
    times: np.ndarray
    """Rows of seconds into the video and Unix seconds. Empty if the camera gives no GPS time."""

    def utc(self, video_s: np.ndarray) -> np.ndarray:
        shown, real = self.times.T
        rate = np.median(np.diff(real) / np.diff(shown)) if len(shown) > 2 else 1
        if rate < TIME_LAPSE_FROM:
            return video_s + np.median(real - shown)  # single GPS times can be a second or two off
        return rate * video_s + np.interp(video_s, shown, real - rate * shown)


@dataclass(frozen=True)
class Video:
    content: str
    """A hash of the pictures, which stays the same when the file is moved or its metadata is edited."""
    frames: FrameIndex
    clock: datetime | None
    """The camera's clock at the first frame. Without a zone, it may be set to any."""
    is_pano: bool
    telemetry: Telemetry
    is_cut_short: bool
    """The index lists frames beyond the file's end."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Reads only the picture stream. FFmpeg's errors inside the block become `UnreadableVideoError`."""
    # A fixed format, so that a playlist under a video's name cannot make FFmpeg open other files or addresses.
    # `skip_frame` spares the trial decoding at opening, which costs as much as several key frames.
    options = {"skip_frame": "all", "max_pixels": str(MAX_FRAME_MEGAPIXELS * 10**6)}
    try:
        with av.open(str(path.absolute()), format="mp4", options=options, metadata_errors="replace") as file:
            stream = max(file.streams.video, key=_pixels, default=None)
            if stream is None or not _pixels(stream):
                raise UnreadableVideoError(CUT_OFF)
            if _pixels(stream) > MAX_FRAME_MEGAPIXELS * 1e6 or stream.frames > MAX_FRAMES:
                raise UnreadableVideoError(TOO_LARGE)
            _read_only(file, [stream])
            stream.codec_context.thread_count = 1  # several decoders run side by side instead
            yield file, stream
    except OSError as error:
        raise UnreadableVideoError(f"cannot be opened: {error.strerror}") from None
    except av.FFmpegError:
        raise UnreadableVideoError(CUT_OFF) from None


def read_video(path: Path) -> Video:
    with open_video(path) as (file, stream):
        first_packet = next(file.demux(stream))
        first_frames = [*stream.decode(first_packet), *stream.decode(None)] if first_packet.size else []
        if not first_frames:
            raise UnreadableVideoError(CUT_OFF)
        frames = _frame_index(file, stream, first_packet)
        clock = _clock(path, file.metadata, frames.duration_s)
        about = clock.replace(tzinfo=UTC).timestamp() if clock else path.stat().st_mtime
        spherical = first_frames[0].side_data.get(SideData.SPHERICAL)
        return Video(
            hashlib.sha256(bytes(first_packet) + frames.sizes[:300].astype("<i8").tobytes()).hexdigest()[:12],
            frames,
            clock,
            bytes(spherical).startswith(EQUIRECTANGULAR) if spherical is not None else _looks_spherical(stream),
            _telemetry(read_fixes(path, about)),
            any(entry.pos + entry.size > path.stat().st_size for entry in stream.index_entries[-1:]),
        )


def read_fixes(path: Path, recorded_about: float) -> Iterator[Fix]:
    """Every fix in the video's telemetry. A data track has no reliable name, so packets are recognised by content."""
    with open_video(path) as (file, _):
        _read_only(file, list(file.streams.data))
        for packet in _whole_packets(file, list(file.streams.data)):
            content, start_s = bytes(packet), float((packet.pts or 0) * packet.time_base)
            if content.startswith(b"DEVC"):
                yield from gpmf_fixes(content, start_s, float((packet.duration or 0) * packet.time_base) or 1)
            else:
                yield from camm_fixes(content, start_s, recorded_about)


def _pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height if stream.codec_context else 0


def _looks_spherical(stream: av.VideoStream) -> bool:
    """Video editors drop the 360° metadata. Phones also film at 2:1, but not this wide."""
    return stream.width == 2 * stream.height and stream.width >= 3840


def _read_only(file: InputContainer, streams: list) -> None:
    wanted = {stream.index for stream in streams}
    for stream in file.streams:
        stream.discard = Discard.default if stream.index in wanted else Discard.all


def _whole_packets(file: InputContainer, streams: list) -> Iterator[av.Packet]:
    """Up to where a file is cut off."""
    with suppress(av.error.InvalidDataError):
        if streams:
            yield from (packet for packet in file.demux(streams) if packet.size and not packet.is_corrupt)


def _frame_index(file: InputContainer, stream: av.VideoStream, first_packet: av.Packet) -> FrameIndex:
    if first_packet.pts == first_packet.dts and not stream.codec_context.has_b_frames and stream.frames:
        length = file.size or 0
        entries = (entry for entry in stream.index_entries if entry.pos + entry.size <= length)
        rows = ((entry.timestamp, entry.size, entry.is_keyframe, entry.is_discard) for entry in entries)
    else:  # the index has only the order of decoding, so the packets must be read, though not decoded
        packets = (packet for part in ([first_packet], _whole_packets(file, [stream])) for packet in part)
        rows = ((packet.pts or 0, packet.size, packet.is_keyframe, packet.is_discard) for packet in packets)
    table = np.fromiter(rows, [("pts", "i8"), ("size", "i4"), ("is_key", "?"), ("is_trimmed", "?")])
    table = table[~table["is_trimmed"]]
    table = table[np.argsort(table["pts"], kind="stable")]
    if not len(table):
        raise UnreadableVideoError(CUT_OFF)
    seconds = (table["pts"] - table["pts"][0]) * float(stream.time_base or 0)
    if seconds[-1] > MAX_HOURS * 3600 or len(table) > MAX_FRAMES:
        raise UnreadableVideoError(TOO_LARGE)
    return FrameIndex(table["pts"], seconds, table["size"], table["is_key"])


def _clock(path: Path, metadata: dict[str, str], duration_s: float) -> datetime | None:
    """Phones know their zone. Other cameras write their own clock into `creation_time` and call it UTC."""
    created = _parsed(metadata.get("creation_time", ""))
    if created and "com.android.version" in metadata:  # Android stamps the end of the recording
        return created - timedelta(seconds=duration_s)
    named = _TIME_IN_NAME.search(path.stem)
    return (
        _parsed(metadata.get("com.apple.quicktime.creationdate", ""))
        or (_parsed("{}-{}-{}T{}:{}:{}".format(*named.groups())) if named else None)
        or (created.replace(tzinfo=None) if created else None)
    )


def _parsed(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if 1990 < moment.year < 2100 else None


def _telemetry(fixes: Iterator[Fix]) -> Telemetry:
    points, times = array("d"), array("d")
    for fix in fixes:
        if fix.utc is not None and (not times or fix.video_s > times[-2]):
            times.extend((fix.video_s, fix.utc))
        points.extend(fix[:3])
    return Telemetry(np.array(points).reshape(-1, 3), np.array(times).reshape(-1, 2))
