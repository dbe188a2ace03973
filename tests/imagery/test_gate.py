"""Pace, budget, pauses and blocks."""

import time
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from surfacevis.errors import TryLaterError, UserError
from surfacevis.imagery import gate
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import make_workspace, read_images, tile_row
from tests.stand_ins.mapillary import Mapillary, graph_error
from tests.stand_ins.panoramax import Panoramax
from tests.stand_ins.service import Response, web_page


@pytest.fixture
def let_pass(monkeypatch):
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(gate, "time", clock)

    def let_pass(hours):
        clock.ahead += hours * 3600

    return let_pass


def refused(workspace, tiles, match):
    with pytest.raises(TryLaterError, match=match):
        list(TileStore(workspace).get(tiles))


def test_the_pace_holds_across_workers_and_runs(server, site):
    started = time.monotonic()
    for tile_set in ("mly1_public", "mly1_computed_public"):
        list(TileStore(site(tiles_per_minute=1200, tile_set=tile_set)).get(tile_row(4)))
    assert all(request.time - started >= 0.05 * number for number, request in enumerate(server.log))


def test_the_budget_is_used_to_the_last_request_and_rolls(server, site, let_pass):
    list(TileStore(site()).get(tile_row(3)))
    let_pass(hours=12)
    refused(site(tiles_per_day=7), tile_row(20), r"budget of 7 .* run again after \d{4}-\d\d-\d\d \d\d:\d\d")
    assert len(server.log) == 7
    assert len(list(TileStore(site(tiles_per_day=7)).get(server.asked("tile")))) == 7
    let_pass(hours=11.9)
    refused(site(tiles_per_day=7, tile_set="mly1_computed_public"), tile_row(20), "budget")
    assert len(server.log) == 7
    let_pass(hours=0.2)
    refused(site(tiles_per_day=7), tile_row(20), "budget")
    assert len(set(server.asked("tile"))) == len(server.log) == 10


def test_retries_count_against_the_budget(server, site):
    server.intercept = lambda request: "500"
    refused(site(tiles_per_day=3), tile_row(1), "budget")
    assert len(server.log) == 3


def test_panoramax_makes_progress_on_a_small_budget(tmp_path):
    with Panoramax() as server:
        workspace = make_workspace(tmp_path, server.settings(tiles_per_day=9))
        refused(workspace, tile_row(9), "budget")
    assert sum(bool(TileStore(workspace).cached(tile)) for tile in tile_row(9)) == 2


def test_a_block_stops_all_workers_and_is_remembered_until_it_ends(server, site, let_pass, ids):
    server.block_after, server.latency_s = 6, 0.02
    refused(site(), tile_row(60), "blocked")
    asked = len(server.log)
    assert asked <= 6 + 5
    assert not server.asked("unknown"), "the redirect was followed"
    assert sum(bool(TileStore(site()).cached(tile)) for tile in tile_row(60)) == 6

    server.block_after, server.latency_s = None, 0
    let_pass(hours=23.9)
    refused(site(tile_set="mly1_computed_public"), tile_row(60), r"no request is made until \d{4}-")
    with pytest.raises(TryLaterError, match="blocked"):
        check(site())
    assert len(server.log) == asked
    assert PhotoStore(site()).download(ids[:1], "256")["path"].all(), "look-ups are not blocked with tiles"

    let_pass(hours=0.2)
    assert len(read_images(site(), tile_row(60))) == 60
    assert len(server.asked("tile", whole=True)) == 60


def test_a_block_is_kept_for_its_host_alone(server, site):
    server.block_after = 0
    refused(site(), tile_row(1), "blocked")
    with Mapillary(server.photos) as other:
        assert len(read_images(site(tiles_url=other.url), tile_row(1))) == 20


