"""Measure the pothole model on the DNIT frames, leaving out each fold in turn, and on sound city streets."""

import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.device import device_of
from surfacevis.vision.potholes import features
from surfacevis.vision.potholes.detection import Detection
from surfacevis.vision.potholes.detector import Detector, Reading
from surfacevis.vision.potholes.evaluate import false_alarms, measures
from surfacevis.vision.potholes.export import export_onnx
from surfacevis.vision.potholes.model import load, read_sound_roads, shrink
from surfacevis.vision.potholes.network import SIZES
from surfacevis.vision.potholes.pasting import with_damage
from surfacevis.vision.potholes.predict import predict
from surfacevis.vision.potholes.training import fit
from surfacevis.vision.segmentation.pairs import Pair, read_pairs

POTHOLE, CRACKS = 4, (2, 3)  # the masks' bits: 1 is lane, 2 crack and 4 pothole
RS_386 = 2  # the fold


def sound_streets(street: Path) -> dict[str, list[Path]]:
    """Half of Berlin's and RTK's groups of photos are for training. The rest, and all other places, are held out."""
    rows = pd.read_csv(street / "photos/labels.csv")
    rows["path"] = [street / "photos" / file for file in rows["file"]]
    sets: dict[str, list[Path]] = {"training": []}
    for name, photos in (
        ("berlin", rows.query("source == 'berlin_asphalt' and quality == 'excellent'")),
        ("rtk", rows.query("source == 'rtk' and surface == 'paving_stones_or_sett'")),
    ):
        held, training = [], []
        for _, group in sorted(photos.groupby("group"), key=lambda item: -len(item[1])):
            min(held, training, key=len).extend(group["path"])
        sets[name] = held
        sets["training"] += training
    sets["elsewhere"] = [
        *rows.query("source == 'ssv_examples' and quality in ('excellent', 'good')")["path"],
        *sorted(street.glob("geotagged/lund_*.jpg")),
        *sorted(street.glob("more_photos/lund_walk/images/*")),
        *sorted(street.glob("more_photos/web_sett_unpaved/images/stone_*")),
    ]
    return sets


@dataclass
class Study:
    """All models of one size. They share the photos' features, so each further one takes about a minute."""

    size: str
    output: Path
    frames: list[Pair]
    folds: np.ndarray
    streets: dict[str, list[Pair]]

    def model(self, name: str, is_training: np.ndarray, *, with_sound_roads: bool = True) -> Detector:
        path = self.output / f"{self.size}-{name}.safetensors"
        if not path.exists():
            settings = replace(SIZES[self.size], crack_values=CRACKS)
            sound_roads = self.streets["training"] if with_sound_roads else []
            fit(self.some(is_training), None, settings, sound_roads=sound_roads, cache=self.output / "features").save(
                path
            )
        model = load(path)
        assert isinstance(model, Detector)
        return model

    def some(self, chosen: np.ndarray) -> list[Pair]:
        return [self.frames[index] for index in np.flatnonzero(chosen)]

    def detect(self, model: Detector, pairs: Sequence[Pair]) -> list[Detection]:
        files = features.compute(model.network.encoder, [pair.picture for pair in pairs], self.output / "features")
        batches = (features.as_batch([features.read(file)], device_of(model.network)) for file in files)
        readings = (Reading.of(model.network, batch) for batch in batches)
        return [model.interpret(each, pair.mask.shape, 0) for each, pair in zip(readings, pairs, strict=True)]

    def on_highways(self, model: Detector, is_test: np.ndarray) -> dict[str, float]:
        return measures(self.some(is_test), self.detect(model, self.some(is_test)), CRACKS)

    def on_streets(self, model: Detector) -> pd.DataFrame:
        table = {}
        for name in [name for name in self.streets if name != "training"]:
            found = self.detect(model, self.streets[name])
            guessed = false_alarms([replace(each, is_familiar=True) for each in found])
            table[name] = {"photos": len(found)} | false_alarms(found)
            table[name] |= {f"{key}_with_guess": guessed[key] for key in ("false_potholes", "false_cracks")}
        return pd.DataFrame(table)

    def leave_out_folds(self) -> None:
        folds = range(4) if self.size == "full" else [RS_386]
        models = {fold: self.model(f"fold{fold}", self.folds != fold) for fold in folds}
        table = pd.DataFrame({fold: self.on_highways(model, self.folds == fold) for fold, model in models.items()})
        show(f"Size {self.size}: each fold, left out", table.assign(mean=table.mean(axis=1)))
        tables = {fold: self.on_streets(model) for fold, model in models.items()}
        show("Held-out streets, the mean of those models", pd.concat(tables).groupby(level=1, sort=False).mean())
        show("Held-out streets, the model without RS-386. In 'pasted', an alarm is right", tables[RS_386])

    def compare_protocols(self) -> None:
        is_test = np.random.default_rng(0).permutation(len(self.frames)) < len(self.frames) // 5
        alone = self.model("highways-only", self.folds != RS_386, with_sound_roads=False)
        table = {
            "random fifth (flattering)": self.on_highways(self.model("random", ~is_test), is_test),
            "RS-386, no sound roads": self.on_highways(alone, self.folds == RS_386),
        }
        show(f"Size {self.size}", pd.DataFrame(table))
        show("Held-out streets, trained without sound roads", self.on_streets(alone))


