"""The other pages, followed in a small workspace that has the files their examples name. All of it is generated."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import surfacevis
from surfacevis.extras import has_extra
from tests.docs.reader import Reader, as_pbf
from tests.prediction.surfaces import TINY, paint, read_by_colour
from tests.roads.world import write_osm
from tests.stand_ins.vlm import VlmServer
from tests.towns import CLASSES, grid_site

needs_vision = pytest.mark.skipif(not has_extra("vision"), reason="needs the vision extra")
SMALL = {"per_class": 1}


@pytest.fixture
def site(tmp_path):
    with grid_site(tmp_path, 2, 1, per_road=8) as site:
        site.set(classifier=TINY)
        site.version("city", extends="city", selection={"per_class": 2})
        site.version("V0.4", selection={"per_class": 2})
        site.version("V0.5", selection={"per_class": 3}, chunks={"c0": SMALL, "c1": SMALL, "c2": SMALL})
        site.version("V0.9", kind="labelled", labels=["V0.4"])
        as_pbf(Path("town.osm"))
        yield site


def label(site, version):
    site.run(version)
    site.answer(version)
    site.run(version)


def write_published_table(site):
    photos = site.server.photos[::8]
    columns = {"image_id": "mapillary_image_id", "creator_id": "user_id", "lon": "longitude", "lat": "latitude"}
    table = photos.rename(columns=columns)[[*columns.values(), "captured_at"]].assign(user_name="someone")
    table = table.assign(train=np.arange(len(table)) < 27, surface_type=["sett", "asphalt"] * 18, surface_quality="bad")
    table.to_csv("streetSurfaceVis_v1_0.csv", index=False)


def with_v1_0(site):
    write_published_table(site)
    surfacevis.import_files(".", ["streetSurfaceVis_v1_0.csv"], "V1.0")
    site.run("V1.0")


@pytest.mark.parametrize("page", ["pipeline", "versions", "unattended", "python"])
def test_running(page, site, cli):
    Reader(cli).follow(f"docs/{page}.md")
    assert site.server.asked("picture")


def test_annotation(site, cli, label_studio):
    site.server.add(site.server.photos[:1].assign(image_id="673574629625456"))
    Path("labels.csv").write_text("image_id,surface_type,surface_quality\n673574629625456,sett,bad\n")
    surfacevis.import_files(".", ["labels.csv"], "old")
    site.version("city", extends="city", selection={"total": 2})
    site.version("V0.5", extends="V0.4", chunks={"c1": SMALL | {"filter": {"learn_from": ["old"]}}, "c2": SMALL})
    site.run("V0.5", until=4)
    said = site.table("selection", "V0.5").assign(model_prediction="sett")[["image_id", "model_prediction"]]
    said.to_csv("said.csv", index=False)
    surfacevis.import_files(".", ["said.csv"], "V0.5")
    for target in ("V0.5/c1", "V0.5/c2", "city"):
        site.run(target)
    Path("wrongly_filtered.txt").write_text(site.ledger("V0.5").rows("discard")["image_id"][0])
    Path("annotations/V0.5/corrections.csv").write_text(Path("labels.csv").read_text() + "1,sett,good\n")
    Path("annotations/V0.5/export.csv").write_text("image_id,annotator,assigned_to,surface\n1,2,ben,sett\n")
    Reader(cli, label_studio=label_studio).follow("docs/annotation.md")
    assert len(site.ledger("V0.5").stamp("retraction")) == 3
    assert len(site.table("labels", "city")) == 2
    assert site.ledger("V0.5").chunks("restore") == ["c1"]


def test_moving_over(site, cli):
    write_published_table(site)
    for number, folder in enumerate(["v4", "c0", "c1", "review"]):
        Path(folder).mkdir()
        row = f"1,1,{number},/data/local-files/?d=v5/{10**15 + number % 3}.jpg,sett,bad"
        Path(folder, "annotations_a.csv").write_text(f"annotation_id,annotator,id,image,surface,smoothness\n{row}\n")
    Path("c1/c1_img_ids.txt").write_text(f"{10**15 + 2}\n")
    Reader(cli).follow("docs/moving-over.md")
    assert site.ledger("V0.5").chunks("import") == ["c0", "c1"]


def test_report_and_release(site, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    with_v1_0(site)
    label(site, "city")
    for page in ("report", "release"):
        Reader(cli).follow(f"docs/{page}.md")
    assert Path("report.html").exists()
    assert len(list(Path("StreetSurfaceVis").glob("s_*/*.jpg"))) == 4 * 36


@needs_vision
def test_classifier_and_road_map(site, cli, monkeypatch):
    read_by_colour(monkeypatch)
    label(site, "V0.4")
    label(site, "city")
    site.run("V0.5", "c1", until=5)
    site.run("V0.9")
    write_published_table(site)
    for folder in ("photos", "new-photos", "test-photos"):
        for number in range(12):
            kind = ["sett", "asphalt"][number % 2]
            paint(Path(folder, kind, "bad", f"{folder}{number}.jpg"), kind, "bad")
    for page in ("classifier", "road-map"):
        Reader(cli, site.server).follow(f"docs/{page}.md")
    assert len(pd.read_csv("predictions.csv")) == 12
    assert Path("suspects.csv").exists() and Path("roads.gpkg").exists()


def write_pothole_data():
    import cv2

    from surfacevis.vision.pictures import write_picture
    from tests.vision.generated import patch_on_ground, write_pairs

    rng = np.random.default_rng(0)
    pairs = [patch_on_ground(rng, (20, 20, 20) if number % 2 else None) for number in range(24)]
    write_pairs(Path(), pairs)
    Path("images").rename("photos")
    write_picture(Path("streets/sound.png"), patch_on_ground(rng, None)[0])
    Path("test").mkdir()
    for picture in sorted(Path("photos").iterdir())[12:]:
        shutil.move(picture, "test")
    video = cv2.VideoWriter("drive.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (64, 64))
    video.write(pairs[0][0])
    video.release()


@needs_vision
def test_potholes_and_rare_classes(site, cli, label_studio):
    def picture(photo, size):
        kind, grade = CLASSES.pairs[(int(photo) - 10**15) // 8 % 18]
        path = Path("painted", f"{photo}.jpg")
        paint(path, kind if kind == "asphalt" else "sett", "bad" if grade == "bad" else "excellent")
        return path.read_bytes()

    site.server.picture = picture
    site.version("V0.4", selection={"per_class": 4})
    write_pothole_data()
    with_v1_0(site)
    label(site, "V0.4")
    site.version("V0.101", annotate="finds", learn_from=["V0.4"], selection={"classes": ["asphalt/bad"]})
    site.run("V0.101")
    site.table("selection", "V0.101")[["image_id"]].assign(model_prediction="asphalt").to_csv("said.csv", index=False)
    surfacevis.import_files(".", ["said.csv"], "V0.101")
    surfacevis.train_classifier(".", "V1.0")
    reader = Reader(cli, label_studio=label_studio)
    reader.type("surfacevis labelstudio start")
    with VlmServer() as rater:
        site.set(classifier=TINY | {"vlm": {"url": rater.url}})
        for page in ("potholes", "rare-classes"):
            reader.follow(f"docs/{page}.md")
    assert Path("potholes.onnx").exists()
    assert site.table("labels", "V0.101")["chunk"].str.startswith("similar").any()


@needs_vision
def test_maps_from_above(site, cli):
    from tests.vision.generated import patch_on_ground, write_crossings, write_pairs, write_raster

    with_v1_0(site)
    surfacevis.train_classifier(".", "V1.0")
    rng, degrees = np.random.default_rng(0), {"crs": "EPSG:4326", "corner": (9, 49.003), "step": 1e-5}
    ways = {
        number: ([(9 + number * 4e-4, 49.0005), (9 + number * 4e-4, 49.0025)], {"highway": "track", "surface": surface})
        for number, surface in enumerate(["asphalt", "dirt"] * 4, 1)
    }
    for number, west in enumerate(np.arange(9.0003, 9.009, 0.001), 100):
        ring = [(west, 49.001), (west + 4e-4, 49.001), (west + 4e-4, 49.002), (west, 49.002), (west, 49.001)]
        ways[number] = (ring, {"building": "yes"})
    Path("town.osm.pbf").unlink()
    extract = write_osm(Path("above", "town.osm"), ways)
    closed = re.sub(r'(<nd ref="\d+"/>)((?:<nd ref="\d+"/>){3})<nd ref="\d+"/>', r"\1\2\1", extract.read_text())
    extract.write_text(closed)
    as_pbf(extract)
    shutil.move("above/town.osm.pbf", ".")
    for name in ("imagery/a.tif", "town.tif"):
        write_raster(Path(name), rng.integers(90, 160, (300, 1000, 3), np.uint8), **degrees)
    write_raster(Path("roads.tif"), np.eye(64, dtype=np.uint8) * 255)
    write_pairs(Path("test"), [patch_on_ground(rng, (200, 60, 60)) for _ in range(2)])
    write_crossings(Path("other-region"), 6, 0)
    for page in ("overhead", "roofs", "skeleton"):
        Reader(cli).follow(f"docs/{page}.md")
    assert len(pd.read_csv("ways.csv")) == 8
    assert list(Path("outlines").glob("*.png")) and list(Path("lines").glob("*.png"))
