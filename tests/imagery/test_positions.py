"""The CSV of positions, as people save it."""

import pytest

from surfacevis.errors import UserError
from surfacevis.imagery.tiles import TileStore
from tests.imagery.world import make_workspace, read_images, save_photo

NOON_IN_BERLIN = 1_717_149_600_000  # 2024-05-31


@pytest.fixture
def with_table(tmp_path):
    save_photo(tmp_path / "own/day 1/Straße.jpg", 1.0, 1.0)

    def with_table(text, encoding="utf-8"):
        (tmp_path / "own/positions.csv").write_bytes(text.encode(encoding))
        return make_workspace(tmp_path, {"source": "folder", "path": "own"})

    return with_table


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("file,lon,lat\nday 1/Straße.jpg,13.4,52.5\n", "utf-8"),
        ("Survey\r\n\r\nFile Name;Latitude;Longitude\r\nSTRAßE.JPG;52,5;13,4\r\n;;\r\n", "cp1252"),
        ("image_id\tx\ty\nStraße\t13.4\t52.5\n", "utf-16"),
        ("path,lng,lat\nC:\\Users\\me\\day 1\\Straße.jpg,13.4°,52.5 N\n", "utf-8-sig"),
        ('SourceFile,GPSLongitude,GPSLatitude\n./day 1/Straße.jpg,"13 deg 24\' 0.00"" E",52°30\'N\n', "utf-8"),
        ("file,lon,lat\nday\xa01/Straße.jpg,13.4,52.5\n", "utf-8"),
        ("file,lon,lat\nStraße.jpg,13.4,52.5\nStraße.jpg,13.4,52.5\n", "utf-8"),
    ],
)
def test_a_table_wins_over_exif_however_it_is_saved(with_table, text, encoding):
    images = read_images(with_table(text, encoding))
    assert images[["lon", "lat"]].to_numpy().tolist() == [pytest.approx([13.4, 52.5])]


@pytest.mark.parametrize(
    "time",
    [
        "2024-05-31 12:00:00",
        "2024-05-31T10:00:00Z",
        "2024-05-31 07:00:00-03:00",
        "2024-05-31 10:00:00 UTC",
        "2024:05:31 12:00:00",
        "31.05.2024 12:00",
        "31/05/2024 12:00",
        "5/31/24 12:00 PM",
        "31 May 2024 12:00",
        "20240531120000",
        "45443.5",
        "1717149600",
        "1717149600000",
    ],
)
def test_times_are_read_in_any_common_spelling(with_table, time):
    images = read_images(with_table(f"file,lon,lat,captured_at\nStraße.jpg,13.4,52.5,{time}\n"))
    assert images["captured_at"].tolist() == [NOON_IN_BERLIN]


def test_date_and_time_may_be_two_columns(with_table):
    images = read_images(with_table("file,lon,lat,Date,Time\nStraße.jpg,13.4,52.5,31.5.24,12:00\n"))
    assert images["captured_at"].tolist() == [NOON_IN_BERLIN]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Straße.jpg,13.4,52.5,01/02/2024", "row 2.*which is the day"),
        ("Straße.jpg,13.4,52.5,12:00", "row 2.*not a date"),
        ("Straße.jpg,13.4,52.5,2024-05-31 12:00 XYZ", "row 2.*not a date"),
        ("Straße.jpg,13.4,52.5,1.71715E+12", "row 2.*not a date"),
        ("Straße.jpg,13.4,north,", "row 2.*not a number"),
        ("Straße.jpg,391000,5818000,", "row 2.*not a position"),
        ("Straße.jpg,13.4,52.5,\nStraße.jpg,13.5,52.5,", "row 3.*differs from positions.csv, row 2"),
    ],
)
def test_what_is_unclear_is_named_with_its_row(with_table, rows, message):
    with pytest.raises(UserError, match=message):
        read_images(with_table(f"file,lon,lat,captured_at\n{rows}\n"))


def test_a_name_that_fits_two_photos_is_not_guessed(with_table, tmp_path):
    save_photo(tmp_path / "own/day 2/Straße.jpg", seed=1)
    with pytest.raises(UserError, match=r"could be day 1/Straße\.jpg or day 2/Straße\.jpg"):
        read_images(with_table("file,lon,lat\nStraße.jpg,13.4,52.5\n"))


def test_a_row_for_another_folders_photo_does_not_move_its_namesake(with_table):
    workspace = with_table("file,lon,lat\nday 1/Straße.jpg,13.4,52.5\nday 2/Straße.jpg,9,48\n")
    assert read_images(workspace)["lon"].tolist() == [13.4]
    assert TileStore(workspace).dropped == {"in a table but not in the folder": 1}


def test_an_empty_position_leaves_exifs_and_no_row_reaches_outside_the_folder(with_table, tmp_path):
    save_photo(tmp_path / "outside.jpg")
    workspace = with_table("file,lon,lat\nStraße.jpg,,\n../outside.jpg,13.4,52.5\n")
    assert read_images(workspace)["lon"].tolist() == [1.0]
    assert TileStore(workspace).dropped == {"in a table but not in the folder": 1}


def test_an_image_id_that_names_the_file_stays_the_id(with_table):
    assert read_images(with_table("image_id,lon,lat\nStraße,13.4,52.5\n"))["image_id"].tolist() == ["Straße"]
    with pytest.raises(UserError, match="a spreadsheet has rounded"):
        read_images(with_table("file,image_id,lon,lat\nStraße.jpg,1.00007E+15,13.4,52.5\n"))


@pytest.mark.parametrize(("cell", "is_pano"), [("x", True), ("WAHR", True), ("no", False), ("n/a", False)])
def test_a_panorama_is_marked_in_any_common_way(with_table, cell, is_pano):
    images = read_images(with_table(f"file,lon,lat,is_pano\nStraße.jpg,13.4,52.5,{cell}\n"))
    assert images["is_pano"].tolist() == [is_pano]
