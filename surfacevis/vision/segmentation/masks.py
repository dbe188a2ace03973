"""Reading masks. One holds class numbers (0, 1, 2 ..., and perhaps 255 for "ignore"), or is a picture in shades."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from surfacevis.progress import log
from surfacevis.vision import pictures

CLASS_VALUES = 32  # class numbers lie below this
IGNORE = 255


def read_levels(path: Path) -> np.ndarray:
    """A mask's value at each pixel: its palette index, or its brightest channel, and 0 where it is transparent."""
    mask = pictures.open_picture(path)
    if mask.mode in ("L", "I", "I;16", "F"):
        return np.nan_to_num(np.asarray(mask)).clip(0, 255).astype(np.uint8)
    rgba = np.asarray(mask.convert("RGBA"))
    levels = np.minimum(rgba[..., :3].max(axis=2), rgba[..., 3])
    if mask.mode == "P" and _palette_shows_classes(mask, rgba, levels):
        return np.where(np.asarray(mask) == IGNORE, 0, np.asarray(mask)).astype(np.uint8)
    return levels


def _palette_shows_classes(mask: Image.Image, rgba: np.ndarray, levels: np.ndarray) -> bool:
    """Labelling tools number the classes from 0, the background. Picture editors order a palette as they like."""
    indices = np.asarray(mask)
    classes = indices[(indices != 0) & (indices != IGNORE)]
    if classes.max(initial=0) >= CLASS_VALUES or (levels[indices == 1] == 0).any():
        return False
    is_grey = (rgba[..., :3] == rgba[..., :1]).all()
    if is_grey:  # then only an "ignore" that is not white, or white beside numbered classes, tells
        return bool((indices == IGNORE).any() and (len(classes) or levels.max() < 255))
    return True


def clear_ignored(masks: Sequence[np.ndarray], folder: Path) -> None:
    """Where 255 stands beside class numbers it means "ignore". Those pixels are set to 0, in place."""
    highest = [int(mask.max(initial=0, where=mask != IGNORE)) for mask in masks]
    if any(0 < value < CLASS_VALUES and (mask == IGNORE).any() for mask, value in zip(masks, highest, strict=True)):
        log.warning("%s: 255 stands beside class numbers, so it means 'ignore' and counts as not set.", folder)
        for mask, value in zip(masks, highest, strict=True):
            if value < CLASS_VALUES:
                mask[mask == IGNORE] = 0


def thresholds(masks: Sequence[np.ndarray], folder: Path) -> list[int]:
    """For each mask, the value from which a pixel is set: the highest bit in use among the masks of its kind.

    That is 128 for masks of 0 to 255, and 1 for masks of 0 and 1, also where a folder has both.
    """
    highest = [int(mask.max()) for mask in masks]
    for_classes = _highest_bit(max((value for value in highest if value < CLASS_VALUES), default=0), folder)
    for_shades = _highest_bit(max((value for value in highest if value >= CLASS_VALUES), default=0), folder)
    return [for_classes if value < CLASS_VALUES else for_shades for value in highest]


def _highest_bit(highest: int, folder: Path) -> int:
    threshold = 1 << max(highest.bit_length() - 1, 0)
    if threshold not in (1, 128):
        log.warning(
            "Masks in %s hold values up to %d, so %d and above count as set. --mask-threshold changes that.",
            *(folder, highest, threshold),
        )
    return threshold
