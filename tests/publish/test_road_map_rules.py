"""From photos to segments, on a straight road that runs east. No file is written."""

from datetime import date

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from surfacevis.config.classes import Classes
from surfacevis.prediction.table import complete
from surfacevis.survey import ways
from surfacevis.survey.photo_choice import MAX_DOWNLOADS, choose_and_predict
from surfacevis.survey.segment_table import segment_table
from surfacevis.survey.segments import cut_segments
from surfacevis.survey.visits import count_photos, place_visits
from surfacevis.text import kilometres
from tests.roads.world import GEOD, HOME, at

CLASSES = Classes()
ASPHALT, WORN, SETT = "asphalt/good", "asphalt/bad", "sett/bad"


def roads(*lines, origin=HOME):
    """Each line is a list of metres east and north. Longitudes run on past 180°, as in the road table."""
    shapes = [shapely.LineString([at(*point, origin) for point in line]) for line in lines]
    shapes = shapely.transform(shapes, lambda points: points + np.outer(points[:, 0] < origin[0] - 180, [360, 0]))
    table = geopandas.GeoDataFrame({"way_id": range(1, len(lines) + 1)}, geometry=shapes, crs=4326)
    return table.assign(name="High Street", highway="residential", surface=None, smoothness=None)


def ride(seen, day="2024-06-01", start=5, every=10, way=1, labelled=False, **columns):
    """A photo for each entry of `seen`, which is what the model or a person says of it."""
    east = start + every * np.arange(len(seen))
    photos = pd.DataFrame([at(metres, 1) for metres in east], columns=["lon", "lat"])
    photos[["surface_type", "surface_quality"]] = [name.split("/") if name else [None, None] for name in seen]
    taken = pd.Timestamp(day).timestamp() * 1000 + 200 * east
    return photos.assign(captured_at=taken, way_id=way, labelled=labelled, **{"way_probability": 1.0} | columns)


class Mapped:
    def __init__(self, *rides, lines=([(0, 0), (400, 0)],), is_local=True, compare=None, shuffle=None):
        photos = pd.concat([each.assign(sequence_id=f"s{n}", creator_id=n) for n, each in enumerate(rides)])
        photos["image_id"] = [f"{number:04}" for number in range(len(photos))]
        said = complete(photos.filter(regex="image_id|surface|quality|type_prob|labelled"))
        photos = photos.drop(columns=said.columns.drop("image_id"), errors="ignore")
        photos = photos.sample(frac=1, random_state=shuffle) if shuffle is not None else photos
        cut, self.asked = cut_segments(roads(*lines), 50), []

        def predict(wanted):
            self.asked += list(wanted["image_id"])
            return said[said["image_id"].isin(wanted["image_id"])]

        placed = place_visits(photos, cut)
        seen = choose_and_predict(
            placed, said[said["labelled"]], predict, cut, CLASSES, is_local=is_local, compare=compare
        )
        evidence = seen.dropna(subset="surface_type")
        self.segments = segment_table(cut, evidence, count_photos(placed), CLASSES, compare)
        self.ways = ways.way_table(cut.roads, self.segments, evidence, CLASSES)
        answer = self.segments["surface_type"] + "/" + self.segments["surface_quality"]
        self.answers = answer.fillna(self.segments["why_not"]).tolist()


@pytest.mark.parametrize("origin", [HOME, (-70.6, -33.4), (25.7, 71.1), (179.9995, -16.8)])
def test_segments_are_in_true_metres_anywhere(origin):
    cut = cut_segments(roads([(0, 0), (190, 0)], origin=origin), 50)
    assert cut.table["to_m"].tolist() == pytest.approx([47.5, 95, 142.5, 190], abs=0.1)
    photo = pd.DataFrame([at(160, 2, origin)], columns=["lon", "lat"]).assign(way_id=1)
    assert cut.place(photo)[["segment", "along_m"]].iloc[0].tolist() == pytest.approx([3, 160], abs=0.1)


points = st.tuples(st.integers(0, 6), st.integers(0, 6)).map(lambda point: (37 * point[0], 11 * point[1]))


