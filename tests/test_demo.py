"""The demo as a newcomer gets it: from the built wheel, outside the checkout, with no extra and no network."""

import os
import re
import shlex
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pyogrio
import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import surfacevis
from surfacevis.commands import demo_town

CHECKOUT = Path(__file__).parents[1]
# A module that is None in `sys.modules` cannot be imported.
START = """
import os, sys
sys.modules.update(dict.fromkeys(os.environ["NOT_INSTALLED"].split()))
def refuse_network(event, arguments):
    assert event != "socket.connect", arguments
sys.addaudithook(refuse_network)
import surfacevis.__main__ as program
assert program.__file__.startswith(os.environ["PYTHONPATH"])
program.start()
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The folder that it was unpacked into."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=CHECKOUT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        archive.extractall(folder / "unpacked")
    return folder / "unpacked"


def modules_outside_the_core_install(wheel):
    core, unread = {"surfacevis"}, [metadata.Distribution.at(next(wheel.glob("*.dist-info")))]
    while unread:
        for need in map(Requirement, unread.pop().requires or ()):
            name = canonicalize_name(need.name)
            if name not in core and (not need.marker or need.marker.evaluate({"extra": ""})):
                core.add(name)
                unread.append(metadata.distribution(name))
    owners = metadata.packages_distributions()
    outside = {module for module, names in owners.items() if core.isdisjoint(map(canonicalize_name, names))}
    assert {"pytest", "hatchling"} <= outside
    return outside - sys.stdlib_module_names


class Newcomer:
    def __init__(self, wheel, folder):
        blocked = " ".join(modules_outside_the_core_install(wheel))
        self.folder, self.demo = folder, folder / "my demo"
        self._environment = os.environ | {"PYTHONPATH": str(wheel), "NOT_INSTALLED": blocked}

    def start(self, *arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", START, *arguments], cwd=self.folder, env=self._environment, **pipes
        )

    def run_demo(self):
        process = self.start("demo", self.demo.name)
        output, errors = process.communicate()
        assert (process.returncode, errors) == (0, "")
        return output

    def figures(self, pattern):
        return [float(figure.replace(",", "")) for figure in re.search(pattern, " ".join(self.story.split())).groups()]


@pytest.fixture(scope="module")
def newcomer(wheel, tmp_path_factory):
    newcomer = Newcomer(wheel, tmp_path_factory.mktemp("home"))
    newcomer.story = newcomer.run_demo()
    return newcomer


def test_the_wheel_holds_every_module_template_script_and_version(wheel):
    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    versions = {"configs" / path for path in files(CHECKOUT / "configs")}
    assert files(wheel / "surfacevis") == files(CHECKOUT / "surfacevis") | versions


def test_the_demo_says_what_is_generated_and_ends_with_both_pages(newcomer):
    assert re.match(r"The town, its photos and the predictions are generated, .*\sscripts", newcomer.story)
    for name, line in zip(["survey.html", "report.html"], newcomer.story.splitlines()[-2:], strict=True):
        assert f"my demo/{name}" in line
        page = (newcomer.demo / name).read_text()
        assert re.search(r"<body>\s*<p.*This is a demo.*photos.*are generated.*labels are scripted", page)
        assert "by a person" not in page
    folders = newcomer.demo / "data/versions/reviewed/annotated"
    assert all(any(folders.joinpath(*pair).glob("*.jpg")) for pair in demo_town.CLASSES.pairs)


def test_second_opinions_flags_and_reviews_find_the_scripted_mistakes(newcomer):
    assert newcomer.figures(r"differ on (\d+) photos")[0] > 1
    assert re.findall(r"The checks flag (\w+)", newcomer.story) == ["Cara"]
    before, after = newcomer.figures(r"(\d+) labels were wrong before this review, and (\d+)")
    assert after < before


def true_change(before, after):
    if before[0] != after[0]:
        return "resurfaced"
    rank = demo_town.CLASSES.rank
    return "same" if before == after else "worse" if rank(after[1]) > rank(before[1]) else "better"


def test_the_survey_finds_the_streets_that_really_changed(newcomer):
    segments = pyogrio.read_dataframe(newcomer.demo / "survey.gpkg", layer="segments")
    surfaces = {way.name: list(way.surfaces.values()) for way in demo_town.generate().ways}
    truth = segments["name"].map(lambda name: true_change(*surfaces[name]))
    for change in ("better", "worse", "resurfaced"):
        assert (segments["change"] == change)[truth == change].mean() > 0.6
    assert segments["change"].isin(["same", "unknown"])[truth == "same"].mean() > 0.95
    assert set(segments["district"]) == {"Old Town", "Eastfield", "Northgate", "Westbrook", "Southmead"}
    worse_km = segments.loc[segments["change"] == "worse", "length_m"].sum() / 1000
    assert newcomer.figures(r"([\d.]+) km got worse") == [round(worse_km, 1)]


def test_the_command_that_it_names_opens_photos_to_label_and_a_second_demo_keeps_the_answers(newcomer):
    command = shlex.split(next(line for line in newcomer.story.splitlines() if " label --" in line))
    server = newcomer.start(*command[1:], "--no-browser", "--port", "0")
    try:
        url = server.stdout.readline().split()[-1]
        assert requests.get(url).ok and requests.get(f"{url}static/main.js").ok
        grid = requests.post(f"{url}api/tasks", json={"held": []}).json()["grid"]
        assert len(grid) == 20
        choice = {"id": grid[0]["id"], "surface": "sett", "smoothness": "bad"}
        assert requests.post(f"{url}api/answers", json={"choices": [choice]}).ok
    finally:
        server.terminate()
        server.communicate()
    assert newcomer.run_demo() == newcomer.story
    labels = surfacevis.read_table(newcomer.demo, "labels", "practice")
    assert labels[["who", "surface_type"]].to_numpy().tolist() == [["you", "sett"]]


def test_a_folder_with_other_files_is_left_alone(tmp_path, cli):
    (tmp_path / "surfacevis.yaml").write_text("annotators: 5")
    cli("demo", tmp_path, exit_code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["surfacevis.yaml"]


def test_the_demo_of_the_first_release_is_moved_aside_whole(tmp_path, monkeypatch):
    old = {"surfacevis.yaml": "# The demo's workspace. The town", "configs/demo-filtered.yaml": "top_up: demo"}
    for name, text in old.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(demo_town, "generate", sys.exit)
    with pytest.raises(SystemExit):
        surfacevis.demo(tmp_path)
    [kept] = tmp_path.glob("kept-*")
    assert {name: (kept / name).read_text() for name in old} == old
    assert {path.stem for path in tmp_path.glob("configs/*.yaml")} == {"demo", "reviewed", "practice"}
