"""Folders as cameras leave them. All videos are generated, but for those that take `real_data`."""

import json
import shutil

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import GPS, Base

import surfacevis
from surfacevis.annotation.ledger import Ledger
from surfacevis.errors import UserError
from surfacevis.imagery.cameras import geotagging
from surfacevis.imagery.folder_remarks import ADVICE
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from surfacevis.imagery.stamp import UNREAD_SUFFIXES
from surfacevis.imagery.tiles import TileStore
from tests.imagery import recordings
from tests.imagery.recordings import START, metres_north, number_shown, numbered_pictures, route, save_video
from tests.imagery.world import contents, read_images, save_photo

FPS = 10
LOCAL = 7200  # summer time, where the routes are


def film(path, points, packet=recordings.camm_packet, *, seed=0, **options):
    """As long as the route, which is its telemetry unless `packet` is None."""
    pictures = numbered_pictures((len(points) - 1) * FPS, seed=seed)
    return save_video(path, pictures, packets=list(map(packet, points)) if packet else (), **options)


def in_order(workspace):
    images = read_images(workspace).sort_values("captured_at", ignore_index=True)
    return images.assign(north=metres_north(images["lat"]), second=images["captured_at"] / 1000 - START)


def pictures_of(workspace, images, size="1024"):
    paths = PhotoStore(workspace).download(images["image_id"], size)["path"]
    return [Image.open(workspace.path(path)).copy() for path in paths]


def assert_on_route(images, points):
    right = np.interp(START + images["second"], points[:, 0], metres_north(points[:, 2]))
    np.testing.assert_allclose(images["north"], right, atol=0.1)


def assert_evenly_spaced(images, metres):
    assert images["north"].diff().max() < 15
    assert images["north"].min() < 5 and images["north"].max() > metres - 12


@pytest.mark.parametrize(
    ("packet", "options"),
    [
        (recordings.camm_packet, {"key_every": 10}),
        (recordings.camm_position_packet, {"key_every": 250, "created": START}),
        (lambda point: recordings.gps5_packet([point]), {"key_every": 35, "options": {"bf": "0"}}),
        (lambda point: recordings.gps9_packet([point]), {"key_every": 25, "codec": "libx265"}),
    ],
)
def test_each_frame_is_the_picture_at_its_second_and_place(own, own_site, packet, options):
    points = route([9] * 12)
    film(own / "rides/Ride 1.MP4", points, packet, **options)
    before, images = contents(own), in_order(own_site())
    assert_evenly_spaced(images, 108)
    assert_on_route(images, points)
    np.testing.assert_allclose(images["second"], images["source_seconds"], atol=0.002)
    assert list(map(number_shown, pictures_of(own_site(), images))) == (images["source_seconds"] * FPS).round().tolist()
    assert set(images["source_file"]) == {"rides/Ride 1.MP4"} and set(images["compass_angle"]) == {0}
    assert images["sequence_id"].nunique() == 1 and not images["is_pano"].any()
    assert contents(own) == before


def test_real_gopro_clips(real_data, own_site):
    workspace = own_site(path=str(real_data / "street/cameras/video"), every_m=3)
    images = in_order(workspace)
    assert TileStore(workspace).dropped == {geotagging.NO_POSITION: 1}
    assert set(images["source_file"]) == {"gopro-hero5-2s.mp4", "gopro-max-heromode.mp4"}
    walk = images[images["source_file"] == "gopro-max-heromode.mp4"]
    assert 3 <= len(walk) <= 6 and walk["compass_angle"].between(135, 165).all()
    assert walk["lat"].between(33.1266674, 33.1267701).all() and walk["lon"].between(-117.3273437, -117.3272734).all()
    assert pd.to_datetime(walk["captured_at"], unit="ms").between("2019-11-18 23:45:14", "2019-11-18 23:45:26").all()
    assert {picture.size for picture in pictures_of(workspace, walk)} == {(848, 480)}


@pytest.mark.parametrize("key_every", [5, 300])
def test_the_sharper_frames_of_real_footage_are_taken(real_data, own, own_site, key_every):
    is_blurred = (np.random.default_rng(0).random(100) < 0.5).repeat(3)

    def shaken(frames):
        for frame, blur in zip(frames, is_blurred, strict=False):
            pixels = frame.to_ndarray(format="gray", width=424, height=240)
            shifted = [np.roll(pixels, rows, 0) for rows in (range(-2, 3) if blur else [0])]
            yield av.VideoFrame.from_ndarray(np.mean(shifted, axis=0).astype(np.uint8), "gray")

    with av.open(real_data / "street/cameras/video/gopro-max-heromode.mp4") as clip:
        packets = list(map(recordings.camm_packet, route([6] * 30)))
        save_video(own / "a.mp4", shaken(clip.decode(video=0)), packets=packets, key_every=key_every)
    taken = (in_order(own_site())["source_seconds"] * FPS).round().astype(int)
    assert is_blurred.mean() > 0.4 and is_blurred[taken].mean() < 0.2


