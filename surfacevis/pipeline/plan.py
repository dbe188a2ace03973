"""Which stages a version has, and in which order. It follows from the recipe and the ledger alone."""

from collections.abc import Iterable

from surfacevis.annotation.ledger import export_files
from surfacevis.config.version import AUDIT, REVIEWS, WHOLE, Version
from surfacevis.errors import UserError, nearest
from surfacevis.extras import has_extra
from surfacevis.pipeline.stages import Stages
from surfacevis.runner.stage import Stage

_ROUNDS = (AUDIT, *REVIEWS.values())


def _unique(stages: Iterable[Stage]) -> list[Stage]:
    return list(dict.fromkeys(stages))


class Plan:
    """`in_order_from` is the first step at which a chunk waits for people to finish the one before; None: never."""

    def __init__(self, stages: Stages, in_order_from: int | None = 5) -> None:
        self.stages = stages
        self._versions = stages.workspace.versions
        self._in_order_from = in_order_from
        self._selections: dict[str, list[Stage]] = {}
        self._finished: dict[tuple[str, str | None, bool], list[Stage]] = {}
        self._labels: dict[str, Stage] = {}

    def of(self, version: Version, chunk: str | None = None) -> list[Stage]:
        """All that `run` works through: the stages of the version or one chunk, and the gates of what it builds on."""
        chunks = self._named_chunks(version, chunk)
        imported = [name for name in chunks if self._is_imported(version, name)]
        stages = self.selection(version) if set(chunks) & set(self._drawn_chunks(version)) else []
        stages = [*stages, *([] if chunk else self._sources_finished(version))]
        for name in chunks:
            stages += self._chunk_stages(version, name)
        if not chunk:
            stages += self.finished(version)
        if version.annotate != "none" and not any(stage.title == "answers" for stage in stages):
            stages.append(self.labels(version))
        # Last, so that imported labels are there even where no photo can be had.
        return _unique([*stages, *(self.download(version, name) for name in imported)])

    def step(self, version: Version, number: int, chunk: str | None = None) -> list[Stage]:
        """The stages that `run-step` runs."""
        if number == 0:
            return [self.stages.test_cities(version if version.kind == "test" else None)]
        if number == 7:
            started = self.stages.job(version).ledger.chunks("handout", "import")
            names = [name for name in self._named_chunks(version, chunk) if name in started]
            if not (names or self._is_union(version) or export_files(self.stages.workspace, version.name)):
                # Nothing to read yet: asking for the first answers names the step that must come first.
                return [stage for stage in self.of(version, chunk) if stage.step == 7][:1]
            return [self.labels(version), *(self._answers(version, name) for name in names)]
        if number in (8, 9):
            return [self._review(version, "type" if number == 8 else "quality")]
        if number == 5 and self._is_union(version):
            return [self.stages.download(version, WHOLE, [self.labels(version)])]
        return [stage for stage in self.of(version, chunk) if (stage.owner, stage.step) == (version.name, number)]

    def chunks(self, version: Version) -> list[str]:
        """The recipe's chunks, then those that came about by import, search or review."""
        rounds = [*([AUDIT] if version.audit else []), *(REVIEWS[kind] for kind in version.review)]
        recipe = [*version.chunk_names, *rounds] if self._follows_recipe(version) else []
        return list(dict.fromkeys([*recipe, *self.stages.job(version).ledger.chunks("import", "finds", "handout")]))

    def selection(self, version: Version) -> list[Stage]:
        """Steps 0–4, less those that an imported table stands in for."""
        if version.name not in self._selections:
            self._versions.check_classes(version)
            self._selections[version.name] = self._selection(version)
        return list(self._selections[version.name])

    def _selection(self, version: Version) -> list[Stage]:
        stages, tables = self.stages, self.stages.job(version).ledger.chunks("table")
        if version.kind == "test":
            return [*stages.test_cities(version).needs, stages.test_cities(version)]
        if "selection" in tables:
            return [stages.select(version, [])]
        if pools := [version.top_up] if version.top_up else version.draws_from:
            sources = _unique(self.selection(self._versions.resolve(pool)[0])[-1] for pool in pools)
            matches = [need for source in sources for need in source.needs] if version.top_up else []
            return [stages.select(version, _unique([*matches, *sources]))]
        if "matches" in tables:
            matches = [stages.imported(version, 3, "matches")]
            return [*matches, stages.select(version, matches)]
        if "images" in tables:
            steps = [stages.imported(version, 2, "images")]
        else:
            avoid = [stage for pool in version.tiles.avoid for stage in self._tiles_of(pool)]
            tiles = stages.imported(version, 1, "tiles") if "tiles" in tables else stages.tiles(version, avoid)
            steps = [stages.test_cities(), tiles, stages.metadata(version, tiles)]
        if version.matching:
            steps.append(stages.intersect(version, steps[-1]))
        return [*stages.roads(version), *steps, stages.select(version, steps)]

    def _tiles_of(self, pool: str) -> list[Stage]:
        return [stage for stage in self.selection(self._versions[pool]) if stage.step == 1]

    def download(self, version: Version, chunk: str) -> Stage:
        if chunk not in self._drawn_chunks(version):
            return self.stages.download(version, chunk, [])
        return self.stages.download(version, chunk, self.selection(version)[-1:], lambda: self._turn(version, chunk, 5))

    def _batches(self, version: Version, chunk: str) -> Stage:
        def after() -> list[Stage]:
            return [*self._turn(version, chunk, 6), *self._model_labels(version, chunk)]

        return self.stages.batches(version, chunk, self.download(version, chunk), after)

    def labels(self, version: Version) -> Stage:
        if version.name not in self._labels:
            stage = self.stages.labels(version, self._source_labels(version), lambda: self._sources_finished(version))
            self._labels[version.name] = stage
        return self._labels[version.name]

    def finished(self, version: Version, chunk: str | None = None, *, search: bool = True) -> list[Stage]:
        """The stages that are all done once the version's or chunk's labels are complete."""
        if (version.name, chunk, search) not in self._finished:
            stages = [*self._sources_finished(version), self.labels(version)] if self._is_union(version) else []
            if version.annotate == "finds" and search and not chunk and (drawn := self._drawn_chunks(version)):
                stages.append(self.stages.search(version, [self.download(version, name) for name in drawn]))
            for name in self._named_chunks(version, chunk):
                stages += [stage for stage in self._chunk_stages(version, name) if stage.title == "answers"]
            self._finished[version.name, chunk, search] = _unique(stages)
        return self._finished[version.name, chunk, search]

    def _chunk_stages(self, version: Version, chunk: str) -> list[Stage]:
        if self._is_imported(version, chunk):
            handout = []
        elif chunk == AUDIT and version.audit:
            handout = [self.stages.audit(version, lambda: self._sources_finished(version))]
        elif chunk in _ROUNDS:
            handout = [self._review(version, kind) for kind in version.review if REVIEWS[kind] == chunk]
        elif version.annotate != "all" and chunk in version.chunk_names:
            return [self.download(version, chunk)]
        else:
            handout = [self.download(version, chunk), self._batches(version, chunk)]
        return [*handout, self.stages.answers(version, chunk, [*handout[-1:], self.labels(version)])]

    def _answers(self, version: Version, chunk: str) -> Stage:
        return self._chunk_stages(version, chunk)[-1]

    def _review(self, version: Version, kind: str) -> Stage:
        def after() -> list[Stage]:
            turn = self._turn(version, REVIEWS[kind], 6) if kind in version.review else []
            return [*turn, self.labels(version)]

        return self.stages.review(version, kind, self._source_labels(version), after)

    def _turn(self, version: Version, chunk: str, step: int) -> list[Stage]:
        """The chunks that people must finish before this one. Finds do not queue."""
        recipe = [name for name in self.chunks(version) if name in version.chunk_names or name in _ROUNDS]
        if (
            self._in_order_from is None
            or step < self._in_order_from
            or version.annotate != "all"
            or chunk not in recipe
        ):
            return []
        return [self._answers(version, name) for name in recipe[: recipe.index(chunk)]]

    def _model_labels(self, version: Version, chunk: str) -> list[Stage]:
        """The labels that a filter waits for: none if the chunk is empty, is out already, or needs no training."""
        job, sources = self.stages.job(version), version.filter_sources(chunk)
        if not (sources and job.facts("step4_select").get("chunks", {}).get(chunk) and has_extra("vision")):
            return []
        if job.ledger.stamp("predictions", chunk=WHOLE) or job.ledger.stamp("predictions", "handout", chunk=chunk):
            return []
        resolved = [self._versions.resolve(source) for source in sources]
        return [stage for other, part in resolved for stage in (*self.finished(other, part), self.labels(other))]

    def _sources(self, version: Version) -> list[tuple[Version, str | None]]:
        return [self._versions.resolve(source) for source in version.labels] if self._is_union(version) else []

    def _source_labels(self, version: Version) -> list[Stage]:
        return _unique(self.labels(source) for source, _ in self._sources(version))

    def _sources_finished(self, version: Version) -> list[Stage]:
        sources = self._sources(version)
        # A pool that feeds another source is searched through that one.
        feeders = {self._versions.resolve(pool)[0].name for source, _ in sources for pool in source.draws_from}
        gates = (self.finished(source, chunk, search=source.name not in feeders) for source, chunk in sources)
        return _unique(stage for stages in gates for stage in stages)

    def _named_chunks(self, version: Version, chunk: str | None) -> list[str]:
        chunks = self.chunks(version)
        if chunk is None or chunk in chunks:
            return [chunk] if chunk else chunks
        if self._is_imported(version, WHOLE):
            return [WHOLE]
        raise UserError(f"{version.name} has no chunk '{chunk}'. {nearest(chunk, chunks)}".strip())

    def _drawn_chunks(self, version: Version) -> list[str]:
        """The chunks that step 4 fills."""
        names = version.chunk_names if self._follows_recipe(version) else []
        return [name for name in names if not self._is_imported(version, name)]

    def _is_imported(self, version: Version, chunk: str) -> bool:
        return bool(self.stages.job(version).ledger.stamp("import", chunk=chunk))

    def _is_union(self, version: Version) -> bool:
        return version.kind == "labelled" and self._follows_recipe(version)

    def _follows_recipe(self, version: Version) -> bool:
        can_draw = self._versions.has_recipe(version.name) or self.stages.job(version).ledger.stamp("table")
        return bool(can_draw) and not self._is_imported(version, WHOLE)
