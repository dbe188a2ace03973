"""Colours that readers with any kind of colour blindness can tell apart. Markers' shapes and lines' widths help."""

from collections.abc import Iterable
from itertools import cycle

import numpy as np

DISTINCT = ["#1b2a7a", "#56b4e9", "#d55e00", "#007a5e", "#f0c020", "#441100", "#cc79a7"]
NO_ANSWER = "#b9b9b9"
_RAMP = np.array([[61, 116, 196], [116, 189, 240], [249, 216, 78], [232, 116, 16], [200, 0, 60]])


def distinct(names: Iterable[str]) -> dict[str, str]:
    return dict(zip(names, cycle(DISTINCT)))


def graded(names: list[str]) -> dict[str, str]:
    """From blue for the first and best, through yellow, to crimson."""
    steps = np.linspace(0, len(_RAMP) - 1, len(names))
    channels = np.column_stack([np.interp(steps, range(len(_RAMP)), channel) for channel in _RAMP.T])
    return {name: f"#{bytes(rgb).hex()}" for name, rgb in zip(names, channels.round().astype("u1"), strict=True)}