@pytest.mark.parametrize(("rotation", "size"), [(90, (96, 128)), (180, (128, 96)), (-90, (96, 128))])
def test_rotated_video_gives_upright_frames(own, own_site, rotation, size):
    film(own / "phone.mov", route([10] * 3), rotation=rotation)
    images = in_order(own_site())
    picture = pictures_of(own_site(), images)[1]
    assert picture.size == size
    assert number_shown(picture.rotate(-rotation, expand=True)) == round(images["source_seconds"][1] * FPS)


def test_spherical_video_gives_panoramas_and_a_wide_phone_video_does_not(own, own_site):
    for seed, name in enumerate(["phone.mp4", "sphere.mp4"]):
        packets = list(map(recordings.camm_packet, route([10] * 4)))
        save_video(own / name, numbered_pictures(40, (128, 64), seed=seed), packets=packets)
    recordings.mark_as_panorama(own / "sphere.mp4")
    images = in_order(own_site())
    assert set(zip(images["source_file"], images["is_pano"], strict=True)) == {
        ("phone.mp4", False),
        ("sphere.mp4", True),
    }
    assert images["sequence_id"].nunique() == 2  # two cameras at once
    (view,) = pictures_of(own_site(), images[images["is_pano"]][:1])
    assert view.width < 2 * view.height


def test_a_stop_and_a_tunnel_give_no_frames_and_midnight_is_no_obstacle(own, own_site):
    points = route([10] * 8 + [0] * 20 + [10] * 32, START + 14 * 3600 - 30)
    in_tunnel = points[0, 0] + np.arange(40, 50)
    film(own / "night.mp4", points, lambda point: recordings.camm_packet(point, 0 if point[0] in in_tunnel else 3))
    images = in_order(own_site())
    assert_on_route(images, points)
    assert (
        not images["source_seconds"].between(9.1, 26.9).any() and not images["source_seconds"].between(39.1, 49.9).any()
    )
    assert (images["north"].diff() > 15).sum() == 1 and images["source_seconds"].is_monotonic_increasing
    assert "night.mp4 has no position for 11 of its 60 s" in check(own_site())


def test_a_time_lapse_has_true_times(own, own_site):
    points = route([2] * 100)
    packets = [recordings.gps5_packet(points[start : start + 10]) for start in range(0, 100, 10)]
    save_video(own / "warp.mp4", numbered_pictures(100), packets=packets)
    images = in_order(own_site())
    assert_evenly_spaced(images, 200)
    assert_on_route(images, points)


@pytest.mark.parametrize("has_telemetry", [True, False])
def test_chapters_make_one_sequence(own, own_site, has_telemetry):
    points = route([9] * 18)
    for number, name in enumerate(["GOPR0007.MP4", "GP010007.MP4", "GP020007.MP4"]):
        packet = recordings.camm_packet if has_telemetry else None
        film(own / name, points[6 * number : 6 * number + 7], packet, seed=number, created=START + LOCAL)
    (own / "phone.gpx").write_text(recordings.gpx(points))
    images = in_order(own_site())
    assert_evenly_spaced(images, 162)
    assert_on_route(images, points)
    assert images["sequence_id"].nunique() == 1
    assert (images["second"] - images["source_seconds"]).round(2).unique().tolist() == [0, 6, 12]


@pytest.mark.parametrize(
    ("name", "marks", "track"),
    [
        ("a.mp4", {"created": START + 20}, "logs/day.gpx"),
        ("a.mp4", {"created": START + 20 + LOCAL}, "day.nmea"),
        ("20240504_120020_F.mp4", {"created": START + 26}, "day.gpx"),
        ("a.mp4", {"created": START + 26, "tags": {"com.android.version": "14"}}, "day.gpx"),
        ("a.mov", {"tags": {"com.apple.quicktime.creationdate": "2024-05-04T12:00:20+0200"}}, "day.gpx"),
    ],
)
def test_a_video_is_placed_on_a_track_by_its_clock(own, own_site, name, marks, track):
    points = route([10] * 60)
    film(own / name, points[20:27], None, **marks)
    (own / track).parent.mkdir(exist_ok=True)
    (own / track).write_text((recordings.gpx if track.endswith("gpx") else recordings.nmea)(points))
    images = in_order(own_site())
    assert_on_route(images, points)
    np.testing.assert_allclose(images["second"] - images["source_seconds"], 20, atol=0.002)


