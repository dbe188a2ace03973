import pytest

from tests.towns import grid_site


@pytest.fixture
def site(tmp_path, without_vision):
    """Four tiles with four photos of each class each, and the version `mine`, which takes three of a class."""
    with grid_site(tmp_path) as site:
        site.version("mine", selection={"per_class": 3})
        yield site
