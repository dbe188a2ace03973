"""Someone who follows a page of the docs, typing only what is written."""

import json
import re
import shlex
import subprocess
import time
from itertools import filterfalse
from pathlib import Path

import osmium
import requests
import yaml

import surfacevis
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.scripted import answer_open_tasks
from tests.label_studio import annotate
from tests.prediction.surfaces import TINY
from tests.stand_ins.mapillary import TOKEN

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
INSTALLS_OR_MEASURES = re.compile(r"python3? -m |/pip install|scripts/")
_BRIEFLY = {"train": {"epochs": 1, "batch": 2, "backbone": "untrained:test_resnet"}}
SHORT_RECIPES = dict.fromkeys(["potholes", "overhead", "roofs"], _BRIEFLY) | {
    "skeleton": {"generate": {"count": 4}, "train": {"epochs": 1, "batch": 2}, "ablate": {"batch": 2, "losses": "dice"}}
}


def blocks(page):
    """Each fenced block's language and text."""
    return re.findall(r"^```(\w+)\n(.*?)^```", (CHECKOUT / page).read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    return [line for language, text in blocks(page) if language == "sh" for line in text.splitlines() if line]


class Reader:
    """Works in the current folder. The services are stand-ins, the model is tiny, and a script does the labelling."""

    def __init__(self, cli, service=None, database=None, label_studio=None):
        self.cli, self.database, self.label_studio = cli, database, label_studio
        self._settings = {"classifier": TINY} | ({"imagery": service.settings()} if service else {})
        self.said = {}
        """A command → what it last printed."""

    def follow(self, page, label=lambda photo: ("sett", "bad"), only_with=""):
        """`label` takes a photo's id and gives the annotators' answer. Blocks that lack `only_with` are skipped."""
        self.label = label
        for language, text in blocks(page):
            if only_with not in text:
                continue
            if named := re.match(r"# (\S+\.(?:yaml|py))\n", text):
                self._save(Path(named[1]), text)
            elif language == "python":
                exec(text, {})
            elif language == "sh":
                for line in filterfalse(INSTALLS_OR_MEASURES.search, text.splitlines()):
                    self.type(line)

    def type(self, line):
        words = shlex.split(line, comments=True)
        if words[0] != "surfacevis":
            subprocess.run(["bash", "-euc", line.replace("MLY|your|token", TOKEN)], check=True)
        elif words[1:3] == ["labelstudio", "start"]:
            # A first start takes a minute, so the workspace gets the login of the server that is running.
            Path("label-studio").mkdir(exist_ok=True)
            Path("label-studio/login.json").write_bytes(
                (self.label_studio.root / "label-studio/login.json").read_bytes()
            )
        elif words[1] == "label":
            self._label_on_the_page(words[words.index("--version") + 1] if "--version" in words else None)
        else:
            if words[1] == "init":
                self._set_settings_aside()
            expanded = [
                str(path) for word in words[1:] for path in (sorted(Path().glob(word)) if "*" in word else [word])
            ]
            self.said[line] = self.cli(*expanded, defaults=SHORT_RECIPES).stdout
            self._afterwards(words, self.said[line])

    def _set_settings_aside(self):
        """A page may start afresh in one example, and go back to the workspace that it had in the next."""
        if (path := Path("surfacevis.yaml")).exists():
            self._settings |= yaml.safe_load(path.read_text("utf-8"))
            path.unlink()

    def _afterwards(self, words, said):
        if words[1] == "init":
            self._add_settings(self._settings)
        elif words[1:3] == ["labelstudio", "push"]:
            self._label_on_the_server(re.findall(r"/projects/(\d+)", said))
        elif words[1] == "run" and not self.label_studio:
            self._label_in_files(words, said)

    def _label_on_the_page(self, version):
        """Through the requests that the page makes, until no photo is left or being prepared."""
        with surfacevis.label(".", version, port=0) as page:
            while (state := requests.post(f"{page.url}api/tasks", json={"held": []}).json())["grid"] or state["busy"]:
                answers = {task["id"]: self.label(task["photo"]) for task in state["grid"]}
                choices = [
                    {"id": task, "surface": kind, "smoothness": grade} for task, (kind, grade) in answers.items()
                ]
                if choices:
                    requests.post(f"{page.url}api/answers", json={"choices": choices}).raise_for_status()
                time.sleep(0.1)
            assert not state["problem"]

    def _label_on_the_server(self, projects):
        server = self.label_studio
        for project in projects:
            for task in server.tasks(project):
                annotate(server.admin, task, "/".join(self.label(task["data"]["image_id"])))

    def _label_in_files(self, words, said):
        """Answer, and run again, for as long as the version's own batches keep coming."""
        while owners := set(re.findall(r"answers? to ([\w.-]+)/", said)):
            workspace = surfacevis.Workspace()
            assert sum(answer_open_tasks(workspace, owner, self.label) for owner in owners)
            said = self.cli(*words[1:], *([] if "--chunk" in words else ["--until", 7])).stdout

    def _save(self, path, text):
        if path.name == "surfacevis.yaml":
            server = self.label_studio.url if self.label_studio else ""
            self._add_settings(yaml.safe_load(text.replace("https://labels.example.org", server)))
        elif path.name == "database_credential.py":
            self.database.write_credential(Path())
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, "utf-8")

    def _add_settings(self, settings):
        path = Path("surfacevis.yaml")
        path.write_text(json.dumps(yaml.safe_load(path.read_text("utf-8")) | settings))


def handed_out(version):
    return Ledger(surfacevis.Workspace(), version).rows("handout")


def as_pbf(extract):
    with osmium.SimpleWriter(f"{extract}.pbf") as writer:
        osmium.apply(extract, writer)
