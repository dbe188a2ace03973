import pytest


@pytest.fixture(params=["embedded", "postgis"])
def root(request, tmp_path):
    """A workspace's folder, once for each engine."""
    if request.param == "postgis":
        request.getfixturevalue("database").write_credential(tmp_path / "workspace")
    return tmp_path / "workspace"
