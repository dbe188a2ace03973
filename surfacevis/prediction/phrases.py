"""The words that an image-text model compares a photo with."""

from surfacevis.config.classes import Classes

# What the OSM wiki's `surface` values look like, with the kinds that each type takes in. Plain "concrete" would
# fit any grey ground, and most pavers are made of it, so its phrases name the joints.
_TYPES = {
    "asphalt": ["asphalt", "smooth grey tarmac", "old cracked and patched asphalt", "asphalt with road markings"],
    "concrete": ["large concrete slabs with joints", "concrete plates", "cast concrete panels with straight seams"],
    "paving_stones": [
        "paving stones",
        "interlocking concrete pavers",
        "brick block paving",
        "square paving tiles",
        "hexagonal pavers",
        "concrete block paving",
        "grey concrete paving blocks",
    ],
    "sett": ["cobblestones", "granite setts", "rough natural stone cobbles"],
    "unpaved": ["unpaved dirt", "gravel", "sand and earth", "mud and soil", "grass and dirt tracks", "compacted earth"],
}
_SENTENCES = [
    "a photo of a road surface of {}.",
    "a street made of {}.",
    "a path made of {}.",
    "a blurry dashcam photo of a road of {}.",
    "a low resolution photo of {}.",
    "{}",
]

NO_SURFACE = [
    "a road covered in snow.",
    "a black photo taken at night.",
    "a completely blurred photo, out of focus.",
    "a photo of the wall of a building.",
    "a photo of trees and sky.",
    "a photo of the inside of a room.",
    "a photo of the dashboard of a car.",
    "a close-up photo of a car.",
    "a photo of a person.",
    "a photo of water.",
    "an aerial photo of roofs.",
    "a screenshot.",
    "a photo of a document with text.",
]
"""What a photo may show in place of a surface that can be judged."""


def type_phrases(classes: Classes) -> dict[str, list[str]]:
    """Each look of each type, in several wordings.

    A built-in type has its looks, and any other its name. Each line of a description of the type, or of one of its
    grades, is one more.
    """
    built_in: dict[str, list[str]] = {}
    for kind, own in _TYPES.items():
        built_in.setdefault(classes.current_name(kind), []).extend(own)
    looks = {kind: built_in.get(kind, [kind.replace("_", " ")]) for kind in classes.types}
    for name, text in classes.descriptions.items():
        kind, _, grade = name.partition("/")
        lines = [line.strip(" .") for line in text.splitlines() if line.strip(" .")]
        looks[kind] += [f"{looks[kind][0]}, {line}" if grade else line for line in lines]
    return {kind: [sentence.format(look) for look in own for sentence in _SENTENCES] for kind, own in looks.items()}
