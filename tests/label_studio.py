"""A real Label Studio on loopback, started as a user would start it."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from surfacevis.annotation.batches import choice_results
from surfacevis.annotation.client import Client
from surfacevis.annotation.server import INSTALL, find_program

PATIENCE_S = 600


@dataclass
class Server:
    root: Path
    """The workspace that it was started for, and so shares a disk with."""
    url: str
    token: str

    def sign_up(self, email):
        """A new account, as a client."""
        browser = requests.Session()
        browser.get(f"{self.url}/user/signup/")
        form = {"email": email, "password": "not-a-secret-1", "csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        browser.post(f"{self.url}/user/signup/", data=form, allow_redirects=False).raise_for_status()
        return Client(self.url, browser.get(f"{self.url}/api/current-user/token").json()["token"])

    @property
    def admin(self):
        return Client(self.url, self.token)

    def projects(self, prefix):
        """Title → id."""
        found = self.admin.get("/api/projects", page_size=100, title=prefix, include="id,title")["results"]
        assert len({project["title"] for project in found}) == len(found), "a project was made twice"
        return {project["title"]: project["id"] for project in found}

    def tasks(self, project):
        return self.admin.get("/api/tasks", project=project, fields="all")["tasks"]

    @contextmanager
    def labelling_page(self, browser, project):
        """The project's next task, once its photo has loaded. The page can reach this server alone."""
        login = json.loads((self.root / "label-studio" / "login.json").read_text())
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        context.set_default_timeout(1000 * PATIENCE_S / 3)
        # Asked for its tips, the server would fetch them from the internet.
        context.route(lambda url: not url.startswith(self.url) or "heidi-tips" in url, lambda route: route.abort())
        context.request.get(f"{self.url}/user/login/")
        token = next(cookie["value"] for cookie in context.cookies() if cookie["name"] == "csrftoken")
        form = {"email": login["email"], "password": login["password"], "csrfmiddlewaretoken": token}
        context.request.post(f"{self.url}/user/login/", form=form, max_redirects=0)
        page = context.new_page()
        page.goto(f"{self.url}/projects/{project}/data?labeling=1")
        page.wait_for_function("() => document.querySelector('.photo canvas + img')?.naturalWidth > 0")
        yield page
        context.close()


def ticked(page):
    return page.eval_on_selector_all(".fields input:checked", "boxes => boxes.map(box => box.name)")


def annotate(user, task, label):
    """A scripted answer: `type/quality`, or None for a skip."""
    choices = dict(zip(("surface", "smoothness"), label.split("/"), strict=True)) if label else {}
    body = {"result": choice_results(choices), "was_cancelled": not label, "lead_time": 3.0}
    return user.post(f"/api/tasks/{task['id']}/annotations", json=body)


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    if not find_program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs Label Studio: {INSTALL}")
    with started_in(tmp_path_factory.mktemp("label-studio")) as server:
        yield server


@contextmanager
def started_in(root):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    url, log = f"http://127.0.0.1:{port}", root / "server.log"
    command = [sys.executable, "-m", "surfacevis", "-C", root, "labelstudio", "start", "--port", str(port)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + PATIENCE_S
            while not _is_up(url):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.5)
            yield Server(root, url, json.loads((root / "label-studio" / "login.json").read_text())["token"])
        finally:
            process.terminate()


def _is_up(url):
    try:
        return requests.get(f"{url}/health", timeout=60).ok
    except requests.ConnectionError:
        return False
