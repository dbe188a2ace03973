import numpy as np
import pandas as pd
import pytest

from surfacevis.config.classifier import Vlm
from surfacevis.imagery.photo_index import file_name
from surfacevis.prediction import potholes, similarity
from surfacevis.prediction.prompt import Question


def photos(rng, count, rare):
    """Thirty features of scenery, and a faint one that tells the class."""
    rows = rng.normal(size=(count, 31))
    rows[:, 0] = 0.2 * rows[:, 0] + 0.6 * rare
    return rows + 0.5


def test_youden_takes_the_lowest_of_the_best_steps():
    assert similarity.youden_threshold(np.array([0.8, 0.9]), np.array([0.1, 0.35]), np.arange(11) / 10) == 0.4


def test_cosine_threshold_is_tuned_with_as_many_examples_as_it_is_used_with():
    rng = np.random.default_rng(0)
    examples, rare = (photos(rng, 600, 0) + 4 * np.eye(31)[1] for _ in range(2))
    scores, threshold = similarity.highest_cosine(examples, photos(rng, 600, 0), np.r_[rare, photos(rng, 600, 0)])
    steps = np.linspace(0, 1, 40)
    assert threshold == pytest.approx(similarity.youden_threshold(scores[:600], scores[600:], steps), abs=0.03)
    assert similarity.highest_cosine(examples[:50], photos(rng, 600, 0), rare).threshold < threshold - 0.03


def test_learnt_search_beats_cosine_and_improves_with_a_round():
    rng = np.random.default_rng(1)
    rare = rng.random(3000) < 0.02
    examples, rejected, pool = photos(rng, 10, 1), photos(rng, 100, 0), photos(rng, 3000, rare)
    seen_rare = rng.random(1000) < 0.05
    seen = photos(rng, 1000, seen_rare)
    asked = np.argsort(-similarity.learnt(examples, rejected, seen).scores)[:100]
    more = np.r_[examples, seen[asked[seen_rare[asked]]]], np.r_[rejected, seen[asked[~seen_rare[asked]]]]
    rankings = [similarity.highest_cosine(examples, rejected, pool), similarity.learnt(examples, rejected, pool)]
    cosine, first, second = (
        rare[np.argsort(-r.scores)[:60]].sum() for r in [*rankings, similarity.learnt(*more, pool)]
    )
    assert 2 * cosine < first < second


def test_repeats_of_known_and_chosen_photos_are_skipped():
    pool = photos(np.random.default_rng(0), 20, 0)
    pool[3] = pool[2] + 0.01
    assert similarity.distinct(pool, np.arange(20), pool[:1].copy(), limit=3) == ([1, 2, 4], 2)


def test_potholes_lift_a_photo_and_an_unscored_one_keeps_its_place():
    ids, scores = pd.Series(list("abcd")), pd.Series([0.9, 0.8, 0.7, 0.6])
    assert ids[potholes.reorder(ids, scores, pd.Series({"a": 0.1, "c": 0.9, "d": 0.2}))].tolist() == list("cabd")


def test_pothole_scores_reach_photos_whose_file_is_not_named_by_their_id(tmp_path):
    ids = pd.Series(["7", "Walk/1", "img_0042-9f3c1a7e", "8"])
    rows = ["7.0,0.1", f"{file_name('Walk/1').removesuffix('.jpg')},0.2", "IMG_0042,0.3", "other,0.4"]
    (tmp_path / "p.csv").write_text("\n".join(["image_id,pothole_score", *rows]))
    assert potholes.read_scores(tmp_path / "p.csv", ids).to_dict() == dict(zip(ids, [0.1, 0.2, 0.3], strict=False))


@pytest.mark.parametrize(
    ("answer", "grade"),
    [
        ('{"quality": "very_bad"}', "very_bad"),
        ('<think>good?</think>\n```json\n{"quality":"Bad"}\n```', "bad"),
        ("Very bad.", "very_bad"),
        ("not bad", None),
        ('{"quality": "good"}', None),
        ('{"quality": ["bad"]}', None),
        (None, None),
    ],
)
def test_only_a_grade_of_the_type_is_an_answer(answer, grade):
    assert Question("unpaved", ["intermediate", "bad", "very_bad"], {}, Vlm()).read(answer) == grade
