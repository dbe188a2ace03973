import geopandas
import pandas as pd
import pyarrow.parquet as pq
import shapely

from tests.imagery.world import save_photo
from tests.roads.world import GOOD_ASPHALT, write_osm

PLACES = {"west": 8.01, "middle": 8.06, "east": 8.11}


def test_no_layer_of_a_test_city_reaches_training(cli, tmp_path):
    ways = {n: ([(lon - 0.001, 50.01), (lon + 0.001, 50.01)], GOOD_ASPHALT) for n, lon in enumerate(PLACES.values(), 1)}
    write_osm(tmp_path / "town.osm", ways)
    for seed, (name, lon) in enumerate(PLACES.items()):
        save_photo(tmp_path / "photos" / name / f"{name}.jpg", lon, 50.01, seed=seed)
        if name != "east":
            part = shapely.Point(lon, 50.01).buffer(0.002)
            geopandas.GeoSeries([part], crs=4326).to_file(tmp_path / "city.gpkg", layer=name)
    (tmp_path / "surfacevis.yaml").write_text(
        "osm: town.osm\nimagery: {source: folder, path: photos}\ntest_cities: [{name: Twin, area: city.gpkg}]\n"
    )

    def selected(version):
        cli("-C", tmp_path, "export", "selection", "--version", version, "-o", tmp_path / f"{version}.csv")
        return sorted(pd.read_csv(tmp_path / f"{version}.csv")["image_id"].str.partition("-")[0])

    cli("-C", tmp_path, "run", "--version", "city", "--until", 4)
    assert (selected("test"), selected("city")) == (["middle", "west"], ["east"])

    # A tile stored by the first release has fewer columns.
    stored = min(tmp_path.glob("data/tiles/*/*/*.parquet"))
    older = pq.ParquetFile(stored).read().drop_columns(["source_file", "source_seconds"])
    facts = {"surfacevis": pq.read_metadata(stored).metadata[b"surfacevis"]}
    pq.write_table(older.replace_schema_metadata(facts), stored)
    assert "kept 2 photos" in cli("-C", tmp_path, "run-step", 0, "--force", "--version", "city").output