def test_a_video_without_a_clock_needs_a_track_of_its_own_name_and_length(own, own_site):
    points = route([10] * 6)
    film(own / "ride.mp4", points, None)
    (own / "other.gpx").write_text(recordings.gpx(points))
    with pytest.raises(UserError, match=r"no start time.*put the start time in the file name"):
        read_images(own_site())
    (own / "other.gpx").rename(own / "RIDE.gpx")
    assert_evenly_spaced(in_order(own_site()), 60)


@pytest.mark.parametrize("faststart", [False, True])
def test_a_file_cut_off_by_a_flat_battery_costs_only_itself(own, own_site, faststart):
    film(own / "1.mp4", route([10] * 5))
    cut = film(own / "2.mp4", route([10] * 20, START + 5, from_m=50), seed=1, faststart=faststart)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    (own / "3.mp4").touch()
    (own / "4.mp4").write_text("#EXTM3U\n#EXTINF:1,\n1.mp4\n")
    images = in_order(own_site())
    assert len(pictures_of(own_site(), images)) == len(images)
    if faststart:
        assert 100 < images["north"].max() < 160 and "2.mp4 is cut off after" in check(own_site())
    else:
        assert set(images["source_file"]) == {"1.mp4"} and "damaged video): 2.mp4, 3.mp4, 4.mp4" in check(own_site())


def test_frames_keep_their_ids_when_the_file_moves_and_a_copy_adds_none(own, own_site, tmp_path):
    video = film(own / "a.mp4", route([10] * 5))
    ids = in_order(own_site())["image_id"].tolist()
    (own / "2024").mkdir()
    shutil.copy(video.rename(own / "2024/a.mp4"), own / "2024/b.mp4")
    shutil.rmtree(tmp_path / "data")
    images = in_order(own_site())
    assert images["image_id"].tolist() == ids and set(images["source_file"]) == {"2024/a.mp4"}
    assert list(TileStore(own_site()).dropped.values()) == [1]


def test_another_spacing_keeps_the_pictures_of_earlier_frames(own, own_site):
    film(own / "a.mp4", route([10] * 6), key_every=250)
    earlier = in_order(own_site())
    assert set(earlier["image_id"]) - set(in_order(own_site(every_m=27))["image_id"])
    workspace = own_site(every_m=27)
    assert PhotoStore(workspace).recheck(earlier["image_id"]) == {}
    shown = list(map(number_shown, pictures_of(workspace, earlier)))
    assert shown == (earlier["source_seconds"] * FPS).round().tolist()
    assert in_order(own_site())["image_id"].tolist() == earlier["image_id"].tolist()


@pytest.mark.parametrize(("offset_s", "stays"), [(0, True), (-2, False)])
def test_a_labelled_frame_keeps_its_place_at_another_spacing_but_not_on_another_clock(own, own_site, offset_s, stays):
    film(own / "a.mp4", route([10] * 6), None, key_every=250, created=START)
    (own / "ride.gpx").write_text(recordings.gpx(route([10] * 20)))
    earlier = in_order(own_site(clock_offset_s=0))
    wider = in_order(own_site(clock_offset_s=offset_s, every_m=27))
    frame = earlier[~earlier["image_id"].isin(wider["image_id"])][:1]
    Ledger(own_site(), "city").add("import", "added", frame[["image_id"]])
    images = in_order(own_site(clock_offset_s=offset_s, every_m=27))
    assert len(images) == len(wider) + stays and images["sequence_id"].nunique() == 1
    assert len(images.merge(frame, on=["image_id", "lon", "lat", "captured_at", "source_seconds"])) == stays


def test_a_run_takes_video_and_an_idle_one_opens_none(own, own_site, tmp_path, monkeypatch):
    film(own / "a.mp4", route([10] * 6))
    own_site()
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/all.yaml").write_text("extends: city\nmatching: null\nselection: {per_class: null, total: 3}")
    surfacevis.run(tmp_path, version="all")
    assert len(surfacevis.read_table(tmp_path, "downloads", "all")) == 3
    assert surfacevis.read_table(tmp_path, "images", "all")["source_seconds"].between(0, 6).all()
    monkeypatch.setattr(av, "open", lambda *_, **__: pytest.fail("a video was opened"))
    surfacevis.run(tmp_path, version="all")
    save_photo(own / "new.jpg", 8.01, 50.01)
    surfacevis.run(tmp_path, version="all")
    assert "new.jpg" in surfacevis.read_table(tmp_path, "images", "all")["source_file"].tolist()


