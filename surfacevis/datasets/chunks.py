"""A version's chunks: where each came from, and how far it has got. All of it follows from recipe and ledger."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto

from surfacevis.config.version import AUDIT, REVIEWS, WHOLE
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.runner.fingerprints import digest


class Origin(Enum):
    DRAWN = auto()
    """Step 4 fills it."""
    IMPORTED = auto()
    """It came from the user's files, with its labels."""
    SEARCH = auto()
    """A search for rare classes proposed its photos."""
    REVIEW = auto()
    AUDIT = auto()
    DROPPED = auto()
    """It went to people, and has since been taken out of the recipe."""


class Progress(Enum):
    PLANNED = auto()
    HANDED_OUT = auto()
    """People have had photos of it. It can still grow."""
    CLOSED = auto()
    """It takes no more photos."""


@dataclass(frozen=True)
class Chunk:
    name: str
    origin: Origin
    progress: Progress
    in_recipe: bool
    """False for an import, a search, and a review that was started with `run-step`."""
    goes_to_people: bool


class Chunks:
    """The recipe's chunks in order, then those that came about by import, search or review."""

    def __init__(self, job: Job) -> None:
        self._job, self._version = job, job.version
        self._entries = job.ledger.entries()
        self._has = {(entry.kind, entry.chunk) for entry in self._entries}
        self.is_imported_whole = ("import", WHOLE) in self._has
        self.imported_tables = {chunk for kind, chunk in self._has if kind == "table"}
        has_recipe = job.workspace.versions.has_recipe(job.version.name) or bool(self.imported_tables)
        self.follows_recipe = has_recipe and not self.is_imported_whole
        self._rounds = [*([AUDIT] if job.version.audit else []), *(REVIEWS[kind] for kind in job.version.review)]
        planned = [*job.version.chunk_names, *self._rounds] if self.follows_recipe else []
        recorded = [entry.chunk for entry in self._entries if entry.kind in ("import", "finds", "handout")]
        self._chunks = {name: self._derive(name) for name in dict.fromkeys([*planned, *recorded])}

    @property
    def all(self) -> list[Chunk]:
        return list(self._chunks.values())

    @property
    def sources(self) -> list[str]:
        """The versions and chunks whose labels a labelled set unites, unless an import replaces the whole set."""
        return [] if self.is_imported_whole else self._version.labels

    def of(self, *origins: Origin) -> list[Chunk]:
        return [chunk for chunk in self._chunks.values() if chunk.origin in origins]

    def get(self, name: str | None) -> Chunk | None:
        return self._chunks.get(name or "")

    def is_drawn(self, name: str | None) -> bool:
        chunk = self.get(name)
        return chunk is not None and chunk.origin is Origin.DRAWN

    def named(self, name: str | None) -> list[Chunk]:
        """That chunk, or all if none is named. An import of the whole version answers for each of its chunks."""
        if name is None:
            return self.all
        if chunk := self.get(name) or (self.get(WHOLE) if self.is_imported_whole else None):
            return [chunk]
        chunks = f"Its chunks: {', '.join(self._chunks)}." if self._chunks else ""
        raise UserError(f"{self._version.name} has no chunk '{name}'. {chunks}".strip())

    def _derive(self, name: str) -> Chunk:
        is_drawn = self.follows_recipe and name in self._version.chunk_names
        if ("import", name) in self._has:
            return Chunk(name, Origin.IMPORTED, Progress.CLOSED, is_drawn or name in self._rounds, True)
        progress = Progress.HANDED_OUT if ("handout", name) in self._has else Progress.PLANNED
        if name == AUDIT or name in REVIEWS.values():
            origin = Origin.AUDIT if name == AUDIT else Origin.REVIEW
            return Chunk(name, origin, progress, name in self._rounds, True)
        if not is_drawn:
            return Chunk(name, Origin.SEARCH if ("finds", name) in self._has else Origin.DROPPED, progress, False, True)
        if progress is Progress.HANDED_OUT and self._is_finished_calibration(name):
            progress = Progress.CLOSED
        return Chunk(name, Origin.DRAWN, progress, True, self._version.annotate == "all")

    def _is_finished_calibration(self, name: str) -> bool:
        """An inter-rater chunk that comes before others is a calibration round. Only a new size reopens it.

        Otherwise new imagery would cost every annotator's time again, and hold up all later chunks.
        """
        recipe = self._version.chunks.get(name)
        if not (recipe and recipe.inter_rater) or name == self._version.chunk_names[-1]:
            return False
        return self._size_handed_out(name) in (None, self._size(name))

    def _size(self, name: str) -> str:
        recipe = self._version.chunks[name]
        return digest([recipe.per_class, recipe.classes])

    def _size_handed_out(self, name: str) -> str | None:
        sizes = [entry for entry in self._entries if (entry.kind, entry.chunk) == ("size", name)]
        return sizes[-1].details["size"] if sizes else None

    def record_size(self, name: str) -> None:
        """Note in the ledger the size at which an inter-rater chunk has gone out."""
        recipe = self._version.chunks.get(name)
        is_out = ("handout", name) in self._has
        if recipe and recipe.inter_rater and is_out and self._size_handed_out(name) != self._size(name):
            self._job.ledger.add("size", name, size=self._size(name))


def check_references(job: Job, references: Iterable[str], chunks_of: Callable[[str], Chunks]) -> None:
    """Refuse a `V/chunk` in the job's recipe that names no chunk. `chunks_of` takes the name of a version."""
    for reference in references:
        source = job.of(reference)
        try:
            chunks_of(source.version.name).named(source.chunk)
        except UserError as error:
            name, catalog = job.version.name, job.workspace.versions
            own_file = catalog.own_file(name) or catalog.own_file(source.version.name)
            mend = f" Check {job.workspace.relative(own_file)}." if own_file else ""
            raise UserError(f"{name} builds on {reference}, but {error}{mend}") from None
