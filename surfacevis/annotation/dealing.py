"""Assigning new photos to annotators: equal shares, second opinions and decoys."""

from collections import Counter
from collections.abc import Callable, Container, Iterable
from math import ceil, floor
from random import Random
from typing import Any

import numpy as np
import pandas as pd

from surfacevis.annotation.batches import Purpose, TaskId, suggestions_in
from surfacevis.annotation.flags import flagged_in
from surfacevis.annotation.history import paused_garbage_collection
from surfacevis.annotation.label_table import is_in
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.annotation.names import annotators
from surfacevis.annotation.rounds import Rounds
from surfacevis.annotation.settled import Settled, examples, settled_photos, workspace_rounds
from surfacevis.config.version import REVIEWS, Version
from surfacevis.runner.workspace import Workspace
from surfacevis.sampling.hashing import random_keys, random_order

Lists = dict[str, list[str]]
"""Each annotator's photos."""


@paused_garbage_collection()
def hand_out(
    workspace: Workspace,
    version: Version,
    chunk: str,
    photos: pd.DataFrame,
    *,
    inter_rater: bool = False,
    prelabels: bool = True,
) -> list[Entry]:
    """Assign photos to annotators, with one ledger entry per batch. Skips those that this chunk has handed out.

    `photos` has `image_id` and `path`; other columns are kept. The suggestion is `suggested_surface` and
    `suggested_smoothness`, or else `surface` and `smoothness`. Tasks are shuffled, but a review keeps its ranking.
    """
    earlier = Ledger(workspace, version.name).rows("handout", chunk=chunk, columns=["image_id"])["image_id"]
    photos = photos[~is_in(photos["image_id"], earlier)].drop_duplicates("image_id")
    if photos.empty:
        return []
    names, versions = annotators(workspace.settings, version), workspace_rounds(workspace)
    ids, prelabels = photos["image_id"].tolist(), prelabels and not inter_rater
    if inter_rater:
        lists = dict.fromkeys(names, ids)
    elif chunk in REVIEWS.values():
        lists = assign_to_unseen(
            ids, names, lambda photo: _seen_by(versions.values(), photo), flagged_in(versions.values())
        )
    else:
        lists = _even_shares(photos, names, version, len(earlier), workspace.settings.checks.second_opinions)

    settled = settled_photos(list(versions.values()))
    guide, share = examples(workspace, settled), workspace.settings.checks.decoys
    outgoing = set(ids)
    supply = [one for one in settled if one.is_confirmed and one.image_id not in outgoing]
    decoys = _Decoys(workspace, version, supply, list(versions.values())) if share and prelabels else None
    return add_batches(
        workspace, version, chunk, photos, lists, "first", prelabels=prelabels, decoys=decoys, examples=guide
    )


def _seen_by(versions: Iterable[Rounds], photo: str) -> set[str]:
    return {name for rounds in versions for name in rounds.seen_here_by(photo)}


def assign_to_unseen(
    photos: Iterable[str], names: list[str], seen_by: Callable[[str], set[str]], flagged: Container[str] = ()
) -> Lists:
    """Assign each photo to someone who has not seen it, if possible.

    Among those, prefer people who are not flagged, and then the person with the fewest photos.
    """
    lists: Lists = {name: [] for name in names}
    for photo in photos:
        seen = seen_by(photo)
        lists[min(names, key=lambda name: (name in seen, name in flagged, len(lists[name])))].append(photo)
    return lists


def _even_shares(photos: pd.DataFrame, names: list[str], version: Version, dealt_before: int, share: float) -> Lists:
    """Round robin within each class, continued from the last hand-out, so that nobody always gets the remainder."""
    known = photos.reindex(columns=["suggested_surface", "surface", "smoothness", "split"]).astype("string").fillna("")
    order = np.lexsort((random_keys(photos["image_id"], version.seed, "deal"), *known.to_numpy(str).T[::-1]))
    is_test = ((known["split"] == "test") | (version.kind == "test")).to_numpy(bool)[order]
    lists: Lists = {name: [] for name in names}
    for position, (photo, for_testing) in enumerate(zip(photos["image_id"].iloc[order], is_test, strict=True)):
        turn, seat = divmod(dealt_before + position, len(names))
        lists[names[seat]].append(photo)
        # Everyone gets a second opinion on the same share of their photos, from each colleague in turn.
        due_before, due = (floor(turns * share + seat / len(names) + 1e-9) for turns in (turn, turn + 1))
        if names[1:] and (for_testing or due > due_before):
            offset = 1 + (turn if for_testing else due) % (len(names) - 1)
            lists[names[(seat + offset) % len(names)]].append(photo)
    return lists


