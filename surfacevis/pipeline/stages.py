"""Each stage of a version: what it reads, and so what makes it stale.

This module and `plan` import no table library, so that `status` and a run with nothing to do start quickly.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from importlib import import_module
from typing import Any

from surfacevis.annotation.ledger import export_files
from surfacevis.config.version import AUDIT, REVIEWS, TEST_SET, WHOLE, Version
from surfacevis.datasets.job import Job
from surfacevis.extras import has_extra
from surfacevis.imagery.stamp import source_stamp
from surfacevis.roads.credential import read_credential
from surfacevis.runner.stage import Outcome, Record, Stage
from surfacevis.runner.workspace import Workspace

TITLES = ["test cities", "tiles", "metadata", "intersect", "select", "download", "batches", "labels"]
TITLES += ["type review", "quality review"]

Gates = Callable[[], Sequence[Stage]]


class Stages:
    """Makes each stage once. `force` and `refresh` apply to the `target` version alone."""

    def __init__(self, workspace: Workspace, target: Version, *, force: bool = False, refresh: bool = False) -> None:
        self.workspace = workspace
        self.settings = workspace.settings
        self._target = target
        self._force = force
        self._refresh = refresh
        self._now = datetime.now(UTC)
        self._credential = read_credential(workspace.root)
        self._made: dict[tuple[str, str, str | None], Stage] = {}

    def job(self, version: Version) -> Job:
        is_target = version.name == self._target.name

        def oldest_allowed(days: float | None) -> datetime | None:
            if is_target and self._refresh:
                return self._now
            return None if days is None else self._now - timedelta(days=days)

        refresh = self.settings.refresh
        return Job(
            self.workspace,
            version,
            force=is_target and self._force,
            roads_after=oldest_allowed(refresh.roads_days),
            imagery_after=oldest_allowed(refresh.imagery_days),
        )

    def _stage(self, version: Version, module: str, title: str, chunk: str | None = None, **details: Any) -> Stage:
        if (version.name, module, chunk) not in self._made:
            job = replace(self.job(version), chunk=chunk)
            details.setdefault("work", lambda: import_module(f"surfacevis.steps.{module}.work").run(job))
            stage = Stage(version.name, title, job.record_path(module, chunk), chunk=chunk, **details)
            self._made[version.name, module, chunk] = stage
        return self._made[version.name, module, chunk]

    def _step(self, version: Version, step: int, chunk: str | None = None, **details: Any) -> Stage:
        module = f"step{step}_{TITLES[step].replace(' ', '_')}"
        return self._stage(version, module, TITLES[step], chunk, step=step, **details)

    def roads(self, version: Version) -> list[Stage]:
        """Empty for a version that does without roads, in a workspace that has none."""
        if not (self.settings.osm or self._credential or (version.kind == "pool" and version.matching)):
            return []
        after = self.job(version).roads_after

        def expiry(record: Record) -> str | None:
            if not self.workspace.path(record.facts["snapshot"]).exists():
                return "its snapshot was lost"
            if after is None or datetime.fromisoformat(record.facts["imported_at"]) >= after:
                return None
            if not self.settings.osm:
                return "the roads are due for a refresh"
            extract = self.workspace.digests.of(self.workspace.path(self.settings.osm))
            return "the extract has changed" if extract != record.facts["source_digest"] else None

        source = {"the source of the roads": self.settings.osm or (self._credential and self._credential.identity)}
        return [self._stage(version, "roads", "roads", inputs=lambda: source, expiry=expiry)]

    def test_cities(self, version: Version | None = None) -> Stage:
        version = version or self.workspace.versions[TEST_SET]
        cities = self.settings.test_cities

        def inputs() -> dict[str, Any]:
            areas = [(city.name, self._area(city.area), self._area(city.draw_area)) for city in cities]
            return {"test_cities": areas} | (self._imagery() | self._draw(version) if cities else {})

        needs = self.roads(version) if cities else []
        return self._step(version, 0, needs=needs, inputs=inputs, expiry=self._tiles_expiry(version))

    def tiles(self, version: Version, avoid: Sequence[Stage]) -> Stage:
        def inputs() -> dict[str, Any]:
            short = self.job(version).folder / "short_rounds.json"
            return self._imagery() | {
                "tiles": [version.tiles, self._area(version.tiles.area), version.matching is None],
                "seed": version.seed if version.tiles.strategy != "all" else None,
                "classes": self.settings.classes if version.tiles.strategy == "per_class" else None,
                "short quotas": self.workspace.digests.of(short) if version.tiles.extra_rounds else None,
            }

        needs = [*self.roads(version), self.test_cities(), *avoid]
        return self._step(version, 1, needs=needs, part="barred", inputs=inputs, expiry=self._tiles_expiry(version))

    def metadata(self, version: Version, tiles: Stage) -> Stage:
        imported = self.job(version).ledger.table("tiles")

        def inputs() -> dict[str, Any]:
            return self._imagery() if imported else {}

        return self._step(version, 2, needs=[tiles], inputs=inputs, expiry=self._tiles_expiry(version))

    def intersect(self, version: Version, metadata: Stage) -> Stage:
        def inputs() -> dict[str, Any]:
            return {
                "matching": version.matching,
                "roads": self.job(version).facts("roads").get("snapshot"),
                "classes": self.settings.classes,
                "the database": self._credential and self._credential.identity,
            }

        return self._step(version, 3, needs=[*self.roads(version), metadata], inputs=inputs)

    def imported(self, version: Version, step: int, table: str) -> Stage:
        """A step for which a table of the user's stands in."""
        job = self.job(version)
        return self._step(
            version,
            step,
            inputs=lambda: {"the imported table": job.ledger.stamp("table", chunk=table)},
            work=lambda: import_module("surfacevis.steps.imported_table.work").run(job, table),
        )

    def select(self, version: Version, needs: Sequence[Stage]) -> Stage:
        def inputs() -> dict[str, Any]:
            sizes = [(name, chunk.per_class, list(chunk.classes.items())) for name, chunk in version.chunks.items()]
            return self._draw(version) | {
                "chunks": sizes,
                "classes": self.settings.classes,
                "area": [self._area(self.settings.area), self._area(version.tiles.area)],
                "test_cities": [self._area(city.area) for city in self.settings.test_cities],
                "the pools it draws from": [version.top_up, version.draws_from, version.tiles.extra_rounds],
            }

        return self._step(version, 4, needs=needs, part="barred", inputs=inputs)

    def download(self, version: Version, chunk: str, needs: Sequence[Stage], after: Gates = tuple) -> Stage:
        job = self.job(version)

        def inputs() -> dict[str, Any]:
            return {
                "image_size": version.image_size,
                "imagery": self.settings.imagery.identity,
                "the chunk's photos": job.ledger.stamp("import", "finds", chunk=chunk),
            }

        expiry = lambda record: self._lost_files(record, "photos")  # noqa: E731
        return self._step(version, 5, chunk, needs=needs, part=chunk, after=after, inputs=inputs, expiry=expiry)

    def batches(self, version: Version, chunk: str, download: Stage, after: Gates = tuple) -> Stage:
        ledger = self.job(version).ledger

        def inputs() -> dict[str, Any]:
            filtered = version.filter_sources(chunk)
            return {
                "the filter": filtered,
                "predictions": filtered and [ledger.stamp("predictions"), has_extra("vision")],
                "restored discards": ledger.stamp("restore", chunk=chunk),
            }

        return self._step(version, 6, chunk, needs=[download], after=after, inputs=inputs)

    def labels(self, version: Version, sources: Sequence[Stage], after: Gates) -> Stage:
        job, digests = self.job(version), self.workspace.digests

        def inputs() -> dict[str, Any]:
            files = export_files(self.workspace, version.name)
            late = [*job.ledger.chunks("import"), *([WHOLE] if sources else [])]  # labelled before being downloaded
            return {
                "exports": {self.workspace.relative(path): digests.of(path) for path in files},
                "the ledger": job.ledger.stamp("handout", "import", "table", "finds", "close", "discard"),
                "classes": self.settings.classes,
                "labels": [version.labels, version.types],
                "downloads": [digests.of(job.folder / "downloads" / f"{chunk}.parquet") for chunk in late],
            }

        return self._step(version, 7, needs=sources, after=after, inputs=inputs)

    def answers(self, version: Version, chunk: str, needs: Sequence[Stage]) -> Stage:
        """The part of step 7 that is done once people have finished the chunk."""
        job = self.job(version)

        def counts() -> dict[str, int]:
            return job.facts("step7_labels").get("chunks", {}).get(chunk, {})

        def work() -> Outcome:
            still_open = counts().get("open", 0)
            waiting = f"{still_open:,} answers to {version.name}/{chunk}, in annotations/{version.name}/"
            return Outcome(counts().get("labelled", 0), "labels", waiting=waiting if still_open else None)

        return self._stage(
            version, "answers", "answers", chunk, step=7, needs=needs, work=work, inputs=lambda: {"answers": counts()}
        )

    def review(self, version: Version, kind: str, sources: Sequence[Stage], after: Gates) -> Stage:
        job = self.job(version)

        def inputs() -> dict[str, Any]:
            # Its own answers are left out, or every review would start another.
            chunks = job.facts("step7_labels").get("chunks", {})
            return {
                "labels": {name: counts for name, counts in chunks.items() if name not in REVIEWS.values()},
                "review_types": version.review_types,
                "predictions": job.ledger.stamp("predictions"),
            }

        return self._step(version, 8 if kind == "type" else 9, needs=sources, after=after, inputs=inputs)

    def audit(self, version: Version, after: Gates) -> Stage:
        assert version.audit
        pool = self.job(self.workspace.versions[version.audit.of])

        def inputs() -> dict[str, Any]:
            return {"audit": [version.audit, version.seed], "discards": pool.ledger.stamp("discard")}

        return self._stage(version, "audit", "audit", AUDIT, step=6, after=after, inputs=inputs)

    def search(self, version: Version, downloads: Sequence[Stage]) -> Stage:
        """Waits until the user has searched a pool whose finds alone go to people."""
        job = self.job(version)

        def work() -> Outcome:
            photos = sum(record.kept for record in (stage.record for stage in downloads) if record)
            search = f"a search of {version.name}: surfacevis find similar --version {version.name}"
            return Outcome(photos, "candidates", waiting=search if photos and not job.ledger.stamp("finds") else None)

        inputs = lambda: {"finds": job.ledger.stamp("finds")}  # noqa: E731
        return self._stage(version, "search", "search", needs=downloads, work=work, inputs=inputs)

    def _area(self, area: Any) -> Any:
        return self.workspace.digests.of(self.workspace.path(area)) if isinstance(area, str) else area

    @cached_property
    def _source_stamp(self) -> Any:
        return source_stamp(self.workspace)

    def _imagery(self) -> dict[str, Any]:
        return {
            "imagery": self.settings.imagery.identity,
            "the folder of photos": self._source_stamp,
            "area": self._area(self.settings.area),
            "test_cities' areas": [self._area(city.area) for city in self.settings.test_cities],
        }

    def _draw(self, version: Version) -> dict[str, Any]:
        job = self.job(version)
        return {
            "seed": version.seed,
            "photos": version.photos,
            "selection": version.selection,
            "unavailable photos": self.workspace.digests.of(job.folder / "unavailable.txt"),
            "imports": job.ledger.stamp("import", "table"),
        }

    def _tiles_expiry(self, version: Version) -> Callable[[Record], str | None]:
        after = self.job(version).imagery_after

        def expiry(record: Record) -> str | None:
            if after and "as_of" in record.facts and datetime.fromisoformat(record.facts["as_of"]) < after:
                return "the imagery is due for a refresh"
            return self._lost_files(record, "tiles")

        return expiry

    def _lost_files(self, record: Record, what: str) -> str | None:
        """Shared files are not a stage's outputs, but the stage is not done without them."""
        if "file_list" not in record.facts:
            return None
        paths = json.loads(self.workspace.path(record.facts["file_list"]).read_bytes())
        root = str(self.workspace.root)  # pathlib would take most of an idle run's time
        lost = sum(not os.access(os.path.join(root, path), os.F_OK) for path in paths)  # noqa: PTH118
        return f"{lost:,} of its {what} are no longer on disk" if lost else None
