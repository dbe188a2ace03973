"""Step 3 in units: resuming, growing, and the same table from any workers."""

from dataclasses import replace

import pytest

from surfacevis.datasets import tables
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.step3_intersect import work as step3_intersect
from tests.dask_cluster import two_workers, with_a_worker_killed
from tests.roads.world import at, far_apart_villages, give_photos, make_job, match, parts_of


@pytest.fixture
def done(monkeypatch):
    """The parts that are worked on from now on."""
    parts, intersect = [], step3_intersect.intersect
    monkeypatch.setattr(step3_intersect, "intersect", lambda *given: parts.append(given[2]) or intersect(*given))
    return parts


def test_only_changed_lost_or_forced_units_are_redone(root, done):
    extract, photos = far_apart_villages(root)
    job = make_job(root, extract)
    match(job, photos)
    first, outcome = parts_of(job), step3_intersect.run(job)
    assert len(done) == len(first) == 6
    assert outcome.kept + sum(outcome.dropped.values()) == len(photos)

    lost, damaged, *_ = (job.folder / "matches").iterdir()
    lost.rename(lost.with_name(".partial-killed.parquet"))
    damaged.write_bytes(b"PAR1")
    assert (step3_intersect.run(job), parts_of(job), len(done)) == (outcome, first, 8)
    assert (step3_intersect.run(replace(job, force=True)), parts_of(job), len(done)) == (outcome, first, 14)

    assert len(match(job, [*photos, at(30_000, 100)])) == outcome.kept + 1
    assert (len(done), len(parts_of(job)), len(parts_of(job).keys() & first.keys())) == (15, 6, 5)
    assert step3_intersect.run(make_job(root, extract, max_distance_m=1)).kept < outcome.kept


def test_crowded_unit_is_split_without_changing_the_matches(tmp_path, monkeypatch):
    job = make_job(tmp_path, far_apart_villages(tmp_path)[0])
    photos = [at(30_000 + east, north) for east in (0, 1600, 3200) for north in (50, 100)]
    whole, parts = match(job, photos), len(parts_of(job))
    monkeypatch.setattr(step3_intersect, "UNIT_PHOTOS", 1)
    assert match(job, photos).equals(whole)
    assert len(parts_of(job)) == 3 > parts


@pytest.mark.parametrize("photos", [[], [(0, 0)]])
def test_no_match_still_gives_a_table_with_its_columns(root, photos):
    job = make_job(root, far_apart_villages(root)[0])
    matches = match(job, photos)
    assert matches.empty
    assert {"image_id", "tile", "way_id", "surface", "cycleway_right_surface", "distance_m"} <= set(matches)
    assert any("extract covers the area" in note for note in step3_intersect.run(job).notes) == bool(photos)


def test_dask_cluster_gives_the_same_parts_even_if_a_worker_is_killed(tmp_path):
    extract, photos = far_apart_villages(tmp_path, 12)
    job = make_job(tmp_path, extract)
    give_photos(job, photos)
    outcome, expected = step3_intersect.run(job), parts_of(job)

    with two_workers() as client:
        with (tmp_path / "surfacevis.yaml").open("a") as settings:
            settings.write(f"dask_scheduler: {client.scheduler.address}\n")
        remote = replace(job, workspace=Workspace(tmp_path), force=True)
        assert (step3_intersect.run(remote), parts_of(job)) == (outcome, expected)
        assert with_a_worker_killed(client, lambda: step3_intersect.run(remote)) == outcome
        assert parts_of(job) == expected
    assert len(tables.read(job, "matches")) == outcome.kept > 0
