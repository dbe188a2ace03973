"""The photos step: list the photos of every tile with a road, including test cities and held-out tiles."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd
import shapely

from surfacevis import geo
from surfacevis.datasets import places, tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.snapshots import Snapshots
from surfacevis.errors import UserError
from surfacevis.imagery.sources import open_source
from surfacevis.roads.table import read_roads, road_tiles
from surfacevis.runner.stage import Outcome
from surfacevis.steps.imported_table import work as imported_table
from surfacevis.steps.step2_metadata import work as step2_metadata
from surfacevis.survey.request import Request
from surfacevis.text import count, some_of

if TYPE_CHECKING:
    import geopandas

MAX_TILES = 4000  # about 10,000 km² in central Europe, and a day's tile requests


def run(job: Job, request: Request) -> Outcome:
    assert job.roads
    tiles = road_tiles(job.roads)
    for area in request.areas:
        tiles = geo.only_touching(geo.read_area(job.workspace, area), tiles)
    if not tiles:
        raise UserError("The area has no roads. Check that it lies inside the `osm` extract.")
    if len(tiles) > MAX_TILES:
        raise UserError(f"The area has {len(tiles):,} tiles, and the limit is {MAX_TILES:,}. Map a part with --area.")
    if request.source.ledger.table("images"):
        return imported_table.run(job, request.source.ledger, "images")
    own = open_source(job.workspace).all_photos()
    places.refuse_roads_of_another_town(job, job.roads, own)
    outside = [] if own is None else own.loc[~own["tile"].isin(tiles), "source_file"].tolist()
    if (listing := Snapshots(job).store.listing()) is not None:
        tiles &= listing
    tables.write(job, "tiles", pd.DataFrame({"tile": sorted(tiles)}, dtype="str"))
    outcome = step2_metadata.run(job)
    notes = [f"From {count(len(tiles), 'tile')}.", *outcome.notes]
    if outside:
        notes.append(f"Outside the area, or far from every road of the extract: {some_of(sorted(set(outside)))}.")
    return replace(outcome, dropped={**outcome.dropped, "outside the area": len(outside)}, notes=notes)


def area_roads(job: Job, request: Request) -> "geopandas.GeoDataFrame":
    """The whole ways that touch the area."""
    assert job.roads
    areas = [geo.read_area(job.workspace, area) for area in request.areas]
    roads = read_roads(
        job.roads, ["way_id", "name", "highway", "surface", "smoothness"], areas[-1].bounds if areas else None
    )
    for area in areas:
        roads = roads[shapely.intersects(area, roads["geometry"].to_numpy())]
    if roads.empty:
        raise UserError("The area has no roads. Give a larger area.")
    return roads.reset_index(drop=True)
