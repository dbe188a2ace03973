"""Generated photos, and workspaces that take them from a source."""

import io

import numpy as np
import pandas as pd
import yaml
from PIL import Image
from PIL.ExifTags import GPS, IFD

from surfacevis import geo
from surfacevis.imagery.tiles import TileStore
from surfacevis.runner.workspace import Workspace

WEST, NORTH = 8580, 5600


def some_photos(count=60, tiles=3, seed=0):
    """In a row of tiles. The ids are above 2**53, where a float would ruin them."""
    random = np.random.default_rng(seed)
    numbers = np.arange(count)
    lon, lat = geo.lon_lat(WEST + numbers % tiles + random.uniform(0.01, 0.99, count), NORTH + random.random(count))
    return pd.DataFrame(
        {
            "image_id": (10**17 + seed * 10**6 + 1 + numbers).astype(str),
            "sequence_id": [f"-Seq_{number // 7}" for number in numbers],
            "captured_at": 1_700_000_000_123 + numbers * 1000,
            "compass_angle": random.uniform(0, 360, count).round(3),
            "is_pano": numbers % 5 == 0,
            "creator_id": (100 + numbers % 4).astype(str),
            "lon": lon,
            "lat": lat,
            "tile": geo.tiles_of(lon, lat),
        }
    )


def tile_row(count):
    return [geo.tile_id(WEST + step, NORTH) for step in range(count)]


def make_workspace(root, imagery):
    root.mkdir(parents=True, exist_ok=True)
    (root / "surfacevis.yaml").write_text(yaml.safe_dump({"imagery": imagery}))
    return Workspace(root)


def read_images(workspace, tiles=None):
    store = TileStore(workspace)
    parts = [pd.read_parquet(workspace.path(stored.path)) for stored in store.get(tiles or store.listing())]
    images = pd.concat([part for part in parts if len(part)] or parts)
    text = dict.fromkeys(["sequence_id", "creator_id", "tile"], "str")
    return images.astype(text).sort_values("image_id", ignore_index=True)


def jpeg(width=64, height=48, seed=0, exif=b""):
    pixels = np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)
    output = io.BytesIO()
    Image.fromarray(pixels).resize((width, height)).save(output, "JPEG", exif=exif)
    return output.getvalue()


def save_photo(path, lon=None, lat=None, *, seed=0, size=(64, 48), main=None, camera=None, gps=None):
    exif = Image.Exif()
    exif.update(main or {})
    exif.get_ifd(IFD.Exif).update(camera or {})
    if lon is not None:
        exif.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLongitude: (abs(lon) // 1, abs(lon) % 1 * 60, 0.0),
                GPS.GPSLongitudeRef: "W" if lon < 0 else "E",
                GPS.GPSLatitude: (abs(lat) // 1, abs(lat) % 1 * 60, 0.0),
                GPS.GPSLatitudeRef: "S" if lat < 0 else "N",
                **(gps or {}),
            }
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jpeg(*size, seed=seed, exif=exif))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
