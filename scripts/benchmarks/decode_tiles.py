"""Step 2 on generated tiles, beside vt2geojson and GDAL, one tile at a time on one core.

The peers are timed on decoding alone. Our time also covers fetching from the stand-in, and storing.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import requests
import yaml

from scripts.benchmarks.harness import SURFACEVIS, Row, best_of, stopwatch, timed, timed_command
from surfacevis import geo
from surfacevis.imagery.tiles import TileStore
from surfacevis.runner.workspace import Workspace
from tests.stand_ins.mapillary import TOKEN, Mapillary, encode_tile

PHOTOS_A_TILE = 17_000
WEST, NORTH, TILE_COUNT = 8580, 5600, 4
TILES = [geo.tile_id(WEST + step, NORTH) for step in range(TILE_COUNT)]
VERSION = "everything"


def generated_photos(count: int, tile: str) -> pd.DataFrame:
    """With all properties of a real tile, and about its 70 bytes a photo."""
    x, y, _ = geo.parse_tile(tile)
    rng = np.random.default_rng(x)
    sequence = np.arange(count) // 80
    lon, lat = geo.lon_lat(x + rng.uniform(0.001, 0.999, count), y + rng.uniform(0.001, 0.999, count))
    return pd.DataFrame(
        {
            "image_id": (10**14 + rng.choice(2 * 10**15, count, replace=False)).astype(str),
            "sequence_id": np.array([rng.bytes(11).hex() for _ in range(sequence[-1] + 1)])[sequence],
            "captured_at": 1_500_000_000_000 + sequence * 10**8 + rng.integers(500, 3000, count).cumsum(),
            "compass_angle": rng.uniform(0, 360, count),
            "is_pano": sequence % 10 == 0,
            "creator_id": (10**14 + sequence % 97).astype(str),
            "lon": lon,
            "lat": lat,
        }
    )


def make_workspace(root: Path, imagery: dict) -> Path:
    """With one version, which takes every photo of `TILES` and needs no roads."""
    os.environ["MAPILLARY_TOKEN"] = TOKEN
    (root / "configs").mkdir(parents=True)
    area = [float(edge) for edge in (*geo.lon_lat(WEST, NORTH + 1), *geo.lon_lat(WEST + TILE_COUNT, NORTH))]
    (root / "surfacevis.yaml").write_text(yaml.safe_dump({"area": area, "test_cities": [], "imagery": imagery}))
    (root / "configs" / f"{VERSION}.yaml").write_text("matching: null\nphotos: {panoramas: true}\n")
    return root


def _bodies(url: str) -> Iterator[tuple[bytes, int, int, int]]:
    for x, y, zoom in map(geo.parse_tile, TILES):
        address = f"{url}/maps/vtp/mly1_public/2/{zoom}/{x}/{y}"
        yield requests.get(address, params={"access_token": TOKEN}, timeout=60).content, x, y, zoom


def ours(root: Path) -> list[Path]:
    store = TileStore(Workspace(root))
    list(store.get(["0_0_14"]))  # an empty tile, for the imports that wait until they are needed
    with stopwatch():
        return [root / stored.path for stored in store.get(TILES)]


def vt2geojson(url: str) -> list[tuple[str, float, float]]:
    from vt2geojson.tools import vt_bytes_to_geojson

    photos = []
    for tile in _bodies(url):
        with stopwatch():
            features = vt_bytes_to_geojson(*tile, layer="image")["features"]
        photos += [(str(feature["properties"]["id"]), *feature["geometry"]["coordinates"]) for feature in features]
        del features
    return photos


def gdal(url: str) -> int:
    import pyogrio

    count = 0
    for body, x, y, zoom in _bodies(url):
        with stopwatch():
            count += len(pyogrio.read_arrow(body, layer="image", X=x, Y=y, Z=zoom, CLIP="NO")[1])
    return count


def rows(folder: Path, scale: int) -> Iterator[Row]:
    count = PHOTOS_A_TILE * scale
    with Mapillary(tiles={tile: encode_tile(generated_photos(count, tile)) for tile in TILES}) as server:
        roots = [make_workspace(folder / f"call-{number}", server.settings(connections=1)) for number in range(3)]
        timing = best_of(len(roots), lambda: timed(ours, roots.pop()))
        peers = {"vt2geojson": timed(vt2geojson, server.url)}
        if scale == 1:  # GDAL does not open the 12 MB tiles
            peers["GDAL"] = best_of(3, lambda: timed(gdal, server.url))
            assert peers["GDAL"].result == count * TILE_COUNT
        root = make_workspace(folder / "command", server.settings())
        command = timed_command(*SURFACEVIS, "-C", root, "run", "--version", VERSION, "--until", 2)
    photos = pd.concat(map(pd.read_parquet, timing.result))
    ids, *positions = zip(*peers["vt2geojson"].result, strict=True)
    assert photos["image_id"].tolist() == list(ids) and len(ids) == count * TILE_COUNT
    np.testing.assert_allclose(photos[["lon", "lat"]].T, positions, rtol=0, atol=1e-9)
    stored = sum(path.stat().st_size for path in timing.result) / len(photos)
    note = f"the peers only decode; we also fetch, and store {stored:.0f} bytes a photo"
    yield Row("Step 2", f"{TILE_COUNT} tiles of {count:,} photos", timing, command, peers, "12× vt2geojson", note)