@settings(max_examples=40, deadline=None)
@given(st.lists(st.lists(points, min_size=2, max_size=5), min_size=1, max_size=5), st.integers(10, 200))
def test_segments_make_up_their_ways_exactly(lines, segment_m):
    cut = cut_segments(roads(*lines), segment_m)
    table, linked = cut.table, np.flatnonzero(cut.partner >= 0)
    assert table["length_m"].max() <= segment_m + 0.25 and table["segment_id"].is_unique
    assert table.groupby("way_id")["length_m"].sum().tolist() == pytest.approx(cut.roads["length_m"].tolist(), abs=0.11)
    assert list(map(GEOD.geometry_length, table.geometry)) == pytest.approx(table["length_m"].tolist(), abs=0.2)
    assert (cut.partner[cut.partner[linked]] == linked).all()


def test_a_way_is_cut_at_a_junction_where_a_ride_may_turn_off():
    mapped = Mapped(ride([ASPHALT] * 13), lines=([(0, 0), (130, 0), (400, 0)], [(130, 0), (130, 40)]))
    assert mapped.segments.dropna(subset="surface_type")["to_m"].max() == pytest.approx(130, abs=0.1)


def test_a_real_change_stays_where_it_is_and_stray_predictions_are_smoothed_away():
    seen = [ASPHALT] * 25 + [WORN] * 10 + [SETT] * 5
    seen[3], seen[11], seen[12], seen[28] = SETT, "concrete/good", "unpaved/bad", ASPHALT
    mapped = Mapped(ride(seen))
    assert mapped.answers == [ASPHALT] * 5 + [WORN] * 2 + [SETT]
    assert mapped.ways.loc[0, ["surface_type", "surface_quality", "coverage"]].tolist() == ["asphalt", "good", 1]


def test_smoothing_runs_on_from_one_way_into_the_next():
    lines = [(0, 0), (100, 0)], [(100, 0), (120, 0)], [(120, 0), (220, 0)]
    middle = ride([ASPHALT, SETT], start=105, way=2)
    mapped = Mapped(pd.concat([ride([SETT] * 10), middle, ride([SETT] * 10, start=125, way=3)]), lines=lines)
    assert mapped.answers == [SETT] * 5


def test_a_label_speaks_for_its_own_segment_only():
    alone = Mapped(ride([ASPHALT], start=75, labelled=True))
    assert alone.answers == ["no photos", ASPHALT, *["no photos"] * 6]
    assert alone.ways["why_not"].tolist() == ["too little covered"]
    against_the_model = Mapped(ride([SETT] * 40), ride([ASPHALT], start=75, labelled=True))
    assert against_the_model.answers == [SETT, ASPHALT, *[SETT] * 6]
    assert against_the_model.segments["source"].tolist() == ["model", "people", *["model"] * 6]


def test_predictions_decide_between_labels_that_disagree():
    segment = Mapped(ride([ASPHALT, SETT], labelled=True), ride([SETT] * 5)).segments.iloc[0]
    assert (segment["surface_type"], segment["source"]) == ("sett", "people") and segment["confidence"] < 0.51


@pytest.mark.parametrize(("photos", "why_not"), [(10, ""), (5, "too little covered")])
def test_a_way_has_an_answer_when_a_quarter_of_it_has(photos, why_not):
    assert Mapped(ride([ASPHALT] * photos)).ways["why_not"].fillna("").tolist() == [why_not]


@pytest.mark.parametrize("is_local", [True, False])
def test_the_newest_survey_decides_against_more_photos_and_labels(is_local):
    old = [ride([SETT] * 40, "2023-06-01", labelled=labelled) for labelled in (True, False, False)]
    mapped = Mapped(*old, ride([ASPHALT] * 20), is_local=is_local)
    assert mapped.answers == [ASPHALT] * 4 + [SETT] * 4
    assert mapped.segments["last_date"].tolist() == ["2024-06-01"] * 4 + ["2023-06-01"] * 4


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("later", [ride([ASPHALT], "2025-06-01", start=75), ride([None] * 40, "2025-06-01")])
def test_a_stray_photo_or_an_unusable_ride_is_no_survey(later, is_local):
    mapped = Mapped(ride([SETT] * 40), later, is_local=is_local)
    assert mapped.answers == [SETT] * 8 and set(mapped.segments["last_date"]) == {"2024-06-01"}


