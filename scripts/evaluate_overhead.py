"""Measure the overhead model: on generated crossings, cross-validated on 60 real chips, and on two SpaceNet tiles."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

from scripts.companion_runs import show, start, timed
from surfacevis.vision import plots
from surfacevis.vision.overhead.chips import read_chips
from surfacevis.vision.overhead.dataset import cut_chips
from surfacevis.vision.overhead.evaluate import evaluate, mean_colour, measure
from surfacevis.vision.overhead.model import fit, train
from surfacevis.vision.overhead.predict import predict
from surfacevis.vision.overhead.pseudo_truth import hidden_share
from tests.vision.generated import write_crossings

NETWORKS = {"MaskCNN": True, "no mask": False}


def generated(output: Path) -> None:
    if not (output / "test" / "labels.csv").exists():
        write_crossings(output / "train", scenes=600, seed=1)
        write_crossings(output / "test", scenes=150, seed=2)
    for name, use_way in NETWORKS.items():
        model = output / f"{name.replace(' ', '-')}.safetensors"
        if not model.exists():
            with timed(f"Training, {name}"):
                train(output / "train", model, use_way=use_way, epochs=6)
        show(f"Generated crossings, {name}", evaluate(model, output / "test", output / model.stem))


def real(naip: Path, output: Path) -> None:
    """Fold models learn from 45 chips, too few to spare any for early stopping."""
    chips, labels = read_chips(naip), pd.read_csv(naip / "labels.csv")
    paved, saved = np.array([chip.paved for chip in chips]), output / "out-of-fold.csv"
    if not saved.exists():
        scores = pd.DataFrame(np.nan, range(len(chips)), [*NETWORKS, "mean colour"])
        folds = StratifiedGroupKFold(4, shuffle=True, random_state=0).split(paved, paved, [c.region for c in chips])
        for known, asked in folds:
            training, test = [chips[index] for index in known], [chips[index] for index in asked]
            scores.loc[asked, "mean colour"] = mean_colour(training, test)
            for name, use_way in NETWORKS.items():
                with timed(f"Training a fold, {name}"):
                    model = fit(training, use_way=use_way, val_share=0, epochs=8, batch=8)
                scores.loc[asked, name] = model.answers(model.probabilities(test))["paved_probability"].to_numpy()
                if use_way:
                    model.save(output / "fold.safetensors")
        scores.to_csv(saved, index=False)
    scores = pd.read_csv(saved).assign(**{"always paved": 1.0})
    groups = {
        "All 60 real chips": labels["id"] >= 0,
        "The 40 not picked by upstream's result": ~labels["id"].between(36, 55),
        "Upstream's 10 successes": labels["id"].between(36, 45),
        "Upstream's 10 mistakes": labels["id"].between(46, 55),
    }
    for title, rows in groups.items():
        show(title, pd.DataFrame({name: measure(paved[rows], scores[name][rows].to_numpy()) for name in scores}))
    counts = pd.crosstab(~paved, scores["MaskCNN"] < 0.5).to_numpy()
    plots.confusion_matrix(output / "confusion.png", counts, ["paved", "unpaved"], "Out of fold")
    hidden = pd.Series([hidden_share(chip.truth, chip.way) for chip in chips])
    print(f"Hidden share of the pseudo-truth against upstream's: correlation {hidden.corr(labels['obscured']):.2f}")


def spacenet(folder: Path, model: Path, output: Path) -> None:
    for raster, roads in (("vegas_img0_rgb", "vegas_img0_roads"), ("vegas_pan", "vegas_pan_roads")):
        sources = folder / f"{raster}.tif", folder / f"{roads}.geojson"
        if not (output / raster).exists():
            print(cut_chips(*sources, output / raster).summary("chips"))
        panels = [(chip.name, plots.tint(chip.rgb, chip.way, plots.RED)) for chip in read_chips(output / raster)]
        plots.gallery(output / f"{raster}.png", panels[:20], columns=5)
        with timed(f"Predicting {raster}"):
            predict(model, *sources, output / f"{raster}.csv")
        table = pd.read_csv(output / f"{raster}.csv")
        print(f"{raster}: {table['paved'].sum()} of {len(table)} ways called paved; all of them are.")


def main() -> None:
    data, output, parts = start(__doc__, "overhead", ("generated", "real"))
    if "generated" in parts:
        generated(output / "generated")
    if "real" in parts:
        real(data / "naip", output / "naip")
        spacenet(data / "spacenet", output / "naip" / "fold.safetensors", output / "spacenet")


if __name__ == "__main__":
    main()
