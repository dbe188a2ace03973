"""Chips: a square of imagery at 1 m a pixel with the line of one way. In a folder: rgb/, nir/, mask/, labels.csv."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from skimage.morphology import skeletonize

from surfacevis.errors import UserError
from surfacevis.outputs import remove_output
from surfacevis.progress import track
from surfacevis.tabular import numbers, read_csv
from surfacevis.vision import pictures
from surfacevis.vision.overhead.pseudo_truth import pseudo_truth
from surfacevis.vision.overhead.surfaces import label_of, material_of
from surfacevis.vision.segmentation.masks import clear_ignored, read_levels

SIZE = 224
HELD_SIZE = 128  # the middle that is held in memory: what the network sees, and room to shift and turn it
MAX_CHIPS = 100_000
_COLUMNS = ("id", "label", "surface", "region", "way_id", "osm_way_id", "lon", "lat")


@dataclass(frozen=True)
class Chip:
    name: str
    rgb: np.ndarray
    nir: np.ndarray | None
    way: np.ndarray  # bool, a line three pixels wide
    truth: np.ndarray  # 0–255, where the road is seen
    paved: bool | None = None
    material: str = ""
    region: str = ""
    position: tuple[float, float] = (np.nan, np.nan)  # longitude, latitude


def make_chip(name: str, rgb: np.ndarray, nir: np.ndarray | None, mask: np.ndarray, **labels: object) -> Chip:
    """Keep the square where the way comes nearest to the middle, and give lines and bands one width."""
    line = skeletonize(mask)
    offsets = np.argwhere(line) - np.array(line.shape) // 2
    nearest = offsets[np.abs(offsets).sum(axis=1).argmin()]
    middle = np.array(line.shape) // 2 + (nearest if np.abs(nearest).max() > HELD_SIZE // 5 else 0)

    def cut(pixels: np.ndarray) -> np.ndarray:
        padded = cv2.copyMakeBorder(pixels, *[HELD_SIZE // 2] * 4, cv2.BORDER_CONSTANT)  # type: ignore[call-overload]
        return padded[middle[0] : middle[0] + HELD_SIZE, middle[1] : middle[1] + HELD_SIZE].copy()

    way = cut(cv2.dilate(line.astype(np.uint8), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))) > 0
    rgb, nir = cut(rgb), None if nir is None else cut(nir)
    return Chip(name, rgb, nir, way, pseudo_truth(rgb, nir, way), **labels)  # type: ignore[arg-type]


def read_labels(path: Path) -> pd.DataFrame:
    """By `id`: `paved`, `material`, `region`, `lon` and `lat`. Without a region, each way is its own."""
    table = read_csv(path, _COLUMNS, max_mb=100)
    if "id" not in table or not {"label", "surface"} & set(table):
        raise UserError(f"{path} needs the column 'id', and 'label' (paved or unpaved) or 'surface'.")
    if not 0 < len(table) <= MAX_CHIPS:
        raise UserError(f"{path} has {len(table)} rows. Give between 1 and {MAX_CHIPS:,}.")
    table = table.reindex(columns=_COLUMNS).astype("str").fillna("")
    stated, implied = table["label"].map(label_of), table["surface"].map(label_of)
    label = stated.where(table["label"] != "", implied)
    problems = {
        "has no id": table["id"] == "",
        "repeats an id": table["id"].duplicated(),
        "says neither paved nor unpaved": label == "",
        "has a surface that contradicts its label": (implied != "") & (implied != label),
    }
    for problem, rows in problems.items():
        if rows.any():
            cells = table.loc[rows.idxmax(), ["id", "label", "surface"]].to_dict()
            raise UserError(f"{path}, row {rows.idxmax()} {problem}: {cells}. Correct or remove it.")
    region = table[["region", "way_id", "osm_way_id", "id"]].replace("", None).bfill(axis=1)["region"]
    columns = {"paved": label == "paved", "material": table["surface"].map(material_of), "region": region}
    return pd.DataFrame(columns | {axis: numbers(table[axis], path) for axis in ("lon", "lat")}).set_index(table["id"])


def read_chips(folder: Path, skipped: list[str] | None = None) -> list[Chip]:
    """The chips that labels.csv names. One that cannot be used is logged and added to `skipped`."""
    skipped = [] if skipped is None else skipped
    labels = read_labels(folder / "labels.csv").to_dict("index")
    # A spreadsheet takes the zeros off the front of an id.
    files = {_without_zeros(path.stem): path for path in pictures.list_pictures(folder / "rgb")}
    files |= {path.stem: path for path in files.values()}
    rows = {}
    for name, row in labels.items():
        if path := files.get(str(name)) or files.get(_without_zeros(str(name))):
            rows[path] = row
        else:
            pictures.skip(f"{folder / 'rgb'} has no picture for the chip '{name}'.", skipped)

    def read(path: Path) -> Chip:
        mask_path, nir_path = (folder / kind / f"{path.stem}.png" for kind in ("mask", "nir"))
        rgb, mask = pictures.read_rgb(path), read_levels(mask_path)
        clear_ignored([mask], mask_path)
        nir = pictures.read_rgb(nir_path)[..., 0].copy() if nir_path.exists() else None
        for other, pixels in ((mask_path, mask), (nir_path, nir)):
            if pixels is not None and pixels.shape != rgb.shape[:2]:
                raise UserError(f"{other} has another size than {path}. Save both at the same size.")
        if not mask.any():
            raise UserError(f"{mask_path} is empty. It must show the way to classify.")
        row = rows[path]
        known = {key: row[key] for key in ("paved", "material", "region")}
        return make_chip(path.stem, rgb, nir, mask > mask.max() // 2, position=(row["lon"], row["lat"]), **known)

    chips = [chip for _, chip in track(pictures.read_each(rows, read, skipped), "Reading", len(rows))]
    if not chips:
        raise UserError(f"No chip in {folder} can be used. The first problem: {skipped[0]}")
    return chips


def _without_zeros(name: str) -> str:
    return name.removesuffix(".0").lstrip("0").lower()


def write_chip(folder: Path, name: str, pixels: np.ndarray, mask: np.ndarray) -> None:
    """The pseudo-truth in truth/ is for people to look at."""
    rgb, nir = split_bands(pixels)
    for kind, picture in {"rgb": rgb, "nir": nir, "mask": mask, "truth": pseudo_truth(rgb, nir, mask)}.items():
        if picture is None:
            remove_output(folder / kind / f"{name}.png")
        else:
            pictures.write_picture(folder / kind / f"{name}.png", picture)


def split_bands(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return pixels[..., :3].copy(), pixels[..., 3].copy() if pixels.shape[2] > 3 else None


def split_by_region(chips: Sequence[Chip], share: float, seed: int) -> tuple[list[Chip], list[Chip]]:
    """Hold out whole regions, about this share of the chips. Training keeps none that overlaps a held-out chip."""
    from scipy.spatial import KDTree

    sizes = pd.Series([chip.region for chip in chips]).value_counts().sort_index().sample(frac=1, random_state=seed)
    sizes = sizes[sizes <= 2 * share * len(chips)]
    regions = set(sizes.index[sizes.cumsum() - sizes < share * len(chips)])
    is_held = np.array([chip.region in regions for chip in chips])
    lon, lat = np.radians([chip.position for chip in chips]).T
    metres = 6_371_000 * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    placed, near = np.isfinite(lon + lat), is_held.copy()
    near[placed] |= KDTree(metres[placed & is_held]).query(metres[placed])[0] < HELD_SIZE * np.sqrt(2)
    if near.all():
        return list(chips), []
    return list(compress(chips, ~near)), list(compress(chips, is_held))
