"""What the `labelstudio` and `labels` commands give back. `labels` is what step 7 reported afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from surfacevis.annotation.sync import PushedProject
from surfacevis.text import Lines


@dataclass
class Pushed(Lines):
    projects: list[PushedProject]

    def describe(self) -> Iterator[str]:
        yield from map(str, self.projects) if self.projects else ["Label Studio has every open task."]


@dataclass
class Pulled(Lines):
    new_answers: int
    deleted_answers: int
    labels: list[str]

    def describe(self) -> Iterator[str]:
        deleted = f" {self.deleted_answers:,} earlier answers were deleted on the server."
        yield f"Pulled {self.new_answers:,} new answers.{deleted if self.deleted_answers else ''}"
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
            given = f"; {chunk.photos_given_away:,} photos went to {', '.join(self.given_to)}"
            closed = f"Closed {chunk.tasks:,} open tasks of {self.version}/{chunk.name}"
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
        answers = f"{self.answers:,} answers about {len(self.photos):,} photos"
        if self.is_undone:
            yield f"No longer retracted: {answers}." if self.answers else "There is no such retraction to undo."
        elif self.answers:
            yield f"Retracted {answers}. To undo that: surfacevis labels retract --undo --version {self.version}"
        else:
            yield "None of them counts now."
        if self.any_from_label_studio and not self.is_undone:
            yield "Where Label Studio still holds such an answer, edit or delete it there to label the photo again."
        yield from self.labels


@dataclass
class Rechecked(Lines):
    by: str
    photos: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By version, and by the annotator who got them."""
    imported: int = 0
    """Labels of theirs in imported chunks, which are frozen."""
    still_listed: bool = False

    def describe(self) -> Iterator[str]:
        for version, lists in self.photos.items():
            shares = ", ".join(f"{len(photos):,} to {name}" for name, photos in sorted(lists.items()))
            yield f"Sent the photos of {version} that {self.by} decided alone to others: {shares}."
            yield f"Their new task files are in data/versions/{version}/batches/."
        if self.photos:
            yield "Each label stands until its new answer replaces it."
        else:
            yield f"Nothing was sent: no label that was handed out rests on {self.by} alone without a check under way."
        if self.imported:
            yield f"{self.imported:,} such labels were imported, and stay. Correct them, or use `labels retract`."
        if self.still_listed:
            yield f"{self.by} goes on getting new tasks while `annotators` has their name."


@dataclass
class Restored(Lines):
    version: str
    photos: dict[str, list[str]]
    """By chunk."""
    not_discarded: list[str]

    def describe(self) -> Iterator[str]:
        for chunk, photos in self.photos.items():
            yield f"Put back {len(photos):,} discards of {self.version}/{chunk}. The next run hands them out."
        if not self.photos:
            yield "They were put back before."
        if self.not_discarded:
            some = ", ".join(self.not_discarded[:5])
            yield f"{len(self.not_discarded):,} ids are not among the discards of {self.version}: {some}"
