"""Active learning: which photos a model would learn most from, and how much it has learnt so far.

The learner is ridge regression, as in the classifier, but in the form of a Gaussian process. So it can tell how much
a label would reduce its uncertainty about every other photo, before anybody has given that label.
"""

from typing import NamedTuple

import numpy as np

from surfacevis.prediction.similarity import DUPLICATE_COSINE

_PENALTY = 0.3
_DOUBT_SCALE = 0.35  # the lead of the likeliest type at which doubt has fallen to 1/e
_QUALITY_WEIGHT = 0.1  # of a photo between two grades, against one between two types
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
    """The lead of the likeliest type over the next. 1 if only one is known."""
    ranks: np.ndarray


def guess(known: Labelled, rows: np.ndarray, types: np.ndarray | None = None) -> Guesses:
    """From at least one label. Quality is guessed for the given `types`, or else for the guessed ones."""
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
    """The positions of up to `count` photos of the pool. `pending` photos are with people, and have no label yet.

    Each pick is the photo whose label would most reduce the uncertainty about the doubtful photos, given the picks
    before it. That spreads the picks, and passes over a lone oddity. Near-duplicates are never picked.
    """
    seen = np.concatenate([known.rows, pending])
    to_seen, doubt = pool @ seen.T, _doubt(pool, known)
    fresh = np.flatnonzero(to_seen.max(axis=1, initial=0) <= DUPLICATE_COSINE)
    shortlist = fresh[np.argsort(-doubt[fresh], kind="stable")[: max(_SHORTLIST, 2 * count)]]
    to_seen, doubt = to_seen[shortlist], doubt[shortlist].astype(np.float32)
    likeness = pool[shortlist] @ pool[shortlist].T
    covariance = likeness - to_seen @ np.linalg.solve(_with_penalty(seen @ seen.T), to_seen.T)
    # Until a second type turns up there is no doubt to go by, so unusual photos are favoured.
    curiosity = 2 if len(set(known.types)) < 2 else 0

    picks: list[int] = []
    is_free = np.ones(len(shortlist), bool)
    while len(picks) < count and is_free.any():
        variance = covariance.diagonal().clip(0)
        gains = np.square(covariance) @ doubt / (variance + _PENALTY) * variance**curiosity
        pick = int(np.where(is_free, gains, -1).argmax())
        picks.append(int(shortlist[pick]))
        is_free &= likeness[pick] <= DUPLICATE_COSINE
        is_free[pick] = False
        covariance -= np.outer(covariance[pick], covariance[pick] / (variance[pick] + _PENALTY))
    return picks


def _doubt(pool: np.ndarray, known: Labelled) -> np.ndarray:
    """How near each photo is to another type or grade. Photos of a rare type count for more."""
    if not len(known.types):
        return np.ones(len(pool))
    guesses = guess(known, pool)
    between_grades = 2 * np.abs(guesses.ranks - guesses.ranks.round())
    _, codes, counts = np.unique(guesses.types, return_inverse=True, return_counts=True)
    doubt = np.exp(-guesses.margins / _DOUBT_SCALE) + _QUALITY_WEIGHT * np.nan_to_num(between_grades)
    return doubt / np.sqrt(counts[codes])


def _with_penalty(likeness: np.ndarray) -> np.ndarray:
    return likeness + _PENALTY * np.eye(len(likeness), dtype=likeness.dtype)


def macro_f1(truths: np.ndarray, guesses: np.ndarray) -> float:
    """Over the types that occur among the truths."""
    pairs = [(truths == name, guesses == name) for name in np.unique(truths)]
    return float(np.mean([2 * (true & said).sum() / (true.sum() + said.sum()) for true, said in pairs]))


def grade_error(known: Labelled, test: Labelled) -> float | None:
    """The mean error in grades, given the true type. None if no test photo has a type that has been graded."""
    errors = np.abs(guess(known, test.rows, test.types).ranks - test.ranks)
    return None if np.isnan(errors).all() else float(np.nanmean(errors))
