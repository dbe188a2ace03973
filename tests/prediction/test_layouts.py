import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.config.classes import Classes
from surfacevis.errors import UserError
from surfacevis.prediction import table
from surfacevis.prediction.layouts import is_prediction_header, read_predictions_file
from surfacevis.tabular import write_table

ID = "900000000000001"
# Each says: sett, 0.9, and the quality and value beside it.
LAYOUTS = {
    "P1": (f"image_id,model_prediction,class_probability,osm_prediction\n{ID},sett,0.9,asphalt", None, None),
    "P2": (f"image_file_name,type_class,quality_class,score\n{ID}.jpg,sett,bad,0.9", "bad", 4),
    "P2 type": (f",image_file_name,predicted_class,class_probability\n0,v5/{ID}.JPG,sett,0.9", None, None),
    "P3": (f"Image,Probability,Level_0\n{ID},0.1,asphalt\n{ID},0.9,sett", None, None),
    "P3 chained": (
        f"Image,Probability,Level_0,Level_1\n{ID},0.9,sett,\n{ID},0.1,asphalt,\n{ID},0.05,sett,good\n{ID},0.95,sett,bad",
        "bad",
        4,
    ),
    "P4": (f"Image,Prediction,Level_0,is_in_validation\n{ID},0.9,sett,0\n{ID},0.1,unpaved,0", None, None),
    "P4 outside": (f"Image,Prediction,Level_0,Level_1\n{ID},0.9,sett,\n{ID},4.7,sett,outside", "bad", 4.7),
    "P5": (
        "Image,Prediction,Level,Level_0,is_in_validation,Level_1\n"
        f"{ID},0.1,type,asphalt,0,\n{ID},0.9,type,sett,0,\n{ID},3.81,quality,sett,0,bad",
        "bad",
        3.81,
    ),
    "P6": (
        "Image,Coarse_Prediction,Coarse_Probability,Fine_Prediction,Fine_Probability,is_in_validation\n"
        f"{ID}.0,sett,0.9,sett__bad,0.64,0",
        "bad",
        4,
    ),
    "spreadsheet": (f"My run\n\nIMAGE ID;Model Prediction;class_probability\n\n{ID}; Cobblestone ;90%\n", None, None),
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "p.csv").write_text(text)
        return read_predictions_file(tmp_path / "p.csv", Classes())

    return read


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_table(read, layout):
    text, quality, value = LAYOUTS[layout]
    (row,) = read(text).astype(object).where(pd.notna, None).itertuples()
    assert (row.image_id, row.surface_type, row.type_probability) == (ID, "sett", 0.9)
    assert (row.surface_quality, row.quality_value, row.usable_probability) == (quality, value, None)


def test_quality_model_on_its_own_adds_to_an_earlier_type(read):
    types = read(f"image_id,model_prediction\n{ID},asphalt")
    qualities = read(f"Image,Prediction,Level_0\n{ID},2.6,intermediate\n2,5.9,outside")
    merged = table.latest([types, qualities]).set_index("image_id")
    assert merged.loc[ID, ["surface_type", "surface_quality", "quality_value"]].tolist() == [
        "asphalt",
        "intermediate",
        2.6,
    ]
    assert pd.isna(merged.loc["2", "surface_type"])


def test_photo_that_lacks_a_types_probability_has_no_prediction(read):
    rows = read("Image,Prediction,Level_0\n1,NaN,sett\n1,0.1,asphalt\n2,0.9,sett\n2,0.1,asphalt")
    assert rows["surface_type"].fillna("none").tolist() == ["none", "sett"]


def test_our_own_table_comes_back_from_csv(read, tmp_path):
    original = read(LAYOUTS["P5"][0]).assign(usable_probability=0.25, value_if_sett=3.81)
    write_table(original, tmp_path / "own.csv")
    again = read_predictions_file(tmp_path / "own.csv", Classes())
    pd.testing.assert_frame_equal(again, original, check_names=False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,asfalt,0.5", "row 2: model_prediction 'asfalt' is not one of asphalt, "),
        ("1,sett,91", "row 2.*between 0 and 1"),
        ("1,sett,high", "row 2.*not a number"),
        ("9.00000E+14,sett,0.5", "rounded by a spreadsheet"),
        (",sett,0.5", "row 2: image_id .* is missing"),
        ("1,sett,0.5\n1,asphalt,0.5", "row 3.*predicted differently"),
        ("", "no prediction"),
        ("1,,", "no prediction"),
    ],
)
def test_unsound_file_is_refused_with_its_row(read, rows, message):
    with pytest.raises(UserError, match=message):
        read(f"image_id,model_prediction,class_probability\n{rows}")


def test_other_tables_are_not_taken_for_predictions():
    assert is_prediction_header(["Image", "Prediction", "Level_0"])
    assert not is_prediction_header(["annotation_id", "image", "surface", "smoothness"])
    assert not is_prediction_header(["image_id", "surface_type", "surface_quality"])


@given(st.permutations(list(zip(Classes().types, [0.1, 0.35, 0.05, 0.3, 0.2], strict=True))))
def test_long_layout_takes_the_highest_row_in_any_order(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("long") / "p.csv"
    path.write_text("Image,Prediction,Level_0\n" + "\n".join(f"7,{p},{kind}" for kind, p in rows))
    (row,) = read_predictions_file(path, Classes()).itertuples()
    assert (row.surface_type, row.p_sett) == ("concrete", 0.3)


@given(st.sampled_from(list(Classes().types)), st.floats(-3, 9))
def test_a_grade_always_exists_for_its_type(kind, value):
    (grade,) = table.nearest_grades(pd.Series([kind]), pd.Series([value]), Classes())
    assert grade in Classes().types[kind]
