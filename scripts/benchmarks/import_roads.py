"""Importing shifted copies of Aachen, beside osm2pgsql, GDAL and osmosis."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import osmium

from scripts.benchmarks.harness import SURFACEVIS, Row, Timing, best_of, real_data, stopwatch, timed, timed_command

COPIES = 16
GERMANY_MB = 4500
_TO_PBF = """
import osmium, sys
with osmium.SimpleWriter(sys.argv[1]) as writer:
    osmium.apply(osmium.io.Reader(osmium.io.File("-", "opl")), writer)
"""
_FLEX = """
local keys = {%s}
local columns = {{column = 'geom', type = 'linestring', projection = 4326, not_null = true}}
for _, key in ipairs(keys) do table.insert(columns, {column = key, type = 'text'}) end
local roads = osm2pgsql.define_way_table('roads', columns)
function osm2pgsql.process_way(way)
    if not way.tags.highway then return end
    local row = {geom = way:as_linestring()}
    for _, key in ipairs(keys) do row[key] = way.tags[key] end
    roads:insert(row)
end
"""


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


def _workspace(root: Path, extract: Path) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    (root / "surfacevis.yaml").write_text(f"osm: {extract}\n")
    return root


def ours(root: Path) -> tuple[int, float]:
    """The highways read, and the peak memory of the process that decodes them."""
    import pandas  # noqa: F401 - Arrow loads it on first use, which is start-up

    from surfacevis.roads import postgis
    from surfacevis.roads.credential import read_credential
    from surfacevis.roads.schema import schema_name
    from surfacevis.runner.workspace import Workspace
    from surfacevis.steps import roads
    from surfacevis.steps.job import Job

    workspace = Workspace(root)
    job = Job(workspace, workspace.versions["V0.5"])
    with stopwatch():
        outcome = roads.run(job)
        if read_credential(root):
            snapshot = workspace.path(outcome.facts["snapshot"])
            postgis.PostgisMatcher(root, schema_name(workspace), "V0.5", snapshot).start(set())
    import resource

    return outcome.kept + outcome.dropped.get("unbuilt roads", 0), resource.getrusage(
        resource.RUSAGE_CHILDREN
    ).ru_maxrss


def gdal(extract: Path) -> int:
    import pyogrio

    with stopwatch():
        return len(pyogrio.read_arrow(extract, layer="lines", where="highway IS NOT NULL")[1])


def osmosis(database, extract: Path) -> None:
    with stopwatch():
        database.load_with_osmosis(extract)


def _osm2pgsql(server, folder: Path, extract: Path) -> Timing:
    from surfacevis.roads.tags import KEYS
    from tests.postgis import ADMIN, ADMIN_PASSWORD, HOST

    database = server.new_database()
    (folder / "roads.lua").write_text(_FLEX % ", ".join(map(repr, KEYS)))
    login = ["-H", HOST, "-P", server.port, "-U", ADMIN, "-d", database.name]
    command = ["osm2pgsql", *login, "-O", "flex", "-S", folder / "roads.lua", extract]
    timing = timed_command(*command, env={"PGPASSWORD": ADMIN_PASSWORD})
    timing.result = database.admin("SELECT count(*) FROM roads")[0][0]
    return timing


def rows(folder: Path, scale: int) -> Iterator[Row]:
    from tests.postgis import running_server

    extract = shifted_copies(real_data() / "street/osm/aachen.osm.pbf", COPIES * scale, folder / "copies.osm.pbf")
    megabytes, root, repeats = extract.stat().st_size / 1e6, folder / "workspace", 3 if scale == 1 else 1
    embedded = best_of(repeats, lambda: timed(ours, _workspace(root, extract)))
    highways, decoder_kb = embedded.result
    size = f"{COPIES * scale} copies of Aachen: {megabytes:.0f} MB, {highways:,} highways"
    command = timed_command(*SURFACEVIS, "-C", _workspace(root, extract), "run", "--version", "V0.5", "--dry-run")
    with running_server() as server:
        peers = {"osm2pgsql flex": best_of(repeats, lambda: _osm2pgsql(server, folder, extract))}
        peers["GDAL's bare read"] = timed(gdal, extract)
        for name, peer in peers.items():  # they leave out squares, or keep ways that lack nodes
            assert abs(peer.result / highways - 1) < 0.05, (name, peer.result, highways)
        note = f"our decoder takes another {decoder_kb / 1024:,.0f} MB"
        yield Row("Import, embedded", size, embedded, command, peers, "1.5× osm2pgsql", note)

        server.new_database().write_credential(_workspace(root, extract))
        loaded = timed(ours, root)
        if scale > 1:
            yield Row("Import into PostGIS", size, loaded, note="osmosis runs at the small size only")
            return
        database = server.new_database()
        peers = {"osmosis": timed(osmosis, database, extract)}
        yield Row("Import into PostGIS", size, loaded, None, peers, "5× osmosis")

        database.write_credential(reader := folder / "reader")
        read = timed(from_database, reader)
        assert read.result == highways
        yield Row("Reading an osmosis database without `linestring`", size, read)


def from_database(root: Path) -> int:
    from surfacevis.roads import osmosis  # noqa: F401 - start-up
    from surfacevis.runner.workspace import Workspace
    from surfacevis.steps import roads
    from surfacevis.steps.job import Job

    workspace = Workspace(root)
    with stopwatch():
        outcome = roads.run(Job(workspace, workspace.versions["V0.5"]))
    return outcome.kept + outcome.dropped.get("unbuilt roads", 0)