def test_a_killed_scan_resumes_and_only_wanted_frames_are_stored(own, own_site, tmp_path, monkeypatch):
    for number in range(3):
        film(own / f"{number}.mp4", route([10] * 4, START + 4 * number, from_m=40 * number), seed=number)
    opened, read_video = [], geotagging.read_video

    def killed_once(path):
        opened.append(path.stem)
        if len(opened) == 3:
            raise KeyboardInterrupt
        return read_video(path)

    monkeypatch.setattr(geotagging, "read_video", killed_once)
    with pytest.raises(KeyboardInterrupt):
        read_images(own_site())
    read_images(own_site())
    pictures_of(own_site(), read_images(own_site())[:2])
    assert opened == ["0", "1", "2", "2"]
    assert len(list((tmp_path / "data").rglob("*.jpg"))) == 2


def shoot(folder, seconds, clock_offset_s, zone=None, **options):
    for second in seconds:
        camera = {Base.DateTimeOriginal: f"{recordings.utc(START + second + clock_offset_s):%Y:%m:%d %H:%M:%S}"}
        camera |= {Base.OffsetTimeOriginal: zone} if zone else {}
        save_photo(folder / f"{second}.jpg", seed=second % 1000, camera=camera, **options)


@pytest.mark.parametrize(("offset_s", "said"), [(LOCAL, "UTC+02:00"), (3600, "UTC+01:00"), (-5 * 3600, "UTC-05:00")])
def test_the_overlap_settles_the_time_zone_and_no_photo_is_placed_in_a_gap(own, own_site, offset_s, said):
    points = route([5] * 600)
    (own / "ride.gpx").write_text(recordings.gpx(np.delete(points, range(200, 300), axis=0)))
    shoot(own / "DCIM", [10, 100, 250, 400, 590], offset_s)
    images = in_order(own_site())
    assert images["second"].tolist() == [10, 100, 400, 590] and set(images["compass_angle"]) == {0}
    assert_on_route(images, points)
    assert f"clock fits the track as {said}" in check(own_site()) and "in a gap): DCIM/250.jpg" in check(own_site())


@pytest.mark.parametrize(
    ("track_s", "offset_s", "doubt", "setting"),
    [
        (600, LOCAL + 1500, "12:25:00 to 12:34:00.*10:00:00 to 10:10:00 UTC. They do not overlap", LOCAL + 1500),
        (600, LOCAL + 180, "may be minutes off", LOCAL + 180),
        (600, LOCAL + 180, "may be minutes off", 180),
        (9000, LOCAL, "More than one time zone fits", LOCAL),
    ],
)
def test_a_doubtful_clock_names_both_times_and_the_setting(own, own_site, track_s, offset_s, doubt, setting):
    points = route([1] * track_s)[::5]
    (own / "ride.gpx").write_text(recordings.gpx(points))
    shoot(own, range(0, 600, 60), offset_s)
    with pytest.raises(UserError, match=f"{doubt}.*imagery.clock_offset_s.*7200 if"):
        read_images(own_site())
    images = in_order(own_site(clock_offset_s=setting))
    assert images["second"].tolist() == list(range(0, 600, 60))
    assert_on_route(images, points)


def test_last_summers_offset_does_not_misplace_the_winter_ride(own, own_site):
    winter = 200 * 86_400
    for name, start, offset_s in (("summer", 0, LOCAL), ("winter", winter, 3600)):
        shoot(own / name, range(start, start + 9000, 900), offset_s)
        (own / name / "ride.gpx").write_text(recordings.gpx(route([1] * 9000, START + start)[::10]))
    summer = list(range(0, 9000, 900))
    assert in_order(own_site(clock_offset_s=LOCAL))["second"].tolist() == summer
    assert "An hour more or less fits better than 7200" in check(own_site(clock_offset_s=LOCAL))
    images = in_order(own_site(clock_offset_s={"summer": LOCAL, "winter": 3600}))
    assert images["second"].tolist() == summer + [winter + second for second in summer]
    assert images["north"].round().tolist() == summer * 2


