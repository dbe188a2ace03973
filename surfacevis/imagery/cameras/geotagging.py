"""Geotagging: finding positions for a folder's videos, and for photos that have a time but no position."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from surfacevis.config.imagery import Imagery
from surfacevis.errors import UserError
from surfacevis.imagery.cameras.cache import Cache
from surfacevis.imagery.cameras.clocks import HOUR, ClockError, clock_seconds, find_clock_offset, offset_text
from surfacevis.imagery.cameras.logs import GpsLog, joined_tracks, nearest_logs
from surfacevis.imagery.cameras.spacing import Frame, choose_frames
from surfacevis.imagery.cameras.track import Track, unbroken_tracks
from surfacevis.imagery.cameras.track_files import read_points
from surfacevis.imagery.cameras.video import UnreadableVideoError, read_video
from surfacevis.progress import track as progress
from surfacevis.text import count

NEW_OUTING_AFTER_S = 6 * HOUR
SAME_LENGTH_S = 3
CONTEXT_S = 30  # of track on either side of a video, for the heading and speed at its ends

NO_POSITION = "video with no GPS fix"
NO_CLOCK = "video with no GPS fix and no start time"
NO_TIME = "no position and no time"
CLOCK_UNMATCHED = "camera's clock not matched to a track"
OFF_TRACK = "taken outside the track's time or in a gap"
STANDING = "video in which the camera does not move"

_GOPRO_CHAPTER = re.compile(r"(?:GOPR|G[PHXS](\d\d))(\d{4})", re.IGNORECASE)
Facts = dict[str, Any]
FileState = tuple[str, int, int]


@dataclass
class Clip:
    """A video file, and the frames taken from it."""

    name: str
    state: list[int]
    """The file's size and modification time."""
    content: str
    duration_s: float
    clock: datetime | None
    is_pano: bool
    frames: list[Frame] | None
    """None until it has positions."""
    is_dated: bool = True
    """Whether the frames' `track_s` are Unix seconds."""


