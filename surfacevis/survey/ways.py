"""The map's two tables: every way with its answer and evidence, and the ways whose OSM tags need a check."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import ranks
from surfacevis.publish.report.spread import capture_times
from surfacevis.survey.candidates import in_plane
from surfacevis.survey.survey import MIN_PHOTOS
from surfacevis.survey.votes import tally

MIN_CONFIDENCE = 0.7
MIN_COVERAGE = 0.25
GRADES_APART = 2  # people themselves often differ by one
PAVED, UNPAVED = "paved", "unpaved"
NO_PHOTOS, TOO_FEW, TOO_SHORT, UNCLEAR = "no photos", "too few usable photos", "too little covered", "unclear photos"
ANSWER = ["surface_type", "surface_quality", "confidence", "source"]
WAY_URL = "https://www.openstreetmap.org/way/"


def answer(roads: pd.DataFrame, seen: pd.DataFrame, photo_counts: pd.Series, classes: Classes) -> pd.DataFrame:
    """The roads with the `ANSWER` columns or with `why_not`, and the evidence of the photos that were `seen`."""
    ways = roads.rename(columns={"surface": "osm_surface", "smoothness": "osm_smoothness"})
    ways["length_m"] = in_plane(ways["geometry"].to_numpy())[1].round(1)
    usable = seen[seen["surface_type"].isin(classes.types)]
    ways = ways.join(tally(usable, classes)[ANSWER], on="way_id").join(_evidence(usable), on="way_id")
    ways["photos_available"] = ways["way_id"].map(photo_counts)
    counts = ["photos", "sequences", "photos_available"]
    ways[counts] = ways[counts].fillna(0).astype(int)
    ways["coverage"] = ways["coverage"].fillna(0).clip(upper=1).round(2)

    objections = {
        NO_PHOTOS: ways["photos_available"] == 0,
        TOO_FEW: ways["photos"] < MIN_PHOTOS,
        TOO_SHORT: ways["coverage"] < MIN_COVERAGE,
        UNCLEAR: ways["confidence"] < MIN_CONFIDENCE,
    }
    why_not = pd.Series(np.select(list(objections.values()), list(objections), ""), ways.index, dtype="str")
    ways["why_not"] = why_not.mask((why_not == "") | (ways["source"] == "people"))
    ways[ANSWER] = ways[ANSWER].where(ways["why_not"].isna())
    return ways.assign(confidence=ways["confidence"].round(3))


def _evidence(usable: pd.DataFrame) -> pd.DataFrame:
    days = capture_times(usable["captured_at"]).to_numpy().astype("datetime64[D]")
    photos = usable.assign(day=days, id=usable["image_id"] + " ").sort_values(["by_people", "day"], ascending=False)
    photos["date"] = photos["day"].dt.strftime("%Y-%m-%d").astype("str").fillna("unknown") + " "
    photos["covered"] = (photos["covered_m"] / photos["length_m"]).mask(photos.duplicated(["way_id", "stretch"]))
    by_way = photos.groupby("way_id")
    return pd.DataFrame(
        {
            "coverage": by_way["covered"].sum(),
            "photos": by_way.size(),
            "sequences": by_way["sequence"].nunique(),
            "first_date": by_way["day"].min().dt.strftime("%Y-%m-%d").astype("str"),
            "last_date": by_way["day"].max().dt.strftime("%Y-%m-%d").astype("str"),
            "photo_ids": by_way["id"].sum().astype("str").str.strip(),
            "photo_dates": by_way["date"].sum().astype("str").str.strip(),
        }
    )


def to_check(ways: pd.DataFrame, classes: Classes, page_url: Callable[[str], str | None]) -> pd.DataFrame:
    """The answered ways whose `surface` or `smoothness` is missing or contradicted: contradictions first, surest first.

    A tag that maps to no class, such as wood or a list, is not contradicted: the model has no word for it.
    """
    ways = ways[ways["surface_type"].notna()]
    said = ways["surface_type"]
    tagged = _cleaned(ways["osm_surface"], classes.clean_surface)
    known = tagged.isin([*classes.types, PAVED, UNPAVED])
    roughly = (tagged == PAVED) | (said == PAVED)
    differs = ((tagged == UNPAVED) != (said == UNPAVED)) | (~roughly & (tagged != said))
    grade = ranks(_cleaned(ways["osm_smoothness"], classes.clean_smoothness), classes)
    findings = {
        "surface contradicted": known & differs,
        "smoothness contradicted": (grade - ranks(ways["surface_quality"], classes)).abs() >= GRADES_APART,
        "surface missing": ways["osm_surface"].isna(),
        "smoothness missing": ways["osm_smoothness"].isna() & ways["surface_quality"].notna(),
    }
    found = pd.DataFrame(findings)
    listed = ways.assign(order=found.to_numpy().argmax(axis=1))[found.any(axis=1)]
    listed = listed.sort_values(["order", "confidence", "way_id"], ascending=[True, False, True])
    names = np.array(list(findings))
    problems = ["; ".join(names[row]) for row in found.loc[listed.index].to_numpy()]
    urls = [" ".join(filter(None, map(page_url, ids.split()))) for ids in listed["photo_ids"].fillna("")]
    columns = ["way_id", "name", "highway", "osm_surface", "osm_smoothness", *ANSWER, "last_date", "photo_ids"]
    return listed[[*columns, "geometry"]].assign(
        problem=pd.array(problems, "str"),
        way_url=WAY_URL + listed["way_id"].astype("str"),
        photo_urls=pd.array(urls, "str"),
    )


def _cleaned(tags: pd.Series, clean: Callable[[str], str | None]) -> pd.Series:
    return tags.map({tag: clean(tag) for tag in tags.dropna().unique()}).astype("str")
