"""Labels and open tasks, derived from the history. A batch, an import and a table of corrections are each a round."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from surfacevis.annotation.answers import PAGE, REVISE, Answer, Reader, standing
from surfacevis.annotation.batches import Batch, TaskId, read_batches
from surfacevis.annotation.history import History, Recorded
from surfacevis.annotation.ledger import Entry, Ledger
from surfacevis.annotation.names import Names
from surfacevis.annotation.voting import Verdict, is_lone_dissent, vote
from surfacevis.config.version import REVIEWS

_REVIEW_CHUNKS = set(REVIEWS.values())


@dataclass(eq=False)
class Round:
    entry: Entry
    name: str
    """A batch's purpose, or `import`, `corrections` or `published`."""
    chunk: str | None = None
    batch: Batch | None = None
    closed: bool = False
    revisable: bool = False
    answers: dict[str, list[Answer]] = field(default_factory=dict)
    """To its own tasks. By photo, in the order in which they were recorded."""
    stand_ins: dict[str, list["Round"]] = field(default_factory=dict)
    """By photo: the later rounds that took over one of its tasks. Their answers are votes in this round."""

    def all_answers(self, photo: str) -> list[Answer]:
        passed_on = (answer for later in self.stand_ins.get(photo, ()) for answer in later.all_answers(photo))
        return [*self.answers.get(photo, ()), *passed_on]

    def votes(self, photo: str) -> list[Answer]:
        if self.batch and photo in self.batch.replaces:
            return []
        if len(own := self.answers.get(photo, [])) < 2 and photo not in self.stand_ins:  # the usual case, quickly
            return [answer for answer in own if answer.kind not in ("skip", "unannotated")]
        votes = list(standing(self.all_answers(photo)).values())
        if votes[1:] and (on_page := {answer.assigned_to for answer in votes if answer.tool == PAGE}):
            # One task that was answered both on the page and in Label Studio is one vote.
            latest = {answer.assigned_to: answer for answer in sorted(votes, key=lambda answer: answer.updated_at)}
            return [one for one in votes if one.assigned_to not in on_page or latest[one.assigned_to] is one]
        return votes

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

    def has_vote_of(self, annotator: str, photo: str) -> bool:
        return any(one.assigned_to == annotator and one.kind != "skip" for one in self.answers.get(photo, ()))


class Label(NamedTuple):
    verdict: Verdict
    round: Round
    votes: list[Answer]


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


