"""Which road a photo gets, in worlds small enough to work out by hand. Both engines take every test."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from surfacevis import geo
from surfacevis.steps.step3_intersect import work as step3_intersect
from tests.roads.world import GOOD_ASPHALT, HOME, assert_same, at, brute_force, make_job, match, read_osm, write_osm

FOOTWAY = {"highway": "footway"}


def street(north_m, tags=GOOD_ASPHALT, origin=HOME):
    """100 m long, from west to east."""
    return [at(0, north_m, origin), at(100, north_m, origin)], tags


def job_on(root, ways, **matching):
    return make_job(root, write_osm(root / "roads.osm", ways), **matching)


def ways_of(job, positions):
    """The way of each photo, or None."""
    found = match(job, positions).set_index("image_id")["way_id"]
    return [found.get(str(row)) for row in range(len(positions))]


def test_nearest_way_decides_and_an_untagged_one_gives_no_label(root):
    job = job_on(root, {1: street(0), 2: street(2, FOOTWAY)})
    matches = match(job, [at(50, 0.5), at(50, 1.5), at(50, 4.1), at(50, -1.9)]).fillna({"surface": "none"})
    assert list(zip(matches["way_id"], matches["surface"], strict=True)) == [
        (1, "asphalt"),
        (2, "none"),
        (1, "asphalt"),
    ]
    assert list(matches["distance_m"]) == pytest.approx([0.5, 0.5, 1.9], abs=0.01)


def test_distances_are_rounded_to_millimetres_before_the_limit_and_ties(root):
    job = job_on(root, {7: ([(9, 0), (9.001, 0)], GOOD_ASPHALT), 5: ([(9, 0.00001), (9.001, 0.00001)], FOOTWAY)})
    metre = 1 / 110574.3  # of latitude, at the equator
    offsets = [0.000005 - 0.0001 * metre, 0.000005 - 0.002 * metre, -1.9994 * metre, -1.9996 * metre]
    assert ways_of(job, [(9.0005, lat) for lat in offsets]) == [5, 7, 7, None]


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"tunnel": "building_passage"}, "nearest to a tunnel"),
        ({"area": "yes"}, "nearest to a square"),
    ],
)
def test_tunnels_and_squares_compete_but_give_no_match(root, tags, reason):
    job = job_on(root, {1: street(0, GOOD_ASPHALT | {"tunnel": "no", "area": "no"}), 2: street(2, GOOD_ASPHALT | tags)})
    assert ways_of(job, [at(50, 0.5), at(50, 1.5), (np.nan, np.nan), at(50, 9)]) == [1, None, None, None]
    assert step3_intersect.run(job).dropped == {reason: 1, "without a position": 1, "with no road within 2 m": 1}


def test_unbuilt_roads_do_not_compete(root):
    ways = {1: street(0), 2: street(1, {"highway": "proposed"}), 3: street(1, {"highway": "construction"})}
    assert ways_of(job_on(root, ways), [at(50, 1)]) == [1]


def test_photo_in_a_side_streets_trimmed_end_does_not_inherit_the_main_street(root):
    job = job_on(root, {1: street(0), 2: ([at(50, 0), at(50, 100)], FOOTWAY)})
    assert ways_of(job, [at(50, 1), at(50, 11), at(9, 0), at(11, 0), at(89, 0), at(91, 0)]) == [
        None,
        2,
        None,
        1,
        1,
        None,
    ]


def test_without_trim_a_photo_past_the_end_matches(root):
    assert ways_of(job_on(root, {1: street(0)}, trim=0), [at(-1, 0), at(101, 0), at(103, 0)]) == [1, 1, None]


def test_tile_edges_are_no_junctions_and_add_no_chords(root):
    """The way leaves its tile to the east and comes back. Joined in another order, its nodes give other lines."""
    edge = geo.lon_lat(8592, 5600.5)
    corners = [(-200, 0), (-20, 0), (30, 0), (30, 60), (-20, 60), (-200, 60)]
    job = job_on(root, {1: ([at(*corner, edge) for corner in corners], GOOD_ASPHALT)})
    photos = [(-21, 0), (-1, 0), (1, 0), (30, 30), (-20, 30), (-110, 30), (5, 30)]
    assert ways_of(job, [at(*photo, edge) for photo in photos]) == [1, 1, 1, 1, None, None, None]


def test_way_with_no_node_near_the_photos_tile_is_found(root):
    job = job_on(root, {1: ([(8, 49.41), (9.5, 49.41)], GOOD_ASPHALT)})
    assert ways_of(job, [at(0, 1), at(0, 3)]) == [1, None]


@pytest.mark.parametrize(
    "origin", [(139.7, 35.7), (-58.4, -34.6), (-0.0005, 0), (15.6, 78.2), (-62.3, 82.5), (166.7, -77.8)], ids=str
)
def test_metres_are_true_anywhere(root, origin):
    ways = {1: street(0, origin=origin), 2: ([at(200, 0, origin), at(200, 100, origin)], FOOTWAY)}
    photos = [at(*photo, origin) for photo in [(50, 1.9), (201.9, 50), (50, -2.1), (197.9, 50)]]
    matches = match(job_on(root, ways), photos).sort_values("image_id")
    assert list(matches["way_id"]) == [1, 2]
    assert list(matches["distance_m"]) == pytest.approx([1.9, 1.9], rel=0.005)


def test_antimeridian_is_no_border(root):
    origin = (180, -16.8)
    ways = {
        1: ([at(0.5, 0, origin), at(0.5, 100, origin)], GOOD_ASPHALT),
        2: ([at(-50, 200, origin), at(50, 200, origin)], GOOD_ASPHALT),
        3: ([at(-0.5, 300, origin), at(-0.5, 400, origin)], GOOD_ASPHALT),
    }
    photos = [at(*photo, origin) for photo in [(-1, 50), (-20, 201), (20, 201), (45, 201), (1, 350)]]
    assert ways_of(job_on(root, ways), [*photos, (0, photos[1][1])]) == [1, 2, 2, None, 3, None]


def test_car_roads_only(root):
    closed, allowed = {"motor_vehicle": "no"}, {"access": "no", "motorcar": "yes"}
    ways = {1: street(0), 2: street(2, FOOTWAY), 3: street(20, GOOD_ASPHALT | closed)}
    job = job_on(root, ways | {4: street(40, GOOD_ASPHALT | allowed)}, roads="car")
    assert ways_of(job, [at(50, north) for north in (0.5, 1.5, 20, 40)]) == [1, None, None, 4]


@pytest.mark.parametrize(("roads", "expected"), [("all", [2, 4, None]), ("car", [1, 4, None])])
def test_in_a_buffer_any_tagged_road_will_do(root, roads, expected):
    ways = {1: street(0), 2: street(4, GOOD_ASPHALT | FOOTWAY), 3: street(6, FOOTWAY)}
    ways[4] = ([at(-3, -100), at(-3, 100)], GOOD_ASPHALT)
    job = job_on(root, ways, rule="any", roads=roads, max_distance_m=10)
    assert ways_of(job, [at(50, 6), at(2, 0), at(50, 15)]) == expected


def test_tags_are_cleaned_and_the_rest_is_reported(root):
    path, divided = {"highway": "path"}, {"highway": "path", "segregated": "yes"}
    cases = [
        (path | {"surface": "concrete:plates"}, "concrete"),
        (path | {"surface": "Gravel; dirt"}, "unpaved"),
        (path | {"surface": "asphalt;gravel"}, None),
        (path | {"surface": "wood, ü=%"}, "wood,_ü=%"),
        (divided | {"cycleway:surface": "asphalt", "footway:surface": "asphalt"}, "asphalt"),
        (divided | {"surface": "paved", "cycleway:surface": "sett", "footway:surface": "cobblestone"}, "sett"),
        (divided | {"surface": "asphalt", "cycleway:surface": "asphalt", "footway:surface": "sett"}, None),
        (divided | {"surface": "asphalt", "footway:surface": "sett"}, None),
        (divided | {"cycleway:surface": "asphalt"}, None),
        (path | {"cycleway:surface": "asphalt", "cycleway:smoothness": "very_good"}, "asphalt"),
        (GOOD_ASPHALT | {"cycleway:surface": "sett", "cycleway:left": "lane"}, "asphalt"),
    ]
    job = job_on(root, {row + 1: street(10 * row, tags) for row, (tags, _) in enumerate(cases)})
    matches = match(job, [at(50, 10 * row) for row in [*range(len(cases)), 3]]).drop_duplicates("way_id")
    assert list(matches["surface"].fillna("")) == [surface or "" for _, surface in cases]
    assert list(matches["smoothness"][-2:]) == ["excellent", "good"]
    assert list(matches.iloc[-1][["cycleway_surface", "cycleway_left"]]) == ["sett", "lane"]
    assert (
        "photos): surface=wood, ü=% (2), surface=asphalt;sett (2), surface=asphalt;gravel (1)"
        in (step3_intersect.run(job).notes[0])
    )


@settings(max_examples=12, phases=[Phase.generate])
@given(
    origin=st.tuples(st.floats(-180, 180), st.floats(-84, 84)),
    seed=st.integers(0, 1000),
    max_distance_m=st.sampled_from([0.5, 2, 10, 100]),
    trim=st.sampled_from([0, 0.1, 0.4]),
    rule=st.sampled_from(["nearest", "any"]),
)
def test_any_tangle_of_roads_equals_brute_force(root, origin, seed, max_distance_m, trim, rule):
    rng = np.random.default_rng(seed)
    kinds = [GOOD_ASPHALT, GOOD_ASPHALT, FOOTWAY, GOOD_ASPHALT | {"tunnel": "yes"}]
    corners = [at(*corner, origin) for corner in rng.uniform(-60, 60, (40, 2))]  # shared, as at junctions
    ways = {
        way: ([corners[i] for i in rng.choice(40, rng.integers(2, 5), False)], kinds[way % 4]) for way in range(1, 9)
    }
    ways[9] = ([corners[0], corners[0], corners[1]], GOOD_ASPHALT)
    matching = {"max_distance_m": max_distance_m, "trim": trim, "rule": rule}
    job, photos = job_on(root, ways, **matching), [at(*photo, origin) for photo in rng.uniform(-70, 70, (100, 2))]
    assert_same(match(job, photos), brute_force(read_osm(root / "roads.osm"), photos, **matching))
