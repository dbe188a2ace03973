"""Check the dida roof tiles, cross-validate the default recipe over their six folds, and predict the unlabelled."""

import pandas as pd

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.roofs import check
from surfacevis.vision.roofs.evaluate import evaluate
from surfacevis.vision.roofs.model import train
from surfacevis.vision.roofs.predict import predict
from surfacevis.vision.segmentation.pairs import read_pairs


def main() -> None:
    data, output, _ = start(__doc__, "roofs")
    tiles = pd.read_csv(data / "tiles.csv")
    tiles["file"] = [data / "images" / f"{id}.png" for id in tiles["id"]]
    supplied = linked(output / "supplied-labels", [*(data / "labels").iterdir(), *(data / "rejected").iterdir()])
    images = linked(output / "supplied-images", tiles.loc[tiles["status"] != "unlabelled", "file"])
    print(check.describe(check.check_pairs(read_pairs(images, supplied))), flush=True)

    labelled, folds = tiles[tiles["status"] == "labelled"], {}
    for fold, held in labelled.groupby(labelled["fold"].astype(int)):
        folder = output / f"fold-{fold}"
        model = folder / "roofs.safetensors"
        if not model.exists():
            with timed(f"Training for fold {fold}"):
                train(linked(folder / "train", labelled.drop(held.index)["file"]), data / "labels", model)
        folds[fold] = evaluate(model, linked(folder / "test", held["file"]), data / "labels", folder / "evaluation")
        show(f"Fold {fold}", folds[fold])
    by_measure = pd.concat(folds).groupby(level=1, sort=False)
    show("Mean over the folds", by_measure.mean())
    show("Standard deviation over the folds", by_measure.std())

    unlabelled = linked(output / "unlabelled", tiles.loc[tiles["status"] == "unlabelled", "file"])
    print(predict(model, unlabelled, output / "predicted").summary("masks from the last fold's model"))


if __name__ == "__main__":
    main()
