"""Potholes in a photo, a folder, a video file or a camera's stream."""

import glob
import itertools
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from surfacevis.errors import SurfacevisError, UserError
from surfacevis.outputs import is_output, remove_output, replacing, write_output
from surfacevis.progress import log, track
from surfacevis.tabular import write_table
from surfacevis.text import count
from surfacevis.vision import pictures, plots
from surfacevis.vision.batch import Outcome, guard_inputs
from surfacevis.vision.potholes.detection import Detection
from surfacevis.vision.potholes.model import detect, load
from surfacevis.vision.segmentation.pairs import by_stem

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".mts")
CAMERA_FRAMES = 1800
_ANSWERS = ("pothole", "potholes", "crack")

Find = Callable[[np.ndarray], Detection]


def predict(
    model: Path,
    source: Path | str,
    output: Path,
    *,
    min_score: float = 0.5,
    frames: int | None = None,
    guess: bool = False,
    device: str = "auto",
) -> Outcome:
    """Write potholes.csv, boxes.csv, a mask STEM.png for each photo, and under drawn/ those that show a pothole.

    The source may also be a video file or 'camera:N'. Then the masks are those of the frames that show a pothole,
    and drawn/ holds the video with boxes. `frames` limits its length, and Ctrl-C ends a camera's.

    A photo of a road unlike those in training gets its scores, but no answer, boxes or mask, unless `guess` is set.
    """
    trained, results = load(model, device), _Results(output)

    def find(photo: np.ndarray) -> Detection:
        found = detect(trained, photo, min_score)
        if guess or found.is_familiar:
            return replace(found, is_familiar=True)
        return replace(found, boxes=found.boxes[:0], box_scores=found.box_scores[:0])

    if camera := re.fullmatch(r"camera(?::(\d{1,3}))?|/dev/video(\d{1,3})", str(source)):
        capture, name = cv2.VideoCapture(int(camera[1] or camera[2] or 0)), time.strftime("camera-%Y%m%d-%H%M%S")
        _video(find, _Stream(capture, source, name, frames or CAMERA_FRAMES, is_live=True), results)
    elif not (source := Path(source)).exists():
        raise UserError(f"{source} does not exist. Give a photo, a folder, a video file, or camera:0.")
    elif source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES:
        guard_inputs(source, output / "drawn")
        stream = _Stream(cv2.VideoCapture(str(source.resolve())), source, source.stem, frames, is_live=False)
        _video(find, stream, results)
    else:
        guard_inputs(source, output, output / "drawn")
        _photos(find, source, results)
    return results.finish()


