import time

import pandas as pd
import pytest

from surfacevis.errors import SurfacevisError, TryLaterError, UserError
from surfacevis.imagery import service
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import make_workspace, read_images, some_photos, tile_row
from tests.stand_ins.mapillary import encode_tile
from tests.stand_ins.panoramax import Panoramax, as_uuid
from tests.stand_ins.service import Response
from tests.stand_ins.vector_tiles import encode_layer


def test_the_real_tile_gives_its_360_photos(real_data, server, site):
    server.tiles["8738_5555_14"] = (real_data / "street/mapillary/mly1_public-2-14-8738-5555.mvt").read_bytes()
    images = read_images(site(), ["8738_5555_14"])
    assert (images["image_id"].nunique(), images["sequence_id"].nunique(), images["is_pano"].sum()) == (360, 51, 0)
    assert images["image_id"].str.fullmatch(r"\d{15,16}").all()
    assert images["lon"].between(11.997, 12.020).all() and images["lat"].between(50.007, 50.022).all()


def test_real_photos_without_ids_are_counted_and_get_none(real_data, server, site):
    counts = {"3251_6257_14": 31_261, "3252_6257_14": 8_695, "3251_6258_14": 7_890}
    for tile in counts:
        name = f"mly1_public-2-14-{tile[:4]}-{tile[5:9]}.mvt"
        server.tiles[tile] = (real_data / "street/mapillary" / name).read_bytes()
    account = {stored.tile: (stored.images, stored.dropped) for stored in TileStore(site()).get(counts)}
    assert account == {tile: (0, {"no id": count}) for tile, count in counts.items()}


def test_a_dense_tile_is_listed_whole_and_stored_compactly(server, site):
    (tile,) = tile_row(1)
    server.tiles[tile] = encode_tile(some_photos(170_000, tiles=1))
    workspace = site()
    (stored,) = TileStore(workspace).get([tile])
    assert stored.images == 170_000
    assert workspace.path(stored.path).stat().st_size < 25 * 170_000
    assert [request.kind for request in server.log] == ["tile"]


def test_a_photo_listed_twice_is_kept_once(server, site):
    photos = some_photos(3, tiles=1)
    server.tiles[tile_row(1)[0]] = encode_tile(pd.concat([photos, photos[:1]]))
    (stored,) = TileStore(site()).get(tile_row(1))
    assert (stored.images, stored.dropped) == (3, {"listed twice": 1})


def test_each_tile_set_has_its_own_snapshots(server, site):
    plain, computed = site().settings.imagery, site(tile_set="mly1_computed_public").settings.imagery
    paths = {
        stored.path
        for settings in (plain, computed)
        for stored in TileStore(site(tile_set=settings.tile_set)).get(tile_row(1))
    }
    assert len(paths) == 2 and plain.identity != computed.identity
    assert [request.path.split("/")[3] for request in server.log] == ["mly1_public", "mly1_computed_public"]


@pytest.mark.parametrize(
    "empty",
    [Response(200), Response(204), Response(200, encode_layer("sequence", pd.DataFrame({"id": ["a"]}), [0], [0]))],
)
def test_every_kind_of_empty_tile_is_stored(server, site, empty):
    server.intercept = lambda request: empty
    for _ in range(2):
        assert [(stored.images, stored.not_found) for stored in TileStore(site()).get(["1_1_14"])] == [(0, False)]
    assert len(server.log) == 1


def test_404_is_empty_once_the_address_has_given_a_tile(server, site):
    server.empty_status = 404
    stored = list(TileStore(site(connections=1)).get(["1_1_14", *tile_row(1), "2_2_14"]))
    assert {tile.tile: tile.not_found for tile in stored} == {"1_1_14": True, tile_row(1)[0]: False, "2_2_14": True}


def test_404_for_every_tile_is_a_wrong_address_even_after_a_right_one(server, site):
    list(TileStore(site()).get(["1_1_14"]))
    with pytest.raises(UserError, match=r"404 to every request .3 tiles.*tiles_url"):
        list(TileStore(site(tiles_url=f"{server.url}/wrong")).get(tile_row(3)))
    assert len(read_images(site(), tile_row(3))) == 60


def test_panoramax_404_is_never_an_empty_tile(tmp_path):
    photos = some_photos()
    with Panoramax(photos.assign(image_id=photos["image_id"].map(as_uuid))) as server:
        store = TileStore(make_workspace(tmp_path, server.settings()))
        list(store.get(tile_row(1)))
        server.empty_status = 404
        with pytest.raises(UserError, match="panoramax_url"):
            list(store.get(["1_1_14"]))
        assert store.cached("1_1_14") is None


@pytest.mark.parametrize("failure", ["500", "cut", "timeout", Response(200, b"\x1a\x7fshort"), Response(503)])
def test_a_failing_tile_is_not_stored(server, site, failure):
    server.intercept = lambda request: failure
    with pytest.raises(TryLaterError):
        list(TileStore(site()).get(tile_row(1)))
    assert TileStore(site()).cached(tile_row(1)[0]) is None
    server.intercept = lambda request: None
    assert len(read_images(site(), tile_row(1))) == 20


def test_a_tile_over_the_limit_is_refused_at_once(server, site, monkeypatch):
    monkeypatch.setattr(service, "MAX_TILE_MB", 0.001)
    with pytest.raises(SurfacevisError, match="larger than the limit"):
        list(TileStore(site()).get(tile_row(1)))
    assert len(server.log) == 1


def test_a_caller_who_has_enough_wastes_few_requests(server, site):
    tiles = TileStore(site()).get(tile_row(100))
    next(tiles)
    time.sleep(0.1)
    tiles.close()
    assert len(server.log) <= 5
    assert all(TileStore(site()).cached(tile) for tile in server.asked("tile"))


def test_a_damaged_snapshot_is_fetched_again(server, site):
    workspace = site()
    (stored,) = TileStore(workspace).get(tile_row(1))
    workspace.path(stored.path).write_bytes(b"")
    assert len(read_images(workspace, tile_row(1))) == 20
