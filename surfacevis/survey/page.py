"""The survey page: one version that links to the workspace's photos, and one self-contained file for sharing."""

from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.files import MEGABYTE
from surfacevis.outputs import write_output
from surfacevis.publish.web import colours
from surfacevis.publish.web.page import build_page, words
from surfacevis.survey import page_map, page_photos
from surfacevis.survey.page_map import CHANGE_COLOURS, SOURCES, grades, type_colours
from surfacevis.survey.result import PROBLEMS, WAY_URL, Survey, km_column, problem_column
from surfacevis.survey.totals import longest
from surfacevis.text import kilometres

MAX_SEGMENTS = 200_000
MAX_SHARED_MB = 25  # what mail servers commonly accept
WORST_STREETS = 20
ROAD_KINDS = 13
TO_CHECK_ROWS = 100
_SCRIPTS = ["streets.js", "stretch.js", "survey.js"]
_SEGMENT_FACTS = [
    *("from_m", "to_m", "surface_type", "surface_quality", "confidence", "source", "why_not", "last_date", "district"),
    *("change", "before_type", "before_quality", "before_date"),
    *("pothole_checked", "pothole_photos", "crack_photos"),
]
_WAY_FACTS = ["way_id", "name", "highway", "osm_surface", "osm_smoothness", "problem"]
_STREET_FACTS = [
    *("name", "register_id", "district"),
    *("length_km", "surveyed_km", "poor_km", "ungraded_km", "quality_value"),
]


def write_survey(job: Job, survey: Survey, path: Path, *, version: str, layers_file: str, share: bool) -> list[Path]:
    """Writes the page, and with `share` NAME-share.html beside it. Returns their paths."""
    assert job.roads
    classes, segments = job.settings.classes, _shown_segments(survey.segments)
    worst = survey.streets[survey.streets["poor_km"] > 0][:WORST_STREETS]
    content = _summary(survey, classes) | {
        "subtitle": _subtitle(survey, job.settings.imagery.creator),
        "drawing": page_map.draw(survey, segments, worst, job.roads, classes),
        "outlying_km": segments.loc[page_map.outlying(segments), "length_m"].sum() / 1000,
        "left_out": len(survey.segments) - len(segments),
        "version": version,
        "layers_file": layers_file,
        "is_demo": job.workspace.is_demo,
    }

    def page(photos: pd.DataFrame, *, is_shared: bool) -> bytes:
        details = _details(survey, segments, photos, classes, is_shared=is_shared)
        cards = _cards(worst, photos)
        return build_page("survey.html", _SCRIPTS, details=details, worst=cards, is_shared=is_shared, **content)

    featured = worst["worst_photo_id"].dropna()
    write_output(path, page(page_photos.linked(job, survey.photos, featured, path), is_shared=False))
    if not share:
        return [path]
    shared = page(page_photos.shared(job, survey.photos, featured), is_shared=True)
    if len(shared) >= MAX_SHARED_MB * MEGABYTE:
        raise UserError(
            f"The page to share would be {len(shared) / MEGABYTE:.0f} MB, and the limit is {MAX_SHARED_MB} MB. "
            "Share a part of the map with --area, or use longer segments with --segment."
        )
    shared_path = path.with_stem(f"{path.stem}-share")
    write_output(shared_path, shared)
    return [path, shared_path]


def _shown_segments(segments: pd.DataFrame) -> pd.DataFrame:
    """The segments to draw. If there are too many for a browser, unsurveyed ones are left out first, then the best."""
    segments = pd.DataFrame(segments).reset_index(drop=True)
    importance = segments["quality_value"].astype(float).fillna(0) + segments["surface_type"].notna()
    return segments.loc[importance.nlargest(MAX_SEGMENTS).index.sort_values()].reset_index(drop=True)


def _poor(classes: Classes) -> str:
    return " or ".join(map(words, classes.qualities[-2:]))


def _summary(survey: Survey, classes: Classes) -> dict[str, Any]:
    """The figures and tables that the template prints."""
    total, streets, to_check = survey.total, survey.streets, survey.to_check
    poor_streets = int((streets["poor_km"] > 0).sum())
    by_source = (
        survey.segments[survey.segments["in_totals"]].dropna(subset="surface_type").groupby("source")["length_m"].sum()
    )
    breakdowns = {"Kind of road": _road_kinds(survey.road_kinds)}
    if survey.districts is not None:
        breakdowns = {"District": [(row["district"], row) for row in _records(survey.districts)], **breakdowns}
    graded_km = total["surveyed_km"] - total["ungraded_km"]
    poor_km = f"{kilometres(total['poor_km'])} km"
    among = f", of {kilometres(graded_km)} km with a grade" if survey.has_grades and total["ungraded_km"] else ""
    return {
        "figures": {
            f"surveyed, of {total['length_km']:,.1f} km": f"{kilometres(total['surveyed_km'])} km",
            f"poor: {_poor(classes)}{among}": poor_km if survey.has_grades else "not graded",
            "streets with a poor stretch": poor_streets if survey.has_grades else "not graded",
            "photos as evidence": len(survey.photos),
        },
        "poor": _poor(classes),
        "has_grades": survey.has_grades,
        "learnt_from": survey.learnt_from,
        "poor_streets": poor_streets,
        "sources": {SOURCES[source]: length_m / 1000 for source, length_m in by_source.items()},
        "grades": grades(classes),
        "lengths": _lengths(survey, classes),
        "breakdowns": breakdowns,
        "total": total,
        "km_column": km_column,
        "has_ungraded": total["ungraded_km"] >= 0.05,
        "to_check": _records(to_check[:TO_CHECK_ROWS]),
        "to_check_count": len(to_check),
        "problems": {problem: int(to_check[problem_column(problem)].sum()) for problem in PROBLEMS},
    }


