"""The Label Studio form. Its names and values are spelt as in StreetSurfaceVis, so that both exports read alike."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from string import ascii_lowercase, digits
from typing import Literal
from xml.etree import ElementTree

from surfacevis.annotation.guide import Guide
from surfacevis.config.classes import Classes
from surfacevis.errors import UserError

Form = Literal["training", "test"]

NO_STREET = "(mainly) no street visible"
TEST_NO_STREET = "no street visible"
NO_FOCUS = "no focus"
NOT_RECOGNIZABLE = "not recognizable"
FOCUS_SUFFIXES = {"car/path in focus": "", "cycleway in focus": "_cycleway", "pedestrian in focus": "_pedestrian"}
NO_SURFACE = [NOT_RECOGNIZABLE, "surface not in category", "non-existent"]
_CANNOT_LABEL = [NO_STREET, "no focus area", "surface / smoothness not recognizable", "unsure - please revise"]
_RAILS = ["rails (seperate bike lane)", "rails (bikes affected)"]
_ROAD_TYPES = [
    "road(car)",
    "cycleway (lane)",
    "cycleway (Hochbord)",
    "sidewalk",
    "pedestrian area",
    "nature path",
    "path (unspecified)",
]

_KEYS = [modifier + key for modifier in ("", "shift+", "alt+") for key in digits + ascii_lowercase]
_TYPE_KEYS, _QUALITY_KEYS = "123456789", "qwertyuiop"
# Rows of the keyboard for the test form's three pairs. Alt comes last, because browsers use it.
_PAIR_KEYS = [
    ("", _TYPE_KEYS, _QUALITY_KEYS),
    ("shift+", _TYPE_KEYS, _QUALITY_KEYS),
    ("shift+", "asdfghjkl", "zxcvbnm"),
]

# The frame is the middle half of the width in the lower half of the height. It is painted on the editor's hidden
# <img>, the one element that has the photo's size and follows its zoom.
_STYLE = """
.photo canvas + img { --bar: linear-gradient(#ffd400, #ffd400); position: absolute; left: 0; top: 0; z-index: 1;
  clip: auto !important; object-position: -99999px 0; pointer-events: none;
  background: var(--bar) 25% 100% / 3px 50% no-repeat, var(--bar) 75% 100% / 3px 50% no-repeat,
    var(--bar) 50% 50% / 50% 3px no-repeat, var(--bar) 50% 100% / 50% 3px no-repeat }
.beside { position: sticky; top: 0 }
.example { display: inline-block; width: 48%; aspect-ratio: 4 / 3; margin: 0 1% 4px 0; background-size: cover }
.fields h5 { margin: 8px 0 0 !important }
"""


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    values: list[str]
    keys: list[str]
    """The preferred hotkeys. If one is taken or missing, a free key is used instead."""
    required: bool = False
    """It is required only while it is shown."""
    shown_if: tuple[dict[str, str], ...] = ()


def _if_chosen(field: str, value: str) -> dict[str, str]:
    return {"visibleWhen": "choice-selected", "whenTagName": field, "whenChoiceValue": value}


def _unless_chosen(field: str, values: list[str]) -> dict[str, str]:
    return {"visibleWhen": "choice-unselected", "whenTagName": field, "whenChoiceValue": ",".join(values)}


def labelling_config(classes: Classes, form: Form, guide: Guide, address_of: Callable[[str], str | None]) -> str:
    """The XML that Label Studio calls the labelling interface. `address_of` says where the server has a photo."""
    page = ElementTree.Element("View", style="display: flex; gap: 1em; align-items: flex-start")
    ElementTree.SubElement(page, "Style").text = _STYLE
    left, right = (ElementTree.SubElement(page, "View", style=f"flex: {share}; min-width: 0") for share in (3, 2))
    photo = ElementTree.SubElement(left, "View", className="photo")
    ElementTree.SubElement(photo, "Image", name="image", value="$image", zoom="true", maxWidth="100%")
    _add_guide(left, guide, address_of)
    left.set("className", "beside")
    right.set("className", "fields")
    fields = _test_fields(classes) if form == "test" else _training_fields(classes)
    hotkeys = _hotkeys(fields)
    for field in fields:
        box = right
        for condition in field.shown_if:
            box = ElementTree.SubElement(box, "View", condition)
        ElementTree.SubElement(box, "Header", value=field.title, size="5")
        group = ElementTree.SubElement(
            box, "Choices", name=field.name, toName="image", choice="single", showInline="true"
        )
        if field.required:
            group.attrib |= {
                "required": "true",
                "requiredMessage": f"{field.title}: choose one, or a reason under Cannot be labelled.",
            }
        for value in field.values:
            ElementTree.SubElement(group, "Choice", value=value, hotkey=hotkeys[field.name, value])
    ElementTree.indent(page)
    return ElementTree.tostring(page, encoding="unicode") + "\n"


def _training_fields(classes: Classes) -> list[Field]:
    usable = (_unless_chosen("nostreet", _CANNOT_LABEL),)
    return [
        Field("surface", "Surface type", list(classes.types), list(_TYPE_KEYS), True, usable),
        Field("smoothness", "Surface quality", classes.qualities, list(_QUALITY_KEYS), True, usable),
        Field("nostreet", "Cannot be labelled", _CANNOT_LABEL, list("6789")),
        Field("roadtype", "Kind of way (optional)", _ROAD_TYPES, list("asdfgjk")),
        Field("rails", "Rails (optional)", _RAILS, list("zx")),
    ]


def _test_fields(classes: Classes) -> list[Field]:
    reasons = [TEST_NO_STREET, "please revise"]
    usable = (_unless_chosen("nostreet", reasons),)
    fields = [Field("focus", "What is in the frame", [*FOCUS_SUFFIXES, NO_FOCUS], list("asdf"), True, usable)]
    for (focus, suffix), (modifier, *rows) in zip(FOCUS_SUFFIXES.items(), _PAIR_KEYS, strict=True):
        way = focus.removesuffix(" in focus").capitalize()
        type_keys, quality_keys = ([modifier + key for key in keys] for keys in rows)
        in_focus = (*usable, _if_chosen("focus", focus))
        has_type = (*in_focus, _unless_chosen(f"surface{suffix}", NO_SURFACE))
        kinds, grades = [*classes.types, *NO_SURFACE], [*classes.qualities, NOT_RECOGNIZABLE]
        fields.append(Field(f"surface{suffix}", f"{way}: type", kinds, type_keys, True, in_focus))
        fields.append(Field(f"smoothness{suffix}", f"{way}: quality", grades, quality_keys, True, has_type))
    return [*fields, Field("nostreet", "Cannot be labelled", reasons, list("zx"))]


def _hotkeys(fields: list[Field]) -> dict[tuple[str, str], str]:
    owners: dict[str, tuple[str, str]] = {}
    for field in fields:
        for value, key in zip(field.values, field.keys, strict=False):
            owners.setdefault(key, (field.name, value))
    hotkeys = {choice: key for key, choice in owners.items()}
    without_key = [
        (field.name, value) for field in fields for value in field.values if (field.name, value) not in hotkeys
    ]
    free = [key for key in _KEYS if key not in owners]
    if len(without_key) > len(free):
        raise UserError(f"The classes need more than the limit of {len(_KEYS)} hotkeys. Declare fewer in the settings.")
    return hotkeys | dict(zip(without_key, free, strict=False))


def _add_guide(parent: ElementTree.Element, guide: Guide, address_of: Callable[[str], str | None]) -> None:
    def write(inside: ElementTree.Element, text: str) -> None:
        for line in filter(str.strip, text.splitlines()):
            style = "font-size: 15px; font-weight: normal"
            ElementTree.SubElement(inside, "Header", value=_literal(line), size="5", style=style)

    panels = ElementTree.SubElement(parent, "Collapse", accordion="true")
    rules = ElementTree.SubElement(ElementTree.SubElement(panels, "Panel", value="How to label"), "View")
    write(rules, "\n".join(guide.rules))
    for kind in guide.types:
        first_line, _, rest = kind.description.partition("\n")
        title = _literal(f"{kind.name}: {first_line}" if first_line else kind.name)
        panel = ElementTree.SubElement(ElementTree.SubElement(panels, "Panel", value=title), "View")
        write(panel, rest)
        for grade in kind.grades:
            write(panel, f"{grade.name}: {grade.description}" if grade.description else grade.name)
            # Examples are CSS backgrounds, because Label Studio treats every Image as something to label.
            for address in filter(None, (address_of(example.image_id) for example in grade.examples)):
                ElementTree.SubElement(panel, "View", className="example", style=f"background-image: url('{address}')")


def _literal(text: str) -> str:
    """Label Studio reads `$word` as a field of the task, and XML has no control characters."""
    return re.sub(r"[\x00-\x1f]", " ", text).replace("$", "$\N{WORD JOINER}")
