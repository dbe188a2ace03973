import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from surfacevis.errors import TryLaterError, UserError
from surfacevis.roads.geofabrik import fetch_extract

PAGE = b"<!DOCTYPE html><html>Moved</html>"
REGIONS = {
    "europe/germany/bremen": "Bremen",
    "europe/germany/bayern/oberbayern": "Oberbayern",
    "europe/germany/thueringen": "Thüringen",
    "europe/france/ile-de-france": "Ile-de-France",
    "europe/france/bretagne": "Bretagne",
    "europe/czech-republic": "Czechia",
    "europe/georgia": "Georgia",
    "north-america/us/georgia": "us/georgia",
}
INDEX = {
    "features": [
        {"properties": {"name": name, "urls": {"pbf": f"https://download.geofabrik.de/{path}-latest.osm.pbf"}}}
        for path, name in REGIONS.items()
    ]
}


def extract(filler):
    return b'<osm version="0.6">' + filler * 400_000 + b"</osm>"


class Geofabrik(BaseHTTPRequestHandler):
    """`-latest` redirects to a dated file, and its own md5 is a day behind."""

    def do_GET(self):
        site, path = self.server, self.path
        dated = f"/europe/germany/bremen-{site.day}.osm.pbf"
        if path == "/europe/germany/bremen-latest.osm.pbf":
            self.answer(302, PAGE, Location=dated)
        elif path == "/europe/germany/bremen-latest.osm.pbf.md5":
            self.answer(200, b"0" * 32)
        elif path == f"{dated}.md5" and site.has_md5:
            self.answer(200, f"{site.md5 or hashlib.md5(site.content).hexdigest()}  some-name.osm.pbf\n".encode())
        elif path in (dated, "/own.osm"):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if site.ranges else 0
            site.starts.append(start)
            end = site.cut_at and max(site.cut_at - start, 0)
            self.answer(site.status or (206 if start else 200), site.content[start:], end)
        elif path == "/index-v1-nogeom.json" and site.has_index:
            self.answer(200, json.dumps(INDEX).encode())
        elif path[1:].removesuffix("-latest.osm.pbf") in REGIONS:
            self.answer(200, f'<osm version="0.6"><!-- {path} --></osm>'.encode())
        elif path == "/page":
            self.answer(200, PAGE, **{"Content-Type": "text/html"})
        else:
            self.answer(404, PAGE)

    def answer(self, status, body, end=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:end])

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Geofabrik) as server:
        vars(server).update(day="260301", content=extract(b" "), md5=None, has_md5=True, ranges=True, starts=[])
        vars(server).update(has_index=True, cut_at=None, status=None, url=f"http://127.0.0.1:{server.server_port}")
        server.handle_error = lambda *_: None  # the client hangs up once it has seen the headers
        monkeypatch.setenv("SURFACEVIS_GEOFABRIK_URL", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def break_off(site, folder):
    site.cut_at = 200_000
    with pytest.raises(TryLaterError, match="resume the download"):
        fetch_extract("bremen", folder)
    assert not list(folder.glob("[!.]*"))
    site.cut_at, site.starts = None, []


@pytest.mark.parametrize(
    "typed",
    ["bremen", " Bremen", "germany/bremen", "/europe/germany/bremen/", "{}/europe/germany/bremen-latest.osm.pbf"],
)
def test_region_or_url_gives_the_dated_file_checked_against_its_own_md5(site, tmp_path, typed):
    path = fetch_extract(typed.format(site.url), tmp_path)
    assert list(tmp_path.glob("[!.]*")) == [path] == [tmp_path / "bremen-260301.osm.pbf"]
    assert path.read_bytes() == site.content


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        ("oberbayern", "europe/germany/bayern/oberbayern"),
        ("Bretagne", "europe/france/bretagne"),
        ("Île de France", "europe/france/ile-de-france"),
        ("Thüringen", "europe/germany/thueringen"),
        ("czechia", "europe/czech-republic"),
        ("us/georgia", "north-america/us/georgia"),
        ("europe/georgia", "europe/georgia"),
    ],
)
def test_names_are_looked_up_in_the_index(site, tmp_path, typed, path):
    assert f" /{path}-latest" in fetch_extract(typed, tmp_path).read_text()


@pytest.mark.parametrize("has_index", [True, False])
def test_ambiguous_name_lists_the_choices_also_on_a_mirror_without_the_index(site, tmp_path, has_index):
    site.has_index = has_index
    with pytest.raises(UserError, match="one of: europe/georgia, north-america/us/georgia"):
        fetch_extract("georgia", tmp_path)
    assert fetch_extract("bremen", tmp_path).read_bytes() == site.content


def test_file_that_is_there_is_not_downloaded_again(site, tmp_path):
    before = fetch_extract("bremen", tmp_path).stat().st_ino
    assert fetch_extract("bremen", tmp_path).stat().st_ino == before


@pytest.mark.parametrize("ranges", [True, False])
def test_broken_download_is_resumed_where_the_server_allows(site, tmp_path, ranges):
    site.ranges = ranges
    break_off(site, tmp_path)
    assert fetch_extract("bremen", tmp_path).read_bytes() == site.content
    assert (site.starts[-1] > 100_000) == ranges


def test_yesterdays_half_is_not_joined_to_todays(site, tmp_path):
    break_off(site, tmp_path)
    site.day, site.content = "260302", extract(b"\n")
    assert fetch_extract("bremen", tmp_path).read_bytes() == site.content
    assert [path.name for path in tmp_path.iterdir() if path.is_file()] == ["bremen-260302.osm.pbf"]


def test_own_file_of_the_same_name_is_kept(site, tmp_path):
    (tmp_path / "own.osm").write_bytes(b"my edits")
    assert fetch_extract(f"{site.url}/own.osm", tmp_path).read_bytes() == site.content
    assert [path.read_bytes() for path in tmp_path.glob("kept-*/own.osm")] == [b"my edits"]


def test_url_without_md5_is_taken_with_a_warning(site, tmp_path, caplog):
    assert fetch_extract(f"{site.url}/own.osm", tmp_path).read_bytes() == site.content
    assert "no .md5" in caplog.text


@pytest.mark.parametrize(
    ("typed", "change", "error", "words"),
    [
        ("bremen", {"md5": "f" * 32}, TryLaterError, "does not match its md5"),
        ("bremen", {"status": 503}, TryLaterError, "answered 503"),
        ("bremen", {"status": 403}, UserError, "refuses access"),
        ("bremen", {"content": PAGE}, UserError, "web page"),
        ("{}/own.osm", {"content": extract(b" ")[:-9]}, UserError, "damaged"),
        ("{}/page", {}, UserError, "web page"),
        ("atlantis", {}, UserError, "no region 'atlantis'"),
        ("bretange", {}, UserError, "Did you mean europe/france/bretagne"),
        ("europe/france/bretange", {}, UserError, "Did you mean europe/france/bretagne"),
        ("europe/oberbayern", {}, UserError, "Did you mean europe/germany/bayern/oberbayern"),
        ("north-america/georgia", {}, UserError, "Did you mean europe/georgia or north-america/us/georgia"),
        ("../bremen", {}, UserError, "neither a URL nor"),
    ],
)
def test_failure_is_explained_and_leaves_no_file(site, tmp_path, typed, change, error, words):
    vars(site).update(change)
    with pytest.raises(error, match=words):
        fetch_extract(typed.format(site.url), tmp_path)
    assert not list(tmp_path.iterdir())
