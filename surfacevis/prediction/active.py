"""Active learning: which photos a model would learn most from, and how much it has learnt so far.

The learner is ridge regression, as in the classifier, but in the form of a Gaussian process. So it can tell how much
a label would reduce its uncertainty about every other photo, before anybody has given that label.
"""

from typing import NamedTuple

import numpy as np

from surfacevis.prediction.similarity import DUPLICATE_COSINE

_PENALTY = 0.3
_MARGIN_SCALE = 0.35  # the margin between the two best types at which uncertainty falls to 1/e
_QUALITY_WEIGHT = 0.1  # the weight of uncertainty about the quality, relative to that about the type
_SHORTLIST = 1000


class Labelled(NamedTuple):
    rows: np.ndarray
    """Standardised features of unit length."""
    types: np.ndarray
    ranks: np.ndarray
    """The quality's place among all qualities. NaN for none."""

    def first(self, count: int) -> "Labelled":
        return Labelled(self.rows[:count], self.types[:count], self.ranks[:count])


class Guesses(NamedTuple):
    types: np.ndarray
    margins: np.ndarray
    """The best type's score minus the second best. 1 if only one type is known."""
    ranks: np.ndarray


def guess(known: Labelled, rows: np.ndarray, types: np.ndarray | None = None) -> Guesses:
    """Needs at least one label. The quality is predicted for the given `types`, or else for the predicted ones."""
    among, between = known.rows @ known.rows.T, rows @ known.rows.T
    names, codes, counts = np.unique(known.types, return_inverse=True, return_counts=True)
    penalties = _PENALTY * counts[codes] / counts.mean()  # so that every type counts the same
    scores = (between + 1) @ np.linalg.solve(among + 1 + np.diag(penalties), np.eye(len(names))[codes])
    likeliest, best = names[scores.argmax(axis=1)], np.sort(scores, axis=1)
    margins = best[:, -1] - best[:, -2] if len(names) > 1 else np.ones(len(rows))

    ranks = np.full(len(rows), np.nan)
    for name in names:
        graded = np.flatnonzero((known.types == name) & ~np.isnan(known.ranks))
        if len(graded):
            own, mean = (likeliest if types is None else types) == name, known.ranks[graded].mean()
            weights = np.linalg.solve(_with_penalty(among[np.ix_(graded, graded)]), known.ranks[graded] - mean)
            ranks[own] = mean + between[np.ix_(own, graded)] @ weights
    return Guesses(likeliest, margins, ranks)


def choose(pool: np.ndarray, known: Labelled, pending: np.ndarray, count: int) -> list[int]:
    """The positions of up to `count` photos of the pool. `pending` photos are handed out, but not yet labelled.

    Each pick is the photo whose label would most reduce the variance of the uncertain photos, given the earlier picks.
    This gives varied picks and avoids outliers. Near-duplicates are never picked.
    """
    seen = np.concatenate([known.rows, pending])
    to_seen, uncertainty = pool @ seen.T, _uncertainty(pool, known)
    fresh = np.flatnonzero(to_seen.max(axis=1, initial=0) <= DUPLICATE_COSINE)
    shortlist = fresh[np.argsort(-uncertainty[fresh], kind="stable")[: max(_SHORTLIST, 2 * count)]]
    to_seen, uncertainty = to_seen[shortlist], uncertainty[shortlist].astype(np.float32)
    similarity = pool[shortlist] @ pool[shortlist].T
    covariance = similarity - to_seen @ np.linalg.solve(_with_penalty(seen @ seen.T), to_seen.T)
    # With only one known type there are no margins, so prefer unusual photos.
    novelty_power = 2 if len(set(known.types)) < 2 else 0

    picks: list[int] = []
    is_free = np.ones(len(shortlist), bool)
    while len(picks) < count and is_free.any():
        variance = covariance.diagonal().clip(0)
        gains = np.square(covariance) @ uncertainty / (variance + _PENALTY) * variance**novelty_power
        pick = int(np.where(is_free, gains, -1).argmax())
        picks.append(int(shortlist[pick]))
        is_free &= similarity[pick] <= DUPLICATE_COSINE
        is_free[pick] = False
        covariance -= np.outer(covariance[pick], covariance[pick] / (variance[pick] + _PENALTY))
    return picks


def _uncertainty(pool: np.ndarray, known: Labelled) -> np.ndarray:
    """How near each photo is to another type or grade. Photos of a rare type count for more."""
    if not len(known.types):
        return np.ones(len(pool))
    guesses = guess(known, pool)
    between_grades = 2 * np.abs(guesses.ranks - guesses.ranks.round())
    _, codes, counts = np.unique(guesses.types, return_inverse=True, return_counts=True)
    uncertainty = np.exp(-guesses.margins / _MARGIN_SCALE) + _QUALITY_WEIGHT * np.nan_to_num(between_grades)
    return uncertainty / np.sqrt(counts[codes])


def _with_penalty(similarity: np.ndarray) -> np.ndarray:
    return similarity + _PENALTY * np.eye(len(similarity), dtype=similarity.dtype)


def macro_f1(truths: np.ndarray, guesses: np.ndarray) -> float:
    """Over the types that occur among the truths."""
    pairs = [(truths == name, guesses == name) for name in np.unique(truths)]
    return float(np.mean([2 * (true & predicted).sum() / (true.sum() + predicted.sum()) for true, predicted in pairs]))


def grade_error(known: Labelled, test: Labelled) -> float | None:
    """The mean error in grades, given the true type. None if no test photo has a type that has been graded."""
    errors = np.abs(guess(known, test.rows, test.types).ranks - test.ranks)
    return None if np.isnan(errors).all() else float(np.nanmean(errors))
