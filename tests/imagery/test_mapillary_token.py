import logging
import traceback
from pathlib import Path

import pytest

from surfacevis.errors import SurfacevisError, UserError
from surfacevis.imagery.mapillary_token import read_token
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import contents, tile_row
from tests.stand_ins.mapillary import TOKEN, graph_error
from tests.stand_ins.service import Response

SECRET = TOKEN.rpartition("|")[2]
EXAMPLE = (Path(__file__).parents[2] / "mapillary_token.example.txt").read_text()


@pytest.fixture
def token_file(tmp_path, monkeypatch):
    monkeypatch.delenv("MAPILLARY_TOKEN")
    return tmp_path / "mapillary_token.txt"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        f"{TOKEN}\n",
        f"\r\n  {TOKEN}\xa0\r\n\r\n",
        f"# für Köln\n# MLY|1|old\n“{TOKEN}”",
        f"export MAPILLARY_TOKEN='{TOKEN}'",
        f"OAuth {TOKEN}",
        TOKEN.replace("|", "%7C"),
        EXAMPLE + TOKEN,
    ],
)
def test_the_token_is_read_as_people_save_it(token_file, text, encoding):
    token_file.write_bytes(text.encode(encoding))
    assert read_token(token_file.parent) == (TOKEN, str(token_file))


def test_the_variable_wins_unless_it_is_blank(token_file, monkeypatch):
    token_file.write_text("a-proxys-token\n")
    monkeypatch.setenv("MAPILLARY_TOKEN", " ")
    assert read_token(token_file.parent)[0] == "a-proxys-token"
    monkeypatch.setenv("MAPILLARY_TOKEN", f"{TOKEN}\n")
    assert read_token(token_file.parent) == (TOKEN, "MAPILLARY_TOKEN")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "no Mapillary token"),
        ("", "is empty"),
        (" \n", "is empty"),
        (EXAMPLE, "is empty"),
        ("my token", "holds no token"),
        (f"{TOKEN}\nMLY|1|another", "holds 2 tokens"),
        (f"{TOKEN[:-9]}\n{TOKEN[-9:]}", "broken over two lines"),
    ],
)
def test_without_one_token_no_request_is_made(server, site, ids, token_file, text, message):
    if text is not None:
        token_file.write_text(text)
    with pytest.raises(UserError, match=message):
        list(TileStore(site()).get(tile_row(3)))
    with pytest.raises(UserError, match=message):
        PhotoStore(site()).download(ids, "256")
    assert not server.log
    assert not list(token_file.parent.rglob("state.json")), "no budget is spent"


def test_a_misnamed_file_is_pointed_out(token_file):
    token_file.with_suffix(".txt.txt").write_text(TOKEN)
    with pytest.raises(UserError, match=r"Rename mapillary_token\.txt\.txt"):
        read_token(token_file.parent)


@pytest.mark.parametrize("tile_answer", [None, Response(401), Response(403, b"Forbidden")])
def test_a_refused_token_is_the_users_to_mend_and_no_block(server, site, tile_answer):
    server.token = "MLY|1|other"
    server.intercept = lambda request: tile_answer if request.kind == "tile" else None
    for action in (check, lambda workspace: list(TileStore(workspace).get(tile_row(1)))):
        with pytest.raises(UserError, match="refused the token from MAPILLARY_TOKEN"):
            action(site())
    assert len(server.asked("tile")) == 1
    server.token, server.intercept = TOKEN, lambda request: None
    assert next(TileStore(site()).get(tile_row(1))).images == 20


def test_the_image_host_never_sees_the_token(server, site, ids):
    PhotoStore(site()).download(ids[:3], "256")
    assert {request.kind for request in server.log if SECRET in repr(request)} == {"lookup"}
    assert not any(SECRET in repr(request.query) for request in server.log)


@pytest.mark.parametrize("answer", ["timeout", "cut", "html", "block", graph_error(400, 100, f"Bad {TOKEN}")])
def test_the_token_reaches_no_error_log_or_file(server, site, ids, tmp_path, caplog, answer):
    caplog.set_level(logging.DEBUG)
    if answer == "block":
        server.block_after = 0
    server.intercept = lambda request: "500" if answer == "block" and request.kind != "tile" else answer
    seen = ""
    for work in (lambda: list(TileStore(site()).get(tile_row(1))), lambda: PhotoStore(site()).download(ids[:1], "256")):
        with pytest.raises(SurfacevisError) as caught:
            work()
        seen += "".join(traceback.format_exception(caught.value))
    assert SECRET not in seen + caplog.text + repr(contents(tmp_path))