class _Decoys:
    """Mixes settled photos with a wrong suggestion into people's lists."""

    def __init__(self, workspace: Workspace, version: Version, supply: list[Settled], versions: list[Rounds]) -> None:
        self._workspace, self._supply, self._versions = workspace, supply, versions
        self._seed = version.seed
        self._tasks_so_far: Counter[str] = Counter()
        self._used: set[tuple[str, str]] = set()
        for batch in (one.batch for rounds in versions for one in rounds.by_number.values() if one.batch):
            self._used |= {(name, photo) for name, photos in batch.decoys.items() for photo in photos}
            if batch.has_decoys_on:
                self._tasks_so_far.update(name for names in batch.annotators_of.values() for name in names)

    def mix_into(self, name: str, photos: list[str], suggestions: dict[str, dict[str, str]]) -> dict[str, Any]:
        """Insert decoys into `photos` at even intervals, so that even a short session has some. Returns the decoys."""
        settings, before = self._workspace.settings, self._tasks_so_far[name]
        suggested = [suggestions[photo] for photo in photos if photo in suggestions]
        self._tasks_so_far[name] += len(suggested)
        due = floor(self._tasks_so_far[name] * settings.checks.decoys) - floor(before * settings.checks.decoys)
        if not due:
            return {}
        random = Random(f"{self._seed}/{name}/{photos[0]}")
        unused = [one for one in self._supply if (name, one.image_id) not in self._used]
        random.shuffle(unused)
        unused.sort(key=lambda one: name in _seen_by(self._versions, one.image_id))
        any_class = [{"surface": kind, "smoothness": grade} for kind, grade in settings.classes.pairs]
        decoys: dict[str, Any] = {}
        for one in unused:
            # A suggestion that others in the list have too, so that the decoy does not stand out.
            kind = one.label.partition("/")[0]
            wrong = [guess for guess in suggested if guess["surface"] != kind]
            wrong = wrong or [guess for guess in any_class if guess["surface"] != kind]
            if wrong and self._workspace.path(one.path).is_file():
                decoys[one.image_id] = {"path": one.path, "suggestion": random.choice(wrong)}
                self._used.add((name, one.image_id))
            if len(decoys) == due:
                break
        interval = len(photos) / max(1, len(decoys))
        for index, photo in enumerate(decoys):
            photos.insert(index + floor((index + random.random()) * interval), photo)
        return decoys


def add_batches(
    workspace: Workspace,
    version: Version,
    chunk: str,
    photos: pd.DataFrame,
    lists: Lists,
    purpose: Purpose,
    *,
    prelabels: bool,
    replaces: Iterable[TaskId] = (),
    decoys: _Decoys | None = None,
    **details: Any,
) -> list[Entry]:
    """Cut the lists into as few batches as `batch_size` allows. One entry holds everyone's share."""
    ledger, classes = Ledger(workspace, version.name), workspace.settings.classes
    by_id, replaced = photos.set_index("image_id", drop=False), list(replaces)
    details |= {"purpose": purpose, "form": "test" if version.kind == "test" else "training", "checked": True}
    details |= {"prelabels": prelabels, "classes": classes.names}
    entries = []
    for shares in _cut(lists, workspace.settings.batch_size):
        if chunk not in REVIEWS.values():
            shares = {name: _shuffled(ids, version.seed, name) for name, ids in shares.items()}
        own = {photo for share in shares.values() for photo in share}
        rows = by_id.loc[sorted(own)].reset_index(drop=True)
        if decoys:
            suggestions = suggestions_in({name: rows[name].tolist() for name in rows}, classes)
            details["decoys"] = {name: decoys.mix_into(name, ids, suggestions) for name, ids in shares.items()}
        if replaced:
            details["replaces"] = [task for task in replaced if task.image_id in own]
        entries.append(
            ledger.add("handout" if purpose == "first" else "revision", chunk, rows, lists=shares, **details)
        )
    return entries


def _cut(lists: Lists, batch_size: int) -> list[Lists]:
    """All tasks for one photo stay in one batch, since votes are counted batch by batch."""
    people_of: dict[str, list[str]] = {}
    for name, photos in lists.items():
        for photo in photos:
            people_of.setdefault(photo, []).append(name)
    batches: list[Lists] = [{} for _ in range(ceil(max(map(len, lists.values()), default=0) / batch_size))]
    # Shared photos are placed first, while every batch still has room for everyone.
    for photo in sorted(people_of, key=lambda photo: -len(people_of[photo])):
        loads = [max(len(batch.get(name, ())) for name in people_of[photo]) for batch in batches]
        if min(loads) >= batch_size:
            batches.append({})
            loads.append(0)
        for name in people_of[photo]:
            batches[loads.index(min(loads))].setdefault(name, []).append(photo)
    ranks = {name: {photo: rank for rank, photo in enumerate(photos)} for name, photos in lists.items()}
    return [{name: sorted(one[name], key=ranks[name].__getitem__) for name in lists if name in one} for one in batches]


def _shuffled(ids: list[str], seed: int, annotator: str) -> list[str]:
    return [ids[position] for position in random_order(ids, seed, f"order/{annotator}")]
