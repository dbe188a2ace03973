"""`report`: one HTML page that shows the current state of a version."""

from pathlib import Path

import pandas as pd

from surfacevis import geo
from surfacevis.commands import report_facts
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage
from surfacevis.datasets.page_pictures import embed_pictures
from surfacevis.datasets.sharing import SharedPictures
from surfacevis.errors import UserError
from surfacevis.imagery.photos import PhotoStore
from surfacevis.outputs import write_output
from surfacevis.pipeline.running import open_version
from surfacevis.pipeline.status import status
from surfacevis.progress import log
from surfacevis.publish.report import accuracy, funnel, gallery, places, spread
from surfacevis.publish.web import colours
from surfacevis.publish.web.page import build_page
from surfacevis.runner.workspace import Where
from surfacevis.steps.step1_tiles import Tiles
from surfacevis.steps.step7_labels import Labels


def report(workspace: Where, version: str, output: str | Path | None = None) -> Path:
    """Write the page, by default into the version's folder. Returns its path."""
    workspace, target, _ = open_version(workspace, version)
    job, classes = Job(workspace, target), workspace.settings.classes
    path = _page_path(Path(output or job.folder), is_folder=output is None)
    state, jobs = status(workspace, target.name), lineage(job)
    photos, origins = report_facts.photos(jobs), report_facts.origins(jobs)

    quotas = {row["class"]: row["quota"] for row in state.classes if row["quota"] and row["class"] in classes.names}
    caps = {row["class"]: row["short_because_of"] for row in state.classes if row["short_because_of"]}
    names = [name for name in classes.names if name.partition("/")[0] in (target.types or classes.types)]
    placed, tiles = photos.dropna(subset=["lon", "lat"]), report_facts.tiles(origins)
    held_out = {tile for origin in origins for tile in Tiles(origin).facts.held_out}
    cities = {city.name: geo.read_area(workspace, city.area) for city in workspace.settings.test_cities}
    roads = next((origin.roads for origin in origins if origin.roads and origin.roads.exists()), None)
    agreement = {other.version.name: Labels(other).facts.agreement for other in jobs}
    sections, why_no_gallery = _gallery(jobs, gallery.choose(photos, names))

    page = build_page(
        "report.html",
        ["report.js"],
        is_demo=workspace.is_demo,
        status=state,
        description=target.description,
        figures=report_facts.figures(photos),
        pools=report_facts.pool_quotas(jobs) if target.kind == "labelled" else {},
        in_no_chunk=report_facts.in_no_chunk(job),
        colours=colours.distinct(classes.types),
        funnel=funnel.trace(names, photos, report_facts.supply(jobs), quotas, caps),
        filter_cost=state.filter_cost,
        drawing=places.draw(placed, tiles, held_out, cities, roads, classes),
        placed=len(placed),
        gallery=sections,
        why_no_gallery=why_no_gallery,
        is_blurred=SharedPictures(workspace).blurs,
        service=workspace.settings.imagery.source.title(),
        accuracy=accuracy.scores(photos),
        agreement={name: figures for name, figures in agreement.items() if figures and figures["annotators"]},
        spread=spread.spread(photos),
    )
    write_output(path, page)
    return path


def _gallery(jobs: list[Job], chosen: pd.DataFrame) -> tuple[list[gallery.Section], str]:
    """The gallery's sections, or else the reason why photos cannot be shown. That must not stop the report."""
    workspace = jobs[-1].workspace
    store, sizes = PhotoStore(workspace), dict.fromkeys(job.version.image_size for job in jobs)
    downloads = pd.concat(store.lookup(chosen["image_id"], size) for size in sizes).drop_duplicates("image_id")
    try:
        addresses = embed_pictures(workspace, downloads, gallery.LONGEST_SIDE)
    except UserError as error:
        log.warning("The report has no gallery. %s", error)
        return [], str(error)
    return gallery.sections(chosen.merge(downloads), addresses), ""


def _page_path(path: Path, *, is_folder: bool) -> Path:
    if is_folder or path.is_dir() or not path.suffix:
        return path / "report.html"
    if path.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"The report is a web page, so it cannot be {path.name}. End the name in .html.")
    return path
