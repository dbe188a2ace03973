"""Training the head on crops of the photos' features."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from surfacevis.errors import UserError
from surfacevis.progress import log
from surfacevis.vision import backbones, losses, trainer
from surfacevis.vision import device as devices
from surfacevis.vision.potholes import boxes, features
from surfacevis.vision.potholes.detection import calibrate, from_logits
from surfacevis.vision.potholes.detector import Detector, Reading
from surfacevis.vision.potholes.network import Network, Settings
from surfacevis.vision.potholes.pasting import cracks_in, with_damage
from surfacevis.vision.segmentation.model import split_for_training
from surfacevis.vision.segmentation.pairs import Pair, hold_out

_CROP = 10  # patches along a side
_CROPS_PER_PHOTO = 4  # in an epoch
_MIN_STEPS = 50  # so that a handful of photos still trains
_TARGET_ZOOM = 4  # pixels of the target along a patch
# What crops are taken of. Potholes are under 1% of pixels, and cracks are what is most often taken for them.
_SUBJECT_SHARES = {
    "pothole": 0.4,
    "crack": 0.2,
    "road": 0.15,
    "anything": 0.15,
    "sound anything": 0.1,
    "pasted pothole": 0.07,
    "pasted crack": 0.04,
    "pasted anything": 0.02,
}
_PEAK_WEIGHT, _CRACK_WEIGHT = 0.2, 0.5
_MAX_CRACK_COVER = 0.3  # of all pixels. In the public set, cracks cover 1%
_MAX_PASTED = 100
_FALSE_CRACKS = 0.03  # the share of sound validation photos that may be called cracked
_MAX_KNOWN_ROADS = 3000
_MIN_PHOTOS_FOR_FAMILIARITY = 20
_FAMILIARITY_MARGIN = 1.2  # other roads of the same kind lie a little further off than the validation photos


@dataclass(frozen=True)
class _Example:
    features: Path
    mask: np.ndarray
    target: np.ndarray  # potholes and cracks, in 0–255, at `_TARGET_ZOOM`
    spots: dict[str, np.ndarray]  # for each subject, the (row, column) of the patches that show it


def fit(
    pairs: Sequence[Pair],
    validation: Sequence[Pair] | None,
    settings: Settings,
    *,
    cache: Path,
    sound_roads: Sequence[Pair] = (),
    keep_cache: bool = True,
    checkpoint: Path | None = None,
    device: str = "auto",
) -> Detector:
    """Train, then calibrate on the validation photos. If those are None, some of `pairs` are held out."""
    pairs, validation = split_for_training(pairs, validation, settings.val_share)
    _check_cracks(pairs, settings)
    sound_training, sound_validation = hold_out(sound_roads, settings.val_share)
    chosen, backbone = devices.choose(device), backbones.fetch(settings.backbone)
    settings = replace(settings, backbone=backbone.architecture)
    torch.manual_seed(settings.seed)
    network = Network(backbone, settings)
    network.place(chosen)

    hosts = sound_training[:: max(1, math.ceil(len(sound_training) / _MAX_PASTED))]
    pasted = with_damage(hosts, pairs, settings.crack_values, np.random.default_rng(settings.seed))
    count, held = len(pairs) + len(sound_training), [*validation, *sound_validation]
    log.info("Training on %d photos and validating on %d, on %s.", count, len(held), chosen)
    groups = [("", held), ("", pairs), ("sound ", sound_training), ("pasted ", pasted)]
    photos = [(origin, pair) for origin, group in groups for pair in group]
    files = features.compute(network.encoder, [pair.picture for _, pair in photos], cache)
    examples = [_example(pair, file, settings, origin) for (origin, pair), file in zip(photos, files, strict=True)]
    task = _Task(network, settings, examples[len(held) :], examples[: len(held)])
    recipe = trainer.Recipe(
        settings.epochs, settings.learning_rate, weight_decay=0.05, patience=settings.patience, seed=settings.seed
    )
    inputs = trainer.fingerprint(settings, count, [file.name for file in files], *(each.target for each in examples))
    history = trainer.train(network.head, task, recipe, chosen, checkpoint=checkpoint, inputs=inputs)

    known = task.training[: count : math.ceil(count / _MAX_KNOWN_ROADS)]
    known_roads = torch.cat([network.ground_ahead(task.features_of(each)) for each in known]).cpu()
    model = Detector(network, settings, history, known_roads)
    readings = [task.read(each) for each in task.validation]
    model.fitted = calibrate([each.mask for each in task.validation], [each.potholes for each in readings])
    if sound := [each.cracks for each in readings[len(validation) :]]:
        model.crack_threshold = max(0.0, float(np.quantile(sound, 1 - _FALSE_CRACKS, method="higher")))
    if len(readings) >= _MIN_PHOTOS_FOR_FAMILIARITY:
        model.max_distance = _FAMILIARITY_MARGIN * float(np.quantile([model.distance(each) for each in readings], 0.99))
    else:
        log.warning(
            "The model will answer for roads unlike those it knows: telling them apart takes %d validation photos.",
            _MIN_PHOTOS_FOR_FAMILIARITY,
        )
    if not keep_cache:
        features.remove(files, cache)
    return model


def _check_cracks(pairs: Sequence[Pair], settings: Settings) -> None:
    if settings.crack_values and not any(cracks_in(pair, settings.crack_values).any() for pair in pairs):
        raise UserError(
            f"No mask marks a crack with {' or '.join(map(str, settings.crack_values))}. The values of --cracks must "
            "lie below the potholes' value, which --mask-threshold gives and which may be 8 at most."
        )
    cover = np.mean([cracks_in(pair, settings.crack_values).mean() for pair in pairs]) if settings.crack_values else 0
    if cover > _MAX_CRACK_COVER:
        raise UserError(
            f"The values of --cracks cover {cover:.0%} of the masks, which is too much for cracks. "
            "Leave out the value that marks the road or lane."
        )
    if not settings.crack_values and any(np.any(pair.others) for pair in pairs):
        log.info("The masks have values below the potholes'. If some mark cracks, name them with --cracks.")


def _example(pair: Pair, file: Path, settings: Settings, origin: str) -> _Example:
    def cover(mask: np.ndarray, zoom: int) -> np.ndarray:
        size = (settings.columns * zoom, settings.rows * zoom)
        return cv2.resize(mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)

    potholes = cover(pair.mask, _TARGET_ZOOM)
    cracks = cover(cracks_in(pair, settings.crack_values), 1) > 10  # a hairline covers little of a patch
    target = np.stack([potholes, np.kron(cracks, np.full((_TARGET_ZOOM,) * 2, 255, np.uint8))])
    found = boxes.regions(potholes > 0)[1]
    spots = {
        "pothole": (found[:, [1, 0]] + found[:, [3, 2]]) // (2 * _TARGET_ZOOM),
        "crack": np.argwhere(cracks),
        "road": np.argwhere(cover(pair.mask | (pair.others > 0), 1) > 0),
        "anything": np.argwhere(np.ones_like(cracks)),
    }
    return _Example(
        file, pair.mask, target, {origin + subject: at.astype(np.int16) for subject, at in spots.items() if len(at)}
    )


class _Task:
    def __init__(
        self, network: Network, settings: Settings, training: Sequence[_Example], validation: Sequence[_Example]
    ) -> None:
        self.network, self.settings, self.training, self.validation = network, settings, training, validation
        self.device = devices.device_of(network)
        self.steps = max(_MIN_STEPS, math.ceil(_CROPS_PER_PHOTO * len(training) / settings.batch))
        showing = {subject: [each for each in training if subject in each.spots] for subject in _SUBJECT_SHARES}
        self.showing = {subject: examples for subject, examples in showing.items() if examples}

    def features_of(self, example: _Example) -> torch.Tensor:
        return features.as_batch([features.read(example.features)], self.device)

    def read(self, example: _Example) -> Reading:
        return Reading.of(self.network, self.features_of(example))

    def batches(self, rng: np.random.Generator) -> Iterator[trainer.Batch]:
        shares = np.array([_SUBJECT_SHARES[subject] for subject in self.showing])
        for subjects in rng.choice(list(self.showing), (self.steps, self.settings.batch), p=shares / shares.sum()):
            crops, targets = zip(*(self._crop(subject, rng) for subject in subjects), strict=True)
            yield features.as_batch(crops, self.device), torch.from_numpy(np.stack(targets)) / 255

    def _crop(self, subject: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        example = self.showing[subject][rng.integers(len(self.showing[subject]))]
        corner = rng.choice(example.spots[subject]) - rng.integers(1, _CROP - 1, 2)
        top, left = corner.clip(0, np.subtract(self.network.encoder.grid, _CROP))
        rows, columns = (slice(start * _TARGET_ZOOM, (start + _CROP) * _TARGET_ZOOM) for start in (top, left))
        return features.read(example.features)[top : top + _CROP, left : left + _CROP], example.target[:, rows, columns]

    def loss(self, network: nn.Module, batch: trainer.Batch) -> torch.Tensor:
        crops, targets = batch
        potholes, cracks = functional.interpolate(network(crops), targets.shape[-2:], mode="bilinear").unbind(1)
        return (
            losses.combined(potholes, targets[:, 0])
            + _PEAK_WEIGHT * losses.peaks(potholes, targets[:, 0], clearance=_TARGET_ZOOM)
            + _CRACK_WEIGHT * losses.combined(cracks, targets[:, 1])
        )

    def validate(self, network: nn.Module) -> dict[str, float]:
        from sklearn.metrics import roc_auc_score

        present = [each.mask.any() for each in self.validation]
        if not any(present):
            return {}
        maps = [self.read(each).potholes for each in self.validation]
        damaged = [(each.mask, logits) for each, logits in zip(self.validation, maps, strict=True) if each.mask.any()]
        truth = [boxes.regions(mask)[1] for mask, _ in damaged]
        measures = {"union_iou": boxes.mean_union_iou(truth, [from_logits(m, mask.shape).boxes for mask, m in damaged])}
        if not all(present):
            measures["roc_auc"] = roc_auc_score(present, [logits.max() for logits in maps])
        return measures | {"score": float(np.mean(list(measures.values())))}
