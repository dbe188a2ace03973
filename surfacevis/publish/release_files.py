"""The files of a release, laid out as the published StreetSurfaceVis V1.0."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from surfacevis.annotation.folders import photo_name
from surfacevis.files import write_bytes
from surfacevis.outputs import sha256
from surfacevis.progress import track
from surfacevis.runner.workspace import FORMAT
from surfacevis.tabular import defuse_formulas

CARD = "README.md"
CHECKSUMS = "SHA256SUMS"
CREDITS = "attribution.csv"
MARKER = "release.json"
MAX_FILES_A_FOLDER = 10_000  # Hugging Face's limit
ID = "mapillary_image_id"
_PUBLISHED_NAMES = {
    "image_id": ID,
    "creator_id": "user_id",
    "creator": "user_name",
    "captured_at": "captured_at",
    "lon": "longitude",
    "lat": "latitude",
    "train": "train",
    "surface_type": "surface_type",
    "surface_quality": "surface_quality",
}

Digests = dict[str, str]
"""The SHA-256 of each file, by its name within the release."""


def table_name(version: str) -> str:
    return f"streetSurfaceVis_{version.lower().replace('.', '_')}.csv"


def is_divided(photo_count: int) -> bool:
    """Whether the photos of a size go into numbered folders. `metadata.jsonl` counts as a file too."""
    return photo_count + 1 > MAX_FILES_A_FOLDER


def published_table(photos: pd.DataFrame) -> pd.DataFrame:
    return photos.assign(train=photos["split"] != "test")[list(_PUBLISHED_NAMES)].rename(columns=_PUBLISHED_NAMES)


def write_data(
    folder: Path, version: str, photos: pd.DataFrame, sizes: Sequence[str], picture: Callable[[str, str], bytes]
) -> Digests:
    """The tables and the photos. `picture` gives the JPEG for an id and a size."""
    table, credits = published_table(photos), photos[["image_id", "creator", "licence", "page_url"]]
    defuse_formulas(table).to_csv(folder / table_name(version), index=False)
    defuse_formulas(credits).to_csv(folder / CREDITS, index=False)
    names = [photo_name(image_id) for image_id in photos["image_id"]]
    if is_divided(len(names)):
        names = [f"{row // MAX_FILES_A_FOLDER:03d}/{name}" for row, name in enumerate(names)]
    for size in sizes:
        inside = folder / f"s_{size}"
        for image_id, name in zip(track(photos["image_id"], f"Photos of s_{size}"), names, strict=True):
            (inside / name).parent.mkdir(parents=True, exist_ok=True)
            (inside / name).write_bytes(picture(image_id, size))
        # JSON, because `datasets` would read the ids of a CSV as numbers.
        metadata = table.assign(file_name=names, licence=photos["licence"], page_url=photos["page_url"])
        metadata.to_json(inside / "metadata.jsonl", orient="records", lines=True, double_precision=15)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256(path) for path in track(files, "Checksums")}


def write_records(folder: Path, about: Mapping[str, Any], written: Digests) -> None:
    """`release.json` has the digests too, because people renew `SHA256SUMS` after an edit. That one is written last."""
    record = {"format": FORMAT, **about, "written": written, "written_at": time.time()}
    write_bytes(folder / MARKER, json.dumps(record, ensure_ascii=False, allow_nan=False, default=str).encode())
    digests = written | {name: sha256(folder / name) for name in (CARD, MARKER)}
    write_bytes(folder / CHECKSUMS, "".join(f"{digests[name]}  {name}\n" for name in sorted(digests)).encode())
