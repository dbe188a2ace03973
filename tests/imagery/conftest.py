import pytest

from tests.imagery.world import make_workspace, some_photos
from tests.stand_ins.mapillary import TOKEN, Mapillary


@pytest.fixture(autouse=True)
def token(monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)


@pytest.fixture
def server():
    with Mapillary(some_photos()) as server:
        yield server


@pytest.fixture
def ids(server):
    return server.photos["image_id"].tolist()


@pytest.fixture
def site(server, tmp_path):
    """Opens the workspace anew, as the next run would, with these imagery settings."""
    return lambda **settings: make_workspace(tmp_path, server.settings(**settings))


@pytest.fixture
def own(tmp_path):
    """An empty folder for the user's own photos."""
    (tmp_path / "own").mkdir()
    return tmp_path / "own"


@pytest.fixture
def own_site(own, tmp_path):
    """Like `site`, with that folder as the source."""
    return lambda **settings: make_workspace(tmp_path, {"source": "folder", "path": "own", **settings})
