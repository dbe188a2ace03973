"""Reading the tables and id lists of StreetSurfaceVis, and the tables that `export` writes."""

import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from surfacevis import geo
from surfacevis.annotation.exports import PUBLISHED_ID
from surfacevis.annotation.ids import exact_id, exact_ids
from surfacevis.cells import booleans, refuse, whole_numbers
from surfacevis.config.classes import Classes
from surfacevis.files import MEGABYTE, read_text
from surfacevis.imagery.mapillary import LICENCE
from surfacevis.tabular import numbers

MAX_ID_LIST_MB = 20  # over a million ids
PAGE = "https://www.mapillary.com/app/?focus=photo&pKey="
_SPELLINGS = {
    "id": "image_id",
    PUBLISHED_ID: "image_id",
    "tile_id": "tile",
    "user_id": "creator_id",
    "user_name": "creator",
    "longitude": "lon",
    "latitude": "lat",
    "image_count": "images",
}
COLUMNS = [*_SPELLINGS, *_SPELLINGS.values(), "x", "y", "z", "sequence_id", "highway", "surface_clean", "train"]
_TAGS = [
    "highway",
    *(f"cycleway{side}{key}" for side in ("", "_right", "_left") for key in ("", "_surface", "_smoothness")),
]
_ID = re.compile(r"[\w.+-]{1,200}|\d+,(0+|\d+[Ee]\+\d+)")  # a comma only where a spreadsheet made a number of it
_ID_HEADINGS = {"id", "ids", "image_id", "image id", PUBLISHED_ID}


def table_name(table: pd.DataFrame, path: Path) -> str | None:
    """Which of our tables a file replaces."""
    columns = {_SPELLINGS.get(name, name) for name in table.columns}
    if "image_id" not in columns:
        return "tiles" if {"x", "y"} <= columns or "tile" in columns else None
    # A selection without OSM tags has the same header as the metadata, so the file name decides.
    if columns & {"surface_clean", "cell_ids", "chunk"} or (
        "lon" in columns and re.search(r"image.?selection|^selection", path.stem.lower())
    ):
        return "selection"
    if {"highway", "surface"} <= columns:
        return "matches"
    return "images" if {"lon", "lat"} <= columns else None


