import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import GPS, Base

from surfacevis.errors import UserError
from surfacevis.imagery import folder_scan
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sequences import infer_sequences
from surfacevis.imagery.stamp import source_stamp
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import contents, read_images, save_photo


def utc(images):
    return pd.to_datetime(images["captured_at"], unit="ms").astype(str).tolist()


def test_the_real_geotagged_photos_load(real_data, own_site):
    workspace = own_site(path=str(real_data / "street/geotagged"))
    images = read_images(workspace)
    berlin, lund = images.iloc[0], images.iloc[1:]
    assert (berlin["lon"], berlin["lat"]) == pytest.approx((13.40045, 52.51905), abs=1e-5)
    assert (berlin["compass_angle"], utc(images)[0]) == (61.76562, "2014-05-26 12:56:30.953")
    assert (len(lund), lund["sequence_id"].nunique()) == (10, 1)
    assert lund["lon"].between(13.194, 13.196).all() and lund["lat"].between(55.698, 55.700).all()
    paths = PhotoStore(workspace).download(images["image_id"], "1024")["path"]
    assert {Image.open(io.BytesIO(workspace.path(path).read_bytes())).size for path in paths} == {(1024, 768)}


SHUTTER = {Base.DateTimeOriginal: "2024:07:01 12:00:00"}


@pytest.mark.parametrize(
    ("position", "tags", "expected"),
    [
        ((13.4, 52.5), {"camera": SHUTTER}, "2024-07-01 10:00:00"),
        ((-58.4, -34.6), {"camera": SHUTTER}, "2024-07-01 15:00:00"),
        ((13.4, 52.5), {"camera": {Base.DateTimeOriginal: "2024:01:01 12:00:00"}}, "2024-01-01 11:00:00"),
        ((13.4, 52.5), {"camera": SHUTTER | {Base.OffsetTimeOriginal: "+05:00"}}, "2024-07-01 07:00:00"),
        ((13.4, 52.5), {"camera": SHUTTER | {Base.SubsecTimeOriginal: "25"}}, "2024-07-01 10:00:00.250"),
        (
            (13.4, 52.5),
            {"camera": SHUTTER, "gps": {GPS.GPSDateStamp: "2024:07:02", GPS.GPSTimeStamp: (8.0, 30.0, 5.0)}},
            "2024-07-02 08:30:05",
        ),
        ((13.4, 52.5), {"camera": {Base.DateTimeOriginal: "0000:00:00 00:00:00"}}, None),
    ],
)
def test_exif_gives_the_position_and_utc(own, own_site, position, tags, expected):
    save_photo(own / "a.JPG", *position, **tags)
    images = read_images(own_site())
    assert tuple(images.loc[0, ["lon", "lat"]]) == pytest.approx(position, abs=1e-7)
    assert utc(images) == [expected] if expected else images["captured_at"].isna().all()


def test_mapillarys_description_alone_is_enough(own, own_site):
    description = {"MAPLatitude": -33.9, "MAPLongitude": "18.4", "MAPSequenceUUID": "walk"}
    save_photo(own / "a.jpg", main={Base.ImageDescription: json.dumps(description)})
    assert read_images(own_site()).loc[0, ["lon", "lat", "sequence_id"]].tolist() == [18.4, -33.9, "walk"]


def test_photos_that_cannot_be_used_are_counted_and_named(own, own_site, caplog):
    save_photo(own / "good.jpg", 13.4, 52.5)
    save_photo(own / "later/good.jpg", 13.4, 52.5)
    save_photo(own / "indoors.jpg")
    save_photo(own / "no-fix.jpg", 0.0, 0.0)
    for name in ("text.jpg", "phone.DNG", "._good.jpg", "notes.txt"):
        (own / name).write_text("not a picture")
    assert len(read_images(own_site())) == 1
    assert TileStore(own_site()).dropped == {
        "no position": 2,
        "not a readable picture": 1,
        "raw photo": 1,
        "a copy of another photo": 1,
    }
    assert "(no position): indoors.jpg, no-fix.jpg" in caplog.text


def test_a_folder_without_positions_is_the_users_to_mend(own, own_site):
    with pytest.raises(UserError, match="does not exist"):
        TileStore(own_site(path="elsewhere")).listing()
    with pytest.raises(UserError, match="needs `path:`"):
        TileStore(own_site(path=None))
    with pytest.raises(UserError, match="holds no photo"):
        TileStore(own_site()).listing()
    save_photo(own / "a.jpg")
    (own / "gps.csv").write_text("file,lat,longtitude\na.jpg,52.5,13.4\n")
    with pytest.raises(UserError, match=r"no position: 1.*gps.csv has no column 'lon'"):
        TileStore(own_site()).listing()


