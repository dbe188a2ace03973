"""Step 4 of V0.5 on generated matches, beside a shuffle and `groupby().head()` in pandas.

Both read the same parts and write their picks with all columns. The peer's caps starve the rare classes.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from scripts.benchmarks.generated import job_of, photos_at, tile_sizes
from scripts.benchmarks.harness import SURFACEVIS, Row, best_of, stopwatch, timed, timed_command
from surfacevis import geo
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.roads.intersect import TAG_COLUMNS
from surfacevis.runner.executor import in_threads
from surfacevis.runner.stage import Outcome
from surfacevis.steps.step3_intersect import work as step3_intersect
from surfacevis.steps.step4_select import work as step4_select
from tests.towns import CORNER, grid_site

CANDIDATES, TILES, TILES_A_PART = 1_300_000, 400, 16
PHOTOS_A_WAY = 20
VERSION = "V0.5"
HIGHWAYS = {"residential": 0.55, "secondary": 0.3, "footway": 0.08, "cycleway": 0.05, "pedestrian": 0.02}


def _matches(job: Job, tiles: np.ndarray, sizes: np.ndarray, first: int) -> pa.Table:
    """Every row is a candidate. The commonest class has 150 times the ways of the rarest, as in Germany."""
    rng, pairs, count = np.random.default_rng(first), job.settings.classes.pairs, sizes.sum()
    x, y = CORNER[0] + tiles % 64, CORNER[1] + tiles // 64
    positions = geo.lon_lat(np.repeat(x, sizes) + rng.random(count), np.repeat(y, sizes) + rng.random(count))
    way, shares = np.arange(count) // PHOTOS_A_WAY, np.geomspace(150, 1, len(pairs))
    kind = rng.choice(len(pairs), way[-1] + 1, p=shares / shares.sum())[way]
    texts = {
        "tile": (list(map(geo.tile_id, x, y)), np.repeat(np.arange(len(tiles)), sizes)),
        "highway": (list(HIGHWAYS), rng.choice(len(HIGHWAYS), way[-1] + 1, p=list(HIGHWAYS.values()))[way]),
        "surface": ([surface for surface, _ in pairs], kind),
        "smoothness": ([smoothness for _, smoothness in pairs], kind),
    }
    photos = photos_at(np.column_stack(positions), first, rng)
    columns = dict(zip(photos.column_names, photos.columns, strict=True))
    columns |= {
        "is_pano": np.zeros(count, bool),
        "way_id": first + way,
        "distance_m": rng.integers(2000, size=count) / 1e3,
    }
    columns |= dict.fromkeys(TAG_COLUMNS, pa.nulls(count, pa.string()).dictionary_encode())
    columns |= {name: pa.array(values).take(rows).dictionary_encode() for name, (values, rows) in texts.items()}
    return pa.table(columns)


def _write_matches(job: Job, scale: int) -> Outcome:
    rng = np.random.default_rng(1)
    sizes = rng.permutation(tile_sizes(TILES * scale, CANDIDATES * scale, rng))
    for tiles in np.arange(len(sizes)).reshape(-1, TILES_A_PART):
        matches = _matches(job, tiles, sizes[tiles], int(sizes[: tiles[0]].sum()))
        step3_intersect.write_part(matches, tables.table_path(job, "matches", str(tiles[0])))
    return Outcome(sizes.sum(), outputs=[job.folder / "matches"])


def ours(root: Path) -> int:
    """The number of candidates."""
    job = job_of(root, VERSION)
    with stopwatch():
        outcome = step4_select.run(job)
    return sum(facts.eligible for facts in outcome.facts.classes.values())


def with_pandas(root: Path) -> float:
    """The seconds of the shuffle and caps alone. It reads only the columns that it needs, as categories."""
    job = job_of(root, VERSION)
    rules, files = job.version.selection, tables.table_files(job, "matches")
    with stopwatch():
        needed = ["sequence_id", "tile", "surface", "smoothness", "highway", "is_pano"]
        photos = pq.read_table(files, columns=needed).to_pandas()
        photos = photos[~photos["is_pano"] & ~photos["highway"].isin(job.version.photos.exclude_highways)]
        start = time.perf_counter()
        photos = photos.sample(frac=1, random_state=1)
        photos = photos.groupby("sequence_id").head(rules.max_per_sequence).groupby("tile").head(rules.max_per_tile)
        rows = np.sort(photos.groupby(["surface", "smoothness"]).head(rules.per_class).index)
        seconds = time.perf_counter() - start
        ends = np.cumsum([0, *(pq.read_metadata(path).num_rows for path in files)])

        def fetch(part: int) -> pa.Table:
            here = rows[(rows >= ends[part]) & (rows < ends[part + 1])]
            return tables.plain(pq.ParquetFile(files[part]).read(use_threads=False).take(here - ends[part]))

        pq.write_table(pa.concat_tables(in_threads(fetch, range(len(files)))), root / "peer.parquet")
    return seconds


def rows(folder: Path, scale: int) -> Iterator[Row]:
    with grid_site(folder) as site, patch.object(step3_intersect, "run", lambda job: _write_matches(job, scale)):
        site.set(test_cities=[])
        site.run(VERSION, until=3)
    timing, peer = (best_of(3, partial(timed, one, folder), is_cheap=scale == 1) for one in (ours, with_pandas))
    command = timed_command(*SURFACEVIS, "-C", folder, "run-step", 4, "--version", VERSION, "--force")
    assert timing.result == CANDIDATES * scale
    picks = site.table("selection", VERSION), pd.read_parquet(folder / "peer.parquet")
    for photos in picks:
        assert photos["tile"].value_counts().max() <= 5 and photos["sequence_id"].value_counts().max() <= 10
    ours_picked, peer_picked = (
        f"{len(p):,} photos, {p.value_counts(['surface', 'smoothness']).min():,}" for p in picks
    )
    note = (
        f"its shuffle and caps alone take {peer.result:.3g} s; "
        f"we pick {ours_picked} of the rarest class, and it {peer_picked}"
    )
    yield Row("Step 4", f"{timing.result:,} candidates", timing, command, {"pandas": peer}, note)
