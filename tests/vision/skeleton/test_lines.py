import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from surfacevis.vision.skeleton import distortions
from surfacevis.vision.skeleton import graph as graphs
from surfacevis.vision.skeleton.generate import draw
from surfacevis.vision.skeleton.lines import centre_lines
from surfacevis.vision.skeleton.metrics import junctions
from surfacevis.vision.skeleton.thinning import blocks, thin
from tests.vision.generated import write_raster


def test_of_two_rows_the_likelier_remains():
    logits = np.full((6, 20), -9.0)
    logits[2], logits[3] = 1, 2
    assert np.array_equal(thin(logits), logits == 2)


def test_sure_junction_is_left_as_it_is():
    logits = np.full((12, 12), -9.0)
    logits[3], logits[3:, 6] = 5, 5
    assert np.array_equal(thin(logits), logits > 0)


@pytest.mark.parametrize("turns", range(4))
def test_diagonals_that_cross_between_pixels_stay_connected(turns):
    logits = np.where(np.eye(12) + np.eye(12)[::-1], 5.0, -9.0)
    logits[5, 5] = 1
    lines = thin(np.rot90(logits, turns))
    assert ndimage.label(lines, np.ones((3, 3)))[1] == 1 and not len(blocks(lines))


@pytest.mark.parametrize(("logit", "stays"), [(-1.5, False), (3, True)])
def test_small_loose_ring_stays_only_if_the_network_is_sure(logit, stays):
    logits = np.full((20, 20), -9.0)
    logits[5:10, 5:10], logits[7, 7] = logit, -9
    assert centre_lines(logits, np.zeros((20, 20), np.uint8)).any() == stays


def test_kink_is_straightened_and_corner_stays_square():
    logits = np.full((12, 16), -9.0)
    logits[3, 2:], logits[3:, 2] = 5, 5
    wanted = logits > 0
    logits[4, 9] = 6
    assert np.array_equal(thin(logits), wanted)


def test_faint_stretch_is_bridged_and_faint_stub_is_dropped():
    logits = np.full((9, 20), -9.0)
    logits[2], logits[2, 8:12], logits[3:7, 4] = 5, -1.5, -1.5
    assert np.argwhere(thin(logits)).tolist() == [[2, column] for column in range(20)]


@given(st.integers(0, 9999))
def test_faint_stubs_and_loose_faint_lines_go_however_their_chances_vary(seed):
    logits, faint = np.full((30, 30), -9.0), np.random.default_rng(seed).uniform(-1.9, -1.1, (2, 20))
    logits[2], logits[3:23, 4], logits[26, 5:25] = 5, *faint
    assert np.array_equal(thin(logits), logits > 0)


def test_wide_road_that_the_network_misses_gets_a_line_and_joins_its_side_road():
    raster, logits = np.zeros((80, 120, 1), np.uint8), np.full((80, 120), -9.0)
    raster[10:35], raster[35:, 58:63], logits[35:, 60] = 255, 255, 5
    lines = centre_lines(logits, raster)
    assert np.flatnonzero(lines[:, 25]).tolist() == [22] and np.flatnonzero(lines[60]).tolist() == [60]
    assert ndimage.label(lines, np.ones((3, 3)))[1] == 1


@given(st.integers(8, 35), st.integers(-45, 45), st.integers(0, 3))
def test_side_road_that_stops_at_a_wide_road_is_joined_where_it_points(width, degrees, turns):
    rows, columns = np.indices((100, 140))
    across = (columns - 70) * np.cos(np.radians(degrees)) - (rows - 30) * np.sin(np.radians(degrees))
    wide = abs(rows - 30) <= width / 2
    raster = (wide | (rows > 30) & (abs(across) <= 2.5)).astype(np.uint8) * 255
    logits = np.where((rows == 30) | ~wide & (rows > 30) & (abs(across) <= 0.6), 5 - abs(across) % 1, -9)
    lines = np.rot90(centre_lines(np.rot90(logits, turns), np.rot90(raster, turns).copy()), -turns)
    (junction,) = np.argwhere(junctions(lines))
    assert np.hypot(*(junction - (30, 70))) <= 6 and ndimage.label(lines, np.ones((3, 3)))[1] == 1


