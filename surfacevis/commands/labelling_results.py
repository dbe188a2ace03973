"""The results of the `labelstudio` and `labels` commands. The field `labels` is what step 7 reported afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from surfacevis.annotation.sync import PushedProject
from surfacevis.text import Lines, count, some_of


@dataclass
class Pushed(Lines):
    projects: list[PushedProject]

    def describe(self) -> Iterator[str]:
        yield from map(str, self.projects) if self.projects else ["Label Studio already has every open task."]


@dataclass
class Pulled(Lines):
    new_answers: int
    deleted_answers: int
    labels: list[str]

    def describe(self) -> Iterator[str]:
        deleted = f" Found {count(self.deleted_answers, 'earlier answer')} deleted on the server."
        yield f"Pulled {count(self.new_answers, 'new answer')}.{deleted if self.deleted_answers else ''}"
        yield from self.labels


@dataclass
class ClosedChunk:
    name: str
    tasks: int
    photos_given_away: int


@dataclass
class Closed(Lines):
    version: str
    chunks: list[ClosedChunk]
    given_to: list[str]
    labels: list[str]

    def describe(self) -> Iterator[str]:
        for chunk in self.chunks:
            given = f"; {count(chunk.photos_given_away, 'photo')} went to {', '.join(self.given_to)}"
            closed = f"Closed {count(chunk.tasks, 'open task')} of {self.version}/{chunk.name}"
            yield f"{closed}{given if chunk.photos_given_away else ''}."
        if not self.chunks:
            yield "No task was open."
        yield from self.labels


@dataclass
class Retracted(Lines):
    version: str
    answers: int
    photos: list[str]
    any_from_label_studio: bool
    labels: list[str]
    is_undone: bool

    def describe(self) -> Iterator[str]:
        answers = f"{count(self.answers, 'answer')} for {count(len(self.photos), 'photo')}"
        if self.is_undone:
            yield f"No longer retracted: {answers}." if self.answers else "There is no such retraction to undo."
        elif self.answers:
            yield f"Retracted {answers}. To undo that: surfacevis labels retract --undo --version {self.version}"
        else:
            yield "Nothing was retracted: those answers had already stopped counting."
        if self.any_from_label_studio and not self.is_undone:
            yield "To label a photo again in Label Studio, edit or delete its retracted answer there."
        yield from self.labels


@dataclass
class Rechecked(Lines):
    by: str
    photos: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By version, and by the annotator who got them."""
    imported: int = 0
    """That person's labels in imported chunks, which cannot be rechecked."""
    still_listed: bool = False

    def describe(self) -> Iterator[str]:
        for version, lists in self.photos.items():
            shares = ", ".join(f"{len(photos):,} to {name}" for name, photos in sorted(lists.items()))
            yield f"Sent the photos of {version} that only {self.by} labelled to other people: {shares}."
            yield f"The new task files are in data/versions/{version}/batches/."
        if self.photos:
            yield "Each old label stays until the new answer replaces it."
        else:
            yield f"Nothing was sent: no labels by {self.by} alone are left to check."
        if self.imported:
            yield f"Cannot recheck {count(self.imported, 'imported label')}. Use corrections, or `labels retract`."
        if self.still_listed:
            yield f"{self.by} still gets new tasks. To stop that, remove the name from `annotators`."


@dataclass
class Restored(Lines):
    version: str
    photos: dict[str, list[str]]
    """By chunk."""
    not_discarded: list[str]

    def describe(self) -> Iterator[str]:
        for chunk, photos in self.photos.items():
            yield f"Restored {count(len(photos), 'discarded photo')} to {self.version}/{chunk}. Now use `run`."
        if not self.photos:
            yield "These photos were already restored."
        if self.not_discarded:
            ids = self.not_discarded
            yield f"Ignored {count(len(ids), 'id')} that {self.version} never discarded: {some_of(ids)}"
