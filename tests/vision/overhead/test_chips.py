import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio.features
import shapely
from PIL import Image

from surfacevis.errors import UserError
from surfacevis.vision.overhead.chips import make_chip, read_chips, read_labels, split_by_region
from surfacevis.vision.overhead.pseudo_truth import hidden_share, pseudo_truth
from tests.vision.generated import write_crossings, write_raster

ROAD = shapely.LineString([(399_900, 5_799_900), (400_100, 5_800_100)])


def write_roads(path, lines=(ROAD,), **columns):
    geopandas.GeoDataFrame(columns or {"surface": ["asphalt"]}, geometry=list(lines), crs=32633).to_file(path)
    return path


def write_scene(folder, crs=32633, step=1.0, dtype="uint8", halves=False):
    """A bright road, 8 m wide, on dark ground."""
    road = geopandas.GeoSeries([ROAD.buffer(4)], crs=32633).to_crs(crs)
    west, south, east, north = road.total_bounds
    shape = round((north - south) / step), round((east - west) / step)
    pixels = rasterio.features.rasterize(
        road, shape, 40, transform=rasterio.Affine(step, 0, west, 0, -step, north), default_value=220
    )
    pixels = np.dstack([pixels] * 3).astype(dtype) * (1 if dtype == "uint8" else 9)
    cut = shape[1] // 2 if halves else shape[1]
    write_raster(folder / "west.tif", pixels[:, :cut], crs, (west, north), step)
    if halves:
        write_raster(folder / "east.tif", pixels[:, cut:], crs, (west + cut * step, north), step)
    return folder


@pytest.mark.parametrize(
    "scene",
    [{}, {"halves": True}, {"crs": 3857, "step": 0.4}, {"crs": 4326, "step": 5e-6, "dtype": "uint16"}, {"step": 1.5}],
    ids=["utm", "two files", "fine mercator", "degrees in 16 bits", "coarse"],
)
def test_mask_lies_on_the_road_at_one_metre_a_pixel(cli, tmp_path, scene):
    imagery, roads = write_scene(tmp_path / "imagery", **scene), write_roads(tmp_path / "roads.gpkg")
    cli("overhead", "chips", imagery, "--roads", roads, "-o", tmp_path / "chips")
    (chip,) = read_chips(tmp_path / "chips")
    bright = chip.rgb[..., 0] > 130
    assert (chip.paved, chip.material, chip.nir) == (True, "asphalt", None)
    assert bright[chip.way].all()
    assert bright[40:120].sum() / 80 == pytest.approx(8 * 2**0.5, abs=scene.get("step", 1) / 2 + 0.5)
    assert np.argwhere(bright[40:120])[:, 1].mean() == pytest.approx(np.argwhere(chip.way[40:120])[:, 1].mean(), abs=1)


def test_ways_and_rasters_that_cannot_be_used_are_counted(cli, tmp_path):
    imagery = write_scene(tmp_path / "imagery")
    write_raster(imagery / "nowhere.tif", np.ones((9, 9), np.uint8), crs=None)
    lines = [ROAD, shapely.affinity.translate(ROAD, 5000), ROAD, shapely.affinity.scale(ROAD, 0.01, 0.01), ROAD]
    tags = {"Surface": ["Gravel", "dirt", "dirt", "dirt", None], "tunnel": [None, None, "yes", None, None]}
    roads = write_roads(tmp_path / "roads.geojson", lines, **tags, way_id=[7, 8, 9, 10, 11])
    said = cli("overhead", "chips", imagery, "--roads", roads, "-o", tmp_path / "chips").stderr
    for part in (
        "nowhere.tif has no coordinate system",
        "outside the imagery: 1",
        "tunnels: 1",
        "10 m on the imagery: 1",
    ):
        assert part in said
    table = pd.read_csv(tmp_path / "chips/labels.csv")
    assert table[["label", "surface", "way_id"]].to_numpy().tolist() == [["unpaved", "gravel", 7]]
    assert (
        "already has"
        in cli("overhead", "chips", imagery, "--roads", roads, "-o", tmp_path / "chips", exit_code=2).stderr
    )


@pytest.mark.parametrize(
    ("place", "message"), [({"crs": None}, "no coordinate system"), ({"corner": (9e5, 5e6)}, "same place")]
)
def test_raster_without_a_place_or_far_from_the_ways_is_refused(cli, tmp_path, place, message):
    raster, roads = (
        write_raster(tmp_path / "a.tif", np.ones((9, 9), np.uint8), **place),
        write_roads(tmp_path / "r.gpkg"),
    )
    assert message in cli("overhead", "chips", raster, "--roads", roads, "-o", tmp_path / "out", exit_code=2).stderr


def test_labels_come_from_an_osm_extract(cli, tmp_path):
    ends = shapely.get_coordinates(geopandas.GeoSeries([ROAD], crs=32633).to_crs(4326))
    nodes = "".join(f'<node id="{id}" lon="{lon:.7f}" lat="{lat:.7f}"/>' for id, (lon, lat) in enumerate(ends, 1))
    way = (
        '<way id="42"><nd ref="1"/><nd ref="2"/><tag k="highway" v="track"/><tag k="surface" v="concrete:lanes"/></way>'
    )
    (osm := tmp_path / "a.osm").write_text(f'<osm version="0.6">{nodes}{way}</osm>')
    cli("overhead", "chips", write_scene(tmp_path / "imagery"), "--roads", osm, "-o", tmp_path / "chips")
    assert pd.read_csv(tmp_path / "chips/labels.csv").loc[0, ["way_id", "surface"]].tolist() == [42, "concrete"]


