"""From the network's map to lines that are one pixel wide."""

import numpy as np
from scipy import ndimage

_EIGHT = np.ones((3, 3), int)


def valences(lines: np.ndarray) -> np.ndarray:
    """How many of each line pixel's eight neighbours are set; 0 off the lines."""
    return (ndimage.correlate(lines.astype(np.uint8), _EIGHT, mode="constant") - 1) * lines


def blocks(lines: np.ndarray) -> np.ndarray:
    """The top left pixels of the 2 × 2 squares that are fully set. Lines one pixel wide have none."""
    return np.argwhere(lines[:-1, :-1] & lines[1:, :-1] & lines[:-1, 1:] & lines[1:, 1:])


def centre_lines(logits: np.ndarray) -> np.ndarray:
    """The likely pixels, less the least likely of each 2 × 2 square, sparing those that hold a line together.

    Plain thinning would also cut the corners off junctions, where true lines do have pixels.
    """
    lines, chances = np.pad(logits > 0, 1), np.pad(logits, 1)
    for top, left in blocks(lines):
        if lines[top : top + 2, left : left + 2].all():
            square = [(top + down, left + right) for down in (0, 1) for right in (0, 1)]
            lines[min(square, key=lambda pixel: (_is_bridge(lines, *pixel), chances[pixel]))] = False
    return lines[1:-1, 1:-1]


def _is_bridge(lines: np.ndarray, row: int, column: int) -> bool:
    around = lines[row - 1 : row + 2, column - 1 : column + 2].copy()
    around[1, 1] = False
    return ndimage.label(around, _EIGHT)[1] > 1
