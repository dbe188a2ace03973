"""Potholes and cracks in the survey's files and page."""

import itertools
import json
import re
from unittest.mock import Mock

import geopandas
import pandas as pd
import pytest

from surfacevis.commands.map_roads import map_roads
from tests.prediction.surfaces import TINY, paint, read_by_colour
from tests.publish.pages import opened
from tests.publish.streets import STREETS, import_predictions, layer, street_photos, street_site, write_streets
from tests.publish.test_survey_page import open_street

COLUMNS = ["pothole_checked", "pothole_photos", "pothole_share", "crack_photos", "crack_share"]


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    with street_site(tmp_path_factory.mktemp("town")) as site:
        import_predictions(site)
        yield site


def write_answers(town, path, header, answers):
    """For the first photos of way 2."""
    photos = town.photos["image_id"][town.photos["way"] == 2]
    path.write_text("\n".join([header, *(f"{photo},{answer}" for photo, answer in zip(photos, answers, strict=False))]))
    return path


@pytest.fixture
def table(town, tmp_path):
    answers = ["True,True", "False,True", ",", "False,True", "False,False"]
    return write_answers(town, tmp_path / "potholes.csv", "image_id,pothole,crack", answers)


def test_shares_leave_out_the_photos_without_an_answer(town, table, tmp_path):
    lines = []
    result = map_roads(town.root, "city", tmp_path, potholes=table, report=lines.append)
    ways, segments = layer(result), layer(result, "segments")
    assert ways.loc[2, COLUMNS].tolist() == [4, 1, 0.25, 3, 0.75]
    assert segments[["pothole_checked", "pothole_photos", "crack_photos"]].sum().tolist() == [4, 1, 3]
    assert (segments["crack_share"].isna() == (segments["pothole_checked"] == 0)).all()
    said = "\n".join(lines)
    assert "Cracks in 3 of 4 photos" in said and "no answer for 1 photo," in said and "from an older survey" not in said


@pytest.mark.parametrize(("header", "answer", "checked"), [("pothole", "True", 1), ("pothole,crack", ",", 0)])
def test_a_table_that_says_nothing_of_cracks_gives_no_crack_columns(town, tmp_path, header, answer, checked):
    table = write_answers(town, tmp_path / "potholes.csv", f"image_id,{header}", [answer])
    ways = layer(map_roads(town.root, "city", tmp_path, potholes=table))
    assert "crack_share" not in ways and ways["pothole_share"].count() == checked


def test_a_pothole_off_the_roads_does_not_go_to_a_photo_of_the_same_name(tmp_path, monkeypatch):
    read_by_colour(monkeypatch)
    taken = street_photos(streets := {1: STREETS[1]})
    taken["file"] = [f"street/IMG_{number}.jpg" for number in range(len(taken))]
    taken = pd.concat([taken, taken[:1].assign(file="yard/IMG_0.jpg", sequence_id="yard", lat=taken["lat"][0] + 0.001)])
    for photo in taken.itertuples():
        paint(tmp_path / "photos" / photo.file, photo.surface_type, photo.surface_quality)
    taken[["file", "lon", "lat", "sequence_id"]].to_csv(tmp_path / "photos/positions.csv", index=False)
    settings = f"osm: {write_streets(tmp_path, streets)}\nimagery: {{source: folder, path: photos}}\ntest_cities: []"
    (tmp_path / "surfacevis.yaml").write_text(f"{settings}\nclassifier: {json.dumps(TINY)}")
    (table := tmp_path / "potholes.csv").write_text("image_id,pothole\nIMG_0,True\nIMG_1,False\ndrive_000001,True")
    lines = []
    ways = layer(map_roads(tmp_path, "city", potholes=table, report=lines.append))
    assert ways.loc[1, ["pothole_checked", "pothole_photos"]].tolist() == [1, 0]
    assert any("Ignored 2 rows whose photo is unknown here, or has the same name" in line for line in lines)


def test_workbook_and_shapefile_hold_the_shares(town, table, tmp_path):
    map_roads(town.root, "city", tmp_path / "roads.xlsx", potholes=table)
    ways = pd.read_excel(tmp_path / "roads.xlsx", "ways", index_col="way_id")
    assert ways.loc[2, COLUMNS].tolist() == [4, 1, 0.25, 3, 0.75]
    map_roads(town.root, "city", tmp_path / "roads.shp", potholes=table)
    ways = geopandas.read_file(tmp_path / "roads.shp").set_index("way_id")
    assert ways.loc[2, ["ph_share", "cr_share"]].tolist() == [0.25, 0.75]


def test_page_has_a_view_of_each_and_the_counts_of_a_stretch(town, tmp_path, browser):
    table = write_answers(town, tmp_path / "potholes.csv", "image_id,pothole,crack", ["False,True"] * 1000)
    result = map_roads(town.root, "city", tmp_path, potholes=table)
    with opened(browser, result.path.with_suffix(".html")) as page:
        for view, legend in (("Potholes", "none seen"), ("Cracks", "cracks")):
            page.locator("label:has([name=view])", has_text=view).click()
            assert legend in page.inner_text(".legend") and "not checked" in page.inner_text(".legend")
        open_street(page, layer(result)["name"][2])
        facts = " ".join(page.inner_text(".facts").split())
        assert re.search(r"Potholes in 0 of (\d+) photos Cracks in \1 of \1 photos", facts)


def test_a_model_is_asked_once_and_its_unfamiliar_photos_are_not_counted(town, tmp_path, monkeypatch):
    model = pytest.importorskip("surfacevis.vision.potholes.model")
    answers = [Mock(score=0.9, crack_score=0.1, is_familiar=is_familiar) for is_familiar in (True, False)]
    monkeypatch.setattr(model, "load", Mock())
    monkeypatch.setattr(model, "detect", detect := Mock(side_effect=itertools.cycle(answers)))
    (tmp_path / "model").write_text("scripted")
    for output in ("first.gpkg", "again.gpkg"):
        ways = layer(map_roads(town.root, "city", tmp_path / output, potholes=tmp_path / "model"))
        assert ways["pothole_checked"].sum() == (detect.call_count + 1) // 2 > 0
        assert ways[["pothole_share", "crack_share"]].dropna().drop_duplicates().to_numpy().tolist() == [[1, 0]]
