"""A folder of chips, labelled from the ways' own surface tags."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from surfacevis.errors import UserError
from surfacevis.geo import tiles_of
from surfacevis.progress import log
from surfacevis.tabular import write_table
from surfacevis.vision import rasters
from surfacevis.vision.batch import Outcome
from surfacevis.vision.overhead.chips import write_chip
from surfacevis.vision.overhead.mosaic import Mosaic
from surfacevis.vision.overhead.surfaces import label_of, material_of


def cut_chips(
    source: Path,
    roads: Path,
    output: Path,
    *,
    per_surface: int = 5000,
    seed: int = 0,
    bands: Sequence[int] | None = None,
) -> Outcome:
    """One chip on the middle of each tagged way. Its region is its zoom-14 tile, about 2 km wide."""
    if (output / "labels.csv").exists():
        raise UserError(f"{output} already has a labels.csv, which may have been edited. Give -o another folder.")
    outcome = Outcome(output)
    rows: list[dict[str, object]] = []
    with rasters.gdal():
        mosaic = Mosaic(source, bands, outcome.skipped)
        ways = mosaic.ways(roads)
        ways = ways.assign(label=ways["surface"].map(label_of), surface=ways["surface"].map(material_of))
        tagged = ways[ways["label"] != ""]
        drawn = tagged.sample(frac=1, random_state=seed).groupby(["label", "surface"]).head(per_surface)
        log.info(
            "Of %d ways, %d have a usable surface tag, and %d of those are picked.", *map(len, (ways, tagged, drawn))
        )
        ways = tagged[tagged.index.isin(drawn.index)]
        for cut in mosaic.cuts(ways, max_per_way=1):
            name = f"{len(rows):06d}"
            write_chip(output, name, cut.pixels, cut.mask)
            way = ways.iloc[cut.row][["label", "surface", "way_id"]]
            rows.append({"id": name, **way, "lon": cut.lon, "lat": cut.lat})
    if len(ways) and not rows:
        raise UserError(f"{source} has no data under any tagged way of {roads}: it is blank there.")
    if not rows:
        raise UserError(f"No way of {roads} on {source} has a surface tag that says paved or unpaved.")
    table = pd.DataFrame(rows).round(7)
    write_table(table.assign(region=tiles_of(np.array(table["lon"]), np.array(table["lat"]))), output / "labels.csv")
    outcome.done = len(rows)
    return outcome
