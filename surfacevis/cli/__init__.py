"""The command line: parse, call the library once, print.

Every click command in a module of this package is found by itself. Those modules import only click at the top, so
that `--help` stays quick.
"""

import pkgutil
from collections.abc import Iterator
from importlib import import_module

import click

from surfacevis.cli import process
from surfacevis.cli.options import directory_option

_LISTED_FIRST = ["setup", "pipeline", "pages", "label", "datasets", "labelstudio", "labels", "withdraw", "classifier"]


def _commands() -> Iterator[click.Command]:
    """The top-level commands. A module is imported only if the command asked for is in none before it."""
    for name in dict.fromkeys([*_LISTED_FIRST, *(module.name for module in pkgutil.iter_modules(__path__))]):
        members = [one for one in vars(import_module(f"{__name__}.{name}")).values() if isinstance(one, click.Command)]
        grouped = [inner for member in members for inner in _subcommands(member)]
        yield from (member for member in members if member not in grouped)


def _subcommands(command: click.Command) -> list[click.Command]:
    return list(command.commands.values()) if isinstance(command, click.Group) else []


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [str(command.name) for command in _commands()]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        command = next((command for command in _commands() if command.name == cmd_name), None)
        for listed in (command, *_subcommands(command)) if command else ():
            listed.short_help = listed.get_short_help_str(limit=200)  # so that a list wraps it, and does not cut it
            if not any("-C" in option.opts for option in listed.params):
                directory_option(listed)
        return command

    def invoke(self, ctx: click.Context) -> None:
        with process.as_command():
            super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@directory_option
@click.version_option(package_name="surfacevis", message="%(package)s %(version)s")
def main() -> None:
    """Map the surface of a town's streets, or build a labelled dataset of road surface type and quality.

    \b
    Examples:
      surfacevis demo                                # see it work on a generated town
      surfacevis init town.osm.pbf --photos rides    # start a town's map from your own photos or video
      surfacevis init bremen --dataset bremen        # start a dataset from Mapillary's photos
    """