def test_ids_survive_moves_and_corrections_but_not_a_reused_name(own, own_site):
    save_photo(own / "IMG 1.jpg", 13.4, 52.5)
    (first,) = read_images(own_site())["image_id"]
    save_photo(own / "old/IMG 1.jpg", 13.5, 52.5)
    save_photo(own / "IMG 1.jpg", 13.4, 52.5, seed=1)
    images = read_images(own_site()).set_index("image_id")
    assert len(images) == 2 and images.loc[first, "lon"] == pytest.approx(13.5)


def test_a_change_shows_in_the_stamp_and_only_its_file_and_tile_are_read_again(own, own_site, monkeypatch):
    save_photo(own / "a.jpg", 13.4, 52.5)
    save_photo(own / "b.jpg", 14.4, 52.5)
    stamp, store = source_stamp(own_site()), TileStore(own_site())
    before = set(store.get(store.listing()))
    assert source_stamp(own_site()) == stamp

    save_photo(own / "c.jpg", 13.4, 52.5, seed=1)
    opened, read_photo = [], folder_scan.read_photo
    monkeypatch.setattr(folder_scan, "read_photo", lambda path: opened.append(path.name) or read_photo(path))
    store = TileStore(own_site())
    assert [stored.images for stored in set(store.get(store.listing())) - before] == [2]
    assert opened == ["c.jpg"]
    assert source_stamp(own_site()) != stamp
    assert source_stamp(own_site(source="mapillary")) is None


def test_photos_are_copied_upright_and_the_folder_is_left_as_it_was(own, own_site):
    save_photo(own / "a.jpg", 13.4, 52.5, size=(800, 400), main={Base.Orientation: 6})
    before, workspace = contents(own), own_site()
    (path,) = PhotoStore(workspace).download(read_images(workspace)["image_id"], "256")["path"]
    assert Image.open(io.BytesIO(workspace.path(path).read_bytes())).size == (256, 512)
    assert contents(own) == before


def test_the_workspaces_own_copies_are_not_new_photos(own, own_site):
    save_photo(own / "a.jpg", 13.4, 52.5)
    workspace = own_site(path=".")
    stamp = source_stamp(workspace)
    PhotoStore(workspace).download(read_images(workspace)["image_id"], "original")
    assert source_stamp(workspace) == stamp


def test_credit_follows_the_settings_even_for_stored_photos(own, own_site):
    save_photo(own / "a.jpg", 13.4, 52.5)
    ids = read_images(own_site())["image_id"]
    assert PhotoStore(own_site()).download(ids, "256")[["creator", "licence"]].isna().all(axis=None)
    downloads = PhotoStore(own_site(creator="City of Lund", licence="CC-BY-4.0")).download(ids, "256")
    assert downloads.loc[0, ["creator", "licence"]].tolist() == ["City of Lund", "CC-BY-4.0"]


def test_a_truncated_photo_has_a_reason_until_it_is_mended(own, own_site):
    save_photo(own / "a.jpg", size=(640, 480))
    (own / "positions.csv").write_text("file,image_id,lon,lat\na.jpg,../A,13.4,52.5\n")
    whole = (own / "a.jpg").read_bytes()
    (own / "a.jpg").write_bytes(whole[:-500])
    assert PhotoStore(own_site()).download(["../A"], "1024")["reason"].tolist() == ["damaged picture"]
    (own / "a.jpg").write_bytes(whole)
    (path,) = PhotoStore(own_site()).download(["../A"], "1024")["path"]
    assert own_site().path(path).resolve().parent.name == "1024"


def drive(metres, seconds, **columns):
    photos = pd.DataFrame({"lon": 13.4, "lat": 52.5 + np.array(metres) / 111_195, "camera": "", "tile": ""})
    photos = photos.assign(
        source_seconds=np.nan,
        source_file=[f"{n}.jpg" for n in photos.index],
        image_id=photos.index.astype(str),
        **columns,
    )
    photos["captured_at"] = pd.array(seconds or [None] * len(photos), "Int64") * 1000
    return infer_sequences(photos.sample(frac=1, random_state=0)).sort_index()


@pytest.mark.parametrize("seconds", [list(range(300)), None])
def test_a_long_drive_is_cut_every_500_metres(seconds):
    sequences = drive(np.arange(300) * 10.01, seconds)
    assert sequences.tolist() == [f"from-{number // 50 * 50}" for number in range(300)]


def test_a_pause_a_jump_a_tile_border_or_another_camera_starts_a_sequence():
    assert drive([0, 5, 10, 400, 405], [0, 1, 500, 501, 502]).str[5:].tolist() == ["0", "0", "2", "3", "3"]
    assert drive([0, 5, 10], [0, 1, 2], camera=["a", "b", "a"]).str[5:].tolist() == ["0", "1", "0"]
    assert drive([0, 5, 10], [0, 1, 2], tile=["a", "a", "b"]).str[5:].tolist() == ["0", "0", "2"]
