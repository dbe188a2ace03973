"""From the network's map to lines that are one pixel wide."""

import heapq

import numpy as np
from scipy import ndimage

FAINT_LOGIT = -2.0  # a line may pass through such a pixel
END_LOGIT = 0.0  # and may end in such a one
JUNCTION_LOGIT = 1.0  # which a pixel needs to be put back into a junction

_EIGHT = np.ones((3, 3), int)
_RING = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]  # clockwise from north
# Tables by neighbourhood, which has one bit for each pixel of the ring.
_BITS = np.arange(256)[:, None] >> np.arange(10) % 8 & 1
_SIDE, _CORNER, _NEXT_SIDE = _BITS[:, 0:8:2], _BITS[:, 1:9:2], _BITS[:, 2:10:2]
_HOLDS_TOGETHER = (((1 - _SIDE) & (_CORNER | _NEXT_SIDE)).sum(axis=1) > 1).tolist()
_FILLS_SQUARE = (_SIDE & _CORNER & _NEXT_SIDE).any(axis=1).tolist()
_IS_ENCLOSED = _SIDE.all(axis=1).tolist()


def valences(lines: np.ndarray) -> np.ndarray:
    """How many of each line pixel's eight neighbours are set; 0 off the lines."""
    return (ndimage.correlate(lines.astype(np.uint8), _EIGHT, mode="constant") - 1) * lines


def blocks(lines: np.ndarray) -> np.ndarray:
    """The top left pixels of the 2 × 2 squares that are fully set. Lines one pixel wide have none."""
    return np.argwhere(lines[:-1, :-1] & lines[1:, :-1] & lines[:-1, 1:] & lines[1:, 1:])


def centre_lines(logits: np.ndarray) -> np.ndarray:
    """Thin the likely pixels, least likely first, so that the line that remains is the likeliest one."""
    padded = np.pad(logits, 1, constant_values=-np.inf)
    cells = bytearray((padded > FAINT_LOGIT).tobytes())
    lines, chances = np.frombuffer(cells, bool).reshape(padded.shape), padded.ravel()
    pixels = np.flatnonzero(lines)
    pixels = pixels[np.argsort(chances[pixels], kind="stable")]
    steps = [(down * padded.shape[1] + right, 1 << bit) for bit, (down, right) in enumerate(_RING)]

    def ring(pixel: int) -> int:
        return sum([bit for step, bit in steps if cells[pixel + step]])

    waiting = list(zip(chances[pixels].tolist(), pixels.tolist(), strict=True))  # sorted, and so a heap
    while waiting:
        chance, pixel = heapq.heappop(waiting)
        around = ring(pixel)
        is_end = around.bit_count() == 1 and chance >= END_LOGIT
        if cells[pixel] and not (is_end or _HOLDS_TOGETHER[around] or _IS_ENCLOSED[around]):
            cells[pixel] = False
            for step, bit in steps:  # a neighbour that was needed until now may be free to go
                if around & bit and chances[pixel + step] <= chance:
                    heapq.heappush(waiting, (float(chances[pixel + step]), pixel + step))

    # Thinning cuts the corners off junctions, where true lines do have pixels.
    at_junction = ndimage.maximum_filter(valences(lines) >= 3, 5).ravel()
    for pixel in pixels[at_junction[pixels] & (chances[pixels] > JUNCTION_LOGIT)][::-1].tolist():
        around = ring(pixel)
        cells[pixel] |= around.bit_count() >= 2 and not _FILLS_SQUARE[around]

    for top, left in blocks(lines):  # rare: two diagonals that cross between pixels
        square = np.s_[top : top + 2, left : left + 2]
        if lines[square].all():
            lines[square].flat[padded[square].argmin()] = False
    return lines[1:-1, 1:-1].copy()
