import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.config.classes import Classes
from surfacevis.prediction import measures, table
from surfacevis.prediction.splits import grouped_folds

PHOTO = st.tuples(st.sampled_from([None, *"abcdefgh"]), st.integers(0, 3000), st.sampled_from(["asphalt", "sett"]))


def along_a_street(rows):
    photos = pd.DataFrame(rows, columns=["sequence_id", "metres", "surface_type"])
    return photos.assign(image_id=photos.index.astype(str), lat=60.0, lon=13 + photos["metres"] / 55_597)


@given(st.lists(PHOTO, min_size=1, max_size=60))
def test_no_fold_trains_on_a_held_out_sequence_or_place(rows):
    photos = along_a_street(rows)
    for train, held_out in grouped_folds(photos):
        train, held_out = photos.iloc[train], photos.iloc[held_out]
        assert not set(train["sequence_id"].dropna()) & set(held_out["sequence_id"])
        assert np.abs(train["metres"].to_numpy()[:, None] - held_out["metres"].to_numpy()).min() >= 30


def test_every_photo_is_held_out_once_with_types_spread_in_any_row_order():
    photos = along_a_street([(f"s{n // 2}", 100 * n, "sett" if n < 10 else "asphalt") for n in range(100)])
    held = [
        sorted(sorted(rows["image_id"].iloc[fold.held_out]) for fold in grouped_folds(rows))
        for rows in (photos, photos[::-1])
    ]
    assert held[0] == held[1]
    assert sorted(sum(held[0], [])) == sorted(photos["image_id"])  # noqa: RUF017
    assert [sum(int(photo) < 10 for photo in fold) for fold in held[0]] == [2] * 5


def test_measures_of_a_case_worked_by_hand():
    labels = pd.DataFrame(
        {
            "image_id": list("abcd"),
            "surface_type": ["asphalt"] * 3 + ["sett"],
            "surface_quality": ["good", "good", "bad", "bad"],
        }
    )
    said = labels.assign(surface_type=["asphalt", "asphalt", "sett", "sett"], quality_value=[2, 2.4, 2.4, 4])
    scores = measures.measure(labels, table.complete(said), Classes())
    assert (scores["type"]["accuracy"], scores["type"]["macro_f1"]) == (0.75, round((0.8 + 2 / 3) / 2, 4))
    assert [scores["quality"][name] for name in ("accuracy", "within_one", "mae")] == [0.75, 0.75, 0.5]


def test_no_image_baselines_of_the_published_test_set(real_data):
    published = pd.read_csv(real_data / "street/streetsurfacevis/streetSurfaceVis_v1_0.csv")
    labels = published.assign(image_id=published["mapillary_image_id"].astype(str))
    scores = measures.baseline(labels[~labels["train"]], measures.class_counts(labels[labels["train"]]), Classes())
    figures = [scores["type"]["accuracy"], *map(scores["quality"].get, ("accuracy", "mae", "rmse", "spearman"))]
    assert figures == pytest.approx([0.68, 0.56, 0.45, 0.68, 0.63], abs=0.006)
