"""The README and the three guides, followed from top to bottom."""

import shutil
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest

import surfacevis
from surfacevis import geo
from surfacevis.extras import has_extra
from surfacevis.roads import geofabrik
from tests.docs.reader import Reader, as_pbf, blocks, commands, handed_out
from tests.imagery.recordings import LAT, LON, START, gpx, numbered_pictures, route, save_video
from tests.imagery.world import save_photo
from tests.prediction.surfaces import read_by_colour
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.stand_ins.panoramax import Panoramax, as_uuid
from tests.towns import grid_town

needs_vision = pytest.mark.skipif(not has_extra("vision"), reason="needs the vision extra")
FILMED_WAY = 100


def truth(ways, photos):
    """Each photo shows what its road's tags say."""
    tags = photos["sequence_id"].str.removeprefix("way").astype(int).map(lambda way: ways[way][1])
    return dict(zip(photos["image_id"], [(tag["surface"], tag["smoothness"]) for tag in tags], strict=True))


def test_a_researcher_rebuilds_v0_5_on_an_osmosis_database(cli, database, osmosis, label_studio, tmp_path_factory):
    ways, photos = grid_town(2, 1)
    database.load_with_osmosis(write_osm(tmp_path_factory.mktemp("extract") / "town.osm", ways))
    with Mapillary(photos) as service:
        reader = Reader(cli, service, database, label_studio)
        reader.follow("docs/guides/rebuild-v0.5.md", truth(ways, photos).get)
    assert "Set `osm`" not in reader.said["surfacevis init"]
    assert "Waiting for 30 answers to V0.5/c0" in reader.said["surfacevis run --version V0.5"]
    filed = {path.stem: path.parts[-3:-1] for path in Path("data/versions/V0.5/annotated").glob("*/*/*.jpg")}
    assert filed == {photo: truth(ways, photos)[photo] for photo in handed_out("V0.5")["image_id"]}


@pytest.fixture
def town(monkeypatch):
    """Writes the extract, and the folder `rides`: geotagged photos, and one road's video with its GPX track."""
    read_by_colour(monkeypatch)
    ways, photos = grid_town(2, 1, per_road=3)
    ways = {way: (line, {"highway": "residential"}) for way, (line, _) in ways.items() if way % 18 in range(1, 9)}
    photos = photos[photos["sequence_id"].isin([f"way{way}" for way in ways])]
    for number, photo in enumerate(photos.itertuples()):
        save_photo(Path("rides", photo.sequence_id, f"{number}.jpg"), photo.lon, photo.lat, seed=number)

    (lon, lat), _ = ways[1][0]
    track = route([10] * 10) + np.array([0, lon - LON, lat + 0.0002 - LAT])
    # Nobody is asked to label a motorway, so only the model sees these frames.
    ways[FILMED_WAY] = ([tuple(track[0, 1:]), tuple(track[-1, 1:])], {"highway": "motorway"})
    save_video(Path("rides/2024-05-04/drive.mp4"), numbered_pictures(100), created=START)
    Path("rides/2024-05-04/phone.gpx").write_text(gpx(track))
    as_pbf(write_osm(Path("town.osm"), ways))
    return ways


@needs_vision
def test_a_town_maps_its_streets_from_its_own_video_and_photos(town, cli):
    reader = Reader(cli)
    reader.follow("docs/guides/map-a-city.md", lambda photo: ("sett" if photo[0] in "12" else "asphalt", "good"))
    assert len(surfacevis.read_table(".", "labels")) == len(list(Path("rides").rglob("*.jpg")))
    mapped = geopandas.read_file("roads.gpkg", layer="segments")
    assert set(mapped.loc[mapped["source"] == "people", "way_id"]) == set(town) - {FILMED_WAY}
    evidence = geopandas.read_file("roads.gpkg", layer="photos")
    frames = evidence[evidence["way_id"] == FILMED_WAY]
    assert (set(frames["source_file"]), set(frames["source"])) == ({"2024-05-04/drive.mp4"}, {"model"})
    assert all(Path(name).exists() for name in ("data/focus_areas.png", "first-map.html", "roads.html", "roads.xlsx"))
    assert "surfacevis map-roads" in reader.said["surfacevis status"]


@pytest.mark.parametrize(("option", "guide"), [("--photos", "map-a-city"), ("--dataset", "own-classes")])
def test_the_readmes_commands_for_each_job_are_those_of_its_guide(option, guide):
    (block,) = (text for _, text in blocks("README.md") if option in text)
    in_guide = commands(f"docs/guides/{guide}.md")
    for line in block.splitlines():
        assert any(command.startswith(line.partition("#")[0].strip()) for command in in_guide), line


@needs_vision
def test_someone_elsewhere_makes_a_dataset_with_their_own_classes(cli, monkeypatch, tmp_path_factory):
    x, y = geo.tile_position(7.385, 48.07)
    ways, photos = grid_town(4, 1, corner=(int(x), int(y)), per_road=4)  # the first tile lies in the test city
    photos = photos.assign(image_id=photos["image_id"].map(as_uuid))
    extract = write_osm(tmp_path_factory.mktemp("extract") / "alsace-latest.osm", ways)
    monkeypatch.setattr(geofabrik, "fetch_extract", lambda region, folder: Path(shutil.copy(extract, folder)))
    types = {"asphalt": "sealed", "concrete": "sealed", "unpaved": "gravel"}
    shown = {
        photo: (types.get(kind, "blocks"), "smooth" if grade in ("excellent", "good") else "rough")
        for photo, (kind, grade) in truth(ways, photos).items()
    }
    with Panoramax(photos) as service:
        reader = Reader(cli, service)
        reader.follow("docs/guides/own-classes.md", shown.get)
    assert reader.said['surfacevis run    # says "alsace: up to date"'].endswith("alsace: up to date.\n")
    released = pd.read_csv(next(Path("releases/alsace").glob("street*.csv")), index_col="mapillary_image_id")
    assert released[["surface_type", "surface_quality"]].apply(tuple, axis=1).to_dict().items() <= shown.items()
    assert set(released["train"]) == {True, False}
    assert set(handed_out("alsace-pool")["surface"]) == {"sealed", "blocks"}
    assert set(handed_out("alsace-rare")["chunk"]) == {"similar-1"}


def test_the_readmes_real_run_and_the_pages_on_its_inputs(cli, monkeypatch, tmp_path_factory):
    ways, photos = grid_town(2, 1)
    extract = write_osm(tmp_path_factory.mktemp("extract") / "bremen-latest.osm", ways)
    monkeypatch.setattr(geofabrik, "fetch_extract", lambda region, folder: Path(shutil.copy(extract, folder)))
    with Mapillary(photos) as service:
        reader = Reader(cli, service)
        reader.follow("README.md", only_with="mapillary_token.txt")
        for page in ("docs/roads.md", "docs/imagery.md"):
            reader.follow(page)
    assert len(handed_out("city"))
    assert "8738_5555_14" in service.asked("tile")
