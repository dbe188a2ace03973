import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from surfacevis.errors import UserError
from surfacevis.vision import augment, pictures, rasters
from tests.vision.generated import write_raster


def test_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "a.jpg", exif=exif)
    assert pictures.read_rgb(tmp_path / "a.jpg").shape == (40, 20, 3)


def test_sixteen_bit_grey_keeps_its_tones(tmp_path):
    Image.fromarray(np.array([[0, 0x8000, 0xFFFF]], np.uint16)).save(tmp_path / "a.png")
    assert pictures.read_rgb(tmp_path / "a.png")[0, :, 0].tolist() == [0, 128, 255]


def test_oversized_picture_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 99)
    Image.new("L", (10, 10)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="million pixels"):
        pictures.read_rgb(tmp_path / "a.png")


def test_bad_files_are_listed_and_the_rest_come_in_order(tmp_path):
    for index in range(20):
        Image.effect_noise((32, 32), 50).save(tmp_path / f"{index:02d}.JPG", "JPEG")
    (tmp_path / "03.JPG").write_text("not a picture")
    (tmp_path / "04.JPG").write_bytes((tmp_path / "05.JPG").read_bytes()[:500])
    (tmp_path / "._05.JPG").write_text("left by macOS")
    skipped = []
    read = [
        int(path.stem) for path, _ in pictures.read_each(pictures.list_pictures(tmp_path), pictures.read_rgb, skipped)
    ]
    assert read == [0, 1, 2, *range(5, 20)]
    assert len(skipped) == 2


@given(st.integers(0, 999))
def test_picture_and_mask_get_the_same_warp(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random((40, 50)) > 0.5
    centre = augment.random_centre(mask.shape, 32, rng)
    picture, target = augment.warp(
        mask[..., None] * np.uint8(255), mask, centre, 32, rng, degrees=180, zoom=1.3, shear=0.1
    )
    assert np.array_equal(picture[..., 0], target)


def test_the_eight_views_differ_and_can_be_undone():
    pixels = np.arange(6).reshape(2, 3)
    views = [augment.quarter_turn(pixels, which) for which in range(8)]
    assert len({(view.shape, view.tobytes()) for view in views}) == 8
    assert all(np.array_equal(augment.undo_quarter_turn(view, which), pixels) for which, view in enumerate(views))


def read(path, bands=None):
    with rasters.open_raster(path, bands) as raster:
        return raster.read(Window(0, 0, *raster.shape[::-1]))


@pytest.mark.parametrize(
    ("dtype", "top", "nodata"), [("uint16", 2047, 65535), ("float32", 1, np.nan), ("int16", 9000, -99)]
)
def test_any_bit_depth_is_stretched_without_its_no_data(tmp_path, dtype, top, nodata):
    ramp = np.tile(np.linspace(0, top, 101), (10, 1)).astype(dtype)
    ramp[:5] = nodata
    pixels, valid = read(write_raster(tmp_path / "a.tif", ramp, nodata=nodata))
    assert valid.sum(axis=1).tolist() == [0] * 5 + [101] * 5
    assert pixels[9, [0, 50, 100], 0].tolist() == pytest.approx([0, 127, 255], abs=2)
    assert not pixels[:5].any()


def test_fourth_band_is_infrared_unless_it_behaves_like_alpha(tmp_path):
    four = np.random.default_rng(0).integers(0, 256, (20, 20, 4)).astype(np.uint8)
    pixels, valid = read(path := write_raster(tmp_path / "nir.tif", four))
    with rasters.open_raster(path) as raster:
        assert raster.dataset.colorinterp[3] == ColorInterp.alpha
    assert valid.all() and np.array_equal(pixels, four)
    assert np.array_equal(read(path, [3, 2, 1, 4])[0], four[..., [2, 1, 0, 3]])
    four[..., 3] = np.where(np.arange(20) < 5, 0, 255)
    pixels, valid = read(write_raster(tmp_path / "alpha.tif", four))
    assert pixels.shape[2] == 3 and valid.sum() == 15 * 20
