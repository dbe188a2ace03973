"""What a user of `run` sees of the sources."""

import pandas as pd
import pytest
import yaml

from surfacevis import geo
from tests.imagery.world import NORTH, WEST, save_photo


@pytest.fixture
def run(cli, tmp_path):
    def run(imagery, exit_code=0):
        area = [float(edge) for edge in (*geo.lon_lat(WEST, NORTH + 1), *geo.lon_lat(WEST + 3, NORTH))]
        (tmp_path / "surfacevis.yaml").write_text(yaml.safe_dump({"area": area, "imagery": imagery}))
        (tmp_path / "configs").mkdir(exist_ok=True)
        (tmp_path / "configs/mine.yaml").write_text("matching: null\n")
        return cli("-C", tmp_path, "run", "--version", "mine", "--until", 5, exit_code=exit_code).output

    return run


def test_a_run_goes_on_after_a_refused_token_a_spent_budget_and_a_block(run, server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MAPILLARY_TOKEN", "MLY|1|0badbadbad")
        output = run(server.settings(connections=1), exit_code=2)
    assert "refused the token" in output and "0badbadbad" not in output
    assert "budget" in run(server.settings(tiles_per_day=2), exit_code=75)
    server.block_after = 0
    assert "blocked" in run(server.settings(block_hours=0), exit_code=75)
    server.block_after = None
    run(server.settings())
    assert (len(server.asked("tile", whole=True)), len(server.asked("picture"))) == (3, 48)


def test_a_run_names_photos_without_a_position_and_picks_up_new_ones(run, cli, tmp_path):
    position = [float(degrees) for degrees in geo.lon_lat(WEST + 0.5, NORTH + 0.5)]
    save_photo(tmp_path / "own/a.jpg", *position)
    save_photo(tmp_path / "own/indoors.jpg")
    assert "indoors.jpg" in run({"source": "folder", "path": "own"})
    save_photo(tmp_path / "own/b.jpg", *position, seed=1)
    run({"source": "folder", "path": "own"})
    cli("-C", tmp_path, "export", "downloads", "--version", "mine", "-o", tmp_path / "downloads.csv")
    assert pd.read_csv(tmp_path / "downloads.csv")["image_id"].str[0].tolist() == ["a", "b"]