def read_tiles(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Uses x and y, not the coordinates: the original files' latitudes are one tile row too far north."""
    table = _with_our_column_names(table)
    if "tile" not in table:
        parts = [numbers(table[name], path) if name in table else geo.ZOOM for name in "xyz"]
        whole = pd.DataFrame(dict(zip("xyz", parts, strict=True))).map(lambda number: f"{number:g}")
        table["tile"] = whole["x"].astype("str") + "_" + whole["y"].astype("str") + "_" + whole["z"].astype("str")
    counts = whole_numbers(table["images"], path) if "images" in table else pd.Series(None, table.index, "Int64")
    refuse(table["tile"], table["tile"] == "", path, "is missing")
    return pd.DataFrame({"tile": _tiles(table["tile"], path), "images": counts})


def read_photos(table: pd.DataFrame, path: Path, classes: Classes) -> pd.DataFrame:
    """One row for each photo, with the `images` columns and any tags in the file. Missing columns are null."""
    table = _with_our_column_names(table)

    def cells(name: str) -> pd.Series:
        return table[name] if name in table else pd.Series("", table.index, "str", name)

    photos = pd.DataFrame({"image_id": exact_ids(table["image_id"], path), "sequence_id": _text(cells("sequence_id"))})
    photos["captured_at"] = _milliseconds(cells("captured_at"), path)
    photos["compass_angle"] = numbers(cells("compass_angle"), path)
    photos["is_pano"] = booleans(cells("is_pano"), path, default=False)
    photos["creator_id"] = _text(_map_values(cells("creator_id"), exact_id))
    photos["lon"], photos["lat"] = _degrees(cells("lon"), path, 180), _degrees(cells("lat"), path, 90)
    photos["tile"] = _tiles(cells("tile"), path)
    if (placed := photos["tile"].isna() & photos["lon"].notna() & photos["lat"].notna()).any():
        photos.loc[placed, "tile"] = geo.tiles_of(*photos.loc[placed, ["lon", "lat"]].to_numpy().T)
    for name, clean in (("surface", classes.clean_surface), ("smoothness", classes.clean_smoothness)):
        if name in table:
            given = cells(f"{name}_clean").where(cells(f"{name}_clean") != "", table[name])
            photos[name] = _text(_map_values(given, clean))
    for name in (name for name in (*_TAGS, "creator", "city") if name in table):
        photos[name] = _text(table[name])
    if "way_id" in table:
        photos["way_id"], photos["distance_m"] = (
            whole_numbers(table["way_id"], path),
            numbers(cells("distance_m"), path),
        )
    if "train" in table:
        photos["split"] = booleans(table["train"], path).map({True: "train", False: "test"}).astype("str")
    return photos


def read_published(table: pd.DataFrame, path: Path, classes: Classes) -> pd.DataFrame:
    """The photos of a released table. It has no licence column, so Mapillary ids get Mapillary's licence."""
    photos = read_photos(table, path, classes)
    ids = photos["image_id"].where(photos["image_id"].str.fullmatch(r"\d{12,}"))
    return photos.assign(licence=_text(ids.notna().map({True: LICENCE, False: ""})), page_url=PAGE + ids)


def read_id_list(path: Path) -> list[str] | None:
    """One id a line, perhaps under a heading. None if the file is something else."""
    if path.stat().st_size > MAX_ID_LIST_MB * MEGABYTE:
        return None
    lines = pd.Series(read_text(path, max_mb=MAX_ID_LIST_MB).splitlines(), dtype="str", name="the id")
    lines.index += 1
    lines = lines.str.strip(" \t\xa0\ufeff\x1a\"',;").str.replace(r"(?i)\.jpg$", "", regex=True)
    lines = lines[(lines != "") & ~lines.str.startswith("#") & ~lines.str.lower().isin(_ID_HEADINGS)]
    if len(lines) > 1 and not re.search(r"\d", lines.iloc[0]) and lines.iloc[1].isdecimal():
        lines = lines[1:]
    if not all(map(_ID.fullmatch, lines)) or lines.str.contains(r"\d").mean() <= 0.5:
        return None
    return exact_ids(lines, path).drop_duplicates().tolist()


def _with_our_column_names(table: pd.DataFrame) -> pd.DataFrame:
    return table.rename(columns={old: new for old, new in _SPELLINGS.items() if new not in table})


def _text(cells: pd.Series) -> pd.Series:
    return cells.astype("str").replace("", None)


def _map_values(cells: pd.Series, function: Callable[[str], object]) -> pd.Series:
    values = cells.drop_duplicates()
    return cells.map(dict(zip(values, values.map(function), strict=True)))


def _milliseconds(cells: pd.Series, path: Path) -> pd.Series:
    """Converts times that are in seconds. Read as milliseconds, they would all be in early 1970."""
    times = whole_numbers(cells, path)
    return times * 1000 if times.notna().any() and 1e9 < times.median() < 4e9 else times


def _degrees(cells: pd.Series, path: Path, limit: int) -> pd.Series:
    values = numbers(cells, path)
    refuse(cells, values.abs() > limit, path, f"should be in degrees, within ±{limit}")
    # `numbers` can be off in the last bit, and a release must write exactly the digits that were read.
    return cells.where(values.notna()).str.replace(",", ".").str.replace("−", "-").astype(float)


def _tiles(cells: pd.Series, path: Path) -> pd.Series:
    def is_wrong(tile: str) -> bool:
        found = re.fullmatch(rf"(\d{{1,5}})_(\d{{1,5}})_{geo.ZOOM}", tile)
        return bool(tile) and not (found and max(map(int, found.groups())) < geo.TILES_ACROSS)

    refuse(
        cells, _map_values(cells, is_wrong).astype(bool), path, f"is not a tile of zoom {geo.ZOOM}, written as x_y_z"
    )
    return _text(cells)