def draw_boxes(
    picture: np.ndarray, boxes: np.ndarray, colour: tuple[int, int, int], scores: np.ndarray | None = None
) -> np.ndarray:
    picture, thickness = picture.copy(), max(2, picture.shape[1] // 500)
    for index, (left, top, right, bottom) in enumerate(boxes.tolist()):
        cv2.rectangle(picture, (left, top), (right, bottom), colour, thickness)
        if scores is not None:
            place = (left, max(top - 2 * thickness, 7 * thickness))
            cv2.putText(picture, f"{scores[index]:.2f}", place, cv2.FONT_HERSHEY_SIMPLEX, thickness / 4, colour)
    return picture


class _Results:
    def __init__(self, output: Path) -> None:
        self.outcome, self.output = Outcome(output), output
        self.photos: list[dict[str, object]] = []
        self.boxes: list[tuple[object, ...]] = []

    def add(self, name: str, found: Detection, **more: float) -> None:
        row: dict[str, object] = {
            "pothole": len(found.boxes) > 0,
            "pothole_score": round(found.score, 6),
            "potholes": len(found.boxes),
        }
        if found.crack_score is not None:
            more |= {"crack": found.crack_score >= 0.5, "crack_score": round(found.crack_score, 6)}
        row = {"image_id": name, **row, **more}
        self.photos.append(row if found.is_familiar else row | {key: None for key in _ANSWERS if key in row})
        self.boxes += [(name, *box, round(score, 6)) for box, score in zip(found.boxes, found.box_scores, strict=True)]
        self.outcome.done += 1

    def write_mask(self, name: str, found: Detection) -> None:
        write_output(self.output / f"{name}.png", cv2.imencode(".png", found.mask.view(np.uint8) * 255)[1].tobytes())

    def remove_masks(self, video: str) -> None:
        """Those that an earlier run wrote for this video's frames."""
        for path in list(self.output.glob(f"{glob.escape(video)}_{'[0-9]' * 6}.png")):
            if is_output(path):
                remove_output(path)

    def finish(self) -> Outcome:
        self.outcome.require_any()
        boxes = pd.DataFrame(self.boxes, columns=["image_id", "x0", "y0", "x1", "y1", "score"])
        write_table(boxes, self.output / "boxes.csv")
        photos = pd.DataFrame(self.photos).astype({"potholes": "Int64"})
        write_table(photos, self.output / "potholes.csv")
        if unanswered := int(photos["pothole"].isna().sum()):
            log.warning(
                "No answer for %s of %s: the road looks unlike those that the model was trained on. Train it again "
                "with --sound-roads and photos of your own undamaged streets, or give --guess to answer anyway.",
                *(f"{unanswered:,}", count(len(photos), "photo")),
            )
        return self.outcome


def _photos(find: Find, source: Path, results: _Results) -> None:
    paths = by_stem(pictures.list_pictures(source), results.outcome.skipped)
    photos = pictures.read_each(paths, pictures.read_rgb, results.outcome.skipped)
    for path, photo in track(photos, "Predicting", len(paths)):
        found, drawn = find(photo), results.output / "drawn" / f"{path.stem}.jpg"
        results.add(path.stem, found)
        if found.is_familiar:
            results.write_mask(path.stem, found)
        else:
            remove_output(results.output / f"{path.stem}.png")
        if len(found.boxes):
            pictures.write_picture(drawn, draw_boxes(photo, found.boxes, plots.RED, found.box_scores))
        else:
            remove_output(drawn)  # from an earlier model


@dataclass(frozen=True)
class _Stream:
    capture: cv2.VideoCapture
    source: Path | str
    name: str
    limit: int | None
    is_live: bool

    def frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Each BGR frame with its time in seconds: phones vary their rate, and a camera drops what is not read."""
        started = time.monotonic()
        for _ in itertools.islice(itertools.count(), self.limit):
            has_frame, frame = self.capture.read()
            if not has_frame:
                return
            yield time.monotonic() - started if self.is_live else self.capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, frame


def _video(find: Find, stream: _Stream, results: _Results) -> None:
    frames = stream.frames()
    first = next(frames, None)
    if first is None:
        raise UserError(f"Cannot get a frame from {stream.source}. Is it a whole video, or a camera that is free?")
    rate, total = stream.capture.get(cv2.CAP_PROP_FPS), int(stream.capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate, total, size = rate if 0 < rate <= 1000 else 30.0, min(total, stream.limit or total), first[1].shape[1::-1]
    with ExitStack() as stack:
        partial = stack.enter_context(replacing(results.output / "drawn" / f"{stream.name}.mp4"))
        video = cv2.VideoWriter(str(partial.resolve()), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        stack.callback(video.release)
        if not video.isOpened():
            raise SurfacevisError(f"Cannot write a video of {size[0]} × {size[1]} to {partial.parent}.")
        results.remove_masks(stream.name)
        writer = stack.enter_context(ThreadPoolExecutor(1))
        if stream.is_live:  # what a camera saw cannot be read again
            stack.enter_context(suppress(KeyboardInterrupt))

        def write(name: str, frame: np.ndarray, found: Detection) -> None:
            if len(found.boxes):
                results.write_mask(name, found)
                frame = draw_boxes(frame, found.boxes, plots.RED[::-1], found.box_scores)
            video.write(frame)

        writing: Future[None] = writer.submit(lambda: None)
        shown = track(itertools.chain([first], frames), "Frames", max(total, 0) or stream.limit)
        for number, (seconds, frame) in enumerate(shown):
            name = f"{stream.name}_{number:06d}"
            found = find(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
            writing.result()  # one frame is encoded while the next is in the network
            results.add(name, found, seconds=round(seconds, 3))
            writing = writer.submit(write, name, frame, found)
        writing.result()
    if not stream.is_live and results.outcome.done < 0.98 * total:
        log.warning("%s ended after %d of its %d frames. Is it damaged?", stream.source, results.outcome.done, total)
