import json

import pytest

from surfacevis.vision.vectors import read_roads

LINE = {"type": "LineString", "coordinates": [[13.4, 52.5], [13.5, 52.5]]}


def write_roads(path, properties, types=("Feature", "Feature")):
    features = [
        {"type": kind, "properties": tags, "geometry": LINE} for kind, tags in zip(types, properties, strict=True)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize(
    ("column", "ids"), [("way_id", [7.0, 2.0**40]), ("osm_id", ["7", f"{2**40}"]), ("@id", ["way/7", f"way/{2**40}"])]
)
def test_way_ids_are_whole_numbers_however_they_are_written(tmp_path, column, ids):
    roads = read_roads(write_roads(tmp_path / "a.geojson", [{column: id} for id in ids]))
    assert roads["way_id"].astype(str).tolist() == ["7", "1099511627776"]


def test_lines_without_ids_and_entries_that_are_no_features_are_reported(tmp_path, caplog):
    roads = read_roads(write_roads(tmp_path / "a.geojson", [{}, {}], types=("Feature", "feature ")))
    assert roads["way_id"].tolist() == [1]
    assert "numbered from 1" in caplog.text and "left out 1 entries" in caplog.text