def test_dead_end_is_not_joined_across_ground_that_is_no_road():
    raster, logits = np.zeros((60, 60), np.uint8), np.full((60, 60), -9.0)
    raster[8:13], raster[15:, 28:33], logits[10], logits[17:, 30] = 255, 255, 5, 5
    assert np.array_equal(centre_lines(logits, raster), logits > 0)


def test_gap_in_a_line_is_closed_once():
    raster, logits = np.zeros((30, 80), np.uint8), np.full((30, 80), -9.0)
    raster[13:18], logits[15, :35], logits[15, 42:] = 255, 5, 5
    assert np.argwhere(centre_lines(logits, raster)).tolist() == [[15, column] for column in range(80)]


@pytest.mark.parametrize(("logit", "forks"), [(-0.9, 0), (3, 1)])
def test_stub_inside_a_wide_road_stays_only_if_the_network_is_sure(logit, forks):
    raster, logits = np.zeros((60, 80), np.uint8), np.full((60, 80), -9.0)
    raster[18:43], logits[31:40, 40], logits[30] = 255, logit, 1
    assert junctions(centre_lines(logits, raster)).sum() == forks


@given(st.integers(0, 9999))
def test_any_map_gives_lines_one_pixel_wide_and_a_consistent_graph(seed):
    logits = 30 * ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 40)), seed % 3)
    lines = centre_lines(logits, (logits > -3).astype(np.uint8) * 255)
    assert not len(blocks(lines))
    table = graphs.build_graph(graphs.pixel_lines(lines))
    nodes, edges = table[table["kind"] != "edge"].set_index("node"), table[table["kind"] == "edge"]
    assert nodes["degree"].sum() == 2 * len(edges)
    assert all(shapely.get_point(edge.geometry, -1) == nodes.geometry[edge.end] for edge in edges.itertuples())


@pytest.mark.parametrize("core", [7, 1024])
def test_staggered_crossing_is_one_junction_whatever_the_windows(tmp_path, monkeypatch, core):
    monkeypatch.setattr(graphs, "CORE", core)
    lines = np.zeros((40, 40), np.uint8)
    lines[20], lines[:20, 20] = 255, 255
    lines[np.arange(21, 39), np.arange(22, 40)] = 255
    with rasterio.open(write_raster(tmp_path / "a.tif", lines)) as mask:
        table = graphs.trace(mask)
    assert table["kind"].value_counts().to_dict() == {"end": 4, "edge": 4, "junction": 1}
    assert table.loc[table["kind"] == "junction", "degree"].item() == 4


@pytest.mark.parametrize(("highway", "least", "most"), [("motorway", 20, 35), ("residential", 4, 8), ("steps", 2, 4)])
def test_roads_are_drawn_at_the_width_of_their_class(highway, least, most):
    road, rng = np.array([shapely.LineString([(-9, 100.3), (300, 100.3)])]), np.random.default_rng(0)
    pairs = [draw(road, [highway], rng) for _ in range(10)]
    widths = {thick[:, 50].sum() for thick, _ in pairs}
    assert len(widths) > 1 and least <= min(widths) and max(widths) <= most
    assert np.flatnonzero(pairs[0][1].any(axis=1)).tolist() == [100]


@pytest.mark.parametrize("distortion", distortions.BLURS.values(), ids=distortions.BLURS)
def test_blur_does_not_move_a_road(distortion):
    picture, rng = np.zeros((41, 41), np.uint8), np.random.default_rng(0)
    picture[18:23, 18:23] = 255
    for _ in range(10):
        blurred = distortions.apply(distortion, picture, rng)
        assert not np.array_equal(blurred, picture)
        assert ndimage.center_of_mass(blurred) == pytest.approx((20, 20), abs=0.01)
