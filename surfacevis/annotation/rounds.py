"""A version's labels and open tasks, derived from its history."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from functools import cached_property
from itertools import chain
from typing import Any

from surfacevis.annotation.answers import REVISE, Answer
from surfacevis.annotation.deciding import Decision, Label, decide
from surfacevis.annotation.history import History, Recorded, paused_garbage_collection
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.placement import Placement, Round, Task, start_of
from surfacevis.config.version import REVIEWS

_REVIEW_CHUNKS = set(REVIEWS.values())


class Rounds(Placement):
    """Everything that a version's own ledger says about its photos."""

    @paused_garbage_collection()
    def __init__(self, history: History, inherited: Container[str] = ()) -> None:
        super().__init__(history, inherited)
        self.labels: dict[str, Label] = {}
        self.dissents: dict[str, Label] = {}
        """Lone dissents that did not win, and that no further person has answered yet."""
        self.shared_opinions: dict[str, dict[str, Answer]] = {}
        """As `opinions`, for the photos that have more than a single vote."""
        for photo, rounds in self.of_photo.items():
            votes = rounds[0].votes.get(photo, [])
            if len(rounds) > 1 or len(votes) > 1 or rounds[0].chunk in _REVIEW_CHUNKS:
                self._decide(photo, rounds)
            elif votes:  # most photos, which need no weighing up
                self.labels[photo] = Label(self.verdict(votes), rounds[0], votes)
        unanswered = set[str]().union(*(one.unanswered for one in self.by_number.values()))
        self.open_tasks = [task for photo in self.of_photo if photo in unanswered for task in self._waiting(photo)]
        for task in (task for tasks in self.decoy_tasks.values() for task in tasks):
            its_round = self.by_number[task.batch.entry.number]
            if not (task in self.decoy_answers or its_round.closed or task.id in self.given_up):
                self.open_tasks.append(task)

    def _decide(self, photo: str, rounds: list[Round]) -> None:
        rounds.sort(key=start_of)
        before = self._before_review(photo, rounds)
        label, self.shared_opinions[photo], dissent = decide(self, photo, rounds, before)
        if label and label is not before.label:
            self.labels[photo] = label
        if dissent:
            self.dissents[photo] = dissent

    def _before_review(self, photo: str, rounds: list[Round]) -> Decision:
        """What people said in the source version, for a photo that this labelled set has sent to review."""
        reviews = (one for one in rounds if one.chunk in _REVIEW_CHUNKS and one.batch and one.batch.is_checked)
        if any(photo in one.votes for one in reviews):
            for source in reversed(self.sources):
                if photo in source.labels:
                    return Decision(source.labels[photo], source.opinions(photo))
        return Decision(None, {})

    def opinions(self, photo: str) -> dict[str, Answer]:
        """For a photo that has a label: each person's latest vote, in any round since its last correction."""
        if photo in self.shared_opinions:
            return self.shared_opinions[photo]
        return {self.names.person(answer): answer for answer in self.labels[photo].votes}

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

    def _waiting(self, photo: str) -> list[Task]:
        """The photo's unanswered tasks that are still needed."""
        rounds, label, tasks = self.of_photo[photo], self.labels.get(photo), []
        # A later round overrides whatever the earlier tasks would say.
        last_answered_round = (
            max((start_of(one) for one in rounds if photo in one.votes), default=0) if rounds[1:] else 0
        )
        for one in rounds:
            if not one.batch or not (names := one.unanswered.get(photo)):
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
            if is_needed and start_of(origin) >= last_answered_round and not came_late:
                tasks += [Task(one.batch, name, photo) for name in names]
        return [task for task in tasks if task.id not in self.given_up] if self.given_up else tasks

    @cached_property
    def holders(self) -> dict[str, set[str]]:
        """By photo: who has it as an open task. A decoy is not being decided, so it does not count."""
        names = defaultdict(set)
        for task in (task for task in self.open_tasks if not task.is_decoy):
            names[task.image_id].add(task.annotator)
        return dict(names)

    @cached_property
    def batch_votes(self) -> dict[str, list[Answer]]:
        """By person: the votes that they gave in batches."""
        by_author = defaultdict(list)
        for one in self.by_number.values():
            for answer in chain.from_iterable(one.votes.values()):
                by_author[answer.assigned_to, answer.annotator].append(answer)
        by_person: dict[str, list[Answer]] = defaultdict(list)
        for votes in by_author.values():
            by_person[self.names.person(votes[0])] += votes
        return dict(by_person)

    def seen_by(self, photo: str) -> set[str]:
        """Everyone who has answered or skipped the photo, or has it open. For a labelled set, also in its sources."""
        return self.seen_here_by(photo).union(*(source.seen_here_by(photo) for source in self.sources))

    def seen_here_by(self, photo: str) -> set[str]:
        seen = {task.annotator for task in self.decoy_tasks.get(photo, ())} | self.holders.get(photo, set())
        for one in self.of_photo.get(photo, ()):
            seen.update(map(self.names.person, one.answers.get(photo, ())))
        return seen

    def to_look_at_again(self) -> Iterator[tuple[str, Label]]:
        """Undecided photos and lone dissents that nobody is working on. Each goes back only once."""
        for photo, label in (self.labels | self.dissents).items():
            if photo in self.dissents:
                purpose, is_due = "dissent", not label.round.closed or label.round.revisable
            else:
                purpose, is_due = "revision", label.verdict.unusable == REVISE and label.round.revisable
            if is_due and photo not in self.holders:
                later = (one for one in self.of_photo[photo] if start_of(one) > start_of(label.round))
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

    def describe(self, record: Recorded) -> dict[str, Any]:
        """One answer for people to read. It `counts` if it is among the votes behind the photo's label."""
        answer, reading = record.answer, self.read(record.answer)
        label = self.labels.get(answer.image_id)
        taken_back = self.taken_back.get(record.id)
        said = answer.nostreet or "/".join(filter(None, (answer.surface, answer.smoothness)))
        if decoy := self.decoy_of(record):
            round_name = f"{decoy.batch.entry.chunk} decoy"
        elif not answer.from_table and (its_round := self.round_of(record)):
            round_name = f"{its_round.chunk} {its_round.name}"
        else:
            round_name = answer.kind
        return {
            "at": answer.updated_at or record.entry.details["at"],
            "who": self.names.account(self.as_counted(answer).annotator),
            "said": "" if reading.status == "skipped" else said,
            "status": reading.status,
            "round": round_name,
            "counts": bool(label and not taken_back and self.as_counted(answer) in label.votes),
            "taken_back": taken_back,
            "file": record.file,
        }


class _AnyPhoto:
    def __contains__(self, photo: object) -> bool:
        return True


ANY_PHOTO = _AnyPhoto()
