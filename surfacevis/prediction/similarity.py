"""Scoring a pool of embeddings by how much each looks like the examples of a class."""

from typing import NamedTuple

import numpy as np

DUPLICATE_COSINE = 0.9  # between standardised features
_BACKGROUND = 2000
_BACKGROUND_WEIGHT = 0.03
_PENALTY = 0.05
_NEIGHBOURS, _NEIGHBOURS_SHARE = 3, 0.6
_BLOCK = 2048


class Ranking(NamedTuple):
    scores: np.ndarray
    threshold: float
    """A pool photo is worth proposing if its score is above this."""


def highest_cosine(examples: np.ndarray, rejected: np.ndarray, pool: np.ndarray) -> Ranking:
    """The StreetSurfaceVis search. The threshold is tuned on leave-one-out scores of the examples."""
    examples, rejected, pool = map(_unit, (examples, rejected, pool))
    among = examples @ examples.T
    np.fill_diagonal(among, -1)
    scores, wrong = ((rows @ examples.T).max(axis=1) for rows in (pool, rejected if len(rejected) else pool))
    return Ranking(scores, youden_threshold(among.max(axis=1), wrong, np.linspace(0, 1, 40)))


def learnt(examples: np.ndarray, rejected: np.ndarray, pool: np.ndarray) -> Ranking:
    """Kernel ridge regression of examples against rejected photos, smoothed over each photo's nearest neighbours.

    Because the class is rare, the pool's first photos serve as weak negatives. So give the pool in random order.
    """
    labelled = len(examples) + len(rejected)
    rows = standardised(np.concatenate([examples, rejected, pool]))
    fitted = rows[: labelled + _BACKGROUND]
    weights = np.full(len(fitted), _BACKGROUND_WEIGHT)
    weights[:labelled] = 1
    weights[: len(examples)] = max(len(rejected) / len(examples), 1)
    wanted = np.arange(len(fitted)) < len(examples)

    inverse = np.linalg.inv(_kernel(fitted, fitted) + np.diag(_PENALTY / weights))
    coefficients = inverse @ wanted
    scores = np.concatenate([_kernel(block, fitted) @ coefficients for block in _blocks(rows)])
    scores[: len(fitted)] = wanted - coefficients / inverse.diagonal()  # leave-one-out scores
    scores += _NEIGHBOURS_SHARE * _of_neighbours(rows, scores, len(fitted))
    right, wrong = scores[: len(examples)], scores[len(examples) : labelled if len(rejected) else None]
    return Ranking(scores[labelled:], youden_threshold(right, wrong, _between(np.concatenate([right, wrong]))))


def youden_threshold(right: np.ndarray, wrong: np.ndarray, steps: np.ndarray) -> float:
    """The lowest of the steps at which the true-positive rate most exceeds the false-positive rate."""
    missed, refused = (np.searchsorted(np.sort(scores), steps, "right") / len(scores) for scores in (right, wrong))
    return float(steps[np.argmax((refused - missed).round(9))])


def distinct(pool: np.ndarray, order: np.ndarray, known: np.ndarray, limit: int) -> tuple[list[int], int]:
    """The first `limit` of `order` that repeat neither a known photo nor each other, and how many were repeats."""
    rows = standardised(np.concatenate([known, pool]))
    seen, count = np.empty((len(known) + min(limit, len(order)), rows.shape[1]), np.float32), len(known)
    seen[:count] = rows[:count]
    chosen, repeats = list[int](), 0
    for position in order:
        if len(chosen) == limit:
            break
        row = rows[len(known) + position]
        if (seen[:count] @ row).max(initial=0) > DUPLICATE_COSINE:
            repeats += 1
        else:
            seen[count], count = row, count + 1
            chosen.append(int(position))
    return chosen, repeats


def standardised(rows: np.ndarray) -> np.ndarray:
    """Standardise each feature over these photos, then scale each row to unit length."""
    rows = rows.astype(np.float32)
    rows -= rows.mean(axis=0)
    spread = rows.std(axis=0)
    rows /= spread + 0.01 * spread.mean() + 1e-6
    return _unit(rows)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.astype(np.float32, copy=False)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


def _kernel(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(rows @ others.T - 1)


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_BLOCK, len(rows), _BLOCK))


def _of_neighbours(rows: np.ndarray, scores: np.ndarray, fitted: int) -> np.ndarray:
    """The mean score of each photo's neighbours. Only fitted and top photos are searched, to keep time linear."""
    anchors = np.union1d(np.arange(fitted), np.argsort(-scores)[:_BACKGROUND])
    count, among, means = min(_NEIGHBOURS, len(anchors) - 1), rows[anchors].T, []
    for positions in _blocks(np.arange(len(rows))):
        similarity = np.where(positions[:, None] == anchors, -2, rows[positions] @ among)
        means.append(scores[anchors][np.argpartition(-similarity, count, axis=1)[:, :count]].mean(axis=1))
    return np.concatenate(means)


def _between(scores: np.ndarray) -> np.ndarray:
    ordered = np.sort(scores)
    return (ordered[1:] + ordered[:-1]) / 2
