"""Train the default centre-line recipe on the Oxford tiles, and measure it on the 75 test tiles."""

import sys
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.scores import dice
from surfacevis.vision.segmentation.pairs import read_levels
from surfacevis.vision.skeleton.evaluate import ablate, evaluate
from surfacevis.vision.skeleton.lines import centre_lines
from surfacevis.vision.skeleton.model import train

TILE_METRES = 256


def exact_dice(data: Path, tiles: pd.DataFrame) -> float:
    """What the pixels nearest to the true vectors score: the targets join rounded vertices, and so stray from them."""
    roads, values = geopandas.read_file(data / "network.geojson").geometry, []
    points = shapely.get_coordinates(roads.segmentize(0.25))
    for tile in tiles.itertuples():
        inner = (points - (tile.easting, tile.northing)) * (1, -1) + TILE_METRES / 2
        near = KDTree(inner[np.abs(inner - TILE_METRES / 2).max(axis=1) < TILE_METRES / 2 + 2, ::-1])
        metres = near.query(np.indices((TILE_METRES,) * 2).transpose(1, 2, 0) + 0.5, distance_upper_bound=1)[0]
        values.append(dice(read_levels(data / "targets" / f"{tile.id}.png") > 0, centre_lines(2 - 5 * metres)))
    return float(np.mean(values))


def main() -> None:
    data, output, parts = start(__doc__, "skeleton", ("accuracy", "ablation"))
    splits = dict(list(pd.read_csv(data / "tiles.csv", dtype={"id": str}).groupby("split")))
    seen = pd.concat([splits["train"], splits["val"]])
    gap = cdist(seen[["easting", "northing"]], splits["test"][["easting", "northing"]], "chebyshev").min() - TILE_METRES
    if gap < 0:
        sys.exit("A training or validation tile overlaps a test tile.")
    print(f"No training or validation tile comes within {gap:.1f} m of a test tile.")
    folders = {
        split: linked(output / split, (data / "images" / f"{id}.png" for id in tiles["id"]))
        for split, tiles in splits.items()
    }
    model, masks = output / "skeleton.safetensors", data / "targets"
    if "accuracy" in parts:
        if not model.exists():
            with timed("Training"):
                train(folders["train"], masks, model, val_images=folders["val"])
        show("The test tiles", evaluate(model, folders["test"], masks, output / "evaluation"))
        print(f"Dice of the true vectors, drawn exactly: {exact_dice(data, splits['test']):.3f}")
    if "ablation" in parts:
        losses = ["bce", "dice", "combined"]
        show("Validation", ablate(folders["train"], masks, val_images=folders["val"], losses=losses, epochs=[1]))


if __name__ == "__main__":
    main()
