"""Labels and open tasks, derived from the history. A batch, an import and a table of corrections are each a round."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from surfacevis.annotation.answers import REVISE, Answer, Reader, standing
from surfacevis.annotation.batches import Batch, read_batches
from surfacevis.annotation.history import History, Recorded
from surfacevis.annotation.ledger import Entry
from surfacevis.annotation.voting import Verdict, vote


@dataclass(eq=False)
class Round:
    entry: Entry
    name: str
    """`first`, `revision`, `leftovers`, `import`, `corrections` or `published`."""
    chunk: str | None = None
    batch: Batch | None = None
    closed: bool = False
    revisable: bool = False
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """By photo, in the order in which they were recorded."""

    def votes(self, photo: str) -> list[Answer]:
        return list(standing(self.answers.get(photo, ())).values())

    def unanswered(self, photo: str) -> list[str]:
        """The annotators whose task is neither answered nor skipped."""
        if not self.batch or self.closed:
            return []
        asked = self.batch.annotators_of[photo]
        # An answer that does not say whose list it is from closes one task, whichever.
        done = {
            answer.assigned_to if answer.assigned_to in asked else answer.annotator
            for answer in self.answers.get(photo, ())
        }
        return [name for name in asked if name not in done][: max(0, len(asked) - len(done))]


class Label(NamedTuple):
    verdict: Verdict
    round: Round
    votes: list[Answer]


class Task(NamedTuple):
    batch: Batch
    annotator: str
    image_id: str


class Rounds:
    """Everything that a version's own ledger says about its photos."""

    def __init__(self, history: History, inherited: Collection[str] = ()) -> None:
        """`inherited` are photos that corrections may name although this version never handed them out."""
        ledger = history.ledger
        self.read = Reader(ledger.workspace.settings.classes)
        self.taken_back = history.taken_back()
        self.of_photo: dict[str, list[Round]] = {}
        self.unknown: list[Recorded] = []
        self.refused: list[Recorded] = []
        """Rows of corrections that name no class."""
        self.emails = {
            record.answer.annotator: record.answer.email for record in history.records if record.answer.email
        }
        self._ambiguous_users = _users_of_several_servers(history.records)
        closes = ledger.entries("close")
        self._by_batch: dict[str, Round] = {}
        for batch in read_batches(ledger):
            ends = [
                close
                for close in closes
                if close.chunk == batch.entry.chunk and batch.entry.number <= close.details["through"]
            ]
            revisable = batch.purpose != "revision" and all(close.details["revise"] for close in ends)
            self._by_batch[batch.name] = Round(
                batch.entry, batch.purpose, batch.entry.chunk, batch, bool(ends), revisable
            )
            self._open(self._by_batch[batch.name], batch.annotators_of)
        for entry in ledger.entries("import"):
            self._open(Round(entry, "import", entry.chunk), entry.rows(["image_id"])["image_id"].tolist())
        self._place(history.counting(), inherited)
        self.labels: dict[str, Label] = {}
        self.open_tasks: list[Task] = []
        for photo, rounds in self.of_photo.items():
            self._decide(photo, sorted(rounds, key=_start))

    def _open(self, new: Round, photos: Collection[str]) -> None:
        for photo in photos:
            self.of_photo.setdefault(photo, []).append(new)

    def _place(self, records: list[Recorded], inherited: Collection[str]) -> None:
        tables: dict[int, Round] = {}
        for record in records:
            answer, entry, _ = record
            photo = answer.image_id
            if photo not in self.of_photo and not (answer.from_table and photo in inherited):
                self.unknown.append(record)
            elif not answer.from_table:
                if found := self._round_of(record):
                    found.answers.setdefault(photo, []).append(self._as_counted(answer))
                else:
                    self.unknown.append(record)
            elif vote([self.read(answer)], self.read.pairs).unusable == REVISE and self.read(answer).reason != REVISE:
                self.refused.append(record)
            else:
                if entry.number not in tables:
                    tables[entry.number] = Round(entry, answer.kind)
                tables[entry.number].answers[photo] = [answer]
                self._open(tables[entry.number], [photo])

    def _as_counted(self, answer: Answer) -> Answer:
        is_ambiguous = answer.annotator in self._ambiguous_users and answer.assigned_to
        return answer._replace(annotator=answer.assigned_to) if is_ambiguous else answer

    def _round_of(self, record: Recorded) -> Round | None:
        """The batch that the task names. Failing that, the photo's last round that had begun when the answer came."""
        rounds = [one for one in self.of_photo[record.answer.image_id] if one.chunk]
        if (named := self._by_batch.get(record.answer.batch)) in rounds:
            return named
        if record.answer.batch.count("/") == 2:  # answers to another version's batch count only for an import
            rounds = [one for one in rounds if not one.batch]
        begun = [one for one in rounds if one.entry.number < record.entry.number]
        return max(begun, key=_start) if begun else min(rounds, key=_start, default=None)

    def _decide(self, photo: str, rounds: list[Round]) -> None:
        label = None
        waiting: list[Task] = []
        for one in rounds:
            if votes := one.votes(photo):
                label = Label(vote([self.read(answer) for answer in votes], self.read.pairs), one, votes)
                waiting = []  # a later round overrides whatever the earlier tasks would say
            settled_meanwhile = one.name != "first" and label and label.verdict.unusable != REVISE
            if one.batch and not settled_meanwhile:
                waiting += [Task(one.batch, name, photo) for name in one.unanswered(photo)]
        if label:
            self.labels[photo] = label
        self.open_tasks += waiting

    def labels_so_far(self, photo: str) -> set[str]:
        """The verdict of each of the photo's rounds, and each answer that its annotator has since changed."""
        names = set()
        for one in self.of_photo[photo]:
            if votes := one.votes(photo):
                names.add(vote([self.read(answer) for answer in votes], self.read.pairs).name)
                names |= {self.read.meaning(answer) for answer in one.answers[photo] if answer not in votes}
        return names

    def to_revise(self) -> Iterator[tuple[str, Label]]:
        """Undecided photos that nobody is working on. Each goes back once, so revisions come to an end."""
        busy = {task.image_id for task in self.open_tasks}
        for photo, label in self.labels.items():
            if label.verdict.unusable == REVISE and label.round.revisable and photo not in busy:
                later = (one for one in self.of_photo[photo] if _start(one) > _start(label.round))
                if not any(one.name == "revision" for one in later):
                    yield photo, label

    def open_counts(self) -> Counter[str]:
        """By chunk: open tasks, and revisions that are still to be handed out."""
        counts = Counter(task.batch.entry.chunk for task in self.open_tasks)
        return counts + Counter(label.round.entry.chunk for _, label in self.to_revise())

    def merged_votes(self) -> Counter[str]:
        """By account: the photos for which it answered several annotators' tasks, and so has a single vote."""
        counts: Counter[str] = Counter()
        for one in self._by_batch.values():
            for answers in (answers for answers in one.answers.values() if answers[1:]):
                tasks = {(answer.annotator, answer.assigned_to) for answer in answers if answer.assigned_to}
                counts.update(name for name, lists in Counter(name for name, _ in tasks).items() if lists > 1)
        return counts

    def describe(self, record: Recorded) -> dict[str, Any]:
        """One answer for people to read. It `counts` if it is among the votes behind the photo's label."""
        answer, reading = record.answer, self.read(record.answer)
        label = self.labels.get(answer.image_id)
        taken_back = self.taken_back.get(record.id)
        said = answer.nostreet or "/".join(filter(None, (answer.surface, answer.smoothness)))
        its_round = self._round_of(record) if answer.image_id in self.of_photo and not answer.from_table else None
        return {
            "at": answer.updated_at or record.entry.details["at"],
            "who": self.name(self._as_counted(answer).annotator),
            "said": "" if reading.status == "skipped" else said,
            "status": reading.status,
            "round": f"{its_round.chunk} {its_round.name}" if its_round else answer.kind,
            "counts": bool(label and not taken_back and self._as_counted(answer) in label.votes),
            "taken_back": taken_back,
            "file": record.file,
        }

    def name(self, annotator: str) -> str:
        """How an annotator is shown."""
        return self.emails.get(annotator) or (f"user {annotator}" if annotator.isdecimal() else annotator or "unnamed")


def _start(one: Round) -> int:
    return one.entry.number


def _users_of_several_servers(records: list[Recorded]) -> set[str]:
    """User ids that stand for several people, who each ran their own Label Studio and so were all user 1.

    It shows when the same task id comes back from two annotators' lists.
    """
    lists = defaultdict(set)
    for answer, _, _ in records:
        if answer.task_id and answer.assigned_to:
            lists[answer.annotator, answer.batch, answer.task_id].add(answer.assigned_to)
    return {annotator for (annotator, _, _), names in lists.items() if len(names) > 1}
