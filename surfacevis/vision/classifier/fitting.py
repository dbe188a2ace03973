"""Fitting the head to features in closed form, and calibrating it on photos that it has not seen."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial

import numpy as np
import torch

from surfacevis.config.classes import Classes
from surfacevis.prediction.splits import Fold
from surfacevis.prediction.table import MIN_EXAMPLES
from surfacevis.vision.classifier.head import Head, Targets

PENALTY = 0.3  # on features scaled to unit length
_LOGIT = 5.0  # the lead that the right answer is fitted to have, before calibration
_MIN_GRADED = 8


def fit(
    features: np.ndarray,
    shifts: np.ndarray,
    targets: Targets,
    classes: Classes,
    folds: list[Fold],
    min_rejections: int,
    importance: torch.Tensor | None = None,
) -> tuple[Head, torch.Tensor]:
    """The head, and each photo's outputs from a head that saw neither it nor its place (NaN if there is none).

    `shifts` are changes of the features that should leave the type alone. They carry no labels. `importance` is how
    much each photo counts, where a person's label has 1.
    """
    head, rows = Head(features.shape[1], classes), torch.from_numpy(features).float()
    head.mean, head.scale = standardising(rows)
    rows, moves = head.standardised(rows), torch.from_numpy(shifts).float() / head.scale
    importance = torch.ones(len(rows)) if importance is None else importance
    judges_usable = min(targets.usable.sum(), (1 - targets.usable).sum()).item() >= min_rejections

    unseen = torch.full((len(rows), len(head.learnt)), torch.nan)
    for train, held_out in folds:
        weights, biases = _solve(head, rows[train], moves, targets.at(train), importance[train], judges_usable)
        unseen[held_out] = rows[held_out] @ weights.T + biases
    weights, biases = _solve(head, rows, moves, targets, importance, judges_usable)
    head.learnt = ~biases.isnan()
    head.linear.load_state_dict({"weight": weights, "bias": biases.nan_to_num()})
    return head, calibrate(head, unseen, targets)


def refit(head: Head, features: np.ndarray, targets: Targets, importance: torch.Tensor) -> Head:
    """A head that has learnt other targets, with the calibration of one that was just fitted."""
    other, (gain, shift) = deepcopy(head), head.calibration
    rows = head.standardised(torch.from_numpy(features))
    weights, biases = _solve(head, rows, rows[:0], targets, importance, bool(head.learnt[head.usable_part]))
    other.learnt = ~biases.isnan()
    other.learnt[head.value_part] &= head.learnt[head.value_part]
    other.linear.load_state_dict({"weight": weights * gain[:, None], "bias": (biases * gain + shift).nan_to_num()})
    return other


def standardising(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean and the scale that give every feature the same spread, and a row a length of about 1."""
    spread = rows.std(dim=0, correction=0)
    return rows.mean(dim=0), (spread + 0.01 * spread.mean() + 1e-6) * rows.shape[1] ** 0.5


def withhold_grades(head: Head, unseen: torch.Tensor, targets: Targets) -> None:
    """Keep a type's grades only if they beat its mean grade on held-out photos, by more than chance would."""
    for kind in range(len(head.types)):
        output = head.value_part.start + kind
        graded = (targets.kinds == kind) & ~targets.ranks.isnan() & ~unseen[:, output].isnan()
        ranks, values = targets.ranks[graded], unseen[graded, output]
        gains = (ranks - ranks.mean()).square() - (ranks - values).square()
        is_tested = len(ranks) >= _MIN_GRADED and len(ranks.unique()) > 1
        head.learnt[output] &= is_tested and bool(gains.mean() > gains.std() / len(gains) ** 0.5)


def _solve(
    head: Head,
    rows: torch.Tensor,
    shifts: torch.Tensor,
    targets: Targets,
    importance: torch.Tensor,
    judges_usable: bool,
) -> tuple[torch.Tensor, torch.Tensor]:
    """Ridge regressions for the type, for each type's quality, and for usable. An output not learnt has a NaN bias."""
    weights, biases = torch.zeros_like(head.linear.weight), torch.full_like(head.linear.bias, torch.nan)
    counts = torch.bincount(targets.kinds[targets.kinds >= 0], minlength=len(head.types))
    # Pseudo-labels tell of every type, if only that it is unlikely.
    known = ((counts >= MIN_EXAMPLES) | targets.shares.frac().any()).nonzero()[:, 0]
    if len(known):
        typed = torch.isin(targets.kinds, known)
        logits = _LOGIT * targets.shares[typed][:, known]
        balanced = _balancing(targets.kinds[typed]) * importance[typed]
        weights[known], biases[known] = _ridge(rows[typed], logits, balanced, shifts)
    for kind in known.tolist():
        graded = (targets.kinds == kind) & ~targets.ranks.isnan()
        if graded.sum() >= MIN_EXAMPLES:
            output = [head.value_part.start + kind]
            weights[output], biases[output] = _ridge(rows[graded], targets.ranks[graded, None], importance[graded])
    if judges_usable and len(targets.usable.unique()) == 2:
        output = [head.usable_part]
        logits = _LOGIT * (targets.usable[:, None] - 0.5)
        weights[output], biases[output] = _ridge(rows, logits, _balancing(targets.usable) * importance)
    return weights, biases


