"""demo, init and doctor."""

import sys
from pathlib import Path

import click

from surfacevis.cli.options import FOLDER, directory, workspace


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default="demo", metavar="[DIR]")
def demo(folder: Path) -> None:
    """Build a dataset and a road survey of a small generated town.

    It takes under a minute, and needs no token, network or database. The photos and predictions are generated, and the
    annotators are scripts. It writes about 100 MB into DIR (default: demo), and leaves some photos for you to label.

    \b
    Example:
      surfacevis demo
    """
    from surfacevis.commands import demo as library

    library.demo(directory() / folder, report=click.echo)


@click.command()
@click.argument("roads", required=False)
@click.option("--photos", type=FOLDER, metavar="DIR", help="Use this folder of your own photos or video.")
@click.option("--source", metavar="NAME", default="mapillary", help="The photo service, such as panoramax.")
@click.option(
    "--dataset",
    metavar="NAME",
    help="Also write the recipes for a dataset of your own, with a filter, a search for rare classes and reviews.",
)
def init(roads: str | None, photos: Path | None, source: str, dataset: str | None) -> None:
    """Make a workspace: the folder that holds a project's settings, photos and labels.

    ROADS is an OpenStreetMap extract on disk, or a Geofabrik region or URL to download. It writes surfacevis.yaml,
    recipes in configs/ and a .gitignore, and tells you the next commands.

    \b
    Examples:
      surfacevis init town.osm.pbf --photos rides
      surfacevis init bremen --dataset bremen
    """
    from surfacevis.commands import init as library

    click.echo(library.init(directory(), roads, photos=photos, source=source, dataset=dataset))


@click.command()
def doctor() -> None:
    """Check the set-up, and say how to mend each problem.

    It checks the settings, recipes, extract, database, token or photo folder, disk, Label Studio and device.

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
