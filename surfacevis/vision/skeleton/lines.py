"""From the network's map and the road raster to connected centre lines.

The network is unsure inside a wide road, so side roads stop at its edge and the road itself may get no line. The raster
shows where a line can run. Every decision looks only at nearby pixels, so overlapping windows agree.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage
from skimage import draw
from skimage.morphology import skeletonize

from surfacevis.vision.skeleton.thinning import EIGHT_NEIGHBOURS, END_LOGIT, thin, valences

SURE_LOGIT = -0.5  # a stub with a mean below this may be noise
ROAD_LOGIT = -4.0  # above this a join may pass even where blur has erased the road
WIDE_PIXELS = 4  # a road is wide if its middle is further than this from its edges
MIN_MIDDLE_PIXELS = 5  # a shorter piece of a road's middle is noise
STUB_RATIO = 1.5  # a stub is at most this many times as long as its road's half width
REACH_PIXELS = 32  # the longest join
TAIL_PIXELS = 10  # a line's direction at its end is taken over this length
STRAIGHT_DEGREES = 20  # a join may always turn this far
TURN_DEGREES = 60  # and this far to reach a line that it has no other connection with nearby
_LONGEST_STUB_PIXELS = 30
_BORDER_PIXELS = 20


def centre_lines(logits: np.ndarray, raster: np.ndarray) -> np.ndarray:
    """Lines one pixel wide, from the network's logits and the grey raster that it saw."""
    road = cv2.medianBlur(raster, 3) > 127
    logits = np.where(_missed_middles(logits > 0, raster), np.maximum(logits, END_LOGIT), logits)
    lines = _without_stubs(_without_knots(thin(logits), logits), logits, half_widths=_distance_to(~road))
    joined = join_ends(lines, road | (logits > ROAD_LOGIT))
    # Where a join runs beside a line, the join gives way.
    return thin(np.select([lines, joined], [np.maximum(logits, 0) + 1, -1], -np.inf))


def _distance_to(mask: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)


def _missed_middles(lines: np.ndarray, raster: np.ndarray) -> np.ndarray:
    """The middle of each stretch of road that has no line."""
    road = np.pad(cv2.medianBlur(raster, 5) > 127, _BORDER_PIXELS, mode="edge")  # roads go on beyond the border
    half_widths = _distance_to(~road)
    # Wide roads are thinned without their side roads, which would pull the middle aside.
    wide = _distance_to(half_widths > WIDE_PIXELS) <= WIDE_PIXELS
    inside = np.s_[_BORDER_PIXELS:-_BORDER_PIXELS, _BORDER_PIXELS:-_BORDER_PIXELS]
    middles = np.where(wide, skeletonize(wide), skeletonize(road))[inside]
    half_widths, from_lines = half_widths[inside], _distance_to(lines)
    missed = middles & (from_lines > half_widths + 1)
    clear_of_lines = middles & (from_lines > np.maximum(half_widths / 2, 2.5))
    missed = ndimage.binary_propagation(missed, EIGHT_NEIGHBOURS, clear_of_lines)
    pieces, _ = ndimage.label(missed, EIGHT_NEIGHBOURS)
    return missed & (np.bincount(pieces.ravel()) >= MIN_MIDDLE_PIXELS)[pieces]


def _tails(lines: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """From each loose end, the line's pixels up to the first junction, its other end, or `length`."""
    padded = np.pad(lines, 1)
    for end in np.argwhere(valences(lines) == 1).tolist():
        tail = [end]
        while len(tail) < length:
            row, column = tail[-1]
            around = np.argwhere(padded[row : row + 3, column : column + 3]) + np.subtract(tail[-1], 1)
            onward = [pixel for pixel in around.tolist() if pixel not in tail]
            if len(onward) != 1:
                break
            tail += onward
        yield np.array(tail)


def _without_knots(lines: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Drop the small, faint pieces that have no end. Thinning leaves them where a faint patch has a hole."""
    pieces = ndimage.label(lines, EIGHT_NEIGHBOURS)[0].ravel()
    sizes, ends, sums = (
        np.bincount(pieces, weights) for weights in (None, valences(lines).ravel() == 1, logits.ravel())
    )
    is_knot = (sizes <= _LONGEST_STUB_PIXELS) & (ends == 0) & (sums < SURE_LOGIT * sizes)
    return lines & ~is_knot[pieces].reshape(lines.shape)


def _without_stubs(lines: np.ndarray, logits: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
    """Drop the faint branches and loose pieces that are too short to leave their road."""
    kept, neighbours = lines.copy(), valences(lines)
    for tail in _tails(lines, _LONGEST_STUB_PIXELS):
        root = tuple(tail[-1])
        is_short = neighbours[root] != 2 and len(tail) / STUB_RATIO <= half_widths[root]
        if is_short and logits[tuple(tail.T)].mean() < SURE_LOGIT:
            kept[tuple(tail[:-1].T)] = False
    return kept & (valences(kept) > 0)


def join_ends(lines: np.ndarray, road: np.ndarray) -> np.ndarray:
    """Extend each loose end to the nearest line ahead of it, if the way there is all road."""
    joined = lines.copy()
    for tail in _tails(lines, TAIL_PIXELS):
        end = tail[0]
        leaves_raster = ((end == 0) | (end + 1 == lines.shape)).any()
        is_loose = joined[_around(end, 1)].sum() == 2  # an earlier join may have reached it
        if len(tail) < 3 or leaves_raster or not is_loose:
            continue
        for target in _targets(joined, end, end - tail[-1]):
            if road[join := draw.line(*end, *target)].all():
                joined[join] = True
                break
    return joined


def _around(pixel: np.ndarray, radius: int) -> tuple[slice, ...]:
    return tuple(slice(max(index - radius, 0), index + radius + 1) for index in pixel)


def _targets(lines: np.ndarray, end: np.ndarray, heading: np.ndarray) -> np.ndarray:
    """The line pixels ahead of an end, the nearest and straightest first."""
    window = _around(end, REACH_PIXELS)
    centre = end - [part.start for part in window]
    pieces, _ = ndimage.label(lines[window], EIGHT_NEIGHBOURS)
    offsets = np.argwhere(pieces) - centre
    steps = offsets @ [1, 1j]
    lengths, turns = np.abs(steps), np.abs(np.angle(steps / complex(*heading), deg=True))
    is_connected = pieces[pieces > 0] == pieces[tuple(centre)]
    ahead = (
        (lengths > 1.5) & (lengths <= REACH_PIXELS) & (turns <= np.where(is_connected, STRAIGHT_DEGREES, TURN_DEGREES))
    )
    costs = lengths * (1 + (turns / STRAIGHT_DEGREES) ** 2)
    return end + offsets[ahead][np.argsort(costs[ahead], kind="stable")]
