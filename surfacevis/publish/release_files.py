"""The folder of a release, laid out as the published StreetSurfaceVis V1.0."""

import hashlib
import shutil
from pathlib import Path

import pandas as pd

from surfacevis.annotation.folders import photo_name
from surfacevis.errors import UserError
from surfacevis.files import atomic, write_json
from surfacevis.progress import track
from surfacevis.runner.workspace import FORMAT
from surfacevis.tabular import defuse_formulas

CHECKSUMS = "SHA256SUMS"
MARKER = "release.json"
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}
_PUBLISHED_NAMES = {
    "image_id": "mapillary_image_id",
    "creator_id": "user_id",
    "creator": "user_name",
    "captured_at": "captured_at",
    "lon": "longitude",
    "lat": "latitude",
    "train": "train",
    "surface_type": "surface_type",
    "surface_quality": "surface_quality",
}
_CREDIT = ["creator", "licence", "page_url"]


def table_name(version: str) -> str:
    return f"streetSurfaceVis_{version.lower().replace('.', '_')}.csv"


def check_target(folder: Path) -> None:
    """Refuse any place where writing would destroy something other than an earlier release."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a release is a folder. Give -o another name.")
    ours = {*_CLUTTER}
    if (folder / MARKER).is_file() and (folder / CHECKSUMS).is_file():
        lines = (folder / CHECKSUMS).read_text("utf-8", "replace").splitlines()
        ours |= {CHECKSUMS, *(line.partition("  ")[2] for line in lines)}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if not (path.is_dir() or name in ours or path.name in _CLUTTER):
            raise UserError(f"{folder} holds {name}, which is no part of a release. Give -o a new or empty folder.")


def write_release(folder: Path, photos: pd.DataFrame, files: dict[str, list[Path]], card: str, about: dict) -> None:
    """`files` has, for each size, the stored file of each row of `photos`. The folder appears whole or not at all."""
    photos = photos.assign(train=photos["split"] != "test")
    table = photos[list(_PUBLISHED_NAMES)].rename(columns=_PUBLISHED_NAMES)
    names = photos["image_id"].map(photo_name)
    with atomic(folder) as partial:
        partial.mkdir()
        defuse_formulas(table).to_csv(partial / table_name(about["version"]), index=False)
        defuse_formulas(photos[["image_id", *_CREDIT]]).to_csv(partial / "attribution.csv", index=False)
        for size, sources in files.items():
            inside = partial / f"s_{size}"
            inside.mkdir()
            for source, name in zip(track(sources, f"Copying s_{size}"), names, strict=True):
                shutil.copyfile(source, inside / name)  # no link: an edit of the release must not reach the store
            # JSON, because `datasets` would read the ids of a CSV as numbers.
            metadata = table.assign(file_name=names, licence=photos["licence"], page_url=photos["page_url"])
            metadata.to_json(inside / "metadata.jsonl", orient="records", lines=True, double_precision=15)
        (partial / "README.md").write_text(card, "utf-8")
        write_json(partial / MARKER, {"format": FORMAT, **about})
        members = sorted(path for path in partial.rglob("*") if path.is_file())
        lines = [f"{_sha256(path)}  {path.relative_to(partial).as_posix()}\n" for path in track(members, "Checksums")]
        (partial / CHECKSUMS).write_bytes("".join(lines).encode())
        check_target(folder)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
