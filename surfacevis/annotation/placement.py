"""A version's rounds, and which round each answer belongs to.

A batch, an import and a table of corrections are each one round.
"""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from surfacevis.annotation.answers import NO_VOTE, PAGE, REVISE, Answer, Reader, choices_of, standing
from surfacevis.annotation.batches import Batch, TaskId, read_batches
from surfacevis.annotation.history import History, Recorded
from surfacevis.annotation.ledger import Entry
from surfacevis.annotation.names import Names
from surfacevis.annotation.voting import Verdict, vote


@dataclass(eq=False)
class Round:
    entry: Entry
    name: str
    """A batch's purpose, or `import`, `corrections` or `published`."""
    chunk: str | None = None
    batch: Batch | None = None
    closed: bool = False
    revisable: bool = False
    photos: list[str] = field(default_factory=list)
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """To its own tasks. By photo, in the order in which they were recorded."""
    takeovers: dict[str, list["Round"]] = field(default_factory=dict)
    """By photo: the later rounds that took over one of its tasks. Their answers are votes in this round."""

    def all_answers(self, photo: str) -> list[Answer]:
        passed_on = (answer for later in self.takeovers.get(photo, ()) for answer in later.all_answers(photo))
        return [*self.answers.get(photo, ()), *passed_on]

    @cached_property
    def votes(self) -> dict[str, list[Answer]]:
        """The answers that count, for each photo that has any. Ask only after all answers have been placed."""
        votes = dict(self.answers)
        # A photo's only answer is its vote, so just the others need sorting out.
        unusual = [photo for photo, answers in votes.items() if len(answers) > 1 or answers[0].kind in NO_VOTE]
        for photo in (*unusual, *self.takeovers, *(self.batch.replaces if self.batch else ())):
            votes[photo] = self._votes_on(photo)
            if not votes[photo]:
                del votes[photo]
        return votes

    def _votes_on(self, photo: str) -> list[Answer]:
        if self.batch and photo in self.batch.replaces:
            return []
        votes = list(standing(self.all_answers(photo)).values())
        if votes[1:] and (on_page := {answer.assigned_to for answer in votes if answer.tool == PAGE}):
            # One task that was answered both on the page and in Label Studio is one vote.
            latest = {answer.assigned_to: answer for answer in sorted(votes, key=lambda answer: answer.updated_at)}
            return [one for one in votes if one.assigned_to not in on_page or latest[one.assigned_to] is one]
        return votes

    @cached_property
    def unanswered(self) -> dict[str, list[str]]:
        """By photo: the annotators whose task is neither answered nor skipped. Photos with none are left out."""
        if not self.batch or self.closed:
            return {}
        found = {}
        for photo, asked in self.batch.annotators_of.items():
            if photo not in self.answers:
                found[photo] = asked
            elif len(asked) > 1:
                # An answer that does not say whose list it is from closes one task, whichever.
                done = {one.assigned_to if one.assigned_to in asked else one.annotator for one in self.answers[photo]}
                if len(done) < len(asked):
                    found[photo] = [name for name in asked if name not in done][: len(asked) - len(done)]
        return found

    def has_vote_of(self, annotator: str, photo: str) -> bool:
        return any(one.assigned_to == annotator and one.kind != "skip" for one in self.answers.get(photo, ()))


def start_of(one: Round) -> int:
    """Orders rounds by when they began."""
    return one.entry.number


class Task(NamedTuple):
    batch: Batch
    annotator: str
    image_id: str

    @property
    def id(self) -> TaskId:
        return TaskId(self.batch.entry.number, self.annotator, self.image_id)

    @property
    def is_decoy(self) -> bool:
        return self.image_id in self.batch.decoys.get(self.annotator, ())


