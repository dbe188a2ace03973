"""Frames from generated video, beside `mapillary_tools sample_video`, both every 10 m; and a folder that grows by one.

The peer pins its own libraries: install it in an environment of its own, and put it and ffmpeg on the PATH.
It writes frames at full size. We are timed at the default 1,024 pixels, and the note gives full size too.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from scripts.benchmarks.harness import SURFACEVIS, Row, is_quick, stopwatch, timed, timed_command
from surfacevis.imagery.cameras.video import read_video
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import open_source
from tests.imagery import recordings
from tests.imagery.world import make_workspace, read_images, save_photo

FPS = 30
# Name, size, codec, constant rate factor, seconds at the small size, metres a second. There is a key frame each second.
# The rate factors make a key frame some 7 times the size of the others, as in real GoPro clips.
CASES = [
    ("1080p H.264, key frames 10 m apart", (1920, 1080), "libx264", 15, 30, 10),
    ("4K HEVC, key frames 10 m apart", (3840, 2160), "libx265", 14, 10, 10),
    ("1080p H.264, key frames 25 m apart", (1920, 1080), "libx264", 15, 12, 25),
    ("4K HEVC, key frames 25 m apart", (3840, 2160), "libx265", 14, 5, 25),
]
FOLDER = {"source": "folder", "path": "own", "focus_bottom": 1}  # no looking for a bonnet, which is not sampling


def _pictures(size: tuple[int, int]) -> Iterator[av.VideoFrame]:
    """A second of driving towards coarse and fine texture, with a sensor's noise."""
    random, (width, height) = np.random.default_rng(0), size
    layers = (random.integers(0, 80, (height // grain, width // grain, 3), np.uint8) for grain in (120, 24, 8))
    scene = Image.fromarray(sum(np.array(Image.fromarray(layer).resize((width // 2, height // 2))) for layer in layers))
    for number in range(FPS):
        x, y = width * number / 400, height * number / 400
        view = scene.resize(size, Image.Resampling.BILINEAR, (x, y, width / 2 - x, height / 2 - y))
        yield av.VideoFrame.from_ndarray(np.array(view) + random.integers(0, 6, (height, width, 1), np.uint8), "rgb24")


def _key_frames_share(path: Path) -> float:
    """Of the bytes. Decoding time follows the bytes, so this bounds what skipping the other frames can save."""
    frames = read_video(path).frames
    return frames.sizes[frames.is_key].sum() / frames.sizes.sum()


def _drive(second: Path, root: Path, seconds: int, speed: float) -> Path:
    (root / "own").mkdir(parents=True)
    points = recordings.route([speed / 10] * seconds * 10)
    points[:, 0] = recordings.START + np.arange(len(points)) / 10
    packets = [recordings.gps5_packet(points[start : start + 10]) for start in range(0, seconds * 10, 10)]
    return recordings.loop_video(second, root / "own/drive.mp4", seconds, packets)


def ours(root: Path, size: str) -> int:
    shutil.rmtree(root / "data", ignore_errors=True)
    workspace = make_workspace(root, FOLDER)
    open_source(workspace)  # for its imports
    with stopwatch():
        downloads = PhotoStore(workspace).download(read_images(workspace)["image_id"], size)
    assert downloads["reason"].isna().all()
    return len(downloads)


def _beside_the_peer(folder: Path, scale: int) -> Iterator[Row]:
    peer = shutil.which("mapillary_tools") or sys.exit("This benchmark needs mapillary_tools and ffmpeg on the PATH.")
    for number, (name, size, codec, quality, seconds, speed) in enumerate(CASES[:1] if is_quick() else CASES):
        second, root = folder / f"{codec}.mp4", folder / str(number)
        if not second.exists():
            options = {"crf": str(quality), "preset": "superfast"}
            recordings.save_video(second, _pictures(size), fps=FPS, key_every=FPS, codec=codec, options=options)
        video = _drive(second, root, seconds * scale, speed)
        timing, full_size = timed(ours, root, "1024"), timed(ours, root, "original")
        theirs = timed_command(peer, "sample_video", video, root / "peer", "--video_sample_distance", 10)
        their_count = len(list((root / "peer").rglob("*.jpg")))
        assert 0.8 < timing.result / their_count < 1.35, (timing.result, their_count)
        note = (
            f"{timing.result} frames, the peer {their_count}; at full size {theirs.seconds / full_size.seconds:.1f}× "
            f"(by CPU time {theirs.cpu_seconds / full_size.cpu_seconds:.1f}×)"
        )
        length = f"{seconds * scale} s, {video.stat().st_size * 8e-6 / seconds / scale:.0f} Mbit/s"
        length += f", {_key_frames_share(second):.0%} of it in key frames"
        yield Row(name, length, timing, None, {"mapillary_tools": theirs}, note)


def _long_video(folder: Path, scale: int) -> Row:
    second = recordings.save_video(
        folder / "small.mp4", recordings.numbered_pictures(FPS), fps=FPS, key_every=FPS, options={"bf": "0"}
    )
    _drive(second, folder / "long", 360 * scale, 10)
    timing = timed(ours, folder / "long", "1024")
    return Row("A long, small video", f"{6 * scale} min", timing, note=f"{timing.result:,} frames")


def _one_more_photo(folder: Path, scale: int) -> Iterator[Row]:
    """A town of parallel streets, with 200 photos in each."""
    count, root = 2000 * scale, folder / "growing"

    def add(number: int) -> None:
        clock = {Base.DateTimeOriginal: f"{recordings.utc(recordings.START + 2 * number):%Y:%m:%d %H:%M:%S}"}
        lon, lat = 8 + number // 200 * 5e-4, 50 + number % 200 * 1e-4
        save_photo(root / f"own/{number // 1000}/{number}.jpg", lon, lat, seed=number, camera=clock)

    for number in range(count):
        add(number)
    streets = range(1, count // 200 + 2)
    nodes = [
        f"<node id='{2 * n + end}' lon='{8 + (n - 1) * 5e-4:.4f}' lat='{50 + end / 50}'/>"
        for n in streets
        for end in (0, 1)
    ]
    tags = "<tag k='highway' v='residential'/><tag k='surface' v='asphalt'/><tag k='smoothness' v='good'/>"
    ways = [f"<way id='{n}'><nd ref='{2 * n}'/><nd ref='{2 * n + 1}'/>{tags}</way>" for n in streets]
    (root / "town.osm").write_text(f"<osm version='0.6'>{''.join(nodes + ways)}</osm>")
    timed_command(*SURFACEVIS, "-C", root, "init", root / "town.osm", "--photos", root / "own")
    run = [*SURFACEVIS, "-C", root, "run", "--version", "city"]
    for work, until in (("One photo added, to step 2", ["--until", 2]), ("One photo added, the whole run", [])):
        timed_command(*run)
        add(count)
        count += 1
        timing = timed_command(*run, *until)
        assert f"{count:,}" in timing.result, timing.result
        note = f"{timing.cpu_seconds:.2f} s of CPU time"
        yield Row(work, f"{2000 * scale:,} photos", command=timing, note=note)


def rows(folder: Path, scale: int) -> Iterator[Row]:
    if is_quick() and scale == 10:
        return
    yield from _beside_the_peer(folder, scale)
    yield _long_video(folder, scale)
    yield from _one_more_photo(folder, scale)
