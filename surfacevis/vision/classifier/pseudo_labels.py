"""From the descriptions, OSM's tags and a few labels to each photo's probability of each type: its pseudo-label.

The image-text model gives a first guess. Labels and tags correct that guess where photos look like theirs, and leave
it alone elsewhere. So each label improves on the start, and a type that nobody labelled is kept. Both stages are
Gaussian process regressions on the photos' similarity.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from surfacevis.vision.classifier.fitting import standardising
from surfacevis.vision.classifier.head import Targets

SAMPLE = 400  # photos that the image-text model sees
_WORD_NOISE, _LABEL_NOISE, _TAG_NOISE = 1.0, 0.03, 0.3
_WAY_NOISE = 0.5  # a wrong tag is wrong for every photo of its way
_WRONG_TAGS = 0.2  # the share of ways that is assumed, before their photos are compared
_TAG_CHECKS = 2  # rounds in which each way's tag is compared with what all else says of its photos
_TAG_SHARPNESS = 6  # from the corrected scores to logits, in those rounds
_SAME_STRETCH = 0.2  # what two frames of one stretch have in common, beyond their looks
_DECAY = 1.5  # how quickly one photo's influence on another fades as they differ
_ACROSS_GUESSES = 0.3  # the share of a correction that reaches photos which the words take for another type
_BIAS_REMOVED = 0.75
_GUESS_WEIGHT, _TAG_WEIGHT = 0.3, 0.5  # a label has 1


@dataclass(frozen=True)
class Evidence:
    """One entry a photo. After the types comes one more kind: a photo that shows no surface."""

    types: int
    labels: Targets
    """A rejected photo has the last kind, and one without a label -1."""
    tags: Targets
    ways: torch.Tensor
    stretches: torch.Tensor
    """Numbers that the photos of one way, and neighbouring frames, have in common."""
    words: torch.Tensor | None = None
    """The image-text model's logits for each kind, and NaN outside its sample."""

    def only(self, rows: np.ndarray) -> "Evidence":
        """With the labels and tags of these photos alone."""
        hidden = torch.ones(len(self.ways), dtype=torch.bool)
        hidden[rows] = False
        labels, tags = (each._replace(kinds=each.kinds.masked_fill(hidden, -1)) for each in (self.labels, self.tags))
        return replace(self, labels=labels, tags=tags)


class PseudoLabels(NamedTuple):
    kinds: torch.Tensor
    """The likeliest of every photo, as in `Evidence`. -1 where nothing can be said."""
    rows: np.ndarray
    """The photos to learn from, which the rest describes."""
    targets: Targets
    weights: torch.Tensor


def similarities(features: np.ndarray) -> torch.Tensor:
    rows = torch.from_numpy(features).float()
    mean, scale = standardising(rows)
    rows = (rows - mean) / scale
    return rows @ rows.T


def varied_sample(similar: torch.Tensor, count: int = SAMPLE) -> list[int]:
    """Each next photo is drawn by how far it is from those before (as in k-means++), so rare surfaces come up."""
    generator, lengths = torch.Generator().manual_seed(0), similar.diagonal()
    chosen, gaps = [0], torch.full((len(similar),), torch.inf)
    while len(chosen) < min(count, len(similar)):
        gaps = gaps.minimum((lengths + lengths[chosen[-1]] - 2 * similar[chosen[-1]]).clamp(min=1e-9))
        gaps[chosen[-1]] = 0
        chosen.append(int(torch.multinomial(gaps, 1, generator=generator)))
    return sorted(chosen)


