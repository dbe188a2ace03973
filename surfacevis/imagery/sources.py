"""Opening and checking the photo source that `imagery.source` names."""

from importlib import import_module

from surfacevis.errors import TryLaterError
from surfacevis.imagery.source import FaultError, ImageSource
from surfacevis.runner.workspace import Workspace


def open_source(workspace: Workspace) -> ImageSource:
    return import_module(f"surfacevis.imagery.{workspace.settings.imagery.source}").Source(workspace)


def check(workspace: Workspace) -> str:
    """Say that the source works, or raise what a run would. It costs no tile request."""
    source = open_source(workspace)
    try:
        return source.check()
    except FaultError as fault:
        raise outage(source, fault) from None


def outage(source: ImageSource, fault: Exception | str) -> TryLaterError:
    return TryLaterError(f"{source.title} keeps failing ({fault}). Finished work is kept; try again later.")
