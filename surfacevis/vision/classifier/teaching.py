"""From scarce and noisy clues to a type for each photo, which the head then learns as if people had given it.

The descriptions give a first guess for every photo. Labels and tags then correct that guess where photos look like
theirs, and leave it alone elsewhere. So each label improves on the start, and a type that nobody labelled is kept.
Both stages are Gaussian process regressions on the photos' similarity.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from surfacevis.vision.classifier.fitting import standardising
from surfacevis.vision.classifier.head import Targets

SAMPLE = 400  # photos that the image-text model sees
_EXEMPLARS = 15  # of each type: the photos that the words are surest of. At least a quarter of a type is taken
_WORD_NOISE, _LABEL_NOISE, _TAG_NOISE = 1.0, 0.03, 0.3
_WAY_NOISE = 0.7  # a wrong tag is wrong for every photo of its way
_WRONG_TAGS = 0.2  # the share of ways that is assumed, before their photos are compared
_DOUBTING_ROUNDS = 2
_SHARPNESS = 6  # from scores to logits
_SAME_STRETCH = 0.2  # what two frames of one stretch have in common, beyond their looks
_REACH = 1.5  # how quickly a correction fades as photos differ
_ACROSS_GUESSES = 0.3  # the share of a correction that reaches photos which the words take for another type
# The lead of a guess over the next kind: for the photo to be remembered as familiar, and to be learnt from.
_MIN_LEAD, _CLEAR_LEAD = 0.3, 0.8
_GUESS_TRUST, _TAG_TRUST = 0.3, 0.5


@dataclass(frozen=True)
class Clues:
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

    def only(self, rows: np.ndarray) -> "Clues":
        """With the labels and tags of these photos alone."""
        hidden = torch.ones(len(self.ways), dtype=torch.bool)
        hidden[rows] = False

        def masked(targets: Targets) -> Targets:
            kinds, ranks, usable = targets
            return Targets(kinds.masked_fill(hidden, -1), ranks.masked_fill(hidden, torch.nan), usable)

        return replace(self, labels=masked(self.labels), tags=masked(self.tags))


class Lesson(NamedTuple):
    kinds: torch.Tensor
    """Of every photo, as in `Clues`. -1 where nothing can be said."""
    rows: np.ndarray
    """The photos to learn from, which the rest describes."""
    targets: Targets
    trust: torch.Tensor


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


class Teacher:
    def __init__(self, similar: torch.Tensor, clues: Clues) -> None:
        together = _SAME_STRETCH * (clues.stretches[:, None] == clues.stretches)
        together.fill_diagonal_(0)
        lengths = similar.diagonal().sqrt().clamp(min=1e-6)
        self._nearness = (_REACH * (similar / lengths / lengths[:, None] - 1)).exp() + together
        self._nearness.diagonal().add_(_SAME_STRETCH)
        self._guess = torch.zeros(len(similar), clues.types + 1)
        if clues.words is not None:
            scores = _guess(similar + 1 + together + _SAME_STRETCH * torch.eye(len(similar)), clues.words)
            # A timid guess would be corrected by every tag that agrees with it, until the common type has all.
            self._guess = (_SHARPNESS * scores).softmax(dim=1)
            alike = self._guess.sqrt() @ self._guess.sqrt().T
            self._nearness *= _ACROSS_GUESSES + (1 - _ACROSS_GUESSES) * alike

    def lesson(self, clues: Clues) -> Lesson:
        """`clues` are the teacher's own, or those less some labels and tags."""
        # A way's tag says nothing about a photo that shows snow or a wall.
        shown = clues.tags.kinds.masked_fill(self._guess.argmax(dim=1) == clues.types, -1)
        clues = replace(clues, tags=clues.tags._replace(kinds=shown))
        is_labelled, scores = clues.labels.kinds >= 0, self._corrected(clues)
        tags = clues.tags.kinds.where(clues.tags.kinds == scores.argmax(dim=1), -1)  # the others were outvoted
        best, guessed = scores.topk(2, dim=1)
        lead = (best[:, 0] - best[:, 1]) * (clues.words is not None)
        kinds = clues.labels.kinds.where(is_labelled, tags.where(tags >= 0, guessed[:, 0].where(lead >= _MIN_LEAD, -1)))
        ranks = clues.labels.ranks.where(is_labelled, clues.tags.ranks.where(tags >= 0, torch.nan))
        trust = torch.where(is_labelled, 1, torch.where(tags >= 0, _TAG_TRUST, _GUESS_TRUST))
        usable = kinds < clues.types
        is_clear = (tags >= 0) | (lead >= _CLEAR_LEAD)
        for kind in kinds[kinds >= 0].unique():  # a type that is never that clear is learnt from its better half
            own = (kinds == kind).nonzero()[:, 0]
            is_clear[own[lead[own].argsort(descending=True, stable=True)[: max(len(own) // 2, _EXEMPLARS)]]] = True
        rows = ((is_clear & usable) | is_labelled).nonzero()[:, 0].numpy()  # only people reject a photo
        return Lesson(kinds, rows, Targets(kinds.where(usable, -1), ranks, usable.float()).at(rows), trust[rows])

    def _unopposed(self, kinds: torch.Tensor) -> torch.Tensor:
        """The sure guesses of a type that no label or tag names, unless those often fall on its photos.

        They stand in for tags. Nothing else would confirm the type, so a few corrections would erase it.
        """
        (chance, guessed), has_clue = self._guess.max(dim=1), (kinds >= 0).float()
        is_sure = chance > 0.5
        of_kind = functional.one_hot(guessed, self._guess.shape[1]) * is_sure[:, None]
        opposed = has_clue @ of_kind.float() / of_kind.sum(dim=0).clamp(min=1)
        return is_sure & (kinds < 0) & ~torch.isin(guessed, kinds) & (opposed[guessed] < has_clue.mean() / 2)

    def _corrected(self, clues: Clues) -> torch.Tensor:
        """The guess, moved towards the labels and tags. A tag counts as far as everything else bears it out."""
        is_labelled = clues.labels.kinds >= 0
        kinds = clues.labels.kinds.where(is_labelled, clues.tags.kinds)
        stands_in = self._unopposed(kinds)
        kinds = self._guess.argmax(dim=1).where(stands_in, kinds)
        known = (kinds >= 0).nonzero()[:, 0]
        is_tag, ways, kinds = ~is_labelled[known], clues.ways[known], kinds[known]
        same_way = ((ways[:, None] == ways) & is_tag[:, None] & is_tag).fill_diagonal_(True).float()
        noise = _WAY_NOISE * same_way * is_tag + torch.where(is_tag, _TAG_NOISE, _LABEL_NOISE).diag()
        said, nearness = functional.one_hot(kinds, clues.types + 1), self._nearness[:, known]
        errors, probabilities = said - self._guess[known], torch.ones(len(known))
        for _ in range(_DOUBTING_ROUNDS if is_tag.any() else 0):
            inverse = torch.linalg.inv(nearness[known] + noise / probabilities**2)
            without_own_way = said - torch.linalg.solve(inverse * same_way, inverse @ errors)
            expected = (_SHARPNESS * same_way @ without_own_way / same_way.sum(dim=1, keepdim=True)).softmax(dim=1)
            borne_out = (expected * said).sum(dim=1)
            right, wrong = (1 - _WRONG_TAGS) * borne_out, _WRONG_TAGS * (1 - borne_out) / max(clues.types - 1, 1)
            probabilities = (right / (right + wrong)).clamp(min=0.03).where(is_tag, 1)
        return self._guess + nearness @ torch.linalg.solve(nearness[known] + noise / probabilities**2, errors)


def _guess(similar: torch.Tensor, words: torch.Tensor) -> torch.Tensor:
    """A score near 1 for each photo's kind, learnt from the exemplars of those kinds that the words are sure of.

    A town need not have every type, so a kind with no such photo gets none.
    """
    seen = (~words[:, 0].isnan()).nonzero()[:, 0]
    probabilities, kinds = _without_bias(words[seen]).softmax(dim=1).max(dim=1)
    exemplars = []
    for kind in range(words.shape[1]):
        own = ((kinds == kind) & (probabilities > 0.5)).nonzero()[:, 0]
        exemplars.append(
            own[probabilities[own].argsort(descending=True, stable=True)[: max(_EXEMPLARS, len(own) // 4)]]
        )
    chosen = torch.cat(exemplars)
    wanted, rows = functional.one_hot(kinds[chosen], words.shape[1]).float(), seen[chosen]
    # Common types would drown the rare, so each exemplar of theirs counts for less.
    counts = wanted.sum(dim=0).clamp(min=10)
    noise = _WORD_NOISE * (wanted @ counts) / counts.mean()
    scores = similar[:, rows] @ torch.linalg.solve(similar[rows][:, rows] + noise.diag(), wanted)
    # One odd photo has no lookalikes to bear it out, and its neighbours would outvote it.
    is_odd = (kinds == words.shape[1] - 1) & (probabilities > 0.5)
    scores[seen[is_odd]] = functional.one_hot(kinds[is_odd], words.shape[1]).float()
    return scores


def _without_bias(logits: torch.Tensor) -> torch.Tensor:
    """Some words come second for any road. Half of a type's usual standing on other types' photos is taken off.

    The type that stands highest is treated like the next: it may simply be the only one in town.
    """
    behind = logits[:, :-1] - logits[:, :-1].amax(dim=1, keepdim=True)
    standing = behind.sum(dim=0) / (behind < 0).sum(dim=0).clamp(min=1)
    standing = standing.clamp(max=standing.sort().values[-2:][0])
    return logits - functional.pad(standing - standing.max(), (0, 1)) / 2
