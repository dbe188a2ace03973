"""What is really there, given noisy predictions along a road: a hidden Markov model over chains of segments."""

from dataclasses import dataclass

import numpy as np

_ASSUMED_ACCURACY, _ASSUMED_PHOTOS = 0.85, 20  # what is believed of the model before its photos are compared
_LEAST_ERROR = 0.03  # neighbouring photos share their errors, so comparing them never shows them all
_ROUNDS = 4
_SEGMENTS_HEARD = 8  # on each side


@dataclass(frozen=True)
class Sightings:
    """One entry for each prediction."""

    segment: np.ndarray
    said: np.ndarray
    """The number of the predicted class."""
    weight: np.ndarray
    doubt: np.ndarray
    """The chance that it says nothing about its segment."""


def smooth(seen: Sightings, allowed: np.ndarray, partner: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The chance of each class on each segment.

    `allowed` has the classes that each segment can have. `change` is the chance, at each end of a segment, that the
    road starts afresh there. How often the model mistakes one class for another is estimated too (Dawid and Skene).
    """
    segments, classes = allowed.shape
    # Most of a town has no photos, and nothing to tell.
    is_seen = np.bincount(seen.segment, minlength=segments) > 0
    partner = np.where(np.repeat(is_seen, 2) | is_seen[partner >> 1], partner, -1)
    assumed = _ASSUMED_ACCURACY * np.eye(classes) + (1 - _ASSUMED_ACCURACY) / classes
    confusion, shares = assumed, np.full(classes, 1 / classes)
    for _ in range(_ROUNDS):
        likelihood = (1 - seen.doubt[:, None]) * confusion.T[seen.said] + seen.doubt[:, None] / classes
        scores = sum_by(seen.segment, seen.weight[:, None] * np.log(likelihood), segments)
        own = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-50))
        probabilities = _along_chains(own, _normalised(shares * allowed), partner, change)
        truth = probabilities[seen.segment] * seen.weight[:, None]
        confusion = _normalised(sum_by(seen.said, truth, classes).T + _ASSUMED_PHOTOS * assumed)
        confusion = (1 - _LEAST_ERROR) * confusion + _LEAST_ERROR / classes
        shares = (
            _normalised(truth.sum(axis=0) + _ASSUMED_PHOTOS) + 1 / classes
        ) / 2  # a rare class keeps a fair chance
    return probabilities


def _along_chains(own: np.ndarray, prior: np.ndarray, partner: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Each segment tells its neighbour what it sees itself and what it hears from its other side."""
    ends = np.flatnonzero(partner >= 0)
    sender, afresh = partner[ends] >> 1, change[ends, None]
    sees, expects = own[sender], prior[sender]
    heard = np.ones((len(partner), own.shape[1]))
    for _ in range(_SEGMENTS_HEARD):
        told = sees * heard[partner[ends] ^ 1]
        heard[ends] = (1 - afresh) * told / np.einsum("ij,ij->i", told, expects)[:, None] + afresh
    return _normalised(prior * own * heard[::2] * heard[1::2])


def sum_by(group: np.ndarray, rows: np.ndarray, groups: int) -> np.ndarray:
    return np.column_stack([np.bincount(group, column, groups) for column in rows.T]).astype(float)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)
