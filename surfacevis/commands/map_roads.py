"""`map-roads`: a survey of the surface and quality of an area's roads."""

from dataclasses import dataclass
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import get_args

from surfacevis.annotation.answers import PAGE
from surfacevis.config.schema import Box
from surfacevis.config.version import Matching, Travel, Version
from surfacevis.datasets.job import Job, RunContext
from surfacevis.datasets.predictors import Purpose, predictor_for
from surfacevis.errors import UserError
from surfacevis.pipeline.plan import Plan
from surfacevis.pipeline.running import Report, open_version, refresh_labels, running
from surfacevis.runner.workspace import Where
from surfacevis.survey.request import (
    SEGMENT_M,
    OptionalPath,
    Request,
    existing_file,
    output_path,
    read_areas,
    read_day,
    town_file,
)
from surfacevis.survey.steps import Evidence, Layers


@dataclass
class RoadMap:
    path: Path
    page: Path
    answered: int
    """The number of ways with a result."""
    to_check: int
    """The number of ways whose OSM tags are missing or contradicted."""
    ran: list[str]
    length_km: float
    surveyed_km: float
    poor_km: float
    """In the two worst grades."""
    ungraded_km: float
    """Surveyed, but with no grade. It may be poor too."""
    shared_page: Path | None
    has_grades: bool
    learnt_from: str | None
    """What the model learnt from, in words."""


def map_roads(
    workspace: Where,
    version: str | None = None,
    output: OptionalPath = None,
    *,
    area: Box | OptionalPath = None,
    model: OptionalPath = None,
    potholes: OptionalPath = None,
    overhead: OptionalPath = None,
    segment: float = SEGMENT_M,
    travel: Travel | None = None,
    compare: str | date | None = None,
    districts: OptionalPath = None,
    district_layer: str | None = None,
    district_name: str | None = None,
    streets: OptionalPath = None,
    street_layer: str | None = None,
    street_id: str | None = None,
    street_name: str | None = None,
    crs: str | int | None = None,
    share: bool = False,
    refresh: bool = False,
    report: Report = lambda line: None,
) -> RoadMap:
    """Write the map's layers and page, redoing only the steps that are out of date. `report` gets a line per step."""
    workspace, source, _ = open_version(workspace, version)
    travel = travel or (source.matching or Matching()).travel
    if travel not in get_args(Travel):
        raise UserError(f"travel is {travel!r}. Give one of: {', '.join(get_args(Travel))}.")
    source_job = Job(workspace, source)
    request = Request(
        source=source_job,
        areas=read_areas(source_job, area),
        output=output_path(source_job, output),
        predictor=predictor_for(source_job, Purpose.MAP, existing_file(model)),
        potholes=existing_file(potholes),
        overhead=existing_file(overhead),
        segment_m=float(segment),
        compare=read_day(compare),
        districts=town_file("--districts", districts, district_layer, district_name),
        streets=town_file("--streets", streets, street_layer, street_name, street_id),
        crs=str(crs) if crs else None,
        share=share,
    )
    recipe = Version(
        name=f"{source.name}.map",
        seed=source.seed,
        matching=Matching(rule="track", travel=travel),
        photos=source.photos.model_copy(update={"exclude_highways": [], "panoramas": True}),
        image_size=source.image_size,
    )
    job = Job(workspace, recipe, context=RunContext(frozenset([recipe.name] if refresh else [])))
    last = Layers(job, request)
    if source_job.ledger.stamp("answers", chunk=PAGE):  # `label` may have been stopped before step 7 saw the last grid
        refresh_labels(workspace, source.name)
    with workspace.lock(source.name), running(job, Plan(job), report) as (runner, result):
        if not runner.state(last).done:
            import_module("surfacevis.survey.layers").check_inputs(request)
            runner.settle([last])
    record = last.record
    assert record
    facts = last.facts
    return RoadMap(
        path=request.output,
        page=request.page,
        answered=record.kept,
        to_check=facts.to_check,
        ran=result.ran,
        length_km=facts.length_km,
        surveyed_km=facts.surveyed_km,
        poor_km=facts.poor_km,
        ungraded_km=facts.ungraded_km,
        has_grades=facts.has_grades,
        learnt_from=Evidence(job, request).facts.learnt_from,
        shared_page=request.page.with_stem(f"{request.page.stem}-share") if share else None,
    )
