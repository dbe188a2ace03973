import json

import geopandas
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from surfacevis.vision import scores, vectors
from surfacevis.vision.skeleton import generate
from tests.vision.generated import write_pairs, write_raster


def crossings(count, seed):
    rng, pairs = np.random.default_rng(seed), []
    for row, column in rng.integers(12, 52, (count, 2)):
        thick, thin = np.zeros((2, 64, 64), bool)
        thick[row - 2 : row + 3] = thick[:, column - 1 : column + 2] = thin[row] = thin[:, column] = True
        pairs.append((thick, thin))
    return pairs


def test_trained_model_turns_a_georeferenced_crossing_into_a_graph(cli, tmp_path):
    model = tmp_path / "model"
    cli("skeleton", "train", *write_pairs(tmp_path, crossings(12, 0)), "-o", model, "--epochs", 20, "--batch", 4)
    table = json.loads(
        cli("skeleton", "evaluate", model, *write_pairs(tmp_path / "test", crossings(3, 1)), "--json").stdout
    )
    assert list(table) == ["model, clean", "thinning, clean", "model, distorted", "thinning, distorted"]
    assert table["model, distorted"]["dice"] > 0.9

    ((thick, thin),) = crossings(1, 2)
    cli("skeleton", "predict", model, write_raster(tmp_path / "a.tif", thick.astype(np.uint8)), "-o", tmp_path / "out")
    assert scores.dice(thin, np.asarray(Image.open(tmp_path / "out/a.png")) == 255) > 0.95
    graph = geopandas.read_file(tmp_path / "out/a.geojson").to_crs(32633)
    (junction,) = graph.geometry[graph["kind"] == "junction"]
    row, column = thin.all(axis=1).argmax(), thin.all(axis=0).argmax()
    assert junction.distance(shapely.Point(400_000.5 + column, 5_799_999.5 - row)) < 1
    edges = graph.geometry[graph["kind"] == "edge"]
    assert len(edges) == 4 and edges.boundary.intersects(junction).all()

    def predict(name, pixels):
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / name)
        return cli("skeleton", "predict", model, tmp_path / name, "-o", tmp_path / "out").stderr

    assert "invert" not in predict("ones.png", thick)
    assert len(geopandas.read_file(tmp_path / "out/ones.geojson")) == len(graph)
    assert "invert" in predict("dark.png", ~thick * 255)
    assert "Nothing was found" in predict("black.png", thick * 0)


def test_ablation_has_a_column_for_each_loss_and_length(cli, tmp_path):
    options = ["--losses", "bce, Dice", "--epochs", "1,2", "--batch", 2, "--json"]
    table = json.loads(cli("skeleton", "ablate", *write_pairs(tmp_path, crossings(6, 0)), *options).stdout)
    assert list(table) == ["bce, 1", "bce, 2", "dice, 1", "dice, 2"]
    assert len({column["bce_loss"] for column in table.values()}) == 4


def test_pairs_from_an_extract_are_repeatable_and_centred_on_a_road(cli, real_data, tmp_path):
    for name in "ab":
        cli(
            "skeleton",
            "generate",
            real_data / "street/osm/berlin-miraustr.osm.pbf",
            "-o",
            tmp_path / name,
            "--count",
            3,
        )
    assert (tmp_path / "a/images/000002.png").read_bytes() == (tmp_path / "b/images/000002.png").read_bytes()
    thick, thin = (np.asarray(Image.open(tmp_path / f"a/{kind}/000002.png")) > 0 for kind in ("images", "masks"))
    assert thin[127:129, 127:129].any() and thick[thin].mean() > 0.9


def test_generator_redraws_a_published_target(real_data):
    tile = pd.read_csv(real_data / "skeleton/tiles.csv").iloc[2]
    roads = vectors.read_roads(real_data / "skeleton/network.geojson").to_crs(32616)
    lines = roads.affine_transform([1, 0, 0, -1, 128 - tile.easting, 128 + tile.northing]).cx[0:256, 0:256]
    _, thin = generate.draw(lines.to_numpy(), roads.loc[lines.index, "highway"], np.random.default_rng(0))
    assert scores.dice(np.asarray(Image.open(real_data / "skeleton/targets/002.png")) > 0, thin) > 0.95


def test_generating_and_training_never_replace_pictures(cli, tmp_path):
    pairs, picture = write_pairs(tmp_path, crossings(2, 0)), tmp_path / "images/00.png"
    before = picture.read_bytes()
    assert "already holds" in cli("skeleton", "generate", picture, "-o", tmp_path, exit_code=2).stderr
    assert "would replace" in cli("skeleton", "train", *pairs, "-o", picture, exit_code=2).stderr
    assert picture.read_bytes() == before
    for _ in range(2):
        cli("skeleton", "train", *pairs, "-o", tmp_path / "new/model", "--epochs", 1, "--batch", 2)
