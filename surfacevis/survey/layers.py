"""Give each way its answer, add what the other two models saw, and write the layers and the page."""

import pandas as pd

from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.imagery.sources import open_source
from surfacevis.runner.stage import Outcome
from surfacevis.survey import companions, files, models, page
from surfacevis.survey.photos import area_roads
from surfacevis.survey.request import Request
from surfacevis.survey.steps import MapFacts
from surfacevis.survey.ways import answer, to_check


def check_inputs(request: Request) -> None:
    """A bad file should end the run before the downloads, not after them."""
    job = request.source
    if request.pothole_model:
        models.load_pothole_model(job, request.pothole_model)
    elif request.potholes:
        companions.read_potholes(request.potholes)
    if request.overhead:
        companions.read_overhead(request.overhead, job.settings.classes)


def run(job: Job, request: Request) -> Outcome:
    assert job.roads
    classes, page_url = job.settings.classes, open_source(job.workspace).page_url
    seen, counts = (pd.read_parquet(tables.table_path(job, name)) for name in ("evidence", "photo-counts"))
    ways, notes = answer(area_roads(job, request), seen, counts.set_index("way_id")["photos"], classes), []
    if request.potholes:
        ways, note = _with_potholes(job, request, ways, seen)
        notes.append(note)
    if request.overhead:
        overhead = companions.read_overhead(request.overhead, classes)
        ways = companions.fill_from_above(ways, overhead)
        notes.append(
            f"Overhead imagery answers {(ways['source'] == 'overhead').sum():,} ways. Of the {len(overhead):,} in its "
            f"table, {overhead['surface_type'].isna().sum():,} are hidden or unsure, and "
            f"{(~overhead.index.isin(ways['way_id'])).sum():,} are not in the area."
        )
    doubtful = to_check(ways, classes, page_url)
    outputs = files.write_layers(request.output, ways, doubtful, classes)
    names = {"version": request.source.version.name, "file": request.output.name}
    page.write(request.page, ways, doubtful, job.roads, classes, page_url, **names)
    dropped = {f"with {reason}": count for reason, count in ways["why_not"].value_counts().items()}
    facts = MapFacts(to_check=len(doubtful))
    return Outcome(ways["surface_type"].count(), "ways", dropped, notes, [*outputs, request.page], facts=facts)


def _with_potholes(job: Job, request: Request, ways: pd.DataFrame, seen: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """A model sees the photos that are evidence. A table counts for every photo of a way that it names."""
    assert request.potholes
    if request.pothole_model:
        photos = seen[seen["surface_type"].notna()]
        potholes = models.potholes(job, request.pothole_model, list(photos["image_id"]))
    else:
        parts = (tables.read_part(path, ["image_id", "way_id"]) for path in tables.table_files(job, "matches"))
        photos = pd.concat(map(tables.to_pandas, parts))
        potholes = companions.by_photo_id(companions.read_potholes(request.potholes), photos["image_id"])
    ways = companions.count_potholes(ways, photos, potholes)
    checked = ways["pothole_checked"].sum()
    note = (
        f"Potholes in {ways['pothole_photos'].sum():,} of {checked:,} photos, on {ways['pothole_ids'].count():,} ways."
    )
    strays = len(potholes) - checked
    return ways, note + (f" {strays:,} rows of the table name no photo on a way of the area." if strays else "")