@pytest.mark.parametrize(
    ("answer", "most_requests"),
    [
        (web_page(), 9),
        (Response(403, b"Forbidden"), 7),
        (Response(400, b"quota"), 7),
        (Response(429, headers={"Retry-After": "7200"}), 5),
        (Response(503, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), 5),
        (Response(429), 50),
        (graph_error(403, 4, "Application request limit reached"), 50),
    ],
)
def test_other_signs_of_a_block_are_remembered_too(server, site, answer, most_requests):
    server.intercept = lambda request: answer if request.kind == "tile" else None
    refused(site(), tile_row(60), "blocked")
    asked = len(server.asked("tile"))
    refused(site(), tile_row(60), "blocked")
    assert len(server.asked("tile")) == asked <= most_requests
    assert not any(map(TileStore(site()).cached, tile_row(60)))


def test_a_stray_web_page_is_no_block(server, site):
    server.intercept = lambda request: "html" if len(server.log) in (1, 2, 4) else None
    assert len(read_images(site(connections=1), tile_row(3))) == 60


@pytest.mark.parametrize("strays", [(1,), (1, 2), (2, 5)])
def test_a_stray_refusal_is_no_block(server, site, strays):
    server.intercept = lambda r: Response(400) if r.kind == "tile" and len(server.asked("tile")) in strays else None
    assert len(read_images(site(connections=1), tile_row(3))) == 60


def test_a_tile_that_is_always_refused_blocks_no_other(server, site):
    first, *others = tile_row(3)
    server.intercept = lambda request: Response(400) if request.key == first else None
    refused(site(), [first], "keeps failing")
    assert len(read_images(site(), others)) == 40


def redirect_to(target):
    return lambda r: Response(301, headers={"Location": f"{target}{r.path}?{urlencode(r.query)}"})


def test_mapillary_at_another_address_is_named_and_is_no_block(server, site):
    with Mapillary() as other:
        server.intercept = redirect_to(other.url)
        with pytest.raises(UserError, match=f"has moved to {other.url}. If"):
            read_images(site(), tile_row(1))
        assert not other.log, "the token went along"
    server.intercept = lambda request: None
    assert len(read_images(site(), tile_row(1))) == 20


def test_panoramax_is_followed_where_it_has_moved_and_a_web_page_is_no_block(server, tmp_path):
    with Panoramax() as old, Panoramax(server.photos) as new:
        workspace = make_workspace(tmp_path, old.settings())
        old.intercept = lambda request: web_page()
        refused(workspace, tile_row(1), "keeps failing")
        old.intercept = redirect_to(new.url)
        assert "answers" in check(workspace)
        assert len(read_images(workspace, tile_row(3))) == 60


def test_panoramax_is_left_alone_after_a_403(tmp_path):
    with Panoramax() as server:
        server.intercept = lambda request: Response(403)
        for _ in range(2):
            refused(make_workspace(tmp_path, server.settings()), tile_row(9), "blocked")
        assert len(server.log) == 1
        assert "surfacevis" in server.log[0].headers["User-Agent"]


@pytest.mark.parametrize(("kind", "status"), [("tile", 429), ("picture", 503)])
def test_retry_after_pauses_every_worker(server, site, ids, kind, status):
    def intercept(request):
        if request is next((first for first in server.log if first.kind == kind), None):
            return Response(status, headers={"Retry-After": "1"})
        time.sleep(0.3)
        return None

    server.intercept = intercept
    if kind == "tile":
        list(TileStore(site(connections=3)).get(tile_row(9)))
    else:
        PhotoStore(site(connections=3)).download(ids[:9], "256")
    times = [request.time for request in server.log if request.kind == kind]
    assert len(times) == 10
    assert sum(moment < times[0] + 1 for moment in times) <= 3, "only those already under way"


def test_a_clock_set_back_holds_nothing_up(server, site, let_pass):
    list(TileStore(site()).get(tile_row(1)))
    let_pass(hours=-5)
    assert len(list(TileStore(site()).get(tile_row(2)))) == 2


def test_an_unreachable_host_means_try_later(tmp_path):
    with Mapillary() as closed:
        workspace = make_workspace(tmp_path, closed.settings())
    refused(workspace, tile_row(1), "Cannot reach 127.0.0.1")
    with pytest.raises(TryLaterError, match="Cannot reach"):
        PhotoStore(workspace).download(["1"], "256")
