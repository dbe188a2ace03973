"""Step 5 from a stand-in that takes 100 ms for each request, beside fetching one photo at a time."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import requests

from scripts.benchmarks.decode_tiles import TILES, VERSION, without_roads
from scripts.benchmarks.generated import scattered
from scripts.benchmarks.harness import SURFACEVIS, Row, best_of, real_data, stopwatch, timed, timed_command
from surfacevis.imagery.photos import PhotoStore
from surfacevis.pipeline import running as pipeline
from surfacevis.runner.workspace import Workspace
from tests.stand_ins.mapillary import TOKEN, Mapillary

PHOTOS = 100
LATENCY_S = 0.1


def ours(root: Path, ids: list[str]) -> list[Path]:
    shutil.rmtree(root / "data" / "photos")
    store = PhotoStore(Workspace(root))
    with stopwatch():
        return [root / path for path in store.download(ids, "1024")["path"]]


def one_at_a_time(graph_url: str, ids: list[str], folder: Path) -> list[Path]:
    """As the original: a look-up and a download for each photo, unverified. It does keep its connection."""
    folder.mkdir()
    with requests.Session() as session, stopwatch():
        for image_id in ids:
            query = {"fields": "thumb_1024_url", "access_token": TOKEN}
            link = session.get(f"{graph_url}/{image_id}", params=query).json()["thumb_1024_url"]
            (folder / f"{image_id}.jpg").write_bytes(session.get(link).content)
    return [folder / f"{image_id}.jpg" for image_id in ids]


def rows(folder: Path, scale: int) -> Iterator[Row]:
    photos = scattered(TILES[0], PHOTOS * scale).to_pandas()
    ids = photos["image_id"].tolist()
    pictures = [path.read_bytes() for path in sorted((real_data() / "street/mapillary/images").glob("*.jpg"))]
    with Mapillary(photos, picture=lambda image_id, size: pictures[int(image_id) % len(pictures)]) as server:
        root = without_roads(folder / "workspace", server.settings(connections=10))
        pipeline.run(root, VERSION, until=4)
        server.latency_s = LATENCY_S
        command = timed_command(*SURFACEVIS, "-C", root, "run-step", 5, "--version", VERSION)
        assert sorted(server.asked("picture")) == sorted(ids)
        timing = best_of(3 if scale == 1 else 1, lambda: timed(ours, root, ids))
        peers = {}
        if scale == 1:  # its time is two waits a photo at any size
            peers["one at a time"] = timed(one_at_a_time, server.settings()["graph_url"], ids, folder / "peer")
    assert server.most_at_once <= 10
    for paths in (contender.result for contender in (timing, *peers.values())):
        assert [path.read_bytes() for path in paths] == [server.picture(image_id, "1024") for image_id in ids]
    size = f"{len(ids):,} photos of {sum(map(len, pictures)) / len(pictures) / 1000:.0f} kB"
    note = f"{len(ids) / timing.seconds:.0f} photos/s"
    yield Row("Step 5, 100 ms a request", size, timing, command, peers, note)
