import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from surfacevis.datasets import tables
from surfacevis.datasets.job import RunContext
from surfacevis.errors import TryLaterError, UserError
from surfacevis.roads import bulk
from surfacevis.roads.credential import read_credential
from surfacevis.roads.database import check
from surfacevis.roads.schema import schema_name
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.roads import work as roads
from surfacevis.steps.step3_intersect import work as step3_intersect
from tests.postgis import PASSWORD, USER
from tests.roads.world import far_apart_villages, give_photos, make_job, parts_of

KILLED_MIDWAY = """
import os, signal, sys
from surfacevis.config.version import Version
from surfacevis.runner.workspace import Workspace
from surfacevis.datasets import job
from surfacevis.steps.step3_intersect import work as step3_intersect
write, calls = step3_intersect.write_part, iter(range(99))
step3_intersect.write_part = lambda *given: write(*given) if next(calls) < 2 else os.kill(os.getpid(), signal.SIGKILL)
step3_intersect.run(job.Job(Workspace(sys.argv[1]), Version(name="trial"), force=True))
"""


@pytest.fixture
def job(tmp_path, database):
    """Step 3 has run embedded, and the workspace has then been given a database."""
    extract, photos = far_apart_villages(tmp_path)
    job = make_job(tmp_path / "My Town", extract)
    give_photos(job, photos)
    step3_intersect.run(job)
    database.write_credential(job.workspace.root)
    return job


def assert_run_gives(expected, job, database):
    """The same files, and the same rows for QGIS, each once."""
    step3_intersect.run(job)
    assert parts_of(job) == expected
    schema, version = schema_name(job.workspace), job.version.name
    columns = ["image_id", "way_id", "surface", "distance_m"]
    stored = database.sql(f"SELECT {', '.join(columns)} FROM {schema}.matches WHERE version = %s", version)
    assert sorted(stored) == sorted(tables.read(job, "matches")[columns].itertuples(index=False))
    assert database.sql(f"SELECT count(*) FROM {schema}.photos WHERE version = %s", version) == [(300,)]


def test_tracks_are_matched_alike_and_stored(tmp_path, database):
    job = make_job(tmp_path / "town", far_apart_villages(tmp_path)[0], rule="track")
    give_photos(job, far_apart_villages(tmp_path)[1])
    assert step3_intersect.run(job).kept > 250
    database.write_credential(job.workspace.root)
    assert_run_gives(parts_of(job), job, database)


def test_qgis_finds_roads_photos_and_matches(job, database):
    assert_run_gives(parts_of(job), job, database)
    query = "SELECT f_table_name::text, type, srid FROM geometry_columns WHERE f_table_schema = %s"
    layers = set(database.sql(query, schema_name(job.workspace)))
    assert layers >= {("roads", "LINESTRING", 4326), ("photos", "POINT", 4326), ("matches", "POINT", 4326)}
    assert "PostGIS 3" in check(read_credential(job.workspace.root))


@pytest.mark.parametrize("drop", ["SCHEMA {}", "TABLE {}.photo_ways", "TABLE {}.roads", "VIEW {}.photos"])
def test_what_was_dropped_is_made_again(job, database, drop):
    expected = parts_of(job)
    step3_intersect.run(job)
    database.sql(f"DROP {drop.format(schema_name(job.workspace))} CASCADE")
    assert_run_gives(expected, job, database)


def test_kill_between_the_database_and_the_file_loses_and_doubles_nothing(job, database):
    expected = parts_of(job)
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, job.workspace.root]).returncode == -9
    assert len(tables.table_files(job, "matches")) <= 2
    assert_run_gives(expected, job, database)


def test_outage_midway_means_try_later_and_the_next_run_resumes(job, database, monkeypatch):
    expected, copy_rows, calls = parts_of(job), bulk.copy_rows, iter(range(99))

    def crash_in_third_unit(*given):
        if next(calls) == 5:
            database.server.stop()
        copy_rows(*given)

    monkeypatch.setattr(bulk, "copy_rows", crash_in_third_unit)
    monkeypatch.setattr(step3_intersect, "WORKERS", 1)
    try:
        for _ in ("midway", "at the start"):
            with pytest.raises(TryLaterError, match="is not available"):
                step3_intersect.run(job)
            assert len(parts_of(job)) == 2
    finally:
        database.server.start()
    assert_run_gives(expected, job, database)
    assert next(calls) == 6 + 2 * 4


def test_two_versions_on_different_roads_run_at_once(job, database, tmp_path):
    expected = parts_of(job)
    extract, photos = far_apart_villages(tmp_path, 3)
    other = make_job(job.workspace.root, extract, "other")
    give_photos(other, photos)
    with ThreadPoolExecutor() as threads:
        assert all(outcome.kept for outcome in threads.map(step3_intersect.run, [job, other]))
    assert_run_gives(expected, job, database)

    count = f"SELECT count(*) FROM {schema_name(job.workspace)}.roads"
    assert database.sql(count) == [(9,)]
    step3_intersect.run(make_job(job.workspace.root, extract))
    assert database.sql(count) == [(3,)]


def test_copy_of_a_workspace_has_its_own_schema(job, tmp_path):
    name = schema_name(job.workspace)
    assert schema_name(Workspace(shutil.copytree(job.workspace.root, tmp_path / "copy" / "My Town"))) != name


@pytest.mark.parametrize(
    ("change", "statement", "words"),
    [
        ({"password": "not-the-password"}, None, "refuses the login"),
        ({"database": "nowhere"}, None, "does not exist"),
        ({}, "REVOKE CREATE ON DATABASE {} FROM " + USER, "GRANT CREATE ON DATABASE"),
        ({}, "REVOKE CONNECT ON DATABASE {} FROM PUBLIC", "permission denied"),
        ({}, "ALTER DATABASE {} SET default_transaction_read_only = on", "read-only"),
        ({}, "DROP EXTENSION postgis", "CREATE EXTENSION postgis"),
    ],
)
def test_what_only_the_user_can_mend_is_explained_and_work_is_kept(job, database, change, statement, words):
    expected = parts_of(job)
    database.write_credential(job.workspace.root, **change)
    database.admin(statement.format(database.name) if statement else "SELECT 1")
    for attempt in (lambda: step3_intersect.run(job), lambda: check(read_credential(job.workspace.root))):
        with pytest.raises(UserError, match=words) as raised:
            attempt()
        assert PASSWORD not in str(raised.value)
        assert "not-the-password" not in str(raised.value)
    assert parts_of(job) == expected


def test_osmosis_database_is_read_again_only_when_due(database, osmosis, tmp_path):
    database.write_credential(tmp_path)
    with pytest.raises(UserError, match="no osmosis pgsnapshot tables"):
        make_job(tmp_path, None)
    database.load_with_osmosis(far_apart_villages(tmp_path)[0])
    job = make_job(tmp_path, None)
    database.admin("DELETE FROM ways WHERE id = 1")
    assert roads.run(job).kept == 6
    assert roads.run(replace(job, context=RunContext(frozenset([job.version.name])))).kept == 5
    assert job.roads.exists()

    database.admin(f"REVOKE SELECT ON nodes FROM {USER}")
    with pytest.raises(UserError, match="permission denied for table nodes"):
        roads.run(replace(job, context=RunContext(frozenset([job.version.name]))))