def test_photos_without_a_believable_date_count_until_there_are_dated_ones():
    mapped = Mapped(ride([SETT] * 40, "1970-01-01"), ride([ASPHALT] * 20))
    assert mapped.answers == [ASPHALT] * 4 + [SETT] * 4 and mapped.segments["last_date"].count() == 4


def test_rides_that_disagree_leave_it_open_and_several_outvote_one_with_more_photos():
    assert Mapped(ride([SETT] * 40), ride([ASPHALT] * 40)).answers == ["unclear photos"] * 8
    sparse = [ride([ASPHALT] * 20, every=20)] * 3
    assert Mapped(ride([SETT] * 200, start=1, every=2), *sparse).answers == [ASPHALT] * 8


def test_confidence_grows_with_rides_and_falls_with_doubt_about_the_way_or_the_type():
    def confidence(*rides):
        return Mapped(*rides).segments["confidence"][3]

    one = ride([SETT] * 40)
    assert confidence(one, one) > confidence(one) > 0.95
    assert confidence(ride([SETT] * 40, way_probability=0.85)) == pytest.approx(0.85 * confidence(one), abs=0.001)
    assert 0.7 < confidence(ride([SETT] * 40, type_probability=0.6)) < 0.9


def test_compare_names_each_kind_of_change():
    before = ride([ASPHALT] * 10 + [WORN] * 10 + [ASPHALT] * 10 + [SETT] * 10, "2023-06-01")
    after = [ASPHALT] * 20 + [WORN] * 10 + [ASPHALT] * 5
    after[2], after[7] = SETT, WORN
    segments = Mapped(before, ride(after), compare=date(2024, 1, 1)).segments
    assert segments["change"].tolist() == ["same"] * 2 + ["better"] * 2 + ["worse"] * 2 + ["resurfaced", "unknown"]
    assert segments.loc[6, ["before_type", "before_quality", "before_date"]].tolist() == ["sett", "bad", "2023-06-01"]


@pytest.mark.parametrize("was, now", [(WORN, "asphalt/"), ("asphalt/", WORN), ("asphalt/", "asphalt/")])
def test_without_a_grade_in_both_years_only_a_new_type_is_known(was, now):
    before, after = ride([was] * 20 + [SETT] * 20, "2023-06-01"), ride([now] * 40)
    rides = (each.replace({"surface_quality": {"": None}}) for each in (before, after))
    assert Mapped(*rides, compare=date(2024, 1, 1)).segments["change"].tolist() == ["unknown"] * 4 + ["resurfaced"] * 4


def test_compare_parts_rides_that_are_days_apart_and_ignores_a_slip_across_a_grade_line():
    segments = Mapped(ride([SETT] * 40, "2024-05-28"), ride([ASPHALT] * 40), compare=date(2024, 6, 1)).segments
    assert set(segments["change"]) == {"resurfaced"}
    before, after = (
        ride([ASPHALT] * 40, "2023-06-01", quality_value=2.4),
        ride(["asphalt/intermediate"] * 40, quality_value=2.6),
    )
    assert set(Mapped(before, after, compare=date(2024, 1, 1)).segments["change"]) == {"same"}


def test_downloads_are_few_and_go_where_there_is_doubt():
    assert len(Mapped(ride([ASPHALT] * 80, every=5, start=2), is_local=False).asked) <= 10
    torn = Mapped(ride([SETT] * 40), ride([ASPHALT] * 40), is_local=False)
    assert len(torn.asked) == len(set(torn.asked)) == 8 * MAX_DOWNLOADS


@settings(max_examples=10, deadline=None)
@given(
    st.lists(st.sampled_from([ASPHALT, WORN, SETT, None]), min_size=1, max_size=20), st.integers(0, 99), st.booleans()
)
def test_answers_do_not_depend_on_row_order(seen, shuffle, is_local):
    rides = ride(seen), ride(seen[::-1], start=3)
    ordered, shuffled = (Mapped(*rides, is_local=is_local, shuffle=order) for order in (None, shuffle))
    pd.testing.assert_frame_equal(ordered.segments, shuffled.segments)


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


def test_a_short_poor_stretch_is_not_rounded_to_nothing():
    assert [kilometres(km) for km in (0, 0.043, 0.05, 0.25, 1234.56)] == ["0.0", "0.04", "0.1", "0.3", "1,234.6"]