def _balancing(labels: torch.Tensor) -> torch.Tensor:
    """Weights with a mean of 1, under which every label counts the same."""
    _, positions, counts = labels.unique(return_inverse=True, return_counts=True)
    return (len(labels) / len(counts) / counts)[positions]


def _ridge(
    rows: torch.Tensor, wanted: torch.Tensor, importance: torch.Tensor, shifts: torch.Tensor | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Solves whichever system is smaller: photos by photos, or features by features.

    The `shifts` are fitted to change nothing, and together weigh as much as the photos.
    """
    share, root = importance / importance.sum(), importance.sqrt()[:, None]
    centre, average = share @ rows, share @ wanted
    rows, wanted = (rows - centre).mul_(root), (wanted - average) * root
    if shifts is not None and len(shifts):
        wanted = torch.cat([wanted, torch.zeros(len(shifts), wanted.shape[1])])
        rows = torch.cat([rows, shifts * (importance.sum() / len(shifts)) ** 0.5])
    few = rows.shape[0] < rows.shape[1]
    gram = rows @ rows.T if few else rows.T @ rows
    gram.diagonal().add_(PENALTY)
    solution = torch.cholesky_solve(wanted if few else rows.T @ wanted, torch.linalg.cholesky(gram))
    weights = (rows.T @ solution if few else solution).T
    return weights, average - weights @ centre


def calibrate(head: Head, unseen: torch.Tensor, targets: Targets) -> torch.Tensor:
    """Scale the head so that its probabilities come true on these outputs. Returns them, scaled likewise."""
    gain, shift = torch.ones(unseen.shape[1]), torch.zeros(unseen.shape[1])
    own_logit = unseen[:, head.type_part].gather(1, targets.kinds.clamp(min=0)[:, None])[:, 0]
    typed = (targets.kinds >= 0) & ~own_logit.isnan()
    logits, shares = head.type_logits(unseen[typed]), targets.shares[typed]
    temperature = _likeliest(lambda log: (logits * log.exp()).softmax(dim=1), shares, torch.tensor(0.0))
    gain[head.type_part] = temperature.exp()

    values = head.value_of(unseen, targets.kinds)
    graded = typed & ~values.isnan() & ~targets.ranks.isnan()
    by_grade = partial(head.grade_probabilities, values[graded], targets.kinds[graded])
    grades = targets.ranks[graded, None] == torch.arange(len(head.classes.qualities)) + 1
    head.curves = _likeliest(by_grade, grades, head.curves)

    judged = ~unseen[:, head.usable_part].isnan()
    scores, usable = unseen[judged, head.usable_part], targets.usable[judged]

    def no_and_yes(line: torch.Tensor) -> torch.Tensor:
        return torch.stack([torch.zeros_like(scores), scores * line[0].exp() + line[1]], dim=1).softmax(dim=1)

    line = _likeliest(no_and_yes, torch.stack([1 - usable, usable], dim=1), torch.zeros(2))
    gain[head.usable_part], shift[head.usable_part] = line[0].exp(), line[1]
    head.learnt[head.usable_part] &= len(usable.unique()) == 2  # untested, it could make the filter discard good photos

    with torch.no_grad():
        head.linear.weight *= gain[:, None]
        head.linear.bias.mul_(gain).add_(shift)
    head.calibration = gain, shift
    return unseen * gain + shift


def _likeliest(
    probabilities: Callable[[torch.Tensor], torch.Tensor], truths: torch.Tensor, start: torch.Tensor
) -> torch.Tensor:
    """The parameters that make the truths likeliest. A penalty keeps them near `start` when photos are few."""
    parameters = start.double().clone().requires_grad_()
    optimiser = torch.optim.LBFGS([parameters], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        negative_log_likelihood = -(truths * (probabilities(parameters) + 1e-9).log()).sum()
        total = (negative_log_likelihood + (parameters - start).square().sum()) / (len(truths) + 1)
        total.backward()
        return total

    optimiser.step(loss)
    return parameters.detach().float()
