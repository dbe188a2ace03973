"""report and map-roads."""

from pathlib import Path
from typing import Any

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
    help="A .gpkg, .xlsx, .shp, .geojson, .parquet or .csv file. Default: data/versions/V/road-map/roads.gpkg.",
)
@click.option("--area", metavar="AREA", help="WEST,SOUTH,EAST,NORTH or a polygon file. Default: the version's area.")
@click.option(
    "--model", type=FILE, help="A street-photo model. Default: the version's own, or its imported predictions."
)
@click.option("--potholes", type=FILE, help="A pothole model, or the table that `potholes predict` wrote.")
@click.option("--overhead", type=FILE, help="The table that `overhead predict` wrote, for ways without photos.")
@click.option("--segment", type=float, default=50, metavar="METRES", help="The longest segment. Default: 50.")
@click.option(
    "--travel",
    type=click.Choice(["auto", "car", "bike", "foot"], case_sensitive=False),
    help="How the photos were taken. Default: matching.travel, whose default, auto, goes by each ride's speed.",
)
@click.option("--compare", metavar="DATE", help="Also give each segment's state before this day, and what changed.")
@click.option("--districts", type=FILE, help="A file of polygons, for kilometres by district.")
@click.option("--district-layer", metavar="LAYER", help="Its layer, if it is a GeoPackage with several of polygons.")
@click.option("--district-name", metavar="COLUMN", help="Its column of names, if that is not plain.")
@click.option("--streets", type=FILE, help="The town's street register, as lines. Segments get its ids and names.")
@click.option("--street-layer", metavar="LAYER", help="Its layer, if it is a GeoPackage with several of lines.")
@click.option("--street-id", metavar="COLUMN", help="Its column of ids, if that is not plain.")
@click.option("--street-name", metavar="COLUMN", help="Its column of names, if that is not plain.")
@click.option("--crs", metavar="CODE", help="The layers' coordinate system, such as EPSG:25832. Default: WGS 84.")
@click.option("--share", is_flag=True, help="Also write one page to hand on, with blurred photos of the worst streets.")
@click.option("--refresh", is_flag=True, help="Give up the map's snapshots of roads and imagery.")
@quiet_option
def map_roads(version: str | None, quiet: bool, **options: Any) -> None:
    """Survey the surface type and quality of an area's roads.

    It matches each ride to its route, and gives every stretch of road an answer from its newest photos. It writes map
    layers, the worst streets, the ways whose OSM tags need a check, and a page. Nothing is uploaded to OSM. It resumes,
    and exits as `run` does.

    \b
    Example:
      surfacevis map-roads --version city -o roads.gpkg
    """
    from surfacevis.commands import map_roads as library

    say = printer(quiet)
    made = library.map_roads(workspace(), version, report=say, **options)
    poor = f"{made.poor_km:,.1f} km are poor" if made.has_grades else "none has a grade yet: that takes labels"
    say(f"{made.surveyed_km:,.1f} of {made.length_km:,.1f} km are surveyed, and {poor}.")
    if made.has_grades and made.ungraded_km:
        say(f"{made.ungraded_km:,.2f} km of the surveyed roads have no grade yet, and may be poor too.")
    if made.learnt_from:
        say(f"The model learnt from {made.learnt_from}.{' To label: surfacevis label' if made.ungraded_km else ''}")
    unchanged = "" if made.ran else " (up to date)"
    say(f"{made.answered:,} ways have an answer, and {made.to_check:,} need a check in OSM{unchanged}.")
    say(f"Layers: {made.path}\nPage: {made.page}")
    if made.shared_page:
        say(f"Page to share: {made.shared_page}")
