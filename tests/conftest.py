import os
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from surfacevis import extras
from surfacevis.cli import main

pytest_plugins = ["tests.postgis", "tests.label_studio", "tests.browser", "tests.declared_settings"]

REAL_SERVICES = ("mapillary.com", "panoramax.xyz", "openai.com", "geofabrik.de")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _apart_from_real_services():
    """No test may use the developer's tokens, or look up a real service."""
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if str(host).endswith(REAL_SERVICES):
            pytest.fail(f"A test asked for {host}")
        return look_up(host, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", guarded)
        for name in ("MAPILLARY_TOKEN", "LABEL_STUDIO_TOKEN", "OPENAI_API_KEY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's data, which the repository does not hold."""
    folder = os.environ.get("SURFACEVIS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the real test data: set SURFACEVIS_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Run a command in this process and check its exit code."""

    def invoke(*arguments, exit_code=0, defaults=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, default_map=defaults)
        assert result.exit_code == exit_code, result.output
        assert "Traceback" not in result.output, result.output
        return result

    return invoke


@pytest.fixture
def without_vision(monkeypatch):
    """As if the vision extra were not installed."""
    monkeypatch.setitem(extras._MODULES, "vision", ("not_installed",))
