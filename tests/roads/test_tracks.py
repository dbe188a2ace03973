"""`matching.rule: track`, on small worlds whose right answer is plain. Positions are metres east and north."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surfacevis.datasets import tables
from surfacevis.geo import lon_lat, tile_position, tiles_of
from surfacevis.imagery.sequences import infer_sequences
from surfacevis.roads import tags
from surfacevis.roads.table import ROADS_FILE
from surfacevis.steps.step3_intersect import work as step3
from tests.roads import rides
from tests.roads.world import HOME, at, give_table, make_job, write_osm

STREET, PAVEMENT = {"highway": "residential"}, {"highway": "footway"}
CROSSROADS = {1: ([(0, 0), (200, 0), (400, 0)], STREET), 2: ([(200, -100), (200, 0), (200, 100)], STREET)}


def ride(*corners, speed=5, spacing=10, origin=HOME, error=0):
    corners = np.array(corners, float)
    passed = np.append(0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T)))
    metres = np.arange(2, passed[-1], spacing)
    places = np.array([np.interp(metres, passed, axis) for axis in corners.T])
    return photos_at((places + rides.drift(len(metres), error, np.random.default_rng(1))).T, metres / speed, origin)


def photos_at(places, seconds, origin=HOME):
    photos = pd.DataFrame([at(*place, origin) for place in places], columns=["lon", "lat"])
    taken = rides.JUNE_2024 + (1000 * np.asarray(seconds)).astype(int)
    return photos.assign(image_id=photos.index.astype(str), sequence_id="s", captured_at=taken)


def world(root, ways, origin=HOME, **matching):
    placed = {way: ([at(*point, origin) for point in points], tagged) for way, (points, tagged) in ways.items()}
    return make_job(root, write_osm(root / "roads.osm", placed), rule="track", **matching)


def matched(job, photos):
    """Each photo's way, or 0; and the reasons for the zeros."""
    give_table(job, photos)
    dropped = step3.run(job).dropped
    ways = tables.read(job, "matches").set_index("image_id")["way_id"]
    return photos["image_id"].map(ways).fillna(0).astype(int).tolist(), dropped


@pytest.mark.parametrize("origin", [HOME, (-70.6, -33.4), (25.7, 71.1), (179.998, -16.8)])
def test_a_ride_that_drifts_past_a_side_street_stays_on_its_road(tmp_path, origin):
    ways, _ = matched(world(tmp_path, CROSSROADS, origin), ride((0, 7), (400, 7), origin=origin))
    assert ways == [1] * 40


def test_a_turn_is_followed(tmp_path):
    ways, _ = matched(world(tmp_path, CROSSROADS), ride((3, 2), (203, 2), (203, 100)))
    assert ways[:19] == [1] * 19 and ways[21:] == [2] * 9


def test_a_long_stop_at_a_junction_does_not_wander_into_the_side_street(tmp_path):
    waiting = np.array([195, 3]) + rides.drift(60, 4, np.random.default_rng(2)).T
    places = [*((east, 1) for east in range(0, 195, 5)), *waiting, *((east, 1) for east in range(200, 400, 5))]
    ways, _ = matched(world(tmp_path, CROSSROADS), photos_at(places, range(len(places))))
    assert 2 not in ways and ways[:35] == ways[-35:] == [1] * 35


def test_a_u_turn_and_a_gap_lose_nothing(tmp_path):
    photos = ride((0, -2), (350, -2), (350, 2), (0, 2), error=2)
    assert set(matched(world(tmp_path, CROSSROADS), photos.drop(range(10, 24)))[0]) == {1}


@pytest.mark.parametrize("second", [[(0, 150), (200, 150)], [(200, 150), (0, 150)], [(50, 60), (50, 260)]])
def test_the_photos_on_both_sides_of_a_pause_keep_their_roads(tmp_path, second):
    job = world(tmp_path, {1: ([(0, 0), (100, 0)], STREET), 2: (second, STREET)})
    later = ride(*second).assign(sequence_id="t", image_id=lambda rows: "t" + rows["image_id"])
    photos = pd.concat([ride((0, 0), (100, 0)), later.assign(captured_at=later["captured_at"] + 100_000)])
    assert matched(job, photos) == ([1] * 10 + [2] * 20, {})


@pytest.mark.parametrize("apart_m", [90, 111, 190])
def test_one_photo_of_each_street_is_matched(tmp_path, apart_m):
    job = world(tmp_path, {way: ([(0, way * apart_m), (200, way * apart_m)], STREET) for way in range(1, 6)})
    photos = photos_at([(100, way * apart_m + 1) for way in range(1, 6)], range(0, 300, 60))
    assert matched(job, photos) == ([1, 2, 3, 4, 5], {})


def test_a_snapshot_on_an_unmapped_street_does_not_cost_its_neighbours_their_roads(tmp_path):
    job = world(tmp_path, {way: ([(0, way * 111), (200, way * 111)], STREET) for way in (1, 3)})
    photos = photos_at([(100, way * 111) for way in (1, 2, 3)], [0, 60, 120])
    assert matched(job, photos) == ([1, 0, 3], {"on no road that OSM has": 1})


