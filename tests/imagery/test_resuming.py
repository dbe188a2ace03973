"""Faults, kills and rival processes all end in the undisturbed result."""

import subprocess
import sys
from pathlib import Path

import pytest

from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import make_workspace, read_images, some_photos, tile_row
from tests.stand_ins.mapillary import Mapillary
from tests.stand_ins.panoramax import Panoramax, as_uuid
from tests.stand_ins.service import FAULTS

TILES = tile_row(30)
PROGRAM = """
import sys
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.tiles import TileStore
from surfacevis.runner.workspace import Workspace

workspace = Workspace(sys.argv[1])
print(flush=True)
input()
list(TileStore(workspace).get(sys.argv[2].split()))
PhotoStore(workspace).download(sys.argv[3].split(), "1024")
"""


def result(workspace):
    images = read_images(workspace, TILES)
    downloads = PhotoStore(workspace).download(images["image_id"], "1024")
    return (
        images.to_csv(),
        downloads.to_csv(),
        [workspace.path(path).read_bytes() for path in downloads["path"] if path],
    )


def start(workspace, ids, count=1):
    """Processes that begin their work at the same moment."""
    command = [sys.executable, "-c", PROGRAM, workspace.root, " ".join(TILES), " ".join(ids)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    return processes


def go(process):
    process.stdin.write(b"\n")
    process.stdin.flush()


@pytest.mark.parametrize("service", [Mapillary, Panoramax])
def test_one_faulty_response_in_five_changes_nothing(service, tmp_path):
    photos = some_photos(150, tiles=25)
    if service is Panoramax:
        photos["image_id"] = photos["image_id"].map(as_uuid)
    with service(photos) as server:
        server.deleted = set(photos["image_id"][:5])
        undisturbed = result(make_workspace(tmp_path / "calm", server.settings()))
        server.fault_rate = 0.2
        assert result(make_workspace(tmp_path / "rough", server.settings())) == undisturbed
    assert {request.fault for request in server.log} == {None, *FAULTS}
    assert len(undisturbed[2]) == 145


def test_after_kills_nothing_finished_is_fetched_again(server, site, ids, tmp_path):
    undisturbed = result(make_workspace(tmp_path / "calm", server.settings()))
    workspace = site()
    finished = set()
    for kind in ("tile", "picture"):
        (process,) = start(workspace, ids)
        server.log.clear()
        server.intercept = lambda _, kind=kind, kill=process.kill: kill() if len(server.asked(kind)) > 25 else None
        go(process)
        process.communicate()
        assert process.returncode == -9
        assert not finished & {request.key for request in server.log}
        tiles = {tile for tile in TILES if TileStore(workspace).cached(tile)}
        photos = set(PhotoStore(workspace).lookup(ids, "1024")["image_id"])
        assert len(tiles) > 20 and (kind == "tile" or len(photos) > 5)
        finished = tiles | photos
    server.intercept = lambda request: None
    server.log.clear()
    assert result(workspace) == undisturbed
    assert not finished & {request.key for request in server.log}
    assert not list(workspace.data.rglob(".partial-*"))


def test_partial_files_are_swept(server, site, ids):
    workspace = site()
    for folder in (f"tiles/mapillary-mly1_public/{TILES[0]}", "photos/mapillary/1024"):
        (workspace.data / folder).mkdir(parents=True)
        (workspace.data / folder / ".partial-0123").write_bytes(b"half")
    result(workspace)
    assert not list(workspace.data.rglob(".partial-*"))


def test_two_processes_share_every_request_and_the_budget(server, site, ids):
    server.latency_s = 0.02
    processes = start(site(tiles_per_day=len(TILES)), ids, count=2)
    for process in processes:
        go(process)
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    assert sorted(server.asked("tile")) == TILES
    assert sorted(server.asked("picture")) == ids
    assert "; 0 of 30" in check(site(tiles_per_day=len(TILES)))
