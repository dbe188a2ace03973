"""`map-roads`: surface and quality for each OSM way of an area.

The map is a version of its own, `V.map`, with every tile of the area and a looser match. So it shares the pipeline's
roads, metadata and intersect stages, and resumes as they do.
"""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from surfacevis.config.schema import Box
from surfacevis.config.version import Matching, Version
from surfacevis.datasets.job import Job
from surfacevis.pipeline.running import Report, open_version, running
from surfacevis.pipeline.stages import Stages
from surfacevis.runner.stage import Stage
from surfacevis.runner.workspace import Where
from surfacevis.survey.request import Request, Typed, read_request

MATCHING = Matching(max_distance_m=10, trim=0)


@dataclass
class RoadMap:
    path: Path
    page: Path
    answered: int
    to_check: int
    ran: list[str]

    def __str__(self) -> str:
        counts = f"{self.answered:,} ways have an answer, and {self.to_check:,} need a check in OSM"
        return f"{counts}{'' if self.ran else ' (up to date)'}.\nLayers: {self.path}\nPage: {self.page}"


def map_roads(
    workspace: Where,
    version: str,
    output: Typed = None,
    *,
    area: Box | Typed = None,
    model: Typed = None,
    potholes: Typed = None,
    overhead: Typed = None,
    refresh: bool = False,
    report: Report = lambda line: None,
) -> RoadMap:
    """Do what is missing or stale. `report` gets a line as each stage ends."""
    workspace, source, _ = open_version(workspace, version)
    request = read_request(Job(workspace, source), output, area, model, potholes, overhead)
    recipe = Version(
        name=f"{source.name}.map",
        seed=source.seed,
        matching=MATCHING,
        photos=source.photos.model_copy(update={"exclude_highways": []}),
        image_size=source.image_size,
    )
    last = _MapStages(request, recipe, refresh).layers()
    with workspace.lock(source.name), running(workspace, recipe, report) as (runner, result):
        if not runner.state(last).done:
            import_module("surfacevis.survey.layers").check_inputs(request)
            runner.settle([last], lambda stage: True)
    record = last.record
    assert record
    return RoadMap(request.output, request.page, record.kept, record.facts["to_check"], result.ran)


class _MapStages(Stages):
    def __init__(self, request: Request, recipe: Version, refresh: bool) -> None:
        super().__init__(request.source.workspace, recipe, refresh=refresh)
        self._request, self._recipe = request, recipe

    def _own(self, module: str, title: str, inputs: dict[str, Any], **details: Any) -> Stage:
        def work() -> Any:
            return import_module(f"surfacevis.survey.{module}").run(self.job(self._recipe), self._request)

        inputs["area"] = [self._area(area) for area in self._request.areas]
        return self._stage(self._recipe, module, title, work=work, inputs=lambda: inputs, **details)

    def _content(self, path: Path | None) -> str | None:
        return self.workspace.digests.of(path) if path else None

    def _photos(self) -> Stage:
        imported = self._request.source.ledger.stamp("table", chunk="images")
        inputs = {"imagery": [self.settings.imagery.identity, self._source_stamp], "imported photos": imported}
        expiry = self._tiles_expiry(self._recipe)
        return self._own("photos", "photos", inputs, needs=self.roads(self._recipe), expiry=expiry)

    def _evidence(self, matches: Stage) -> Stage:
        source, model = self._request.source, self._request.model
        inputs = {
            "the model": self._content(model) or source.ledger.stamp("predictions"),
            "labels": self._content(source.folder / "labels.parquet"),
            "settings": [self._recipe, self.settings.classes, self.settings.classifier.min_usable],
        }
        return self._own("evidence", "evidence", inputs, needs=[*self.roads(self._recipe), matches])

    def layers(self) -> Stage:
        request, matches = self._request, self.intersect(self._recipe, self._photos())
        inputs = {
            "output": self.workspace.relative(request.output),
            "potholes": self._content(request.potholes),
            "overhead": self._content(request.overhead),
            "classes": self.settings.classes,
        }
        return self._own("layers", "map", inputs, needs=[*self.roads(self._recipe), matches, self._evidence(matches)])
