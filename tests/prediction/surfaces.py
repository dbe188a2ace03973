"""Generated street photos whose class shows in the focus area alone."""

import numpy as np
import pandas as pd
from PIL import Image

COLOURS = {"asphalt": (60, 60, 70), "sett": (150, 60, 50), "unpaved": (170, 160, 60), None: (60, 120, 230)}
GRAIN = {"excellent": 0, "good": 3, "intermediate": 18, "bad": 45, "very_bad": 90, None: 15}
TINY = {"backbone": "untrained:test_convnext", "width": 48}


def paint(path, kind, grade=None):
    """The type is a colour and the quality a grain; the rest of the photo is a random colour. None is open sky."""
    rng = np.random.default_rng(list(path.name.encode()))
    pixels = np.zeros((72, 96, 3)) + rng.uniform(0, 255, 3)
    pixels[30:, 18:78] = COLOURS[kind] + rng.normal(0, 3, 3) + rng.normal(0, GRAIN[grade], (42, 60, 1))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=95)


def paint_all(root, counts, first=1):
    """`counts` maps `type/quality`, `type` or None to a number. Returns selection rows whose tags are true."""
    rows = []
    for name, count in counts.items():
        kind, grade, *_ = [*(name.split("/") if name else [None]), None]
        for number in range(first + len(rows), first + len(rows) + count):
            paint(root / "photos" / f"{number}.jpg", kind, grade)
            rows.append((str(number), f"photos/{number}.jpg", kind, grade, f"s{number // 2}"))
    return pd.DataFrame(rows, columns=["image_id", "path", "surface", "smoothness", "sequence_id"], dtype="str")


def read_by_colour(monkeypatch, mistakes=None):
    """Puts a stand-in for the image-text model in its place. Returns the list of the photos that it is shown.

    `mistakes` maps a type to the one that it is taken for.
    """
    import torch

    shown = []

    class Reader:
        def __init__(self, source, classes, crop, site):
            self.kinds = [*classes.types, None]

        def logits(self, paths):
            shown.extend(paths)
            logits = torch.zeros(len(paths), len(self.kinds))
            for row, path in zip(logits, paths, strict=True):
                colour = np.asarray(Image.open(path).convert("RGB").resize((4, 4), Image.Resampling.BOX))[2, 1]
                kind = min(COLOURS, key=lambda kind: np.abs(np.subtract(COLOURS[kind], colour)).sum())
                row[self.kinds.index((mistakes or {}).get(kind, kind))] = 4
            return logits

    monkeypatch.setattr("surfacevis.vision.classifier.self_training.Reader", Reader)
    return shown
