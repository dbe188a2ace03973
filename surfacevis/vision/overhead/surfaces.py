"""OSM `surface` values as the two levels that the model tells apart."""

PAVED = ("asphalt", "concrete", "paving_stones", "bricks", "sett")
UNPAVED = ("compacted", "gravel", "dirt", "ground")
MATERIALS = (*PAVED, *UNPAVED)

_ALIASES = {
    "chipseal": "asphalt",
    "concrete:plates": "concrete",
    "concrete:lanes": "concrete",
    "brick": "bricks",
    "cobblestone": "sett",
    "unhewn_cobblestone": "sett",
    "fine_gravel": "gravel",
    "pebblestone": "gravel",
    "earth": "dirt",
    "mud": "dirt",
}


def material_of(surface: str) -> str:
    """One of MATERIALS, or '' for a value that names none."""
    surface = surface.strip().lower()
    return surface if surface in MATERIALS else _ALIASES.get(surface, "")


def label_of(surface: str) -> str:
    """'paved', 'unpaved', or '' for a value that does not settle it."""
    surface = material_of(surface) or surface.strip().lower()
    if surface in (*PAVED, "paved"):
        return "paved"
    return "unpaved" if surface in (*UNPAVED, "unpaved", "sand", "grass") else ""
