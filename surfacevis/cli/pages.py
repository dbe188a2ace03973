"""`surfacevis report` and `surfacevis map-roads`."""

from pathlib import Path
from typing import Any

import click

from surfacevis.cli.options import FILE, OUTPUT, version_option, workspace
from surfacevis.cli.pipeline import printer, quiet_option
from surfacevis.text import count, kilometres


@click.command()
@version_option
@click.option("-o", "--output", type=OUTPUT, help="The HTML file. Default: data/versions/V/report.html.")
def report(version: str, output: Path | None) -> None:
    """Write an HTML report on a dataset.

    The report shows each class's photos, why classes are short, a map, a gallery and what to do next. It is a single
    file that opens without an internet connection.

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
    help="A .gpkg, .xlsx, .shp, .geojson, .parquet or .csv file. Default: data/versions/V/road-map/roads.gpkg.",
)
@click.option("--area", metavar="AREA", help="WEST,SOUTH,EAST,NORTH or a polygon file. Default: the version's area.")
@click.option(
    "--model",
    type=FILE,
    help="A classifier. Default: the version's model, its imported predictions, or a model built automatically.",
)
@click.option("--potholes", type=FILE, help="A pothole model, or the table that `potholes predict` wrote.")
@click.option("--overhead", type=FILE, help="The table that `overhead predict` wrote, for ways without photos.")
@click.option("--segment", type=float, default=50, metavar="METRES", help="Maximum segment length. Default: 50.")
@click.option(
    "--travel",
    type=click.Choice(["auto", "car", "bike", "foot"], case_sensitive=False),
    help="How you travelled. Default: the setting matching.travel, or else estimated from each ride's speed.",
)
@click.option("--compare", metavar="DATE", help="Compare with the last survey before this date, such as 2025-01-01.")
@click.option("--districts", type=FILE, help="A file of district polygons. Adds kilometres for each district.")
@click.option("--district-layer", metavar="LAYER", help="The districts' layer, if the file has several.")
@click.option("--district-name", metavar="COLUMN", help="The column of district names, if it is not detected.")
@click.option("--streets", type=FILE, help="Your street register, as lines. Adds its ids and names to the segments.")
@click.option("--street-layer", metavar="LAYER", help="The street register's layer, if the file has several.")
@click.option("--street-id", metavar="COLUMN", help="The column of street ids, if it is not detected.")
@click.option("--street-name", metavar="COLUMN", help="The column of street names, if it is not detected.")
@click.option("--crs", metavar="CODE", help="The layers' coordinate system, such as EPSG:25832. Default: WGS 84.")
@click.option("--share", is_flag=True, help="Also write one HTML file to send to others, with blurred photos.")
@click.option(
    "--refresh", is_flag=True, help="Read the roads and the list of photos again, instead of using stored copies."
)
@quiet_option
def map_roads(version: str | None, quiet: bool, **options: Any) -> None:
    """Map the surface type and quality of an area's roads.

    Each road segment gets a type and a grade from its newest photos. The output is a web page and map layers, which
    include the worst streets and the ways whose OSM tags may be wrong. Nothing is uploaded to OSM. If you stop the
    command, it continues where it stopped.

    \b
    Example:
      surfacevis map-roads --version city -o roads.gpkg
    """
    from surfacevis.commands import map_roads as library

    say = printer(quiet)
    made = library.map_roads(workspace(), version, report=say, **options)
    poor = (
        f"{kilometres(made.poor_km)} km are poor" if made.has_grades else "Grades need labels, so no road has one yet"
    )
    say(f"{kilometres(made.surveyed_km)} of {made.length_km:,.1f} km are surveyed. {poor}.")
    if made.has_grades and made.ungraded_km:
        say(f"{kilometres(made.ungraded_km)} km of the surveyed roads have no grade yet, and may be poor too.")
    if made.learnt_from:
        say(f"The model learnt from {made.learnt_from}.{' To label: surfacevis label' if made.ungraded_km else ''}")
    unchanged = "" if made.ran else " (up to date)"
    say(f"Mapped {count(made.answered, 'OSM way')}, {made.to_check:,} with missing or doubtful tags{unchanged}.")
    say(f"Layers: {made.path}\nPage: {made.page}")
    if made.shared_page:
        say(f"Page to share: {made.shared_page}")
