"""The survey page's map. Each view colours the same segments by another attribute."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from surfacevis import geo
from surfacevis.config.classes import Classes
from surfacevis.publish.web import colours
from surfacevis.publish.web.drawing import Drawing, Layer
from surfacevis.survey.result import PROBLEMS, Survey, problem_column
from surfacevis.text import count, kilometres

PROBLEM_COLOURS = dict(zip(PROBLEMS, [colours.DISTINCT[number] for number in (2, 4, 0, 1)], strict=True))
CHANGE_COLOURS = {
    "same": "#74bdf0",
    "better": "#007a5e",
    "worse": "#c8003c",
    "resurfaced": "#1b2a7a",
    "unknown": "#767676",
}
SOURCES = {"people": "labelled photos", "model": "the model", "overhead": "overhead imagery"}

_CONFIDENCE_BANDS = {0.95: "95% and over", 0.85: "85% to 95%", 0.7: "70% to 85%", 0: "under 70%"}
_YEARS_SHOWN = 4
_HAIRLINE, _THIN, _NORMAL, _BOLD = 1, 1.7, 2.4, 4.6
_PIN_COLOUR = "#1c2330"


def type_colours(answers: pd.DataFrame, classes: Classes) -> dict[str, str]:
    """Overhead imagery may only say 'paved'."""
    return colours.distinct(dict.fromkeys([*classes.types, *answers["surface_type"].dropna().unique()]))


def grades(classes: Classes) -> dict[str, str]:
    return colours.graded(classes.qualities)


def outlying(segments: pd.DataFrame) -> pd.Series:
    """Far-off surveyed segments, as from a drive out of town, that would make the first view over twice as wide."""
    answered = segments[segments["surface_type"].notna()]
    is_far = pd.Series(False, segments.index)
    if len(answered):
        places = np.column_stack(geo.tile_position(*shapely.bounds(answered["geometry"].to_numpy())[:, :2].T))
        low, high = np.quantile(places, [0.1, 0.9], axis=0)
        margin = (high - low).max() / 2
        is_near = ((places >= low - margin) & (places <= high + margin)).all(axis=1)
        if is_near.any() and np.ptp(places, axis=0).max() > 2 * np.ptp(places[is_near], axis=0).max():
            is_far[answered.index] = ~is_near
    return is_far


def draw(survey: Survey, segments: pd.DataFrame, worst: pd.DataFrame, roads: Path, classes: Classes) -> Drawing:
    """`segments` are those that the page shows, and each is the drawing's line of the same position."""
    shapes, main_area = segments["geometry"].to_numpy(), segments["surface_type"].notna() & ~outlying(segments)
    drawing = Drawing(shapely.total_bounds(shapes[main_area] if main_area.any() else shapes), 2**18)
    drawing.add_lines(shapes)
    drawing.add_roads(roads, without=segments["way_id"].unique())
    views = _Views(drawing, segments)
    views.add_answers(classes)
    views.add_evidence()
    views.add_problems(survey.to_check)
    views.add_gaps()

    places = survey.segments.set_index("segment_id").loc[worst["worst_segment_id"], "geometry"].to_numpy()
    if len(places):
        middles = shapely.get_coordinates(shapely.line_interpolate_point(places, 0.5, normalized=True))
        pins = drawing.marks(middles, [str(rank + 1) for rank in range(len(places))])
        drawing.layers.append(Layer("pins", _PIN_COLOUR, pins, "worst streets", view="Quality"))
    drawing.add_street_names(survey.streets["geometry"].to_numpy(), survey.streets["name"].to_numpy())
    return drawing