def test_a_photos_own_zone_heading_and_position_count(own, own_site):
    (own / "ride.gpx").write_text(recordings.gpx(route([1] * 9000)[::5]))
    shoot(
        own,
        [100],
        LOCAL,
        "+02:00",
        main={Base.ImageDescription: json.dumps({"MAPCompassHeading": {"TrueHeading": 45}})},
    )
    shoot(own, [200], LOCAL, "+02:00", lon=8.5, lat=50.5, gps={GPS.GPSTrack: 91.5})
    assert in_order(own_site())[["lon", "compass_angle"]].round(6).to_numpy().tolist() == [[8.01, 45], [8.5, 91.5]]


@pytest.mark.parametrize("setting", [30, LOCAL + 30])
def test_an_offset_for_a_camera_that_states_its_zone_may_leave_the_zone_out(own, own_site, setting):
    (own / "ride.gpx").write_text(recordings.gpx(route([1] * 9000)[::5]))
    shoot(own, [100], LOCAL + 30, "+02:00")
    assert in_order(own_site(clock_offset_s=setting))["second"].tolist() == [100]


def test_two_vehicles_tracks_are_not_mixed(own, own_site):
    shoot(own / "ana", [10, 20], LOCAL)
    shoot(own / "ben", [30, 40], LOCAL)
    for name, from_m in (("ana", 0), ("ben", 5000)):
        (own / f"{name}.gpx").write_text(recordings.gpx(route([5] * 60, from_m=from_m)))
    with pytest.raises(UserError, match=r"ana.gpx and ben.gpx are in different places"):
        read_images(own_site())
    for name in ("ana", "ben"):
        (own / f"{name}.gpx").rename(own / name / "track.gpx")
    assert in_order(own_site())["north"].round().tolist() == [50, 100, 5150, 5200]


def test_heic_is_read_and_keeps_its_id_when_its_position_is_corrected(own, own_site, tmp_path):
    ids = set()
    for lon in (8.01, 8.02):
        save_photo(tmp_path / "a.jpg", lon, 50.01, size=(640, 480))
        with Image.open(tmp_path / "a.jpg") as photo:
            photo.save(own / "IMG_0001.HEIC", "HEIF", exif=photo.getexif())
        images = read_images(own_site())
        assert images["lon"].tolist() == pytest.approx([lon])
        ids |= set(images["image_id"])
    assert len(ids) == 1 and pictures_of(own_site(), images, "256")[0].size == (256, 192)


@pytest.mark.parametrize("side_file", [None, "a.xmp", "a.jpg.xmp"])
def test_xmp_gives_position_heading_and_time(own, own_site, side_file):
    xmp = recordings.xmp("50,0.6N", "8,0,39.6W")
    Image.new("RGB", (64, 48)).save(own / "a.jpg", xmp=None if side_file else xmp)
    if side_file:
        (own / side_file).write_bytes(xmp)
    photo = in_order(own_site()).loc[0, ["lon", "lat", "compass_angle", "second"]]
    assert photo.tolist() == pytest.approx([-8.011, 50.01, 91.5, 0])


def test_a_photos_times_are_checked_against_each_other(real_data, own_site):
    workspace = own_site(path=str(real_data / "odd_files/capture-time/photos"))
    images = read_images(workspace).set_index("source_file")
    assert pd.to_datetime(images["captured_at"], unit="ms").astype(str).to_dict() == {
        "a/subsec_in_dto.jpg": "2024-05-04 10:00:00.847",
        "c/rollover.jpg": "2024-05-04 10:00:00.000",
        "g/wrongclock_offset.jpg": "2024-05-04 10:00:00.000",
        "i/IMG_2.jpg": "2024-05-04 10:00:00.100",
        "i/IMG_2 (1).jpg": "2024-05-04 10:00:00.600",
        "k/mapmonth.jpg": "2024-07-22 18:21:03.000",
    }
    assert images["sequence_id"]["i/IMG_2 (1).jpg"] == f"from-{images['image_id']['i/IMG_2.jpg']}"
    assert "c/rollover.jpg, g/wrongclock_offset.jpg, k/mapmonth.jpg" in check(workspace)


def test_formats_that_cannot_be_read_are_named_with_their_cure(own, own_site):
    save_photo(own / "a.jpg", 8.01, 50.01)
    for name in ("GS010001.360", "IMG_0001.insp", "ride.fit", "dash.AVI", "GL010001.LRV"):
        (own / name).write_text("x")
    said = check(own_site())
    for words in ("GS010001.360. Export", "IMG_0001.insp. Export", "ride.fit. Export", "dash.AVI. Convert"):
        assert words in said
    assert set(UNREAD_SUFFIXES) <= set(ADVICE)
    assert "LRV" not in said  # the camera's small copy of a video
