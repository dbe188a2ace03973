"""Train the centre-line model on Oxford's roads, and measure it on the 75 test tiles."""

import sys
from itertools import compress
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree
from skimage.morphology import isotropic_opening, skeletonize

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.segmentation.masks import read_levels
from surfacevis.vision.skeleton.evaluate import ablate, evaluate
from surfacevis.vision.skeleton.generate import REACH_M, SIZE, draw, generate
from surfacevis.vision.skeleton.metrics import MATCH_PIXELS, junctions, measure
from surfacevis.vision.skeleton.model import train
from surfacevis.vision.skeleton.thinning import thin

GENERATED_TILES = 2200
EPOCHS = 2
WIDE_M = 15


def squares(tiles: pd.DataFrame) -> geopandas.GeoSeries:
    return geopandas.GeoSeries.from_xy(tiles["easting"], tiles["northing"]).buffer(SIZE / 2, cap_style="square")


def ground(*tiles: pd.DataFrame) -> shapely.Geometry:
    return squares(pd.concat(tiles)).union_all()


def generate_apart(roads: geopandas.GeoDataFrame, held: shapely.Geometry, output: Path) -> list[str]:
    """The file names of generated pairs that show none of the held-out ground."""
    if not (output / "tiles.csv").exists():
        roads = roads[roads.disjoint(held)]
        output.mkdir(parents=True, exist_ok=True)
        # The published tiles draw each way once in each direction, and so at the wider of two random widths.
        pd.concat([roads, roads.set_geometry(roads.reverse())]).to_file(output / "roads.geojson")
        with timed("Generating"):
            generate(output / "roads.geojson", output, count=GENERATED_TILES)
    tiles = pd.read_csv(output / "tiles.csv", dtype={"id": str})
    centres = geopandas.points_from_xy(tiles["lon"], tiles["lat"], crs=4326).to_crs(roads.crs)
    return [f"{id}.png" for id in tiles["id"][centres.distance(held) > REACH_M]]


def bounds(roads: geopandas.GeoDataFrame, tiles: pd.DataFrame, targets: Path) -> pd.DataFrame:
    """What the true vectors score: drawn once with the targets' own rounding, and through the nearest pixels."""
    truth, redrawn, nearest = [], [], []
    for tile in tiles.itertuples():
        lines = roads.affine_transform([1, 0, 0, -1, SIZE / 2 - tile.easting, SIZE / 2 + tile.northing])
        lines = lines.cx[0:SIZE, 0:SIZE]
        points = KDTree(shapely.get_coordinates(lines.segmentize(0.25))[:, ::-1])
        metres = points.query(np.indices((SIZE, SIZE)).transpose(1, 2, 0) + 0.5, distance_upper_bound=1)[0]
        truth.append(read_levels(targets / f"{tile.id}.png") > 0)
        redrawn.append(draw(lines.to_numpy(), [""] * len(lines), np.random.default_rng(0))[1])
        nearest.append(thin(2 - 5 * metres))
    return pd.DataFrame({"rounded vertices": measure(truth, redrawn), "nearest pixels": measure(truth, nearest)})


def hidden_junctions(images: list[Path], targets: Path) -> str:
    """The true junctions that lie under a wide road, too far from its middle for a line there to meet them."""
    hidden = total = 0
    for image in images:
        road = np.pad(read_levels(image) > 0, 2 * WIDE_M, mode="edge")
        wide = isotropic_opening(road, WIDE_M // 2)
        beside_middle = wide & (distance_transform_edt(~skeletonize(wide)) > MATCH_PIXELS + 1)
        true = np.pad(junctions(read_levels(targets / image.name) > 0), 2 * WIDE_M)
        hidden, total = hidden + (true & beside_middle).sum(), total + true.sum()
    return f"{hidden} of {total} junctions lie under a road {WIDE_M} m wide or more, away from its middle."


def main() -> None:
    data, output, parts = start(__doc__, "skeleton", ("accuracy", "training-tiles", "bounds", "ablation"))
    splits = dict(list(pd.read_csv(data / "tiles.csv", dtype={"id": str}).groupby("split")))
    if ground(splits["train"], splits["val"]).intersects(ground(splits["test"])):
        sys.exit("A training or validation tile overlaps a test tile.")
    files = {split: [data / "images" / f"{id}.png" for id in tiles["id"]] for split, tiles in splits.items()}
    folders = {split: linked(output / split, paths) for split, paths in files.items()}
    roads, model = geopandas.read_file(data / "network.geojson"), output / "skeleton.safetensors"
    masks = linked(output / "masks", (data / "targets").iterdir())
    if {"accuracy", "training-tiles"} & set(parts) and not model.exists():
        names = generate_apart(roads, ground(splits["val"], splits["test"]), output / "generated")
        linked(masks, (output / "generated/masks" / name for name in names))
        both = linked(output / "both", [*files["train"], *(output / "generated/images" / name for name in names)])
        with timed("Training"):
            train(both, masks, model, val_images=folders["val"], epochs=EPOCHS)
    if "accuracy" in parts:
        show("The validation tiles", evaluate(model, folders["val"], masks, output / "validation"))
        show("The test tiles", evaluate(model, folders["test"], masks, output / "evaluation"))
        has_trunk = squares(splits["test"]).intersects(roads[roads["highway"] == "trunk"].union_all())
        narrow = linked(output / "no-trunk", compress(files["test"], ~has_trunk))
        show(
            f"The {sum(~has_trunk)} with no trunk road", evaluate(model, narrow, masks, output / "no-trunk-evaluation")
        )
    if "training-tiles" in parts:
        table = evaluate(model, folders["train"], masks, output / "training-evaluation")
        show("The training tiles, as Road_Skeletonization scores itself", table)
    if "bounds" in parts:
        print(hidden_junctions(files["test"], masks))
        show("The true vectors on the test tiles", bounds(roads, splits["test"], masks))
    if "ablation" in parts:
        losses = ["bce", "dice", "combined"]
        show("Validation", ablate(folders["train"], masks, val_images=folders["val"], losses=losses, epochs=[1]))


if __name__ == "__main__":
    main()
