"""The labelling page. Field names and values are spelt as in StreetSurfaceVis, so that its exports read like ours."""

from dataclasses import dataclass
from string import ascii_lowercase, digits
from typing import Literal
from xml.etree import ElementTree

from surfacevis.annotation import guide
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
.fields h5 { margin: 8px 0 0 !important }
"""


@dataclass(frozen=True)
class Field:
    name: str
    title: str
    values: list[str]
    keys: list[str]
    """The hotkeys that it would like. One that is taken or missing is replaced by a free one."""


def labelling_config(classes: Classes, form: Form) -> str:
    """The XML that Label Studio calls the labelling interface."""
    page = ElementTree.Element("View", style="display: flex; gap: 1em; align-items: flex-start")
    ElementTree.SubElement(page, "Style").text = _STYLE
    left, right = (ElementTree.SubElement(page, "View", style=f"flex: {share}; min-width: 0") for share in (3, 2))
    photo = ElementTree.SubElement(left, "View", className="photo")
    ElementTree.SubElement(photo, "Image", name="image", value="$image", zoom="true", maxWidth="100%")
    _add_guide(left, classes)
    left.set("className", "beside")
    right.set("className", "fields")
    fields = _test_fields(classes) if form == "test" else _training_fields(classes)
    hotkeys = _hotkeys(fields)
    for field in fields:
        ElementTree.SubElement(right, "Header", value=field.title, size="5")
        group = ElementTree.SubElement(
            right, "Choices", name=field.name, toName="image", choice="single", showInline="true"
        )
        for value in field.values:
            ElementTree.SubElement(group, "Choice", value=value, hotkey=hotkeys[field.name, value])
    ElementTree.indent(page)
    return ElementTree.tostring(page, encoding="unicode") + "\n"


def _training_fields(classes: Classes) -> list[Field]:
    return [
        Field("surface", "Surface type", list(classes.types), list(_TYPE_KEYS)),
        Field("smoothness", "Surface quality", classes.qualities, list(_QUALITY_KEYS)),
        Field("nostreet", "Cannot be labelled (overrides the above)", _CANNOT_LABEL, list("6789")),
        Field("roadtype", "Kind of way (optional)", _ROAD_TYPES, list("asdfgjk")),
        Field("rails", "Rails (optional)", _RAILS, list("zx")),
    ]


def _test_fields(classes: Classes) -> list[Field]:
    fields = [Field("focus", "What is in the frame? Then fill in its pair", [*FOCUS_SUFFIXES, NO_FOCUS], list("asdf"))]
    for (focus, suffix), (modifier, *rows) in zip(FOCUS_SUFFIXES.items(), _PAIR_KEYS, strict=True):
        way = focus.removesuffix(" in focus").capitalize()
        type_keys, quality_keys = ([modifier + key for key in keys] for keys in rows)
        fields.append(Field(f"surface{suffix}", f"{way}: type", [*classes.types, *NO_SURFACE], type_keys))
        fields.append(
            Field(f"smoothness{suffix}", f"{way}: quality", [*classes.qualities, NOT_RECOGNIZABLE], quality_keys)
        )
    return [*fields, Field("nostreet", "Cannot be labelled", [TEST_NO_STREET, "please revise"], list("zx"))]


def _hotkeys(fields: list[Field]) -> dict[tuple[str, str], str]:
    owners: dict[str, tuple[str, str]] = {}
    for field in fields:
        for value, key in zip(field.values, field.keys, strict=False):
            owners.setdefault(key, (field.name, value))
    hotkeys = {choice: key for key, choice in owners.items()}
    lacking = [(field.name, value) for field in fields for value in field.values if (field.name, value) not in hotkeys]
    free = [key for key in _KEYS if key not in owners]
    if len(lacking) > len(free):
        raise UserError(f"The classes need more than the limit of {len(_KEYS)} hotkeys. Declare fewer in the settings.")
    return hotkeys | dict(zip(lacking, free, strict=False))


def _add_guide(parent: ElementTree.Element, classes: Classes) -> None:
    def line(inside: ElementTree.Element, text: str) -> None:
        ElementTree.SubElement(inside, "Header", value=text, size="5", style="font-size: 15px; font-weight: normal")

    panels = ElementTree.SubElement(parent, "Collapse", accordion="true")
    rules = ElementTree.SubElement(ElementTree.SubElement(panels, "Panel", value="How to label"), "View")
    for rule in guide.RULES:
        line(rules, rule)
    for kind, grades in classes.types.items():
        described = classes.original_name(kind)
        title = f"{kind}: {guide.TYPES[described]}" if described in guide.TYPES else kind
        panel = ElementTree.SubElement(ElementTree.SubElement(panels, "Panel", value=title), "View")
        for grade in grades:
            look = guide.QUALITIES.get(described, {}).get(classes.original_name(grade))
            line(panel, f"{grade}: {look}" if look else grade)
