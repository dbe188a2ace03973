"""The last step: build the survey's tables from the evidence and the optional inputs, and write the files and page."""

from pathlib import Path

import pandas as pd
from geopandas import GeoDataFrame

from surfacevis.config.classes import Classes
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.sharing import SharedPictures
from surfacevis.errors import UserError
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import open_source
from surfacevis.runner.stage import Outcome
from surfacevis.survey import companions, files, page, totals, town_files
from surfacevis.survey.photos import area_roads
from surfacevis.survey.request import Request
from surfacevis.survey.result import CHANGES, Survey
from surfacevis.survey.segment_table import photo_points, segment_table
from surfacevis.survey.segments import Segments, cut_segments
from surfacevis.survey.steps import Evidence, MapFacts
from surfacevis.survey.visits import SURVEY_DAYS, days_of
from surfacevis.survey.ways import to_check, way_table
from surfacevis.text import count, kilometres


def check_inputs(request: Request) -> None:
    """A bad file should end the run before the downloads, not after them."""
    job = request.source
    if request.pothole_model:
        companions.load_pothole_model(job, request.pothole_model)
    elif request.potholes:
        companions.read_damage(request.potholes)
    if request.overhead:
        companions.read_overhead(request.overhead, job.settings.classes)
    if request.districts:
        town_files.read_districts(request.districts)
    if request.streets:
        town_files.read_register(request.streets)
    if request.crs:
        files.read_crs(request.crs)
    if request.share and (obstacle := SharedPictures(job.workspace).obstacle):
        raise UserError(obstacle)


def run(job: Job, request: Request) -> Outcome:
    survey, notes = _survey(job, request)
    outputs = files.write_layers(request, survey, job.settings.classes)
    names = {"version": request.source.version.name, "layers_file": request.output.name}
    outputs += page.write_survey(job, survey, request.page, share=request.share, **names)
    dropped = {f"with {reason}": ways for reason, ways in survey.ways["why_not"].value_counts().items()}
    facts = MapFacts(
        to_check=len(survey.to_check),
        has_grades=survey.has_grades,
        **survey.total[["length_km", "surveyed_km", "poor_km", "ungraded_km"]],
    )
    return Outcome(survey.ways["surface_type"].count(), "ways", dropped, notes, outputs, facts=facts)


def _survey(job: Job, request: Request) -> tuple[Survey, list[str]]:
    classes, notes = job.settings.classes, list[str]()
    cut = cut_segments(area_roads(job, request), request.segment_m)
    if request.crs:
        files.check_crs_fits(request.crs, *cut.roads.bounds[["minx", "miny"]].median())
    seen, counts = (pd.read_parquet(tables.table_path(job, name)) for name in ("evidence", "photo-counts"))
    evidence = seen.dropna(subset="surface_type")
    segments = segment_table(cut, evidence, counts, classes, request.compare)
    ways = way_table(cut.roads, segments, evidence, classes)
    if request.compare:
        notes.append(_comparison_note(segments, request))
    if request.potholes:
        ways, segments = _with_potholes(job, request, ways, segments, cut, evidence, notes)
    if request.overhead:
        ways, segments = _with_overhead(request, ways, segments, classes, notes)
    segments, districts = _with_town_files(request, segments, classes, notes)
    photos = photo_points(cut, evidence, _stored(job, evidence["image_id"]))
    if learnt_from := Evidence(job, request).facts.learnt_from:
        for layer in (segments, ways, photos):
            by_model = pd.Series(learnt_from, layer.index, "str").where(layer["source"] == "model")
            layer.insert(layer.columns.get_loc("source") + 1, "learnt_from", by_model)
    survey = Survey(
        segments=segments,
        photos=photos,
        ways=ways,
        to_check=to_check(ways, classes, open_source(job.workspace).page_url),
        streets=totals.streets(segments, photos, classes),
        districts=districts,
        road_kinds=totals.road_kinds(segments, classes),
        total=totals.whole_area(segments, classes),
        compared_at=request.compare,
        learnt_from=learnt_from,
    )
    return survey, notes


def _stored(job: Job, ids: pd.Series) -> pd.DataFrame:
    paths = PhotoStore(job.workspace).lookup(ids, job.version.image_size).set_index("image_id")["path"]
    page_urls = pd.Series(list(map(open_source(job.workspace).page_url, ids)), ids.to_numpy(), dtype="str")
    return pd.DataFrame({"file": paths.mask(paths == "").reindex(page_urls.index), "page_url": page_urls})


def _km(segments: pd.DataFrame) -> str:
    return f"{kilometres(segments.loc[segments['in_totals'], 'length_m'].sum() / 1000)} km"


def _comparison_note(segments: pd.DataFrame, request: Request) -> str:
    in_both = segments.dropna(subset=["surface_type", "before_type"]).query("last_date != before_date")
    if in_both.empty:
        dates = segments["last_date"].dropna()
        newest = f" The newest surveys are from {dates.min()} to {dates.max()}." if len(dates) else ""
        return f"Nothing can be compared: no road has a result from both before and after {request.compare}.{newest}"
    lengths = (f"{_km(segments[segments['change'] == change])} {change}" for change in CHANGES if change != "unknown")
    ungraded = in_both[
        (in_both["change"] == "unknown") & in_both[["surface_quality", "before_quality"]].isna().any(axis=1)
    ]
    advice = f" {_km(ungraded)} cannot be compared until both surveys have a grade." if len(ungraded) else ""
    return f"Since {request.compare}: {', '.join(lengths)}.{advice}"


