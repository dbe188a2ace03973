"""Importing shifted copies of Aachen, beside osm2pgsql, GDAL and osmosis."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.benchmarks.generated import job_of, make_workspace, shifted_copies
from scripts.benchmarks.harness import (
    SURFACEVIS,
    Row,
    Timing,
    best_of,
    is_quick,
    real_data,
    stopwatch,
    timed,
    timed_command,
    watching,
)
from surfacevis.roads import osmosis  # noqa: F401 - loading it is start-up
from surfacevis.roads.credential import read_credential
from surfacevis.roads.tags import KEYS
from surfacevis.steps.roads import work as roads
from surfacevis.steps.step3_intersect import work as step3_intersect
from tests.postgis import ADMIN, ADMIN_PASSWORD, HOST, Database, Server, running_server

COPIES = 16
GERMANY_MB = 4500
VERSION = "city"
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


def ours(root: Path, into_postgis: bool = False) -> int:
    """The highways read."""
    import surfacevis.roads.postgis  # noqa: F401 - start-up

    job = job_of(root, VERSION)
    with stopwatch():
        outcome = roads.run(job)
        if into_postgis:
            assert read_credential(root)
            step3_intersect.choose_matcher(job, root / outcome.facts.snapshot).start(set())
    return outcome.kept + outcome.dropped.get("unbuilt roads", 0)


def gdal(extract: Path) -> int:
    import pyogrio

    with stopwatch():
        return len(pyogrio.read_arrow(extract, layer="lines", where="highway IS NOT NULL")[1])


def with_osmosis(database: Database, extract: Path) -> None:
    with stopwatch():
        database.load_with_osmosis(extract)


def _osm2pgsql(server: Server, folder: Path, extract: Path) -> Timing:
    database = server.new_database()
    (folder / "roads.lua").write_text(_FLEX % ", ".join(map(repr, KEYS)))
    login = ["-H", HOST, "-P", server.port, "-U", ADMIN, "-d", database.name]
    command = ["osm2pgsql", *login, "-O", "flex", "-S", folder / "roads.lua", extract]
    timing = timed_command(*command, env={"PGPASSWORD": ADMIN_PASSWORD})
    timing.result = database.admin("SELECT count(*) FROM roads")[0][0]
    return timing


def _memory(folder: Path, extracts: list[Path]) -> Row:
    """Of the command and its decoder together. The system can take back mapped files, so they are given apart."""
    sizes, peaks = [extract.stat().st_size / 1e6 for extract in extracts], []
    for extract in extracts:
        with watching(os.getpid(), 0.05) as samples:
            _command(make_workspace(folder / "workspace", osm=str(extract)))
        peaks.append(np.max(samples, axis=0))
    projected = np.polyval(np.polyfit(sizes, peaks, 1), GERMANY_MB)
    note = "; ".join(
        f"{size:,.0f} MB of extract: {own:,.0f} MB, or {whole:,.0f} MB with mapped files"
        for size, (own, whole) in zip([*sizes, GERMANY_MB], [*peaks, projected], strict=True)
    )
    return Row("Import memory, projected to Germany", "", note=note)


def _xml_row(folder: Path, aachen: Path, scale: int) -> Row:
    extract = shifted_copies(aachen, scale, folder / "copies.osm")
    root = make_workspace(folder / "xml", osm=str(extract))
    timing = timed(ours, root)
    size = f"{extract.stat().st_size / 1e6:.0f} MB, {timing.result:,} highways"
    return Row("Import of XML", size, timing, _command(make_workspace(root, osm=str(extract))))


def _command(root: Path) -> Timing:
    return timed_command(*SURFACEVIS, "-C", root, "run", "--version", VERSION, "--dry-run")


def rows(folder: Path, scale: int) -> Iterator[Row]:
    if is_quick() and scale == 10:
        return
    aachen = real_data() / "street/osm/aachen.osm.pbf"
    extract = shifted_copies(aachen, COPIES * scale, folder / "copies.osm.pbf")
    root, small = folder / "workspace", scale == 1

    def fresh(database: Database | None = None) -> Path:
        make_workspace(root, osm=str(extract))
        if database:
            database.write_credential(root)
        return root

    repeats = 3 if small else 1
    embedded = best_of(repeats, lambda: timed(ours, fresh()))
    size = f"{extract.stat().st_size / 1e6:.0f} MB, {embedded.result:,} highways"
    command = _command(fresh())
    yield _xml_row(folder, aachen, scale)
    if not small:
        yield _memory(folder, [shifted_copies(aachen, COPIES, folder / "small.osm.pbf"), extract])
    with running_server() as server:
        peers = {"osm2pgsql flex": best_of(repeats, lambda: _osm2pgsql(server, folder, extract))}
        if small:
            peers["GDAL's bare read"] = timed(gdal, extract)
        for name, peer in peers.items():  # they leave out squares, or keep ways that lack nodes
            assert abs(peer.result / embedded.result - 1) < 0.05, (name, peer.result, embedded.result)
        yield Row("Import, embedded", size, embedded, command, peers)

        loaded = best_of(repeats, lambda: timed(ours, fresh(server.new_database()), True))
        with_peer = small and not is_quick()
        peers = {"osmosis": timed(with_osmosis, database := server.new_database(), extract)} if with_peer else {}
        yield Row("Import into PostGIS", size, loaded, None, peers)
        if with_peer:
            database.write_credential(make_workspace(root))
            read = timed(ours, root)
            assert read.result == embedded.result
            yield Row("Reading an osmosis database without `linestring`", size, read)
