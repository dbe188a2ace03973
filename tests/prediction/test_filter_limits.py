import pandas as pd

from surfacevis.config.classes import Classes
from surfacevis.prediction import measures, table
from surfacevis.prediction.filtering import apply_filter
from surfacevis.prediction.renaming import under_current_names


def chunk():
    """The model takes every photo for concrete."""
    photos = pd.DataFrame({"surface": ["asphalt"] * 30 + ["sett"] * 4, "smoothness": ["good"] * 20 + ["bad"] * 14})
    photos["image_id"] = photos.index.astype(str)
    rates = "asphalt=0.10 asphalt/bad=0.30 sett=0.45"
    return photos, table.complete(photos[["image_id"]].assign(surface_type="concrete", miss_rates=rates))


def test_a_type_that_is_often_missed_is_not_vetoed_and_the_cost_of_the_others_is_stated():
    kept, discards, _, notes = apply_filter(*chunk(), 0.5)
    assert (set(kept["surface"]), len(discards)) == ({"sett"}, 30)
    assert "missed 45% of held-out sett labels. That keeps 4 more photos" in notes[0]
    assert notes[1].endswith("asphalt/bad 30% (3 of 10), asphalt/good 10% (2 of 20).")


def test_a_renamed_type_stays_spared():
    photos, said = chunk()
    said = under_current_names(said, Classes(renamed={"sett": "cobbles"}))
    assert len(apply_filter(photos.replace("sett", "cobbles"), said, 0.5).kept) == 4


def test_miss_rates_count_a_label_that_no_fold_could_predict():
    labels = pd.DataFrame({"surface_type": ["asphalt"] * 10 + ["sett"] * 2, "surface_quality": "bad"})
    labels["image_id"] = labels.index.astype(str)
    said = labels[:11].assign(surface_type=["sett"] + ["asphalt"] * 9 + ["sett"])
    assert measures.miss_rates(labels, said) == {"asphalt": 0.1, "sett": 0.5, "asphalt/bad": 0.1}