def _road_kinds(kinds: pd.DataFrame) -> list[tuple[str, Any]]:
    rows: list[tuple[str, Any]] = [(words(row["highway"]), row) for row in _records(kinds)]
    if len(rows) > ROAD_KINDS + 1:
        rows[ROAD_KINDS:] = [(f"{len(rows) - ROAD_KINDS} other kinds", kinds[ROAD_KINDS:].sum(numeric_only=True))]
    return rows


def _subtitle(survey: Survey, creator: str | None) -> str:
    dates = survey.segments.loc[survey.segments["surface_type"].notna(), "last_date"].dropna()
    if dates.empty:
        return ""
    period = " to ".join(dict.fromkeys([dates.min(), dates.max()]))
    comparison = f" Compared with the state before {survey.compared_at}." if survey.compared_at else ""
    return f"Photos{f' by {creator},' if creator else ''} taken {period}.{comparison}"


def _lengths(survey: Survey, classes: Classes) -> dict[str, list[tuple[str, float, str]]]:
    """For each small table, its rows: a name, kilometres and a colour."""
    counted = survey.segments[survey.segments["in_totals"]]
    answered = counted[counted["surface_type"].notna()]

    def rows(values: pd.Series, palette: dict[str, str]) -> list[tuple[str, float, str]]:
        lengths = counted["length_m"].groupby(values).sum() / 1000
        return [(name, lengths[name], colour) for name, colour in palette.items() if lengths.get(name)]

    palette = dict(reversed(grades(classes).items())) | {"no grade": colours.NO_ANSWER}
    return {
        "Surveyed, by quality": rows(answered["surface_quality"].astype("str").fillna("no grade"), palette),
        "Surveyed, by type": rows(answered["surface_type"], type_colours(answered, classes)),
        f"Change since {survey.compared_at}": rows(answered["change"], CHANGE_COLOURS) if survey.compared_at else [],
        "Not surveyed, and why": rows(counted["why_not"], page_map.gap_colours(survey.segments)),
    }


def _cards(worst: pd.DataFrame, photos: pd.DataFrame) -> list[tuple[dict, dict]]:
    """Each of the worst streets with its photo, which has no values if the page lacks it."""
    numbered = photos.assign(number=photos.index.astype("str")).drop_duplicates("image_id").set_index("image_id")
    return list(zip(_records(worst), _records(numbered.reindex(worst["worst_photo_id"])), strict=True))


def _details(
    survey: Survey, segments: pd.DataFrame, photos: pd.DataFrame, classes: Classes, *, is_shared: bool
) -> dict[str, Any]:
    """What `survey.js` needs for the list and the panel. Rows refer to each other by position."""
    ids, streets = segments["segment_id"], survey.streets
    ways = survey.ways[survey.ways["way_id"].isin(segments["way_id"])]
    ways = ways.join(survey.to_check.set_index("way_id")["problem"], on="way_id")
    photo_numbers = photos.index.to_series().groupby(photos["segment_id"])
    segment_facts = segments.filter(_SEGMENT_FACTS).round({"from_m": 0, "to_m": 0, "confidence": 2})
    segment_facts = segment_facts.assign(
        way=pd.Index(ways["way_id"]).get_indexer(segments["way_id"]),
        street=pd.Index(streets["street_id"]).get_indexer(segments["street_id"]),
        first_photo=ids.map(photo_numbers.min()).astype("Int64"),
        listed_photos=ids.map(photo_numbers.size()).fillna(0).astype(int),
        all_photos=ids.map(survey.photos["segment_id"].value_counts()).fillna(0).astype(int),
    )
    worst_segment = pd.Series(pd.Index(ids).get_indexer(streets["worst_segment_id"]), streets.index, dtype="Int64")
    has_grade = streets["quality_value"].notna()  # a street without one would rank as better than the best
    street_facts = streets.filter([*_STREET_FACTS, *map(km_column, classes.qualities)]).assign(
        rank=pd.Series(range(1, len(streets) + 1), streets.index, dtype="Int64").where(has_grade),
        worst_segment=worst_segment.mask(worst_segment < 0),
        osm_name=streets["street_id"].map(longest(survey.segments, "street_id", "name")),
    )
    # A shared page must not reveal file names, which the ids of the user's own photos contain.
    photo_facts = photos.drop(columns="image_id").assign(picture=None) if is_shared else photos
    return {
        "segments": _columns(segment_facts),
        "ways": _columns(ways[_WAY_FACTS]),
        "streets": _records(street_facts.round(3)),
        "photos": _columns(photo_facts.drop(columns="segment_id")),
        "grades": list(grades(classes).items()),
        "classes": classes.names,
        "poor": _poor(classes),
        "sources": SOURCES,
        "wayUrl": WAY_URL,
    }


def _columns(table: pd.DataFrame) -> dict[str, list[Any]]:
    """Plain Python values, with None for what is missing."""
    return {
        str(name): values.astype(object).where(values.notna(), None).tolist()
        for name, values in table.items()
        if name != "geometry"
    }


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    columns = _columns(table)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
