"""A photo is its content."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from PIL.ExifTags import Base

from surfacevis.annotation.ledger import Ledger
from surfacevis.errors import UserError
from surfacevis.imagery.exif import read_photo
from surfacevis.imagery.photo_ledger import copies_stamp
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.stamp import source_stamp
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import contents, make_workspace, read_images, save_photo


def shoot(path, number, *, lon=None, timed=True, day=1):
    camera = {Base.DateTimeOriginal: f"2024:07:{day:02} 12:00:{number:02}"} if timed else {}
    save_photo(path, lon or 13.4 + number / 1e4, 52.5, seed=number + 100 * day, size=(320, 240), camera=camera)


def black_out(path, target=None, *, keep_exif=True):
    with Image.open(path) as picture:
        exif, edited = picture.info["exif"] if keep_exif else b"", picture.copy()
    ImageDraw.Draw(edited).rectangle((100, 60, 180, 140), "black")
    path.unlink()
    edited.save(target or path, exif=exif)


def open_site(root, path="own"):
    return make_workspace(root, {"source": "folder", "path": path})


def ids_in(root, path="own"):
    return read_images(open_site(root, path))["image_id"].tolist()


def is_blacked_out(workspace, path):
    with Image.open(workspace.path(path)) as picture:
        return max(picture.crop((110, 70, 170, 130)).tobytes()) < 30


@pytest.fixture
def own(tmp_path):
    for number in range(3):
        shoot(tmp_path / f"own/IMG_{number}.jpg", number)
    return tmp_path / "own"


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(["rename", "blur", "copy", "lose data"]), st.integers(0, 2)), max_size=5))
def test_ids_survive_renames_edits_copies_and_the_loss_of_data(tmp_path_factory, changes):
    root = tmp_path_factory.mktemp("ids")
    files = [root / f"own/IMG_{number}.jpg" for number in range(3)]
    for number, file in enumerate(files):
        shoot(file, number)
    ids = ids_in(root)
    assert ids == [f"img_{number}-{read_photo(file)['pixels'][:8]}" for number, file in enumerate(files)]
    for step, (change, number) in enumerate(changes):
        target = root / f"own/day {step}/A{step}.jpg"
        target.parent.mkdir()
        if change == "rename":
            files[number] = files[number].rename(target)
        elif change == "blur":
            black_out(files[number])
        elif change == "copy":
            shutil.copy(files[number], target)
        else:
            shutil.rmtree(root / "data")
        assert ids_in(root) == ids


def test_swapped_names_and_a_corrected_position_under_a_new_name_keep_the_ids(own, tmp_path):
    before = read_images(open_site(tmp_path))
    (own / "IMG_0.jpg").rename(own / "spare")
    (own / "IMG_1.jpg").rename(own / "IMG_0.jpg")
    (own / "spare").rename(own / "IMG_1.jpg")
    (own / "IMG_2.jpg").unlink()
    shoot(own / "corrected.jpg", 2, lon=13.401)
    after = read_images(open_site(tmp_path))
    assert after["image_id"].tolist() == before["image_id"].tolist()
    assert after["lon"].tolist() == pytest.approx([13.4, 13.4001, 13.401])


@pytest.mark.parametrize("timed", [True, False])
def test_a_new_photo_under_a_deleted_ones_name_is_new(tmp_path, timed):
    shoot(tmp_path / "own/IMG.jpg", 0, timed=timed)
    (first,) = ids_in(tmp_path)
    PhotoStore(open_site(tmp_path)).download([first], "256")
    shoot(tmp_path / "own/IMG.jpg", 0, timed=timed, day=2)
    assert ids_in(tmp_path) != [first]
    assert PhotoStore(open_site(tmp_path)).recheck([first]) == {first: "no longer in the folder"}


@pytest.mark.parametrize(("name", "keep_exif"), [("IMG_1.jpg", True), ("blurred.jpg", True), ("IMG_1.jpg", False)])
def test_a_blurred_photo_keeps_its_id_and_replaces_our_copies(own, tmp_path, name, keep_exif):
    ids, workspace = ids_in(tmp_path), open_site(tmp_path)
    paths = [PhotoStore(workspace).download(ids, size)["path"][1] for size in ("1024", "original")]
    assert PhotoStore(workspace).recheck(ids) == {} and copies_stamp(workspace) is None
    black_out(own / "IMG_1.jpg", own / name, keep_exif=keep_exif)
    assert PhotoStore(workspace).recheck(ids) == {}
    assert all(is_blacked_out(workspace, path) for path in paths) and copies_stamp(workspace)
    assert set(ids_in(tmp_path)) <= set(ids)


def test_a_deleted_photo_is_set_aside_until_it_is_back(own, tmp_path):
    ids, workspace = ids_in(tmp_path), open_site(tmp_path)
    before = PhotoStore(workspace).download(ids, "256")
    (own / "IMG_1.jpg").rename(tmp_path / "bin.jpg")
    PhotoStore(workspace).follow_source()
    assert PhotoStore(workspace).lookup(ids, "256")["reason"].dropna().to_dict() == {1: "no longer in the folder"}
    assert not workspace.path(before["path"][1]).exists() and len(list(workspace.data.rglob("missing/*.jpg"))) == 1
    (tmp_path / "bin.jpg").rename(own / "back.jpg")
    PhotoStore(workspace).follow_source()
    assert PhotoStore(workspace).lookup(ids, "256").equals(before) and not list(workspace.data.rglob("missing/*.jpg"))


def test_moving_the_whole_folder_is_harmless(own, tmp_path):
    ids = ids_in(tmp_path)
    before = PhotoStore(open_site(tmp_path)).download(ids, "256")
    own.rename(tmp_path / "archive")
    shutil.rmtree(tmp_path / "data")
    assert ids_in(tmp_path, "archive") == ids
    assert PhotoStore(open_site(tmp_path, "archive")).download(ids, "256").equals(before)


@pytest.mark.parametrize("is_mount_point", [False, True])
def test_a_missing_folder_is_an_error_and_removes_nothing(own, tmp_path, is_mount_point):
    ids, workspace = ids_in(tmp_path), open_site(tmp_path)
    PhotoStore(workspace).download(ids, "256")
    before = contents(workspace.data / "photos")
    shutil.rmtree(own)
    if is_mount_point:
        own.mkdir()
    with pytest.raises(UserError, match="Connect its drive"):
        PhotoStore(workspace).recheck(ids)
    assert contents(workspace.data / "photos") == before


def test_ids_handed_out_by_the_first_release_survive_changes_made_before_the_upgrade(own, tmp_path):
    images = read_images(open_site(tmp_path))
    twice = images[:1].assign(image_id="renamed" + images["image_id"][0].removeprefix("img_0"))
    for rows in (images, twice):
        Ledger(open_site(tmp_path), "city").add("handout", "all", rows)
    shutil.rmtree(tmp_path / "annotations/_photos")
    shutil.rmtree(tmp_path / "data")
    (own / "IMG_0.jpg").rename(own / "renamed.jpg")
    black_out(own / "IMG_1.jpg")
    assert ids_in(tmp_path) == images["image_id"].tolist()


@pytest.mark.parametrize("signs", [["release.json", "SHA256SUMS"], [".surfacevis-output"], ["format.json", "locks"]])
def test_our_outputs_are_never_imagery(own, tmp_path, signs):
    stamp = source_stamp(open_site(tmp_path))
    shoot(own / "out/s_1024/new.jpg", 9)
    for name in signs:
        (own / "out" / name).touch()
    assert source_stamp(open_site(tmp_path)) == stamp


@pytest.mark.parametrize(
    "table",
    [
        "image,x,y\nIMG_0.jpg,12,40\nIMG_1.jpg,33,8\n",
        "image,x,y\nIMG_0.jpg,412.5,300.5\n",
        "image,x,y\nIMG_0.jpg,0.41,0.77\n",
        "image,x,y\nIMG_0.jpg,12.5,40.5\nIMG_0.jpg,12.6,40.6\n",
        "image,x,y\nIMG_0.jpg,12.5,40.5\nIMG_1.jpg,80.5,7.5\n",
        "image,x,y,w,h\nIMG_0.jpg,12.5,40.5,3,4\n",
        "image,x,y\nIMG_0.jpg,left,top\n",
    ],
)
def test_a_table_of_boxes_does_not_override_exif(own, tmp_path, caplog, table):
    before = read_images(open_site(tmp_path))
    (own / "boxes.csv").write_text(table)
    assert read_images(open_site(tmp_path)).equals(before)
    assert TileStore(open_site(tmp_path)).dropped == {} and "rename them lon and lat" in caplog.text


def test_an_overlong_row_costs_only_itself(own, tmp_path, caplog):
    (own / "gps.csv").write_text(
        "file,lon,lat,note\nIMG_0.jpg,9.1,48,\nIMG_1.jpg,9.2,48,wet, dark\nIMG_2.jpg,9.3,48,\n"
    )
    assert read_images(open_site(tmp_path))["lon"].tolist() == pytest.approx([9.1, 13.4001, 9.3])
    assert sum(TileStore(open_site(tmp_path)).dropped.values()) == 1 and "gps.csv, row 3" in caplog.text


def test_a_broken_table_of_positions_is_refused_rather_than_ignored(own, tmp_path):
    (own / "gps.csv").write_text("file,lon,lat,lat\nIMG_0.jpg,9.1,48,49\n")
    with pytest.raises(UserError, match="appears twice"):
        ids_in(tmp_path)
