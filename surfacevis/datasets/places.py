"""The ground that a version works on: its area, less the test cities."""

from pathlib import Path

import shapely

from surfacevis import geo
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.roads.table import road_tiles


def areas(job: Job) -> list[shapely.Geometry]:
    """The workspace's area and the version's, where they are set."""
    return [geo.read_area(job.workspace, area) for area in (job.settings.area, job.version.tiles.area) if area]


def area_tiles(job: Job, roads: Path | None, listing: set[str] | None = None) -> set[str]:
    """The tiles worth asking for. Where photos must match a road, a tile without one is not."""
    tiles = road_tiles(roads) if roads and (job.version.matching or not areas(job)) else listing
    for area in areas(job):
        tiles = geo.tiles_touching(area) if tiles is None else geo.only_touching(area, tiles)
    if tiles is None:
        raise UserError("There is no area to work on. Set `osm` or `area` in surfacevis.yaml.")
    return tiles
