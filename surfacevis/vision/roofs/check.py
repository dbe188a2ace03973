"""The data check: class balance, black patches, and labels that do not fit their picture."""

import hashlib
from collections.abc import Sequence

import cv2
import numpy as np
import pandas as pd

from surfacevis.vision.segmentation.pairs import Pair

MIN_FIT = 2.0
_SHIFTS = 60
_MAX_OUTLINE_PIXELS = 20_000


def check_pairs(pairs: Sequence[Pair]) -> pd.DataFrame:
    """One row a tile: `roof_share`, `black_share`, `fit`, and a `problem` if its label is suspect."""
    table = pd.DataFrame(
        {
            "tile": [pair.name for pair in pairs],
            "roof_share": [pair.mask.mean() for pair in pairs],
            "black_share": [black_patches(pair.picture).mean() for pair in pairs],
            "fit": [outline_fit(pair) for pair in pairs],
            "problem": "",
        }
    )
    # Where few labels lie on edges, as with shifted map data, one low figure singles nothing out.
    if table["fit"].dropna().median() >= 2 * MIN_FIT:
        table.loc[table["fit"] < MIN_FIT, "problem"] = "the mask's outlines do not follow the edges in the picture"
    digests = pd.Series([hashlib.sha256(pair.mask.tobytes()).digest() for pair in pairs])
    for _, same in table.dropna().groupby(digests):
        owner = same.loc[same["fit"].idxmax()]
        copies = same.index[same["fit"] < owner["fit"] / 2].drop(owner.name, errors="ignore")
        table.loc[copies, "problem"] = f"its mask is a copy of that of {owner['tile']}, and fits that picture better"
    return table


def black_patches(picture: np.ndarray) -> np.ndarray:
    """Pure black areas of at least 5 × 5 pixels, which no shadow is."""
    black = (picture.max(axis=2) == 0).astype(np.uint8)
    return cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)) > 0


def outline_fit(pair: Pair) -> float:
    """By how many standard deviations the label's outline follows the picture's edges better than shifted copies do.

    NaN for a label with no outline.
    """
    normals = _gradient(cv2.GaussianBlur(pair.mask.astype(np.float32), (0, 0), 1.5))
    outline = np.argwhere(pair.mask & (cv2.erode(pair.mask.astype(np.uint8), None) == 0))  # type: ignore[call-overload]
    if not len(outline):
        return np.nan
    outline = outline[:: 1 + len(outline) // _MAX_OUTLINE_PIXELS]
    across = normals[tuple(outline.T)]
    across /= np.abs(across) + 1e-6
    edges = _gradient(cv2.GaussianBlur(pair.picture.astype(np.float32), (0, 0), 1.0))
    edges /= np.abs(edges) + 10  # direction matters, and contrast hardly

    def agreement(shift: np.ndarray) -> float:
        under = edges[tuple(((outline + shift) % pair.mask.shape).T)]
        return float((under**2 * across[:, None].conj() ** 2).real.mean())

    shifted = [agreement(shift) for shift in np.random.default_rng(0).integers(0, pair.mask.shape, (_SHIFTS, 2))]
    return float((agreement(np.zeros(2, int)) - np.mean(shifted)) / (np.std(shifted) + 1e-6))


def _gradient(pixels: np.ndarray) -> np.ndarray:
    return cv2.Sobel(pixels, -1, 1, 0) + 1j * cv2.Sobel(pixels, -1, 0, 1)


def describe(table: pd.DataFrame) -> str:
    black = table[table["black_share"] > 0]
    suspects = table[table["problem"] != ""]
    lines = [
        f"{len(table)} tiles. Roofs cover {table['roof_share'].mean():.1%} of a tile "
        f"({table['roof_share'].min():.0%} to {table['roof_share'].max():.0%}).",
        f"Tiles with black patches: {len(black)}"
        + (f", up to {black['black_share'].max():.0%} of one." if len(black) else "."),
        f"Suspect masks: {len(suspects)}.",
        *(f"  {tile}: {problem}." for tile, problem in zip(suspects["tile"], suspects["problem"], strict=True)),
    ]
    if table["fit"].dropna().median() < 2 * MIN_FIT:
        lines.append("Most outlines do not follow edges closely. Are the masks shifted against the pictures?")
    return "\n".join(lines)
