"""The two places where the method waits for people: for their answers, and for a search of a pool."""

from collections.abc import Sequence
from typing import Any

from surfacevis.config.version import REVIEWS
from surfacevis.datasets.chunks import Chunk, Chunks, Origin
from surfacevis.datasets.job import Job
from surfacevis.runner.stage import Outcome
from surfacevis.steps.audit import Audit
from surfacevis.steps.declaration import Step
from surfacevis.steps.review import QualityReview, TypeReview
from surfacevis.steps.step5_download import Download
from surfacevis.steps.step6_batches import Batches, TaskFiles
from surfacevis.steps.step7_labels import ChunkAnswers, Labels
from surfacevis.text import count

_REVIEW_STEPS = {REVIEWS[step.field]: step for step in (TypeReview, QualityReview)}


def hand_out_steps(job: Job, chunk: Chunk) -> list[Step]:
    """The steps that get a chunk to people, or as far towards them as it goes."""
    job = job.for_chunk(chunk.name)
    if chunk.origin is Origin.IMPORTED:
        return []
    if chunk.origin in (Origin.REVIEW, Origin.AUDIT):
        return [_REVIEW_STEPS.get(chunk.name, Audit)(job) if chunk.in_recipe else TaskFiles(job)]
    return [Download(job), Batches(job)] if chunk.goes_to_people else [Download(job)]


class Answers(Step):
    """The part of step 7 that is done once people have finished a chunk."""

    key, number, title = "answers", 7, "answers"
    per_chunk = True
    handles_photos = False

    def needs(self) -> Sequence[Step]:
        (chunk,) = Chunks(self.job).named(self.chunk)
        return [*hand_out_steps(self.job, chunk)[-1:], Labels(self.job)]

    def inputs(self) -> dict[str, Any]:
        counts = self._counts()
        return {"answers": counts and counts.model_dump()}

    def run(self) -> Outcome:
        counts = self._counts() or ChunkAnswers()
        waiting = f"{count(counts.open, 'answer')} to {self.scope}, in annotations/{self.owner}/"
        return Outcome(counts.labelled, "labels", waiting=waiting if counts.open else None, is_news=False)

    def _counts(self) -> ChunkAnswers | None:
        return Labels(self.job).facts.chunks.get(self.chunk or "")


class Search(Step):
    """Waits until the user has searched a pool of which only the finds go to people."""

    key, title = "search", "search"
    passive_settings = ("version.learn_from",)

    def needs(self) -> Sequence[Step]:
        return [Download(self.job.for_chunk(chunk.name)) for chunk in Chunks(self.job).of(Origin.DRAWN)]

    def inputs(self) -> dict[str, Any]:
        return {"finds": self.job.ledger.stamp("finds")}

    def run(self) -> Outcome:
        photos = sum(record.kept for download in self.needs() if (record := download.record))
        examples = self.job.version.learn_from
        when = f", best made once {' and '.join(examples)} is labelled" if examples else ""
        search = f"a search of {self.owner}{when}: surfacevis find similar --version {self.owner}"
        return Outcome(photos, "candidates", waiting=search if photos and not self.job.ledger.stamp("finds") else None)
