"""Build labelled datasets of road surface type and quality.

Each name here does what the command of that name does. They load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Workspace": "runner.workspace",
    "SurfacevisError": "errors",
    "UserError": "errors",
    "TryLaterError": "errors",
    "init": "steps.init",
    "demo": "steps.demo",
    "doctor": "steps.doctor",
    "run": "steps.pipeline",
    "run_step": "steps.pipeline",
    "preview": "steps.preview",
    "status": "steps.status",
    "versions": "steps.status",
    "read_table": "steps.export",
    "export": "steps.export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surfacevis' has no attribute '{name}'")
    return getattr(import_module(f"surfacevis.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
