"""How well `map-roads` does from few downloads, when a model's errors run along a sequence.

    SURFACEVIS_TEST_DATA=... python -m scripts.evaluate_road_map

The roads are Heidelberg's, and the photos and predictions are generated. The predictions are imported, but photos are
chosen as if each cost a request, and counted. The rules were tuned in Aachen.
"""

import argparse
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import geopandas
import numpy as np
import pandas as pd
import shapely
import yaml

from scripts.benchmarks.harness import real_data
from surfacevis.commands.importing import import_predictions
from surfacevis.commands.map_roads import map_roads
from surfacevis.datasets.job import Job
from surfacevis.roads.table import read_roads
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.roads import work as road_step
from surfacevis.survey import evidence, photo_choice
from surfacevis.text import columns
from tests.publish import drives
from tests.stand_ins.mapillary import TOKEN, Mapillary

CENTRE = [8.67, 49.40, 8.715, 49.42]


def prepare(root: Path, extract: Path, area: list[float], server: Mapillary) -> tuple[Job, geopandas.GeoDataFrame]:
    """A workspace, and the roads of its area that a photo can match."""
    settings = {"osm": str(extract), "area": area, "test_cities": [], "imagery": server.settings()}
    (root / "surfacevis.yaml").write_text(yaml.safe_dump(settings))
    workspace = Workspace(root)
    job = Job(workspace, workspace.versions["city"])
    roads = read_roads(road_step.snapshot(job), bounds=area)
    return job, roads[roads.intersects(shapely.box(*area)) & ~roads["is_tunnel"] & ~roads["is_area"]]


def measure(job: Job, predictions: pd.DataFrame, truth: pd.Series) -> dict[str, float]:
    ways = geopandas.read_file(map_roads(job.workspace, "city").path, layer="ways")
    folder = job.workspace.version_dir("city.map")
    matches = pd.read_parquet(folder / "matches", columns=["image_id", "way_id"]).merge(predictions)
    matches = matches[matches["way_id"].isin(ways["way_id"])]
    looked_at = len(pd.read_parquet(folder / "evidence.parquet")) / len(matches)
    return {"photos": len(matches), "looked_at": looked_at} | drives.score(ways, matches, truth)


def evaluate(seed: int, passes: float, spacing_m: float) -> list[dict]:
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, Mapillary() as server:
        job, roads = prepare(Path(folder), real_data() / "street/osm/heidelberg.osm.pbf", CENTRE, server)
        truth, photos = drives.true_types(roads, rng), drives.drive(roads, rng, passes, spacing_m)
        server.add(photos)
        rows = []
        for errors in drives.ERRORS:
            predictions = photos[["image_id"]].assign(surface_type=drives.predict(photos, truth, rng, errors))
            predictions.to_csv(Path(folder, "predictions.csv"), index=False, header=["image_id", "model_prediction"])
            import_predictions(job, Path(folder, "predictions.csv"))
            rows.append({"errors": errors, "seed": seed} | measure(job, predictions, truth))
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--passes", type=float, default=4, help="how often a road is driven, on average")
    parser.add_argument("--spacing", type=float, default=5, help="metres between photos")
    arguments = parser.parse_args()
    os.environ["MAPILLARY_TOKEN"] = TOKEN

    def as_if_remote(*given, **named):
        return photo_choice.choose_and_predict(*given, **named | {"is_local": False})

    with patch.object(evidence, "choose_and_predict", as_if_remote):
        rows = [row for seed in arguments.seeds for row in evaluate(seed, arguments.passes, arguments.spacing)]
    rows.sort(key=lambda row: drives.ERRORS.index(row["errors"]))
    print(columns(rows[0], (row.values() for row in rows)))


if __name__ == "__main__":
    main()
