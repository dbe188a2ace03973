import bz2
import gzip
import re
from concurrent.futures import ThreadPoolExecutor

import geopandas
import numpy as np
import osmium
import pytest
import shapely
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from surfacevis import geo
from surfacevis.errors import UserError
from surfacevis.roads import extract, opl, prepare, table
from surfacevis.steps.roads import work as roads
from tests.roads.world import GOOD_ASPHALT, at, make_job, read_osm, write_osm

WAYS = {1: ([at(0, 0), at(50, 0), at(100, 20)], GOOD_ASPHALT), 2: ([at(0, 50), at(90, 50)], {"highway": "motorway"})}


@pytest.fixture
def xml(tmp_path):
    return write_osm(tmp_path / "town.osm", WAYS)


@pytest.fixture
def pbf(xml):
    with osmium.SimpleWriter(path := xml.with_suffix(".osm.pbf")) as writer:
        osmium.apply(osmium.io.Reader(xml), writer)
    return path


def ways_first(text):
    nodes = b"".join(re.findall(rb"<node.*\n", text)[::-1])
    return re.sub(rb"<node.*\n", b"", text).replace(b"</osm>", nodes + b"</osm>")


@pytest.mark.parametrize(
    "change",
    [
        gzip.compress,
        bz2.compress,
        ways_first,
        lambda text: text.decode().replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: re.sub(rb"<way.*\n", lambda way: way[0] * 2, text),
    ],
)
def test_every_form_of_an_extract_gives_the_same_roads_whatever_its_name(tmp_path, xml, pbf, change):
    (other := tmp_path / "Köln, copy.pbf").write_bytes(change(xml.read_bytes()))
    expected = table.read_roads(make_job(tmp_path / "a", pbf).roads)
    assert list(expected["way_id"]) == [1, 2]
    assert table.read_roads(make_job(tmp_path / "b, c", other).roads).equals(expected)


def test_unusable_ways_are_counted(tmp_path):
    ways = {3: ([at(0, 0), None, at(9, 9)], GOOD_ASPHALT), 4: ([at(0, 0)], GOOD_ASPHALT), 5: ([], GOOD_ASPHALT)}
    ways |= {6: (WAYS[1][0], {"highway": "proposed"}), 7: (WAYS[1][0], {"waterway": "river"})}
    outcome = roads.run(make_job(tmp_path, write_osm(tmp_path / "town.osm", WAYS | ways)))
    assert (outcome.kept, outcome.dropped) == (2, {"ways with missing nodes": 3, "unbuilt roads": 1})


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (lambda xml, pbf: b"", "is empty"),
        (lambda xml, pbf: b"<!DOCTYPE HTML><html><title>302 Found</title>", "is a web page"),
        (lambda xml, pbf: b"PK\x03\x04", "not an OpenStreetMap extract"),
        (lambda xml, pbf: pbf[:-20], "cut off"),
        (lambda xml, pbf: pbf[:-40] + bytes(40), "damaged"),
        (lambda xml, pbf: xml[:-20], "cut off"),
        (lambda xml, pbf: gzip.compress(xml)[:-30], "cut off"),
        (lambda xml, pbf: xml.replace(b'lat="49', b'lat="x'), "damaged"),
        (lambda xml, pbf: xml.replace(b"highway", b"railway"), "holds no roads"),
        (lambda xml, pbf: re.sub(rb"<node.*", b"", xml), "2 ways with missing nodes"),
    ],
)
def test_bad_extract_is_refused_and_leaves_nothing(tmp_path, xml, pbf, content, words):
    (bad := tmp_path / "bad.osm.pbf").write_bytes(content(xml.read_bytes(), pbf.read_bytes()))
    with pytest.raises(UserError, match=words):
        make_job(tmp_path, bad)
    assert not list(tmp_path.glob("data/roads/*"))


