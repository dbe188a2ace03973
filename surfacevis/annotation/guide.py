"""The class guide that annotators read beside the photo: the workspace's own descriptions, or else those below."""

from pathlib import Path
from typing import NamedTuple

from surfacevis.runner.workspace import Workspace

EXAMPLES_A_CLASS = 2
Examples = dict[str, dict[str, str]]
"""By `type/quality` and photo: its path."""

RULES = [
    "Label only the ground inside the yellow frame. If it holds several surfaces, take the one the camera travels on.",
    "When you hesitate between two qualities, take the worse one.",
    "A suggestion is only a guess, and is often wrong. Trust the photo.",
]
DECOY_RULE = "A few suggestions are wrong on purpose, on photos whose label is known. Your lab sees who accepts them."

TYPES = {
    "asphalt": "dark, bound with bitumen, without joints",
    "concrete": "pale, poured in place or laid as large slabs",
    "paving_stones": "flat blocks of one shape, set close together",
    "sett": "natural stones or cobbles, with uneven tops and open joints",
    "unpaved": "gravel, earth, sand or grass, loose or rolled",
}

_SEALED = {
    "excellent": "looks newly laid; fine for a skateboard",
    "good": "hairline or sealed cracks, shallow dips; fine for a racing bike",
    "intermediate": "patches, cracks wider than a finger, slight ruts; fine for a city bike or a wheelchair",
    "bad": "broken up, with potholes that slow cars; needs a trekking bike",
}

QUALITIES = {
    "asphalt": _SEALED,
    "concrete": _SEALED,
    "paving_stones": {
        "excellent": "level and unworn, with thin, regular joints",
        "good": "slightly worn, or with clear but regular joints; fine for a racing bike",
        "intermediate": "some stones are tilted, cracked or missing; fine for a city bike",
        "bad": "high steps or many deep holes; hard going on a city bike",
    },
    "sett": {
        "good": "tops cut flat, joints thin or filled; fine for a racing bike",
        "intermediate": "domed tops or open joints; bikes and cars slow down",
        "bad": "rough or broken stones with wide gaps; cars crawl",
    },
    "unpaved": {
        "intermediate": "hard and even; fine for a city bike",
        "bad": "loose or bumpy, or a narrow trail; needs a trekking bike",
        "very_bad": "deep ruts and holes, or a rough trail; needs a car with high clearance",
    },
}


class Example(NamedTuple):
    image_id: str
    path: Path


class GradeGuide(NamedTuple):
    name: str
    description: str
    examples: list[Example]


class TypeGuide(NamedTuple):
    name: str
    description: str
    grades: list[GradeGuide]


class Guide(NamedTuple):
    rules: list[str]
    types: list[TypeGuide]

    @property
    def examples(self) -> list[Example]:
        return [example for kind in self.types for grade in kind.grades for example in grade.examples]


def class_guide(workspace: Workspace, examples: Examples, *, has_decoys: bool = False) -> Guide:
    classes = workspace.settings.classes
    shown = {classes.current_name(name): photos for name, photos in examples.items()}

    def grade_guide(kind: str, grade: str) -> GradeGuide:
        built_in = QUALITIES.get(classes.original_name(kind), {}).get(classes.original_name(grade), "")
        photos = [Example(photo, workspace.path(path)) for photo, path in shown.get(f"{kind}/{grade}", {}).items()]
        return GradeGuide(grade, classes.descriptions.get(f"{kind}/{grade}", built_in), photos)

    types = [
        TypeGuide(
            kind,
            classes.descriptions.get(kind, TYPES.get(classes.original_name(kind), "")),
            [grade_guide(kind, grade) for grade in classes.qualities if grade in grades],
        )
        for kind, grades in classes.types.items()
    ]
    return Guide([*RULES, DECOY_RULE] if has_decoys else RULES, types)
