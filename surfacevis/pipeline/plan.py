"""Which steps a version has, and which must wait for people. It follows from the recipe and the ledger alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from surfacevis.annotation.ledger import export_files
from surfacevis.config.version import WHOLE
from surfacevis.datasets.chunks import Chunk, Chunks, Origin, Progress, check_references
from surfacevis.datasets.job import Job
from surfacevis.datasets.predictors import Purpose, predictor_for
from surfacevis.extras import has_extra
from surfacevis.pipeline.upgrade import current_record
from surfacevis.runner.runner import Schedule
from surfacevis.runner.stage import Record, Stage
from surfacevis.steps.declaration import Step
from surfacevis.steps.next_round import NextRound
from surfacevis.steps.review import QualityReview, TypeReview
from surfacevis.steps.roads import roads_of
from surfacevis.steps.step0_test_cities import TestCities
from surfacevis.steps.step4_select import Select, selecting_step
from surfacevis.steps.step5_download import Download
from surfacevis.steps.step7_labels import Labels
from surfacevis.steps.waits import Answers, Search, hand_out_steps


@dataclass(frozen=True)
class WayBack:
    """A later step can send the run back to an earlier one."""

    from_steps: tuple[int, ...]
    to: Step
    when: str

    def starts_at(self, stage: Stage) -> bool:
        return stage.owner == self.to.owner and stage.number in self.from_steps


class SetDownload(Download):
    """`run-step 5` of a labelled set: the photos of all its labels."""

    def needs(self) -> Sequence[Step]:
        return [Labels(self.job)]


class Plan(Schedule):
    """It is also the `Order` that steps ask what they must wait for.

    `in_order_from` is the first step at which a chunk waits for people to finish the one before; None: never.
    """

    def __init__(self, job: Job, in_order_from: int | None = 5) -> None:
        self.job = job
        self._in_order_from = in_order_from
        # The shape of a plan is fixed for one command, and V1.0 asks the same questions thousands of times.
        self._jobs = cache(lambda name: job.for_chunk(None) if name == job.version.name else job.of(name))
        self._chunks = cache(lambda name: Chunks(self._jobs(name)))
        self._gates = cache(self._find_gates)

    def steps(self) -> list[Step]:
        """All that `run` works through: the steps of the version or chunk, and the ends of what it builds on."""
        job, name = self.job, self.job.version.name
        chunks = self._chunks(name).named(job.chunk)
        steps = self._selection(job) if any(chunk.origin is Origin.DRAWN for chunk in chunks) else []
        if not job.chunk:
            steps += self.labels_of_sources(name)
        for chunk in chunks:
            steps += self._chunk_steps(name, chunk)
        if not job.chunk:
            steps += self._gates(name, None, True)
        if job.version.annotate != "none" and not any(isinstance(step, Answers) for step in steps):
            steps.append(Labels(job))
        # Last, so that imported labels are there even where no photo can be had.
        steps += [Download(job.for_chunk(chunk.name)) for chunk in chunks if chunk.origin is Origin.IMPORTED]
        return _unique(steps)

    def numbered(self, number: int) -> list[Step]:
        """What `run-step` runs."""
        job, chunks = self.job, self._chunks(self.job.version.name)
        for step in (TestCities, TypeReview, QualityReview):  # any version can have these
            if number == step.number:
                return [step(job)]
        if number == Download.number and chunks.sources:
            return [SetDownload(job.for_chunk(WHOLE))]
        if number != Labels.number:
            return [step for step in self.steps() if (step.owner, step.number) == (job.version.name, number)]
        started = [chunk for chunk in chunks.named(job.chunk) if chunk.progress is not Progress.PLANNED]
        if not (started or chunks.sources or export_files(job.workspace, job.version.name)):
            # Nothing to read yet: asking for the first answers names the step that must come first.
            return [step for step in self.steps() if step.number == number][:1]
        return [Labels(job), *(Answers(job.for_chunk(chunk.name)) for chunk in started)]

    def ways_back(self, steps: Iterable[Stage] | None = None) -> list[WayBack]:
        """Those that lead to one of `steps`. Default: to a step of the plan."""
        declared = (step for step in (self.steps() if steps is None else steps) if isinstance(step, Step))
        return [WayBack(way.from_steps, step, way.when) for step in declared for way in step.feedback()]

    def waits_for(self, stage: Stage) -> Sequence[Stage]:
        return stage.waits_for(self) if isinstance(stage, Step) else []

    def outdated_by(self, stage: Stage) -> Sequence[Stage]:
        return stage.outdated_by(self) if isinstance(stage, Step) else []

    def record(self, stage: Stage) -> Record | None:
        return current_record(stage)

    def labels_of_sources(self, version: str) -> list[Step]:
        references = self._chunks(version).sources
        check_references(self._jobs(version), references, self._chunks)
        sources = [self.job.of(source) for source in references]
        # A pool that feeds another source is searched through that one.
        feeders = {self.job.of(pool).version.name for source in sources for pool in source.version.draws_from}
        gates = (self._gates(job.version.name, job.chunk, job.version.name not in feeders) for job in sources)
        return _unique(step for steps in gates for step in steps)

    def earlier_chunks(self, step: Step, name: str | None) -> list[Step]:
        queue = [chunk for chunk in self._chunks(step.owner).all if chunk.in_recipe]
        chunk = self._chunks(step.owner).get(name)
        if self._in_order_from is None or (step.number or 0) < self._in_order_from or chunk not in queue:
            return []
        is_out = chunk.origin is not Origin.REVIEW and chunk.progress is not Progress.PLANNED
        if is_out or step.job.version.annotate != "all":
            return []
        gates: list[Step] = [Answers(step.job.for_chunk(earlier.name)) for earlier in queue[: queue.index(chunk)]]
        return gates if chunk.origin is Origin.REVIEW else _without_second_looks(gates, step.owner)

    def training_labels(self, job: Job) -> list[Step]:
        if not (job.chunk and job.version.filter_sources(job.chunk) and has_extra("vision")):
            return []
        if job.ledger.stamp("handout", chunk=job.chunk) or not Select(job).facts.chunks.get(job.chunk):
            return []
        references = predictor_for(job, Purpose.FILTER).training_sources
        check_references(job, references, self._chunks)
        sources = map(job.of, references)
        gates = [step for one in sources for step in (*self._gates(one.version.name, one.chunk, True), Labels(one))]
        return _without_second_looks(gates, job.version.name)

    def hand_outs(self, version: str) -> list[Step]:
        chunks = [chunk for chunk in self._chunks(version).all if chunk.goes_to_people]
        return [step for chunk in chunks for step in hand_out_steps(self._jobs(version), chunk)]

    def _selection(self, job: Job) -> list[Step]:
        """Steps 0–4, less those that an imported table or another pool replaces."""
        job.workspace.versions.check_classes(job.version)
        last = selecting_step(job)
        if job.version.pools:
            check_references(job, job.version.pools, self._chunks)
            return [last]
        has_own_photos = not self._chunks(job.version.name).imported_tables & {"matches", "selection"}
        roads = roads_of(job) if has_own_photos and isinstance(last, Select) else []
        return [*roads, *last.needs(), last]

    def _chunk_steps(self, version: str, chunk: Chunk) -> list[Step]:
        job = self._jobs(version).for_chunk(chunk.name)
        answers = [Answers(job)] if chunk.goes_to_people else []
        return [*_active_rounds(job, chunk), *hand_out_steps(job, chunk), *answers]

    def _find_gates(self, version: str, chunk: str | None, with_search: bool) -> list[Step]:
        """The steps that are all done once the labels of a version or chunk are complete."""
        job, chunks = self._jobs(version), self._chunks(version)
        if chunks.of(Origin.DRAWN):
            job.workspace.versions.check_classes(job.version)
            check_references(job, job.version.pools, self._chunks)
        gates = [*self.labels_of_sources(version), Labels(job)] if chunks.sources else []
        if job.version.annotate == "finds" and with_search and not chunk and chunks.of(Origin.DRAWN):
            gates.append(Search(job))
        gates += [step for one in chunks.named(chunk) for step in _active_rounds(job, one)]
        return _unique(
            [*gates, *(Answers(job.for_chunk(one.name)) for one in chunks.named(chunk) if one.goes_to_people)]
        )


def _active_rounds(job: Job, chunk: Chunk) -> list[Step]:
    return [NextRound(job)] if job.version.selection.active and chunk.origin is Origin.DRAWN else []


def _without_second_looks(gates: list[Step], version: str) -> list[Step]:
    """A few open revisions do not hold up everybody's next chunk of the same version."""
    own = [gate for gate in gates if isinstance(gate, Answers) and gate.owner == version]
    nearly_done = Labels(own[0].job).facts.only_second_looks if own else []
    return [gate for gate in gates if not (gate in own and gate.chunk in nearly_done)]


def steps_by_table() -> dict[str, type[Step]]:
    """Each table that a step declares, with the first step that makes it."""

    def descendants(step: type[Step]) -> list[type[Step]]:
        return [found for child in step.__subclasses__() for found in (child, *descendants(child))]

    found: dict[str, type[Step]] = {}
    for step in sorted(descendants(Step), key=lambda step: (step.number is None, step.number)):
        if step.table:
            found.setdefault(step.table, step)
    return found


def _unique(steps: Iterable[Step]) -> list[Step]:
    return list(dict.fromkeys(steps))
