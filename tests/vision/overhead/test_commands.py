import json

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from surfacevis.vision.overhead.chips import write_chip
from tests.vision.generated import SURFACES, write_raster

RECIPE = ["--backbone", "untrained:test_resnet", "--batch", 8, "--learning-rate", 0.01]


def crossing(across, down):
    pixels = np.full((224, 224, 4), (75, 105, 65, 175), np.uint8)
    pixels[106:118], pixels[:, 106:118] = SURFACES[across][0], SURFACES[down][0]
    return pixels


@pytest.fixture(scope="module")
def chips(tmp_path_factory):
    folder, line = tmp_path_factory.mktemp("chips"), np.zeros((224, 224), bool)
    line[111:113] = True
    for number in range(16):
        write_chip(folder, str(number), crossing("asphalt", "dirt"), line.T if number % 2 else line)
    table = {"id": range(16), "surface": ["asphalt", "dirt"] * 8, "region": np.arange(16) // 2}
    pd.DataFrame(table).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def model(cli, chips):
    cli("overhead", "train", "--chips", chips, "-o", chips / "model", *RECIPE, "--epochs", 25, "--val-share", 0)
    return chips / "model"


@pytest.mark.parametrize("suffix", ["csv", "gpkg"])
def test_two_ways_in_one_picture_get_their_own_answers(cli, model, tmp_path, suffix):
    raster = write_raster(tmp_path / "a.tif", crossing("dirt", "asphalt"), corner=(500_000, 5_000_224))
    lines = shapely.linestrings(
        [[(500_000, 5_000_112), (500_224, 5_000_112)], [(500_112, 5_000_000), (500_112, 5_000_224)]]
    )
    geopandas.GeoDataFrame({"way_id": [2**40, 5]}, geometry=lines, crs=32633).to_file(roads := tmp_path / "roads.gpkg")
    cli("overhead", "predict", model, raster, "--roads", roads, "-o", output := tmp_path / f"ways.{suffix}")
    table = (pd.read_csv if suffix == "csv" else geopandas.read_file)(output)
    assert list(table)[:6] == ["way_id", "paved", "paved_probability", "material", "hidden_share", "chips"]
    rows = table[["way_id", "paved", "material", "chips"]].to_numpy().tolist()
    assert rows == [[5, True, "asphalt", 2], [2**40, False, "dirt", 2]]


def test_evaluation_has_baselines_and_both_confusion_matrices(cli, model, chips, tmp_path):
    table = json.loads(cli("overhead", "evaluate", model, "--chips", chips, "-o", tmp_path, "--json").stdout)
    assert [column["accuracy"] for column in table.values()] == [1, 0.5, 1]
    assert {"confusion.png", "confusion-materials.png"} <= {path.name for path in tmp_path.iterdir()}


def test_without_the_mask_the_two_ways_look_the_same(cli, chips, tmp_path):
    result = cli("overhead", "train", "--chips", chips, "-o", tmp_path / "blind", *RECIPE, "--epochs", 1, "--no-mask")
    assert "validating on 4 of other regions" in result.stderr
    assert "validation score of 0.500" in result.stdout


def test_chips_of_one_class_are_refused(cli, real_data, tmp_path):
    folder = real_data / "overhead/spacenet"
    cli("overhead", "chips", folder / "vegas_pan.tif", "--roads", folder / "vegas_pan_roads.geojson", "-o", tmp_path)
    assert "are paved" in cli("overhead", "train", "--chips", tmp_path, "-o", tmp_path / "m", exit_code=2).stderr
