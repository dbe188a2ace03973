import io
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import surfacevis
from surfacevis import geo
from surfacevis.commands.importing import import_files
from surfacevis.commands.report import report
from surfacevis.config.classes import Classes
from surfacevis.publish.report import funnel, spread
from surfacevis.publish.web import colours, drawing
from surfacevis.publish.web.page import web_link, with_commands
from tests.publish.pages import MARKUP, map_data, opened, printed, table, text_on
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import CORNER, Site, grid_town, tile_box


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    """Two tiles with a road of each class, on which each step ruins another class. The quota is 8."""
    root = tmp_path_factory.mktemp("town")
    ways, photos = grid_town(2, 1, per_road=4)
    names = {f"way{way}": f"{tags['surface']}/{tags['smoothness']}" for way, (_, tags) in ways.items()}
    photos["class"] = photos["sequence_id"].map(names)
    photos["is_pano"] = photos["class"] == "asphalt/intermediate"
    photos.loc[photos["class"] == "asphalt/bad", "sequence_id"] = "one long ride"
    photos = photos[photos["class"] != "asphalt/good"]
    ways = {way: road for way, road in ways.items() if names[f"way{way}"] != "asphalt/excellent"}
    truth = photos.set_index("image_id")["class"]

    def label(photo):
        changed = {"concrete/good": None, "concrete/intermediate": ("sett", "good")}
        return changed.get(truth[photo], tuple(truth[photo].split("/")))

    with Mapillary(photos) as server:
        server.creator = lambda photo: MARKUP
        site = Site(root, server, write_osm(root / "town.osm", ways).name)
        site.set(annotators=2, test_cities=[{"name": MARKUP, "area": tile_box(CORNER[0] + 2, CORNER[1])}])
        chunks = {"c0": {"classes": {"sett": "all", "concrete/intermediate": "all"}, "inter_rater": True}}
        chunks["c1"] = {
            "classes": {"paving_stones/bad": "all", "unpaved": "all"},
            "filter": {"learn_from": ["earlier"]},
        }
        chunks["c2"] = {"per_class": "all"}
        site.version("pool", selection={"per_class": 8, "max_per_sequence": 4}, chunks=chunks)
        site.version("united", kind="labelled", labels=["pool"], audit={"of": "pool", "share": 0.5})
        predicted = truth.str.split("/").str[0].mask(truth == "paving_stones/bad", "sett")
        predicted.rename("model_prediction").to_csv(root / "predictions.csv")
        import_files(root, [root / "predictions.csv"], "pool")
        while site.run("united").waiting:
            assert site.answer("pool", label) + site.answer("united", label)
        yield site


def test_each_short_class_names_the_step_that_lost_its_photos(town, browser):
    asked = len(town.server.log)
    with opened(browser, report(town.root, "pool")) as page:
        classes = table(page, "#classes")
        assert "Its labels go into united" in page.inner_text("#next .lead")
    assert {name: row["note"] for name, row in classes.items() if row["note"]} == {
        "asphalt, excellent": "OSM has no road with these tags",
        "asphalt, good": "step 3: few photos lie on such roads",
        "asphalt, intermediate": "step 4: few photos are eligible",
        "asphalt, bad": "step 4: the cap of 4 per sequence",
        "paving stones, bad": "step 6: the filter discarded them",
        "concrete, good": "step 7: people found them unusable",
        "concrete, intermediate": "step 7: people chose other classes",
    }
    row = classes["asphalt, bad"]
    assert [row[name] for name in ("Tagged roads", "Matched photos", "Selected", "Labelled")] == ["2", "8", "4", "4"]
    assert classes["sett, good"]["Labelled"] == "16"
    assert len(town.server.log) == asked


