import numpy as np
import pytest
import rasterio.features
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from surfacevis.vision.roofs.outlines import polygons, tidy

L_SHAPE = shapely.box(30, 30, 90, 60) | shapely.box(30, 30, 55, 90)


def softened(shape):
    return ndimage.gaussian_filter(rasterio.features.rasterize([shape], (128, 128), dtype="float32"), 2) > 0.5


def test_tidying_fills_a_skylight_drops_a_speck_and_keeps_courtyard_and_notch():
    expected = np.zeros((100, 100), bool)
    expected[:80, :80] = True
    expected[30:60, 30:60] = expected[:3, 40:43] = False
    mask = expected.copy()
    mask[10:14, 10:14], mask[90:93, 90:93] = False, True
    assert np.array_equal(tidy(mask), expected)


@pytest.mark.parametrize("degrees", [0, 10, 33, 45, 80])
@pytest.mark.parametrize(("shape", "corners"), [(shapely.box(30, 40, 95, 80), 4), (L_SHAPE, 6)])
def test_rounded_roof_gets_its_right_angles_back(shape, corners, degrees):
    true = shapely.affinity.rotate(shape, degrees)
    (roof,) = polygons(softened(true))
    walls = np.diff(shapely.get_coordinates(roof), axis=0)
    assert len(walls) == corners
    assert np.abs((walls * np.roll(walls, 1, axis=0)).sum(axis=1)).max() < 1e-3
    assert roof.hausdorff_distance(true) < 1.5


@given(st.integers(0, 9999))
def test_any_blob_becomes_valid_polygons_inside_the_tile(seed):
    mask = tidy(ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(64, 80)), 1 + seed % 6) > 0)
    roofs = polygons(mask)
    assert all(roof.is_valid and roof.within(shapely.box(0, 0, 80, 64)) for roof in roofs)
    assert sum(roof.area for roof in roofs) == pytest.approx(mask.sum(), rel=0.25)