class Placement:
    """The rounds in a version's ledger, each with its answers."""

    def __init__(self, history: History, inherited: Container[str] = ()) -> None:
        """`inherited` are photos that corrections may name although this version never handed them out."""
        self.ledger = ledger = history.ledger
        self.read = Reader(ledger.workspace.settings.classes)
        self.taken_back = history.taken_back()
        self.names = Names(history.records)
        self.of_photo: dict[str, list[Round]] = {}
        self.by_number: dict[int, Round] = {}
        """The round of each batch."""
        self.imports = [Round(entry, "import", entry.chunk) for entry in ledger.entries("import")]
        self.unknown: list[Recorded] = []
        self.refused: list[Recorded] = []
        """Rows of corrections that name no class."""
        self.decoy_tasks: dict[str, list[Task]] = defaultdict(list)
        self.decoy_answers: dict[Task, Answer] = {}
        closes = ledger.entries("close")
        self.given_up = {TaskId(*task) for close in closes for task in close.details.get("only", ())}
        """Tasks that someone else has taken over, or that ended when their annotator left."""
        self._verdicts: dict[tuple, Verdict] = {}
        self._by_batch: dict[str, Round] = {}
        self._ambiguous_users = _users_of_several_servers(history.records, self.names.accounts_in_several_lists)
        whole_chunk_closes = [close for close in closes if "only" not in close.details]
        for batch in read_batches(ledger):
            self._add_batch(batch, whole_chunk_closes)
        for one in self.imports:
            self._add_round(one, one.entry.rows(["image_id"])["image_id"].tolist())
        self._place(history.without(self.taken_back), inherited)

    def _add_batch(self, batch: Batch, closes: list[Entry]) -> None:
        entry = batch.entry
        ends = [one.details for one in closes if one.chunk == entry.chunk and entry.number <= one.details["through"]]
        revisable = batch.purpose not in ("revision", "dissent") and all(close["revise"] for close in ends)
        new = Round(entry, batch.purpose, entry.chunk, batch, bool(ends), revisable)
        self._by_batch[batch.name] = self.by_number[entry.number] = new
        self._add_round(new, list(batch.annotators_of))
        for photo, tasks in batch.replaces.items():
            self.given_up.update(tasks)
            self.by_number[tasks[0].batch].takeovers.setdefault(photo, []).append(new)
        for annotator, photos in batch.decoys.items():
            for photo in photos:
                self.decoy_tasks[photo].append(Task(batch, annotator, photo))

    def _add_round(self, new: Round, photos: list[str]) -> None:
        new.photos += photos
        for photo in photos:
            self.of_photo.setdefault(photo, []).append(new)

    def _place(self, records: list[Recorded], inherited: Container[str]) -> None:
        tables: dict[int, Round] = {}
        for record in records:
            answer, entry, _ = record
            photo = answer.image_id
            if photo in self.decoy_tasks and (decoy := self.decoy_of(record)):
                if answer.updated_at >= self.decoy_answers.get(decoy, answer).updated_at:
                    self.decoy_answers[decoy] = answer
            elif not answer.from_table:
                if found := self.round_of(record):
                    counted = self.as_counted(answer) if self._ambiguous_users else answer
                    found.answers.setdefault(photo, []).append(counted)
                else:
                    self.unknown.append(record)
            elif photo not in self.of_photo and photo not in inherited:
                self.unknown.append(record)
            elif self.verdict([answer]).unusable == REVISE and self.read(answer).reason != REVISE:
                self.refused.append(record)
            else:
                if entry.number not in tables:
                    tables[entry.number] = Round(entry, answer.kind)
                tables[entry.number].answers[photo] = [answer]
                self._add_round(tables[entry.number], [photo])

    def decoy_of(self, record: Recorded) -> Task | None:
        """The decoy task that an answer belongs to. Without a batch name, a possible decoy is treated as one."""
        answer = record.answer
        fitting = (
            task
            for task in reversed(self.decoy_tasks.get(answer.image_id, ()))
            if answer.batch in ("", task.batch.name)
            and answer.assigned_to in ("", task.annotator)
            and task.batch.entry.number < record.entry.number
        )
        return None if answer.from_table else next(fitting, None)

    def round_of(self, record: Recorded) -> Round | None:
        """The batch that the task names. Failing that, the photo's last round that had begun when the answer came."""
        answer = record.answer
        rounds = self.of_photo.get(answer.image_id, [])
        if (named := self._by_batch.get(answer.batch)) in rounds:
            return named
        rounds = [one for one in rounds if one.chunk]
        if answer.batch.count("/") == 2:  # answers to another version's batch count only for an import
            rounds = [one for one in rounds if not one.batch]
        begun = [one for one in rounds if one.entry.number < record.entry.number]
        return max(begun, key=start_of) if begun else min(rounds, key=start_of, default=None)

    def as_counted(self, answer: Answer) -> Answer:
        """Where one user id stands for several people, the answer goes by the name on its task."""
        is_ambiguous = answer.annotator in self._ambiguous_users and answer.assigned_to
        return answer._replace(annotator=answer.assigned_to) if is_ambiguous else answer

    def verdict(self, votes: list[Answer]) -> Verdict:
        choices = choices_of(votes[0]) if len(votes) == 1 else tuple(map(choices_of, votes))
        if not (verdict := self._verdicts.get(choices)):
            verdict = self._verdicts[choices] = vote(list(map(self.read, votes)), self.read.pairs)
        return verdict

    def origin(self, one: Round, photo: str) -> Round:
        """The round in which the answers to this one count: itself, unless it took the task over."""
        while one.batch and photo in one.batch.replaces:
            one = self.by_number[one.batch.replaces[photo][0].batch]
        return one


def _users_of_several_servers(records: list[Recorded], suspects: set[str]) -> set[str]:
    """User ids that stand for several people, who each ran their own Label Studio and so were all user 1.

    It shows when the same task id comes back from two annotators' lists.
    """
    lists = defaultdict(set)
    for answer, _, _ in records if suspects else ():
        if answer.annotator in suspects and answer.task_id and answer.assigned_to:
            lists[answer.annotator, answer.batch, answer.task_id].add(answer.assigned_to)
    return {annotator for (annotator, _, _), names in lists.items() if len(names) > 1}
