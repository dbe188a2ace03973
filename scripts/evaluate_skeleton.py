"""Train the default centre-line recipe on the Oxford tiles, and measure it on the 75 test tiles."""

import sys

import pandas as pd
from scipy.spatial.distance import cdist

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.skeleton.evaluate import ablate, evaluate
from surfacevis.vision.skeleton.model import train

TILE_METRES = 256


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
    if "ablation" in parts:
        losses = ["bce", "dice", "combined"]
        show("Validation", ablate(folders["train"], masks, val_images=folders["val"], losses=losses, epochs=[1, 3]))


if __name__ == "__main__":
    main()