@pytest.mark.parametrize("version", ["pool", "united"])
def test_columns_count_what_they_say_and_the_totals_add_up(town, browser, version):
    with opened(browser, report(town.root, version)) as page:
        shown = pd.DataFrame(table(page, "#classes")).T.drop(columns=["Class", "", "note"]).astype(int)
        photos, *parts = map(int, page.locator(".figures b").all_inner_texts())
    rows, total = shown.drop("Total"), shown.loc["Total"]
    assert rows.sum().to_dict() == total.to_dict()
    assert photos == sum(parts) == total["Selected"] == 116
    assert rows.filter([*funnel.LOSSES, funnel.CONFIRMED, funnel.OPEN]).sum(axis=1).equals(rows["Selected"])
    assert (rows[funnel.CONFIRMED] + rows[funnel.GAINED]).equals(rows["Labelled"])
    assert rows.loc["concrete, good", funnel.UNUSABLE] == rows.loc["sett, good", funnel.GAINED] == 8
    assert rows.loc["paving stones, bad", funnel.DISCARDED] == {"pool": 8, "united": 4}[version]


def test_labelled_set_says_which_quotas_its_pools_missed_or_that_none_did(town, browser):
    town.version("modest", selection={"per_class": 1, "classes": ["asphalt/bad"]})
    town.version("both", kind="labelled", labels=["pool", "modest"])
    assert "modest</b> has selected no photos" in report(town.root, "both").read_text("utf-8")
    town.run("modest", until=4)
    with opened(browser, report(town.root, "both")) as page:
        assert "pool missed 4 of its 18 quotas" in page.inner_text("#quotas")
        assert "modest missed no quota" in page.inner_text("#quotas")
        missed = table(page, "#quotas")
    assert {name: row["Missing"] for name, row in missed.items()} == {
        "asphalt, excellent": "8",
        "asphalt, good": "8",
        "asphalt, intermediate": "8",
        "asphalt, bad": "4",
    }
    assert missed["asphalt, bad"]["Because of"] == "the cap of 4 per sequence"


@pytest.mark.parametrize(
    ("message", "commands"),
    [
        (
            "To map: surfacevis a --version V0.5. To publish: surfacevis b",
            ["surfacevis a --version V0.5", "surfacevis b"],
        ),
        ("It waits for <b>: surfacevis import FILE, and for 2 more", ["surfacevis import FILE"]),
        ("Search with surfacevis find similar.", ["surfacevis find similar"]),
        ("Run surfacevis run --version <b>", ["surfacevis run --version &lt;b&gt;"]),
    ],
)
def test_each_command_in_a_message_is_code_of_its_own(message, commands):
    marked = with_commands(message)
    assert re.findall("<code>(.*?)</code>", marked) == commands and "<b>" not in marked


def test_gallery_photos_enlarge_by_keyboard(town, browser):
    with opened(browser, report(town.root, "pool")) as page:
        first, second = (page.locator(".enlarge").nth(number) for number in (0, 1))
        first.press("Enter")
        assert page.locator("#viewer img").bounding_box()["width"] > 5 * first.bounding_box()["width"]
        page.keyboard.press("ArrowRight")
        assert second.get_attribute("title") in page.inner_text("#viewer") and MARKUP in page.inner_text("#viewer")
        page.keyboard.press("Escape")
        expect(page.locator("#viewer")).to_be_hidden()
        expect(first).to_be_focused()


@pytest.mark.parametrize("version", ["pool", "united"])
def test_filtered_photos_flatter_neither_osm_nor_the_model(town, browser, version):
    with opened(browser, report(town.root, version)) as page:
        scores = table(page, "#accuracy")
        assert "35 photos that several people labelled: type 1.00, quality 1.00" in page.inner_text("#agreement")
        if version == "united":
            assert table(page, "#audit")["paving stones, bad"]["Lost (estimate)"] == "8"
    # Unfiltered: 24 sett, 24 paving stones, 4 asphalt and 24 usable concrete, of which 8 are really sett.
    columns = ("Labelled photos", "Type right", "Usable, of those answered")
    assert [scores["OSM"][name] for name in columns] == ["76", "89%", "90%"]
    assert scores["The model"]["Right when it says concrete"] == "67%"
    assert scores["Both agree"]["Labelled photos"] == "100"


