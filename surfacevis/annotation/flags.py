"""Signs of careless annotation. A flag changes no label: it tells the team whose work to look at."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from surfacevis.annotation.answers import PAGE, REVISE, Answer
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.voting import Verdict

# The p-values below which a person is flagged. The one for few changes is less strict, because that flag also requires
# ten times fewer changes than the others make.
CHANCE_OF_DISAGREEING, CHANCE_OF_FEW_CHANGES = 0.005, 0.02
MIN_ACCEPTED_DECOYS = 2
USUAL_DISAGREEMENT = 0.15


class _Pace(NamedTuple):
    tool: str
    where: str
    least_seconds: float
    run: int
    """How many answers in a row the median is taken over."""


_LABEL_STUDIO, _GRID = _Pace("", "in Label Studio", 1.0, 20), _Pace(PAGE, "on the labelling page", 0.2, 60)
Flags = Iterator[tuple[str, str]]


def flags(rounds: Rounds) -> dict[str, list[str]]:
    """For each flagged person: a phrase with figures for each flag."""
    found = defaultdict(list)
    for check in (_accepts_decoys, _accepts_everything, _is_too_fast, _often_disagrees):
        for person, phrase in check(rounds):
            found[person].append(phrase)
    return dict(found)


def flagged_in(versions: Iterable[Rounds]) -> set[str]:
    return {person for rounds in versions for person in flags(rounds)}


def _accepts_decoys(rounds: Rounds) -> Flags:
    shown: Counter[str] = Counter()
    accepted: Counter[str] = Counter()
    for task, answer in rounds.decoy_answers.items():
        if answer.kind != "skip":
            person, suggested = rounds.names.person(answer), task.batch.suggestion(task.annotator, task.image_id)
            shown[person] += 1
            accepted[person] += rounds.read(answer).surface == suggested.get("surface")
    for person, count in accepted.items():
        if count >= MIN_ACCEPTED_DECOYS and 2 * count > shown[person]:
            yield person, f"accepted {count:,} of {shown[person]:,} decoys"


def _accepts_everything(rounds: Rounds) -> Flags:
    """Photos are assigned at random, so everyone gets about the same share of wrong suggestions."""
    shown: Counter[str] = Counter()
    changed: Counter[str] = Counter()
    for answers, suggested in _alike_votes(rounds):
        person, reading = rounds.names.person(answers[0]), rounds.read(answers[0])
        shown[person] += len(answers)
        if suggested != (reading.surface, reading.smoothness)[: len(suggested)]:
            changed[person] += len(answers)
    for person, count in shown.items():
        others = (changed.total() - changed[person]) / max(1, shown.total() - count)
        is_far_below = changed[person] / count < others / 10
        own_share = count / shown.total()
        if is_far_below and _chance_of_at_most(changed[person], changed.total(), own_share) < CHANCE_OF_FEW_CHANGES:
            yield person, f"changed {changed[person]:,} of {count:,} suggestions, where the others change {others:.0%}"


def _alike_votes(rounds: Rounds) -> Iterator[tuple[list[Answer], tuple[str, ...]]]:
    """Votes that began from a suggestion, grouped by author, choice and suggestion: a type, perhaps with a quality."""
    groups: dict[tuple, list[Answer]] = defaultdict(list)
    author_and_choice = attrgetter("assigned_to", "annotator", "surface", "smoothness", "nostreet")
    for one in rounds.by_number.values():
        suggestions = one.batch.suggestions if one.batch and one.votes else {}
        for photo, suggested in suggestions.items():
            for answer in one.votes.get(photo, ()):
                groups[author_and_choice(answer), *suggested.values()].append(answer)
    return ((answers, key[1:]) for key, answers in groups.items())


def _is_too_fast(rounds: Rounds) -> Flags:
    for (person, votes), pace in product(rounds.batch_votes.items(), (_LABEL_STUDIO, _GRID)):
        # Label Studio gives 0 seconds where it did not measure.
        timed = [(one.updated_at, one.seconds) for one in votes if one.tool == pace.tool and one.seconds]
        seconds = [value for _, value in sorted(timed)]
        runs = [seconds[start : start + pace.run] for start in range(0, len(seconds) - pace.run + 1, pace.run)]
        if fast := [value for run in runs if median(run) < pace.least_seconds for value in run]:
            yield person, f"gave {len(fast):,} answers {pace.where} at {median(fast):.2g} s per photo"


def _often_disagrees(rounds: Rounds) -> Flags:
    """Compares answers with the label, on photos that several people saw. One grade of difference is allowed."""
    rank = rounds.ledger.workspace.settings.classes.rank

    def is_far(own: Verdict, label: Verdict) -> bool:
        if own.smoothness and label.smoothness:
            return own.surface != label.surface or abs(rank(own.smoothness) - rank(label.smoothness)) > 1
        return own.unusable != REVISE and bool(own.unusable) != bool(label.unusable)

    shared: Counter[str] = Counter()
    apart: Counter[str] = Counter()
    for photo, opinions in rounds.shared_opinions.items():
        if len(opinions) > 1 and (label := rounds.labels.get(photo)) and label.verdict.unusable != REVISE:
            for person, answer in opinions.items():
                shared[person] += 1
                apart[person] += is_far(rounds.verdict([answer]), label.verdict)
    for person, count in shared.items():
        others = (apart.total() - apart[person]) / max(1, shared.total() - count)
        usual = min(0.9, max(USUAL_DISAGREEMENT, 1.5 * others))
        if _chance_of_at_most(count - apart[person], count, 1 - usual) < CHANCE_OF_DISAGREEING:
            yield person, f"disagreed with the others on {apart[person]:,} of {count:,} shared photos"


def _chance_of_at_most(hits: int, trials: int, share: float) -> float:
    """The binomial distribution function, in logarithms so that thousands of trials do not overflow."""

    def chance_of(count: int) -> float:
        ways = math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        return math.exp(ways + count * math.log(share) + (trials - count) * math.log1p(-share))

    return sum(map(chance_of, range(hits + 1)))
