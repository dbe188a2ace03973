"""Build labelled datasets of road surface type and quality.

Each function here does what a command does. They load on first use, so that the command line starts quickly.
"""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

# `commands/NAME.py` gives the call NAME without being listed. These are the calls that are named otherwise.
_NAMES = {
    "runner.workspace": ["Workspace"],
    "errors": ["SurfacevisError", "UserError", "TryLaterError"],
    "pipeline.running": ["run", "run_step"],
    "pipeline.preview": ["preview"],
    "pipeline.status": ["status", "versions"],
    "commands.export": ["read_table"],
    "commands.importing": ["import_files"],
    "commands.labelling": ["push", "pull", "close", "photo_history", "agreement_of", "retract", "recheck", "restore"],
}
_HOMES = {name: (module, name) for module, names in _NAMES.items() for name in names} | {
    "train_classifier": ("commands.classifier", "train"),
    "predict": ("commands.classifier", "predict"),
    "evaluate_classifier": ("commands.classifier", "evaluate"),
    "find_similar": ("commands.find", "similar"),
    "find_vlm": ("commands.find", "vlm"),
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    module, member = _HOMES.get(name, (f"commands.{name}", name))
    if name in _HOMES or name in _command_modules():
        members = vars(import_module(f"surfacevis.{module}"))
        if member in members:
            return members[member]
    raise AttributeError(f"module 'surfacevis' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [
        *_HOMES,
        *(name for name in _command_modules() if name in vars(import_module(f"surfacevis.commands.{name}"))),
    ]


def _command_modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).with_name("commands"))])]