@pytest.mark.parametrize("width", [1280, 360])
def test_markup_in_a_name_shows_as_text_and_every_photo_has_credit_and_a_link(town, browser, width):
    with opened(browser, report(town.root, "pool"), width) as page:
        assert MARKUP in page.inner_text("#spread")
        captions = page.locator("figcaption").all_inner_texts()
        assert len(captions) == page.locator("img").count() == 48
        assert all(caption.startswith(f"{MARKUP} · CC") for caption in captions)
        links = page.locator("#gallery figure").evaluate_all(
            "all => all.map(f => [f.children[0].title, f.querySelector('a').href])"
        )
        assert all(link.startswith("https://www.mapillary.com/") and link.endswith(photo) for photo, link in links)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_exported_csv_keeps_a_name_from_running_as_a_formula(town, tmp_path):
    surfacevis.export(town.root, "downloads", "pool", tmp_path / "downloads.csv")
    assert set(pd.read_csv(tmp_path / "downloads.csv")["creator"]) == {f"'{MARKUP}"}


def test_map_has_roads_tiles_and_the_test_city_and_its_legend_switches_layers(town, browser):
    path = report(town.root, "pool")
    layers = map_data(path)["layers"]
    assert sum(len(layer["members"]) for layer in layers if layer["kind"] == "lines") == 34
    assert {layer["name"]: layer["amount"] for layer in layers if layer["kind"] == "areas"} == {
        "tiles": "2",
        "test cities": "1",
    }
    with opened(browser, path) as page:
        assert page.get_attribute(".map", "data-dots") == "116"
        page.locator(".legend").get_by_label("unpaved").uncheck()
        assert page.get_attribute(".map", "data-dots") == "92"
        scale = page.locator(".leaflet-control-scale")
        before = scale.inner_text()
        page.get_by_label("Zoom in").click()
        expect(scale).not_to_have_text(before)
        sheets = [text_on(sheet) for sheet in printed(page)]
    (with_map,) = [text for text in sheets if "when printed at 100%" in text]
    assert "paving stones 32" in with_map and "unpaved" not in with_map.partition("printed at")[2][:200]


def test_a_country_of_roads_is_drawn_by_its_main_kinds(town, monkeypatch):
    monkeypatch.setattr(drawing, "MAX_BACKDROP_WAYS", 33)
    assert not [layer for layer in map_data(report(town.root, "pool"))["layers"] if layer["kind"] == "lines"]


def test_published_table_shows_its_real_positions_and_class_counts(tmp_path, real_data, cli, browser):
    source = real_data / "street/streetsurfacevis/streetSurfaceVis_v1_0.csv"
    cli("-C", tmp_path, "import", source, "--version", "V1.0")
    cli("-C", tmp_path, "report", "--version", "V1.0", "-o", tmp_path / "mail.html")
    published = pd.read_csv(source)
    with opened(browser, tmp_path / "mail.html") as page:
        assert page.get_attribute(".map", "data-dots") == "9122"
        shown = {name: int(row["Labelled"].replace(",", "")) for name, row in table(page, "#classes").items()}
    assert shown.pop("Total") == 9122
    names = (published["surface_type"] + ", " + published["surface_quality"]).str.replace("_", " ")
    assert shown == names.value_counts().to_dict()

    layers = [layer for layer in map_data(tmp_path / "mail.html")["layers"] if layer["view"] == "Type"]
    dots = np.vstack([np.reshape(layer["members"], (-1, 2)).cumsum(axis=0) for layer in layers])
    real = np.column_stack(geo.tile_position(published["longitude"].to_numpy(), published["latitude"].to_numpy()))
    drawn, real = ((np.sort(points, axis=0) - points.min(axis=0)) / np.ptp(points, axis=0) for points in (dots, real))
    np.testing.assert_allclose(drawn, real, atol=1e-4)


def test_every_packaged_version_has_a_report_before_anything_has_run(tmp_path, browser):
    surfacevis.init(tmp_path)
    for name in surfacevis.Workspace(tmp_path).versions.names():
        assert f"surfacevis run --version {name}" in report(tmp_path, name).read_text("utf-8")
    with opened(browser, report(tmp_path, "V0.5")) as page:
        assert "No photo is selected yet" in page.inner_text("#spread")


