"""Panoramas' forward views, and the focus area above a bonnet."""

import io

import av
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import surfacevis
from surfacevis.imagery.blurring import without_metadata
from surfacevis.imagery.exif import read_photo
from surfacevis.imagery.mounting import find_focus_bottom, with_focus_bottom
from surfacevis.imagery.panoramas import forward_view, turns_to_travel
from surfacevis.imagery.photos import PhotoStore
from surfacevis.prediction.focus import focus_area, focus_box
from tests.imagery import recordings
from tests.imagery.world import make_workspace, read_images, some_photos
from tests.stand_ins.mapillary import Mapillary


def as_jpeg(picture, **options):
    output = io.BytesIO()
    picture.save(output, "JPEG", quality=95, **options)
    return output.getvalue()


def pixels_of(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg)), float)


def sphere(width=1440, xmp="", pitch=0, roll=0):
    """Each pixel tells where it looks: red and green the bearing's sine and cosine, blue the true elevation."""
    bearing, height = np.meshgrid(
        np.linspace(-np.pi, np.pi, width, endpoint=False), np.linspace(np.pi / 2, -np.pi / 2, width // 2)
    )
    right, up, ahead = np.cos(height) * np.sin(bearing), np.sin(height), np.cos(height) * np.cos(bearing)
    # By Photo Sphere's rules, a positive pitch looks up, and a positive roll lifts the horizon's right side.
    pitch, roll = np.radians([pitch, roll])
    true_up = (up * np.cos(roll) - right * np.sin(roll)) * np.cos(pitch) + ahead * np.sin(pitch)
    colours = np.stack([np.sin(bearing), np.cos(bearing), np.arcsin(true_up) / (np.pi / 2)], axis=-1)
    return as_jpeg(Image.fromarray((127.5 + 127 * colours).round().astype(np.uint8)), xmp=xmp.encode())


def looks_at(jpeg, x=0.5, y=0.5):
    """Bearing and elevation in degrees."""
    pixels = pixels_of(jpeg)
    sine, cosine, height = (pixels[round(y * (len(pixels) - 1)), round(x * (pixels.shape[1] - 1))] - 127.5) / 127
    return np.degrees(np.arctan2(sine, cosine)), 90 * height


SPHERE = sphere()


@settings(max_examples=15)
@given(st.floats(-180, 180))
def test_a_view_is_level_and_looks_where_it_is_turned(turn):
    view = forward_view(SPHERE, turn, 256)
    assert pixels_of(view).shape == (144, 256, 3)
    for x, y, expected in [(0.5, 0.5, (0, 0)), (0, 0.5, (-37, 0)), (1, 0.5, (37, 0)), (0.5, 1, (0, -23))]:
        bearing, elevation = looks_at(view, x, y)
        assert ((bearing - turn + 180) % 360 - 180, elevation) == pytest.approx(expected, abs=3)


@pytest.mark.parametrize("turn", [0, 90])
def test_a_stated_tilt_is_taken_out(turn):
    xmp = '<x GPano:PosePitchDegrees="20"><GPano:PoseRollDegrees>-12.0</GPano:PoseRollDegrees></x>'
    view = forward_view(sphere(xmp=xmp, pitch=20, roll=-12), turn, 256)
    assert [looks_at(view, x)[1] for x in (0, 0.5, 1)] == pytest.approx([0, 0, 0], abs=2.5)


def test_a_panorama_without_its_sky_is_cut_at_its_true_horizon():
    sizes = {"CroppedAreaImageWidth": 1440, "FullPanoWidth": 1440, "FullPanoHeight": 720, "CroppedAreaTop": 200}
    xmp = " ".join(f'GPano:{name}Pixels="{value}"' for name, value in sizes.items()).encode()
    view = forward_view(as_jpeg(Image.open(io.BytesIO(SPHERE)).crop((0, 200, 1440, 720)), xmp=xmp), 0, 256)
    assert looks_at(view) == pytest.approx((0, 0), abs=2)


@pytest.mark.parametrize(("heading", "turn"), [(90, 0), (80, 0), (270, 180), (10, 80), (None, 0)])
def test_the_turn_is_from_the_heading_to_the_direction_of_travel(heading, turn):
    photos = some_photos(5).assign(is_pano=True, lon=13.4 + np.arange(5) / 1e4, lat=52.5, compass_angle=heading)
    assert np.abs(list(turns_to_travel(photos[::-1]).values())) == pytest.approx([turn] * 5, abs=0.1)


def test_the_real_panoramas_are_known_and_their_sequence_looks_ahead(real_data):
    assert all(read_photo(path)["is_pano"] for path in (real_data / "street/cameras/panoramas").glob("*.jpg"))
    photos = pd.read_csv(real_data / "street/mapillary/stuttgart_images.csv").rename(columns={"id": "image_id"})
    assert list(turns_to_travel(photos).values()) == [0] * 660


def test_the_real_cars_white_roof_is_out_of_view(real_data):
    view = forward_view((real_data / "street/cameras/panoramas/mapillary-380223760052524.jpg").read_bytes(), 0, 1024)
    assert np.asarray(focus_area(Image.open(io.BytesIO(view)), (64, 48)))[-8:, 16:48].max() < 170


def test_a_phone_photo_twice_as_wide_as_high_is_no_panorama(real_data, tmp_path):
    for path in sorted((real_data / "street/geotagged").glob("lund*.jpg")):
        with Image.open(path) as photo:
            photo.crop((0, 128, 1024, 640)).save(tmp_path / "wide.jpg")
        assert not read_photo(tmp_path / "wide.jpg")["is_pano"]


def test_a_blank_picture_is_no_panorama(tmp_path):
    Image.new("RGB", (512, 256)).save(tmp_path / "night.jpg")
    assert not read_photo(tmp_path / "night.jpg")["is_pano"]


def folder_site(root, jpegs, heading="", **settings):
    """A ride to the east."""
    (root / "own/car").mkdir(parents=True, exist_ok=True)
    rows = ["file,lon,lat,heading,captured_at"]
    for number, jpeg in enumerate(jpegs):
        (root / f"own/car/{number}.jpg").write_bytes(jpeg)
        rows.append(f"{number}.jpg,{13.4 + number / 1e4},52.5,{heading},{1_717_149_600 + number}")
    (root / "own/positions.csv").write_text("\n".join(rows))
    return make_workspace(root, {"source": "folder", "path": "own", **settings})


def stored(workspace, ids, size="256"):
    return [workspace.path(path) for path in PhotoStore(workspace).download(ids, size)["path"]]


def test_a_folders_panoramas_are_stored_as_views_along_the_ride(tmp_path):
    workspace = folder_site(tmp_path, [SPHERE] * 3, heading=30)
    for path in stored(workspace, read_images(workspace)["image_id"]):
        assert looks_at(path.read_bytes()) == pytest.approx((60, 0), abs=3)


def test_the_frames_of_a_spherical_video_are_stored_as_views(tmp_path):
    frames = [av.VideoFrame.from_image(Image.open(io.BytesIO(sphere(640)))) for _ in range(6)]
    packets = list(map(recordings.camm_packet, recordings.route([10] * 3)))
    recordings.save_video(tmp_path / "own/ride.mp4", frames, packets=packets, fps=2, key_every=2)
    recordings.mark_as_panorama(tmp_path / "own/ride.mp4")
    workspace = make_workspace(tmp_path, {"source": "folder", "path": "own"})
    views = [path.read_bytes() for path in stored(workspace, read_images(workspace)["image_id"])]
    assert len(views) > 1 and all(looks_at(view, 1, 0.5) == pytest.approx((37, 0), abs=4) for view in views)


def test_a_services_panoramas_are_cut_from_a_larger_size_and_other_wide_photos_stay(tmp_path):
    photos = some_photos(4, tiles=1).assign(is_pano=[True, True, True, False], compass_angle=180.0)
    photos = photos.assign(lon=photos["lon"][0] + np.arange(4) / 1e4, lat=photos["lat"][0])
    sizes = {"256": sphere(256), "2048": SPHERE}
    with Mapillary(photos, picture=lambda image_id, size: sizes[size]) as server:
        workspace = make_workspace(tmp_path, server.settings())
        read_images(workspace, photos["tile"][:1].tolist())
        *views, wide = [path.read_bytes() for path in stored(workspace, photos["image_id"])]
    assert wide == sizes["256"]
    assert all(pixels_of(view).shape[1] == 256 and looks_at(view)[0] == pytest.approx(-90, abs=4) for view in views)


def scene(seed, obstacle=None):
    """Generated: changing scenery, an even road with a line, and perhaps a red part of the vehicle."""
    random = np.random.default_rng(seed)
    picture = Image.fromarray(random.integers(0, 255, (12, 16, 3), np.uint8)).resize((320, 240))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 120, 320, 240), (int(random.integers(80, 140)),) * 3)
    pen.line((160, 120, 100, 240), "white", 3)
    if obstacle == "bonnet":
        pen.ellipse((-100, 190, 420, 400), (int(random.integers(150, 255)), 0, 0))
    elif obstacle == "handlebar":
        pen.rectangle((30, 190, 290, 204), "red")
    return as_jpeg(picture)


