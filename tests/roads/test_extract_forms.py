"""OSM data as editors, Overpass and osmium write it."""

import bz2
import gzip
import json
import random
from pathlib import Path
from tempfile import mkdtemp

import osmium
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surfacevis.errors import UserError
from surfacevis.roads import extract, opl, osm_text, table
from surfacevis.vision.vectors import read_buildings
from tests.stand_ins.vector_tiles import varint

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

LINE = [(8.0, 50.0), (8.5, 50.0)]
NODES = "<node id='1' lon='8' lat='50'/><node id='2' lon='8.5' lat='50'/>"
REFS, TAGS = "<nd ref='1'/><nd ref='2'/>", "<tag k='highway' v='path'/><tag k='surface' v='sett'/>"
WAY = f"<way id='7'>{REFS}{TAGS}</way>"
OPL_NODES, OPL_WAY = ["n1 v1 x8 y50", "n2 v1 x8.5 y50"], "w7 v2 Thighway=path,surface=sett Nn1,n2"
JSON_WAY = {"type": "way", "id": 7, "tags": {"highway": "path", "surface": "sett", "name": None, "tunnel": 0}}
JSON_LINE = [{"lon": lon, "lat": lat} for lon, lat in LINE]
TIMED_OUT = 'runtime error: Query timed out in "print" at line 4 after 26 seconds.'


def xml(body):
    return f"<?xml version='1.0'?>\n<osm version='0.6'>{body}</osm>".encode()


def overpass_json(*elements, **more):
    return json.dumps({"version": 0.6, "elements": elements, **more}).encode()


def pbf(folder, lines, options=""):
    (source := folder / "source.opl").write_text("\n".join(lines) + "\n")
    with osmium.SimpleWriter(osmium.io.File(str(path := folder / "town.pbf"), f"pbf{options}")) as writer:
        osmium.apply(osmium.io.Reader(source), writer)
    return path


def read(folder, content):
    """Each road's surface and line by id, and what was dropped."""
    if isinstance(content, bytes):
        (folder / "town.osm").write_bytes(content)
    path = content if isinstance(content, Path) else folder / "town.osm"
    snapshot, scratch = Path(mkdtemp(dir=folder)), Path(mkdtemp(dir=folder))
    _, dropped = extract.import_roads(path, snapshot, scratch)
    roads = table.read_roads(snapshot)
    assert roads["way_id"].is_unique
    return {road.way_id: (road.surface, list(road.geometry.coords)) for road in roads.itertuples()}, dict(dropped)


