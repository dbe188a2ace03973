"""What the `labelstudio` and `labels` commands give back. `labels` is what step 7 reported afterwards."""

from collections.abc import Iterator
from dataclasses import dataclass

from surfacevis.text import Lines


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
    answers: int
    photos: list[str]
    any_from_label_studio: bool
    labels: list[str]

    def describe(self) -> Iterator[str]:
        if self.answers:
            yield f"Retracted {self.answers:,} answers about {len(self.photos):,} photos."
        else:
            yield "None of them counts now."
        if self.any_from_label_studio:
            yield "Where Label Studio still holds such an answer, edit or delete it there to label the photo again."
        yield from self.labels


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
