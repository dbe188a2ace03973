"""Nothing private leaves with a release of one's own photos."""

import io
import shutil

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from PIL.ExifTags import Base

import surfacevis
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.datasets.sharing import SharedPictures
from surfacevis.imagery.blurring import RoadUser, private_areas, upright, without_metadata
from tests.imagery.world import jpeg, make_workspace, save_photo
from tests.roads.world import write_osm

SECRET = "Ulla-SN4711"


def own_photos(root, **imagery):
    """A workspace with three labelled photos, whose metadata and folders name their owner."""
    folder = root / SECRET
    for number in range(3):
        names = {"main": {Base.Artist: SECRET}, "camera": {Base.BodySerialNumber: SECRET, Base.CameraOwnerName: SECRET}}
        save_photo(folder / SECRET / f"p{number}.jpg", 9.004 + number / 2000, 49.5, seed=number, **names)
    tags = {"highway": "residential", "surface": "sett", "smoothness": "bad"}
    write_osm(root / "town.osm", {1: ([(9.0, 49.5), (9.01, 49.5)], tags)})
    (folder / "area.geojson").write_text('{"type": "Polygon", "coordinates": [[[8,49],[10,49],[10,50],[8,50],[8,49]]]}')
    (root / "configs").mkdir()
    (root / "configs/mine.yaml").write_text(yaml.safe_dump({"tiles": {"area": str(folder / "area.geojson")}}))
    imagery |= {"source": "folder", "path": str(folder / SECRET), "licence": "etalab-2.0"}
    (root / "surfacevis.yaml").write_text(yaml.safe_dump({"osm": "town.osm", "annotators": 1, "imagery": imagery}))
    surfacevis.run(root, "mine")
    assert answer_open_tasks(surfacevis.Workspace(root), "mine", lambda photo: ("sett", "bad")) == 3
    return folder / SECRET


def test_no_file_of_a_release_names_the_owner_the_camera_a_path_or_an_annotator(tmp_path, without_vision):
    own_photos(tmp_path, anonymised=True)
    surfacevis.release(tmp_path, "mine", sizes=["original", "256"])
    files = [path for path in (tmp_path / "releases/mine").rglob("*") if path.is_file()]
    assert sum(path.suffix == ".jpg" for path in files) == 6
    for private in (SECRET, tmp_path.name, "Exif", "annotator1"):
        assert not [path.name for path in files if private.encode() in path.read_bytes()]
    assert "license: etalab-2.0" in (tmp_path / "releases/mine/README.md").read_text()


def test_photos_that_cannot_be_blurred_are_not_released(tmp_path, cli, without_vision):
    own_photos(tmp_path)
    assert "anonymised: true" in cli("-C", tmp_path, "release", "--version", "mine", exit_code=2).output
    assert not (tmp_path / "releases/mine").exists()
    cli("-C", tmp_path, "release", "--version", "mine", "--table-only")


def paint(path, area):
    picture = Image.open(path)
    picture.paste("black", area)
    picture.save(path, exif=picture.getexif())


def test_photos_deleted_or_blurred_after_labelling_are_not_released_from_our_copies(tmp_path):
    folder = own_photos(tmp_path, anonymised=True)
    surfacevis.release(tmp_path, "mine")
    (released,) = tmp_path.glob("releases/mine/s_1024/p1-*.jpg")
    paint(released, (0, 0, 16, 16))
    paint(folder / "p1.jpg", (32, 24, 64, 48))
    (folder / "p0.jpg").unlink()

    assert "left out 1 photo (gone" in "\n".join(surfacevis.release(tmp_path, "mine"))

    assert sorted(path.name[:2] for path in released.parent.glob("*.jpg")) == ["p1", "p2"]
    before, after = (np.asarray(picture.convert("L"), int) for picture in (upright(jpeg(seed=1)), Image.open(released)))
    assert after[:12, :12].mean() < 20
    assert np.abs(after - before)[28:, 36:].mean() > 50  # what the source now hides does not show either


