from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from surfacevis import geo
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.datasets.snapshots import Snapshots, dropped_from
from surfacevis.progress import track
from surfacevis.runner.executor import in_threads
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.hashing import random_keys


def run(job: Job) -> Outcome:
    snapshots = Snapshots(job)
    stored = snapshots.get(list(tables.read(job, "tiles")["tile"]))
    paths = {name: job.workspace.path(tile.path) for name, tile in stored.items() if tile.images}
    repeats = _repeats(paths)
    listed = {name: (path, stored[name].images, repeats.get(name, [])) for name, path in paths.items()}
    repeated = sum(map(len, repeats.values()))
    return Outcome(
        kept=sum(tile.images for tile in stored.values()) - repeated,
        dropped=dropped_from(stored.values())
        + Counter(snapshots.store.dropped)
        + Counter({"repeated in another tile": repeated}),
        outputs=[tables.write_image_files(job, listed)],
        facts=snapshots.save(stored.values()),
    )


def _repeats(paths: dict[str, Path]) -> dict[str, list[str]]:
    """For each tile, the duplicate ids to leave out. A photo listed in several tiles is kept in the one it lies in."""

    def keys_of(tile: str) -> tuple[str, np.ndarray]:
        return tile, random_keys(pq.ParquetFile(paths[tile]).read(["image_id"], use_threads=False)[0], 0)

    keys = dict(track(in_threads(keys_of, paths), "Checking tiles", len(paths)))
    ordered = np.concatenate([np.empty(0, np.uint64), *keys.values()])
    ordered.sort()
    twice = pd.Index(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
    if twice.empty:
        return {}
    suspects = {tile: np.flatnonzero(twice.get_indexer(keys[tile]) >= 0) for tile in sorted(paths)}
    copies = pd.concat(
        pq.read_table(paths[tile], columns=["image_id", "lon", "lat"]).take(rows).to_pandas().assign(tile=tile)
        for tile, rows in suspects.items()
        if len(rows)
    )
    copies["is_outside_tile"] = copies["tile"] != geo.tiles_of(copies["lon"].to_numpy(), copies["lat"].to_numpy())
    copies = copies.sort_values(["is_outside_tile", "tile"])
    return copies[copies.duplicated("image_id")].groupby("tile")["image_id"].agg(list).to_dict()
