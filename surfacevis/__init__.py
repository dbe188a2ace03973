"""Build labelled datasets of road surface type and quality.

Each function here does what a command does. They load on first use, so that the command line starts quickly.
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
    "steps.labelling": ["push", "pull", "close", "photo_history", "agreement_of", "restore"],
    "steps.release": ["release"],
    "steps.report": ["report"],
    "steps.map_roads": ["map_roads"],
}
_HOMES = {name: (module, name) for module, names in _NAMES.items() for name in names} | {
    "train_classifier": ("steps.classifier", "train"),
    "predict": ("steps.classifier", "predict"),
    "evaluate_classifier": ("steps.classifier", "evaluate"),
    "find_similar": ("steps.find", "similar"),
    "find_vlm": ("steps.find", "vlm"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surfacevis' has no attribute '{name}'")
    module, member = _HOMES[name]
    return getattr(import_module(f"surfacevis.{module}"), member)


def __dir__() -> list[str]:
    return __all__