TEXTS = {
    "out geom": xml(f"<way id='7'><bounds/><nd ref='1' lon='8' lat='50'/><nd ref='2' lon='8.5' lat='50'/>{TAGS}</way>"),
    "out tags geom": xml(f"<way id='7'><nd lon='8' lat='50'/><nd lon='8.5' lat='50'/>{TAGS}</way>"),
    "repeated without tags": xml(f"{WAY}{NODES}<way id='7'>{REFS}</way><node id='1'/>"),
    "new nodes": xml((WAY + NODES).replace("'1'", "'-1'")),
    "harmless remark": xml(f"{NODES}{WAY}<remark>runtime remark: Timeout is 180</remark>"),
    "bzip2 streams": b"".join(map(bz2.compress, (xml(NODES + WAY)[:-9], xml(NODES + WAY)[-9:]))),
    "gzip streams": b"".join(map(gzip.compress, (xml(NODES + WAY)[:9], xml(NODES + WAY)[9:]))),
    "UTF-16": xml(NODES + WAY).decode().encode("utf-16"),
    "JSON with geometry": overpass_json(JSON_WAY | {"geometry": JSON_LINE}),
    "JSON with nodes": overpass_json(
        JSON_WAY | {"nodes": [1, 2]}, *({"type": "node", "id": n, **at} for n, at in enumerate(JSON_LINE, 1))
    ),
    "OPL": "\n".join([*OPL_NODES, OPL_WAY, ""]).encode(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_every_text_form_gives_the_road(tmp_path, form):
    assert read(tmp_path, TEXTS[form])[0] == {7: ("sett", LINE)}


@pytest.mark.parametrize(
    ("lines", "options"),
    [
        ([OPL_WAY, *OPL_NODES], ""),
        ([OPL_NODES[0], OPL_WAY, OPL_NODES[1]], ""),
        (["n-1 x8 y50", OPL_NODES[1], OPL_WAY.replace("n1", "n-1")], ""),
        (["n9 x1 y1", OPL_WAY.replace("n1,n2", "n1x8y50,n2x8.5y50")], ",locations_on_ways=true"),
        ([*OPL_NODES, "n3 v1 x9 y51", "w7 v1 Thighway=path,surface=dirt Nn3,n1", OPL_WAY], ""),
        (["n1 v1 x7 y49", "n1 v2 x8 y50", OPL_NODES[1], OPL_WAY], ""),
        ([*OPL_NODES, OPL_WAY, "w8 v1 Thighway=path Nn1,n2", "w8 v2 dD"], ",history=true"),
    ],
    ids=["ways first", "a node last", "new node", "positions on ways", "older way", "moved node", "history"],
)
def test_every_form_of_pbf_gives_the_road(tmp_path, lines, options):
    assert read(tmp_path, pbf(tmp_path, lines, options))[0] == {7: ("sett", LINE)}


def test_o5m_gives_the_road(tmp_path):
    def record(kind, body):
        return bytes([kind]) + varint(len(body)) + body

    def node(east, north):  # each number is twice its step from the one before
        return record(0x10, b"\x02\0" + varint(round(east * 2e7)) + varint(round(north * 2e7)))

    way = record(0x11, b"\x0e\0\x02\x02\x02" + b"\0highway\0path\0" + b"\0surface\0sett\0")
    content = b"\xff\xe0\x04o5m2" + node(8, 50) + node(0.5, 0) + b"\xff" + way + b"\xfe"
    assert read(tmp_path, content)[0] == {7: ("sett", LINE)}


def test_clipped_extract_is_read_in_one_pass(tmp_path, monkeypatch):
    monkeypatch.delattr(extract, "read_ways_in_any_order")
    path = pbf(tmp_path, [*OPL_NODES, "n4 x9 y50", OPL_WAY, "w8 Thighway=path Nn2,n3"])
    assert read(tmp_path, path) == ({7: ("sett", LINE)}, {"ways with missing nodes": 1})


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_plain_xml_is_read_in_one_pass(tmp_path, monkeypatch, pack):
    monkeypatch.delattr(extract, "read_ways_in_any_order")
    assert read(tmp_path, pack(xml(NODES + WAY)))[0] == {7: ("sett", LINE)}


@pytest.mark.parametrize("block_bytes", [64, 67, 71, 1000])
@pytest.mark.parametrize(
    ("more", "roads"),
    [
        (f"<way id='8' action = 'delete'>{REFS}{TAGS}</way>", {}),
        (f"<way id='8' visible='false'>{REFS}{TAGS}</way>", {}),
        (f"<way id='8' version='1'>{REFS}{TAGS}</way><way id='8' version='2'>{REFS}</way>", {}),
        (f"<way version='1' id='8'>{REFS}{TAGS}</way><way version='2' id='8'>{REFS}</way>", {}),
        (f"<way id='8'><nd ref='1'/><nd ref='3' lat='50' lon='8.5'/>{TAGS}</way>", {8: ("sett", LINE)}),
    ],
)
def test_one_oddity_in_plain_xml_is_noticed_wherever_a_block_ends(tmp_path, monkeypatch, block_bytes, more, roads):
    monkeypatch.setattr(osm_text, "MEGABYTE", block_bytes)
    assert read(tmp_path, xml(NODES + WAY + more))[0] == {7: ("sett", LINE)} | roads


def test_what_an_editor_deleted_is_left_out_and_counted(tmp_path):
    deleted = f"<way id='8' action='delete' visible='true'>{REFS}{TAGS}</way>"
    on_deleted_node = f"<node id='3' action='delete' lon='9' lat='50'/><way id='9'>{REFS}<nd ref='3'/>{TAGS}</way>"
    roads, dropped = read(tmp_path, xml(NODES + WAY.replace("'7'", "'-7'") + deleted + on_deleted_node))
    assert (roads, dropped) == ({-7: ("sett", LINE)}, {"deleted ways": 1, "ways with missing nodes": 1})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (xml(f"{NODES}{WAY}<remark> {TIMED_OUT} </remark>"), "cut off.*Query timed out"),
        (overpass_json(JSON_WAY | {"geometry": JSON_LINE}, remark=TIMED_OUT), "cut off.*Query timed out"),
        (overpass_json(JSON_WAY)[:-9], "cut off"),
        (xml(WAY), "out geom"),
        (xml(f"<way id='7'><center lon='8' lat='50'/>{TAGS}</way>"), "out geom"),
        (f"<osmChange version='0.6'><create>{NODES}{WAY}</create></osmChange>".encode(), "apply-changes"),
        (xml(f"<action type='create'>{WAY}</action>"), "apply-changes"),
    ],
)
def test_refusal_names_the_cause_and_the_cure(tmp_path, content, words):
    with pytest.raises(UserError, match=words):
        read(tmp_path, content)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_any_history_in_any_order_gives_the_newest_map(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(opl, "BATCH_BYTES", 100)
    dice, entries, nodes, expected = random.Random(seed), [NODES, WAY], {}, {7: ("sett", LINE)}
    for node in (-5, -4, 3, 4, 5):
        for version in range(1, dice.randint(2, 4)):
            lon, lat, visible = dice.randint(0, 9), dice.randint(0, 9), dice.random() < 0.9
            nodes[node] = (lon, lat) if visible else None
            state = f"lon='{lon}' lat='{lat}'" if visible else "visible='false'"
            entries.append(f"<node id='{node}' version='{version}' {state}/>")
    for way in (-2, -1, 1, 2):
        for version in range(1, dice.randint(2, 4)):
            refs, key, gone = (
                dice.sample(list(nodes), 2),
                dice.choice(["highway"] * 3 + ["barrier"]),
                dice.random() < 0.2,
            )
            surface = f"a, b=%{version}%"
            body = "".join(f"<nd ref='{ref}'/>" for ref in refs) + f"<tag k='{key}' v='path'/>"
            about = f"id='{way}' version='{version}' action='{'delete' if gone else 'modify'}'"
            entries.append(f"<way {about}>{body}<tag k='surface' v='{surface}'/></way>")
        if key == "highway" and not gone and all(map(nodes.get, refs)):
            expected[way] = (surface, [nodes[ref] for ref in refs])
    dice.shuffle(entries)
    assert read(tmp_path, xml("".join(entries)))[0] == expected


def test_buildings_of_an_edited_file_are_the_current_ones(tmp_path):
    def building(way, west, action="modify"):
        corners = [(west, 50), (west + 0.1, 50), (west, 50.1)]
        ids = [way * 10 + number for number in range(3)]
        refs = "".join(f"<nd ref='{ref}'/>" for ref in [*ids, ids[0]])
        nodes = "".join(f"<node id='{ref}' lon='{x}' lat='{y}'/>" for ref, (x, y) in zip(ids, corners, strict=True))
        return f"<way id='{way}' action='{action}'>{refs}<tag k='building' v='yes'/></way>{nodes}"

    (path := tmp_path / "town.osm").write_bytes(xml(building(2, 8) + building(-1, 8.2) + building(1, 8.4, "delete")))
    assert sorted(read_buildings(path, (7, 49, 9, 51)).bounds["minx"]) == pytest.approx([8, 8.2])
