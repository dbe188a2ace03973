"""Measures for centre lines."""

from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np
import shapely
from scipy import ndimage
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow
from scipy.spatial import KDTree

from surfacevis.vision import scores
from surfacevis.vision.skeleton.graph import build_graph, pixel_lines
from surfacevis.vision.skeleton.thinning import EIGHT_NEIGHBOURS, blocks, valences

MATCH_PIXELS = 3
NODE_KINDS = {"valence_1": (1,), "valence_2": (2,), "valence_3": (3,), "valence_4": (4,), "valence_3_or_4": (3, 4)}


def distances(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """From each pixel of `source` to the nearest of `target`; the tile's diagonal if there is none."""
    return np.minimum(KDTree(np.argwhere(target)).query(np.argwhere(source))[0], np.hypot(*source.shape))


def distance_mse(source: np.ndarray, target: np.ndarray) -> float:
    """Squared distances, summed and divided by all pixels of the tile. An empty source scores 0: take it both ways."""
    return float((distances(source, target) ** 2).sum() / source.size)


def matched(first: np.ndarray, second: np.ndarray, radius: float = MATCH_PIXELS) -> int:
    """The most one-to-one pairs that the two masks' pixels can form within the radius."""
    trees = KDTree(np.argwhere(first)), KDTree(np.argwhere(second))
    near = trees[0].sparse_distance_matrix(trees[1], radius, output_type="ndarray")
    # As a flow from a source through both sides to a sink: scipy's own matching takes hours on some long lines.
    left, right = np.arange(trees[0].n), trees[0].n + np.arange(trees[1].n)
    source, sink = len(left) + len(right), len(left) + len(right) + 1
    starts = np.hstack([np.full(len(left), source), left[near["i"]], right])
    ends = np.hstack([left, right[near["j"]], np.full(len(right), sink)])
    links = csr_array((np.ones(len(starts), np.int32), (starts, ends)), shape=(sink + 1, sink + 1))
    return int(maximum_flow(links, source, sink).flow_value)


def junctions(lines: np.ndarray) -> np.ndarray:
    """One pixel for each place where three or more edges of the lines' graph meet."""
    table = build_graph(pixel_lines(lines))
    places = shapely.get_coordinates(table.geometry[table["degree"].fillna(0) >= 3]).astype(int)
    marked = np.zeros_like(lines)
    marked[places[:, 1], places[:, 0]] = True
    return marked


def connected_pairs(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """How many pairs of true pixels are connected by both masks' lines, by the predicted ones, and by the true ones.

    A true pixel stands for the nearest predicted one, and is left out if there is none within MATCH_PIXELS.
    """
    true_pieces, found_pieces = (ndimage.label(lines, EIGHT_NEIGHBOURS)[0][lines] for lines in (truth, predicted))
    distance, nearest = KDTree(np.argwhere(predicted)).query(np.argwhere(truth))
    near = distance <= MATCH_PIXELS
    pieces = np.column_stack([true_pieces[near], found_pieces[nearest[near]]])
    sizes = [np.unique(part, axis=0, return_counts=True)[1] for part in (pieces, pieces[:, 1], pieces[:, 0])]
    return np.array([(size * (size - 1) // 2).sum() for size in sizes])


def measure(truth: Sequence[np.ndarray], predicted: Sequence[np.ndarray]) -> dict[str, float]:
    """Overlap and distance are means over tiles. Precision and recall pool the pixels of all tiles."""
    tiles = list(zip(truth, predicted, strict=True))
    measures: dict[str, SupportsFloat] = {
        "dice": np.mean([scores.dice(true, found) for true, found in tiles]),
        "iou": np.mean([scores.iou(true, found) for true, found in tiles]),
        "mse_to_truth": np.mean([distance_mse(found, true) for true, found in tiles]),
        "mse_from_truth": np.mean([distance_mse(true, found) for true, found in tiles]),
        "precision_within_2px": _share(np.hstack([distances(found, true) <= 2 for true, found in tiles])),
        "recall_within_2px": _share(np.hstack([distances(true, found) <= 2 for true, found in tiles])),
    }
    by_both, by_found, by_truth = np.sum([connected_pairs(true, found) for true, found in tiles], axis=0)
    measures["connection_precision"] = scores.ratio(by_both, by_found)
    measures["connection_recall"] = scores.ratio(by_both, by_truth)
    nodes = {"graph_junction": [(junctions(true), junctions(found)) for true, found in tiles]}
    counted = [(valences(true), valences(found)) for true, found in tiles]
    for kind, wanted in NODE_KINDS.items():
        nodes[kind] = [(np.isin(true, wanted), np.isin(found, wanted)) for true, found in counted]
    for kind, masks in nodes.items():
        pairs = sum(matched(true, found) for true, found in masks)
        measures[f"{kind}_precision"] = scores.ratio(pairs, sum(found.sum() for _, found in masks))
        measures[f"{kind}_recall"] = scores.ratio(pairs, sum(true.sum() for true, _ in masks))
    measures["blocks_2x2"] = sum(len(blocks(found)) for found in predicted)
    return {name: float(value) for name, value in measures.items()}


def _share(hits: np.ndarray) -> float:
    return scores.ratio(hits.sum(), len(hits))
