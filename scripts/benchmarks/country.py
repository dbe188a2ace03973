"""Steps 1–4 of V0.5 on a generated country: shifted copies of Heidelberg, and tiles served by the stand-in."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import mercantile
import numpy as np

from scripts.benchmarks.generated import along_roads, job_of, make_workspace, photos_at, shifted_copies, tile_sizes
from scripts.benchmarks.harness import SURFACEVIS, Row, Timing, is_quick, real_data, timed_command, watching
from surfacevis import geo
from surfacevis.datasets import tables
from surfacevis.roads.lines import Lines
from surfacevis.roads.table import roads_in, tag_counts
from surfacevis.runner.stage import Record, record_path
from surfacevis.steps.roads import work as roads
from surfacevis.steps.step1_tiles import work as step1_tiles
from tests.postgis import running_server
from tests.stand_ins.mapillary import Mapillary, encode_tile

COPIES, TILES, PHOTOS = 5, 500, 5_000_000
VERSION = "country"
TAGGED_TRAFFIC = 8  # photos favour well-mapped streets
STEPS = {"roads": "roads", "step 1": "step1_tiles", "2": "step2_metadata", "3": "step3_intersect", "4": "step4_select"}


class _Bodies:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, tile: str) -> bytes:
        return (self.folder / tile).read_bytes()


def _write_tile(folder: Path, snapshot: Path, tile: str, count: int, first: int) -> None:
    box, rng = np.array(mercantile.bounds(geo.parse_tile(tile))), np.random.default_rng(first)
    ways = roads_in(snapshot, box[None], ["smoothness", "geometry"])
    lines, traffic = Lines.from_arrow(ways["geometry"]), np.where(ways["smoothness"].is_valid(), TAGGED_TRAFFIC, 1)
    inside = np.empty((0, 2))
    while len(inside) < count:
        positions = along_roads(lines, 2 * count + 1000, rng, traffic)
        inside = np.vstack([inside, positions[np.all((positions > box[:2]) & (positions < box[2:]), axis=1)]])
    positions = inside[np.sort(rng.choice(len(inside), count, replace=False))]
    (folder / tile).write_bytes(encode_tile(photos_at(positions, first, rng).to_pandas()))


def generate(folder: Path, scale: int, imagery: dict) -> Path:
    """The workspace, and in `folder / "tiles"` the tiles that step 1 will ask for, fullest where most roads are."""
    extract = shifted_copies(real_data() / "street/osm/heidelberg.osm.pbf", COPIES * scale, folder / "country.osm.pbf")
    recipe = {"extends": "V0.5", "tiles": {"strategy": "random", "count": TILES * scale, "favour_roads": 2}}
    root = make_workspace(folder / "workspace", {VERSION: recipe}, osm=str(extract), imagery=imagery)
    job = job_of(root, VERSION)
    snapshot = roads.snapshot(job)
    (ranking,), _ = step1_tiles.rank_tiles(job, snapshot, None)
    ways = tag_counts(snapshot).groupby("tile")["ways"].sum()
    tiles = sorted(ranking.tiles[: ranking.wanted], key=lambda tile: ways.get(tile, 0))
    sizes = tile_sizes(len(tiles), PHOTOS * scale, np.random.default_rng(1))
    (folder / "tiles").mkdir()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as processes:
        same = [folder / "tiles"] * len(tiles), [snapshot] * len(tiles)
        list(processes.map(_write_tile, *same, tiles, sizes, sizes.cumsum() - sizes, chunksize=10))
    shutil.rmtree(root / "data")
    return root


def _run(root: Path) -> tuple[Timing, dict[str, Record]]:
    timing = timed_command(*SURFACEVIS, "-C", root, "run", "--version", VERSION, "--until", 4)
    return timing, {step: Record.read(record_path(job_of(root, VERSION).folder, name)) for step, name in STEPS.items()}


def _gigabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*')) / 1e9:.2f} GB"


def rows(folder: Path, scale: int) -> Iterator[Row]:
    if is_quick() and scale == 10:
        return
    size = f"{TILES * scale:,} tiles, {PHOTOS * scale:,} photos"
    with Mapillary(tiles=_Bodies(folder / "tiles")) as server:
        root = generate(folder, scale, server.settings())
        timing, records = _run(root)
        assert len(server.asked("tile")) == TILES * scale and records["2"].kept == PHOTOS * scale
    shutil.rmtree(folder / "tiles")
    job = job_of(root, VERSION)
    selection, matches = tables.read(job, "selection"), records["3"].outputs
    fullest = tables.read(job, "tiles")["images"].nlargest(1, keep="all")
    candidates = sum(facts["eligible"] for facts in records["4"].facts["classes"].values())
    note = (
        f"{', '.join(f'{step}: {record.seconds:.1f} s' for step, record in records.items())}; "
        f"{records['roads'].kept:,} roads, {len(fullest)} tiles of {fullest.max():,} photos, "
        f"{records['3'].kept:,} matches, {candidates:,} candidates; {_gigabytes(root)} on disk"
    )
    yield Row("Steps 1–4, embedded", size, None, timing, note=note)
    if is_quick():
        return

    with running_server() as postgis:
        (database := postgis.new_database()).write_credential(root)
        record_path(job.folder, "step4_select").unlink()  # or it would be up to date, as the matches are the same
        with watching(int((postgis.folder / "data/postmaster.pid").read_text().split()[0]), 1) as samples:
            timing, records = _run(root)
        ((stored,),) = database.admin("SELECT pg_database_size(current_database())")
    assert records["3"].outputs == matches and tables.read(job, "selection").equals(selection)
    note = (
        f"step 3: {records['3'].seconds:.1f} s, with the same bytes as embedded; "
        f"the server takes {max(whole for _, whole in samples):,.0f} MB, and {stored / 1e9:.2f} GB on disk"
    )
    yield Row("Steps 3–4 again, on PostGIS", size, None, timing, note=note)
