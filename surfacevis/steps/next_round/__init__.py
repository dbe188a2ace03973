"""With `selection.active`: choose the next round among step 4's candidates, once people have answered the last."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from surfacevis.config.version import WHOLE
from surfacevis.datasets.job import Job
from surfacevis.extras import has_extra
from surfacevis.runner.stage import Facts, Record
from surfacevis.steps.declaration import Order, Step
from surfacevis.steps.step4_select import CANDIDATES, Select
from surfacevis.steps.step6_batches import Batches
from surfacevis.steps.step7_labels import Labels

_STEADY_POINTS = 3
_STEADY_TYPES, _STEADY_GRADES = 0.02, 0.05  # shares of the guesses that a round changes
_NOTABLE_GAIN = 0.02


class CurvePoint(Facts):
    """A model that has learnt the first `labels`. The scores are None while there are few test photos."""

    labels: int
    type_macro_f1: float | None = None
    grade_error: float | None = None
    types_changed: float | None = None
    """The share of the candidates for which it guesses another type than the point before."""
    grades_changed: float | None = None


class RoundFacts(Facts):
    curve: list[CurvePoint] = Field([])
    test_photos: int = 0
    """How many the curve's scores rest on."""
    is_exhausted: bool = False
    """No candidate is left, but for near-duplicates."""

    @property
    def notes(self) -> list[str]:
        if not self.curve:
            return ["The learning curve needs the vision extra, and a round's worth of labels besides the test photos."]
        scored = f"The scores rest on {self.test_photos:,} test photos, from one edge of the area."
        unscored = f"There are too few test photos for scores ({self.test_photos:,})."
        return [unscored if self.curve[-1].type_macro_f1 is None else scored, *filter(None, [self.verdict])]

    @property
    def verdict(self) -> str | None:
        """Whether more labels would help, as a sentence. None until the curve can tell."""
        if len(self.curve) <= _STEADY_POINTS:
            return None
        if self.has_levelled_off:
            return "More labels have stopped helping: the last rounds changed few of the model's guesses. You can stop."
        if self._types_are_steady:
            return "The types have settled. More labels still change the model's guesses of quality."
        return "More labels still help."

    @property
    def has_levelled_off(self) -> bool:
        changes = [point.grades_changed or 0 for point in self.curve[-_STEADY_POINTS:]]
        return self._types_are_steady and max(changes) < _STEADY_GRADES

    @property
    def _types_are_steady(self) -> bool:
        if len(self.curve) <= _STEADY_POINTS:
            return False
        before, *latest = self.curve[-_STEADY_POINTS - 1 :]
        gain = (latest[-1].type_macro_f1 or 0) - (before.type_macro_f1 or 0)
        return gain < _NOTABLE_GAIN and all((point.types_changed or 0) < _STEADY_TYPES for point in latest)


class NextRound(Step[RoundFacts]):
    """What it chooses goes into the ledger, which sends the run back to step 4."""

    key, number, title = "next_round", 4, "next round"
    facts_type = RoundFacts
    part = CANDIDATES
    passive_settings = ("imagery", "version.image_size", "version.tiles.hold_out", "classifier")

    def needs(self) -> Sequence[Step]:
        return [Select(self.job)]

    def settings(self) -> Sequence[str]:
        model = [f"classifier.{name}" for name in ("backbone", "width", "crop")]
        return ["classes", "test_cities", "version.seed", "version.selection", *model]

    def inputs(self) -> dict[str, Any]:
        labels = Labels(self.job).record
        has_labels = labels and labels.kept
        return {"labels": labels.outputs if labels and has_labels else None, "has_model": has_extra("vision")}

    def expiry(self, record: Record) -> str | None:
        return "a round is due" if self.due and not self.facts_in(record).is_exhausted else None

    def outdated_by(self, order: Order) -> Sequence[Step]:
        return [Labels(self.job)]

    def waits_for(self, order: Order) -> Sequence[Step]:
        """The steps that tell how far people have got. They must be done before `due` is right."""
        has_begun = self.job.ledger.stamp("chosen", "handout", "import")
        return [Batches(self.job.for_chunk(WHOLE)), Labels(self.job)] if has_begun else []

    @property
    def due(self) -> int:
        """How many photos the next round takes. 0 while people are busy with the last."""
        active, labels = self.job.version.selection.active, Labels(self.job).facts
        assert active
        is_answered = WHOLE not in labels.chunks or WHOLE in labels.only_second_looks
        allowed = active.round if self.job.context.keeps_round_ready else 0
        return min(active.round, photos_to_come(self.job)) if is_answered or labels.chunks[WHOLE].open <= allowed else 0


def photos_to_come(job: Job) -> int:
    """The most that later rounds can still hand out."""
    selected = Select(job).facts
    out = selected.chunks.get(WHOLE, 0)
    return max(0, min(selected.candidates, (job.version.selection.total or out + selected.candidates) - out))
