"""Every source of roads and both engines, against brute force and against another project's distances."""

import shutil

import numpy as np
import pandas as pd
import pyproj
import shapely

from surfacevis.roads.table import read_roads
from surfacevis.steps.roads import work as roads
from tests.postgis import OSMOSIS_SCRIPTS, USER
from tests.roads.world import (
    GOOD_ASPHALT,
    assert_same,
    at,
    brute_force,
    make_job,
    match,
    photos_along,
    read_osm,
    write_osm,
)


class Comparison:
    def __init__(self, folder, extract, database):
        ways = read_osm(extract)
        self.root, self.database, self.photos = folder / "postgis", database, photos_along(ways, 3000)
        self.job = make_job(folder / "embedded", extract)
        self.matches = match(self.job, self.photos)
        assert len(self.matches) > 1000
        assert_same(self.matches, brute_force(ways, self.photos))
        assert database.sql("SELECT rolsuper FROM pg_roles WHERE rolname = %s", USER) == [(False,)]

    def check_postgis(self, extract=None):
        shutil.rmtree(self.root, ignore_errors=True)
        self.database.write_credential(self.root)
        job = make_job(self.root, extract)
        assert roads.run(job).dropped == roads.run(self.job).dropped
        assert read_roads(job.roads).equals(read_roads(self.job.roads))
        pd.testing.assert_frame_equal(match(job, self.photos), self.matches, check_exact=True)


def test_heidelberg_is_the_same_embedded_loaded_by_us_and_loaded_by_osmosis(real_data, database, osmosis, tmp_path):
    extract = real_data / "street/osm/heidelberg.osm.pbf"
    comparison = Comparison(tmp_path, extract, database)
    comparison.check_postgis(extract)
    database.load_with_osmosis(extract)
    comparison.check_postgis()


def test_southwestern_town_is_the_same_with_null_and_without_linestring(real_data, database, osmosis, tmp_path):
    """Darmstadt's station, moved to Santiago de Chile, and two ways that osmosis would mend or keep."""
    ways = read_osm(real_data / "street/osm/darmstadt-hbf.osm.pbf")
    ways = {way: ([(lon - 79.3, lat - 83.3) for lon, lat in points], tags) for way, (points, tags) in ways.items()}
    ways |= {1: ([at(0, 0), None, at(9, 9)], GOOD_ASPHALT), 2: ([at(0, 0)], GOOD_ASPHALT)}
    extract = write_osm(tmp_path / "santiago.osm", ways)
    comparison = Comparison(tmp_path, extract, database)
    comparison.check_postgis(extract)
    database.load_with_osmosis(extract, linestring=True)
    assert database.sql("SELECT count(linestring) > 500 FROM ways") == [(True,)]
    comparison.check_postgis()
    database.admin("ALTER TABLE ways DROP COLUMN linestring")
    comparison.check_postgis()
    database.admin((OSMOSIS_SCRIPTS / "pgsnapshot_schema_0.6_linestring.sql").read_text())
    assert database.sql("SELECT count(linestring) FROM ways") == [(0,)]
    comparison.check_postgis()


def test_stuttgart_distances_agree_within_one_percent_or_one_centimetre(real_data, root):
    snapped = pd.read_csv(real_data / "street/mapillary/stuttgart_nearest_road.csv")
    to_degrees = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform
    lines = [shapely.get_coordinates(shapely.from_wkt(wkt)) for wkt in snapped["road_wkt_utm32n"].unique()]
    ways = {row: (list(zip(*to_degrees(*line.T), strict=True)), GOOD_ASPHALT) for row, line in enumerate(lines, 1)}
    job = make_job(root, write_osm(root / "stuttgart.osm", ways), trim=0, max_distance_m=100)
    matches = match(job, snapped[["lon", "lat"]].to_numpy())
    expected = snapped["snap_dist"].to_numpy()[matches["image_id"].astype(int)]
    assert len(matches) == 1289
    assert np.all(np.abs(matches["distance_m"] - expected) <= np.maximum(0.01 * expected, 0.01))
