"""Generated photos, through a real Panoramax server."""

import io
from types import SimpleNamespace
from urllib.parse import urlencode

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from PIL.ExifTags import Base

from surfacevis import geo
from surfacevis.imagery.photos import PhotoStore
from surfacevis.imagery.sources import check
from tests.geovisio import LICENCE, geovisio  # noqa: F401 - a fixture
from tests.imagery.world import NORTH, WEST, make_workspace, read_images, tile_row
from tests.stand_ins.panoramax import Panoramax
from tests.stand_ins.service import Response

RED, GREY = (255, 0, 0), (128, 128, 128)
PANORAMA = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" '
    b'GPano:ProjectionType="equirectangular"/></rdf:RDF></x:xmpmeta>'
)


def photo(size, *, sideways=False, artist=None, **options):
    """Grey, with a red corner at the top left that a crop or a turn would lose."""
    picture, exif, output = Image.new("RGB", size, GREY), Image.Exif(), io.BytesIO()
    picture.paste(RED, (0, 0, size[0] // 8, size[1] // 8))
    exif.update({Base.Make: "Generated", Base.Model: "Camera"} | ({Base.Artist: artist} if artist else {}))
    if sideways:
        picture, exif[Base.Orientation] = picture.rotate(90, expand=True), 6
    picture.save(output, "JPEG", exif=exif, **options)
    return output.getvalue()


@pytest.fixture(scope="module")
def ride(geovisio):  # noqa: F811
    pictures = [photo((800, 600), artist="Ana Lima"), photo((800, 600), sideways=True)]
    pictures += [photo((1200, 600), xmp=PANORAMA), photo((800, 600))]
    # One in each quarter of a tile, which the server sends apart.
    lon, lat = geo.lon_lat(WEST + np.array([0.49, 0.51, 0.51, 0.49]), NORTH + np.array([0.49, 0.49, 0.51, 0.51]))
    times = [f"2024-05-01T12:00:{second:02}.250000+02:00" for second in range(0, 20, 5)]
    sequence, ids = geovisio.upload(zip(pictures, lon, lat, times, strict=True))
    geovisio.hide(ids[3])
    return SimpleNamespace(url=geovisio.url, sequence=sequence, ids=ids, lon=lon, lat=lat, times=times)


def workspace_at(url, root):
    return make_workspace(root, {"source": "panoramax", "panoramax_url": url, "tiles_per_minute": 60_000})


def test_tiles_give_the_public_photos_with_place_time_and_sequence(ride, tmp_path):
    images = read_images(workspace_at(ride.url, tmp_path), tile_row(2)).set_index("image_id")
    assert sorted(images.index) == sorted(ride.ids[:3])
    images = images.loc[ride.ids[:3]]
    np.testing.assert_allclose(images[["lon", "lat"]].T, [ride.lon[:3], ride.lat[:3]], rtol=0, atol=6e-6)
    assert images["captured_at"].tolist() == [pd.Timestamp(time).value // 10**6 for time in ride.times[:3]]
    assert images["is_pano"].tolist() == [False, False, True]
    assert set(images["sequence_id"]) == {ride.sequence}


def test_small_photos_are_whole_and_upright_and_credit_every_producer(ride, tmp_path):
    workspace = workspace_at(ride.url, tmp_path)
    downloads = PhotoStore(workspace).download(ride.ids, "256")
    pictures = [Image.open(workspace.path(path)) for path in downloads["path"][:3]]
    assert [picture.size for picture in pictures] == [(256, 192), (256, 192), (256, 128)]
    assert all(picture.getpixel((5, 5)) == pytest.approx(RED, abs=20) for picture in pictures)
    account = downloads["creator"][1]
    assert downloads["creator"][0] == f"{account}, Ana Lima"
    assert set(downloads["licence"][:3]) == {LICENCE}
    assert downloads["reason"][3] == "deleted from Panoramax"


def test_an_address_that_redirects_to_it_works_alike(ride, tmp_path):
    with Panoramax() as old:
        site = ride.url.removesuffix("/api")
        old.intercept = lambda r: Response(308, headers={"Location": f"{site}{r.path}?{urlencode(r.query)}"})
        workspace = workspace_at(f"{old.url}/api", tmp_path)
        assert "Panoramax answers" in check(workspace)
        assert len(read_images(workspace, tile_row(1))) == 3
