"""Build labelled datasets of road surface type and quality.

Each function here does what a command does. They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "runner.workspace": ["Workspace"],
    "errors": ["SurfacevisError", "UserError", "TryLaterError"],
    "commands.init": ["init"],
    "commands.demo": ["demo"],
    "commands.doctor": ["doctor"],
    "pipeline.running": ["run", "run_step"],
    "pipeline.preview": ["preview"],
    "pipeline.status": ["status", "versions"],
    "commands.export": ["read_table", "export"],
    "commands.importing": ["import_files"],
    "commands.labelling": ["push", "pull", "close", "photo_history", "agreement_of", "retract", "restore"],
    "commands.release": ["release"],
    "commands.report": ["report"],
    "commands.map_roads": ["map_roads"],
}
_HOMES = {name: (module, name) for module, names in _NAMES.items() for name in names} | {
    "train_classifier": ("commands.classifier", "train"),
    "predict": ("commands.classifier", "predict"),
    "evaluate_classifier": ("commands.classifier", "evaluate"),
    "find_similar": ("commands.find", "similar"),
    "find_vlm": ("commands.find", "vlm"),
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surfacevis' has no attribute '{name}'")
    module, member = _HOMES[name]
    return getattr(import_module(f"surfacevis.{module}"), member)


def __dir__() -> list[str]:
    return __all__
