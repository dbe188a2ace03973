"""Real extracts, with generated photo positions served by the stand-in, and real tiles."""

import pytest

from surfacevis import geo
from tests.roads.world import GOOD_ASPHALT, read_osm, write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import Site, photos_on, tile_box


@pytest.mark.parametrize("town", ["aachen", "berlin-miraustr", "darmstadt-hbf", "heidelberg"])
def test_each_real_extract_reaches_batches(town, real_data, tmp_path, cli):
    extract = real_data / "street" / "osm" / f"{town}.osm.pbf"
    with Mapillary(photos_on(read_osm(extract), 3000)) as server:
        site = Site(tmp_path, server, extract)
        for version, chunk, annotators in (("V0.5", "c0", 3), ("city", "all", 1)):
            assert f"answers to {version}/{chunk}" in cli("-C", tmp_path, "run", "--version", version).stdout
            tasks = site.tasks(version, chunk)
            assert len(tasks) == annotators
            assert {photo for ids in tasks.values() for photo in ids} == set(
                site.table("selection", version, chunk)["image_id"]
            )
        assert set(site.table("selection", "city")["split"]) == {"train", "test"}

        server.log.clear()
        matches = site.table("matches", "V0.5")
        assert "step 3 intersect" in cli("-C", tmp_path, "run-step", 3, "--version", "V0.5", "--force").stdout
        assert site.table("matches", "V0.5").equals(matches)
        assert (site.run("V0.5").ran, site.run("city").ran, server.log) == ([], [], [])


def test_the_same_pipeline_runs_on_postgis(real_data, tmp_path, database):
    extract = real_data / "street" / "osm" / "darmstadt-hbf.osm.pbf"
    with Mapillary(photos_on(read_osm(extract), 1000)) as server:
        sites = [Site(tmp_path / name, server, extract) for name in ("embedded", "postgis")]
        database.write_credential(sites[1].root)
        for site in sites:
            site.run("city")
    for table in ("matches", "selection"):
        assert sites[0].table(table, "city").equals(sites[1].table(table, "city"))
    assert sites[0].tasks("city", "all") == sites[1].tasks("city", "all")


def site_with_real_tiles(root, server, real_data, tiles):
    ways = {}
    for x, y in tiles:
        server.tiles[geo.tile_id(x, y)] = (real_data / f"street/mapillary/mly1_public-2-14-{x}-{y}.mvt").read_bytes()
        west, south, east, north = tile_box(x, y)
        ways[len(ways) + 1] = ([(west, south), (east, north)], GOOD_ASPHALT)
    return Site(root, server, write_osm(root / "road.osm", ways))


def test_the_real_tile_gives_its_360_photos(real_data, tmp_path):
    with Mapillary(tiles={}) as server:
        site = site_with_real_tiles(tmp_path, server, real_data, [(8738, 5555)])
        site.run("city", until=2)
    images = site.table("images", "city")
    assert (images["image_id"].nunique(), images["sequence_id"].nunique()) == (360, 51)


def test_tiles_whose_ids_are_empty_get_a_clear_account(real_data, tmp_path, cli):
    with Mapillary(tiles={}) as server:
        site_with_real_tiles(tmp_path, server, real_data, [(3251, 6257), (3252, 6257), (3251, 6258)])
        refused = cli("-C", tmp_path, "run", "--version", "city", exit_code=2)
    assert "no usable photos" in refused.stderr
    assert "47,846" in refused.stderr
