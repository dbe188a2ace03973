"""Extracting chosen frames from videos, as upright JPEGs, with as little decoding as the format allows."""

import io
import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import LifoQueue
from typing import NamedTuple

import av
from av.video.reformatter import VideoReformatter

from surfacevis.imagery.cameras.video import UnreadableVideoError, open_video

MAX_DECODERS = 8  # each holds up to 200 MB for 4K video
MAX_FRAMES_AT_ONCE = 50
JPEG_QUALITY = 90


class FrameAddress(NamedTuple):
    """Sorts in the order of decoding."""

    path: Path
    key_pts: int
    pts: int


class FrameExtractor:
    """Thread-safe. Frames after the same key frame are decoded in one pass, if given to `announce` together."""

    def __init__(self) -> None:
        self._decoders: LifoQueue[_Decoder] = LifoQueue()
        for _ in range(min(os.cpu_count() or 1, MAX_DECODERS)):
            self._decoders.put(_Decoder())
        self._passes: dict[FrameAddress, _Pass] = {}

    def announce(self, frames: Iterable[FrameAddress]) -> None:
        by_key = defaultdict(list)
        for frame in sorted(frames):
            by_key[frame.path, frame.key_pts].append(frame)
        self._passes = {}
        for group in by_key.values():
            for start in range(0, len(group), MAX_FRAMES_AT_ONCE):
                together = group[start : start + MAX_FRAMES_AT_ONCE]
                self._passes |= dict.fromkeys(together, _Pass(together))

    def jpeg(self, frame: FrameAddress, width: int | None) -> bytes:
        """At most `width` wide. Raises `UnreadableVideoError`."""
        shared = self._passes.pop(frame, None) or _Pass([frame])
        with shared.lock:
            if width not in shared.jpegs:
                with self._decoder() as decoder:
                    shared.jpegs[width] = dict(decoder.jpegs(shared.frames, width))
        if frame.pts not in shared.jpegs[width]:
            raise UnreadableVideoError("damaged frame")
        return shared.jpegs[width][frame.pts]

    @contextmanager
    def _decoder(self) -> Iterator["_Decoder"]:
        decoder = self._decoders.get()
        try:
            yield decoder
        finally:
            self._decoders.put(decoder)


class _Pass:
    def __init__(self, frames: list[FrameAddress]) -> None:
        self.frames = frames
        self.lock = threading.Lock()
        self.jpegs: dict[int | None, dict[int, bytes]] = {}


class _Decoder:
    """Keeps the last video open, since reading a long one's index costs more than a frame."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._opened = ExitStack()
        self._scaler = VideoReformatter()

    def jpegs(self, frames: list[FrameAddress], width: int | None) -> Iterator[tuple[int, bytes]]:
        """Leaves out frames that are damaged."""
        if frames[0].path != self._path:
            self._path = None
            self._opened.close()
            self._file, self._stream = self._opened.enter_context(open_video(frames[0].path))
            self._path = frames[0].path
        wanted = {frame.pts for frame in frames}
        with suppress(av.FFmpegError):
            for picture in self._decode(frames[0].key_pts, wanted):
                if picture.pts in wanted and not picture.is_corrupt:
                    yield picture.pts, self._jpeg(picture, width)

    def _decode(self, key_pts: int, wanted: set[int]) -> Iterator[av.VideoFrame]:
        self._file.seek(key_pts, stream=self._stream)
        decoder, remaining = self._stream.codec_context, set(wanted)
        last = max(wanted)
        for packet in self._file.demux(self._stream):
            if not packet.size or (packet.dts or 0) > last:
                break
            decoder.skip_frame = "DEFAULT" if packet.pts in remaining else "NONREF"
            yield from decoder.decode(packet)
            remaining -= {packet.pts}
            if not remaining:
                break
        yield from decoder.decode(None)

    def _jpeg(self, frame: av.VideoFrame, width: int | None) -> bytes:
        upright_width = frame.height if frame.rotation % 180 else frame.width
        scale = min(1, (width or upright_width) / upright_width)
        size = (max(1, round(frame.width * scale)), max(1, round(frame.height * scale)))
        picture = self._scaler.reformat(frame, *size, "rgb24", interpolation="AREA", threads=1).to_image()
        output = io.BytesIO()
        picture.rotate(frame.rotation, expand=True).save(output, "JPEG", quality=JPEG_QUALITY)
        return output.getvalue()
