"""One person's open tasks and answers, for the labelling page, which writes directly to the ledger.

It takes only the ledger's short lock, so `run` can work at the same time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import NamedTuple

from surfacevis.annotation.answers import PAGE, REASONS, Answer
from surfacevis.annotation.batches import Batch
from surfacevis.annotation.guide import Guide, class_guide
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.names import annotators, one_of
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.annotation.settled import examples, settled_photos, workspace_rounds
from surfacevis.errors import UserError
from surfacevis.imagery.photo_ledger import withdrawal_stamp
from surfacevis.runner.workspace import Workspace


@dataclass(frozen=True)
class OpenTask:
    id: str
    image_id: str
    path: Path
    surface: str | None
    """With `smoothness`, the suggestion. A decoy looks like any other task."""
    smoothness: str | None
    chunk: str
    purpose: str


@dataclass(frozen=True)
class Choice:
    id: str
    """The task id for an answer, or the photo id for a correction."""
    surface: str = ""
    smoothness: str = ""
    unusable: str = ""
    """`no_street`, `not_recognizable`, `other`, or `revise` for unsure."""
    skipped: bool = False
    seconds: float | None = None


class Labelled(NamedTuple):
    label: str
    """`type/quality`, or the unusable folder."""
    path: Path


class Desk:
    def __init__(self, workspace: Workspace, version: str, name: str | None = None) -> None:
        """`name` may be left out where there is one annotator."""
        recipe = workspace.versions[version]
        names = annotators(workspace.settings, recipe)
        if not name and names[1:]:
            raise UserError(f"Say who is labelling, with --as. The annotators of {recipe.name}: {', '.join(names)}.")
        self.name = one_of(name or names[0], names, recipe.name)
        self._workspace = workspace
        self._ledger = Ledger(workspace, recipe.name)
        self._history = History(self._ledger)
        self._lock = RLock()
        self._known: tuple[object, Rounds] | None = None

    @property
    def rounds(self) -> Rounds:
        """As the ledger stands now."""
        with self._lock:
            stamp = [self._ledger.stamp(), withdrawal_stamp(self._workspace)]
            if self._known is None or self._known[0] != stamp:
                self._history.catch_up()
                self._known = stamp, Rounds(self._history, ANY_PHOTO)
            return self._known[1]

    def tasks(self) -> list[OpenTask]:
        """Oldest batch first, and within a batch in the order of showing."""
        own = {task.id: task.batch for task in self.rounds.open_tasks if task.annotator == self.name}
        tasks = []
        for number, batch in sorted({batch.entry.number: batch for batch in own.values()}.items()):
            for photo in (photo for photo in batch.lists[self.name] if (number, self.name, photo) in own):
                guess, path = batch.suggestion(self.name, photo), self._workspace.path(batch.shown_paths[photo])
                suggestion = guess.get("surface"), guess.get("smoothness")
                tasks.append(OpenTask(f"{number}-{photo}", photo, path, *suggestion, batch.entry.chunk, batch.purpose))
        return tasks

    def answer(self, choices: Sequence[Choice]) -> int:
        """Record all the answers or none. Returns a receipt for `undo`, once they are on disk."""
        answers = []
        for choice in choices:
            number, _, photo = choice.id.partition("-")
            batch = self._batch(int(number)) if number.isdecimal() else None
            if not (batch and photo in batch.lists.get(self.name, ())):
                raise UserError(f"{self.name} has no task {choice.id} in {self._ledger.version}. Reload the page.")
            answer = self._answer(photo, "skip" if choice.skipped else "annotation", choice)
            answers.append(answer._replace(batch=batch.name, assigned_to=self.name))
        return self._record(answers)

    def _batch(self, number: int) -> Batch | None:
        """Batches never change, so this does not need to wait for the labels to be computed again."""
        known = self._known[1].by_number if self._known else {}
        its_round = known.get(number) or self.rounds.by_number.get(number)
        return its_round.batch if its_round else None

    def correct(self, choices: Sequence[Choice]) -> int:
        """Record corrections, which override everyone's answers. Returns a receipt too."""
        known = [self.rounds, *self.rounds.sources]
        for choice in choices:
            if choice.skipped or not any(choice.id in rounds.of_photo for rounds in known):
                raise UserError(f"{self._ledger.version} has no label for the photo {choice.id} to correct.")
        return self._record([self._answer(choice.id, "corrections", choice) for choice in choices])

    def undo(self, receipt: int) -> None:
        """Take back what `answer` or `correct` recorded, which restores the previous state."""
        with self._lock:
            self._history.catch_up()
            own = [one for one in self._history.records if one.entry.number == receipt and self._is_own(one.answer)]
            if not own:
                raise UserError(f"{self.name} gave no such answer, so there is nothing to undo.")
            self._ledger.add("retraction", "answers", answers=[record.id for record in own])

    def labels(self) -> dict[str, Labelled]:
        """By photo, with answers that step 7 has not seen yet. Imported labels have no path, and are left out."""
        lineage = [*self.rounds.sources, self.rounds]
        batches = [one.batch for rounds in lineage for one in rounds.by_number.values() if one.batch]
        paths = {photo: path for batch in batches for photo, path in batch.paths.items()}
        return {
            photo: Labelled(label.verdict.name, self._workspace.path(paths[photo]))
            for rounds in lineage
            for photo, label in rounds.labels.items()
            if paths.get(photo)
        }

    def answered(self) -> int:
        """How many of their tasks this person has answered or skipped, with any tool."""
        rounds = self.rounds
        lists = (answers for one in rounds.by_number.values() for answers in one.answers.values())
        done = sum(any(answer.assigned_to == self.name for answer in answers) for answers in lists)
        return done + sum(task.annotator == self.name for task in rounds.decoy_answers)

    def guide(self) -> Guide:
        workspace = self._workspace
        has_decoys = bool(workspace.settings.checks.decoys) or any(task.is_decoy for task in self.rounds.open_tasks)
        settled = settled_photos(list(workspace_rounds(workspace).values()))
        return class_guide(workspace, examples(workspace, settled), has_decoys=has_decoys)

    def _is_own(self, answer: Answer) -> bool:
        return answer.tool == PAGE and answer.annotator == self.name

    def _answer(self, photo: str, kind: str, choice: Choice) -> Answer:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        answer = Answer(photo, self.name, kind, updated_at=now, seconds=choice.seconds, tool=PAGE)
        if choice.skipped:
            return answer
        if choice.unusable in REASONS.values():
            return answer._replace(nostreet=choice.unusable)
        if choice.unusable or (choice.surface, choice.smoothness) not in self._workspace.settings.classes.pairs:
            raise UserError(f"The photo {photo} needs a type and a quality, or a reason why it is unusable.")
        return answer._replace(surface=choice.surface, smoothness=choice.smoothness)

    def _record(self, answers: list[Answer]) -> int:
        if not answers:
            raise UserError("There is no answer to record.")
        rows, classes = [answer._asdict() for answer in answers], self._workspace.settings.classes.names
        return self._ledger.add("answers", PAGE, file="the labelling page", answers=rows, classes=classes).number
