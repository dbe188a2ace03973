"""The road map as a page."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from surfacevis.config.classes import Classes
from surfacevis.publish.web import colours
from surfacevis.publish.web.drawing import Drawing, Layer
from surfacevis.publish.web.page import web_link, words, write_page
from surfacevis.survey.ways import WAY_URL

MAX_WAYS = 150_000
MAX_ROWS = 100
MAX_LINKS = 6
PROBLEM_COLOURS = dict(
    zip(
        ["surface contradicted", "smoothness contradicted", "surface missing", "smoothness missing"],
        [colours.DISTINCT[number] for number in (2, 4, 0, 1)],
        strict=True,
    )
)
_SURENESS = ["99% and over", "95% to 99%", "80% to 95%", "under 80%"]
_SOURCES = {"people": "people's labels", "model": "the model", "overhead": "overhead imagery"}

PageUrl = Callable[[str], str | None]


def type_colours(ways: pd.DataFrame, classes: Classes) -> dict[str, str]:
    """Overhead imagery may only say 'paved'."""
    return colours.distinct(dict.fromkeys([*classes.types, *ways["surface_type"].dropna().unique()]))


def grades(classes: Classes) -> dict[str, str]:
    return colours.graded(classes.qualities)


def write(
    path: Path,
    ways: pd.DataFrame,
    to_check: pd.DataFrame,
    roads: Path,
    classes: Classes,
    page_url: PageUrl,
    **text: Any,
) -> None:
    ways = ways.join(to_check.set_index("way_id")["problem"], on="way_id")
    answered = ways[ways["surface_type"].notna()]
    eligible = ways[ways["surface_type"].notna() | (ways["photos_available"] > 0)]
    shown = eligible.nlargest(MAX_WAYS, "length_m")
    drawing = Drawing(shapely.total_bounds((shown if len(shown) else ways)["geometry"].to_numpy()), 2**18)
    drawing.add_roads(roads)
    lines = drawing.add_lines(shown["geometry"].to_numpy())
    for view, values, palette in _views(shown, classes):
        drawing.layers.append(Layer("lines", "#9a9a9a", lines[values.isna()].tolist(), view=view, width=0.8))
        for name, colour in palette.items():
            if members := lines[values == name].tolist():
                drawing.layers.append(Layer("lines", colour, members, name, len(members), view, width=2.2))
    records = pd.DataFrame(shown.drop(columns="geometry")).astype(object).where(lambda cells: cells.notna(), None)
    drawing.details = {
        line: _details(way, page_url) for line, way in zip(lines.tolist(), records.itertuples(), strict=True)
    }
    rows = ways.set_index("way_id").loc[to_check["way_id"][:MAX_ROWS]].reset_index()
    rows = rows.astype(object).where(rows.notna(), None)
    write_page(
        path,
        "road_map.html",
        drawing=drawing,
        figures={
            "ways answered": len(answered),
            "km answered": answered["length_m"].sum() / 1000,
            "km in the area": ways["length_m"].sum() / 1000,
            "photos as evidence": ways["photos"].sum(),
            "ways to check": len(to_check),
        },
        lengths={
            "Type": _kilometres(answered, "surface_type", type_colours(ways, classes)),
            "Quality": _kilometres(answered, "surface_quality", grades(classes)),
            "No answer": _kilometres(ways, "why_not", dict.fromkeys(ways["why_not"].dropna().unique(), "#9a9a9a")),
        },
        rows=[(way, _links(way, page_url)) for way in rows.itertuples()],
        way_url=WAY_URL,
        left_out=len(eligible) - len(shown),
        **text,
    )


def _views(ways: pd.DataFrame, classes: Classes) -> Iterator[tuple[str, pd.Series, dict[str, str]]]:
    yield "Type", ways["surface_type"], type_colours(ways, classes)
    yield "Quality", ways["surface_quality"], grades(classes)
    sureness = pd.cut(-ways["confidence"], [-np.inf, -0.99, -0.95, -0.8, 0], labels=_SURENESS)
    yield "Confidence", sureness, colours.graded([*_SURENESS, ""])
    yield "Source", ways["source"].map(_SOURCES), colours.distinct(_SOURCES.values())
    yield "To check", ways["problem"].astype("str").str.replace(";.*", "", regex=True), PROBLEM_COLOURS
    if "pothole_photos" in ways:
        found = (ways["pothole_photos"] > 0).map({True: "potholes", False: "none seen"})
        palette = {"none seen": colours.DISTINCT[1], "potholes": colours.DISTINCT[2]}
        yield "Potholes", found.where(ways["pothole_checked"] > 0), palette


def _kilometres(ways: pd.DataFrame, column: str, palette: dict[str, str]) -> list[tuple[str, float, str]]:
    lengths = ways.groupby(column)["length_m"].sum() / 1000
    return [(name, lengths[name], colour) for name, colour in palette.items() if lengths.get(name)]


def _details(way: Any, page_url: PageUrl) -> list[Any]:
    if way.surface_type:
        sure = f", {min(way.confidence, 0.99):.0%} sure" if way.confidence else ""
        said = words("/".join(filter(None, (way.surface_type, way.surface_quality))))
        facts = [f"{said.capitalize()}: from {_SOURCES[way.source]}{sure}"]
    else:
        facts = [f"No answer: {way.why_not}"]
    facts.append(f"OSM: {way.highway}, surface {way.osm_surface or '–'}, smoothness {way.osm_smoothness or '–'}")
    if way.problem:
        facts.append(f"To check: {way.problem}")
    if getattr(way, "pothole_checked", 0):
        facts.append(f"Potholes in {way.pothole_photos} of {way.pothole_checked} photos")
    if way.photos:
        facts.append(f"{way.photos} of {way.photos_available} photos used; {way.coverage:.0%} covered")
    return [way.name or f"Way {way.way_id}", f"{WAY_URL}{way.way_id}", facts, _links(way, page_url)]


def _links(way: Any, page_url: PageUrl) -> list[tuple[str, str | None]]:
    """A photo with no page on the web is named by its id."""
    photos = zip((way.photo_ids or "").split()[:MAX_LINKS], (way.photo_dates or "").split(), strict=False)
    return [(day if (url := web_link(page_url(photo))) else f"{photo} ({day})", url) for photo, day in photos]
