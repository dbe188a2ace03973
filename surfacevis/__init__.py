"""Build labelled datasets of road surface type and quality.

Each name here does what the command of that name does. They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "runner.workspace": ["Workspace"],
    "errors": ["SurfacevisError", "UserError", "TryLaterError"],
    "steps.init": ["init"],
    "steps.demo": ["demo"],
    "steps.doctor": ["doctor"],
    "steps.pipeline": ["run", "run_step"],
    "steps.preview": ["preview"],
    "steps.status": ["status", "versions"],
    "steps.export": ["read_table", "export"],
    "steps.importing": ["import_files"],
    "steps.release": ["release"],
    "steps.report": ["report"],
    "steps.map_roads": ["map_roads"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surfacevis' has no attribute '{name}'")
    return getattr(import_module(f"surfacevis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