class _Views:
    """Adds the layers of each view. A view with nothing to show is left out."""

    def __init__(self, drawing: Drawing, segments: pd.DataFrame) -> None:
        self._drawing, self._segments = drawing, segments
        self._answered = segments["surface_type"].notna()

    def add_answers(self, classes: Classes) -> None:
        segments, qualities = self._segments, classes.qualities
        # The worse the grade, the wider its line, so that the worst stand out in grey print too.
        widths = _THIN + (_BOLD - _THIN) * np.linspace(0, 1, len(qualities)) ** 2
        palette = dict(reversed(grades(classes).items()))
        self._add(
            "Quality", segments["surface_quality"], palette, dict(zip(qualities, widths, strict=True)), "no grade"
        )
        self._add("Type", segments["surface_type"], type_colours(segments, classes))
        if "change" in segments:
            emphasis = {"unknown": _THIN, "same": _THIN, "better": 3.4, "resurfaced": 3.4, "worse": _BOLD}
            self._add("Change", segments["change"].where(self._answered), CHANGE_COLOURS, emphasis)
        for share, damage in (("pothole_share", "potholes"), ("crack_share", "cracks")):
            if share in segments:
                found = (segments[share] > 0).map({True: damage, False: "none seen"}).where(segments[share].notna())
                palette = {damage: colours.DISTINCT[2], "none seen": colours.DISTINCT[1]}
                self._add(damage.capitalize(), found, palette, {damage: _BOLD}, "not checked")

    def add_evidence(self) -> None:
        segments = self._segments
        year = segments["last_date"].astype("str").str[:4].where(self._answered)
        years = sorted(year.dropna().unique(), reverse=True)
        if years[_YEARS_SHOWN:]:
            earlier = f"before {years[_YEARS_SHOWN - 1]}"
            year, years = year.mask(year.isin(years[_YEARS_SHOWN:]), earlier), [*years[:_YEARS_SHOWN], earlier]
        self._add("Year", year, colours.distinct(years), rest="no date")
        bands = [segments["confidence"].where(self._answered) >= least for least in _CONFIDENCE_BANDS]
        confidence = pd.Series(np.select(bands, list(_CONFIDENCE_BANDS.values()), ""), segments.index)
        self._add("Confidence", confidence, colours.graded(list(_CONFIDENCE_BANDS.values())), rest="not given")
        self._add("Source", segments["source"].where(self._answered).map(SOURCES), colours.distinct(SOURCES.values()))

    def add_problems(self, to_check: pd.DataFrame) -> None:
        """A way with two problems is in the layers of both."""
        for number, (problem, colour) in enumerate(PROBLEM_COLOURS.items()):
            ways = to_check.loc[to_check[problem_column(problem)].astype(bool), "way_id"]
            rows = self._segments["way_id"].isin(ways)
            amount = count(len(ways), "way")
            self._layer("To check", problem, rows, colour, 3.4 - 0.5 * number, amount)
        if len(to_check):
            self._layer(
                "To check", "", ~self._segments["way_id"].isin(to_check["way_id"]), colours.NO_ANSWER, _HAIRLINE
            )

    def add_gaps(self) -> None:
        counted = self._segments["in_totals"]
        for reason, colour in gap_colours(self._segments).items():
            self._layer("Not surveyed", reason, counted & (self._segments["why_not"] == reason), colour, _THIN)
        if "Not surveyed" in self._drawing.views:
            self._layer("Not surveyed", "surveyed", self._answered, colours.NO_ANSWER, _HAIRLINE)

    def _add(
        self,
        view: str,
        values: pd.Series,
        palette: dict[str, str],
        widths: dict[str, float] | None = None,
        rest: str = "",
    ) -> None:
        """`rest` names the answered segments that have none of the palette's values."""
        is_coloured = values.isin(list(palette))
        if not is_coloured.any():
            return
        for name, colour in palette.items():
            self._layer(view, name, values == name, colour, (widths or {}).get(name, _NORMAL))
        self._layer(view, rest, self._answered & ~is_coloured, "#6b7280", _THIN)
        self._layer(view, "not surveyed", ~self._answered & ~is_coloured, colours.NO_ANSWER, _HAIRLINE)

    def _layer(self, view: str, name: str, rows: pd.Series, colour: str, width: float, amount: str = "") -> None:
        if members := np.flatnonzero(rows).tolist():
            length_m = self._segments.loc[rows & self._segments["in_totals"], "length_m"].sum()
            amount = amount or f"{kilometres(length_m / 1000)} km"
            self._drawing.layers.append(Layer("lines", colour, members, name, amount, view, round(width, 2)))


def gap_colours(segments: pd.DataFrame) -> dict[str, str]:
    """For each reason why a segment has no answer, commonest first."""
    return colours.distinct(segments["why_not"].value_counts().index)
