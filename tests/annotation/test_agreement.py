import json

import pytest

from surfacevis.annotation.agreement import alpha
from tests.annotation.world import World

# Krippendorff (2011), "Computing Krippendorff's Alpha-Reliability": 4 observers, 12 units, with gaps.
OBSERVERS = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
GRADES = dict(zip("12345", ["excellent", "good", "intermediate", "bad", "very_bad"], strict=True))
TYPES = dict(zip("12345", ["asphalt", "concrete", "paving_stones", "sett", "unpaved"], strict=True))


def test_alpha_matches_the_published_worked_example_with_very_bad_ranked_last(tmp_path):
    world = World(tmp_path, annotators=4)
    world.hand_out([f"p{unit}" for unit in range(12)], inter_rater=True)
    for annotator, values in enumerate(OBSERVERS, 1):
        given = {f"p{unit}": f"{TYPES[value]}/{GRADES[value]}" for unit, value in enumerate(values) if value != "."}
        world.answer(given, annotator)
    figures = world.step7().facts.agreement
    assert figures["shared_photos"] == 11
    assert figures["alpha_type"] == pytest.approx(0.743, abs=0.0005)
    assert figures["alpha_quality"] == pytest.approx(0.815, abs=0.0005)


@pytest.mark.parametrize("units", [[], [["a"], ["b"]], [["a", "a"], ["a", "a"]]])
def test_alpha_is_undefined_without_pairs_or_without_variety(units):
    assert alpha(units, ["a", "b"]) is None


def test_each_annotator_has_an_agreement_a_pace_and_a_history(tmp_path, cli):
    world = World(tmp_path)
    world.hand_out("a", inter_rater=True)
    world.answer({"a": "asphalt/good"}, 1)
    for annotator, label in enumerate(["sett/bad", "sett/bad", "sett/good"], 1):
        world.answer({"a": label}, annotator)
    printed = cli("-C", tmp_path, "labels", "agreement", "--version", "pool").stdout
    assert "annotator1: 1 answer, 2 s per photo (median), agreement 100% on type, 50% on quality" in printed
    assert "annotator3: 1 answer, 6 s per photo (median), agreement 100% on type, 0% on quality" in printed
    events = json.loads(cli("-C", tmp_path, "labels", "history", "a", "--json").stdout)
    assert [(event["who"], event["said"], event["counts"]) for event in events] == [
        ("user 1", "asphalt/good", False),
        ("user 1", "sett/bad", True),
        ("user 2", "sett/bad", True),
        ("user 3", "sett/good", True),
    ]
    assert (
        "* 2025-01-01T00:00:00  pool c0 first  user 3: sett/good"
        in cli("-C", tmp_path, "labels", "history", "a").stdout
    )
    cli("-C", tmp_path, "labels", "history", "nobody", exit_code=2)
