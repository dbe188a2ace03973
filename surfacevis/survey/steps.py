"""The declarations of the steps of `map-roads`. Like the pipeline's, they import no table library.

The map is a version of its own, `V.map`, with every tile of the area. So it shares the pipeline's roads and intersect
steps, and resumes as they do.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from surfacevis.datasets.job import Job, TileSnapshot
from surfacevis.imagery.photo_ledger import withdrawal_stamp
from surfacevis.runner.stage import Facts, Outcome
from surfacevis.steps.declaration import Step, TileStep
from surfacevis.steps.roads import roads_of
from surfacevis.steps.step3_intersect import Intersect
from surfacevis.survey.request import Request, TownFile

F = TypeVar("F", bound=Facts)


class MapStep(Step[F]):
    """A step whose work is `run(job, request)` in the module `surfacevis.survey.KEY`."""

    def __init__(self, job: Job, request: Request) -> None:
        super().__init__(job)
        self.request = request

    def run(self) -> Outcome:
        return import_module(f"surfacevis.survey.{self.key}").run(self.job, self.request)

    def inputs(self) -> dict[str, Any]:
        workspace = self.job.workspace
        areas = self.request.areas
        return {
            "area": [workspace.digests.of(workspace.path(area)) if isinstance(area, str) else area for area in areas]
        }

    def content(self, path: Path | None) -> str | None:
        return self.job.workspace.digests.of(path) if path else None


class MapPhotos(MapStep[TileSnapshot], TileStep[TileSnapshot]):
    key, title = "photos", "photos"
    facts_type = TileSnapshot

    def needs(self) -> Sequence[Step]:
        return roads_of(self.job)

    def settings(self) -> Sequence[str]:
        return ["imagery.identity", "classes.renamed"]

    def inputs(self) -> dict[str, Any]:
        imported = self.request.source.ledger.stamp("table", chunk="images")
        return super().inputs() | TileStep.inputs(self) | {"imported_photos": imported}


class MapMatches(Intersect):
    def __init__(self, job: Job, request: Request) -> None:
        super().__init__(job)
        self.request = request

    def needs(self) -> Sequence[Step]:
        return [*roads_of(self.job), MapPhotos(self.job, self.request)]


class EvidenceFacts(Facts):
    learnt_from: str | None = None
    """What the model learnt from, in words. None if no model of ours was asked."""


class Evidence(MapStep[EvidenceFacts]):
    key, title = "evidence", "evidence"
    facts_type = EvidenceFacts
    # A model file stores its own settings, and the automatic model's settings are part of its fingerprint.
    passive_settings = ("classifier", "test_cities", "version.seed")

    def needs(self) -> Sequence[Step]:
        return [*roads_of(self.job), MapMatches(self.job, self.request)]

    def settings(self) -> Sequence[str]:
        recipe = ["version.photos", "version.image_size"]
        return [*recipe, "classes", "classifier.min_usable", "imagery.identity"]

    def inputs(self) -> dict[str, Any]:
        labels = self.content(self.request.source.folder / "labels.parquet")
        return super().inputs() | {
            "predictor": self.request.predictor.fingerprint(),
            "labels": labels,
            "withdrawals": withdrawal_stamp(self.job.workspace),
            "segment_length": self.request.segment_m,
            "comparison": str(self.request.compare or ""),
        }


class MapFacts(Facts):
    to_check: int = 0
    length_km: float = 0
    surveyed_km: float = 0
    poor_km: float = 0
    ungraded_km: float = 0
    has_grades: bool = True


class Layers(MapStep[MapFacts]):
    key, title = "layers", "map"
    facts_type = MapFacts
    passive_settings = ("classifier", "imagery", "version.image_size")

    def needs(self) -> Sequence[Step]:
        return [*roads_of(self.job), MapMatches(self.job, self.request), Evidence(self.job, self.request)]

    def settings(self) -> Sequence[str]:
        return ["classes"]

    def inputs(self) -> dict[str, Any]:
        return super().inputs() | {
            "output": self.job.workspace.relative(self.request.output),
            "potholes": self.content(self.request.potholes),
            "overhead": self.content(self.request.overhead),
            "districts": self._town_file(self.request.districts),
            "streets": self._town_file(self.request.streets),
            "segment_length": self.request.segment_m,
            "comparison": str(self.request.compare or ""),
            "learnt_from": Evidence(self.job, self.request).facts.learnt_from,
            "coordinate_system": self.request.crs,
            "sharing": self.request.share and ["shared", self.job.settings.imagery.anonymised],
        }

    def _town_file(self, file: TownFile | None) -> list[Any] | None:
        """A Shapefile keeps its names and its coordinate system in files of their own."""
        if not file:
            return None
        parts = [file.path, *(file.path.with_suffix(suffix) for suffix in (".dbf", ".prj", ".cpg"))]
        return [file.layer, file.name_column, file.id_column, *(self.content(part) for part in parts if part.exists())]
