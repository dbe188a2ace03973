"""One clear message, the right exit code, and finished work intact."""

import geopandas
import pytest
import shapely

from tests.stand_ins.mapillary import TOKEN
from tests.towns import CORNER, tile_box


def refused(cli, site, exit_code=2, version="mine"):
    result = cli("-C", site.root, "run", "--version", version, exit_code=exit_code)
    assert result.stderr.count("Error:") == 1
    return result.stderr


@pytest.mark.parametrize("token", [None, "", "MLY|1|" + "f" * 32])
def test_a_bad_token_stops_the_download_and_keeps_the_selection(site, cli, token):
    site.run("mine", until=4)
    path = site.root / "mapillary_token.txt"
    path.unlink() if token is None else path.write_text(token)
    message = refused(cli, site)
    assert "mapillary_token.txt" in message
    assert "f" * 32 not in message
    assert "PROBLEM imagery" in cli("-C", site.root, "doctor", exit_code=2).stdout
    path.write_text(TOKEN)
    assert site.run("mine").ran[0] == "step 5 (download) of mine/all"


def test_a_truncated_extract_leaves_the_finished_version_intact(site, cli):
    site.run("mine")
    (site.root / "cut.osm").write_bytes((site.root / "town.osm").read_bytes()[:5000])
    site.set(osm="cut.osm")
    assert "cut.osm" in refused(cli, site)
    site.set(osm="town.osm")
    assert site.run("mine").ran == []


def test_an_unreachable_database_is_an_outage(site, cli):
    (site.root / "database_credential.py").write_text(
        "database = 'osm'\nuser = 'me'\nhost = '127.0.0.1'\nport = 1\npassword = 'hunter2hunter2'\n"
    )
    assert "hunter2" not in refused(cli, site, 75)
    assert site.states("mine")[2] == "done"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"area": tile_box(100, 5000)}, "has no roads"),
        ({"osm": None}, "No source of roads is set"),
        ({"area": "nowhere.geojson"}, "nowhere.geojson does not exist"),
        ({"area": [8.9, 49.4, 8.7, 49.5]}, "west < east"),
        ({"test_cities": [{"name": "All", "area": tile_box(*CORNER, 2, 2)}]}, "test_cities: []"),
    ],
)
def test_an_area_that_cannot_work_says_why(site, cli, settings, words):
    site.set(**settings)
    assert words in refused(cli, site)


def test_an_area_without_photos_says_so(site, cli):
    site.server.tiles.update({f"{CORNER[0] + x}_{CORNER[1] + y}_14": b"" for x in (0, 1) for y in (0, 1)})
    assert "no usable photos" in refused(cli, site)


def test_unknown_names_get_the_nearest_one(site, cli):
    assert "Did you mean 'mine'?" in refused(cli, site, version="mien")
    assert "c0, c1," in cli("-C", site.root, "run", "--version", "V0.5", "--chunk", "cc1", exit_code=2).stderr
    assert (
        "'matches'" in cli("-C", site.root, "export", "match", "--version", "mine", "-o", "x.csv", exit_code=2).stderr
    )


def test_a_feature_that_is_no_polygon_is_counted(site, cli):
    shapes = [shapely.box(*tile_box(*CORNER)), shapely.Point(9, 49), None]
    geopandas.GeoSeries(shapes, crs=4326).to_file(site.root / "area.geojson")
    site.set(area="area.geojson")
    assert "2 of its 3 features" in cli("-C", site.root, "run", "--version", "mine", "--until", 1).stderr
    assert len(site.table("tiles", "mine")) == 1
