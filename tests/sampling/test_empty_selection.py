import pytest

from tests.roads.world import write_osm
from tests.towns import grid_site, grid_town


@pytest.mark.parametrize(("tagged", "advice"), [(False, "matching: null"), (True, "loosen")])
def test_an_empty_selection_says_what_to_change(tmp_path, tagged, advice):
    with grid_site(tmp_path, 1, 1) as site:
        if not tagged:
            ways, _ = grid_town(1, 1)
            write_osm(tmp_path / "town.osm", {way: (line, {"highway": "service"}) for way, (line, _) in ways.items()})
        site.version("pool", photos={"until": "2010-01-01"})
        site.run("pool", until=4, report=(said := []).append)
    assert any("Nothing was selected" in line and advice in line for line in said)
