"""One photo's label, from all its rounds. A later round overrides an earlier one, unless it is one person against
several.
"""

from typing import NamedTuple

from surfacevis.annotation.answers import REVISE, Answer, standing
from surfacevis.annotation.placement import Placement, Round
from surfacevis.annotation.voting import Verdict, is_lone_dissent


class Label(NamedTuple):
    verdict: Verdict
    round: Round
    votes: list[Answer]


class Decision(NamedTuple):
    label: Label | None
    opinions: dict[str, Answer]
    """By person: their latest vote, in any round since the photo's last correction."""
    dissent: Label | None = None
    """A lone dissent that did not win, and that no further person has answered yet."""


def decide(placed: Placement, photo: str, rounds: list[Round], before: Decision) -> Decision:
    """`rounds` are the photo's, oldest first. `before` is what other versions had decided."""
    label, opinions, dissent = before
    for one in rounds:
        if not (votes := one.votes.get(photo)):
            continue
        new = Label(placed.verdict(votes), one, votes)
        if not one.chunk:
            opinions = {}
        elif one.name == "recheck" and label:
            opinions = {person: answer for person, answer in opinions.items() if answer not in label.votes}
        earlier = [placed.verdict([answer]) for answer in opinions.values()]
        opinions = opinions | {placed.names.person(answer): answer for answer in votes}
        if dissent and label and one.name == "dissent":
            label, dissent = _after_dissent(placed, label, dissent, new, list(opinions.values())), None
        elif (
            label
            and one.batch
            and one.batch.is_checked
            and len(votes) == 1
            and is_lone_dissent(new.verdict, label.verdict, earlier)
        ):
            dissent = new
        else:
            label, dissent = new, None
    return Decision(label, opinions, dissent)


def _after_dissent(placed: Placement, label: Label, dissent: Label, further: Label, everyone: list[Answer]) -> Label:
    """The dissent wins if a further person agrees with it."""
    if further.verdict.name == dissent.verdict.name:
        return further._replace(votes=list(standing([*dissent.votes, *further.votes]).values()))
    return Label(placed.verdict(everyone), further.round, everyone) if label.verdict.unusable == REVISE else label
