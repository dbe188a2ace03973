"""Paved or unpaved for every way that the imagery covers."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import geopandas
import pandas as pd

from surfacevis.errors import UserError
from surfacevis.tabular import SUFFIXES, write_table
from surfacevis.vision import rasters
from surfacevis.vision.batch import Outcome
from surfacevis.vision.overhead.chips import make_chip, split_bands
from surfacevis.vision.overhead.model import Classifier
from surfacevis.vision.overhead.mosaic import Mosaic

MAX_CHIPS_PER_WAY = 5


def predict(
    model: Path, source: Path, roads: Path, output: Path, *, bands: Sequence[int] | None = None, device: str = "auto"
) -> Outcome:
    """Write a table of `way_id`, `paved`, `paved_probability`, `material`, `hidden_share` and `chips`.

    A long way's answer is the mean over several chips along it. A map format also gets the ways' lines.
    """
    if output.suffix.lower() not in SUFFIXES or output.resolve() == roads.resolve():
        raise UserError(f"Cannot write the table to {output}. Give -o a new file that ends in {', '.join(SUFFIXES)}.")
    classifier, outcome, parts = Classifier.load(model, device), Outcome(output), []
    with rasters.gdal():
        mosaic = Mosaic(source, bands, outcome.skipped)
        ways = mosaic.ways(roads)
        cuts = mosaic.cuts(ways, MAX_CHIPS_PER_WAY)
        while batch := list(islice(cuts, 32)):
            chips = [make_chip("", *split_bands(cut.pixels), cut.mask) for cut in batch]
            parts.append(classifier.probabilities(chips).set_index(ways["way_id"].iloc[[cut.row for cut in batch]]))
    if not parts:
        raise UserError(f"No way of {roads} can be seen on {source}, for the reasons above.")
    by_way = pd.concat(parts).groupby("way_id")
    table = classifier.answers(by_way.mean()).assign(chips=by_way.size())
    if output.suffix.lower() in (".gpkg", ".geojson"):
        table = geopandas.GeoDataFrame(
            table, geometry=ways[["way_id", "geometry"]].dissolve("way_id").geometry.loc[table.index]
        )
    write_table(table.reset_index(), output)
    outcome.done = len(table)
    return outcome
