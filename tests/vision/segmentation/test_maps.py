import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import torch
from PIL import Image

from surfacevis.errors import UserError
from surfacevis.vision.roofs.outlines import outlines
from surfacevis.vision.segmentation import maps
from surfacevis.vision.unet import UNet
from tests.vision.generated import write_raster


def bright(rgb):
    return rgb[..., 0] > 127


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(maps, "CORE", 64)
    monkeypatch.setattr(maps, "MARGIN", 32)


def test_windows_give_what_the_whole_raster_gives(tmp_path):
    torch.manual_seed(0)
    network = UNet(None, width=8, deepest=4).eval()
    pixels = np.random.default_rng(0).integers(0, 256, (150, 203, 3)).astype(np.uint8)

    def logits(rgb):
        with torch.no_grad():
            return network(torch.from_numpy(rgb).permute(2, 0, 1)[None] * 1.0)[0].numpy()

    whole = logits(pixels)
    level = np.quantile(whole, 0.999)
    maps.predict_maps(
        write_raster(tmp_path / "a.tif", pixels), tmp_path / "out", lambda rgb: logits(rgb) > level, outlines
    )
    assert np.array_equal(np.asarray(Image.open(tmp_path / "out/a.png")), (whole > level) * 255)


@pytest.mark.parametrize("suffix", ["geojson", "gpkg"])
def test_roof_across_four_windows_is_one_polygon_in_its_place(tmp_path, suffix):
    pixels = np.zeros((150, 150), np.uint8)
    pixels[40:90, 50:80] = 255
    source = write_raster(tmp_path / "a.tif", pixels, step=0.5)
    maps.predict_maps(source, tmp_path / "out", bright, outlines, vector_format=suffix)
    roofs = geopandas.read_file(tmp_path / f"out/a.{suffix}")
    assert roofs.crs.to_epsg() == (4326 if suffix == "geojson" else 32633)
    (roof,) = roofs.to_crs(32633).geometry
    assert roof.hausdorff_distance(shapely.box(400_025, 5_799_955, 400_040, 5_799_980)) < 0.1
    with rasterio.open(tmp_path / "out/a.tif") as mask, rasterio.open(source) as original:
        assert (mask.crs, mask.transform) == (original.crs, original.transform)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"a.png", "a.tif", f"a.{suffix}"}


def test_no_data_is_never_set_and_bad_files_do_not_end_the_batch(tmp_path):
    write_raster(tmp_path / "in/blank.tif", np.full((70, 70), 200, np.uint8), nodata=200)
    (tmp_path / "in/a.tif").write_text("broken")
    (tmp_path / "in/b.png").write_text("broken")
    outcome = maps.predict_maps(tmp_path / "in", tmp_path / "out", lambda rgb: ~bright(rgb), outlines)
    assert (outcome.done, len(outcome.skipped)) == (1, 2)
    assert not np.asarray(Image.open(tmp_path / "out/blank.png")).any()
    assert geopandas.read_file(tmp_path / "out/blank.geojson").empty


def test_results_never_replace_their_pictures(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="would replace"):
        maps.predict_maps(tmp_path / "a.png", tmp_path, bright, outlines)
