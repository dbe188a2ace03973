"""What a user or cron waits for most often, on a generated pool that is downloaded and handed out."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from scripts.benchmarks.generated import job_of, make_workspace, photos_at, store_tile
from scripts.benchmarks.harness import SURFACEVIS, Row, Timing, best_of, stopwatch, timed, timed_command
from surfacevis import geo
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.commands import export, importing
from surfacevis.imagery.tiles import TileStore
from surfacevis.pipeline import running as pipeline
from surfacevis.pipeline import status
from surfacevis.steps.review import QualityReview, TypeReview
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import grid_town

COLUMNS, ROWS = 10, 50
PICKS_A_TILE = 4
POOL, LABELLED = "pool", "labelled"
VERSIONS = {POOL: {"selection": {"max_per_tile": PICKS_A_TILE}}, LABELLED: {"kind": "labelled", "labels": [POOL]}}
CALLS = {
    "run": lambda root: pipeline.run(root, POOL).ran,
    "status": lambda root: status.status(root, POOL).waiting,
    "export": lambda root, path: export.export(root, "matches", POOL, path),
    "step 8": lambda root: TypeReview(job_of(root, LABELLED)).run().kept,
    "step 9": lambda root: QualityReview(job_of(root, LABELLED)).run().kept,
}


def call(name: str, *arguments: Path) -> object:
    with stopwatch():
        return CALLS[name](*arguments)


def _prepare(root: Path, scale: int) -> int:
    """Returns the number of photos."""
    ways, photos = grid_town(COLUMNS * scale, ROWS, per_road=10)
    positions, rng = photos[["lon", "lat"]].to_numpy(), np.random.default_rng(1)
    with Mapillary(tiles={}) as server:
        make_workspace(root, VERSIONS, osm="town.osm", imagery=server.settings())
        write_osm(root / "town.osm", ways)
        store = TileStore(job_of(root, POOL).workspace)
        for tile, rows in photos.groupby(np.array(geo.tiles_of(*positions.T))).indices.items():
            store_tile(store, tile, photos_at(positions[rows], rows[0], rng))
        assert pipeline.run(root, POOL).waiting
    return len(photos)


def _label(root: Path) -> int:
    """Scripted answers, and predictions that contradict every tenth in both fields. Returns how many do."""
    picks = export.read_table(root, "selection", POOL).set_index("image_id")
    answer_open_tasks(job_of(root, POOL).workspace, POOL, lambda photo: ("asphalt", "bad"))
    pipeline.run(root, LABELLED)
    wrong = np.arange(len(picks)) % 10 == 0
    said = {"surface_type": np.where(wrong, "concrete", "asphalt"), "quality_value": np.where(wrong, 1, 4)}
    pd.DataFrame(said, picks.index).assign(predictor="generated").to_csv(root / "predictions.csv")
    importing.import_files(root, [root / "predictions.csv"], LABELLED)
    return int(wrong.sum())


def _quickest(*command: object) -> Timing:
    return best_of(5, lambda: timed_command(*command))


def rows(folder: Path, scale: int) -> Iterator[Row]:
    root, tiles = folder / "workspace", COLUMNS * scale * ROWS
    photos, ours = _prepare(root, scale), [*SURFACEVIS, "-C", root]
    size = f"{tiles:,} tiles, {tiles * PICKS_A_TILE:,} photos handed out"
    peers = {"`import pandas`": _quickest(sys.executable, "-c", "import pandas")}
    if scale == 1:
        yield Row("`--help`", "", None, _quickest(*ours, "--help"), peers, "1×")
    idle = timed(call, "run", root)
    assert idle.result == []
    note = f"the Python call takes {idle.seconds:.2g} s"
    yield Row("`run`, nothing to do", size, None, _quickest(*ours, "run", "--version", POOL), peers, "0.5×", note)
    yield Row("`status`", size, timed(call, "status", root), _quickest(*ours, "status", "--version", POOL))
    for suffix in ("parquet", "csv", "gpkg"):
        timing = timed(call, "export", root, path := folder / f"matches.{suffix}")
        assert timing.result == photos
        command = timed_command(*ours, "export", "matches", "--version", POOL, "-o", path)
        yield Row(f"`export` to {suffix}", f"{photos:,} matches", timing, command)
    suspects = _label(root)
    for reviews, step in enumerate(("step 8", "step 9"), 1):
        timing = timed(call, step, root)
        assert len(export.read_table(root, "review", LABELLED)) == suspects * reviews
        yield Row(f"{step.capitalize()}, predictions imported", f"{tiles * PICKS_A_TILE:,} labels", timing)
