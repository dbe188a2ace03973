"""Smoothing noisy predictions along roads, with a hidden Markov model over chains of segments."""

from dataclasses import dataclass

import numpy as np

_ASSUMED_ACCURACY, _ASSUMED_PHOTOS = 0.85, 20  # the prior on the model's accuracy, and its weight
_LEAST_ERROR = 0.03  # neighbouring photos share errors, so comparing them underestimates the error rate
_ROUNDS = 4
_NEIGHBOURS_USED = 8  # on each side


@dataclass(frozen=True)
class Observations:
    """One entry for each prediction."""

    segment: np.ndarray
    predicted: np.ndarray
    """The number of the predicted class."""
    weight: np.ndarray
    noise: np.ndarray
    """The probability that it is uninformative: a guess, or a photo of another segment."""


def smooth(observed: Observations, allowed: np.ndarray, partner: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The chance of each class on each segment.

    `allowed` has the classes that each segment can have. `change` is the probability, at each end of a segment, that
    the next segment's class is unrelated. The model's confusion matrix is estimated too (Dawid and Skene).
    """
    segments, classes = allowed.shape
    # Skip the links between segments without photos, which are most of a town.
    has_photos = np.bincount(observed.segment, minlength=segments) > 0
    partner = np.where(np.repeat(has_photos, 2) | has_photos[partner >> 1], partner, -1)
    assumed = _ASSUMED_ACCURACY * np.eye(classes) + (1 - _ASSUMED_ACCURACY) / classes
    confusion, shares = assumed, np.full(classes, 1 / classes)
    for _ in range(_ROUNDS):
        likelihood = (1 - observed.noise[:, None]) * confusion.T[observed.predicted] + observed.noise[:, None] / classes
        scores = sum_by(observed.segment, observed.weight[:, None] * np.log(likelihood), segments)
        own_likelihood = np.exp((scores - scores.max(axis=1, keepdims=True)).clip(-50))
        probabilities = _along_chains(own_likelihood, _normalised(shares * allowed), partner, change)
        truth = probabilities[observed.segment] * observed.weight[:, None]
        confusion = _normalised(sum_by(observed.predicted, truth, classes).T + _ASSUMED_PHOTOS * assumed)
        confusion = (1 - _LEAST_ERROR) * confusion + _LEAST_ERROR / classes
        # Averaged with a uniform prior, so that a rare class stays possible.
        shares = (_normalised(truth.sum(axis=0) + _ASSUMED_PHOTOS) + 1 / classes) / 2
    return probabilities


def _along_chains(own_likelihood: np.ndarray, prior: np.ndarray, partner: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Belief propagation: each segment passes on its own evidence, combined with the message from its other end."""
    ends = np.flatnonzero(partner >= 0)
    sender, changes = partner[ends] >> 1, change[ends, None]
    sender_likelihood, sender_prior = own_likelihood[sender], prior[sender]
    messages = np.ones((len(partner), own_likelihood.shape[1]))
    for _ in range(_NEIGHBOURS_USED):
        belief = sender_likelihood * messages[partner[ends] ^ 1]
        messages[ends] = (1 - changes) * belief / np.einsum("ij,ij->i", belief, sender_prior)[:, None] + changes
    return _normalised(prior * own_likelihood * messages[::2] * messages[1::2])


def sum_by(group: np.ndarray, rows: np.ndarray, groups: int) -> np.ndarray:
    return np.column_stack([np.bincount(group, column, groups) for column in rows.T]).astype(float)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=-1, keepdims=True)
