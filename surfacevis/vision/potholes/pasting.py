"""Generated damage on photos of sound roads. Without it, a model learns that such streets never have any."""

from collections.abc import Sequence

import cv2
import numpy as np

from surfacevis.vision import augment
from surfacevis.vision.potholes import boxes
from surfacevis.vision.segmentation.pairs import Pair

_GROUND_AHEAD = (0.3, 0.68), (0.7, 0.9)  # its corners, as shares of the width and the height
_CRACK_REACH = 0.12  # of the width, round one point of a crack


def cracks_in(pair: Pair, crack_values: Sequence[int]) -> np.ndarray:
    return np.isin(np.broadcast_to(pair.others, pair.mask.shape), crack_values, kind="sort")


def with_damage(
    streets: Sequence[Pair], donors: Sequence[Pair], crack_values: Sequence[int], rng: np.random.Generator
) -> list[Pair]:
    """A copy of each street with one of the donors' potholes, and with some of their cracks if they have any."""
    with_pothole = [pair for pair in donors if pair.mask.any()]
    with_crack = [pair for pair in donors if cracks_in(pair, crack_values).any()]
    damaged = []
    for street in streets:
        picture, cracks = augment.unit(street.picture), np.zeros(street.mask.shape, np.uint8)
        if with_crack:
            donor = with_crack[rng.integers(len(with_crack))]
            picture, pasted = _transplant(picture, donor, _some_cracks(cracks_in(donor, crack_values), rng), rng)
            cracks[pasted] = crack_values[0]
        donor = with_pothole[rng.integers(len(with_pothole))]
        labels = boxes.regions(donor.mask)[0]
        picture, pothole = _transplant(picture, donor, labels == rng.choice(labels[donor.mask]), rng)
        damaged.append(Pair(street.name, np.rint(picture * 255).astype(np.uint8), pothole, cracks * ~pothole))
    return damaged


def _some_cracks(cracks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    row, column = rng.choice(np.argwhere(cracks)).tolist()
    near = cv2.circle(np.zeros(cracks.shape, np.uint8), (column, row), round(_CRACK_REACH * cracks.shape[1]), 1, -1)
    return cracks & (near > 0)


def _transplant(
    picture: np.ndarray, donor: Pair, damage: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The picture with that part of the donor on the ground ahead, and where it now lies."""
    size = picture.shape[1::-1]
    zoom = size[0] / damage.shape[1]
    shift = rng.uniform(*_GROUND_AHEAD) * size - zoom * np.argwhere(damage).mean(axis=0)[::-1]
    move = np.column_stack([zoom * np.eye(2), shift])
    mask = cv2.warpAffine(damage.astype(np.float32), move, size)
    source = cv2.warpAffine(donor.picture, move, size, borderMode=cv2.BORDER_REFLECT)
    return blend(picture, augment.unit(source), mask), mask > 0.5


def blend(picture: np.ndarray, source: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Blend in what `mask` marks in `source`, lit so that its surroundings match those in the picture."""
    opacity = np.minimum(2.5 * cv2.blur(mask, (11, 11)), 1)
    around = (cv2.blur(mask, (21, 21)) * (1 - opacity)).ravel()
    here, there = (around @ pixels.reshape(len(around), -1) + 1e-6 for pixels in (picture, source))
    return (picture + opacity[..., None] * (source * (here / there) - picture)).clip(0, 1)
