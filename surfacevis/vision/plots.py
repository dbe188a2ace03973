"""The plots that all models share. Each writes one picture, PNG or SVG by the path's suffix."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from surfacevis.outputs import replacing

GREEN, RED, BLUE, YELLOW = (0, 220, 90), (255, 50, 50), (60, 140, 255), (255, 220, 0)


@contextmanager
def panels(path: Path, count: int, columns: int, size: tuple[float, float], title: str = "") -> Iterator[list[Axes]]:
    """Yield `count` axes of `size` inches each, then save the figure."""
    columns = max(1, min(columns, count))
    rows = max(1, math.ceil(count / columns))
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):  # a $ in a file name is text
        figure = Figure(figsize=(columns * size[0], rows * size[1] + 0.3), layout="constrained")
        figure.suptitle(title)
        yield [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
        with replacing(path) as partial:
            figure.savefig(partial, dpi=110)


def learning_curves(path: Path, history: Sequence[Mapping[str, float]], title: str = "Learning curves") -> None:
    """Every measure whose name ends in 'loss' in one panel, and the others in a second."""
    names = [name for row in history[:1] for name in row if name not in ("epoch", "seconds")]
    losses = [name for name in names if name.endswith("loss")]
    groups = [group for group in (losses, [name for name in names if name not in losses]) if group]
    with panels(path, len(groups), 2, (4.5, 3.2), title) as axes:
        for axis, group in zip(axes, groups, strict=True):
            for name in group:
                axis.plot([row["epoch"] for row in history], [row[name] for row in history], ".-", label=name)
            axis.set_xlabel("epoch")
            axis.xaxis.set_major_locator(MaxNLocator(integer=True))
            axis.grid(alpha=0.3)
            axis.legend()


def confusion_matrix(path: Path, counts: np.ndarray, classes: Sequence[str], title: str = "") -> None:
    """Rows are the truth. Each row is shown as shares, so the diagonal is recall."""
    totals = counts.sum(axis=1)
    shares = counts / np.maximum(totals, 1)[:, None]
    side = 2.8 + 0.45 * len(classes)
    with panels(path, 1, 1, (side + 0.6, side), title) as (axis,):
        axis.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*np.nonzero(counts), strict=True):
            share = shares[row, column]
            axis.text(column, row, f"{share:.2f}", ha="center", va="center", color="white" if share > 0.6 else "black")
        axis.set_xticks(range(len(classes)), classes, rotation=45, ha="right")
        axis.set_yticks(range(len(classes)), [f"{name} ({total})" for name, total in zip(classes, totals, strict=True)])
        axis.set(xlabel="predicted", ylabel="true (count)")


def gallery(path: Path, pictures: Sequence[tuple[str, np.ndarray]], *, columns: int = 4, title: str = "") -> None:
    """Captioned pictures in a grid: RGB, grey (0–255) or boolean."""
    shape = max((picture.shape[0] / picture.shape[1] for _, picture in pictures), default=1)
    with panels(path, len(pictures), columns, (3, 3 * min(shape, 2) + 0.3), title) as axes:
        for axis, (caption, picture) in zip(axes, pictures, strict=True):
            axis.imshow(picture, cmap="gray", vmin=0, vmax=1 if picture.dtype == bool else 255)
            axis.set_title(caption, fontsize=9)
            axis.set_axis_off()


def tint(picture: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int], strength: float = 0.5) -> np.ndarray:
    """A copy of an RGB picture with the mask's pixels coloured."""
    return np.where(mask[..., None], picture * (1 - strength) + np.array(colour) * strength, picture).astype(np.uint8)


def overlay(picture: np.ndarray, truth: np.ndarray, predicted: np.ndarray, strength: float = 0.5) -> np.ndarray:
    """Green where both masks are set, red where only the prediction is, blue where only the truth is."""
    for mask, colour in ((truth & predicted, GREEN), (predicted & ~truth, RED), (truth & ~predicted, BLUE)):
        picture = tint(picture, mask, colour, strength)
    return picture
