"""The survey's page in a real browser, made by `map-roads` from generated photos and predictions."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote, urlparse

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import yaml
from PIL import Image, ImageColor
from PIL.ExifTags import Base
from playwright.sync_api import expect

import surfacevis
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.imagery.blurring import RoadUser
from surfacevis.survey import page as survey_page
from surfacevis.survey import page_photos
from surfacevis.survey.page_map import grades, outlying
from surfacevis.survey.result import PROBLEMS
from tests.docs.reader import Reader
from tests.imagery.world import jpeg, save_photo
from tests.publish.pages import MARKUP, embedded_pictures, map_data, opened, printed, table, text_on
from tests.publish.streets import import_predictions, street_site
from tests.roads.world import GOOD_ASPHALT, at, write_osm
from tests.towns import CLASSES

OWNER, FOLDER = "Ulla-SN4711", "Ulla's rides #1 100%"
CHURCH, HILL, UNRIDDEN = "Rue de l'Église", "Bergstraße", "Am Berg"
LENGTH_M, APART_M = 400, 300
# From south to north: each street's tags, and what the model sees on its western and its eastern half.
STREETS = {
    HILL: (GOOD_ASPHALT, ["asphalt/good"] * 2),
    MARKUP: (GOOD_ASPHALT, ["sett/bad", "sett/intermediate"]),
    CHURCH: ({"highway": "residential"}, ["unpaved/very_bad"] * 2),
    UNRIDDEN: ({"highway": "residential"}, []),
}


def make_town(root):
    ways, said = {}, {}
    for row, (name, (tags, halves)) in enumerate(STREETS.items()):
        ways[row + 1] = ([at(0, APART_M * row), at(LENGTH_M, APART_M * row)], tags | {"name": name})
        for metre in range(5, LENGTH_M, 10) if halves else ():
            taken = pd.Timestamp("2024-05-06 12:00") + pd.Timedelta(hours=row, seconds=metre // 5)
            camera = {Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}", Base.BodySerialNumber: OWNER}
            path = root / FOLDER / f"ulla{row}at{metre:03}.jpg"
            save_photo(path, *at(metre, APART_M * row + 1), seed=len(said), size=(320, 240), camera=camera)
            said[path.stem] = halves[2 * metre // LENGTH_M].split("/")
    imagery = {"source": "folder", "path": FOLDER, "anonymised": True}
    settings = {"osm": write_osm(root / "town.osm", ways).name, "imagery": imagery}
    (root / "surfacevis.yaml").write_text(yaml.safe_dump(settings))
    surfacevis.run(root, "city", until=2)
    ids = surfacevis.read_table(root, "images", "city")["image_id"]
    rows = [(photo, *said[photo.partition("-")[0]]) for photo in ids]
    pd.DataFrame(rows, columns=["image_id", "surface_type", "surface_quality"]).assign(predictor="scripted").to_csv(
        root / "predictions.csv", index=False
    )
    surfacevis.import_files(root, [root / "predictions.csv"], "city")


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    root = tmp_path_factory.mktemp("town")
    make_town(root)
    surfacevis.map_roads(root, "city", root / "map", share=True)
    return root


@pytest.fixture
def moved_town(town, tmp_path):
    """A copy that a test may change."""
    return Path(shutil.copytree(town, tmp_path / "moved"))


def listed(page):
    return page.locator("#streets tbody button").all_inner_texts()


def find(page, text):
    page.get_by_label("Find a street").fill(text)
    return listed(page)


def open_street(page, name):
    find(page, name)
    page.keyboard.press("Enter")


def test_streets_are_found_by_name_sorted_and_tied_to_the_map(town, browser):
    with opened(browser, town / "map/roads.html") as page:
        assert listed(page) == [CHURCH, MARKUP, HILL, UNRIDDEN]
        assert [row["Poor km"] for row in table(page, "#streets").values()] == ["0.40", "0.20", "0.00", "–"]
        page.get_by_role("button", name="Mean grade").click()
        page.get_by_role("button", name="Mean grade").click()
        assert listed(page) == [HILL, MARKUP, CHURCH, UNRIDDEN]
        page.locator("[data-sort=name]").click()
        assert listed(page) == [MARKUP, UNRIDDEN, HILL, CHURCH]

        assert find(page, "BERG") == [UNRIDDEN, HILL]
        assert find(page, "bergstrasse") == find(page, "Berg-Str.") == [HILL]
        assert find(page, "eglise rue") == [CHURCH]
        assert find(page, "(nowhere") == [] and "No street found" in page.inner_text("#streets")

        find(page, "")
        page.get_by_label("Only those on the map now").check()
        assert listed(page) == [MARKUP, HILL, CHURCH]  # the map opens on what was surveyed
        page.locator("#streets").get_by_role("button", name=HILL).click()
        assert "Asphalt, good" in page.inner_text("#details")
        page.locator("#details").get_by_role("button", name="Close").click()
        assert listed(page) == [HILL]


def test_a_street_of_the_register_is_found_by_its_osm_name_too(moved_town, browser):
    line = shapely.LineString([at(0, 0), at(LENGTH_M, 0)])
    register = moved_town / "register.gpkg"
    geopandas.GeoDataFrame({"id": [7], "name": ["Bergstr."]}, geometry=[line], crs=4326).to_file(register)
    with opened(browser, surfacevis.map_roads(moved_town, "city", streets=register, compare="2025-01-01").page) as page:
        assert find(page, HILL) == ["Bergstr."]
        page.keyboard.press("Enter")
        assert "not surveyed again" in page.inner_text(".change")


def test_a_click_shows_the_photos_of_that_stretch_also_after_the_workspace_has_moved(moved_town, browser):
    path = moved_town / "map/roads.html"
    assert not embedded_pictures(path)
    with opened(browser, path) as page:
        open_street(page, MARKUP)
        box = page.locator(".frame").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2 + 20, box["y"] + box["height"] / 2)
        assert page.inner_text("#details h3") == MARKUP
        assert "Sett, intermediate" in page.inner_text(".answer") and "200–250 m" in page.inner_text(".facts")
        captions = page.locator("#details figcaption")
        originals = captions.get_by_role("link")
        assert originals.all_inner_texts() == [f"ulla1at{metre}.jpg" for metre in range(205, 250, 10)]
        assert Path(unquote(urlparse(originals.first.evaluate("a => a.href")).path)).samefile(
            moved_town / FOLDER / "ulla1at205.jpg"
        )
        assert "2024-05-06 The model says: sett, intermediate" in captions.first.inner_text()
        picture = page.locator("#details img").first
        expect(picture).to_have_js_property("naturalWidth", 320)
        assert picture.bounding_box()["width"] > 350
        picture.click()
        assert page.locator("#viewer img").bounding_box()["width"] > 1000


def test_a_video_frame_links_to_its_moment_and_a_crowded_stretch_keeps_one_older_photo(town):
    workspace = surfacevis.Workspace(town)
    photos = geopandas.read_file(town / "map/roads.gpkg", layer="photos")[:12]
    photos = photos.assign(segment_id=0, source_file="day 1/ride.mp4", source_seconds=75.5, file=None)
    photos = photos.assign(outdated=photos.index < 2, source=["model"] * 11 + ["people"])
    job, page = Job(workspace, workspace.versions["city"]), town / "map/roads.html"
    shown = page_photos.linked(job, photos, photos["image_id"][:0], page)
    assert shown["outdated"].tolist() == [False] * 7 + [True] and shown["source"][0] == "people"
    assert set(shown["original"]) == {"../Ulla%27s%20rides%20%231%20100%25/day%201/ride.mp4#t=75.5"}
    assert set(shown["original_name"]) == {"day 1/ride.mp4 at 1:15"} and shown["picture"].isna().all()


def test_a_page_sent_without_its_photos_says_what_to_do(town, tmp_path, browser):
    with opened(browser, Path(shutil.copy(town / "map/roads.html", tmp_path))) as page:
        expect(page.locator("#worst .no-photo").first).to_contain_text("--share")
        page.complaints[:] = [complaint for complaint in page.complaints if "ERR_FILE_NOT_FOUND" not in complaint]


def test_a_correction_made_in_the_page_reaches_the_next_map(moved_town, browser, cli, monkeypatch):
    monkeypatch.chdir(moved_town)
    with opened(browser, moved_town / "map/roads.html") as page:
        open_street(page, HILL)
        stretch = page.inner_text("#details .position")
        page.get_by_label("Correct it to").first.select_option("concrete/bad")
        page.get_by_label("Correct it to").last.select_option("no_street")
        with page.expect_download() as saving:
            page.get_by_role("button", name="Save 2 corrections").click()
        saving.value.save_as(moved_town / saving.value.suggested_filename)
        cli(*shlex.split(page.inner_text("#corrections code"))[1:])
    surfacevis.map_roads(moved_town, "city", moved_town / "map")
    with opened(browser, moved_town / "map/roads.html") as page:
        open_street(page, HILL)
        assert page.inner_text("#details .position") == stretch
        assert "Concrete, bad" in page.inner_text(".answer") and "labelled photos" in page.inner_text(".answer")
        assert page.locator(".badge.person").all_inner_texts() == ["Labelled: concrete, bad"]
        assert page.locator("#details figure").count() == 4


def test_the_keyboard_alone_reaches_views_roads_photos_and_back(town, browser):
    with opened(browser, town / "map/roads.html") as page:

        def tab_to(selector):
            for _ in range(40):
                if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                    return
                page.keyboard.press("Tab")
            pytest.fail(f"Tab never reaches {selector}")

        tab_to("[name=view]")
        page.keyboard.press("ArrowRight")
        assert "unpaved 0.4 km" in " ".join(page.inner_text(".legend").split())
        tab_to(".frame")
        page.keyboard.press("Enter")
        assert page.inner_text("#details h3") == MARKUP
        before = page.inner_text(".facts")
        tab_to("#details .next")
        page.keyboard.press("Enter")
        assert page.inner_text(".facts") != before
        tab_to("#details .enlarge")
        page.keyboard.press("Enter")
        page.keyboard.press("ArrowRight")
        assert "(2 of 5)" in page.inner_text("#viewer")
        page.keyboard.press("Escape")
        expect(page.locator("#details .enlarge").first).to_be_focused()
        page.keyboard.press("Escape")
        expect(page.locator("#details")).to_be_hidden()
        expect(page.locator(".frame")).to_be_focused()
        tab_to("#streets tbody button")
        page.keyboard.press("Enter")
        assert page.inner_text("#details h3") == CHURCH


def test_on_a_phone_the_panel_leaves_the_map_in_view_and_closes(town, browser):
    with opened(browser, town / "map/roads.html", 360, has_touch=True, is_mobile=True) as page:
        page.locator("#worst").get_by_role("button", name=MARKUP).last.tap()
        frame, panel = page.locator(".frame"), page.locator("#details")
        expect(frame).to_be_in_viewport(ratio=0.99)
        expect(panel.locator("img").first).to_be_in_viewport(ratio=0.5)
        assert panel.bounding_box()["y"] >= frame.bounding_box()["y"] + frame.bounding_box()["height"]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        panel.get_by_role("button", name="Close").tap()
        expect(panel).to_be_hidden()
        expect(page.locator("#streets")).to_be_visible()


@pytest.mark.parametrize(("paper", "width"), [("A4", 1280), ("Letter", 360)])
def test_a_ruler_on_the_printed_map_gives_the_stated_scale(town, browser, paper, width):
    with opened(browser, town / "map/roads.html", width) as page:
        page.locator(".legend").get_by_label("worst streets").uncheck()
        sheet, streets, totals = printed(page, paper)
    text = text_on(sheet)
    assert "very bad 0.4 km" in text and "not surveyed 0.4 km" in text and "worst streets" not in text
    assert f"1. {CHURCH}" in text_on(streets) and "By kind of road" in text_on(totals)
    metres_a_pixel = int(re.search(r"Scale 1:([\d,]+)", text)[1].replace(",", "")) / 10_000
    pixels = np.asarray(sheet.render(scale=254 / 72).to_pil().convert("RGB"), int)  # ten pixels a millimetre

    def longest_line(grade):
        """Its row, and its length without the round ends."""
        painted = np.abs(pixels - ImageColor.getrgb(grades(CLASSES)[grade])).sum(axis=2) < 60
        lengths = painted.sum(axis=1)
        rows = np.flatnonzero(lengths > 0.9 * lengths.max())
        return rows.mean(), lengths.max() - len(rows)

    (north, length), (south, _) = longest_line("very_bad"), longest_line("good")
    assert length * metres_a_pixel == pytest.approx(LENGTH_M, rel=0.005)
    assert (south - north) * metres_a_pixel == pytest.approx(2 * APART_M, rel=0.002)


def test_to_check_counts_each_problem_of_a_way_and_the_totals_add_up(town, browser):
    with opened(browser, town / "map/roads.html") as page:
        page.get_by_label("To check").check()
        entries = [" ".join(entry.split()) for entry in page.locator(".legend label:visible").all_inner_texts()]
        assert entries == [f"{problem} 1 way" for problem in PROBLEMS]
        assert "4 problems on 2 ways" in page.inner_text("#to-check")
        total = table(page, ".totals")["Total"]
    parts = [float(total[name]) for name in ("Very bad", "Bad", "Intermediate", "Good", "Excellent", "Not surveyed")]
    assert parts == [0.4, 0.2, 0.2, 0.4, 0, 0.4] and total["Total"] == "1.6"


def test_the_worse_a_grade_the_wider_its_line_and_the_worst_is_not_near_black(town):
    layers = {
        layer["name"]: layer for layer in map_data(town / "map/roads.html")["layers"] if layer["view"] == "Quality"
    }
    widths = [layers[name]["width"] for name in ("not surveyed", "good", "intermediate", "bad", "very_bad")]
    assert widths == sorted(set(widths))
    assert all(max(ImageColor.getrgb(colour)) > 180 for colour in grades(CLASSES).values())


@pytest.mark.parametrize(("far_m", "expected"), [(30_000, 5), (1_400, 0)])
def test_a_drive_out_of_town_does_not_shrink_the_first_view(far_m, expected):
    places = [(east, north) for east in range(0, 1000, 100) for north in range(0, 1000, 100)] + [(far_m, 0)] * 5
    lines = [shapely.LineString([at(east, north), at(east + 50, north)]) for east, north in places]
    assert outlying(pd.DataFrame({"geometry": lines, "surface_type": "sett"})).sum() == expected


def test_no_server_is_asked_until_the_reader_turns_on_the_base_map(town, browser):
    with opened(browser, town / "map/roads.html") as page:
        page.route("https://**/*", lambda route: route.fulfill(body=jpeg(256, 256), content_type="image/jpeg"))
        open_street(page, HILL)
        assert page.complaints == []
        page.get_by_label("Base map").check()
        expect(page.locator(".leaflet-tile-loaded").first).to_be_attached()
        page.get_by_label("Tiles from").fill("https://town.example/{z}/{x}/{y}.jpg")
        page.keyboard.press("Enter")
        expect(page.locator(".leaflet-tile-loaded[src*=town]").first).to_be_attached()
        page.get_by_label("Base map").uncheck()
        assert page.locator(".leaflet-tile").count() == 0
        assert {urlparse(url).netloc for url in page.complaints} == {"tile.openstreetmap.org", "town.example"}
        page.complaints.clear()


def test_the_shared_page_stands_alone_and_names_no_file_or_camera(town, tmp_path, browser):
    path = Path(shutil.copy(town / "map/roads-share.html", tmp_path))
    pictures = embedded_pictures(path)
    assert len(pictures) == 2 and not any(Image.open(io.BytesIO(picture)).getexif() for picture in pictures)
    without_data = re.sub(r"[\w+/=]{200,}", "", path.read_text("utf-8"))
    everything = without_data + json.dumps([map_data(path), map_data(path, ' id="survey"')])
    assert "ulla" not in everything.lower() and town.name not in everything
    with opened(browser, path) as page:
        open_street(page, CHURCH)
        expect(page.locator("#details img")).to_have_js_property("naturalWidth", 320)
        assert page.get_by_label("Correct it to").count() == 0


def test_the_manuals_command_writes_both_pages(moved_town, cli, monkeypatch):
    monkeypatch.chdir(moved_town)
    Reader(cli).follow("docs/survey-page.md")
    assert {path.name for path in moved_town.glob("*.html")} == {"roads.html", "roads-share.html"}


def stop_trusting_the_photos(root):
    settings = root / "surfacevis.yaml"
    settings.write_text(settings.read_text().replace("anonymised: true", "anonymised: false"))


def test_the_shared_page_and_the_gallery_are_blurred(moved_town, monkeypatch):
    road_users = pytest.importorskip("surfacevis.vision.road_users")
    monkeypatch.setattr(road_users, "find_road_users", lambda *given: [RoadUser("person", 0.3, 0.1, 0.7, 0.6)])
    surfacevis.run(moved_town, "city", until=5)

    def pictures():
        surfacevis.map_roads(moved_town, "city", moved_town / "map", share=True)
        pages = [moved_town / "map/roads-share.html", surfacevis.report(moved_town, "city")]
        return np.array([Image.open(io.BytesIO(picture)) for page in pages for picture in embedded_pictures(page)], int)

    sharp = pictures()
    stop_trusting_the_photos(moved_town)
    change = np.abs(pictures() - sharp)
    face, road = change[:, 30:65, 100:220], change[:, 200:]
    assert len(change) == 2 + 4 and face.mean(axis=(1, 2, 3)).min() > 4 and road.mean() < 1


def test_own_photos_that_cannot_be_blurred_are_in_no_page(moved_town, without_vision):
    stop_trusting_the_photos(moved_town)
    with pytest.raises(UserError, match="anonymised: true"):
        surfacevis.map_roads(moved_town, "city", moved_town / "other", share=True)
    assert not (moved_town / "other/roads-share.html").exists()
    surfacevis.run(moved_town, "city", until=5)
    report = surfacevis.report(moved_town, "city")
    assert not embedded_pictures(report) and "anonymised: true" in report.read_text("utf-8")


def test_too_large_an_area_keeps_its_worst_stretches_and_says_so(moved_town, browser, monkeypatch):
    monkeypatch.setattr(survey_page, "MAX_SEGMENTS", 12)
    monkeypatch.setattr(survey_page, "MAX_SHARED_MB", 0.1)
    with pytest.raises(UserError, match="--area"):
        surfacevis.map_roads(moved_town, "city", moved_town / "large", share=True)
    with opened(browser, moved_town / "large/roads.html") as page:
        assert "leaves out 20 stretches" in page.inner_text("#map")
        assert "good" not in page.inner_text(".legend") and "very bad" in page.inner_text(".legend")
        open_street(page, MARKUP)
        assert "Sett, bad" in page.inner_text(".answer")


def test_a_services_photos_link_to_their_pages_and_only_the_shared_ones_are_fetched(tmp_path, browser):
    with street_site(tmp_path) as site:
        import_predictions(site)
        result = surfacevis.map_roads(tmp_path, "city", share=True)
        assert len(site.server.asked("picture")) == 1
    for path in (result.page, result.page.with_name("roads-share.html")):
        with opened(browser, path) as page:
            open_street(page, MARKUP)
            original = page.get_by_role("link", name="Open in Mapillary").first
            assert original.get_attribute("href").startswith("https://www.mapillary.com/")
            assert ("CC" in page.inner_text("#worst .credit")) == (path != result.page)


def test_an_area_without_photos_has_a_page_that_says_so(tmp_path, browser):
    with street_site(tmp_path) as site:
        import_predictions(site)
        result = surfacevis.map_roads(tmp_path, "city", area=(*at(10, 380), *at(20, 420)), share=True)
    with opened(browser, result.page) as page:
        page.locator(".frame").press("Enter")
        assert "No result: no photos" in page.inner_text("#details")
        assert "No named street" in page.inner_text("#worst")


def test_a_withdrawn_photo_is_in_no_page(moved_town, cli):
    surfacevis.run(moved_town, "city", until=5)
    shared = moved_town / "map/roads-share.html"
    before = embedded_pictures(shared)[0]
    worst = geopandas.read_file(moved_town / "map/roads.gpkg", layer="streets")["worst_photo_id"][0]
    in_gallery = re.search(r'class="enlarge" title="(.+?)"', surfacevis.report(moved_town, "city").read_text("utf-8"))[
        1
    ]
    cli("-C", moved_town, "withdraw", worst, in_gallery)
    assert in_gallery not in surfacevis.report(moved_town, "city").read_text("utf-8")
    page = surfacevis.map_roads(moved_town, "city", moved_town / "map", share=True).page
    assert before not in embedded_pictures(shared) and len(embedded_pictures(shared)) == 2
    listed_ids = map_data(page, ' id="survey"')["photos"]["image_id"]
    assert len(listed_ids) == 118 and not {worst, in_gallery} & set(listed_ids)
