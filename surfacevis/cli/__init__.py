"""The command line: parse, call the library once, print."""

from importlib import import_module
from pathlib import Path

import click

from surfacevis.cli import process
from surfacevis.cli.options import remember_directory

# Command modules import only click at the top, so that `--help` stays quick.
_MODULES = {
    "demo": "setup",
    "init": "setup",
    "doctor": "setup",
    "run": "pipeline",
    "run-step": "pipeline",
    "status": "pipeline",
    "versions": "pipeline",
    "export": "pipeline",
    "import": "datasets",
    "release": "datasets",
    "labelstudio": "labelstudio",
    "labels": "labels",
    "classifier": "classifier",
    "find": "find",
    "report": "pages",
    "map-roads": "pages",
    "potholes": "potholes",
    "overhead": "overhead",
    "roofs": "roofs",
    "skeleton": "skeleton",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"surfacevis.cli.{_MODULES[cmd_name]}")).values()
        command = next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)
        for listed in (command, *getattr(command, "commands", {}).values()):
            listed.short_help = listed.get_short_help_str(limit=200)  # so that a list wraps it, and does not cut it
        return command

    def invoke(self, ctx: click.Context) -> None:
        with process.as_command():
            super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "-C",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    callback=remember_directory,
    expose_value=False,
    help="The workspace. Default: the current folder.",
)
@click.version_option(package_name="surfacevis", message="%(package)s %(version)s")
def main() -> None:
    """Build labelled datasets of road surface type and quality.

    \b
    Example:
      surfacevis demo
    """