@dataclass
class Geotagger:
    """Geotags the files of one scan. `left_out` collects the failures by reason, and `notes` explain them."""

    folder: Path
    track_files: list[FileState]
    settings: Imagery
    cache: Cache
    left_out: dict[str, list[str]]
    notes: list[str] = field(default_factory=list)

    def clips(self, videos: list[FileState]) -> list[Clip]:
        """The videos that can be read."""
        clips = [clip for state in progress(videos, "Reading videos") if (clip := self._read(state))]
        _date_chapters(clips)
        unplaced = [clip for clip in clips if clip.frames is None]
        for clip, start, tracks in progress(self._starts(unplaced), "Choosing frames", len(unplaced)):
            self._sample_along(clip, start, tracks)
        self._leave_out(STANDING, [clip.name for clip in clips if clip.frames == []])
        return clips

    def photos(self, photos: dict[str, Facts]) -> dict[str, Facts]:
        """For each photo without a position: its position, time and heading, or why it is `unplaced`."""
        without_position = {
            name: photo for name, photo in photos.items() if "lon" not in photo and "problem" not in photo
        }
        if not without_position or not self._logs:
            return {}
        timed = {name: photo for name, photo in without_position.items() if "time" in photo}
        times = {name: datetime.fromisoformat(photo["time"]) for name, photo in timed.items()}
        placed: dict[str, Facts] = {name: {"unplaced": NO_TIME} for name in without_position}
        for names in self._outings(times, {name: photo["camera"] for name, photo in timed.items()}):
            readings = np.array([clock_seconds(times[name]) for name in names])
            offset_s, tracks = self._match_clock(names, readings, times[names[0]])
            placed |= {name: {"unplaced": OFF_TRACK if tracks else CLOCK_UNMATCHED} for name in names}
            moments = readings - offset_s
            for track in tracks:
                numbers = np.flatnonzero(track.covers(moments))
                columns = (moments[numbers], *track.positions(moments[numbers]), track.headings(moments[numbers]))
                for number, moment, lon, lat, heading in zip(numbers, *(c.tolist() for c in columns), strict=True):
                    heading = timed[names[number]].get("compass_angle", heading)
                    placed[names[number]] = {"lon": lon, "lat": lat, "time": iso(moment), "compass_angle": heading}
        return placed

    def _leave_out(self, reason: str, names: list[str]) -> None:
        if names:
            self.left_out.setdefault(reason, []).extend(names)

    def _read(self, state: FileState) -> Clip | None:
        name, every_m = state[0], self.settings.every_m
        try:
            facts = self.cache.get(["video", *state, every_m], partial(_video_facts, self.folder / name, every_m))
        except UnreadableVideoError as problem:
            self._leave_out(str(problem), [name])
            return None
        self.notes += [f"{name} {note}" for note in facts["notes"]]
        clock = datetime.fromisoformat(facts["clock"]) if facts["clock"] else None
        frames = None if facts["frames"] is None else [Frame(*row) for row in facts["frames"]]
        content, duration_s = facts["content"], facts["duration_s"]
        return Clip(name, [*state[1:]], content, duration_s, clock, facts["is_pano"], frames, facts["is_dated"])

    @cached_property
    def _logs(self) -> list[GpsLog]:
        logs = []
        for state in progress(self.track_files, "Reading tracks"):
            try:
                points = self.cache.get(["track", *state], partial(read_points, self.folder / state[0]))
            except UserError as error:
                self.notes.append(f"Not used: {error}")
                continue
            tracks = unbroken_tracks(points)
            if unused := len({point[0] for point in points}) - sum(len(track.seconds) for track in tracks):
                self.notes.append(
                    f"{state[0]}: ignored {unused:,} of {count(len(points), 'point')} as GPS jumps or isolated points."
                )
            if tracks:
                logs.append(GpsLog(state[0], tracks))
        return logs

    def _starts(self, clips: list[Clip]) -> Iterator[tuple[Clip, float, list[Track]]]:
        """Each clip's start on the tracks' clock, and its tracks."""
        if not clips or not self._logs:
            self._leave_out(NO_POSITION, [clip.name for clip in clips])
            return
        logs_by_stem = {_stem(log.name): log for log in self._logs}
        by_name, clocks = {clip.name: clip for clip in clips}, {}
        for clip in clips:
            log = logs_by_stem.get(_stem(clip.name))
            if log and abs(log.end - log.start - clip.duration_s) <= SAME_LENGTH_S:
                yield clip, self._start_of_companion_log(clip, log), log.tracks
            elif log and clip.clock:
                offset_s, tracks = self._match_clock([clip.name], _readings(clip, clip.clock), clip.clock, [log])
                yield clip, clock_seconds(clip.clock) - offset_s, tracks
            elif clip.clock:
                clocks[clip.name] = clip.clock
            else:
                self._leave_out(NO_CLOCK, [clip.name])
        for names in self._outings(clocks, dict.fromkeys(clocks, "")):
            readings = np.concatenate([_readings(by_name[name], clocks[name]) for name in names])
            offset_s, tracks = self._match_clock(names, readings, clocks[names[0]])
            yield from ((by_name[name], clock_seconds(clocks[name]) - offset_s, tracks) for name in names)

    def _outings(self, clocks: dict[str, datetime], cameras: dict[str, str]) -> Iterator[list[str]]:
        """Files that share a clock: one camera's, in one folder, with no long pause. Each list is in order of time."""
        by_camera = defaultdict(list)
        for name, clock in clocks.items():
            camera = name.rpartition("/")[0], cameras[name], clock.utcoffset(), self.settings.clock_offset_for(name)
            by_camera[camera].append((clock_seconds(clock), name))
        for files in by_camera.values():
            seconds, names = zip(*sorted(files), strict=True)
            cuts = np.flatnonzero(np.diff(seconds) > NEW_OUTING_AFTER_S) + 1
            yield from (part.tolist() for part in np.split(np.array(names, object), cuts))

    def _start_of_companion_log(self, clip: Clip, log: GpsLog) -> float:
        """A log with the video's name and duration started with it. The camera's clock only refines that start."""
        if not clip.clock:
            return log.start
        late_s = clock_seconds(clip.clock) - (self.settings.clock_offset_for(clip.name) or 0) - log.start
        late_s -= round(late_s / 900) * 900  # time zones are whole quarters of an hour
        return log.start + late_s * (abs(late_s) <= SAME_LENGTH_S)

    def _match_clock(
        self, names: list[str], readings: np.ndarray, clock: datetime, logs: list[GpsLog] | None = None
    ) -> tuple[float, list[Track]]:
        """The camera's clock offset, and the tracks for these files. On failure: no tracks, and a note for the user."""
        files = names[0] + (f" and {len(names) - 1:,} more" if len(names) > 1 else "")
        first, last = readings.min(), readings.max()
        logs = logs or nearest_logs(self._logs, names[0], first, last)
        zone = clock.utcoffset()
        try:
            tracks = [track for log in logs for track in log.tracks]
            zone_s = None if zone is None else zone.total_seconds()
            setting_s = self.settings.clock_offset_for(names[0])
            is_for_all = not isinstance(self.settings.clock_offset_s, dict)
            matched = find_clock_offset(readings, zone_s, tracks, setting_s, is_for_all=is_for_all)
            tracks = joined_tracks(logs, first - matched.offset_s - CONTEXT_S, last - matched.offset_s + CONTEXT_S)
        except ClockError as error:
            self.notes.insert(0, f"{files}: {error}")
            return 0, []
        if matched.is_inferred:
            self.notes.append(f"{files}: the camera's clock fits the track as {offset_text(matched.offset_s)}.")
        return matched.offset_s, tracks

    def _sample_along(self, clip: Clip, start: float, tracks: list[Track]) -> None:
        end, every_m = start + clip.duration_s, self.settings.every_m
        during = [
            track.between(start - CONTEXT_S, end + CONTEXT_S)
            for track in _extended_at_ends(tracks)
            if track.seconds[0] <= end and start <= track.seconds[-1]
        ]
        if not during:
            self._leave_out(OFF_TRACK if tracks else CLOCK_UNMATCHED, [clip.name])
            return

        def choose() -> list[Frame]:
            index = read_video(self.folder / clip.name).frames
            return choose_frames(index, start + index.seconds, during, every_m)

        points = hashlib.sha256(b"".join(np.c_[t.seconds, t.lon, t.lat].tobytes() for t in during)).hexdigest()
        try:
            rows = self.cache.get(["frames", clip.content, clip.duration_s, start, every_m, points], choose)
        except UnreadableVideoError as problem:
            self._leave_out(str(problem), [clip.name])
            return
        clip.frames = [Frame(*row) for row in rows]
        self.notes += [f"{clip.name} {note}" for note in _gap_notes(during, start, end)]


