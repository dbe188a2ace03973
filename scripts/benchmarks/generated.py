"""Generated inputs that several benchmarks share."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import osmium
import pyarrow as pa
import yaml

from surfacevis import geo
from surfacevis.datasets.job import Job
from surfacevis.imagery.source import PHOTO_COLUMNS, TileContent
from surfacevis.imagery.tiles import TileStore
from surfacevis.roads.lines import UNITS_PER_DEGREE, Lines, project
from surfacevis.runner.workspace import Workspace
from tests.stand_ins.mapillary import TOKEN

SEQUENCE_PHOTOS = 80
DENSEST_TILE = 170_000
_TO_PBF = """
import osmium, sys
with osmium.SimpleWriter(sys.argv[1]) as writer:
    osmium.apply(osmium.io.Reader(osmium.io.File("-", "opl")), writer)
"""


def make_workspace(root: Path, versions: dict[str, dict] | None = None, **settings: object) -> Path:
    """A new one, with no test cities."""
    os.environ["MAPILLARY_TOKEN"] = TOKEN
    shutil.rmtree(root, ignore_errors=True)
    (root / "configs").mkdir(parents=True)
    (root / "surfacevis.yaml").write_text(yaml.safe_dump({"test_cities": []} | settings))
    for name, recipe in (versions or {}).items():
        (root / "configs" / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    return root


def job_of(root: Path, version: str) -> Job:
    workspace = Workspace(root)
    return Job(workspace, workspace.versions[version], force=True)


def photos_at(positions: np.ndarray, first: int, rng: np.random.Generator) -> pa.Table:
    """With all properties of a real tile, and about its 70 bytes a photo. Ids follow from `first` and look random."""
    number = first + np.arange(len(positions))
    sequence = number // SEQUENCE_PHOTOS
    distinct, place = np.unique(sequence, return_inverse=True)
    names = [f"{int(one) * 0x9E3779B97F4A7C15F39CC1 % 2**88:022x}" for one in distinct]
    columns = [
        pa.array(10**14 + (number * 0x9E3779B97F4A7 & 2**51 - 1)).cast(pa.string()),
        pa.DictionaryArray.from_arrays(place.astype(np.int32), pa.array(names, pa.string())),
        1_500_000_000_000 + sequence % 2000 * 10**8 + rng.integers(500, 3000, len(number)).cumsum(),
        rng.uniform(0, 360, len(number)),
        sequence % 10 == 0,
        pa.array(10**14 + sequence % 97).cast(pa.string()).dictionary_encode(),
        *positions.T,
    ]
    return pa.table(columns, schema=PHOTO_COLUMNS)


def scattered(tile: str, count: int, first: int = 0) -> pa.Table:
    """Photos anywhere in a tile."""
    x, y, _ = geo.parse_tile(tile)
    rng = np.random.default_rng([x, y])
    across, down = rng.uniform(0.001, 0.999, (2, count))
    return photos_at(np.column_stack(geo.lon_lat(x + across, y + down)), first, rng)


def along_roads(lines: Lines, count: int, rng: np.random.Generator, traffic: np.ndarray | None = None) -> np.ndarray:
    """Positions on the lines, in their order, with a GPS error of 2 m. `traffic` weighs each line."""
    x, y, scale = project(lines.lon, lines.lat)
    line, start = lines.segments()
    weights = np.hypot(np.diff(x), np.diff(y))[start] * (1 if traffic is None else traffic[line])
    start = np.repeat(start, rng.multinomial(count, weights / weights.sum()))
    points = np.column_stack([lines.lon, lines.lat])
    error = rng.normal(0, 2, (count, 2)) / UNITS_PER_DEGREE
    error[:, 0] /= scale[start]
    return points[start] + (points[start + 1] - points[start]) * rng.random((count, 1)) + error


def tile_sizes(tiles: int, photos: int, rng: np.random.Generator) -> np.ndarray:
    """Photos by tile, ascending: most tiles have few, and some as many as the densest known."""
    weights, sizes = np.sort(rng.lognormal(0, 1.4, tiles)), np.ones(tiles, int)
    while lacking := photos - sizes.sum():
        room = weights * (sizes < DENSEST_TILE)
        sizes = np.minimum(sizes + rng.multinomial(lacking, room / room.sum()), DENSEST_TILE)
    return sizes


def store_tile(store: TileStore, tile: str, photos: pa.Table) -> str:
    """As if the tile had been fetched. Returns its path."""
    return store._store(tile, TileContent(photos)).path


def shifted_copies(extract: Path, copies: int, target: Path) -> Path:
    """An extract with every object so many times, moved by whole degrees: 16 to the east, then a row to the south.

    The original must lie north and east of 0°, 0°, and have under a million objects of each kind.
    """
    with osmium.SimpleWriter(text_file := target.with_suffix(".opl")) as writer:
        osmium.apply(osmium.io.Reader(extract), writer)
    text = text_file.read_text("utf-8").replace("%", "%%")
    text_file.unlink()
    an_id = re.compile(r"(?:^|(?<=[NM,]))([nwr])(\d+)(?=[ ,@\n])", re.MULTILINE)
    found = sorted({(kind, int(number)) for kind, number in an_id.findall(text)})
    numbers = {f"{kind}{number}": row for row, (kind, number) in enumerate(found)}
    text = an_id.sub(lambda match: f"{match[1]}%(copy)d{numbers[match[0]]:06}", text)
    text = re.sub(r" x(\d+)(\S*) y(\d+)", r" x%(x\1)d\2 y%(y\3)d", text)
    text = re.sub(r" v\d+ dV c\d+ t\S* ", " v1 dV c1 t2021-08-01T00:00:00Z ", text)  # osmosis needs these
    with subprocess.Popen([sys.executable, "-c", _TO_PBF, target], stdin=subprocess.PIPE) as converter:
        for kind in "nwr":
            template = "".join(re.findall(rf"^{kind}.*\n", text, re.MULTILINE)).encode()
            for copy in range(copies):
                degrees = {b"x%d" % d: d + copy % 16 for d in range(180)}
                degrees |= {b"y%d" % d: d - copy // 16 for d in range(90)}
                converter.stdin.write(template % (degrees | {b"copy": copy + 1}))
    assert converter.returncode == 0
    return target