class PseudoLabeller:
    def __init__(self, similar: torch.Tensor, evidence: Evidence) -> None:
        lengths = similar.diagonal().sqrt().clamp(min=1e-6)
        self._kernel = (_DECAY * (similar / lengths / lengths[:, None] - 1)).exp()
        self._kernel += _SAME_STRETCH * (evidence.stretches[:, None] == evidence.stretches)
        self._guess = torch.zeros(len(similar), evidence.types + 1)
        if evidence.words is not None:
            self._guess = _first_guess(self._kernel, evidence.words)
            directions = functional.normalize(self._guess)
            self._kernel *= _ACROSS_GUESSES + (1 - _ACROSS_GUESSES) * directions @ directions.T

    def pseudo_labels(self, evidence: Evidence) -> PseudoLabels:
        """`evidence` is the labeller's own, or that less some labels and tags."""
        # A way's tag says nothing about a photo that shows snow or a wall.
        tags = evidence.tags.kinds.masked_fill(self._guess.argmax(dim=1) == evidence.types, -1)
        labels, is_labelled = evidence.labels.kinds, evidence.labels.kinds >= 0
        scores = self._corrected(labels.where(is_labelled, tags), is_labelled, evidence.ways)
        has_tag = tags == scores.argmax(dim=1)  # the other tags were outvoted
        is_guessed = ~(is_labelled | has_tag) & (evidence.words is not None)
        kinds = labels.where(is_labelled, scores.argmax(dim=1).where(has_tag | is_guessed, -1))
        is_surface = (kinds >= 0) & (kinds < evidence.types)

        shares = functional.one_hot(kinds.clamp(min=0), evidence.types + 1).float()
        shares[is_guessed] = functional.normalize(scores[is_guessed].clamp(min=0), p=1)
        ranks = evidence.labels.ranks.where(is_labelled, evidence.tags.ranks.where(has_tag, torch.nan))
        targets = Targets(kinds.where(is_surface, -1), ranks, is_surface.float(), shares[:, :-1])
        weights = torch.where(is_labelled, 1, torch.where(has_tag, _TAG_WEIGHT, _GUESS_WEIGHT))
        rows = (is_surface | is_labelled).nonzero()[:, 0].numpy()  # only people reject a photo
        return PseudoLabels(kinds, rows, targets.at(rows), weights[rows])

    def _anchors(self, kinds: torch.Tensor) -> torch.Tensor:
        """The photos guessed to be of a type that no label or tag names, unless those often fall on such photos.

        They hold the guess in place. Nothing else would confirm the type, so corrections around it would erase it.
        """
        guessed, is_named = self._guess.argmax(dim=1), (kinds >= 0).float()
        of_kind = functional.one_hot(guessed, self._guess.shape[1]).float()
        named_otherwise = is_named @ of_kind / of_kind.sum(dim=0).clamp(min=1)
        is_unopposed = ~torch.isin(guessed, kinds) & (named_otherwise[guessed] < is_named.mean() / 2)
        return is_unopposed & (kinds < 0) & self._guess.any(dim=1)

    def _corrected(self, kinds: torch.Tensor, is_labelled: torch.Tensor, ways: torch.Tensor) -> torch.Tensor:
        """The guess, moved towards the labels and tags. A tag counts as far as everything else agrees with it."""
        known = ((kinds >= 0) | self._anchors(kinds)).nonzero()[:, 0]
        kinds, ways, guess, kernel = kinds[known], ways[known], self._guess[known], self._kernel[:, known]
        is_weak, is_tag = ~is_labelled[known], ~is_labelled[known] & (kinds >= 0)
        same_way = ((ways[:, None] == ways) & is_tag[:, None] & is_tag).fill_diagonal_(True).float()
        noise = _WAY_NOISE * same_way * is_tag + torch.where(is_weak, _TAG_NOISE, _LABEL_NOISE).diag()
        chance, guessed = guess.max(dim=1)
        said = functional.one_hot(kinds.where(kinds >= 0, guessed), guess.shape[1])
        said = said.where(((kinds >= 0) | (chance > 0.5))[:, None], guess)  # an unsure anchor stays unsure
        errors, credibility = said - guess, torch.ones(len(known))
        for _ in range(_TAG_CHECKS if is_tag.any() else 0):
            inverse = torch.linalg.inv(kernel[known] + noise / credibility**2)
            without_own_way = said - torch.linalg.solve(inverse * same_way, inverse @ errors)
            way_means = same_way @ without_own_way / same_way.sum(dim=1, keepdim=True)
            agreement = ((_TAG_SHARPNESS * way_means).softmax(dim=1) * said).sum(dim=1)
            right, wrong = (1 - _WRONG_TAGS) * agreement, _WRONG_TAGS * (1 - agreement) / max(guess.shape[1] - 2, 1)
            credibility = (right / (right + wrong)).clamp(min=0.03).where(is_tag, 1)
        return self._guess + kernel @ torch.linalg.solve(kernel[known] + noise / credibility**2, errors)


def _first_guess(kernel: torch.Tensor, words: torch.Tensor) -> torch.Tensor:
    """Each photo's probabilities, from the words' logits for the photos that look like it."""
    seen = (~words[:, 0].isnan()).nonzero()[:, 0]
    logits = _without_bias(words[seen])
    logits -= logits[:, :-1].mean(dim=1, keepdim=True)
    smoothed = kernel[:, seen] @ torch.linalg.solve(kernel[seen][:, seen] + _WORD_NOISE * torch.eye(len(seen)), logits)
    # A single picture of a wall has no lookalikes, and the roads nearest to it would outvote it.
    is_no_surface = logits.argmax(dim=1) == logits.shape[1] - 1
    smoothed[seen[is_no_surface]] = logits[is_no_surface]
    return smoothed.softmax(dim=1)


def _without_bias(logits: torch.Tensor) -> torch.Tensor:
    """Some words come second for any road. So most of a type's mean score on other types' photos is taken off.

    The type that scores highest there is treated like the next: it may simply be the only one in town.
    """
    behind = logits[:, :-1] - logits[:, :-1].amax(dim=1, keepdim=True)
    bias = behind.sum(dim=0) / (behind < 0).sum(dim=0).clamp(min=1)
    bias = bias.clamp(max=bias.sort().values[-2:][0])
    return logits - _BIAS_REMOVED * functional.pad(bias - bias.max(), (0, 1))
