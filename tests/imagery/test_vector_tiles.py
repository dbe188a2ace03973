import gzip

import numpy as np
import pandas as pd
import pyogrio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis import geo
from surfacevis.imagery import vector_tiles
from surfacevis.imagery.mapillary import decode_tile
from surfacevis.imagery.source import FaultError
from surfacevis.imagery.vector_tiles import Points
from surfacevis.imagery.web import TooLargeError
from tests.imagery.world import some_photos, tile_row
from tests.stand_ins.mapillary import encode_tile
from tests.stand_ins.vector_tiles import encode_layer, field, varint

(TILE,) = tile_row(1)
BODY = encode_tile(some_photos(20, tiles=1))


@pytest.fixture(autouse=True, params=[True, False], ids=["arrays", "bytes"])
def either_way_out_of_protobuf(request, monkeypatch):
    monkeypatch.setattr(vector_tiles, "GIVES_ARRAYS", request.param)


def assert_same_as_gdal(path, tile):
    x, y, zoom = geo.parse_tile(tile)
    theirs = pyogrio.read_dataframe(path, layer="image", X=x, Y=y, Z=zoom, CLIP="NO").to_crs(4326)
    ours = decode_tile(path.read_bytes(), tile).to_pandas()
    assert ours["image_id"].tolist() == theirs["id"].astype(str).tolist()
    assert ours["creator_id"].tolist() == theirs["creator_id"].astype(str).tolist()
    for name in ("sequence_id", "captured_at", "compass_angle", "is_pano"):
        assert ours[name].tolist() == theirs[name].tolist()
    np.testing.assert_allclose(ours[["lon", "lat"]], theirs.get_coordinates(), rtol=0, atol=1e-9)


def test_a_real_tile_reads_as_in_gdal(real_data):
    assert_same_as_gdal(real_data / "street/mapillary/mly1_public-2-14-8738-5555.mvt", "8738_5555_14")


def test_the_stand_ins_tiles_read_as_in_gdal(tmp_path):
    (tmp_path / "tile.mvt").write_bytes(encode_tile(some_photos(5000, tiles=1)))
    assert_same_as_gdal(tmp_path / "tile.mvt", TILE)


@given(
    st.lists(
        st.tuples(
            st.none() | st.integers(0, 2**64 - 1),
            st.none() | st.integers(-(2**52), 2**52),
            st.none() | st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1),
            st.integers(-500, 4600),
        ),
        min_size=1,
    )
)
def test_any_mix_of_missing_properties_stays_with_its_feature(rows):
    ids, times, names, xs = map(list, zip(*rows, strict=True))
    properties = pd.DataFrame({"id": pd.array(ids, "UInt64"), "time": pd.array(times, "Int64"), "name": names})
    points = Points(encode_layer("image", properties, xs, xs), "image", 100, 200, 14)
    assert points.text("id").to_pylist() == [None if number is None else str(number) for number in ids]
    assert points.number("time").to_pylist() == times
    assert points.repeated_text("name").to_pylist() == names
    assert points.text("absent").null_count == len(rows)
    np.testing.assert_allclose(points.lon, (100 + np.array(xs) / 4096) / 2**14 * 360 - 180, rtol=0, atol=1e-12)


def test_a_feature_without_geometry_has_no_position_and_the_extent_is_respected():
    features = field(2, field(2, b"\0\0")) + field(2, field(2, b"\0\1") + field(4, b"\x09" + varint(512) + b"\0"))
    values = field(4, b"\x30" + varint(14)) + field(4, field(1, b"8"))  # 7 as a signed number, and 8 as text
    tile = field(3, field(1, b"image") + features + field(3, b"id") + values + b"\x28" + varint(512))
    photos = decode_tile(tile, "8192_8192_14").select(["image_id", "lon", "lat"]).to_pydict()
    assert photos == {"image_id": ["7", "8"], "lon": [None, 180 / 2**14], "lat": [None, 0]}


def test_an_id_that_came_as_a_float_is_no_id():
    tile = encode_layer("image", pd.DataFrame({"id": [1e17]}), [0], [0])
    assert decode_tile(tile, TILE)["image_id"].to_pylist() == [None]


def test_a_zipped_tile_is_unzipped_up_to_the_limit():
    assert decode_tile(gzip.compress(BODY), TILE) == decode_tile(BODY, TILE)
    with pytest.raises(TooLargeError):
        decode_tile(gzip.compress(bytes(65_000_000), 1), TILE)


@pytest.mark.parametrize("body", [BODY[:-1], BODY[:900], gzip.compress(BODY)[:-9], b'{"error": {}}', b"hi", b"\0" * 9])
def test_a_damaged_tile_is_never_an_empty_one(body):
    with pytest.raises(FaultError):
        decode_tile(body, TILE)


def test_no_changed_byte_crashes_the_decoder():
    random, refused = np.random.default_rng(0), 0
    for place in random.integers(0, len(BODY), 400):
        try:
            decode_tile(BODY[:place] + random.bytes(1) + BODY[place + 1 :], TILE).validate(full=True)
        except FaultError:
            refused += 1
    assert 0 < refused < 400
