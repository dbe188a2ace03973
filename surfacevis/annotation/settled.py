"""Photos with an undisputed label. They are used as examples in the guide, and as decoys."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from surfacevis.annotation.flags import flags
from surfacevis.annotation.guide import EXAMPLES_A_CLASS, Examples
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import all_ledgers
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.runner.workspace import Workspace


class Settled(NamedTuple):
    image_id: str
    path: str
    label: str
    """`type/quality`."""
    is_confirmed: bool
    """It was corrected, or several people gave it and nobody gave another."""


def workspace_rounds(workspace: Workspace) -> dict[str, Rounds]:
    return {ledger.version: Rounds(History(ledger), ANY_PHOTO) for ledger in all_ledgers(workspace)}


def settled_photos(versions: list[Rounds]) -> list[Settled]:
    """Training photos that nobody is working on or has disputed, in any version. Confirmed ones come first."""
    paths: dict[str, str] = {}
    ruled_out: set[str] = set()
    labels: dict[str, set[str]] = defaultdict(set)
    confirmed = set()
    for rounds in versions:
        for photo, path, is_test in _handed_out(rounds):
            paths[photo] = path
            if is_test:
                ruled_out.add(photo)
        ruled_out |= rounds.holders.keys() | rounds.dissents.keys()
        flagged = flags(rounds).keys()
        for photo, (verdict, deciding, _) in rounds.labels.items():
            labels[photo].add(verdict.name)
            if opinions := rounds.shared_opinions.get(photo, {}):
                labels[photo].update(map(rounds.read.meaning, opinions.values()))
            if verdict.unusable or (flagged and rounds.opinions(photo).keys() <= flagged):
                ruled_out.add(photo)
            elif len(opinions) > 1 or deciding.name == "corrections":
                confirmed.add(photo)
    settled = (
        Settled(photo, paths[photo], min(names), photo in confirmed)
        for photo, names in labels.items()
        if len(names) == 1 and paths.get(photo) and photo not in ruled_out
    )
    return sorted(settled, key=lambda one: not one.is_confirmed)


def _handed_out(rounds: Rounds) -> Iterator[tuple[str, str, bool]]:
    for batch in (one.batch for one in rounds.by_number.values() if one.batch and one.name == "first"):
        for photo, path in batch.paths.items():
            yield photo, path, photo in batch.test_photos


def examples(workspace: Workspace, settled: list[Settled]) -> Examples:
    """The first few of each class, so that the guide does not change with every new label."""
    found: Examples = {}
    for one in settled:
        if len(found.get(one.label, ())) < EXAMPLES_A_CLASS and workspace.path(one.path).is_file():
            found.setdefault(one.label, {})[one.image_id] = one.path
    return found
