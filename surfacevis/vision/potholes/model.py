"""Training, loading and using a pothole model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surfacevis.errors import UserError
from surfacevis.progress import track
from surfacevis.vision import modelfile, pictures, trainer
from surfacevis.vision.potholes import training
from surfacevis.vision.potholes.detection import Detection, from_logits
from surfacevis.vision.potholes.detector import Detector
from surfacevis.vision.potholes.network import SIZES
from surfacevis.vision.segmentation.model import Segmenter
from surfacevis.vision.segmentation.pairs import Pair, check_memory
from surfacevis.vision.segmentation.runs import train_with

Model = Detector | Segmenter  # the second is the U-Net in model files of formats 1 and 2

_TRAINING_SIDE = 768  # photos are held at this long side, which is more than the network sees


def shrink(picture: np.ndarray, long_side: int | None = _TRAINING_SIDE) -> np.ndarray:
    """A photo with no side longer than this. It is never enlarged."""
    factor = long_side / max(picture.shape[:2]) if long_side else 1
    if factor >= 1:
        return picture
    size = [max(1, round(side * factor)) for side in picture.shape[1::-1]]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def load(path: Path, device: str = "auto") -> Model:
    file = modelfile.load(path, "potholes")
    return Detector.from_file(file, device) if "patches" in file.settings else Segmenter.load(path, "potholes", device)


def detect(model: Model, picture: np.ndarray, min_score: float = 0.5) -> Detection:
    """The potholes in an RGB photo of any size, in its own pixels."""
    if isinstance(model, Detector):
        return model.detect(picture, min_score)
    logits = model.logits(shrink(picture, model.settings.long_side))
    return from_logits(logits, picture.shape[:2], min_score, **model.fitted)


def train(images: Path, masks: Path, output: Path, **options: Any) -> Detector:
    """Train, calibrate the scores on the validation photos, and save. The options are those of the command."""
    return train_with(_fit, images, masks, output, prepare=shrink, **options)


def _fit(
    pairs: Sequence[Pair],
    validation: Sequence[Pair] | None,
    *,
    output: Path,
    size: str = "full",
    cracks: Sequence[int] = (),
    sound_roads: Path | None = None,
    cache: Path | None = None,
    device: str = "auto",
    **changes: Any,
) -> Detector:
    return training.fit(
        pairs,
        validation,
        replace(SIZES[size], crack_values=tuple(cracks), **changes),
        sound_roads=read_sound_roads(sound_roads, [*pairs, *(validation or [])]) if sound_roads else [],
        cache=cache or output.with_name(f"{output.name}.features"),
        keep_cache=cache is not None,
        checkpoint=trainer.checkpoint_for(output),
        device=device,
    )


def read_sound_roads(folder: Path, labelled: Sequence[Pair] = ()) -> list[Pair]:
    """The photos in a folder and its subfolders, each with an empty mask."""
    paths, skipped = pictures.list_pictures(folder, recursive=True), list[str]()
    with_pothole = {trainer.fingerprint(pair.picture) for pair in labelled if pair.mask.any()}
    pairs, size = [], sum(pair.nbytes for pair in labelled)
    photos = pictures.read_each(paths, lambda path: shrink(pictures.read_rgb(path)), skipped)
    for path, photo in track(photos, "Reading", len(paths)):
        if trainer.fingerprint(photo) in with_pothole:
            raise UserError(f"{path} has a pothole in the masks. Give --sound-roads only photos without damage.")
        pairs.append(Pair(path.stem, photo, np.zeros(photo.shape[:2], bool)))
        size += pairs[-1].nbytes
        check_memory(size, folder)
    if not pairs:
        raise UserError(f"No photo in {folder} can be read. The first problem: {skipped[0]}")
    return pairs
