"""The class guide that annotators read beside the photo. A class that is not listed here shows its name alone."""

RULES = [
    "Label only the ground inside the yellow frame. If it holds several surfaces, take the one the camera travels on.",
    "When you hesitate between two qualities, take the worse one.",
    "Ticked boxes are only a guess, and are often wrong. Trust the photo.",
]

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