def video_speed(model: Path, frames: list[Path], size: tuple[int, int], output: Path) -> None:
    """All of it counts: loading the model, decoding, the network, masks, tables and the drawn video."""
    video = output / f"drive-{size[1]}.mp4"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 30, size)
    for frame in frames:
        writer.write(cv2.resize(cv2.imread(str(frame)), size))
    writer.release()
    wall, cpu = time.monotonic(), time.process_time()
    count = predict(model, video, output / video.stem, device="cpu").done
    print(
        f"Video of {size[0]} × {size[1]}, {torch.get_num_threads()} threads: {count / (time.monotonic() - wall):.1f} "
        f"frames a second, {count / (time.process_time() - cpu):.1f} for each second of CPU"
    )


def train_by_command(size: str, images: Path, masks: Path, output: Path) -> None:
    model = output / f"{size}-fold{RS_386}.safetensors"
    options = ["--images", images, "--masks", masks, "--mask-threshold", POTHOLE, "--cracks", "2,3", "--size", size]
    options += ["--sound-roads", output / "streets/training", "--cache", output / "features", "-o", model]
    if not model.exists():
        with timed(f"Training, size {size}"):
            subprocess.run([sys.executable, "-m", "surfacevis", "potholes", "train", *map(str, options)], check=True)


def read_study(size: str, data: Path, output: Path, folders: dict[str, Path], fold_of: pd.Series) -> Study:
    frames = read_pairs(data / "images", data / "masks", prepare=shrink, mask_threshold=POTHOLE)
    streets = {name: read_sound_roads(folder) for name, folder in folders.items()}
    study = Study(size, output, frames, fold_of[[pair.name for pair in frames]].to_numpy(), streets)
    hosts = [*streets["berlin"], *streets["rtk"]][::3]
    streets["pasted"] = with_damage(hosts, study.some(study.folds == RS_386), CRACKS, np.random.default_rng(0))
    return study


def main() -> None:
    steps = ("train", "video", "folds", "protocols", "onnx")
    data, output, parts = start(__doc__, "potholes", tuple(f"{size}-{step}" for size in SIZES for step in steps))
    fold_of = pd.read_csv(data / "labels.csv", dtype={"id": str}, index_col="id")["fold"]
    files = pd.Series([data / "images" / f"{id}.jpg" for id in fold_of.index], fold_of.index)
    streets = sound_streets(data.parent / "street")
    folders = {name: linked(output / "streets" / name, paths) for name, paths in streets.items()}
    for size, step in (part.split("-") for part in parts):
        model = output / f"{size}-fold{RS_386}.safetensors"
        train_by_command(size, linked(output / "frames", files[fold_of != RS_386]), data / "masks", output)
        if step == "folds":
            read_study(size, data, output, folders, fold_of).leave_out_folds()
        elif step == "protocols":
            read_study(size, data, output, folders, fold_of).compare_protocols()
        elif step == "video":
            for frame_size in ((512, 320), (1920, 1080)):
                video_speed(model, list(files[fold_of == RS_386][: 300 if size == "quick" else 40]), frame_size, output)
        elif step == "onnx":
            print(f"ONNX differs from torch by {export_onnx(model, output / f'{size}.onnx'):.1g} at most")


if __name__ == "__main__":
    main()
