"""Step 2 on generated tiles, beside vt2geojson and GDAL, one tile at a time on one core.

All start from a tile's bytes. The peers only decode; we also store. The whole command fetches from the stand-in too.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import requests

from scripts.benchmarks.generated import make_workspace, scattered, store_tile
from scripts.benchmarks.harness import SURFACEVIS, Row, best_of, real_data, stopwatch, timed, timed_command
from surfacevis import geo
from surfacevis.imagery.mapillary import decode_tile
from surfacevis.imagery.tiles import TileStore
from surfacevis.runner.workspace import Workspace
from tests.stand_ins.mapillary import TOKEN, Mapillary, encode_tile

PHOTOS_A_TILE = 17_000
WEST, NORTH, TILE_COUNT = 8580, 5600, 4
TILES = [geo.tile_id(WEST + step, NORTH) for step in range(TILE_COUNT)]
VERSION = "everything"
RECORDED_PASSES = 10


def without_roads(root: Path, imagery: dict) -> Path:
    """A workspace with one version, which takes every photo of `TILES`."""
    area = [float(edge) for edge in (*geo.lon_lat(WEST, NORTH + 1), *geo.lon_lat(WEST + TILE_COUNT, NORTH))]
    return make_workspace(
        root, {VERSION: {"matching": None, "photos": {"panoramas": True}}}, area=area, imagery=imagery
    )


def _bodies(url: str) -> Iterator[tuple[bytes, int, int, int]]:
    for x, y, zoom in map(geo.parse_tile, TILES):
        address = f"{url}/maps/vtp/mly1_public/2/{zoom}/{x}/{y}"
        yield requests.get(address, params={"access_token": TOKEN}, timeout=60).content, x, y, zoom


def ours(root: Path, url: str) -> list[Path]:
    store, paths = TileStore(Workspace(root)), []
    list(store.get(["0_0_14"]))  # an empty tile, for the imports that wait until they are needed
    for tile, (body, *_) in zip(TILES, _bodies(url), strict=True):
        with stopwatch():
            paths.append(root / store_tile(store, tile, decode_tile(body, tile)))
    return paths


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


def decode_recorded(with_gdal: bool) -> int:
    import pyogrio

    count = 0
    for path in sorted((real_data() / "street/mapillary").glob("*.mvt")) * RECORDED_PASSES:
        body, (zoom, x, y) = path.read_bytes(), map(int, path.stem.split("-")[-3:])
        with stopwatch():
            if with_gdal:
                count += len(pyogrio.read_arrow(body, layer="image", X=x, Y=y, Z=zoom, CLIP="NO")[1])
            else:
                count += len(decode_tile(body, geo.tile_id(x, y)))
    return count


def rows(folder: Path, scale: int) -> Iterator[Row]:
    count = PHOTOS_A_TILE * scale
    tiles = {tile: encode_tile(scattered(tile, count, n * count).to_pandas()) for n, tile in enumerate(TILES)}
    with Mapillary(tiles=tiles) as server:
        roots = [without_roads(folder / f"call-{number}", server.settings()) for number in range(3)]
        timing = best_of(len(roots), lambda: timed(ours, roots.pop(), server.url), is_cheap=True)
        peers = {"vt2geojson": timed(vt2geojson, server.url)}
        if scale == 1:  # GDAL does not open the 12 MB tiles
            peers["GDAL"] = best_of(3, lambda: timed(gdal, server.url))
            assert peers["GDAL"].result == count * TILE_COUNT
        root = without_roads(folder / "command", server.settings())
        command = timed_command(*SURFACEVIS, "-C", root, "run", "--version", VERSION, "--until", 2)
    photos = pd.concat(map(pd.read_parquet, timing.result))
    ids, *positions = zip(*peers["vt2geojson"].result, strict=True)
    assert photos["image_id"].tolist() == list(ids) and len(ids) == count * TILE_COUNT
    np.testing.assert_allclose(photos[["lon", "lat"]].T, positions, rtol=0, atol=1e-9)
    stored = sum(path.stat().st_size for path in timing.result) / len(photos)
    note = f"the peers only decode; we also store {stored:.0f} bytes a photo"
    yield Row("Step 2", f"{TILE_COUNT} tiles of {count:,} photos", timing, command, peers, note)
    if scale == 1:
        own, peer = (best_of(3, partial(timed, decode_recorded, with_gdal)) for with_gdal in (False, True))
        assert own.result == peer.result
        yield Row("Decoding recorded tiles", f"{own.result:,} photos", own, peers={"GDAL": peer})
