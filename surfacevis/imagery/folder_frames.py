"""Describing video frames in the same way as photos, so that the same code gives both their ids and sequences."""

import math
from collections import defaultdict
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow.parquet as pq

from surfacevis.imagery.cameras.decoding import FrameAddress
from surfacevis.imagery.cameras.geotagging import Clip
from surfacevis.imagery.photo_ledger import PhotoLedger
from surfacevis.imagery.source import short_hash
from surfacevis.runner.workspace import Workspace

OVERLAP_S = 2  # dashcams repeat a second at the start of each file
SAME_CLOCK_S = 0.5
Facts = dict[str, Any]


def frame_facts(workspace: Workspace, clips: list[Clip]) -> dict[str, Facts]:
    """Each frame's metadata, keyed by a virtual file name: VIDEO/NAME-MILLISECONDS.jpg.

    Frames that were chosen under earlier settings are here too, so that their pictures are still found. Only those
    that were handed out for labelling keep their position, so that their labels stay on the map.
    """
    frames = {}
    cameras = _cameras([clip for clip in clips if clip.frames])
    for clip in clips:
        stem = PurePosixPath(clip.name).stem[:50]
        for frame in clip.frames or []:
            where = f"{clip.content} {frame.key_pts} {frame.pts}"
            frames[f"{clip.name}/{stem}-{round(frame.video_s * 1000):07}.jpg"] = _of_clip(clip) | {
                "pixels": f"{short_hash(where)} {where}",
                "source_seconds": frame.video_s,
                "lon": frame.lon,
                "lat": frame.lat,
                "captured_at": round(frame.track_s * 1000) if clip.is_dated else None,
                "compass_angle": None if math.isnan(frame.heading) else frame.heading,
                "camera": cameras[clip.name],
            }
    chosen, by_content = {frame["pixels"] for frame in frames.values()}, {clip.content: clip for clip in clips}
    handed_out = cache(partial(_handed_out_ids, workspace))
    for record in {record["id"]: record for record in PhotoLedger(workspace).photos("ids")}.values():
        _, *where = record["pixels"].split()
        if where and where[0] in by_content and record["pixels"] not in chosen:
            clip = by_content[where[0]]
            name = f"{clip.name}/{PurePosixPath(record['file']).name}"
            place = _recorded_place(record, clip, cameras) if record["id"] in handed_out() else {}
            frames.setdefault(name, _of_clip(clip) | {"pixels": record["pixels"]} | place)
    return frames


def _handed_out_ids(workspace: Workspace) -> set[str]:
    paths = (
        path for kind in ("handout", "import") for path in workspace.annotations.glob(f"*/ledger/*.{kind}.*.parquet")
    )
    return {photo for path in paths for photo in pq.read_table(path, columns=["image_id"])[0].to_pylist()}


def _recorded_place(record: Facts, clip: Clip, cameras: dict[str, str]) -> Facts:
    """Empty if the video's clock has been corrected since, as the recorded position is then wrong."""
    if not clip.frames:
        return {}
    video_s = int(PurePosixPath(record["file"]).stem.rpartition("-")[2]) / 1000
    near = min(clip.frames, key=lambda frame: abs(frame.video_s - video_s))
    track_s = near.track_s + video_s - near.video_s
    if clip.is_dated and abs((record.get("captured_at") or 0) / 1000 - track_s) > SAME_CLOCK_S:
        return {}
    place = {name: record.get(name) for name in ("lon", "lat", "captured_at")}
    return place | {"source_seconds": video_s, "camera": cameras[clip.name]}


def frame_address(folder: Path, frame: Facts) -> FrameAddress:
    *_, key_pts, pts = frame["pixels"].split()
    return FrameAddress(folder / frame["video"], int(key_pts), int(pts))


def _of_clip(clip: Clip) -> Facts:
    return {"video": clip.name, "state": clip.state, "is_pano": clip.is_pano}


def _cameras(clips: list[Clip]) -> dict[str, str]:
    """Videos in one folder that follow one another count as one camera's. Those that ran at the same time do not."""
    cameras = {clip.name: clip.name for clip in clips if not clip.is_dated}
    ends: dict[str, list[float]] = defaultdict(list)
    spans = [
        (clip.frames[0].track_s - clip.frames[0].video_s, clip.name, clip.frames[-1].track_s)
        for clip in clips
        if clip.frames and clip.is_dated
    ]
    for start, name, end in sorted(spans):
        busy_until = ends[name.rpartition("/")[0]]
        number = next((n for n, until in enumerate(busy_until) if until <= start + OVERLAP_S), len(busy_until))
        busy_until[number : number + 1] = [end]
        cameras[name] = f"video {number}"
    return cameras
