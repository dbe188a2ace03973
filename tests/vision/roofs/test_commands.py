import json
import shutil

import geopandas
import numpy as np
import pyproj
import pytest
from PIL import Image

from tests.vision.generated import patch_on_ground, write_pairs, write_raster


def tiles(count, seed):
    rng = np.random.default_rng(seed)
    return [patch_on_ground(rng, (200, 60, 40)) for _ in range(count)]


def test_train_leaves_out_a_wrong_label_and_the_model_outlines_roofs(cli, tmp_path):
    data, model = tiles(8, 0), tmp_path / "model"
    data[3] = data[3][0], np.roll(data[3][1], (31, 29), (0, 1))
    recipe = ["--backbone", "untrained:test_resnet", "--epochs", 4, "--batch", 4, "--learning-rate", 0.02]
    trained = cli("roofs", "train", *write_pairs(tmp_path, data), "-o", model, *recipe)
    assert "03: the mask's outlines do not follow" in trained.stderr and "Training on 7 pictures" in trained.stderr

    test = write_pairs(tmp_path / "test", tiles(2, 1))
    table = json.loads(cli("roofs", "evaluate", model, *test, "--json").stdout)
    assert table["model"]["iou"] > 0.7 and table["no roofs"]["iou"] == 0
    assert (tmp_path / "model-evaluation/worst.png").exists()

    cli("roofs", "predict", model, tmp_path / "test/images", "-o", tmp_path / "out")
    assert np.unique(Image.open(tmp_path / "out/00.png")).tolist() == [0, 255]
    assert len(geopandas.read_file(tmp_path / "out/00.geojson")) == 1


@pytest.mark.parametrize("owner_is_present", [True, False])
def test_check_finds_the_wrong_label_of_tile_278_and_no_other(cli, real_data, tmp_path, owner_is_present):
    shutil.copytree(real_data / "roofs/labels", masks := tmp_path / "masks", copy_function=shutil.copyfile)
    masks.chmod(0o755)
    shutil.copy(real_data / "roofs/rejected/278.png", masks)
    if not owner_is_present:
        (masks / "270.png").unlink()
    rows = json.loads(cli("roofs", "check", "--images", real_data / "roofs/images", "--masks", masks, "--json").stdout)
    assert [(row["tile"], "270" in row["problem"]) for row in rows if row["problem"]] == [("278", owner_is_present)]
    assert sum(row["black_share"] > 0 for row in rows) > 15


def test_tiles_take_their_masks_from_osm_buildings(cli, tmp_path):
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True).transform
    corners = [to_degrees(400_000 + x, 5_800_000 - y) for x, y in [(70, 10), (100, 10), (100, 30), (70, 30)]]
    nodes = "".join(f'<node id="{id}" lon="{lon:.7f}" lat="{lat:.7f}"/>' for id, (lon, lat) in enumerate(corners, 1))
    ring = "".join(f'<nd ref="{id}"/>' for id in (1, 2, 3, 4, 1))
    (osm := tmp_path / "a.osm").write_text(
        f'<osm version="0.6">{nodes}<way id="1">{ring}<tag k="building" v="yes"/></way></osm>'
    )
    raster = write_raster(tmp_path / "town.tif", np.full((128, 128, 3), 99, np.uint8))
    cli("roofs", "tiles", raster, "--buildings", osm, "--size", 64, "-o", tmp_path / "out")
    (mask,) = (tmp_path / "out/masks").iterdir()
    assert mask.name == "town_000000_000064.png"
    assert Image.open(mask).getbbox() == (6, 10, 36, 30)
    assert "edited" in cli("roofs", "tiles", raster, "--buildings", osm, "-o", tmp_path / "out", exit_code=2).stderr

    elsewhere = write_raster(tmp_path / "far.tif", np.full((64, 64, 3), 99, np.uint8), corner=(500_000, 5_000_000))
    assert (
        "same place" in cli("roofs", "tiles", elsewhere, "--buildings", osm, "-o", tmp_path / "no", exit_code=2).stderr
    )