def test_check_notices_a_cut_anywhere_but_between_blocks(pbf):
    whole, passed = pbf.read_bytes(), []
    for length in range(len(whole) + 1):
        pbf.write_bytes(whole[:length])
        try:
            extract.check(pbf)
            passed.append(length)
        except UserError:
            pass
    assert len(passed) == 3  # after the header, the nodes and the ways
    assert passed[-1] == len(whole)


@pytest.mark.parametrize(("name", "words"), [(None, "Set 'osm'"), ("nowhere.pbf", "Cannot read the extract")])
def test_missing_source_says_what_to_set(tmp_path, name, words):
    with pytest.raises(UserError, match=words):
        make_job(tmp_path, name)


def test_versions_share_one_snapshot_which_is_mended_if_damaged(tmp_path, pbf, monkeypatch):
    job = make_job(tmp_path, pbf)
    (job.roads / table.ROADS_FILE).write_bytes(b"PAR1")
    (job.roads.parent / ".partial-killed").mkdir()
    reads, import_roads = [], extract.import_roads
    monkeypatch.setattr(extract, "import_roads", lambda *arguments: reads.append(1) or import_roads(*arguments))
    with ThreadPoolExecutor() as threads:
        folders = set(threads.map(roads.snapshot, [job, job.of("test")]))
    assert (folders, len(reads)) == (set(job.roads.parent.iterdir()), 1)
    assert len(geopandas.read_parquet(job.roads / table.ROADS_FILE)) == 2


def test_near_roads_looks_at_the_kinds_asked_for(tmp_path, pbf):
    lon, lat = np.array([at(40, 0), at(40, 59), at(40, 61), (0, 0), (np.nan, 0)]).T
    near = table.near_roads(make_job(tmp_path, pbf).roads, lon, lat, ["motorway"], 10)
    assert list(near) == [False, True, False, False, False]


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 1000))
def test_road_tiles_are_those_within_ten_metres(tmp_path, seed):
    rng = np.random.default_rng(seed)
    corner = geo.lon_lat(*rng.integers(2000, 14000, 2))
    points = [at(*point, corner) for point in rng.normal(0, rng.choice([20, 4000]), (3, 2))]
    snapshot = make_job(tmp_path, write_osm(tmp_path / "town.osm", {1: (points, GOOD_ASPHALT)})).roads
    line = table.read_roads(snapshot).geometry
    line = line.segmentize(0.001).to_crs(line.estimate_utm_crs())
    inner, outer = (geo.tiles_touching(line.buffer(metres).to_crs(4326)[0]) for metres in (9.9, 18))
    assert inner <= table.road_tiles(snapshot) <= outer


def test_real_extract_read_in_many_pieces_equals_what_osmium_reads(real_data, tmp_path, monkeypatch):
    monkeypatch.setattr(opl, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(prepare, "_GROUP_ROWS", 100)
    monkeypatch.setattr(prepare, "_MERGE_ROWS", 500)
    path = real_data / "street/osm/berlin-miraustr.osm.pbf"
    job = make_job(tmp_path, path)
    ways, found = read_osm(path), table.read_roads(job.roads)
    assert len(found) + roads.run(job).dropped.get("unbuilt roads", 0) == 3035
    for road in found.fillna({"name": ""}).itertuples():
        points, tags = ways[road.way_id]
        assert (list(road.geometry.coords), road.highway, road.name) == (points, tags["highway"], tags.get("name", ""))

    box = (13.31, 52.58, 13.315, 52.585)
    inside = found[found.envelope.intersects(shapely.box(*box))]
    assert list(table.read_roads(job.roads, ["way_id"], box)["way_id"]) == list(inside["way_id"]) != []
    middles = np.array([line.coords[len(line.coords) // 2] for line in found.geometry])
    expected = found.assign(tile=geo.tiles_of(*middles.T)).groupby(["tile", "surface"]).size()
    assert table.tag_counts(job.roads).groupby(["tile", "surface"])["ways"].sum().to_dict() == expected.to_dict()
