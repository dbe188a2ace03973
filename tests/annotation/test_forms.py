from xml.etree import ElementTree

import pytest

from surfacevis.annotation import forms
from surfacevis.annotation.guide import Guide
from surfacevis.config.classes import Classes

MANY = Classes(qualities=["ok", "poor"], types={f"type{number}": ["ok", "poor"] for number in range(14)})


def labelling_config(classes, form):
    return forms.labelling_config(classes, form, Guide([], []), str)


def choices(config):
    return {
        group.get("name"): [choice.get("value") for choice in group]
        for group in ElementTree.fromstring(config).iter("Choices")
    }


@pytest.mark.parametrize("form", ["training", "test"])
@pytest.mark.parametrize("classes", [Classes(), MANY])
def test_every_choice_has_a_hotkey_of_its_own(classes, form):
    config = labelling_config(classes, form)
    keys = [choice.get("hotkey") for choice in ElementTree.fromstring(config).iter("Choice")]
    assert all(keys) and len(set(keys)) == len(keys)
    assert set(classes.types) <= set(choices(config)["surface"])


def test_fields_and_values_are_those_of_streetsurfacevis(real_data):
    theirs = choices((real_data / "labelstudio/original/config.xml").read_text())
    ours = choices(labelling_config(Classes(), "training"))
    assert {name: set(values) for name, values in ours.items()} == {
        name: set(values) - {"very bad"} for name, values in theirs.items()
    }
