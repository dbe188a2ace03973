"""The labelling page, over real HTTP and in a real browser. Photos are generated, and answers are scripted."""

import re
import subprocess
import sys

import pytest
import requests
from playwright.sync_api import expect

import surfacevis
from surfacevis.annotation.desk import Desk
from tests.annotation.world import World
from tests.towns import grid_site

MARKUP = "<img src=x onerror=\"document.title='broken'\">"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, annotators=1, classes={"descriptions": {"sett": MARKUP}})
    world.hand_out(world.photos(["a", "b", "c", "d", "t"], split=["train"] * 4 + ["test"]))
    return world


def labels(world):
    return {photo: one.label for photo, one in Desk(world.workspace, "pool").labels().items()}


def grid(url):
    return requests.post(f"{url}api/tasks", json={"held": []}).json()["grid"]


def answer(url, tasks, surface="sett", **options):
    choices = [{"id": task["id"], "surface": surface, "smoothness": "bad"} for task in tasks]
    return requests.post(f"{url}api/answers", json={"choices": choices}, **options)


def test_labelling_undoing_and_correcting_in_a_browser(world, browser):
    def press(*keys, then):
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("body")).to_contain_text(then)
        page.wait_for_function("() => [...document.images].every((image) => image.complete)")

    def mark(photo, key):
        for place in (20, 30):
            page.hover(f"[data-photo={photo}]", position={"x": place, "y": 50})
        page.keyboard.press(key)

    with surfacevis.label(world.root, "pool", port=0) as served:
        page, asked, errors = browser.new_page(viewport={"width": 1440, "height": 900}), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(served.url)
        press(then="no suggestion")
        press("Enter", then="This photo needs a type")  # the test photo
        press("2", " ", then="5 of 5: concrete")
        press("Escape", then="On to quality")
        mark("a", "4")
        mark("b", "n")
        mark("c", "5")
        press("u", "Enter", then="How good is the surface?")
        press("3", "Enter", then="5 done, 0 to go")
        expected = {"a": "sett/good", "b": "no_street", "c": "asphalt/good", "d": "asphalt/good"}
        assert labels(world) == expected | {"t": "concrete/intermediate"}

        press("u", then="Undone")
        assert labels(world) == {}
        mark("t", "4")
        press("Enter", then="5 done, 0 to go")
        press("b", then="Labelled asphalt, good")
        press("Enter", then="How good is the surface?")
        mark("d", "1")
        press("Enter", then="Saved 1")
        assert labels(world) == expected | {"t": "concrete/bad", "d": "asphalt/excellent"}
        press("g", then=MARKUP)
    assert (errors, [url for url in asked if not url.startswith(served.url)]) == ([], [])


def test_other_sites_and_bad_answers_are_refused(world, cli):
    with surfacevis.label(world.root, "pool", port=0) as served:
        url, tasks = served.url, grid(served.url)
        assert answer(url, tasks, headers={"Origin": "http://other.example"}).status_code == 403
        assert answer(url, tasks, headers={"Host": "other.example"}).status_code == 400
        assert answer(url, tasks, headers={"Content-Type": "text/plain"}).status_code == 415
        assert requests.get(url + tasks[0]["url"][1:], headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
        assert requests.get(url + tasks[0]["url"][1:]).status_code == 200
        assert requests.get(f"{url}photos/surfacevis.yaml").status_code == 404
        assert "needs a type" in answer(url, tasks, "lava").json()["error"]
        assert answer(url, [*tasks, {"id": "9-z"}]).status_code == 400
        assert requests.post(f"{url}api/answers", json=[1]).status_code == 400
        port = url.split(":")[2].strip("/")
        assert "is in use" in cli("-C", world.root, "label", "--version", "pool", "--port", port, exit_code=2).output
    assert labels(world) == {}


def test_no_confirmed_answer_is_lost_to_a_second_tab_a_run_or_a_kill(tmp_path, without_vision):
    with grid_site(tmp_path, 1, 1) as site:
        site.set(annotators=1)
        site.version("mine", selection={"total": 6})
        site.run("mine")
        command = [sys.executable, "-m", "surfacevis", "-C", tmp_path, "label", "--version", "mine", "--no-browser"]
        with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://\S+", server.stdout.readline())[0]
                first_tab, second_tab = grid(url), grid(url)
                with site.workspace.lock("mine", wait=True):  # as a run from cron holds it
                    assert answer(url, first_tab[:3]).ok
                assert answer(url, second_tab[2:], "unpaved").ok
            finally:
                server.kill()
        assert site.run("mine").waiting == []
        given = site.table("labels", "mine").set_index("image_id")["surface_type"]
        assert given[[task["photo"] for task in first_tab]].tolist() == ["sett"] * 2 + ["unpaved"] * 4
        assert sum(len(entry.details["answers"]) for entry in site.ledger("mine").entries("answers")) == 7
