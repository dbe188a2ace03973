import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import complete
from surfacevis.survey import candidates, ways
from surfacevis.survey.votes import tally
from tests.roads.world import at

CLASSES = Classes()


def votes(*rows, **columns):
    """Each row is a way, a sequence, a type and a quality."""
    table = complete(pd.DataFrame(rows, columns=["way_id", "sequence", "surface_type", "surface_quality"]))
    return tally(table.assign(**{"presence": 1.0, "by_people": False} | columns), CLASSES)


def shortlisted(photos, length_m=90, origin=(8.69, 49.41)):
    """Each photo is a sequence, and metres east and north of the start of a way that runs east."""
    start, end = at(0, 0, origin), at(length_m, 0, origin)
    line = shapely.LineString([start, (end[0] % 360 if origin[0] > 0 else end[0], end[1])])
    rows = [(f"{ride}-{east}-{north}", ride, east + north, *at(east, north, origin)) for ride, east, north in photos]
    table = pd.DataFrame(rows, columns=["image_id", "sequence_id", "captured_at", "lon", "lat"])
    placed = candidates.place(
        table.assign(way_id=1, distance_m=1.0), geopandas.GeoDataFrame({"way_id": [1]}, geometry=[line])
    )
    return candidates.shortlist(placed, 1, np.zeros(len(placed), bool))


def test_two_sequences_count_for_more_than_many_photos_of_one():
    one, two = votes(*[(1, 0, "sett", "bad")] * 30), votes((1, 0, "sett", "bad"), (1, 1, "sett", "bad"))
    assert one["confidence"][1] + 0.01 < two["confidence"][1]


def test_a_sequence_that_is_outvoted_elsewhere_loses_a_tie():
    elsewhere = [(way, ride, "sett" if ride else "asphalt", "good") for way in range(5) for ride in range(3)]
    verdict = votes(*elsewhere, (9, 0, "asphalt", "good"), (9, 1, "sett", "good")).loc[9]
    assert verdict["surface_type"] == "sett" and verdict["confidence"] > ways.MIN_CONFIDENCE


def test_quality_is_the_median_of_the_photos_of_the_winning_type():
    grades = ["excellent", "excellent", "bad"]
    verdict = votes(*[(1, ride, "asphalt", grade) for ride, grade in enumerate(grades)], (1, 5, "unpaved", "very_bad"))
    assert verdict["surface_quality"][1] == "excellent"


def test_predictions_decide_between_labels_that_disagree():
    rows = [(1, 0, "asphalt", "good"), (1, 1, "sett", "bad"), (1, 2, "sett", "good")]
    verdict = votes(*rows, by_people=[True, True, False]).loc[1]
    assert verdict[["surface_type", "surface_quality", "source"]].tolist() == ["sett", "bad", "people"]
    assert verdict["confidence"] < 0.5


def test_a_crossing_sequence_waits_and_counts_for_little():
    queue = shortlisted([*(("along", east, 1) for east in range(5, 90, 10)), ("across", 45, -1), ("across", 45, 1)])
    assert queue["image_id"].str.startswith("along").tolist() == [True] * 4 + [False] * 2
    assert queue["presence"].iloc[-1] < 0.1


@pytest.mark.parametrize("origin", [(8.69, 49.41), (-70.6, -33.4), (25.7, 71.1), (179.9995, -16.8)])
def test_coverage_is_in_true_metres_anywhere(origin):
    queue = shortlisted([("a", east, 1) for east in (20, 40, 60, 160, 180)], 190, origin)
    assert queue["length_m"][0] == pytest.approx(190, rel=0.002)
    assert queue.groupby("stretch")["covered_m"].first().tolist() == pytest.approx([60, 40], rel=0.002)


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 250), st.just(1)), min_size=1, unique=True), st.randoms()
)
def test_picks_do_not_depend_on_row_order_and_reach_every_stretch(photos, chance):
    queue = shortlisted(photos, 251)
    pd.testing.assert_frame_equal(queue, shortlisted(chance.sample(photos, len(photos)), 251))
    assert set(queue["stretch"]) == {int(east * 3 / 251) for _, east, _ in photos}
    assert queue["turn"].max() < candidates.MAX_LOOKS


@pytest.mark.parametrize(
    ("tag", "found", "contradicted"),
    [
        ("gravel", "unpaved", False),
        ("Cobblestone", "sett", False),
        ("paved", "sett", False),
        ("paved", "unpaved", True),
        ("asphalt", "paved", False),
        ("gravel", "paved", True),
        ("wood", "asphalt", False),
        ("asphalt;gravel", "sett", False),
        ("concrete:plates", "asphalt", True),
    ],
)
def test_a_tag_is_contradicted_only_by_an_answer_that_it_rules_out(tag, found, contradicted):
    way = pd.DataFrame({"osm_surface": [tag], "surface_type": [found]}).assign(way_id=1, confidence=0.9)
    empty = ["name", "highway", "osm_smoothness", "surface_quality", "source", "last_date", "photo_ids", "geometry"]
    way = way.assign(**dict.fromkeys(empty, pd.Series([None], dtype="str")))
    assert ways.to_check(way, CLASSES, str)["problem"].tolist() == ["surface contradicted"] * contradicted
