"""A real Panoramax server (geovisio) on loopback. scripts/test installs it, in an environment of its own."""

import os
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import requests

from tests.postgis import ADMIN, ADMIN_PASSWORD, HOST, Database

HOME = Path(os.environ.get("SURFACEVIS_GEOVISIO") or Path.home() / ".cache/surfacevis/geovisio")
LICENCE = "etalab-2.0"
PATIENCE_S = 300


@dataclass
class Server:
    url: str
    """Of its API."""
    database: Database

    def upload(self, photos):
        """One sequence, from (JPEG, lon, lat, ISO time). Gives its id and the photos' ids, once tiles show them."""
        sequence = self._post("collections", data={"title": "A ride"})
        ids = []
        for position, (picture, lon, lat, taken) in enumerate(photos, 1):
            form = {"position": position, "isBlurred": "true", "override_capture_time": taken}
            form |= {"override_longitude": lon, "override_latitude": lat}
            ids.append(self._post(f"collections/{sequence}/items", data=form, files={"picture": ("a.jpg", picture)}))
        unready = (
            "SELECT 1 FROM pictures WHERE preparing_status != 'prepared' "
            "UNION SELECT 1 FROM sequences WHERE status != 'ready'"
        )
        _wait_until(lambda: not self.database.admin(unready))
        return sequence, ids

    def hide(self, image_id):
        self.database.admin("UPDATE pictures SET visibility = 'owner-only' WHERE id = %s", image_id)

    def _post(self, path, **options):
        reply = requests.post(f"{self.url}/{path}", timeout=PATIENCE_S, **options)
        assert reply.ok, reply.text
        return reply.json()["id"]


def _wait_until(is_done):
    deadline = time.monotonic() + PATIENCE_S
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture(scope="module")
def geovisio(postgis, tmp_path_factory):
    if not (HOME / "bin/gunicorn").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs geovisio, which scripts/test installs")
    folder, database = tmp_path_factory.mktemp("geovisio"), postgis.new_database()
    postgis.sql(f"ALTER DATABASE {database.name} SET timezone TO 'UTC'")
    (folder / "pictures").mkdir()
    settings = os.environ | {
        "DB_URL": f"postgresql://{ADMIN}:{ADMIN_PASSWORD}@{HOST}:{postgis.port}/{database.name}",
        "FS_URL": str(folder / "pictures"),
        "FLASK_APP": "geovisio",
        "FLASK_SECRET_KEY": "only-for-this-loopback-test-0123456789",
        "API_PICTURES_LICENSE_SPDX_ID": LICENCE,
        "API_PICTURES_LICENSE_URL": f"http://{HOST}/licence",
    }
    log = folder / "server.log"
    with log.open("w") as output, socket.create_server((HOST, 0)) as listener:
        options = {"cwd": folder, "stdout": output, "stderr": output}
        upgrade = [HOME / "bin/flask", "db", "upgrade"]
        upgraded = subprocess.run(upgrade, env=settings | {"DB_CHECK_SCHEMA": "false"}, **options)
        assert upgraded.returncode == 0, log.read_text()
        serve = [HOME / "bin/gunicorn", f"--bind=fd://{listener.fileno()}", "--threads=4", f"--timeout={PATIENCE_S}"]
        serve += ["--graceful-timeout=1", "--no-control-socket", "geovisio:create_app()"]
        url = f"http://{HOST}:{listener.getsockname()[1]}/api"
        process = subprocess.Popen(serve, env=settings, pass_fds=[listener.fileno()], **options)
    try:
        assert requests.get(url, timeout=PATIENCE_S).ok, log.read_text()
        yield Server(url, database)
    finally:
        process.terminate()
        process.wait()
        postgis.sql(f"DROP DATABASE {database.name} WITH (FORCE)")
