"""report and map-roads."""

from pathlib import Path

import click

from surfacevis.cli.options import FILE, OUTPUT, version_option, workspace
from surfacevis.cli.pipeline import printer, quiet_option


@click.command()
@version_option
@click.option("-o", "--output", type=OUTPUT, help="The page. Default: data/versions/V/report.html.")
def report(version: str, output: Path | None) -> None:
    """Write one HTML page on a version.

    It opens with no network, and can be mailed.

    \b
    Example:
      surfacevis report --version V0.5 -o report.html
    """
    from surfacevis.commands import report as library

    click.echo(library.report(workspace(), version, output))


@click.command("map-roads")
@version_option
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="A .gpkg, .geojson, .parquet or .csv file. Default: data/versions/V/road-map/roads.gpkg.",
)
@click.option("--area", metavar="AREA", help="WEST,SOUTH,EAST,NORTH or a polygon file. Default: the version's area.")
@click.option(
    "--model", type=FILE, help="A street-photo model. Default: the version's own, or its imported predictions."
)
@click.option("--potholes", type=FILE, help="A pothole model, or the table that `potholes predict` wrote.")
@click.option("--overhead", type=FILE, help="The table that `overhead predict` wrote, for ways without photos.")
@click.option("--refresh", is_flag=True, help="Give up the map's snapshots of roads and imagery.")
@quiet_option
def map_roads(
    version: str,
    output: Path | None,
    area: str | None,
    model: Path | None,
    potholes: Path | None,
    overhead: Path | None,
    refresh: bool,
    quiet: bool,
) -> None:
    """Give each OSM way a surface type and quality.

    It looks at a few photos of each. It writes the ways, those whose OSM tags need a check, a QGIS style and a map
    page. Nothing is uploaded to OSM. It resumes, and exits as `run` does.

    \b
    Example:
      surfacevis map-roads --version city -o roads.gpkg
    """
    from surfacevis.commands import map_roads as library

    say = printer(quiet)
    evidence = {"model": model, "potholes": potholes, "overhead": overhead}
    say(library.map_roads(workspace(), version, output, area=area, refresh=refresh, report=say, **evidence))
