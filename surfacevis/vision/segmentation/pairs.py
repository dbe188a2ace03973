"""Pictures with their masks, matched by file name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from surfacevis.errors import UserError
from surfacevis.progress import track
from surfacevis.vision import pictures
from surfacevis.vision.segmentation.masks import CLASS_VALUES, clear_ignored, read_levels, thresholds

T = TypeVar("T")
Prepare = Callable[[np.ndarray], np.ndarray]  # from RGB to what a network takes

MAX_GIGABYTES = 16
_BLOCKS = 20
_MAX_CLASSES = 8  # under a higher threshold, the lower values are shades


@dataclass(frozen=True)
class Pair:
    name: str
    picture: np.ndarray  # uint8, height × width × channels
    mask: np.ndarray  # bool, height × width
    others: np.ndarray | int = 0  # in a mask of several classes, the values below the threshold

    @property
    def nbytes(self) -> int:
        return self.picture.nbytes + self.mask.nbytes + getattr(self.others, "nbytes", 0)


def unchanged(picture: np.ndarray) -> np.ndarray:
    return picture


def by_stem(paths: Sequence[Path], skipped: list[str]) -> list[Path]:
    """One file for each stem, because masks and results are named after it."""
    first: dict[str, Path] = {}
    for path in paths:
        if first.setdefault(path.stem.lower(), path) != path:
            pictures.skip(f"{path} has the same name as {first[path.stem.lower()]}. Rename one.", skipped)
    return list(first.values())


def read_pairs(
    images: Path,
    masks: Path,
    *,
    prepare: Prepare = unchanged,
    mask_threshold: int | None = None,
    skipped: list[str] | None = None,
    already_read: Sequence[Pair] = (),
) -> list[Pair]:
    """Every picture that has a mask of its size, by name. The others are logged and added to `skipped`.

    `prepare` makes the network's input from RGB; if it scales the picture, the mask is scaled too. A mask pixel is set
    from `mask_threshold` up; `masks.thresholds` has the default. The pairs `already_read` count towards the limit
    on memory.
    """
    skipped = [] if skipped is None else skipped
    mask_paths = {path.stem.lower(): path for path in by_stem(pictures.list_pictures(masks), skipped)}

    def read(path: Path) -> Pair:
        if path.stem.lower() not in mask_paths:
            raise UserError(f"{path} has no mask. Expected {masks / path.stem}.png.")
        picture, levels = pictures.read_rgb(path), read_levels(mask_paths[path.stem.lower()])
        if levels.shape != picture.shape[:2]:
            raise UserError(
                f"The mask {mask_paths[path.stem.lower()]} is {_size(levels)} pixels, but its picture is "
                f"{_size(picture)}. Save both at the same size."
            )
        picture = prepare(picture)
        return Pair(path.stem, picture, cv2.resize(levels, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))

    paths, pairs = by_stem(pictures.list_pictures(images), skipped), []
    size = sum(pair.nbytes for pair in already_read)
    for _, pair in track(pictures.read_each(paths, read, skipped), "Reading", len(paths)):
        pairs.append(pair)
        size += pair.nbytes
        check_memory(size, images)
    if not pairs:
        raise UserError(f"No picture in {images} has a usable mask in {masks}. The first problem: {skipped[0]}")
    if not mask_threshold or mask_threshold < CLASS_VALUES:
        clear_ignored([pair.mask for pair in pairs], masks)
    limits = [mask_threshold] * len(pairs) if mask_threshold else thresholds([pair.mask for pair in pairs], masks)
    for index, threshold in enumerate(limits):
        values = pairs[index].mask
        others = values * (values < threshold) if 1 < threshold <= _MAX_CLASSES else 0
        pairs[index] = replace(pairs[index], mask=values >= threshold, others=others)
        size += getattr(others, "nbytes", 0)
        check_memory(size, images)
    return pairs


def check_memory(size: int, images: Path) -> None:
    if size > MAX_GIGABYTES * 1e9:
        raise UserError(
            f"With those in {images}, the pictures and masks take more than {MAX_GIGABYTES} GB of memory. "
            "Use fewer or smaller pictures."
        )


def read_split(
    images: Path, masks: Path, val_images: Path | None, **options: Any
) -> tuple[list[Pair], list[Pair] | None]:
    """The pairs to train on, and those of `val_images`, with masks from the same folder. Options as in `read_pairs`."""
    pairs = read_pairs(images, masks, **options)
    if not val_images:
        return pairs, None
    validation = read_pairs(val_images, masks, already_read=pairs, **options)
    in_both = {pair.name for pair in pairs} & {pair.name for pair in validation}
    if in_both:
        raise UserError(f"'{min(in_both)}' is in both {images} and {val_images}. Keep validation pictures apart.")
    return pairs, validation


def _size(pixels: np.ndarray) -> str:
    return f"{pixels.shape[1]} × {pixels.shape[0]}"


def hold_out(items: Sequence[T], share: float) -> tuple[list[T], list[T]]:
    """Split into training and validation in runs of neighbours, because neighbouring frames show the same thing."""
    blocks = min(_BLOCKS, len(items))
    count = min(round(blocks * share), blocks - 1)
    held = {int((index + 0.5) * blocks / count) for index in range(count)}
    parts: tuple[list[T], list[T]] = [], []
    for index, item in enumerate(items):
        parts[index * blocks // len(items) in held].append(item)
    return parts
