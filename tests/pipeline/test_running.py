"""What runs, and what does not run again."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import surfacevis
from tests.towns import CLASSES, grid_site


def steps_in(result):
    return sorted({int(stage.split()[1]) for stage in result.ran if stage.startswith("step")})


def test_a_large_enough_town_fills_c0_with_ten_photos_of_each_class(tmp_path):
    with grid_site(tmp_path, 7, 7) as site:
        result = site.run("V0.5")
    selection = site.table("selection", "V0.5")
    c0 = selection[selection["chunk"] == "c0"]
    assert c0.groupby(["surface", "smoothness"]).size().to_dict() == dict.fromkeys(CLASSES.pairs, 10)
    assert selection["tile"].value_counts().tolist() == [5] * 49
    assert [sorted(ids) for ids in site.tasks("V0.5", "c0").values()] == [sorted(c0["image_id"])] * 3
    assert result.waiting == ["540 answers to V0.5/c0, in annotations/V0.5/"]
    assert sorted(site.server.asked("tile")) == sorted(selection["tile"].unique())  # once, though 18 classes drew each
    assert sorted(site.server.asked("picture")) == sorted(c0["image_id"])
    assert surfacevis.status(tmp_path, "V0.5").classes[0]["short_because_of"] == "the cap of 5 per tile"


def test_steps_run_one_by_one_and_name_what_must_come_first(site, cli):
    for step, first in [(3, 0), (7, 0)]:
        refused = cli("-C", site.root, "run-step", step, "--version", "mine", exit_code=2)
        assert f"surfacevis run-step {first} --version mine" in refused.stderr
    assert site.server.log == []
    for step in range(7):
        said = cli("-C", site.root, "run-step", step, "--version", "mine").stdout
        assert f", step {step} " in said and "mine: up to date" not in said
    site.answer("mine")
    cli("-C", site.root, "run-step", 7, "--version", "mine")
    assert set(site.states("mine").values()) == {"done"}
    folders = site.root / "data/versions/mine/annotated"
    assert {pair: len(list(folders.joinpath(*pair).glob("*.jpg"))) for pair in CLASSES.pairs} == dict.fromkeys(
        CLASSES.pairs, 3
    )


def test_a_selection_setting_reruns_step_4_onwards_and_nothing_before(site):
    site.run("mine", until=5)
    site.version("mine", selection={"per_class": 4})
    states = site.states("mine")
    assert [states[step] for step in (0, 1, 2, 3, 4, (5, "all"))] == ["done"] * 4 + ["stale"] * 2
    with pytest.raises(surfacevis.UserError, match=r"(?s)step 4 .* run again \(changed: selection\).*run-step 4"):
        surfacevis.run_step(site.root, 5, "mine")
    assert steps_in(site.run("mine", until=5)) == [4, 5]
    assert len(site.server.asked("picture")) == 4 * 18  # the first three of each class were kept


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ({"matching": {"trim": 0.3}}, [3, 4]),
        ({"matching": {"trim": 0.1}, "description": "says the default"}, []),
        ({"seed": 2}, [4]),
        ({"tiles": {"strategy": "random", "count": 2}}, [1, 2, 3, 4]),
    ],
)
def test_each_setting_reruns_only_the_steps_that_read_it(site, change, steps):
    site.run("mine", until=4)
    requests = len(site.server.log)
    site.version("mine", selection={"per_class": 3}, **change)
    site.set(imagery=site.server.settings(tiles_per_day=5000))
    assert steps_in(site.run("mine", until=4)) == steps
    assert len(site.server.log) == requests


def test_a_run_with_nothing_to_do_is_silent_asks_nothing_and_loads_no_tables(site):
    site.run("mine")
    requests = len(site.server.log)
    script = (
        "import sys; from surfacevis.cli import main\n"
        "try: main()\n"
        "finally: assert not {'pandas', 'numpy', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "-C", site.root, "run", "--version", "mine", "--quiet"], capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert len(site.server.log) == requests


def test_force_runs_a_step_again_without_fetching(site):
    site.run("mine")
    requests, tasks = len(site.server.log), site.tasks("mine", "all")
    for step in range(8):
        assert steps_in(surfacevis.run_step(site.root, step, "mine", force=True)) == [step]
    assert (len(site.server.log), site.tasks("mine", "all")) == (requests, tasks)


@pytest.mark.parametrize("damage", ["selection.parquet", "tiles.parquet", "records/step3_intersect.json"])
def test_a_half_written_file_does_not_count_as_done(site, damage):
    site.run("mine", until=4)
    selection = site.table("selection", "mine")
    path = site.root / "data/versions/mine" / damage
    path.write_bytes(path.read_bytes()[:50])
    assert site.states("mine")[4] == "stale"
    assert site.run("mine", until=4).ran
    assert site.table("selection", "mine").equals(selection)


def test_a_lost_photo_is_fetched_again_and_no_other(site):
    site.run("mine")
    lost = site.table("downloads", "mine").iloc[0]
    (site.root / lost["path"]).unlink()
    site.server.log.clear()
    site.run("mine")
    assert site.server.asked("picture") == [lost["image_id"]]


def test_a_moved_and_touched_workspace_is_still_up_to_date(site, tmp_path_factory):
    site.run("mine")
    copy = shutil.copytree(site.root, tmp_path_factory.mktemp("moved") / "here", copy_function=shutil.copy)
    os.utime(copy / "town.osm")
    assert surfacevis.run(copy, "mine").ran == []


def test_a_second_run_of_the_version_exits_75(site, cli):
    with site.workspace.lock("mine"):
        assert "holds the lock" in cli("-C", site.root, "run", "--version", "mine", exit_code=75).stderr
        cli("-C", site.root, "run", "--version", "city", "--until", 4)


def test_two_versions_at_once_share_tiles_but_no_photo(site):
    site.version("twin", extends="mine")
    runs = [
        subprocess.Popen([sys.executable, "-m", "surfacevis", "-C", site.root, "run", "--version", name, "-q"])
        for name in ("mine", "twin")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    mine, twin = (set(site.ledger(name).rows("handout")["image_id"]) for name in ("mine", "twin"))
    assert (len(mine), len(twin), mine & twin) == (54, 54, set())
    assert len(site.server.asked("tile")) == 4


def test_each_run_leaves_a_log_and_a_summary(site, cli):
    logs = site.root / "data/logs/mine"
    site.set(imagery=site.server.settings(tiles_per_day=2))
    cli("-C", site.root, "run", "--version", "mine", exit_code=75)
    summary = json.loads((logs / "last_run.json").read_text())
    assert (summary["state"], summary["exit_code"]) == ("try_later", 75)
    assert summary["error"] in next(logs.glob("*.log")).read_text()

    site.set(imagery=site.server.settings())
    cli("-C", site.root, "run", "--version", "mine")
    assert len(site.server.asked("tile")) == 4
    summary = json.loads((logs / "last_run.json").read_text())
    waiting = json.loads(cli("-C", site.root, "status", "--version", "mine", "--json").stdout)["steps"][-1]
    assert (summary["state"], summary["waiting"], summary["waiting_since"]) == (
        "waiting",
        [waiting["reason"]],
        waiting["since"],
    )


def test_a_dry_run_gives_the_ceiling_before_anything_is_fetched(site, cli):
    said = cli("-C", site.root, "run", "--version", "V0.5", "--dry-run").stdout
    assert "At most 20 photos: 4 tiles at 5 per tile; the quotas ask for 36,000." in said
    assert site.server.log == []
    assert set(site.states("V0.5").values()) == {"missing"}


def test_a_workspace_of_a_later_format_is_refused(site, cli):
    site.run("mine", until=0)
    (site.root / "data/format.json").write_text('{"format": 99}')
    assert "Upgrade surfacevis" in cli("-C", site.root, "status", exit_code=2).stderr
