"""Photos that go to people again: undecided, disputed and skipped ones, tasks of people who left, and rechecks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import pandas as pd

from surfacevis.annotation.answers import REVISE
from surfacevis.annotation.batches import Purpose, TaskId, task_file, write_task_files
from surfacevis.annotation.dealing import Lists, add_batches, assign_to_unseen
from surfacevis.annotation.flags import flagged_in
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.names import annotators, has_left, listed_names, one_of
from surfacevis.annotation.placement import Task
from surfacevis.annotation.rounds import ANY_PHOTO, Rounds
from surfacevis.config.version import Version
from surfacevis.errors import UserError
from surfacevis.runner.workspace import Workspace

MAX_SKIPS = 3
"""A photo that this many people have skipped goes to nobody else."""


def pass_tasks_on(version: Version, rounds: Rounds) -> dict[str, int]:
    """Give others the tasks that were skipped, and the open ones of people who have left. Counts them by purpose."""
    settings = rounds.ledger.workspace.settings
    everyone, listed = annotators(settings, version), listed_names(settings, version)
    abandoned = [task for task in rounds.open_tasks if has_left(task.annotator, listed)]
    wanted: list[tuple[Purpose, Task]] = [("moved", task) for task in abandoned if not task.is_decoy]
    wanted += [("skipped", task) for task in _skipped(rounds)]

    groups: dict[tuple[str, Purpose, bool], list[tuple[str, Task]]] = defaultdict(list)
    load = Counter(task.annotator for task in rounds.open_tasks)
    holders = {task.image_id: set(rounds.holders.get(task.image_id, ())) for _, task in wanted}
    for purpose, task in wanted:
        photo = task.image_id
        origin = rounds.origin(rounds.by_number[task.batch.entry.number], photo)
        seen = rounds.seen_by(photo) | holders[photo]
        # Nobody votes twice in a round. But a moved revision may go to someone who saw the photo in an earlier round.
        in_round = {*map(rounds.names.person, origin.all_answers(photo)), *holders[photo]}
        if free := [name for name in everyone if name not in (in_round if purpose == "moved" else seen)]:
            name = min(free, key=lambda name: (name in seen, load[name]))
            load[name] += 1
            holders[photo].add(name)
            groups[task.batch.entry.chunk, purpose, task.batch.entry.details["prelabels"]].append((name, task))

    sent: Counter[str] = Counter()
    for (chunk, purpose, prelabels), moves in groups.items():
        lists: Lists = defaultdict(list)
        for name, task in moves:
            lists[name].append(task.image_id)
        _send(rounds.ledger, version, chunk, lists, purpose, prelabels, [task.id for _, task in moves])
        sent[purpose] += len(moves)
    taken_over = {task for moves in groups.values() for _, task in moves}
    ended = [task for task in abandoned if task not in taken_over]
    for chunk in dict.fromkeys(task.batch.entry.chunk for task in ended):
        rounds.ledger.add("close", chunk, only=[task.id for task in ended if task.batch.entry.chunk == chunk])
    return sent + Counter(ended=len(ended))


def _skipped(rounds: Rounds) -> Iterator[Task]:
    """Skipped tasks whose answer is still wanted, and that nobody has taken over."""
    for one in rounds.by_number.values():
        if not (one.batch and one.batch.is_checked) or one.closed:
            continue
        skipped = (answer.image_id for answers in one.answers.values() for answer in answers if answer.kind == "skip")
        for photo in dict.fromkeys(skipped):
            skips = {answer.assigned_to for answer in one.answers[photo] if answer.kind == "skip"}
            origin = rounds.origin(one, photo)
            skippers = {answer.assigned_to for answer in origin.all_answers(photo) if answer.kind == "skip"}
            is_overridden = any(
                later.entry.number > origin.entry.number and photo in later.votes for later in rounds.of_photo[photo]
            )
            has_two_votes = len(origin.votes.get(photo, ())) >= 2
            for name in sorted(skips.intersection(one.batch.annotators_of[photo])):
                task = Task(one.batch, name, photo)
                is_dealt_with = task.id in rounds.given_up or one.has_vote_of(name, photo)
                if not (is_dealt_with or is_overridden or has_two_votes or len(skippers) >= MAX_SKIPS):
                    yield task


def send_second_looks(version: Version, rounds: Rounds) -> dict[str, int]:
    """Hand out a chunk's undecided photos and lone dissents once its first tasks are done, as one batch each."""
    workspace = rounds.ledger.workspace
    everyone = annotators(workspace.settings, version)
    busy = {chunk for chunk in rounds.ledger.chunks("handout") if rounds.first_tasks_open(chunk)}
    groups: dict[tuple[str, Purpose], list[str]] = defaultdict(list)
    for photo, label in rounds.to_look_at_again():
        if label.round.batch and label.round.entry.chunk not in busy:
            groups[label.round.entry.chunk, "dissent" if photo in rounds.dissents else "revision"].append(photo)

    def to_avoid(photo: str) -> set[str]:
        """Those who have seen the photo. If that is everyone, only the person who dissented."""
        seen = rounds.seen_by(photo)
        if photo in rounds.dissents and seen.issuperset(everyone):
            return set(map(rounds.names.person, rounds.dissents[photo].votes))
        return seen

    sent: Counter[str] = Counter()
    flagged = flagged_in([rounds, *rounds.sources]) if groups else set()
    for (chunk, purpose), photos in groups.items():
        _send(rounds.ledger, version, chunk, assign_to_unseen(sorted(photos), everyone, to_avoid, flagged), purpose)
        sent[purpose] += len(photos)
    # After a kill, or the loss of data/, a revision is in the ledger but has no task files.
    for batch, annotator in {(task.batch, task.annotator) for task in rounds.open_tasks}:
        if batch.purpose != "first" and not task_file(batch, annotator, version.name).exists():
            write_task_files(workspace, version, batch.entry.chunk)
    return sent


