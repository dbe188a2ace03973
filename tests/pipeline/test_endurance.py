"""A few of the blows that scripts/endurance.py deals by the hundred."""

import base64
import signal

from scripts.endurance import Trial, finished_units, leaks
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import grid_town


def test_killed_runs_on_a_faulty_server_resume_to_the_same_result(tmp_path):
    ways, photos = grid_town(3, 2)
    with Mapillary(photos) as server:
        trial = Trial(tmp_path, server, write_osm(tmp_path / "town.osm", ways))
        fetched = {*server.asked("tile"), *server.asked("picture")}
        assert finished_units(tmp_path / "workspace-0") == fetched
        server.fault_rate = 0.2
        trial.signals(3, signal.SIGKILL, signal.SIGTERM)
    assert trial.counts["faulty responses"] > 10
    assert leaks(tmp_path) == []

    planted = tmp_path / "planted.log"
    planted.write_bytes(base64.b64encode(f"token: {TOKEN}".encode()))
    assert leaks(tmp_path) == [planted]