def test_riding_against_a_one_way_street_is_matched(tmp_path):
    job = world(tmp_path, {1: ([(0, 0), (400, 0)], STREET | {"oneway": "yes"})})
    for speed in (5, 12):
        assert matched(job, ride((400, 1), (0, 1), speed=speed, error=2))[0] == [1] * 40


def test_a_car_keeps_to_the_carriageway_that_goes_its_way(tmp_path):
    oneway = {"highway": "primary", "oneway": "yes"}
    job = world(tmp_path, {1: ([(0, -4), (400, -4)], oneway), 2: ([(400, 4), (0, 4)], oneway)})
    assert set(matched(job, ride((0, 1), (400, 1), speed=12))[0]) == {1}
    assert set(matched(job, ride((400, -1), (0, -1), speed=12))[0]) == {2}


def test_a_road_that_osm_lacks_is_left_out_and_counted(tmp_path):
    job = world(tmp_path, {1: ([(0, 0), (400, 0)], STREET), 2: ([(0, 300), (400, 300)], STREET)})
    ways, dropped = matched(job, ride((0, 1), (200, 1), (200, 299), (400, 299)))
    assert ways[:19] == [1] * 19 and ways[22:48] == [0] * 26 and ways[-18:] == [2] * 18
    assert dropped["on no road that OSM has"] >= 26


def test_between_two_equally_likely_ways_it_does_not_choose(tmp_path):
    job = world(tmp_path, {1: ([(0, -3), (400, -3)], STREET), 2: ([(0, 3), (400, 3)], STREET)})
    assert matched(job, ride((0, 0), (400, 0))) == ([0] * 40, {"between equally likely ways": 40})


@pytest.mark.parametrize(("speed", "travel", "way"), [(12, "auto", 1), (1.3, "auto", 2), (1.3, "car", 1)])
def test_the_way_of_travel_is_told_from_the_speed_or_given(tmp_path, speed, travel, way):
    job = world(tmp_path, {1: ([(0, 0), (400, 0)], STREET), 2: ([(0, 7), (400, 7)], PAVEMENT)}, travel=travel)
    assert set(matched(job, ride((0, 6.5), (400, 6.5), speed=speed))[0]) == {way}


def test_a_lone_photo_is_matched_by_its_heading(tmp_path):
    photos = photos_at([(202, 2), (198, 2), (100, 1)], [0, 1, 2]).assign(
        sequence_id=None, compass_angle=[88, 181, None]
    )
    assert matched(world(tmp_path, CROSSROADS), photos)[0] == [1, 2, 1]


def test_a_route_runs_on_across_tiles_units_and_the_cuts_in_own_sequences(tmp_path):
    """Only the first 200 m tell the two ways apart. The border of a unit and a cut come soon after."""
    x, y = tile_position(*map(np.array, HOME))
    origin = tuple(map(float, lon_lat(x // 8 * 8, y // 1 + 0.5)))
    ways = {1: ([(-300, -3), (60, -3)], STREET), 2: ([(-60, 100), (-50, 3), (60, 3)], STREET)}
    photos = ride((-300, -3), (-50, 0), (60, 0), origin=origin)
    photos = photos.assign(
        camera="a", source_file=photos["image_id"], source_seconds=np.nan, tile=tiles_of(photos["lon"], photos["lat"])
    )
    photos["sequence_id"] = infer_sequences(photos)
    job = world(tmp_path, ways, origin)
    assert set(matched(job, photos)[0]) == {1}
    assert photos["sequence_id"].nunique() == len(tables.table_files(job, "matches")) == 2


def test_a_snapshot_without_traffic_rules_is_used_as_it_is(tmp_path):
    job = world(tmp_path, CROSSROADS)
    pq.write_table(pq.read_table(job.roads / ROADS_FILE).drop_columns(tags.TRAFFIC_COLUMNS), job.roads / ROADS_FILE)
    assert matched(job, ride((0, 7), (400, 7)))[0] == [1] * 40


@pytest.fixture(scope="module")
def crossroads(tmp_path_factory):
    return world(tmp_path_factory.mktemp("crossroads"), CROSSROADS)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(150, 260), st.integers(-60, 60), st.integers(0, 9)), min_size=1), st.randoms())
def test_any_photos_are_all_accounted_for_in_any_order(crossroads, rows, chance):
    photos = photos_at([row[:2] for row in rows], [row[2] for row in rows])
    ways, dropped = matched(crossroads, photos)
    assert ways.count(0) == sum(dropped.values())
    order = chance.sample(range(len(rows)), len(rows))
    assert matched(crossroads, photos.iloc[order])[0] == [ways[row] for row in order]


def test_on_real_roads_few_photos_land_on_ways_never_ridden(tmp_path, real_data):
    extract, rng = real_data / "street/osm/berlin-miraustr.osm.pbf", np.random.default_rng(1)
    town = rides.Town.read(extract, "bike")
    routes = town.routes(15, rng, 1000, 2500)
    photos = town.photos(routes, 3, rng)
    figures = rides.score_matches(
        photos, routes, np.array(matched(make_job(tmp_path, extract, rule="track"), photos)[0])
    )
    assert figures["matched"] > 0.9 and figures["never ridden"] < 0.005
