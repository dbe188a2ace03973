"""Ranking tiles from OSM data alone, so that only as many tiles as needed are requested."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from surfacevis import geo
from surfacevis.config.classes import Classes
from surfacevis.config.version import Version
from surfacevis.sampling.hashing import random_fractions, random_order


@dataclass
class Ranking:
    name: str
    """`all`, `random`, or a class."""
    tiles: list[str]
    """Best first."""
    wanted: int


def wanted_classes(version: Version, classes: Classes) -> list[str]:
    typed = version.selection.classes
    return [name for name in classes.names if not typed or any(name in classes.expand(word) for word in typed)]


def rank(candidates: Collection[str], tags: pd.DataFrame, version: Version, classes: Classes) -> list[Ranking]:
    """`tags` counts `ways` by `tile`, `highway`, and raw `surface` and `smoothness`."""
    rules = version.tiles
    tags = tags[tags["tile"].isin(candidates) & ~tags["highway"].isin(version.photos.exclude_highways)]
    tagged = tags.dropna(subset=["surface", "smoothness"])
    tiles = pd.Index(sorted(candidates), dtype="str")
    tiles = tiles[_ways_by_tile(tagged).reindex(tiles, fill_value=0) >= rules.min_tagged_roads]
    if rules.strategy == "all":
        return [Ranking("all", list(tiles), len(tiles))]
    if rules.strategy == "random":
        weights = (_ways_by_tile(tags).reindex(tiles, fill_value=0).to_numpy(float) + 1) ** rules.favour_roads
        # Sorting exponential draws by their rate samples without replacement, in proportion to the weights.
        order = np.argsort(-np.log(random_fractions(tiles, version.seed, "tiles")) / weights, kind="stable")
        return [Ranking("random", list(tiles[order]), rules.count)]

    tagged = tagged[tagged["tile"].isin(tiles)]
    surface = tagged["surface"].map({tag: classes.clean_surface(tag) for tag in tagged["surface"].unique()})
    smoothness = tagged["smoothness"].map({tag: classes.clean_smoothness(tag) for tag in tagged["smoothness"].unique()})
    class_of = surface.astype("str") + "/" + smoothness.astype("str")
    rankings = []
    for name in wanted_classes(version, classes):
        ways = _ways_by_tile(tagged[class_of == name])
        rich = ways.index[ways >= ways.quantile(rules.quantile)]
        order = random_order(rich, version.seed, classes.original_name(name))
        rankings.append(Ranking(name, list(rich[order]), rules.count))
    return rankings


def _ways_by_tile(tags: pd.DataFrame) -> pd.Series:
    return tags.groupby("tile", observed=True)["ways"].sum()


def hold_out(images: dict[str, int], share: float) -> list[str]:
    """The tiles at one edge of the area whose share of the photos is closest to `share`. Never all tiles.

    One block keeps the border short. That matters, because sequences that cross it cannot be used for training.
    """
    tiles = np.array(sorted(tile for tile, count in images.items() if count))
    if share == 0 or len(tiles) < 2:
        return []
    x, y = geo.tile_numbers(tiles)
    counts = np.array([images[tile] for tile in tiles])
    blocks = []
    for order in map(np.lexsort, [(y, x), (y, -x), (x, y), (x, -y)]):
        misses = np.abs(np.cumsum(counts[order])[:-1] / counts.sum() - share)
        blocks.append((misses.min(), sorted(tiles[order[: misses.argmin() + 1]].tolist())))
    return min(blocks)[1]


def tile_table(tiles: list[str], images: list[int], reasons: list[str]) -> pd.DataFrame:
    x, y = geo.tile_numbers(tiles)
    lon, lat = geo.lon_lat(x + 0.5, y + 0.5)
    return pd.DataFrame({"tile": tiles, "images": images, "reason": reasons, "lon": lon, "lat": lat})
