import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

from surfacevis import extras
from surfacevis.cli import main

pytest_plugins = ["tests.postgis"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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

    def invoke(*arguments, exit_code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        assert "Traceback" not in result.output, result.output
        return result

    return invoke


@pytest.fixture
def without_vision(monkeypatch):
    """As if the vision extra were not installed."""
    monkeypatch.setitem(extras._MODULES, "vision", ("not_installed",))
