import pytest
from pydantic import ValidationError

from surfacevis.config.classes import Classes
from surfacevis.runner.fingerprints import digest


def test_a_description_makes_no_step_stale_that_does_not_name_it():
    described = Classes(descriptions={"sett": "Kopfsteinpflaster", "asphalt/bad": "Schlaglöcher"})
    assert digest(described) == digest(Classes())
    assert digest(described.descriptions) != digest(Classes().descriptions)


def test_descriptions_follow_a_renaming_and_the_new_name_wins_a_merge():
    classes = Classes(
        renamed={"sett": "paving_stones", "bad": "poor"},
        descriptions={"paving_stones": "blocks", "sett": "cobbles", "asphalt/bad": " holes\n", "concrete": " "},
    )
    assert classes.descriptions == {"paving_stones": "blocks", "asphalt/poor": "holes"}


@pytest.mark.parametrize("name", ["aspalt", "sett/excellent", "good"])
def test_only_a_type_or_a_class_can_be_described(name):
    with pytest.raises(ValidationError, match=f"'{name}' in descriptions is not declared"):
        Classes(descriptions={name: "words"})
