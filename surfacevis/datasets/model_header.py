"""A model file's settings, read from its JSON header. That needs neither the `vision` extra nor NumPy."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

_MAX_BYTES = 100_000_000  # the safetensors format's own limit


def stored_settings(model: Path) -> dict[str, Any]:
    """Empty if the file is not a surfacevis model."""
    with suppress(OSError, ValueError, KeyError, TypeError), model.open("rb") as file:
        length = min(int.from_bytes(file.read(8), "little"), _MAX_BYTES)
        return dict(json.loads(json.loads(file.read(length))["__metadata__"]["surfacevis"])["settings"])
    return {}
