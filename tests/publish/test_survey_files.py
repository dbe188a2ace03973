"""What a town gets from `map-roads`: its totals, its own districts and register, and each format."""

import base64
import gzip
import json
import os
import re
import subprocess
from pathlib import Path

import geopandas
import numpy as np
import openpyxl
import pandas as pd
import pytest
import shapely

from surfacevis.commands.map_roads import map_roads
from surfacevis.errors import UserError
from surfacevis.publish.web.colours import NO_ANSWER
from surfacevis.survey.page_map import CHANGE_COLOURS, PROBLEM_COLOURS, grades, type_colours
from tests.imagery.world import save_photo
from tests.publish import surveys
from tests.roads import rides
from tests.roads.world import at, write_osm

FORMULA = '=HYPERLINK("x") Straße'
SYSTEM_PYTHON = "/usr/bin/python3"
# Way: metres east and north of its ends, its kind, its name, and what this year's ride saw in each 100 m.
WAYS = {
    1: ((0, 0), (400, 0), "residential", "High Street", ["asphalt/excellent"] * 3 + ["asphalt/bad"]),
    2: ((0, 8), (400, 8), "footway", None, []),
    3: ((0, 200), (200, 200), "tertiary", FORMULA, ["sett/bad"] * 2),
    4: ((0, 400), (100, 400), "steps", "Long Steps", ["sett/bad"]),
    5: ((0, 900), (100, 900), "residential", "High Street", []),
    6: ((0, 600), (100, 600), "residential", "Mill Lane", ["unpaved/intermediate"]),
}