class Rounds:
    """Everything that a version's own ledger says about its photos."""

    def __init__(self, history: History, inherited: Container[str] = ()) -> None:
        """`inherited` are photos that corrections may name although this version never handed them out."""
        self.ledger = ledger = history.ledger
        self.read = Reader(ledger.workspace.settings.classes)
        self._vote = cache(partial(vote, pairs=self.read.pairs))
        self.taken_back = history.taken_back()
        self.names = Names(history.records)
        self.of_photo: dict[str, list[Round]] = {}
        self.unknown: list[Recorded] = []
        self.refused: list[Recorded] = []
        """Rows of corrections that name no class."""
        self.decoy_answers: dict[Task, Answer] = {}
        self.by_number: dict[int, Round] = {}
        """The round of each batch."""
        closes = ledger.entries("close")
        self.given_up = {TaskId(*task) for close in closes for task in close.details.get("only", ())}
        """Tasks that someone else has taken over, or that ended when their annotator left."""
        self._ambiguous_users = _users_of_several_servers(history.records)
        self._by_batch: dict[str, Round] = {}
        self._decoy_tasks: dict[str, list[Task]] = defaultdict(list)
        whole_chunk_closes = [close for close in closes if "only" not in close.details]
        for batch in read_batches(ledger):
            self._add_batch(batch, whole_chunk_closes)
        for entry in ledger.entries("import"):
            self._open(Round(entry, "import", entry.chunk), entry.rows(["image_id"])["image_id"].tolist())
        self._place(history.counting(), inherited)
        self.labels: dict[str, Label] = {}
        self.opinions: dict[str, dict[str, Answer]] = {}
        """By photo and person: their latest vote, in any round since the photo's last correction."""
        self.dissents: dict[str, Label] = {}
        """Lone dissents that did not win, and that no further person has answered yet."""
        self.open_tasks: list[Task] = []
        for photo, rounds in self.of_photo.items():
            rounds.sort(key=_start)
            self._decide(photo, rounds)
            self.open_tasks += self._waiting(photo, rounds)
        for task in (task for tasks in self._decoy_tasks.values() for task in tasks):
            its_round = self.by_number[task.batch.entry.number]
            if not (task in self.decoy_answers or its_round.closed or task.id in self.given_up):
                self.open_tasks.append(task)

    def _add_batch(self, batch: Batch, closes: list[Entry]) -> None:
        entry = batch.entry
        ends = [one.details for one in closes if one.chunk == entry.chunk and entry.number <= one.details["through"]]
        revisable = batch.purpose not in ("revision", "dissent") and all(close["revise"] for close in ends)
        new = Round(entry, batch.purpose, entry.chunk, batch, bool(ends), revisable)
        self._by_batch[batch.name] = self.by_number[entry.number] = new
        self._open(new, list(batch.annotators_of))
        for photo, tasks in batch.replaces.items():
            self.given_up.update(tasks)
            self.by_number[tasks[0].batch].stand_ins.setdefault(photo, []).append(new)
        for annotator, photos in batch.decoys.items():
            for photo in photos:
                self._decoy_tasks[photo].append(Task(batch, annotator, photo))

    def _open(self, new: Round, photos: list[str]) -> None:
        for photo in photos:
            self.of_photo.setdefault(photo, []).append(new)

    def _place(self, records: list[Recorded], inherited: Container[str]) -> None:
        tables: dict[int, Round] = {}
        for record in records:
            answer, entry, _ = record
            photo = answer.image_id
            if decoy := self._decoy_of(record):
                if answer.updated_at >= self.decoy_answers.get(decoy, answer).updated_at:
                    self.decoy_answers[decoy] = answer
            elif photo not in self.of_photo and not (answer.from_table and photo in inherited):
                self.unknown.append(record)
            elif not answer.from_table:
                if found := self._round_of(record):
                    found.answers.setdefault(photo, []).append(self._as_counted(answer))
                else:
                    self.unknown.append(record)
            elif self.verdict([answer]).unusable == REVISE and self.read(answer).reason != REVISE:
                self.refused.append(record)
            else:
                if entry.number not in tables:
                    tables[entry.number] = Round(entry, answer.kind)
                tables[entry.number].answers[photo] = [answer]
                self._open(tables[entry.number], [photo])

    def _decoy_of(self, record: Recorded) -> Task | None:
        """An answer that has lost its batch's name may be to a decoy, so it is taken for one and is no vote."""
        answer = record.answer
        if answer.from_table or answer.image_id not in self._decoy_tasks:
            return None
        fitting = (
            task
            for task in reversed(self._decoy_tasks[answer.image_id])
            if answer.batch in ("", task.batch.name)
            and answer.assigned_to in ("", task.annotator)
            and task.batch.entry.number < record.entry.number
        )
        return next(fitting, None)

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

    def verdict(self, votes: list[Answer]) -> Verdict:
        return self._vote(tuple(map(self.read, votes)))

    def _decide(self, photo: str, rounds: list[Round]) -> None:
        """A later round overrides an earlier one, unless it is one person against several."""
        label, opinions = self._before_review(photo, rounds)
        inherited, dissent = label, None
        for one in rounds:
            if not (votes := one.votes(photo)):
                continue
            new = Label(self.verdict(votes), one, votes)
            if not one.chunk:
                opinions = {}
            elif one.name == "recheck" and label:
                opinions = {person: answer for person, answer in opinions.items() if answer not in label.votes}
            earlier = [self.verdict([answer]) for answer in opinions.values()]
            opinions |= {self.names.person(answer): answer for answer in votes}
            if dissent and label and one.name == "dissent":
                label, dissent = self._after_dissent(label, dissent, new, list(opinions.values())), None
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
        if label and label is not inherited:
            self.labels[photo] = label
        if dissent:
            self.dissents[photo] = dissent
        self.opinions[photo] = opinions

    def _after_dissent(self, label: Label, dissent: Label, further: Label, everyone: list[Answer]) -> Label:
        if further.verdict.name == dissent.verdict.name:
            return further._replace(votes=list(standing([*dissent.votes, *further.votes]).values()))
        return Label(self.verdict(everyone), further.round, everyone) if label.verdict.unusable == REVISE else label

    def _before_review(self, photo: str, rounds: list[Round]) -> tuple[Label | None, dict[str, Answer]]:
        """What people said in the source version, for a photo that this labelled set has sent to review."""
        if any(
            one.chunk in _REVIEW_CHUNKS and one.batch and one.batch.is_checked and one.votes(photo) for one in rounds
        ):
            for source in reversed(self.sources):
                if photo in source.labels:
                    return source.labels[photo], dict(source.opinions[photo])
        return None, {}

    @cached_property
    def sources(self) -> list["Rounds"]:
        """The rounds of every version whose labels this one unites, at any depth. Later ones override earlier ones."""
        workspace, version = self.ledger.workspace, self.ledger.version
        references = workspace.versions[version].labels if workspace.versions.find(version) else []
        found = []
        for name in dict.fromkeys(workspace.versions.resolve(reference)[0].name for reference in references):
            source = Rounds(History(Ledger(workspace, name)), ANY_PHOTO)
            found += [*source.sources, source]
        return found

    def _waiting(self, photo: str, rounds: list[Round]) -> list[Task]:
        label, tasks = self.labels.get(photo), []
        # A later round overrides whatever the earlier tasks would say.
        last_heard = max((_start(one) for one in rounds if one.votes(photo)), default=0) if rounds[1:] else 0
        for one in rounds:
            if not one.batch or not (names := one.unanswered(photo)):
                continue
            origin = self.origin(one, photo)
            is_needed = {
                "first": True,
                "recheck": True,
                "dissent": photo in self.dissents,
            }.get(origin.name, not label or label.verdict.unusable == REVISE)
            replaced = one.batch.replaces.get(photo, ())
            came_late = replaced and all(
                self.by_number[old.batch].has_vote_of(old.annotator, photo) for old in replaced
            )
            if is_needed and _start(origin) >= last_heard and not came_late:
                tasks += [Task(one.batch, name, photo) for name in names]
        return [task for task in tasks if task.id not in self.given_up]

    def origin(self, one: Round, photo: str) -> Round:
        """The round in which the answers to this one count: itself, unless it took the task over."""
        while one.batch and photo in one.batch.replaces:
            one = self.by_number[one.batch.replaces[photo][0].batch]
        return one

    @cached_property
    def holders(self) -> dict[str, set[str]]:
        """By photo: who has it as an open task. A decoy is not being decided, so it does not count."""
        names = defaultdict(set)
        for task in (task for task in self.open_tasks if not task.is_decoy):
            names[task.image_id].add(task.annotator)
        return dict(names)

    def seen_by(self, photo: str) -> set[str]:
        """Everyone who has answered or skipped the photo, or has it open. For a labelled set, also in its sources."""
        return self.seen_here_by(photo).union(*(source.seen_here_by(photo) for source in self.sources))

    def seen_here_by(self, photo: str) -> set[str]:
        seen = {task.annotator for task in self._decoy_tasks.get(photo, ())} | self.holders.get(photo, set())
        for one in self.of_photo.get(photo, ()):
            seen.update(map(self.names.person, one.answers.get(photo, ())))
        return seen

    def labels_so_far(self, photo: str) -> set[str]:
        """The verdict of each of the photo's rounds, and each answer that its annotator has since changed."""
        names = set()
        for one in self.of_photo[photo]:
            if votes := one.votes(photo):
                names.add(self.verdict(votes).name)
                names |= {self.read.meaning(answer) for answer in one.all_answers(photo) if answer not in votes}
        return names

    def to_look_at_again(self) -> Iterator[tuple[str, Label]]:
        """Undecided photos and lone dissents that nobody is working on. Each goes back only once."""
        for photo, label in (self.labels | self.dissents).items():
            if photo in self.dissents:
                purpose, is_due = "dissent", not label.round.closed or label.round.revisable
            else:
                purpose, is_due = "revision", label.verdict.unusable == REVISE and label.round.revisable
            if is_due and photo not in self.holders:
                later = (one for one in self.of_photo[photo] if _start(one) > _start(label.round))
                if not any(one.name == purpose for one in later):
                    yield photo, label

    def open_counts(self) -> Counter[str]:
        """By chunk: open tasks, and second looks that are still to be handed out."""
        counts = Counter(task.batch.entry.chunk for task in self.open_tasks)
        return counts + Counter(label.round.entry.chunk for _, label in self.to_look_at_again())

    def first_tasks_open(self, chunk: str) -> bool:
        """Whether the next chunk must wait for this one. Revisions and tasks that were skipped do not hold it up."""
        return any(
            task.batch.entry.chunk == chunk and task.batch.purpose in ("first", "leftovers", "moved")
            for task in self.open_tasks
        )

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
        if decoy := self._decoy_of(record):
            round_name = f"{decoy.batch.entry.chunk} decoy"
        elif answer.image_id in self.of_photo and not answer.from_table and (its_round := self._round_of(record)):
            round_name = f"{its_round.chunk} {its_round.name}"
        else:
            round_name = answer.kind
        return {
            "at": answer.updated_at or record.entry.details["at"],
            "who": self.names.account(self._as_counted(answer).annotator),
            "said": "" if reading.status == "skipped" else said,
            "status": reading.status,
            "round": round_name,
            "counts": bool(label and not taken_back and self._as_counted(answer) in label.votes),
            "taken_back": taken_back,
            "file": record.file,
        }


class _AnyPhoto:
    def __contains__(self, photo: object) -> bool:
        return True


ANY_PHOTO = _AnyPhoto()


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