def decided_alone(rounds: Rounds) -> dict[str, list[str]]:
    """For each person: the photos that only they labelled, and that are not open for anyone else."""
    photos = defaultdict(list)
    for photo, (verdict, deciding, votes) in rounds.labels.items():
        if deciding.batch and verdict.unusable != REVISE and photo not in rounds.holders:
            opinions = rounds.opinions(photo).items()
            agreeing = {person for person, answer in opinions if rounds.verdict([answer]).name == verdict.name}
            if len(votes) == 1 and agreeing == {person := rounds.names.person(votes[0])}:
                photos[person].append(photo)
    return dict(photos)


def send_for_recheck(version: Version, rounds: Rounds, people: Collection[str]) -> Lists:
    """Send what these people decided alone to the others, without suggestions. Returns who got which photos."""
    alone = decided_alone(rounds)
    by_chunk = defaultdict(list)
    for photo in sorted(photo for person in people for photo in alone.get(person, ())):
        by_chunk[rounds.labels[photo].round.entry.chunk].append(photo)
    others = [name for name in annotators(rounds.ledger.workspace.settings, version) if name not in people]
    if by_chunk and not others:
        raise UserError(f"{version.name} has no other annotator. Add a name to `annotators` in the settings.")
    sent: Lists = defaultdict(list)
    flagged = flagged_in([rounds, *rounds.sources])
    for chunk, photos in by_chunk.items():
        lists = assign_to_unseen(photos, others, rounds.seen_by, flagged)
        _send(rounds.ledger, version, chunk, lists, "recheck")
        for name in filter(lists.get, lists):
            sent[name] += lists[name]
    return dict(sent)


def close_chunk(workspace: Workspace, version: Version, chunk: str, give_to: Collection[str] = ()) -> tuple[int, int]:
    """End the chunk's open tasks. Returns how many there were, and how many photos went to `give_to`."""
    ledger = Ledger(workspace, version.name)
    takers = sorted({one_of(name, annotators(workspace.settings, version), version.name) for name in give_to})
    rounds = Rounds(History(ledger), ANY_PHOTO)
    tasks = [task for task in rounds.open_tasks if task.batch.entry.chunk == chunk]
    if not rounds.open_counts()[chunk]:
        return 0, 0
    through = ledger.entries()[-1].number
    leftovers: dict[bool, dict[str, Task]] = defaultdict(dict)
    for task in tasks if takers else []:
        origin = rounds.origin(rounds.by_number[task.batch.entry.number], task.image_id)
        if not (task.is_decoy or task.image_id in origin.votes):
            leftovers[task.batch.entry.details["prelabels"]][task.image_id] = task
    for prelabels, by_photo in leftovers.items():
        lists = assign_to_unseen(sorted(by_photo), takers, rounds.seen_by)
        _send(ledger, version, chunk, lists, "leftovers", prelabels, [task.id for task in by_photo.values()])
    ledger.add("close", chunk, through=through, revise=bool(takers), tasks=len(tasks))
    return len(tasks), sum(map(len, leftovers.values()))


def _send(
    ledger: Ledger,
    version: Version,
    chunk: str,
    lists: Lists,
    purpose: Purpose,
    prelabels: bool = False,
    replaces: Collection[TaskId] = (),
) -> None:
    photos = pd.concat([entry.rows() for entry in ledger.entries("handout", chunk=chunk)]).drop_duplicates("image_id")
    add_batches(ledger.workspace, version, chunk, photos, lists, purpose, prelabels=prelabels, replaces=replaces)
    write_task_files(ledger.workspace, version, chunk)
