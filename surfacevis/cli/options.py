"""Options that mean the same in every command."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from surfacevis.errors import SurfacevisError

if TYPE_CHECKING:
    from surfacevis.runner.workspace import Workspace

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE_OR_FOLDER = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(path_type=Path)
_VERSION_HELP = "The dataset version, such as V0.5. Default: `version` in surfacevis.yaml."


def _known_versions(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from surfacevis.runner.workspace import Workspace

    with suppress(SurfacevisError):
        return [name for name in Workspace(ctx.meta["directory"]).versions.names() if name.startswith(typed)]
    return []


def _or_default_version(ctx: click.Context, _: click.Parameter, typed: str | None) -> str | None:
    if typed or ctx.resilient_parsing:
        return typed
    from surfacevis.pipeline.setup import version_or_default
    from surfacevis.runner.workspace import Workspace

    return version_or_default(Workspace(ctx.meta["directory"]), typed)


def version_as(help: str = _VERSION_HELP, *, required: bool = False) -> Callable[[Any], Any]:
    """A `required` one may be left out if surfacevis.yaml names a version."""
    callback = _or_default_version if required else None
    return click.option("--version", metavar="V", help=help, callback=callback, shell_complete=_known_versions)


version_option = version_as(required=True)
chunk_option = click.option("--chunk", metavar="C", help="Only this chunk, such as c0.")
device_option = click.option("--device", metavar="NAME", help="cpu, cuda, cuda:N or mps. Default: the fastest.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")


def _remember_directory(ctx: click.Context, _: click.Parameter, directory: Path | None) -> None:
    ctx.meta["directory"] = directory or ctx.meta.get("directory", Path())


directory_option = click.option(
    "-C",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    callback=_remember_directory,
    expose_value=False,
    is_eager=True,
    help="The workspace. Default: the current folder.",
)


def directory() -> Path:
    """The folder given with -C, or the current one."""
    return click.get_current_context().meta["directory"]


def workspace() -> "Workspace":
    from surfacevis.runner.workspace import Workspace

    return Workspace(directory())
