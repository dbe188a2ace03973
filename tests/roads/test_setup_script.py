"""scripts/postgis/setup.sh, against a real server and the real osmosis."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from surfacevis.roads.credential import read_credential
from tests.postgis import ADMIN, ADMIN_PASSWORD, HOST, IMAGE, PLATFORM
from tests.roads.world import GOOD_ASPHALT, at, make_job, match, write_osm

SCRIPT = Path(__file__).parents[2] / "scripts/postgis/setup.sh"
WAYS = {7: ([at(0, 0), at(0, 100)], GOOD_ASPHALT)}


@pytest.fixture
def set_up(postgis, osmosis, tmp_path):
    name = f"made_{uuid.uuid4().hex[:8]}"
    server = {"PGHOST": HOST, "PGPORT": str(postgis.port), "PGUSER": ADMIN, "PGPASSWORD": ADMIN_PASSWORD}
    env = os.environ | server | {"DATABASE": name, "ROLE": name}
    return lambda *extract: subprocess.run([SCRIPT, *extract], cwd=tmp_path, env=env, capture_output=True, text=True)


def test_an_ordinary_user_matches_on_what_osmosis_loaded(set_up, postgis, tmp_path):
    done = set_up(write_osm(tmp_path / "my town.osm", WAYS))
    assert done.returncode == 0, done.stderr
    credential = read_credential(tmp_path)
    assert credential.password not in done.stdout + done.stderr
    assert (tmp_path / "database_credential.py").stat().st_mode & 0o077 == 0
    rights = "SELECT rolsuper, has_table_privilege(rolname, 'ways', 'DELETE') FROM pg_roles WHERE rolname = %s"
    assert postgis.sql(rights, credential.user, database=credential.database) == [(False, False)]
    assert match(make_job(tmp_path, None), [at(1, 50)])["way_id"].tolist() == [7]


def test_compose_file_names_the_image_and_platform_that_the_tests_use():
    service = yaml.safe_load(SCRIPT.with_name("compose.yaml").read_text())["services"]["postgis"]
    assert (service["image"], service["platform"]) == (IMAGE, PLATFORM)


def test_a_failed_load_leaves_nothing_and_nothing_is_replaced(set_up, tmp_path):
    (tmp_path / "cut.osm").write_text("<osm")
    assert set_up(tmp_path / "cut.osm").returncode == 1
    assert set_up().returncode == 0
    assert match(make_job(tmp_path, write_osm(tmp_path / "town.osm", WAYS)), [at(1, 50)])["way_id"].tolist() == [7]

    assert "database_credential.py exists" in set_up().stderr
    (tmp_path / "database_credential.py").unlink()
    refused = set_up()
    assert refused.returncode == 2 and "Set DATABASE and ROLE" in refused.stderr
