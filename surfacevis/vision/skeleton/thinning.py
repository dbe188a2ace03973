"""Thinning a map of logits to lines that are one pixel wide."""

import heapq
from itertools import product

import numpy as np
from scipy import ndimage

FAINT_LOGIT = -2.0  # a line may pass through such a pixel
END_LOGIT = -1.0  # and may end in such a one

# Thinning leaves kinks, and cuts the corners off junctions and bends. In these patterns # is set, . is clear and
# ? is either; + is clear and gets set, and - is set and gets cleared.
_REPAIRS = [
    np.array([list(row) for row in pattern.split()])
    for pattern in ("... .-. #+#", "??? #+# .#.", "...? .+## .#.? ?#??")
]

EIGHT_NEIGHBOURS = np.ones((3, 3), int)
_RING = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]  # clockwise from north
# Tables by neighbourhood, which has one bit for each pixel of the ring.
_BITS = np.arange(256)[:, None] >> np.arange(10) % 8 & 1
_SIDE, _CORNER, _NEXT_SIDE = _BITS[:, 0:8:2], _BITS[:, 1:9:2], _BITS[:, 2:10:2]
_HOLDS_TOGETHER = (((1 - _SIDE) & (_CORNER | _NEXT_SIDE)).sum(axis=1) > 1).tolist()
_IS_ENCLOSED = (_SIDE.sum(axis=1) == 4).tolist()


def valences(lines: np.ndarray) -> np.ndarray:
    """How many of each line pixel's eight neighbours are set; 0 off the lines."""
    return (ndimage.correlate(lines.astype(np.uint8), EIGHT_NEIGHBOURS, mode="constant") - 1) * lines


def blocks(lines: np.ndarray) -> np.ndarray:
    """The top left pixels of the 2 × 2 squares that are fully set. Lines one pixel wide have none."""
    return np.argwhere(lines[:-1, :-1] & lines[1:, :-1] & lines[:-1, 1:] & lines[1:, 1:])


def thin(logits: np.ndarray) -> np.ndarray:
    """Thin the likely pixels, least likely first, so that the line that remains is the likeliest one."""
    padded = np.pad(logits, 1, constant_values=-np.inf)
    cells = bytearray((padded > FAINT_LOGIT).tobytes())
    lines, pixel_logits = np.frombuffer(cells, bool).reshape(padded.shape), padded.ravel()
    pixels = np.flatnonzero(lines)
    pixels = pixels[np.argsort(pixel_logits[pixels], kind="stable")]
    steps = [(down * padded.shape[1] + right, 1 << bit) for bit, (down, right) in enumerate(_RING)]

    def ring(pixel: int) -> int:
        return sum([bit for step, bit in steps if cells[pixel + step]])

    waiting = list(zip(pixel_logits[pixels].tolist(), pixels.tolist(), strict=True))  # sorted, and so a heap
    reached = FAINT_LOGIT  # every pixel below this has had its turn
    while waiting:
        logit, pixel = heapq.heappop(waiting)
        reached = max(reached, logit)
        around = ring(pixel)
        is_end = around.bit_count() == 1 and logit >= END_LOGIT
        if cells[pixel] and not (is_end or _HOLDS_TOGETHER[around] or _IS_ENCLOSED[around]):
            cells[pixel] = False
            for step, bit in steps:  # a neighbour that was needed until now may be free to go
                if around & bit and pixel_logits[pixel + step] <= reached:
                    heapq.heappush(waiting, (float(pixel_logits[pixel + step]), pixel + step))

    for pattern, turns in product(_REPAIRS, range(4)):
        _repair(np.rot90(lines, turns), pattern)
    for top, left in blocks(lines):  # rare: two diagonals that cross between pixels
        square = np.s_[top : top + 2, left : left + 2]
        if lines[square].all():
            down, right = divmod(int(padded[square].argmin()), 2)
            _clear_corner(lines, top + down, left + right, outwards=(2 * down - 1, 2 * right - 1))
    return lines[1:-1, 1:-1].copy()


def _clear_corner(lines: np.ndarray, row: int, column: int, outwards: tuple[int, int]) -> None:
    """Clear a corner of a 2 × 2 square. A line that hung on that corner is led round it."""
    lines[row, column] = False
    arm_row, arm_column = row + outwards[0], column + outwards[1]
    detours = [(arm_row, column), (row, arm_column)]
    if not lines[arm_row, arm_column] or any(lines[pixel] for pixel in detours):
        return
    for y, x in detours:
        lines[y, x] = True
        if not len(blocks(lines[y - 1 : y + 2, x - 1 : x + 2])):
            return
        lines[y, x] = False


def _repair(lines: np.ndarray, pattern: np.ndarray) -> None:
    """Wherever the pattern fits, unless that would fill a 2 × 2 square."""
    fits = ndimage.binary_hit_or_miss(lines, np.isin(pattern, ["#", "-"]), np.isin(pattern, [".", "+"]))
    for top, left in np.argwhere(fits) - len(pattern) // 2:
        patch = lines[top : top + len(pattern), left : left + len(pattern)]
        row, column = np.argwhere(pattern == "+")[0] + (top, left)
        before = patch.copy()
        patch[pattern == "+"], patch[pattern == "-"] = True, False
        if len(blocks(lines[row - 1 : row + 2, column - 1 : column + 2])):
            patch[:] = before