def _with_potholes(
    job: Job,
    request: Request,
    ways: pd.DataFrame,
    segments: pd.DataFrame,
    cut: Segments,
    evidence: pd.DataFrame,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A model sees the photos that are evidence. A table counts for all photos that it names but outdated ones."""
    assert request.potholes
    if request.pothole_model:
        photos = evidence.dropna(subset="coverage")
        damage = companions.detect_damage(job, request.pothole_model, list(photos["image_id"]))
    else:
        columns = ["image_id", "way_id", "lon", "lat", "captured_at"]
        photos = pd.concat(
            tables.to_pandas(tables.read_part(path, columns)) for path in tables.table_files(job, "matches")
        )
        damage = _read_damage(job, request.potholes, notes)
        photos = cut.place(photos[photos["way_id"].isin(ways["way_id"])])
        surveyed = evidence.dropna(subset="coverage").groupby("segment")["day"].min()
        photos = photos[~(days_of(photos) < photos["segment"].map(surveyed) - SURVEY_DAYS)]
    photos = photos.assign(segment_id=segments["segment_id"].array[photos["segment"].to_numpy()])
    ways = companions.count_damage(ways, photos, damage, "way_id")
    checked, found, on_ways = ways["pothole_checked"].sum(), ways["pothole_photos"].sum(), ways["pothole_ids"].count()
    notes.append(f"Potholes in {found:,} of {count(checked, 'photo')}, on {count(on_ways, 'way')}.")
    if "crack_photos" in ways:
        notes.append(f"Cracks in {ways['crack_photos'].sum():,} of {count(checked, 'photo')}.")
    on_map = damage[damage.index.isin(photos["image_id"])]
    if unanswered := int(on_map["pothole"].isna().sum()):
        notes.append(
            f"The pothole model gave no answer for {count(unanswered, 'photo')}, of roads unlike those it knows. "
            "To teach it your streets: surfacevis potholes train --sound-roads DIR"
        )
    if ignored := len(damage) - len(on_map):
        notes.append(f"Ignored {count(ignored, 'row')} whose photo is from an older survey, or not on a road here.")
    return ways, companions.count_damage(segments, photos, damage, "segment_id")


def _read_damage(job: Job, path: Path, notes: list[str]) -> pd.DataFrame:
    """Names are looked up among all photos: one that is not on a road may share its name with one that is."""
    tiles = (tables.read_tile(job.workspace.root, row, ["image_id"]) for row in tables.image_files(job))
    ids = pd.concat(tables.to_pandas(tile)["image_id"] for tile in tiles)
    damage = companions.by_photo_id(companions.read_damage(path), ids)
    is_known = damage.index.isin(ids)
    if unknown := int((~is_known).sum()):
        notes.append(
            f"Ignored {count(unknown, 'row')} whose photo is unknown here, or has the same name as another. "
            "For video, or photos with the same name, give --potholes the model instead of the table."
        )
    return damage[is_known]


def _with_overhead(
    request: Request, ways: pd.DataFrame, segments: pd.DataFrame, classes: Classes, notes: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    assert request.overhead
    overhead = companions.read_overhead(request.overhead, classes)
    ways = companions.fill_from_above(ways, overhead)
    filled = ways.loc[ways["source"] == "overhead", "way_id"]
    notes.append(
        f"Overhead imagery gives a result for {count(len(filled), 'way')}. Its table has {count(len(overhead), 'way')} "
        f"(hidden or uncertain: {overhead['surface_type'].isna().sum():,}; "
        f"outside the area: {(~overhead.index.isin(ways['way_id'])).sum():,})."
    )
    return ways, companions.fill_from_above(segments, overhead.loc[filled])


def _with_town_files(
    request: Request, segments: GeoDataFrame, classes: Classes, notes: list[str]
) -> tuple[GeoDataFrame, GeoDataFrame | None]:
    """The segments with their street and district, and the districts' totals."""
    if request.streets:
        register = town_files.read_register(request.streets)
        segments = segments.join(town_files.register_entries(segments, register))
        entered = segments.dropna(subset=["register_id", "register_name"], how="all")
        missing = len(set(register["register_id"].dropna()) - set(entered["register_id"]))
        notes.append(
            f"{_km(entered)} of road are in the street register. Register ids that match no road: {missing:,}."
        )
    segments = segments.assign(street_id=totals.street_ids(segments), district=pd.Series(dtype="str"))
    if not request.districts:
        return segments, None
    shapes = town_files.read_districts(request.districts)
    segments["district"] = town_files.district_of(segments, shapes)
    if segments["district"].isna().any():
        notes.append(f"{_km(segments[segments['district'].isna()])} of road lie outside all districts.")
    return segments, totals.districts(segments, shapes, classes)
