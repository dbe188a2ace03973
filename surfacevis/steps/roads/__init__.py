"""The roads of a version: a dated snapshot of an extract or an osmosis database, stored once for all versions."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from surfacevis.datasets.job import ROADS_KEY, Job, RoadSnapshot
from surfacevis.runner.stage import Record
from surfacevis.steps.declaration import Step


class RoadFacts(RoadSnapshot):
    source_digest: str | None = None
    imported_at: str | None = None
    data_date: str | None = None


class Roads(Step[RoadFacts]):
    key, title = ROADS_KEY, "roads"
    facts_type = RoadFacts
    handles_photos = False

    def settings(self) -> Sequence[str]:
        return ["osm"]

    def inputs(self) -> dict[str, Any]:
        return {"database": None if self.job.settings.osm else self.job.database}

    def expiry(self, record: Record) -> str | None:
        job, facts = self.job, self.facts_in(record)
        if not (facts.snapshot and facts.imported_at and job.workspace.path(facts.snapshot).exists()):
            return "its snapshot was lost"
        if job.roads_after is None or datetime.fromisoformat(facts.imported_at) >= job.roads_after:
            return None
        if not job.settings.osm:
            return "the roads are due for a refresh"
        extract = job.workspace.digests.of(job.workspace.path(job.settings.osm))
        return "the extract has changed" if extract != facts.source_digest else None


def roads_of(job: Job) -> list[Step]:
    """Empty for a version that does without roads, in a workspace that has none."""
    has_roads = job.settings.osm or job.database or (job.version.kind == "pool" and job.version.matching)
    return [Roads(job)] if has_roads else []
