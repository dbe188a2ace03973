"""The tile requests of steps 0 and 1 on a generated Germany, beside the original's one for each tile of the box.

It has the real one's numbers of tiles, photos and tagged ways. How closely photos follow roads is not known, and
decides how many tiles V0.200 rejects, so the note also gives the count for other correlations.
"""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import shapely

from scripts.benchmarks.generated import DENSEST_TILE, job_of, make_workspace, scattered
from scripts.benchmarks.harness import Row
from surfacevis import geo
from surfacevis.datasets import leaks
from surfacevis.datasets.job import Job
from surfacevis.roads.table import COUNTS_FILE, TILES_FILE
from surfacevis.steps.step0_test_cities import work as step0_test_cities
from surfacevis.steps.step1_tiles import work as step1_tiles
from tests.stand_ins.mapillary import Mapillary, encode_tile

GERMANY = (5.86624, 47.27011, 15.04188, 54.983105)
BOX_TILES, ROAD_TILES = 235_478, 159_000
PHOTOS, TAGGED_WAYS = 170_000_000, 1_000_000
WAYS_A_TILE, WAYS_SPREAD, PHOTOS_SPREAD = 100, 1.0, 2.4  # assumed; the spreads are those of the logarithms
CORRELATION, OTHERS = 0.6, (0, 0.4, 0.5, 0.8)  # assumed too
ENOUGH = 500  # no version here tells a fuller tile from this one


class Country:
    def __init__(self, job: Job) -> None:
        rng, pairs = np.random.default_rng(1), np.array(job.settings.classes.pairs)
        box = sorted(geo.tiles_touching(shapely.box(*GERMANY)))
        self.tiles = rng.choice(box, ROAD_TILES, replace=False).tolist()
        self._built_up, self._chance = rng.normal(size=(2, ROAD_TILES))
        ways = np.ceil(WAYS_A_TILE * np.exp(WAYS_SPREAD * self._built_up - WAYS_SPREAD**2 / 2)).astype(int)
        mapped = ways * rng.lognormal(0, 1, ROAD_TILES)
        shares = np.geomspace(150, 1, len(pairs))
        tagged = rng.poisson(TAGGED_WAYS * np.outer(mapped / mapped.sum(), shares / shares.sum()))
        tile, kind = np.nonzero(tagged)
        counts = pd.DataFrame(pairs[kind], columns=["surface", "smoothness"])
        counts = counts.assign(tile=np.array(self.tiles)[tile], ways=tagged[tile, kind])
        others = pd.DataFrame({"tile": self.tiles, "ways": np.maximum(ways - tagged.sum(axis=1), 0)})
        self.tags = pd.concat([counts, others]).assign(highway="residential")

    def photos(self, correlation: float) -> pd.Series:
        """By tile, for a correlation between the logarithms of ways and photos."""
        sizes = np.exp(PHOTOS_SPREAD * (correlation * self._built_up + np.sqrt(1 - correlation**2) * self._chance))
        for _ in range(20):
            sizes *= PHOTOS / np.minimum(sizes, DENSEST_TILE).sum()
        return pd.Series(np.minimum(sizes, DENSEST_TILE).astype(int), self.tiles)


def ours(root: Path, version: str) -> int:
    """The tiles kept. Step 1 reads only the summaries of the roads, so the country has no more than those."""
    step0_test_cities.run(job_of(root, "test"))
    with patch.object(Job, "roads", root.parent):
        return step1_tiles.run(job_of(root, version)).kept


def _requests(root: Path, version: str, photos: pd.Series) -> int:
    """What steps 0 and 1 would ask for, without asking."""
    job = job_of(root, version)
    asked = set().union(*leaks.city_tiles(job.workspace).values())
    for ranking in step1_tiles.rank_tiles(job, root.parent, None)[0]:
        found = (photos.reindex(ranking.tiles, fill_value=0) >= job.version.tiles.min_images).cumsum()
        asked.update(ranking.tiles[: found.searchsorted(ranking.wanted) + 1])
    return len(asked)


def rows(folder: Path, scale: int) -> Iterator[Row]:
    if scale == 1:  # the versions' numbers of tiles are fixed, and made for a country
        return
    job = job_of(folder, "V0.5")
    country = Country(job)
    country.tags.to_parquet(folder / COUNTS_FILE)
    pd.DataFrame({"tile": country.tiles}).to_parquet(folder / TILES_FILE)
    photos = country.photos(CORRELATION)
    bodies = {count: encode_tile(scattered(country.tiles[0], count).to_pandas()) for count in (1, ENOUGH)}
    tiles = {tile: bodies[ENOUGH if count >= ENOUGH else 1] for tile, count in photos.items() if count}
    cities = [{"name": city.name, "area": list(city.area)} for city in job.settings.test_cities]
    for version in ("V0.5", "V0.200"):
        with Mapillary(tiles=tiles) as server:
            root = make_workspace(folder / version, area=list(GERMANY), test_cities=cities, imagery=server.settings())
            kept, requests = ours(root, version), len(server.asked("tile"))
        assert requests == _requests(root, version, photos)
        others = (f"{BOX_TILES / _requests(root, version, country.photos(other)):.1f}× at {other}" for other in OTHERS)
        note = (
            f"the original {BOX_TILES:,} requests, we {requests:,} for {kept:,} tiles and the test cities: "
            f"**{BOX_TILES / requests:.1f}×** at a correlation of {CORRELATION}; {', '.join(others)}"
        )
        yield Row(f"Steps 0–1 of {version}", f"{ROAD_TILES:,} tiles with roads", note=note)
