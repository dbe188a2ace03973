"""The ground that a version works on: its area, less the test cities."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from surfacevis import geo
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.roads.table import road_tiles
from surfacevis.text import count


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


def refuse_roads_of_another_town(job: Job, roads: Path, photos: pd.DataFrame | None) -> None:
    """`photos` are all of the user's own, or None for a service."""
    tiles = road_tiles(roads)
    if photos is None or photos.empty or not tiles or photos["tile"].isin(tiles).any():
        return
    lon, lat = map(np.median, geo.lon_lat(*geo.tile_numbers(tiles)))
    raise UserError(
        f"The roads of {job.settings.osm or 'the database'} and your {count(len(photos), 'photo')} are in different "
        f"places. The roads are around latitude {lat:.2f}, longitude {lon:.2f}, and the photos around "
        f"{photos['lat'].median():.2f}, {photos['lon'].median():.2f}.\n"
        "Set `osm` in surfacevis.yaml to an extract that contains your town."
    )