def test_an_unplugged_drive_is_an_error_that_removes_nothing_and_the_table_needs_no_drive(tmp_path, cli):
    folder = own_photos(tmp_path, anonymised=True)
    surfacevis.release(tmp_path, "mine")
    folder.rename(folder.with_name("unplugged"))
    before = sorted(tmp_path.rglob("*.jpg"))
    assert str(folder) in cli("-C", tmp_path, "release", "--version", "mine", exit_code=2).output
    assert sorted(tmp_path.rglob("*.jpg")) == before
    assert "Released 3 labels" in cli("-C", tmp_path, "release", "--version", "mine", "--table-only").output


@given(st.booleans(), st.sampled_from(["RGB", "L", "CMYK"]), st.integers(1, 8), st.integers(0, 2), st.binary())
def test_metadata_goes_and_the_picture_stays(progressive, mode, orientation, restart_rows, filler):
    private, exif, output = SECRET.encode() + filler, Image.Exif(), io.BytesIO()
    exif.update({Base.Artist: SECRET, Base.Orientation: orientation})
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes() + private
    metadata = {"exif": exif, "comment": b"\xff\xd9" + private, "xmp": private, "icc_profile": profile}
    picture = upright(jpeg()).convert(mode)
    picture.save(output, "JPEG", progressive=progressive, restart_marker_rows=restart_rows, **metadata)
    original = output.getvalue() + jpeg(exif=exif) + private

    shared = without_metadata(original)

    assert SECRET.encode() not in shared and shared.count(b"\xff\xd8") == 1
    difference = np.abs(np.asarray(upright(shared), int) - np.asarray(upright(original))).mean()
    assert difference == 0 if orientation == 1 else difference < 6


def test_legs_and_wheels_are_not_blurred():
    found = [
        RoadUser("person", 0.125, 0.25, 0.1875, 0.75),
        RoadUser("car", 0.5, 0.25, 0.75, 0.5625),
        RoadUser("truck", 0.5, 0.25, 0.75, 0.5625),
    ]
    assert private_areas(found, (1024, 1024)) == [(120, 248, 200, 469), (504, 248, 776, 548), (504, 248, 776, 580)]


def detail(content, area):
    grey = upright(content).convert("L").resize((1024, 768), Image.Resampling.LANCZOS).crop(area)
    return np.abs(np.diff(np.asarray(grey, float))).mean()


def test_a_real_car_is_blurred_the_road_is_not_and_each_photo_is_searched_once(tmp_path, real_data, monkeypatch):
    road_users = pytest.importorskip("surfacevis.vision.road_users")
    searches, find = [], road_users.find_road_users
    monkeypatch.setattr(road_users, "find_road_users", lambda *given: searches.append(1) or find(*given))
    shutil.copy(real_data / "street/photos/ssv_examples/977297523405941.jpg", large := tmp_path / "large.jpg")
    Image.open(large).reduce(2).save(small := tmp_path / "small.jpg", quality=90)
    workspace = make_workspace(tmp_path, {"source": "folder", "path": "photos"})

    for path in (large, small, large):
        shared = SharedPictures(workspace).jpeg("photo", path)
        lettering, road = (710, 390, 820, 438), (256, 540, 768, 768)
        assert detail(shared, lettering) < 0.25 * detail(path.read_bytes(), lettering)
        assert detail(shared, road) == pytest.approx(detail(path.read_bytes(), road), rel=0.02)
    assert len(searches) == 1


def test_the_car_that_the_camera_is_in_is_not_blurred_but_one_that_fills_the_view_is(tmp_path, real_data):
    pytest.importorskip("surfacevis.vision.road_users")
    pictures = SharedPictures(make_workspace(tmp_path, {"source": "folder", "path": "photos"}))
    street = Image.open(real_data / "street/photos/ssv_examples/977297523405941.jpg")
    street.crop((690, 250, 860, 450)).save(tmp_path / "close.jpg")
    pictures.jpeg("close", tmp_path / "close.jpg")
    pictures.jpeg("dashcam", real_data / "street/photos/rtk/165.jpg")
    assert pictures.is_mostly_blurred("close") and not pictures.is_mostly_blurred("dashcam")
