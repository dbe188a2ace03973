"""Telemetry, track files, and the cleaning of tracks."""

import struct
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surfacevis.errors import UserError
from surfacevis.imagery.cameras import track_files
from surfacevis.imagery.cameras.telemetry import camm_fixes, gpmf_fixes
from surfacevis.imagery.cameras.track import unbroken_tracks
from surfacevis.imagery.cameras.track_files import read_points
from surfacevis.imagery.cameras.video import read_fixes
from tests.imagery import recordings
from tests.imagery.recordings import START, metres_north, route

quickly = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def unix(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def assert_ends(points, first, last):
    for (seconds, lon, lat), (right_lat, right_lon, time) in zip(points, (first, last), strict=True):
        assert (lat, lon) == pytest.approx((right_lat, right_lon), abs=1e-7, rel=0)
        assert seconds == pytest.approx(unix(time), abs=0.001, rel=0)


@pytest.mark.parametrize(
    ("name", "count", "first", "last"),
    [
        (
            "gopro-max-heromode.mp4",
            191,
            (33.1267700, -117.3273436, "2019-11-18 23:45:14"),
            (33.1266674, -117.3272734, "2019-11-18 23:45:25.435"),
        ),
        (
            "gopro-hero5-2s.mp4",
            36,
            (33.1264969, -117.3273542, "2017-04-17 17:31:03"),
            (33.1265052, -117.3273654, "2017-04-17 17:31:03.985"),
        ),
    ],
)
def test_real_gps5_gives_exiftools_values(real_data, name, count, first, last):
    fixes = list(read_fixes(real_data / "street/cameras/video" / name, 0))
    times = [fix.utc for fix in fixes if fix.utc]
    assert len(fixes) == count
    assert_ends([(times[end], fixes[end].lon, fixes[end].lat) for end in (0, -1)], first, last)


def test_a_real_gopro_without_a_fix_gives_no_position(real_data):
    assert list(read_fixes(real_data / "street/cameras/video/gopro-hero8-2s-no-fix.mp4", 0)) == []


def test_real_gps9_gives_each_point_its_time(real_data):
    rest, fixes = (real_data / "street/cameras/video/gopro-hero11.gpmf").read_bytes(), []
    while rest:
        length = 8 + rest[5] * struct.unpack_from(">H", rest, 6)[0]
        fixes += gpmf_fixes(rest[:length], 0, 1)
        rest = rest[length:]
    assert len(fixes) == 110
    assert_ends(
        [(fixes[end].utc, fixes[end].lon, fixes[end].lat) for end in (0, -1)],
        (42.4261529, -8.6499795, "2022-09-20 13:29:36.899"),
        (42.4261379, -8.6499978, "2022-09-20 13:29:47.799"),
    )


REAL_TRACKS = {
    "etrex-car.gpx": (
        104,
        (45.2735189, 13.7142100, "2020-12-18 06:15:50"),
        (45.2733350, 13.7139971, "2020-12-18 06:24:24"),
    ),
    "gpsbabel-eight-tracks.gpx": (
        296,
        (45.7721750, 14.3576592, "2010-08-05 14:23:59"),
        (45.7908734, 14.3044420, "2010-08-05 16:23:49"),
    ),
    "garmin-car-midnight.nmea": (
        299,
        (39.4328367, -119.7655900, "2005-09-25 23:52:34"),
        (39.3815433, -119.8219100, "2005-09-26 00:02:30"),
    ),
    "trimble-r2.nmea": (
        34,
        (34.0578604, -117.1968212, "2017-12-20 23:56:47"),
        (34.0578347, -117.1968219, "2017-12-20 23:57:20"),
    ),
}


@pytest.mark.parametrize("name", REAL_TRACKS)
def test_real_tracks_give_their_own_records(real_data, name):
    count, first, last = REAL_TRACKS[name]
    points = read_points(real_data / "street/cameras/tracks" / name)
    assert len(points) == count
    assert_ends([points[0], points[-1]], first, last)
    if "car" in name:
        assert [len(track.seconds) for track in unbroken_tracks(points)] == [count]


def test_points_without_a_fix_are_no_positions():
    points = route([10])
    assert gpmf_fixes(recordings.gps5_packet(points, fix=0), 0, 1) == []
    assert gpmf_fixes(recordings.gps9_packet(points, fix=0), 0, 1) == []
    assert camm_fixes(recordings.camm_packet(points[0], fix=0), 0, START) == []
    mixed = recordings.nmea(route([10], START - 9), status="V") + recordings.nmea(points)
    assert [point[0] for point in track_files.nmea_points(mixed)] == [START, START + 1]


@pytest.mark.parametrize("unix_time", [False, True])
def test_camm_is_read_in_gps_time_and_in_unix_time(unix_time):
    gyroscope = struct.pack("<HH3f", 0, 2, 0, 0, 0)
    (fix,) = camm_fixes(gyroscope + recordings.camm_packet(route([])[0], unix_time=unix_time), 3, START + 86_400)
    assert fix == (3, recordings.LON, recordings.LAT, START)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("flat battery.gpx", recordings.gpx(route([10] * 4)).encode()[:-60]),
        ("notepad.GPX", recordings.gpx(route([10] * 3)).replace("ride", "Straße").encode("utf-16")),
        ("zone.gpx", recordings.gpx(route([10] * 3, START + 7200)).replace("Z<", "+02:00<").encode()),
        ("dashcam.nmea", recordings.nmea(route([10] * 3)).replace("$", "[1714816800000]$").encode()),
        ("serial.nmea", b"\xb5b\x01\x00".join(recordings.nmea(route([10] * 4)).encode()[:-30].splitlines())),
    ],
)
def test_track_files_are_read_as_devices_leave_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    np.testing.assert_allclose(read_points(tmp_path / name), route([10] * 3), rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.gpx", "<html>", "not valid GPX"),
        ("a.gpx", '<gpx><trk><trkseg><trkpt lat="1" lon="2"/></trkseg></trk></gpx>', "no track point with a time"),
        ("a.gpx", '<!DOCTYPE gpx [<!ENTITY a "b">]><gpx/>', "XML entities"),
        ("a.nmea", "$GPGGA,235234,3925.9702,N,11945.9354,W,1,10,0.8,1378.6,M,-22.1,M,,*4D", "no RMC sentence"),
        ("a.nmea", " " * 2000, "limit of 0.001 MB"),
    ],
)
def test_a_file_that_is_no_track_says_why(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(track_files, "MAX_NMEA_MB", 0.001)
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_points(tmp_path / name)


@quickly
@given(st.integers(0, 95), st.integers(1, 5), st.floats(200, 1e6), st.floats(0, 30))
def test_a_jump_is_left_out_and_the_rest_is_kept(start, length, east_m, speed):
    points = route([speed] * 99)
    points[start : start + length, 1] += east_m / 71_000
    tracks = unbroken_tracks(points)
    assert all((track.lon == recordings.LON).all() for track in tracks)
    assert sum(len(track.seconds) for track in tracks) >= 99 - length


def test_a_tunnel_is_a_gap_and_a_paused_logger_is_not():
    tunnel = np.delete(route([10] * 60), range(20, 30), axis=0)
    assert [track.seconds[[0, -1]].tolist() for track in unbroken_tracks(tunnel - [START, 0, 0])] == [[0, 19], [30, 60]]
    paused = np.delete(route([10] * 20 + [0] * 200 + [10] * 20), range(21, 220), axis=0)
    (track,) = unbroken_tracks(paused)
    assert metres_north(track.positions(np.array([START + 100]))[1]) == pytest.approx([200])
    assert track.headings(np.array([START + 100])).tolist() == [0]


def test_a_track_may_cross_the_date_line():
    (track,) = unbroken_tracks([(0, 179.9999, -16.8), (2, -179.9997, -16.8)])
    assert track.positions(np.array([1.0]))[0] == pytest.approx([-179.9999], abs=1e-9, rel=0)
    assert track.headings(np.array([1.0])).tolist() == [90]


@quickly
@given(st.integers(0, 330), st.binary(max_size=8), st.booleans())
def test_damaged_telemetry_gives_no_error_and_no_impossible_position(position, junk, is_gps9):
    points = route([10] * 4)
    gpmf = (recordings.gps9_packet if is_gps9 else recordings.gps5_packet)(points)
    camm = b"".join(map(recordings.camm_packet, points))
    gpmf, camm = (packet[:position] + junk + packet[position + len(junk) :] for packet in (gpmf, camm))
    for fixes in (gpmf_fixes(gpmf, 0, 5), camm_fixes(camm, 0, START)):
        for track in unbroken_tracks([(second, fix.lon, fix.lat) for second, fix in enumerate(fixes)]):
            assert (abs(track.lat) < 90).all() and np.isfinite(track.lon).all()