@pytest.mark.parametrize(
    ("name", "roads", "count"), [("vegas_img0_rgb", "vegas_img0", 38), ("vegas_pan", "vegas_pan", 9)]
)
def test_every_spacenet_road_gets_a_chip_and_lies_on_even_ground(cli, real_data, tmp_path, name, roads, count):
    folder = real_data / "overhead/spacenet"
    cli("overhead", "chips", folder / f"{name}.tif", "--roads", folder / f"{roads}_roads.geojson", "-o", tmp_path)
    chips = read_chips(tmp_path)
    assert [chip.paved for chip in chips] == [True] * count
    on, beside = (np.median([chip.rgb[np.roll(chip.way, (by, by), (0, 1))].std() for chip in chips]) for by in (0, 8))
    assert on < beside / 1.5


@pytest.mark.parametrize("with_nir", [True, False])
def test_pseudo_truth_leaves_out_the_stretch_under_trees(with_nir):
    pixels, way = np.full((40, 40, 4), (50, 90, 45, 170), np.uint8), np.zeros((40, 40), bool)
    pixels[17:24, :30], way[20] = (120, 120, 120, 100), True
    truth = pseudo_truth(pixels[..., :3], pixels[..., 3] if with_nir else None, way)
    assert hidden_share(truth, way) == 0.25
    assert np.flatnonzero(truth[:, 5] > 127).tolist() == list(range(17, 24))


def test_held_out_regions_share_no_ground_with_training():
    rgb, line = np.zeros((8, 8, 3), np.uint8), np.eye(8, dtype=bool)
    chips = [make_chip(str(n), rgb, None, line, region=str(n // 10), position=(n * 0.001, 0)) for n in range(50)]
    training, held = ([int(chip.name) for chip in part] for part in split_by_region(chips, 0.2, seed=1))
    assert len(held) == 10 and len({n // 10 for n in held}) == 1
    assert np.abs(np.subtract.outer(training, held)).min() == 2  # 111 m apart, and a chip's diagonal is 181 m


def test_labels_saved_by_a_spreadsheet_find_their_chips(tmp_path):
    write_crossings(tmp_path, scenes=1, seed=0)
    (tmp_path / "labels.csv").write_text("My chips\nID;Label\n0;Paved\n\n1;UNPAVED\n2;paved\n")
    chips = read_chips(tmp_path, skipped := [])
    assert [(chip.name, chip.paved) for chip in chips] == [
        ("0000", True),
        ("0001", False),
    ]
    assert "'2'" in skipped[0]


@pytest.mark.parametrize(
    ("row", "message"), [("b,lava,", "neither"), ("a,paved,", "repeats"), ("b,paved,dirt", "contradicts")]
)
def test_doubtful_label_names_its_row(tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"id,label,surface\na,paved,\n{row}\n")
    with pytest.raises(UserError, match=f"row 3 .*{message}"):
        read_labels(tmp_path / "labels.csv")


@pytest.mark.parametrize(("blank", "dtype"), [(0, "uint8"), (253, "uint8"), (65535, "uint16")])
def test_way_on_an_unmarked_collar_gives_no_chip_but_a_glaring_road_does(cli, tmp_path, blank, dtype):
    pixels = np.random.default_rng(0).integers(60, 200, (200, 400, 3)).astype(dtype)
    pixels[:, 200:] = pixels[96:104, :190] = blank
    raster = write_raster(tmp_path / "sheet.tif", pixels)
    lines = [shapely.LineString([(400_000 + west, 5_799_900), (400_080 + west, 5_799_900)]) for west in (20, 280)]
    roads = write_roads(tmp_path / "roads.gpkg", lines, surface=["concrete", "asphalt"], way_id=[1, 2])
    assert "no data: 1" in cli("overhead", "chips", raster, "--roads", roads, "-o", tmp_path / "chips").stderr
    assert pd.read_csv(tmp_path / "chips/labels.csv")["way_id"].tolist() == [1]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("name", "content"), [("sheet.tif.aux.xml", "<PAMDataset><SRS>{}</SRS></PAMDataset>"), ("sheet.prj", "{}")]
)
def test_place_may_stand_in_side_files(cli, tmp_path, name, content):
    Image.new("RGB", (200, 200), "grey").save(tmp_path / "sheet.tif")
    (tmp_path / "sheet.tfw").write_text("1\n0\n0\n-1\n399900.5\n5800099.5\n")
    (tmp_path / name).write_text(content.format(rasterio.CRS.from_epsg(32633).to_wkt()))
    roads = write_roads(tmp_path / "roads.gpkg")
    cli("overhead", "chips", tmp_path / "sheet.tif", "--roads", roads, "-o", tmp_path / "chips")
    assert len(read_chips(tmp_path / "chips")) == 1


def test_blank_imagery_is_named_as_the_cause(cli, tmp_path):
    raster = write_raster(tmp_path / "sheet.tif", np.zeros((200, 200, 3), np.uint8), corner=(399_900, 5_800_100))
    roads = write_roads(tmp_path / "roads.gpkg")
    assert "blank there" in cli("overhead", "chips", raster, "--roads", roads, "-o", tmp_path / "o", exit_code=2).stderr