def test_report_grows_with_each_step_and_covers_the_test_set(tmp_path, browser):
    ways, photos = grid_town(2, 1)
    with Mapillary(photos) as server:
        site = Site(tmp_path, server, write_osm(tmp_path / "town.osm", ways).name)
        site.set(test_cities=[{"name": "East", "area": tile_box(CORNER[0] + 1, CORNER[1])}])
        for step, sign in ((1, "Tagged roads"), (3, "Matched photos"), (4, "Eligible"), (5, "by OSM&#39;s tags")):
            assert sign not in report(tmp_path, "city").read_text("utf-8")
            site.run("city", until=step)
            assert sign in report(tmp_path, "city").read_text("utf-8")
        site.version("part", extends="city", chunks={"c0": {"per_class": 1}})
        site.run("part", until=4)
        unused = len(site.table("selection", "part")) - 18
        assert f"no room for {unused} selected photos" in report(tmp_path, "part").read_text("utf-8")
        site.run("test")
        assert "not labelled yet" in report(tmp_path, "test").read_text("utf-8")
        site.answer("test", lambda photo: ("sett", "bad"))
        site.run("test")
    with opened(browser, report(tmp_path, "test")) as page:
        assert table(page, "#classes")["sett, bad"]["Labelled"] == "72"


def test_output_that_is_no_page_is_refused(tmp_path, cli):
    surfacevis.init(tmp_path)
    result = cli("-C", tmp_path, "report", "--version", "city", "-o", tmp_path / "labels.csv", exit_code=2)
    assert ".html" in result.stderr and not (tmp_path / "labels.csv").exists()


def test_seasons_follow_the_hemisphere_and_wrong_clocks_count_as_unknown():
    january = pd.Timestamp("2023-01-15").value // 10**6
    photos = pd.DataFrame({"captured_at": [january, january, 0, None], "lat": [50, -30, 50, 50]})
    counts = spread.spread(photos.assign(creator_id="7", creator=["ann", None, None, None]))
    assert dict(counts["Seasons"]) == {"Winter": 1, "Spring": 0, "Summer": 1, "Autumn": 0, "Unknown": 2}
    assert counts["Years"] == [("2023", 2), ("Unknown", 2)] and counts["Contributors"] == [("ann", 4)]


def test_a_loss_that_leaves_enough_for_the_quota_is_not_the_one_to_blame():
    counts = {funnel.MATCHED: 9000, funnel.ELIGIBLE: 100, funnel.SELECTED: 90, funnel.DELETED: 5, funnel.UNUSABLE: 45}
    assert funnel._greatest_loss(counts, 100) == funnel.UNUSABLE


def test_only_web_addresses_become_links():
    assert [web_link(url) for url in ("javascript:alert(1)", None, "https://a.example/b")] == [
        None,
        None,
        "https://a.example/b",
    ]


@pytest.mark.parametrize("sight", ["none", "protanopia", "deuteranopia", "tritanopia"])
def test_colours_stay_apart_for_colour_blind_readers(browser, sight):
    classes, page = Classes(), browser.new_page()
    page.context.new_cdp_session(page).send("Emulation.setEmulatedVisionDeficiency", {"type": sight})
    for palette in (colours.distinct([*classes.types, "paved"]), colours.graded(classes.qualities)):
        palette["no answer"] = colours.NO_ANSWER
        swatches = "".join(f'<i style="float:left;width:9px;height:9px;background:{c}"></i>' for c in palette.values())
        page.set_content(f'<body style="margin:0">{swatches}')
        shot = Image.open(io.BytesIO(page.screenshot(clip={"x": 0, "y": 0, "width": 9 * len(palette), "height": 9})))
        lab = np.asarray(shot.convert("RGB").convert("LAB"))[4, 4::9]
        lab = np.column_stack([lab[:, 0] / 2.55, lab[:, 1:].astype(np.int8)])
        assert min(np.linalg.norm(a - b) for a, b in combinations(lab, 2)) > 20  # CIE76; 2 is just noticeable
    page.close()