def iso(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s, UTC).isoformat()


def _video_facts(path: Path, every_m: float) -> Facts:
    """The fields of a `Clip`, as JSON values. If the video has its own GPS, its frames are chosen here too."""
    video = read_video(path)
    index, telemetry = video.frames, video.telemetry
    has_gps_time = len(telemetry.times) > 0
    start = 0.0
    if video.clock and len(telemetry.points) and not has_gps_time:
        start = video.clock.replace(tzinfo=video.clock.tzinfo or UTC).timestamp()
    to_track_s = telemetry.utc if has_gps_time else lambda video_s: start + video_s
    tracks = _extended_at_ends(unbroken_tracks(np.c_[to_track_s(telemetry.points[:, 0]), telemetry.points[:, 1:]]))
    track_s = to_track_s(index.seconds)
    notes = _gap_notes(tracks, track_s[0], track_s[-1]) if tracks else []
    if video.is_cut_short:
        notes.append(f"is cut off after {index.duration_s:,.0f} s; that much of it is used.")
    return {
        "content": video.content,
        "duration_s": index.duration_s,
        "clock": video.clock.isoformat() if video.clock else None,
        "is_pano": video.is_pano,
        "frames": choose_frames(index, track_s, tracks, every_m) if tracks else None,
        "is_dated": has_gps_time or bool(start) or not tracks,
        "notes": notes,
    }


def _extended_at_ends(tracks: list[Track]) -> list[Track]:
    return [track.extended(start=track is tracks[0], end=track is tracks[-1]) for track in tracks]


def _gap_notes(tracks: list[Track], start: float, end: float) -> list[str]:
    missing_s = end - start - sum(np.ptp(np.clip(track.seconds[[0, -1]], start, end)) for track in tracks)
    return [f"has no position for {missing_s:,.0f} of its {end - start:,.0f} s."] if missing_s >= 2 else []


def _stem(name: str) -> str:
    return name.rpartition(".")[0].casefold()


def _readings(clip: Clip, clock: datetime) -> np.ndarray:
    return clock_seconds(clock) + np.arange(0, clip.duration_s + 0.001)


def _date_chapters(clips: list[Clip]) -> None:
    """Many GoPros give all chapters of a recording the time at which the first began."""
    recordings: dict[tuple, dict[int, Clip]] = defaultdict(dict)
    for clip in clips:
        path = PurePosixPath(clip.name)
        if chapter := _GOPRO_CHAPTER.fullmatch(path.stem):
            number = int(chapter[1] or 0) + (path.stem[1] in "OoPp")  # GOPR0001 comes before GP010001
            recordings[path.parent, chapter[2]][number] = clip
    for chapters in recordings.values():
        written = {number: clip.clock for number, clip in chapters.items()}
        for number in sorted(chapters):
            if any(written[earlier] == written[number] for earlier in chapters if earlier < number):
                before = chapters.get(number - 1)
                chapters[number].clock = (
                    before.clock + timedelta(seconds=before.duration_s) if before and before.clock else None
                )
