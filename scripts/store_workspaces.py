"""Make the archive with which tests/pipeline/test_upgrade.py checks that a release's workspaces and models still open.

Run it in a checkout of that release, so that the release's own code writes them:

    PYTHONPATH=. python -P THIS_FILE ARCHIVE.tar.xz

The photos are generated, the answers are scripted, and the models are tiny and start from random weights.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import surfacevis
from surfacevis.annotation.scripted import answer_open_tasks
from tests.imagery.world import save_photo
from tests.prediction.surfaces import COLOURS, TINY
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import CORNER, Site, grid_town, tile_box
from tests.vision.generated import patch_on_ground, write_pairs

CLASSES = ["asphalt/good", "sett/bad"]
VERSIONS = {
    "pool": {
        "tiles": {"strategy": "random", "count": 2, "extra_rounds": 1},
        "selection": {"per_class": 14, "classes": CLASSES},
        "chunks": {
            "c0": {"per_class": 1, "inter_rater": True},
            "c1": {"per_class": 7},
            "c2": {"per_class": "all", "filter": {}},
        },
    },
    "open": {"top_up": "pool", "selection": {"per_class": 1, "classes": ["asphalt/bad"]}},
    "test": {"extends": "test", "selection": {"per_class": 4}},
    "final": {"kind": "labelled", "labels": ["pool", "test"], "audit": {"of": "pool", "share": 1}, "review": ["type"]},
}


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "surfacevis", *map(str, arguments)], check=True)


def lab(root: Path) -> None:
    """Photos from a service, with a lost photo, extra tiles, a filter, an audit, a review, a model and a release."""
    ways, photos = grid_town(5, 1)
    tags = photos["sequence_id"].str.removeprefix("way").astype(int).map(lambda way: ways[way][1])
    truth = {photo: (tag["surface"], tag["smoothness"]) for photo, tag in zip(photos["image_id"], tags, strict=True)}
    mistagged = [photo for photo, label in truth.items() if label == ("sett", "bad")][::3]
    truth |= dict.fromkeys(mistagged, ("asphalt", "good"))

    def picture(photo: str, size: str) -> bytes:
        pixels = np.random.default_rng(int(photo)).normal(COLOURS.get(truth[photo][0], (99, 99, 99)), 9, (6, 8, 3))
        Image.fromarray(pixels.astype(np.uint8)).resize((64, 48)).save(content := io.BytesIO(), "JPEG")
        return content.getvalue()

    with Mapillary(photos, picture=picture) as server:
        site = Site(root, server, write_osm(root / "town.osm", ways).name)
        site.set(annotators=2, classifier=TINY, test_cities=[{"name": "West", "area": tile_box(*CORNER)}])
        for name, recipe in VERSIONS.items():
            site.version(name, **recipe)
        site.run("pool", until=4)
        server.deleted = set(site.table("selection", "pool", "c1")["image_id"][:1])
        while site.run("final").waiting:
            for name in ("pool", "test", "final"):
                answer_open_tasks(site.workspace, name, truth.get)
            slip = site.table("selection", "pool", "c0")["image_id"].iloc[0]
            (root / "annotations/pool/fix.csv").write_text(f"image_id,surface_type,surface_quality\n{slip},sett,good\n")
        site.run("open")
        surfacevis.train_classifier(root, "final")
        surfacevis.release(root, "final")
        for name in VERSIONS:
            site.run(name)
    (root / "mapillary_token.txt").unlink()
    (root / "data/versions/pool/filter.safetensors").unlink()  # nothing reads it again, and it is large
    pictures = next((root / "data/photos").glob("*/1024"))
    model = root / "data/versions/final/classifier.safetensors"
    command("classifier", "predict", model, pictures, "-o", root / "said.csv")


def town(root: Path) -> None:
    """`init --photos`, labelled and released."""
    ways, photos = grid_town(2, 1, per_road=1)
    for number, photo in enumerate(photos.itertuples()):
        path = root / "rides" / f"ride{number % 3}" / f"IMG_{number}.jpg"
        save_photo(path, photo.lon, photo.lat, seed=number)
        os.utime(path, (1_700_000_000, 1_700_000_000))  # an archive keeps whole seconds exactly
    surfacevis.init(root, str(write_osm(root / "town.osm", ways)), photos=root / "rides")
    surfacevis.run(root, "city")
    answer_open_tasks(surfacevis.Workspace(root), "city", lambda photo: ("sett", "good"))
    surfacevis.run(root, "city")
    surfacevis.release(root, "city")


def potholes(folder: Path) -> None:
    rng = np.random.default_rng(0)
    pairs = write_pairs(folder, [patch_on_ground(rng, (20, 20, 20) if index % 2 else None) for index in range(8)])
    command("potholes", "train", *pairs, "-o", folder / "model", "--backbone", "untrained:test_resnet", "--epochs", 2)
    command("potholes", "predict", folder / "model", folder / "images", "-o", folder / "said")


def main(archive: str) -> None:
    with tempfile.TemporaryDirectory() as name, tarfile.open(archive, "w:xz") as tar:
        folder = Path(name)
        lab(folder / "lab")
        town(folder / "town")
        potholes(folder / "potholes")
        expected = {}
        for root, versions in (("lab", VERSIONS), ("town", ["city"])):
            for version in versions:
                labels: pd.DataFrame = surfacevis.read_table(folder / root, "labels", version)
                expected[f"{root}/{version}"] = json.loads(labels.to_json(orient="records"))
        (folder / "labels.json").write_text(json.dumps(expected))
        for path in sorted(folder.iterdir()):
            tar.add(path, path.name, filter=lambda member: None if "logs" in member.name.split("/") else member)


if __name__ == "__main__":
    main(sys.argv[1])
