"""The `ways` table, with each way's result, and the `to_check` table of ways whose OSM tags may be wrong."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import ranks
from surfacevis.survey.estimates import NO_PHOTOS, TOO_FEW, TOO_SHORT, UNCLEAR
from surfacevis.survey.result import PROBLEMS, WAY_URL, problem_column
from surfacevis.survey.segment_table import space_separated
from surfacevis.survey.totals import longest
from surfacevis.survey.visits import UNDATED, day_text

MIN_ANSWERED = 0.25  # of a way's length
GRADES_APART = 2  # people themselves often differ by one
PAVED, UNPAVED = "paved", "unpaved"
RESULT_COLUMNS = ["surface_type", "surface_quality", "confidence", "source"]


def way_table(roads: pd.DataFrame, segments: pd.DataFrame, evidence: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """The roads with `RESULT_COLUMNS` or `why_not`, and their photos, summed up from their segments."""
    ways = roads.rename(columns={"surface": "osm_surface", "smoothness": "osm_smoothness"})
    ways = ways.join(_results(segments, classes), on="way_id").join(_evidence(evidence), on="way_id")

    def total(values: pd.Series) -> pd.Series:
        return ways["way_id"].map(values.groupby(segments["way_id"]).sum())

    def share(of_each_segment: pd.Series) -> pd.Series:
        return (total(segments["length_m"] * of_each_segment) / ways["length_m"]).fillna(0)

    ways[["photos", "sequences"]] = ways[["photos", "sequences"]].fillna(0).astype(int)
    ways.insert(ways.columns.get_loc("photos"), "coverage", share(segments["coverage"]).clip(upper=1).round(2))
    ways["photos_available"] = total(segments["photos_available"])
    answered, unclear, unusable = (
        share(rows)
        for rows in (segments["why_not"].isna(), segments["why_not"] == UNCLEAR, segments["why_not"] == TOO_FEW)
    )
    reasons = {
        "": answered >= MIN_ANSWERED - 0.001,
        NO_PHOTOS: ways["photos_available"] == 0,
        UNCLEAR: answered + unclear >= MIN_ANSWERED,
        TOO_FEW: answered + unclear + unusable >= MIN_ANSWERED,
    }
    why_not = pd.Series(np.select(list(reasons.values()), list(reasons), TOO_SHORT), ways.index, dtype="str")
    ways["why_not"] = why_not.mask(why_not == "")
    ways[RESULT_COLUMNS] = ways[RESULT_COLUMNS].where(ways["why_not"].isna())
    return ways


def _results(segments: pd.DataFrame, classes: Classes) -> pd.DataFrame:
    """The type with the most metres, and the median grade of those metres. A tie goes to the worse grade."""
    kind = longest(segments, "way_id", "surface_type")
    agreeing = segments[segments["surface_type"] == segments["way_id"].map(kind).astype("str")]
    graded = agreeing.assign(rank=ranks(agreeing["surface_quality"], classes)).dropna(subset="rank").sort_values("rank")
    metres = graded.groupby("way_id")["length_m"]
    past_half = graded[metres.cumsum() > metres.transform("sum") / 2 + 0.001]
    right_m = (agreeing["confidence"] * agreeing["length_m"]).groupby(agreeing["way_id"]).sum()
    answered_m = segments.dropna(subset="surface_type").groupby("way_id")["length_m"].sum()
    return pd.DataFrame(
        {
            "surface_type": kind,
            "surface_quality": past_half.groupby("way_id")["surface_quality"].first(),
            "confidence": (right_m / answered_m).round(3),
            "source": longest(agreeing, "way_id", "source"),
        }
    )


def _evidence(evidence: pd.DataFrame) -> pd.DataFrame:
    photos = evidence.assign(date=day_text(evidence["day"]).fillna("unknown")).dropna(subset="coverage")
    days = photos["day"].where(photos["day"] > UNDATED).groupby(photos["way_id"])
    return pd.DataFrame(
        {
            "photos": days.size(),
            "sequences": photos.groupby("way_id")["track"].nunique(),
            "first_date": day_text(days.min()),
            "last_date": day_text(days.max()),
            "photo_ids": space_separated(photos, "way_id"),
            "photo_dates": space_separated(photos, "way_id", "date"),
        }
    )


def to_check(ways: pd.DataFrame, classes: Classes, page_url: Callable[[str], str | None]) -> pd.DataFrame:
    """The answered ways whose `surface` or `smoothness` is missing or contradicted: contradictions first, surest first.

    A tag that maps to no class, such as wood or a list, is never contradicted: the model cannot predict it.
    """
    ways = ways[ways["surface_type"].notna()]
    found_type = ways["surface_type"]
    tagged = _cleaned(ways["osm_surface"], classes.clean_surface)
    known = tagged.isin([*classes.types, PAVED, UNPAVED])
    roughly = (tagged == PAVED) | (found_type == PAVED)
    differs = ((tagged == UNPAVED) != (found_type == UNPAVED)) | (~roughly & (tagged != found_type))
    grade = ranks(_cleaned(ways["osm_smoothness"], classes.clean_smoothness), classes)
    findings = [
        known & differs,
        (grade - ranks(ways["surface_quality"], classes)).abs() >= GRADES_APART,
        ways["osm_surface"].isna(),
        ways["osm_smoothness"].isna() & ways["surface_quality"].notna(),
    ]
    found = pd.DataFrame(dict(zip(map(problem_column, PROBLEMS), findings, strict=True)))
    doubtful = ways.assign(order=found.to_numpy().argmax(axis=1))[found.any(axis=1)]
    doubtful = doubtful.sort_values(["order", "confidence", "way_id"], ascending=[True, False, True])
    names = np.array(PROBLEMS)
    problems = ["; ".join(names[row]) for row in found.loc[doubtful.index].to_numpy()]
    urls = [" ".join(filter(None, map(page_url, ids.split()))) for ids in doubtful["photo_ids"].fillna("")]
    columns = ["way_id", "name", "highway", "osm_surface", "osm_smoothness", *RESULT_COLUMNS, "last_date", "photo_ids"]
    columns += ways.filter(["learnt_from"]).columns.tolist()
    return (
        doubtful[[*columns, "geometry"]]
        .assign(
            problem=pd.array(problems, "str"),
            way_url=WAY_URL + doubtful["way_id"].astype("str"),
            photo_urls=pd.array(urls, "str"),
        )
        .join(found)
    )


def _cleaned(tags: pd.Series, clean: Callable[[str], str | None]) -> pd.Series:
    return tags.map({tag: clean(tag) for tag in tags.dropna().unique()}).astype("str")