@pytest.mark.parametrize(("obstacle", "bottom"), [(None, 1), ("bonnet", 0.77), ("handlebar", 0.77)])
def test_what_never_changes_is_found(obstacle, bottom):
    assert find_focus_bottom([scene(seed, obstacle) for seed in range(8)]) == pytest.approx(bottom, abs=0.015)


def test_too_few_pictures_and_a_standing_camera_tell_nothing():
    assert find_focus_bottom([scene(seed, "bonnet") for seed in range(3)]) == 1
    assert find_focus_bottom([scene(0, "bonnet")] * 8) == 1


@pytest.mark.parametrize(("group", "bottom"), [("rtk-029", 0.9), ("rtk-040", 1), ("berlin-002", 1), ("berlin-007", 1)])
def test_a_real_bonnet_is_found_and_a_following_car_is_none(real_data, group, bottom):
    folder = real_data / "street/photos"
    photos = pd.read_csv(next(folder.glob("*.csv")))
    files = photos["file"][photos["group"] == group][:16]
    assert find_focus_bottom([(folder / name).read_bytes() for name in files]) == pytest.approx(bottom, abs=0.02)


def test_the_focus_area_keeps_above_the_bonnet_or_where_the_user_sets_it(tmp_path, caplog):
    jpegs = [scene(seed, "bonnet") for seed in range(8)]
    workspace = folder_site(tmp_path, jpegs)
    ids = read_images(workspace)["image_id"][:1]
    (path,) = stored(workspace, ids)
    with Image.open(path) as picture:
        assert np.asarray(focus_area(picture, (32, 24)))[..., 1].min() < 30
        assert np.asarray(focus_area(picture, (32, 24), focus_box(path)))[4:, :, 1].min() > 60
    for stated, bottom in [(0.7, 0.7), ({"car": 1, "bike": 0.6}, 1), ({"bike": 0.6}, 0.77)]:
        (path,) = stored(make_workspace(tmp_path, {"source": "folder", "path": "own", "focus_bottom": stated}), ids)
        assert focus_box(path)[3] == pytest.approx(bottom, abs=0.025)
    assert "focus_bottom names bike, which is not in" in caplog.text


