"""Steps 0–2: which tiles are asked for, and that nothing leaks into the test set."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import surfacevis
from surfacevis import geo
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary, encode_tile
from tests.towns import CORNER, Site, grid_site, grid_town, numbered, tile_box

X, Y = CORNER


@settings(max_examples=8)
@given(west=st.floats(0, 2.5), width=st.floats(0.01, 1), north=st.floats(0, 1.5), seed=st.integers(0, 99))
def test_no_tile_or_sequence_of_a_test_city_reaches_training(tmp_path_factory, west, width, north, seed):
    ways, photos = grid_town(4, 2, per_road=2)
    photos["sequence_id"] = np.random.default_rng(seed).integers(150, size=len(photos)).astype(str)
    photos["tile"] = geo.tiles_of(photos["lon"], photos["lat"])
    edges = np.array([west, west + width, north, north + 0.3]).round(2) + 0.005
    (left, right), (top, bottom) = (side.tolist() for side in geo.lon_lat(X + edges[:2], Y + edges[2:]))
    touched = {
        geo.tile_id(X + x, Y + y)
        for x in range(int(edges[0]), int(edges[1]) + 1)
        for y in range(int(edges[2]), int(edges[3]) + 1)
    }
    barred = photos["sequence_id"].isin(photos["sequence_id"][photos["tile"].isin(touched)])

    root = tmp_path_factory.mktemp("leak")
    with Mapillary(photos) as server:
        site = Site(root, server, write_osm(root / "town.osm", ways))
        site.set(test_cities=[{"name": "Edge", "area": [left, bottom, right, top]}])
        site.version("everything", description="No quota and no cap")
        site.run("everything", until=4)
    assert set(site.table("selection", "everything")["image_id"]) == set(photos["image_id"][~barred])
    assert set(site.table("tiles", "everything")["tile"]) == set(photos["tile"]) - touched
    drawn = site.table("test-images", "everything")
    assert drawn["lon"].between(left, right).all() and drawn["lat"].between(bottom, top).all()


def test_the_test_set_keeps_both_caps_and_stays_ten_metres_off_the_motorway(tmp_path):
    metre = 1 / 1590  # of a tile, here
    rows = [("motorway", X + east, Y + 0.2 + 8 * metre) for east in np.linspace(0.1, 0.9, 8)]
    rows += [("beside", X + east, Y + 0.2 + 12 * metre) for east in np.linspace(0.1, 0.9, 8)]
    rows += [("long", X + east, Y + 0.5) for east in np.linspace(0.05, 0.95, 14)]
    rows += [(f"crowd{number}", X + 0.5, Y + 0.8) for number in range(9)]
    rows += [("pano", X + 0.3, Y + 0.9), ("village", X + 1.5, Y + 0.5)]
    photos = numbered(
        pd.DataFrame([(name, *geo.lon_lat(x, y)) for name, x, y in rows], columns=["sequence_id", "lon", "lat"])
    )
    photos["is_pano"] = photos["sequence_id"] == "pano"
    ways = {1: ([geo.lon_lat(X + east, Y + 0.2) for east in (0.01, 1.99)], {"highway": "motorway"})}
    with Mapillary(photos) as server:
        site = Site(tmp_path, server, write_osm(tmp_path / "town.osm", ways))
        site.set(test_cities=[{"name": "Here", "area": tile_box(X, Y)}, {"name": "Far", "area": tile_box(X + 90, Y)}])
        lines = []
        site.run("V0.5", "test", report=lines.append)
    drawn = site.table("test-images", "V0.5")
    assert drawn["sequence_id"].str.rstrip("0123456789").value_counts().to_dict() == {
        "long": 10,
        "beside": 8,
        "crowd": 5,
    }
    assert set(drawn["city"]) == {"Here"}
    assert "  Test cities outside the area, and so skipped: Far." in lines
    assert server.asked("tile") == [geo.tile_id(X, Y)]
    tasks = [
        task
        for file in (tmp_path / "data/versions/test/batches/all").glob("*.json")
        for task in json.loads(file.read_bytes())
    ]
    assert len(tasks) == 2 * 23  # every test photo goes to two people
    assert not any(task.get("predictions") for task in tasks)


def test_random_tiles_are_asked_for_only_until_there_are_enough(tmp_path):
    ways, photos = grid_town(6, 4, per_road=1)
    photos["tile"] = geo.tiles_of(photos["lon"], photos["lat"])
    full = set(photos["tile"].unique()[::2])
    with Mapillary(photos[photos["tile"].isin(full) | (photos.index % 18 == 0)]) as server:
        site = Site(tmp_path, server, write_osm(tmp_path / "town.osm", ways))
        site.version("mine", tiles={"strategy": "random", "count": 4, "min_images": 18})
        site.run("mine", until=2)
    asked = server.asked("tile")
    assert set(site.table("tiles", "mine")["tile"]) == set(asked) & full
    assert len(set(asked) & full) == 4
    assert len(asked) == len(set(asked)) < 24


def test_more_tiles_are_drawn_while_quotas_are_short(tmp_path):
    with grid_site(tmp_path, 4, 2, per_road=1) as site:
        site.version("mine", tiles={"strategy": "random", "count": 1, "extra_rounds": 6}, selection={"per_class": 3})
        site.run("mine", until=4)
        assert len(site.table("selection", "mine")) == 3 * 18
        assert len(site.server.asked("tile")) == 3
        assert site.run("mine", until=4).ran == []


def test_a_photo_listed_in_two_tiles_counts_once(site):
    first, second = geo.tile_id(X, Y), geo.tile_id(X + 1, Y)
    photos = site.server.photos
    in_first, in_second = (
        photos[np.array(geo.tiles_of(photos["lon"], photos["lat"])) == tile] for tile in (first, second)
    )
    site.server.tiles[second] = encode_tile(pd.concat([in_second, in_first[:3]]))
    site.run("mine", until=2)
    images = site.table("images", "mine")
    assert sorted(images["image_id"]) == sorted(photos["image_id"])


def test_photos_outside_a_polygon_are_not_selected(site):
    west, south, east, north = tile_box(X, Y, 2, 2)
    triangle = {"type": "Polygon", "coordinates": [[[west, south], [east, south], [west, north], [west, south]]]}
    (site.root / "area.geojson").write_text(json.dumps(triangle), encoding="utf-16")
    site.set(area="area.geojson")
    site.version("everything", description="No quota and no cap")
    site.run("everything", until=4)
    selection = site.table("selection", "everything")
    assert len(selection) == pytest.approx(144, abs=10)
    assert ((selection["lon"] - west) / (east - west) + (selection["lat"] - south) / (north - south)).max() <= 1


def test_a_pool_without_osm_needs_only_an_area(site):
    site.set(osm=None, area=tile_box(X, Y, 2, 2))
    site.version("mine", extends="V0.200", tiles={"min_images": 1}, selection={"total": 12})
    assert site.run("mine").waiting[0].endswith(": surfacevis find similar --version mine")
    assert len(site.table("downloads", "mine")) == 12
    with pytest.raises(surfacevis.UserError, match="no step 3"):
        surfacevis.run_step(site.root, 3, "mine")