def shapes(path, rows, crs=25832):
    """Each row has its columns and, under `at`, a shape in metres east and north."""
    table = pd.DataFrame(rows)
    placed = shapely.transform(table.pop("at").to_numpy(), lambda points: np.array([at(*point) for point in points]))
    geopandas.GeoDataFrame(table, geometry=placed, crs=4326).to_crs(crs).to_file(path)
    return path


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    root = tmp_path_factory.mktemp("town")
    tagged = {
        way: ([at(*start), at(*end)], {"highway": kind} | ({"name": name} if name else {}))
        for way, (start, end, kind, name, _) in WAYS.items()
    }
    rows = [
        (f"{way}-{year}", *at(east, north - 1), rides.JUNE_2024 + year * 32 * 10**9 + way * 10**6 + 100 * east, *seen)
        for way, ((_, north), *_, stretches) in WAYS.items()
        for year in (-1, 0)
        for east in range(5, 100 * len(stretches), 10)
        for seen in [("asphalt/good" if year and way == 3 else stretches[east // 100]).split("/")]
    ]
    photos = pd.DataFrame(rows, columns=["sequence_id", "lon", "lat", "captured_at", "surface_type", "surface_quality"])
    photos["image_id"] = (photos.index + 1000).astype(str)
    surveys.workspace(root, write_osm(root / "town.osm", tagged), photos, photos.filter(regex="image|surface"))
    west, east, empty = shapely.box(-50, -50, 300, 700), shapely.box(300, -50, 500, 700), shapely.box(600, 0, 700, 50)
    districts = {"West": west, "Süd-Ost": east, "Meadow": empty}
    shapes(root / "districts.shp", [{"NR": 1, "STADTTEIL": name, "at": box} for name, box in districts.items()])
    register = [
        {"STR_SCHL": "00170", "STR_NAME": "Hauptstraße", "at": shapely.LineString([(0, 5), (200, 5)])},
        {"STR_SCHL": "00171", "STR_NAME": "Hauptstraße", "at": shapely.LineString([(400, 5), (200, 5)])},
        {"STR_SCHL": "00900", "STR_NAME": "Crossing", "at": shapely.LineString([(25, 550), (25, 650)])},
    ]
    shapes(root / "register.gpkg", register)
    return root


def read(path, layer):
    return geopandas.read_file(path, layer=layer)


def test_streets_come_worst_first_and_totals_leave_out_steps(town):
    result = map_roads(town, "city")
    streets = read(result.path, "streets")
    assert streets[["name", "length_km", "poor_km", "unsurveyed_km"]].to_numpy().tolist() == [
        [FORMULA, 0.2, 0.2, 0],
        ["High Street", 0.4, 0.1, 0],
        ["Mill Lane", 0.1, 0, 0],
        ["High Street", 0.1, 0, 0.1],  # another village's
    ]
    high = streets.iloc[1]
    assert high[["km_excellent", "km_bad", "km_asphalt", "quality_value"]].tolist() == [0.3, 0.1, 0.4, 1.75]
    photo = read(result.path, "photos").set_index("image_id").loc[high["worst_photo_id"]]
    assert (photo["segment_id"], photo["surface_quality"]) == (high["worst_segment_id"], "bad")
    assert (result.length_km, result.surveyed_km, result.poor_km) == (1.2, 0.7, 0.3)


def test_a_road_without_a_grade_is_not_passed_off_as_sound(cli, tmp_path):
    ways = {
        way: ([at(0, 200 * way), at(way * 100, 200 * way)], {"highway": "residential", "name": f"Street {way}"})
        for way in (1, 3)
    }
    rows = [
        (f"ride{way}", *at(east, 200 * way), rides.JUNE_2024 + way * 10**6 + 100 * east, "asphalt", grade)
        for way, grade in {1: "good", 3: None}.items()
        for east in range(5, way * 100, 10)
    ]
    photos = pd.DataFrame(rows, columns=["sequence_id", "lon", "lat", "captured_at", "surface_type", "surface_quality"])
    photos["image_id"] = (photos.index + 1000).astype(str)
    surveys.workspace(tmp_path, write_osm(tmp_path / "town.osm", ways), photos, photos.filter(regex="image|surface"))

    result = map_roads(tmp_path, "city")
    assert (result.surveyed_km, result.poor_km, result.ungraded_km) == (0.4, 0, 0.3)
    assert read(result.path, "streets").set_index("name")["ungraded_km"].to_dict() == {"Street 1": 0, "Street 3": 0.3}
    page = result.page.read_text("utf-8")
    assert "of 0.1 km with a grade" in page and "But 0.3 km have no grade yet" in page
    details = json.loads(gzip.decompress(base64.b64decode(re.search(r'id="survey">(.+?)<', page)[1])))
    assert {street["name"]: street["rank"] for street in details["streets"]} == {"Street 1": 1, "Street 3": None}
    said = cli("-C", tmp_path, "map-roads", "--version", "city").stdout
    assert "0.3 km of the surveyed roads have no grade yet" in said


def test_districts_add_up_and_the_register_names_streets_but_not_their_pavements(town, tmp_path):
    lines, files = [], {"districts": town / "districts.shp", "streets": town / "register.gpkg"}
    result = map_roads(town, "city", tmp_path, report=lines.append, **files)
    districts = read(result.path, "districts").set_index("district")
    assert districts["length_km"].to_dict() == {
        "West": 0.9,
        "Süd-Ost": 0.2,
        "(outside the districts)": 0.1,
        "Meadow": 0,
    }
    assert districts["poor_km"].tolist() == [0.2, 0.1, 0, 0]
    entered = read(result.path, "segments").dropna(subset="register_id")
    assert entered["register_id"].tolist() == ["00170"] * 4 + ["00171"] * 4 and set(entered["way_id"]) == {1}
    assert read(result.path, "streets").loc[1, ["name", "register_id"]].tolist() == ["Hauptstraße", "00170 00171"]
    assert any("Register ids that match no road: 1" in line for line in lines)
    assert "districts" not in geopandas.list_layers(map_roads(town, "city", tmp_path).path)["name"].tolist()


def test_a_street_that_the_register_covers_in_part_is_listed_once(town, tmp_path):
    half = {"id": "7", "name": "High St.", "at": shapely.LineString([(0, 5), (200, 5)])}
    result = map_roads(town, "city", tmp_path, streets=shapes(tmp_path / "register.shp", [half]))
    lengths = read(result.path, "streets").set_index("name")["length_km"]
    assert lengths[["High St.", "High Street"]].tolist() == [0.4, 0.1]  # the second lies 900 m away
    assert read(result.path, "segments")["register_id"].count() == 4


def test_only_one_layer_of_the_towns_geopackage_is_read(town, tmp_path):
    own = tmp_path / "own.gpkg"
    parcels = shapes(tmp_path / "parcels.shp", [{"STADTTEIL": "Parcel 12", "at": shapely.box(0, -20, 100, 20)}])
    for file in (town / "districts.shp", town / "register.gpkg", parcels):
        geopandas.read_file(file).to_file(own, layer=file.stem)
    with pytest.raises(UserError, match=r"--district-layer with one of: districts, parcels\."):
        map_roads(town, "city", tmp_path, districts=own)
    with pytest.raises(UserError, match=r"no layer 'district'.*districts"):
        map_roads(town, "city", tmp_path, districts=own, district_layer="district")
    result = map_roads(town, "city", tmp_path, districts=own, district_layer="Districts", streets=own)
    assert read(result.path, "districts")["district"].tolist() == [
        "West",
        "Süd-Ost",
        "(outside the districts)",
        "Meadow",
    ]
    assert read(result.path, "segments")["register_id"].count() == 8


def test_own_photos_outside_the_map_are_named_and_any_photo_on_it_can_be_labelled(tmp_path, cli):
    stop = ([at(0, 300), at(30, 300)], {"highway": "platform", "name": "Town Hall"})
    street = ([at(0, 0), at(200, 0)], {"highway": "residential", "name": "Mill Lane"})
    write_osm(tmp_path / "town.osm", {1: street, 2: stop})
    places = {f"{east}.jpg": at(east, 1) for east in range(5, 200, 10)} | {"holiday.jpg": at(0, 50_000)}
    for seed, (name, (lon, lat)) in enumerate(places.items()):
        save_photo(tmp_path / "own" / name, lon=lon, lat=lat, seed=seed)
    (tmp_path / "surfacevis.yaml").write_text("osm: town.osm\ntest_cities: []\nimagery: {source: folder, path: own}")
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/city.yaml").write_text("extends: city\nmatching: null\nselection: {per_class: null, total: 1}")

    def run(*words):
        return cli("-C", tmp_path, *words, "--version", "city").output

    run("run")
    for name in ("images", "selection"):
        run("export", name, "-o", tmp_path / f"{name}.csv")
    ids, (selected,) = (pd.read_csv(tmp_path / f"{name}.csv")["image_id"] for name in ("images", "selection"))
    pd.DataFrame({"image_id": ids, "model_prediction": "asphalt"}).to_csv(tmp_path / "predictions.csv", index=False)
    photo = ids[ids != selected].iloc[0]
    (tmp_path / "labels.csv").write_text(f"image_id,surface_type,surface_quality\n{photo},sett,bad\ntypo,sett,bad\n")
    assert "1 answer (typo in" in run("import", tmp_path / "predictions.csv", tmp_path / "labels.csv")
    said = run("map-roads", "-o", tmp_path / "roads.gpkg")
    assert "1 outside the area" in said and "holiday.jpg" in said
    labelled = read(tmp_path / "roads.gpkg", "segments").query("source == 'people'")
    assert labelled["surface_type"].tolist() == ["sett"] and labelled["photo_ids"].str.startswith(photo).all()
    assert read(tmp_path / "roads.gpkg", "streets")["name"].tolist() == ["Mill Lane"]


def test_workbook_has_numbers_as_numbers_and_text_as_text(town, tmp_path):
    book = openpyxl.load_workbook(map_roads(town, "city", tmp_path / "a.xlsx", districts=town / "districts.shp").path)
    assert book.sheetnames == ["streets", "districts", "road_kinds", "ways", "to_check", "segments", "photos"]
    header, first = ([*row] for row in book["streets"].iter_rows(max_row=2))
    cells = {title.value: (cell.value, cell.data_type) for title, cell in zip(header, first, strict=True)}
    assert cells["name"] == (FORMULA, "s") and cells["poor_km"] == (0.2, "n") and cells["worst_photo_id"][1] == "s"
    kinds = {row[0]: row[1] for row in book["road_kinds"].iter_rows(min_row=2, values_only=True)}
    assert kinds == {"residential": 0.6, "footway": 0.4, "tertiary": 0.2, "(all roads)": 1.2}


def test_shapefiles_are_in_the_towns_coordinates_with_short_names(town, tmp_path, cli):
    options = ["--crs", "25832", "--compare", "1.1.2024", "--segment", "100", "--travel", "car"]
    assert (
        "0.2 km resurfaced"
        in cli("-C", town, "map-roads", "--version", "city", "-o", tmp_path / "a.shp", *options).output
    )
    segments = geopandas.read_file(tmp_path / "a-segments.shp")
    assert segments.crs.to_epsg() == 25832 and segments.length.tolist() == pytest.approx([100] * 13, abs=0.1)
    changed = segments[segments["change"] == "resurfaced"]
    assert changed[["name", "was_type", "type"]].to_numpy().tolist() == [[FORMULA, "asphalt", "sett"]] * 2
    assert geopandas.read_file(tmp_path / "a-photos.shp").groupby("outdated").size().tolist() == [80, 80]


@pytest.mark.parametrize("suffix", [".gpkg", ".xlsx", ".shp", ".geojson", ".parquet", ".csv"])
def test_every_format_can_hold_a_map_with_no_photo_and_no_street(town, tmp_path, suffix):
    files = {"districts": town / "districts.shp"}
    pavement = (*at(10, 6), *at(20, 10))
    result = map_roads(town, "city", tmp_path / f"a{suffix}", area=pavement, compare="2024-01-01", crs=25832, **files)
    assert (result.length_km, result.surveyed_km, result.path.exists()) == (0.4, 0, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--segment", "0"], "from 10 to 5,000"),
        (["--segment", "nan"], "from 10 to 5,000"),
        (["--compare", "01/02/2024"], "year-month-day"),
        (["--compare", "2024-02-30"], "year-month-day"),
        (["--crs", "utm"], "not a known coordinate system"),
        (["--crs", "5703"], "not a map projection"),
        (["--crs", "EPSG:2263"], "not meant for the roads"),
        (["--districts", "register.gpkg"], "needs a file of polygons"),
        (["--streets", "districts.shp"], "needs a file of lines"),
        (["--streets", "register.gpkg", "--street-name", "STRNAME"], "STR_NAME"),
        (["--street-id", "id"], "Add --streets FILE"),
        (["--streets", "register.gpkg", "-o", "register.gpkg"], "its own input"),
    ],
)
def test_bad_options_get_a_message(town, cli, monkeypatch, options, message):
    monkeypatch.chdir(town)
    assert message in cli("map-roads", "--version", "city", *options, exit_code=2).stderr


def test_columns_that_cannot_be_told_apart_are_asked_for(town, tmp_path, cli):
    path = shapes(tmp_path / "a.geojson", [{"a": 7.0, "b": "North", "at": shapely.box(-9, -9, 999, 999)}], 4326)
    command = ["-C", town, "map-roads", "--version", "city", "-o", tmp_path, "--districts", path]
    assert "--district-name with one of: a, b" in cli(*command, exit_code=2).stderr
    cli(*command, "--district-name", "A")
    assert read(tmp_path / "roads.gpkg", "districts")["district"].tolist() == ["7"]


def test_real_qgis_draws_every_style_in_the_pages_colours(town, tmp_path):
    if not Path("/usr/lib/python3/dist-packages/qgis").is_dir():
        pytest.skip("needs QGIS: apt-get install python3-qgis qgis-providers")
    package = map_roads(town, "city", tmp_path / "a.gpkg", compare="2024-01-01", crs="EPSG:25832").path
    map_roads(town, "city", tmp_path / "b.shp")
    names = ["segments", "ways", "streets", "to_check"]
    sources = [*(f"{package}|layername={name}" for name in names), tmp_path / "b-segments.shp"]
    environment = {"QT_QPA_PLATFORM": "offscreen", "HOME": str(tmp_path), "PATH": os.defpath}
    command = [SYSTEM_PYTHON, "-I", Path(__file__).with_name("qgis_check.py"), *sources]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    *layers, shapefile = json.loads(done.stdout)

    by_type = "surface_type", type_colours(read(package, "segments"), surveys.CLASSES)
    styles = {"Type": by_type, "Quality": ("surface_quality", grades(surveys.CLASSES))}
    styles |= {"Change": ("change", CHANGE_COLOURS), "Problem": ("problem", PROBLEM_COLOURS)}
    for name, layer, count in zip(names, layers, [3, 2, 2, 1], strict=True):
        assert (layer["crs"], layer["renderer"], len(layer["styles"])) == ("EPSG:25832", "categorizedSymbol", count + 1)
        for style in layer["styles"].keys() - {"default"}:
            column, palette = styles[style]
            values = read(package, name)[column].str.replace(";.*", "", regex=True)
            assert layer["styles"][style] == values.map(palette).fillna(NO_ANSWER).tolist()
    assert layers[0]["styles"]["default"] == layers[0]["styles"]["Quality"] == shapefile["styles"]["default"]
    assert grades(surveys.CLASSES)["bad"] in layers[0]["drawn"]


def test_generated_rides_on_real_roads_map_what_was_ridden(tmp_path, real_data):
    extract, rng = real_data / "street/osm/berlin-miraustr.osm.pbf", np.random.default_rng(1)
    network = rides.Town.read(extract, "car")
    routes = network.routes(12, rng, 1000, 2500)
    photos = network.photos(routes, 3, rng)
    wrong = rng.random(len(photos)) < 0.2
    surveys.workspace(
        tmp_path, extract, photos, photos[["image_id"]].assign(surface_type=np.where(wrong, "sett", "asphalt"))
    )
    segments = read(map_roads(tmp_path, "city").path, "segments")
    figures = surveys.score_lengths(segments, routes)
    assert figures["mapped, never ridden"] < 0.01 and figures["ridden, answered"] > 0.9
    assert (segments["surface_type"].dropna() == "asphalt").mean() > 0.97


def test_two_surveys_without_grades_are_not_called_the_same(tmp_path, cli):
    street = {1: ([at(0, 0), at(200, 0)], {"highway": "residential"})}
    rows = [
        (f"ride{year}", *at(east, 0), rides.JUNE_2024 + year * 365 * 86_400_000 + 100 * east, "asphalt")
        for year in (0, 1)
        for east in range(5, 200, 10)
    ]
    photos = pd.DataFrame(rows, columns=["sequence_id", "lon", "lat", "captured_at", "surface_type"])
    photos["image_id"] = (photos.index + 1000).astype(str)
    surveys.workspace(tmp_path, write_osm(tmp_path / "town.osm", street), photos, photos.filter(regex="image|surface"))
    command = ["-C", tmp_path, "map-roads", "--version", "city", "--compare"]
    said = cli(*command, "2025-01-01").stdout
    assert "0.0 km same" in said and "0.2 km cannot be compared until both surveys have a grade" in said
    assert "Nothing can be compared" in cli(*command, "2026-01-01").stdout
