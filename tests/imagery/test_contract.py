"""What every source must do, seen through the stores."""

import io
from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image

from surfacevis.errors import UserError
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.source import PHOTO_COLUMNS
from surfacevis.imagery.sources import check
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import contents, jpeg, make_workspace, read_images, some_photos, tile_row
from tests.stand_ins.mapillary import Mapillary
from tests.stand_ins.panoramax import Panoramax, as_uuid

FULL_WIDTH = 2200
PICTURES = {size: jpeg(int(size.replace("original", str(FULL_WIDTH))), 60) for size in ("256", "500", "1024", "2048")}
PICTURES["original"] = jpeg(FULL_WIDTH, 60)


@pytest.fixture(params=["mapillary", "panoramax", "folder"])
def source(request, tmp_path):
    photos = some_photos(12)
    if request.param == "folder":
        (tmp_path / "own").mkdir()
        for image_id in photos["image_id"]:
            (tmp_path / "own" / f"{image_id}.jpg").write_bytes(PICTURES["original"])
        photos.assign(file=photos["image_id"] + ".jpg").to_csv(tmp_path / "own" / "positions.csv", index=False)
        workspace = make_workspace(tmp_path, {"source": "folder", "path": "own", "licence": "CC0-1.0"})
        yield SimpleNamespace(workspace=workspace, photos=photos, ids=photos["image_id"].tolist(), log=[])
        return
    if request.param == "panoramax":
        photos = photos.assign(image_id=photos["image_id"].map(as_uuid)).sort_values("image_id", ignore_index=True)
    service = {"mapillary": Mapillary, "panoramax": Panoramax}[request.param]
    with service(photos, picture=lambda _, size: PICTURES[size]) as server:
        workspace = make_workspace(tmp_path, server.settings())
        yield SimpleNamespace(workspace=workspace, photos=photos, ids=photos["image_id"].tolist(), log=server.log)


def test_tiles_give_each_photo_once_with_all_its_columns(source):
    images = read_images(source.workspace, tile_row(4))
    exact = source.photos.columns.drop(["lon", "lat"])
    pd.testing.assert_frame_equal(images[exact], source.photos[exact], check_dtype=False, check_exact=True)
    assert (images[["lon", "lat"]] - source.photos[["lon", "lat"]]).abs().max(axis=None) < 6e-6


def test_an_empty_tile_is_stored_with_the_same_columns(source):
    (stored,) = TileStore(source.workspace).get(["1_1_14"])
    assert (stored.images, stored.dropped) == (0, {})
    assert pq.read_schema(source.workspace.path(stored.path)).types[: len(PHOTO_COLUMNS)] == PHOTO_COLUMNS.types


def test_nothing_is_fetched_twice(source):
    assert TileStore(source.workspace).cached(tile_row(1)[0]) is None
    assert PhotoStore(source.workspace).lookup(source.ids, "256").empty
    tiles = list(TileStore(source.workspace).get(tile_row(4) * 2))
    downloads = PhotoStore(source.workspace).download(source.ids, "256")
    asked, stored = len(source.log), contents(source.workspace.data)
    assert len(tiles) == 4
    assert set(TileStore(source.workspace).get(tile_row(4))) == set(tiles)
    assert PhotoStore(source.workspace).download(source.ids, "256").equals(downloads)
    assert PhotoStore(source.workspace).lookup(source.ids, "256").equals(downloads)
    assert (len(source.log), contents(source.workspace.data)) == (asked, stored)


def test_a_refresh_makes_a_new_snapshot_and_leaves_the_old_one(source):
    store = TileStore(source.workspace)
    (old,) = store.get(tile_row(1))
    old_bytes = source.workspace.path(old.path).read_bytes()
    assert list(store.get(tile_row(1), newer_than="2020-01-01")) == [old]
    (new,) = store.get(tile_row(1), newer_than=datetime.now(UTC))
    assert new.fetched_at > old.fetched_at
    assert store.cached(old.tile) == new
    assert source.workspace.path(old.path).read_bytes() == old_bytes == source.workspace.path(new.path).read_bytes()


@pytest.mark.parametrize("size", ["256", "1024", "2048", "original"])
def test_photos_come_in_order_in_the_size_asked_for_with_credit(source, size):
    ids = [source.ids[2], source.ids[1], source.ids[2]]
    downloads = PhotoStore(source.workspace).download(ids, size)
    assert downloads["image_id"].tolist() == ids
    assert downloads[["creator", "licence"]].notna().all(axis=None)
    assert downloads["reason"].isna().all()
    for path in downloads["path"]:
        picture = Image.open(io.BytesIO(source.workspace.path(path).read_bytes()))
        assert (picture.format, picture.width) == ("JPEG", FULL_WIDTH if size == "original" else int(size))


def test_an_unknown_id_gets_a_reason_and_never_becomes_a_path(source):
    strangers = ["99", as_uuid("99"), "../../outside", "/outside", "me?fields=id", ""]
    downloads = PhotoStore(source.workspace).download([*strangers, source.ids[0]], "256")
    assert downloads["path"].eq("").tolist() == downloads["reason"].notna().tolist() == [True] * 6 + [False]
    assert not [request for request in source.log if request.kind == "unknown" or "outside" in request.key]
    with pytest.raises(UserError, match="is not a tile"):
        list(TileStore(source.workspace).get(["../1_1_14"]))


def test_no_ids_give_an_empty_table(source):
    downloads = PhotoStore(source.workspace).download([], "256")
    assert list(downloads) == ["image_id", "path", "reason", "creator", "licence", "page_url"]
    assert downloads.empty and not source.log


def test_the_check_spends_no_tile_request(source):
    assert any(word in check(source.workspace) for word in ("1,000,000 of 1,000,000", "12 photos"))
    assert all(request.kind == "lookup" for request in source.log)
