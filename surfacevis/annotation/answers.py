"""One annotator's answer for one photo, and how it is interpreted as a class."""

from collections.abc import Iterable
from functools import lru_cache
from operator import attrgetter
from typing import Literal, NamedTuple
from unicodedata import normalize

from surfacevis.config.classes import Classes

Status = Literal["unannotated", "skipped", "nostreet", "invalid", "incomplete", "labelled"]
REVISE = "revise"
OTHER = "other"
NO_VOTE = ("skip", "unannotated")  # kinds of answer
PAGE = "page"  # the tool of answers from `surfacevis label`, and the chunk of their ledger entries

# For each folder of unusable photos: the values in forms and corrections that mean it.
_REASONS = {
    REVISE: ["unsure - please revise", "please revise"],
    "no_street": ["(mainly) no street visible", "no street visible", "no focus area", "no focus", "non-existent"],
    "not_recognizable": ["surface / smoothness not recognizable"],
    OTHER: ["surface not in category", "unusable", "rejected"],
}


@lru_cache(maxsize=1024)
def tidy(value: str) -> str:
    """Normalise a value, so that 'Very bad.' equals 'very_bad', and a spreadsheet's long dash equals a hyphen."""
    return "_".join(normalize("NFKC", value).lower().replace("–", "-").removesuffix(".").split())


REASONS = {tidy(value): folder for folder, values in _REASONS.items() for value in (folder, *values)}


class Answer(NamedTuple):
    """Values are stored as they were given, so that they can be interpreted again when the classes change."""

    image_id: str
    annotator: str = ""
    """A Label Studio user id, the name of a table of labels, or on the labelling page the annotator's name."""
    kind: str = "annotation"
    """`annotation`, `skip`, `unannotated`; or `corrections` and `published` for a row of a table."""
    surface: str = ""
    smoothness: str = ""
    nostreet: str = ""
    roadtype: str = ""
    rails: str = ""
    updated_at: str = ""
    """UTC, in one fixed format, so that text order is time order."""
    annotation_id: str = ""
    task_id: str = ""
    batch: str = ""
    assigned_to: str = ""
    seconds: float | None = None
    email: str = ""
    tool: str = ""
    """`page`, or nothing for Label Studio and tables."""

    @property
    def from_table(self) -> bool:
        return self.kind in ("corrections", "published")

    @property
    def annotation(self) -> tuple[str, ...]:
        """The identity of the answer, which stays the same when it is edited."""
        return self.image_id, self.annotator, self.batch, self.assigned_to, self.annotation_id

    @property
    def choices(self) -> tuple[str, ...]:
        return choices_of(self)

    @property
    def task(self) -> tuple[str, ...]:
        return self.image_id, self.batch, self.assigned_to, self.task_id


choices_of = attrgetter("kind", "surface", "smoothness", "nostreet", "roadtype", "rails")


class TaskState(NamedTuple):
    """Which annotations a Label Studio task held when it was last changed."""

    image_id: str
    batch: str
    assigned_to: str
    task_id: str
    annotation_ids: str
    """Separated by spaces."""
    created_at: str
    updated_at: str

    @property
    def task(self) -> tuple[str, ...]:
        return self.image_id, self.batch, self.assigned_to, self.task_id

    def has_lost(self, answer: Answer) -> bool:
        """Whether the answer was deleted from this task. An older state or a recreated task does not show that."""
        existed_before = bool(answer.annotation_id) and self.created_at <= answer.updated_at < self.updated_at
        return existed_before and answer.annotation_id not in self.annotation_ids.split()


class Reading(NamedTuple):
    status: Status
    surface: str = ""
    smoothness: str = ""
    reason: str = ""
    """The unusable folder, for `nostreet`."""


class Reader:
    """Interprets answers with a workspace's classes."""

    def __init__(self, classes: Classes) -> None:
        names = classes.renamed | {name: name for name in (*classes.types, *classes.qualities)}
        self._types = {tidy(given): name for given, name in names.items() if name in classes.types}
        self._qualities = {tidy(given): name for given, name in names.items() if name in classes.qualities}
        self.pairs = set(classes.pairs)
        self._known: dict[tuple[str, ...], Reading] = {}

    def __call__(self, answer: Answer) -> Reading:
        if (choices := choices_of(answer)) not in self._known:
            self._known[choices] = self._read(answer)
        return self._known[choices]

    def _read(self, answer: Answer) -> Reading:
        if answer.kind in NO_VOTE:
            return Reading("skipped" if answer.kind == "skip" else "unannotated")
        if answer.nostreet:
            return Reading("nostreet", reason=REASONS.get(tidy(answer.nostreet), OTHER))
        given = tidy(answer.surface), tidy(answer.smoothness)
        known = self._types.get(given[0], ""), self._qualities.get(given[1], "")
        unknown = [value for value, name in zip(given, known, strict=True) if value and not name]
        if unknown:
            return Reading("nostreet", reason=REASONS[unknown[0]]) if unknown[0] in REASONS else Reading("invalid")
        return Reading("labelled", *known) if all(known) else Reading("incomplete")

    def meaning(self, answer: Answer) -> str:
        """`type/quality` or a folder of unusable photos, in the standard spelling. Other values are only tidied."""
        reading = self(answer)
        if reading.status == "labelled":
            return f"{reading.surface}/{reading.smoothness}"
        return reading.reason or "/".join(filter(None, (tidy(answer.surface), tidy(answer.smoothness))))


def standing(answers: Iterable[Answer]) -> dict[tuple[str, str], Answer]:
    """The answer that counts for each photo and annotator: the latest that is not a skip. In a tie, the last read."""
    latest: dict[tuple[str, str], Answer] = {}
    for answer in answers:
        key = answer.image_id, answer.annotator
        if answer.kind not in NO_VOTE and answer.updated_at >= latest.get(key, answer).updated_at:
            latest[key] = answer
    return latest
