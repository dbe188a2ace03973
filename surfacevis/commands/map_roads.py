"""`map-roads`: surface and quality for each OSM way of an area."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from surfacevis.config.schema import Box
from surfacevis.config.version import Matching, Version
from surfacevis.datasets.job import Job, RunContext
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.running import Report, open_version, running
from surfacevis.runner.workspace import Where
from surfacevis.survey.request import Typed, read_request
from surfacevis.survey.steps import Layers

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
    version: str | None = None,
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
    job = Job(workspace, recipe, context=RunContext(frozenset([recipe.name] if refresh else [])))
    last = Layers(job, request)
    with workspace.lock(source.name), running(job, Plan(job), report) as (runner, result):
        if not runner.state(last).done:
            import_module("surfacevis.survey.layers").check_inputs(request)
            runner.settle([last])
    record = last.record
    assert record
    return RoadMap(request.output, request.page, record.kept, last.facts.to_check, result.ran)
