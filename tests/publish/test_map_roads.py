import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import geopandas
import numpy as np
import pandas as pd
import pytest

from scripts import evaluate_road_map
from surfacevis.commands.importing import import_files
from surfacevis.commands.map_roads import map_roads
from surfacevis.datasets import predictions
from surfacevis.datasets.predictors import model_path
from surfacevis.errors import TryLaterError
from surfacevis.survey import photos
from tests.prediction.surfaces import TINY, paint
from tests.publish import drives
from tests.publish.pages import MARKUP, opened, table
from tests.publish.streets import (
    ASPHALT,
    SETT,
    Scripted,
    import_predictions,
    layer,
    street_photos,
    street_site,
    write_streets,
)
from tests.roads.world import at
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import JUNE_2023, Site


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """With imported predictions. The whole town is a test city, which training may not touch but a map must."""
    with street_site(tmp_path_factory.mktemp("town")) as site:
        site.set(test_cities=[{"name": "Home", "area": [8.6, 49.3, 8.8, 49.5]}])
        import_predictions(site)
        yield site


@pytest.fixture
def town(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    with street_site(tmp_path) as site:
        site.model = Scripted(monkeypatch, site.said, tmp_path / "model")
        yield site


def test_ways_get_an_answer_or_the_reason_why_not(mapped):
    ways = layer(map_roads(mapped.root, "city"))
    assert (ways["surface_type"] + "/" + ways["surface_quality"]).fillna(ways["why_not"]).to_dict() == {
        1: ASPHALT,
        2: SETT,
        3: SETT,
        4: "no photos",
        5: "too little covered",
        6: "too little covered",
        7: "unclear photos",
        8: ASPHALT,  # three sequences outvote one that has more photos than all of them
        9: "asphalt/bad",
    }
    assert ways["confidence"][1] > 0.98 > ways["confidence"][9] > 0.7
    assert ways["coverage"][[1, 9, 4]].tolist() == pytest.approx([1, 0.5, 0])
    assert ways["length_m"].tolist() == pytest.approx([199] * 9, abs=0.1)
    assert not mapped.server.asked("picture")


def test_evidence_is_photos_from_several_sequences(mapped):
    way = layer(map_roads(mapped.root, "city")).loc[1]
    used = mapped.photos.set_index("image_id").loc[way["photo_ids"].split()]
    assert set(used["way"]) == {1} and used["sequence_id"].nunique() == way["sequences"] == 3
    assert len(used) == way["photos"] == 40 and way["photos_available"] == 120
    day = f"{pd.Timestamp(JUNE_2023, unit='ms'):%Y-%m-%d}"
    assert way["photo_dates"].split() == [day] * len(used) and way["last_date"] == day


def test_second_layer_lists_contradicted_and_missing_tags_with_links(mapped):
    doubtful = layer(map_roads(mapped.root, "city"), "to_check")
    assert doubtful["problem"].to_dict() == {
        3: "surface contradicted; smoothness contradicted",
        9: "smoothness contradicted",
        2: "surface missing; smoothness missing",
        8: "surface missing; smoothness missing",
    }
    assert doubtful["way_url"][3] == "https://www.openstreetmap.org/way/3"
    assert [url.rpartition("pKey=")[2] for url in doubtful["photo_urls"][3].split()] == doubtful["photo_ids"][3].split()


def test_geopackage_carries_a_default_style_for_each_layer(mapped):
    with closing(sqlite3.connect(map_roads(mapped.root, "city").path)) as database:
        styles = dict(database.execute("SELECT f_table_name, styleQML FROM layer_styles WHERE useAsDefault"))
    assert set(styles) == {"ways", "to_check", "segments", "streets"}
    renderer = ElementTree.fromstring(styles["ways"]).find("renderer-v2")
    assert renderer.get("attr") == "surface_type"
    assert [category.get("value") for category in renderer.iter("category")] == [*drives.TYPES, ""]
    assert len(list(renderer.iter("symbol"))) == 6


@pytest.mark.parametrize(("suffix", "read"), [(".geojson", geopandas.read_file), (".parquet", geopandas.read_parquet)])
def test_other_formats_get_a_file_and_a_style_for_each_layer(mapped, tmp_path, suffix, read):
    map_roads(mapped.root, "city", tmp_path / f"map{suffix}")
    assert (len(read(tmp_path / f"map{suffix}")), len(read(tmp_path / f"map-to-check{suffix}"))) == (9, 4)
    assert {path.name for path in tmp_path.glob("*.[qh]*")} == {
        "map.html",
        *(f"map{layer}.qml" for layer in ("", "-to-check", "-segments", "-streets")),
    }


@pytest.mark.parametrize("width", [1280, 360])
def test_markup_in_a_tag_is_text_in_the_page_and_the_csv(mapped, tmp_path, browser, width):
    result = map_roads(mapped.root, "city", tmp_path / "map.csv")
    assert pd.read_csv(tmp_path / "map-to-check.csv")["name"].dropna().tolist() == [f"'{MARKUP}"]
    with opened(browser, result.page, width) as page:
        assert table(page, "#to-check")[MARKUP]["Found"] == "sett, bad"
        assert page.locator("img").count() == 0


def test_nothing_changed_means_no_request_and_no_table_library(mapped):
    map_roads(mapped.root, "city")
    asked = len(mapped.server.log)
    script = "import sys; from surfacevis.commands.map_roads import map_roads as m; "
    script += "assert m(sys.argv[1], 'city').ran == [] and 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, mapped.root], check=True)
    assert len(mapped.server.log) == asked
    assert json.loads((mapped.root / "data/logs/city.map/last_run.json").read_bytes())["exit_code"] == 0


def test_area_keeps_the_ways_that_touch_it(mapped, tmp_path, cli):
    area = ",".join(map(str, (*at(10, 150), *at(20, 350))))
    result = cli("-C", mapped.root, "map-roads", "--version", "city", "--area", area, "-o", tmp_path / "part", "-q")
    assert result.output == ""
    assert geopandas.read_file(tmp_path / "part/roads.gpkg", layer="ways")["way_id"].tolist() == [2, 3]


def test_area_without_photos_gives_a_map_without_answers(tmp_path, browser):
    with street_site(tmp_path) as site:
        import_predictions(site)
        result = map_roads(tmp_path, "city", area=(*at(10, 380), *at(20, 420)))
    assert layer(result)["why_not"].to_dict() == {4: "no photos"} and layer(result, "to_check").empty
    with opened(browser, result.page) as page:
        assert "no photos" in page.inner_text("#map")


def test_tables_of_potholes_and_overhead_answers_join_the_map(mapped, tmp_path):
    on_first = mapped.photos["image_id"][mapped.photos["way"] == 1].tolist()
    rows = [f"{photo};{'WAHR' if number < 2 else 'FALSCH'}" for number, photo in enumerate([*on_first[:5], "other"])]
    (tmp_path / "potholes.csv").write_text("\n".join(["Image ID;Pothole", *rows]))
    above = {"way_id": [1, 4, 5, 6, 7], "paved": [False, True, False, True, True], "hidden_share": [0, 0, 0, 0.95, 0]}
    above |= {"paved_probability": [0, 0.9, 0.02, 1, 1], "material": ["dirt", None, "gravel", "asphalt", "asphalt"]}
    pd.DataFrame(above).to_parquet(tmp_path / "above.parquet")
    lines, inputs = [], {"potholes": tmp_path / "potholes.csv", "overhead": tmp_path / "above.parquet"}
    result = map_roads(mapped.root, "city", tmp_path, report=lines.append, **inputs)
    ways = layer(result)
    assert ways.loc[1, ["pothole_checked", "pothole_photos", "pothole_ids"]].tolist() == [5, 2, " ".join(on_first[:2])]
    assert ways["pothole_checked"].sum() == 5 and any("Ignored 1 row whose photo" in line for line in lines)
    answers = ways.loc[[1, 4, 5, 6, 7], ["surface_type", "source"]].fillna("").agg(" ".join, axis=1).str.strip()
    assert answers.tolist() == ["asphalt model", "paved overhead", "unpaved overhead", "", ""]
    assert ways["confidence"][[4, 5]].tolist() == [0.9, 0.98]
    assert layer(result, "to_check")["problem"][4] == "surface missing"


@pytest.mark.parametrize(
    ("option", "value", "content", "message"),
    [
        ("--area", "8,50,7,51", None, "west < east"),
        ("--area", "missing.geojson", None, "There is no file"),
        ("--area", "1,1,2,2", None, "The area has no roads"),
        ("-o", "roads.dxf", None, "End its name in one of"),
        ("--potholes", "a.csv", "image_id,score\n1,0.5", "no column 'pothole'"),
        ("--potholes", "a.csv", "image_id,pothole\n1,maybe", "row 2: pothole 'maybe'"),
        ("--potholes", "a.csv", "image_id,pothole\n1.00093E+15,true", "rounded"),
        ("--overhead", "a.csv", "way_id,paved\n4,true\n4,false", "row 3: way_id"),
        ("--overhead", "a.csv", "way_id,paved\n,true", "row 2: way_id"),
        ("--overhead", "a.csv", "way_id,paved,paved_probability\n4,true,93", "between 0 and 1"),
        ("--overhead", "a.parquet", "no table", "cannot be read as a table"),
        ("--overhead", "a.gpkg", "no table", "cannot be read as a table"),
    ],
)
def test_bad_input_gets_a_message_and_costs_no_request(mapped, tmp_path, cli, option, value, content, message):
    if content:
        (value := tmp_path / value).write_text(content)
    asked = len(mapped.server.log)
    assert message in cli("-C", mapped.root, "map-roads", "--version", "city", option, value, exit_code=2).stderr
    assert len(mapped.server.log) == asked


def test_output_never_replaces_an_input(mapped, tmp_path, cli):
    (path := tmp_path / "a.csv").write_text("way_id,paved\n4,true")
    cli("-C", mapped.root, "map-roads", "--version", "city", "--overhead", path, "-o", path, exit_code=2)
    assert path.read_text() == "way_id,paved\n4,true"


def test_another_run_or_too_large_an_area_stops_it(mapped, cli, monkeypatch):
    command = ["-C", mapped.root, "map-roads", "--version", "city"]
    with mapped.workspace.lock("city"):
        cli(*command, exit_code=75)
    monkeypatch.setattr(photos, "MAX_TILES", 0)
    assert "--area" in cli(*command, "--area", "8,49,9,50", exit_code=2).stderr


def test_with_no_model_and_no_torch_it_says_what_to_install(tmp_path, cli, without_vision):
    with street_site(tmp_path) as site:
        result = cli("-C", tmp_path, "map-roads", "--version", "city", exit_code=2)
        assert "[vision]" in result.stderr and not site.server.log


def test_imported_photos_and_predictions_need_no_token_and_no_torch(tmp_path, without_vision):
    with street_site(tmp_path) as site:
        (tmp_path / "mapillary_token.txt").unlink()
        metadata = site.photos.rename(columns={"image_id": "id"}).assign(tile_id="8587_5596_14")
        columns = [
            "tile_id",
            "id",
            "sequence_id",
            "captured_at",
            "compass_angle",
            "is_pano",
            "creator_id",
            "lon",
            "lat",
        ]
        metadata[columns].to_csv(tmp_path / "metadata.csv", index=False)
        import_files(tmp_path, [tmp_path / "metadata.csv"], "city")
        import_predictions(site)
        assert map_roads(tmp_path, "city").answered == 5 and not site.server.log


def test_labels_beat_predictions_and_a_new_label_fetches_no_photo_again(town):
    map_roads(town.root, "city", model=town.model.path)
    labelled = town.photos.groupby("way")["image_id"].first()[[1, 5]]
    labels = pd.DataFrame({"image_id": labelled, "surface_type": "concrete", "surface_quality": "excellent"})
    labels.to_csv(town.root / "labels.csv", index=False)
    import_files(town.root, [town.root / "labels.csv"], "city")
    result = map_roads(town.root, "city", model=town.model.path)
    ways, segments = layer(result), layer(result, "segments").query("source == 'people'")
    answers = segments[["segment_id", "surface_type", "surface_quality"]].values.tolist()
    assert answers == [["1-1", "concrete", "excellent"], ["5-3", "concrete", "excellent"]]
    assert ways["surface_type"][1] == "asphalt"
    assert ways["photo_ids"][1].split()[0] == labelled[1]
    assert sorted(town.server.asked("picture")) == sorted(set(town.model.shown)) == sorted(town.model.shown)


def test_interrupted_run_goes_on_and_another_model_predicts_anew(town, monkeypatch):
    monkeypatch.setattr(predictions, "CACHE_BATCH", 4)
    town.model.fails_after = 8
    with pytest.raises(TryLaterError):
        map_roads(town.root, "city", model=town.model.path)
    town.model.fails_after = np.inf
    assert map_roads(town.root, "city", model=town.model.path).answered == 5
    shown, asked = len(town.model.shown), len(town.server.log)
    assert shown == len(set(town.model.shown)) == len(town.server.asked("picture"))
    town.model.path.write_bytes(b"trained again")
    map_roads(town.root, "city", model=town.model.path)
    assert (len(town.model.shown), len(town.server.log)) == (2 * shown, asked)


def test_panoramas_are_evidence_too(tmp_path):
    with street_site(tmp_path, is_pano=True) as site:
        import_predictions(site)
        assert map_roads(tmp_path, "city").answered == 5


def test_deleted_and_unusable_photos_are_replaced_by_others(town):
    first = layer(map_roads(town.root, "city", model=town.model.path))["photo_ids"][[1, 2]].str.split()
    town.server.deleted = {first[1][0]}
    town.model.said["usable_probability"] = (~town.model.said.index.isin(first[2])).astype(float)
    town.model.path.write_bytes(b"judges usability")
    for path in town.root.glob(f"data/photos/*/*/{first[1][0]}.jpg"):
        path.unlink()
    ways = layer(map_roads(town.root, "city", model=town.model.path))
    assert ways["surface_type"][[1, 2]].tolist() == ["asphalt", "sett"]
    assert not {first[1][0], *first[2]} & set(" ".join(ways["photo_ids"].dropna()).split())


def test_own_folder_with_trained_models_needs_no_token(tmp_path, cli):
    pytest.importorskip("torch")
    from surfacevis.vision.segmentation.model import Segmenter, Settings

    seen = ["asphalt/good", "sett/good", "unpaved/bad"] * 4
    streets = {
        way: (
            dict(
                zip(
                    ("highway", "surface", "smoothness"),
                    ["track", *name.split("/")][: 3 if way <= 9 else 1],
                    strict=False,
                )
            ),
            [(range(30, 180, 30), name)],
        )
        for way, name in enumerate(seen, 1)
    }
    taken = street_photos(streets)
    taken["file"] = "IMG " + taken["image_id"] + ".jpg"
    for photo in taken.itertuples():
        paint(tmp_path / "photos" / photo.file, photo.surface_type, photo.surface_quality)
    taken[["file", "lon", "lat", "sequence_id"]].to_csv(tmp_path / "photos/positions.csv", index=False)
    with Mapillary() as unused:
        site = Site(tmp_path, unused, write_streets(tmp_path, streets))
    (tmp_path / "mapillary_token.txt").unlink()
    site.set(imagery={"source": "folder", "path": "photos"}, classifier=TINY)
    site.version("own", matching={"max_distance_m": 5})
    site.run("own")
    site.answer("own")
    site.run("own")
    cli("-C", tmp_path, "classifier", "train", "--version", "own")
    settings = Settings(None, 1, 1, 32, 1, width=4)
    Segmenter("potholes", settings.network(None), settings, [], {"offset": 99}).save(tmp_path / "sees-all.safetensors")

    ways = layer(map_roads(tmp_path, "own", potholes=tmp_path / "sees-all.safetensors"))
    assert ways["surface_type"].tolist() == [name.partition("/")[0] for name in seen]
    assert ways["source"].tolist() == ["people"] * 9 + ["model"] * 3
    assert (ways["pothole_photos"] == ways["photos"]).all()

    (tmp_path / "potholes.csv").write_text(f"image_id,pothole\n{taken['file'][0].removesuffix('.jpg')},True")
    assert (
        layer(map_roads(tmp_path, "own", potholes=tmp_path / "potholes.csv"))["pothole_photos"].tolist()
        == [1] + [0] * 11
    )
    wrong = cli(
        "-C", tmp_path, "map-roads", "--version", "own", "--model", tmp_path / "sees-all.safetensors", exit_code=2
    )
    assert "potholes" in wrong.stderr


def test_a_fifth_of_heidelbergs_photos_does_about_as_well_as_a_vote_over_all(tmp_path, real_data, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    rng, area = np.random.default_rng(1), [8.680, 49.400, 8.692, 49.407]
    with Mapillary() as server:
        job, roads = evaluate_road_map.prepare(tmp_path, real_data / "street/osm/heidelberg.osm.pbf", area, server)
        truth, taken = drives.true_types(roads, rng), drives.drive(roads, rng, passes=3, spacing_m=5)
        server.add(taken)
        said = taken[["image_id"]].assign(surface_type=drives.predict(taken, truth, rng, "mixed"))
        assert (said["surface_type"] != truth[taken["driven"]].to_numpy()).mean() == pytest.approx(0.2, abs=0.005)
        model_path(job).parent.mkdir(parents=True)
        Scripted(monkeypatch, said, model_path(job))
        figures = evaluate_road_map.measure(job, said, truth)
        assert len(server.asked("picture")) == round(figures["looked_at"] * figures["photos"]) <= figures["photos"] / 5
    assert figures["wrong"] <= 1.25 * figures["majority_wrong"]
    assert figures["answered"] >= 0.8
    assert figures["auc"] > 0.65 and figures["right_when_sure"] > figures["right_otherwise"]
