"""Train the default pothole recipe on the DNIT frames, and measure it on the held-out highway."""

import time
from pathlib import Path

import cv2
import pandas as pd
import torch

from scripts.companion_runs import linked, show, start, timed
from surfacevis.vision.potholes.evaluate import evaluate
from surfacevis.vision.potholes.export import export_onnx
from surfacevis.vision.potholes.model import train
from surfacevis.vision.potholes.predict import predict

POTHOLE_BIT = 4  # the highest in these masks; 1 is lane and 2 is crack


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


def main() -> None:
    data, output, parts = start(__doc__, "potholes", ("accuracy", "video", "onnx"))
    labels = pd.read_csv(data / "labels.csv")
    files = {split: [data / "images" / f"{id}.jpg" for id in rows["id"]] for split, rows in labels.groupby("split")}
    folders = {split: linked(output / split, paths) for split, paths in files.items()}
    model, masks = output / "potholes.safetensors", data / "masks"
    if not model.exists():
        with timed("Training"):
            train(folders["train"], masks, model, val_images=folders["val"], mask_threshold=POTHOLE_BIT)
    if "accuracy" in parts:
        options = {"train_images": folders["train"], "mask_threshold": POTHOLE_BIT}
        show("The validation highways", evaluate(model, folders["val"], masks, output / "validation", **options))
        show("Highway RS-386", evaluate(model, folders["test"], masks, output / "evaluation", **options))
    if "video" in parts:
        for size in ((512, 320), (1920, 1080)):
            video_speed(model, files["test"][:240], size, output)
    if "onnx" in parts:
        print(f"ONNX differs from torch by {export_onnx(model, output / 'potholes.onnx'):.1g} at most")


if __name__ == "__main__":
    main()
