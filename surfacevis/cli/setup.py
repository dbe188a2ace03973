"""demo, init and doctor."""

import sys
from pathlib import Path

import click

from surfacevis.cli.options import FOLDER, directory, workspace


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="demo", metavar="[DIR]")
def demo(folder: Path) -> None:
    """Run the real pipeline on a small generated town.

    It needs no token, network or database. Its annotations are scripted.

    \b
    Example:
      surfacevis demo
    """
    from surfacevis.commands import demo as library

    library.demo(directory() / folder, report=click.echo)


@click.command()
@click.argument("roads", required=False)
@click.option("--photos", type=FOLDER, metavar="DIR", help="Use this folder of your own geotagged photos.")
@click.option("--source", metavar="NAME", default="mapillary", help="The photo service, such as panoramax.")
def init(roads: str | None, photos: Path | None, source: str) -> None:
    """Make a workspace.

    It writes a commented surfacevis.yaml and a .gitignore. ROADS is an OpenStreetMap extract on disk, or a Geofabrik
    region or URL to download.

    \b
    Example:
      surfacevis init bremen
    """
    from surfacevis.commands import init as library

    click.echo(library.init(directory(), roads, photos=photos, source=source))


@click.command()
def doctor() -> None:
    """Check what a run relies on.

    That is the settings, token, database, extract, disk, Label Studio and device. It says how to mend each.

    \b
    Example:
      surfacevis doctor
    """
    from surfacevis.commands import doctor as library

    checks = library.doctor(workspace())
    for check in checks:
        start = f"{'PROBLEM' if check.exit_code else 'ok':8}{check.name:14}"
        click.echo(start + check.finding.replace("\n", "\n" + " " * len(start)))
    sys.exit(min((check.exit_code for check in checks if check.exit_code), default=0))