def test_the_model_sees_no_bonnet_and_a_shared_picture_has_no_note(tmp_path):
    read_crop = pytest.importorskip("surfacevis.vision.classifier.encoder").read_crop
    jpeg = scene(0, "bonnet")
    (tmp_path / "a.jpg").write_bytes(with_focus_bottom(jpeg, 0.76))
    assert read_crop(tmp_path / "a.jpg", (32, 24), "focus")[4:, :, 1].min() > 60
    assert without_metadata(with_focus_bottom(jpeg, 0.76)) == without_metadata(jpeg)


def test_doctor_writes_a_sheet_of_the_crops(tmp_path, without_vision):
    workspace = folder_site(tmp_path, [scene(seed, "handlebar") for seed in range(8)])
    (check,) = [check for check in surfacevis.doctor(workspace) if check.name == "focus area"]
    assert "1 of 1 ride. In 1, a bonnet or handlebar was cut off" in check.finding
    sheet = np.asarray(Image.open(tmp_path / "data/focus_areas.png"))
    is_red = (sheet[100:, :, 0] > 200) & (sheet[100:, :, 1] < 50)
    assert is_red[:, :240].any() and not is_red[:, 240:480].any()


def test_only_a_new_workspaces_city_uses_panoramas_and_tracks(tmp_path):
    (tmp_path / "old/annotations/city").mkdir(parents=True)
    for name in ("old", "new"):
        surfacevis.init(tmp_path / name)
    old, new = (surfacevis.Workspace(tmp_path / name).versions for name in ("old", "new"))
    assert (new["city"].photos.panoramas, new["city"].matching.rule) == (True, "track")
    assert not old["city"].photos.panoramas and old["city"].matching.rule != "track"
    assert new["city"].selection == old["city"].selection and not new["V0.5"].photos.panoramas
