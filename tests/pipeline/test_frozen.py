"""What went to people stays as it is, whatever changes around it."""

import shutil
from datetime import timedelta

import pytest

import surfacevis
from surfacevis.datasets.job import Job, RunContext
from surfacevis.steps.roads import Roads
from tests.roads.world import write_osm
from tests.towns import CORNER, grid_site, grid_town, numbered


def handed_out(site, version="mine"):
    return set(site.ledger(version).rows("handout")["image_id"])


def test_a_new_seed_changes_no_batch_and_a_higher_quota_only_adds_one(site):
    site.run("mine")
    tasks, first = site.tasks("mine", "all"), handed_out(site)
    site.version("mine", seed=9, selection={"per_class": 3})
    site.run("mine")
    assert site.tasks("mine", "all") == tasks

    site.version("mine", seed=9, selection={"per_class": 5, "max_per_sequence": 2})
    site.run("mine")
    assert tasks.items() < site.tasks("mine", "all").items()
    selection = site.table("selection", "mine")
    assert len(selection) == len(handed_out(site)) == 5 * 18
    with_new_photos = selection["sequence_id"][~selection["image_id"].isin(first)]
    assert selection["sequence_id"].value_counts()[with_new_photos].max() == 2


def test_its_own_labels_never_make_a_selection_stale(site):
    site.run("mine")
    site.answer("mine")
    result = site.run("mine")
    assert ({stage.split()[1] for stage in result.ran}, result.waiting) == ({"7"}, [])


def test_people_lose_nothing_when_all_derived_data_is_deleted(site):
    site.run("mine")
    site.answer("mine")
    site.run("mine")
    labels, tasks = site.table("labels", "mine"), site.tasks("mine", "all")
    shutil.rmtree(site.root / "data")
    site.version("mine", seed=2, selection={"per_class": 3})
    assert site.run("mine").waiting == []
    assert site.tasks("mine", "all") == tasks
    assert site.table("labels", "mine").equals(labels)


def test_chunks_go_out_in_order_and_an_empty_one_is_complete(site):
    chunks = {"a": {"per_class": 1}, "empty": {"classes": {"sett": 1}}, "b": {"per_class": "all"}}
    site.version("mine", selection={"per_class": 3, "classes": ["asphalt"]}, chunks=chunks)
    assert site.run("mine").waiting == ["4 answers to mine/a, in annotations/mine/"]
    assert len(site.server.asked("picture")) == 4
    site.answer("mine")
    assert site.run("mine").waiting == ["8 answers to mine/b, in annotations/mine/"]


def test_steps_5_and_6_serve_several_chunks_and_a_named_one_out_of_turn(site):
    site.version("mine", selection={"per_class": 3}, chunks={name: {"per_class": 1} for name in "abc"})
    site.run("mine", until=4)
    surfacevis.run_step(site.root, 5, "mine")
    assert len(site.table("downloads", "mine")) == 54
    surfacevis.run_step(site.root, 6, "mine")
    surfacevis.run_step(site.root, 6, "mine", "c")
    assert site.ledger("mine").rows("handout")["chunk"].value_counts().to_dict() == {"a": 18, "c": 18}


@pytest.mark.parametrize("alone", [False, True])
def test_deleted_photos_are_replaced_from_spares_within_the_caps(site, alone):
    site.version("mine", selection={"per_class": 4, "max_per_sequence": 1})
    site.run("mine", until=4)
    site.server.deleted = set(site.table("selection", "mine")["image_id"][::8])
    for step in (5, 6) if alone else ():
        surfacevis.run_step(site.root, step, "mine")
    site.run("mine")
    selection, downloads = site.table("selection", "mine"), site.table("downloads", "mine")
    assert len(selection) == selection["sequence_id"].nunique() == 72
    assert handed_out(site) == set(selection["image_id"])
    assert set(downloads["image_id"][downloads["reason"].notna()]) == site.server.deleted


def test_new_imagery_waits_for_a_refresh_and_then_only_adds_a_batch(site):
    site.version("mine", selection={"per_class": 20})
    site.run("mine")
    tasks = site.tasks("mine", "all")
    site.server.add(numbered(grid_town(1, 1, per_road=1)[1], first=2 * 10**15))
    site.set(refresh={"imagery_days": 30})
    assert site.run("mine").ran == []

    site.version("other", tiles={"area": None}, selection={"per_class": 1}, annotate="none")
    site.run("other", until=2, refresh=True)
    surfacevis.run_step(site.root, 1, "mine", force=True)
    assert len(site.table("images", "other")) == site.table("tiles", "mine")["images"].sum() + 18

    site.set(refresh={"imagery_days": 0})
    site.run("mine")
    assert tasks.items() < site.tasks("mine", "all").items()
    assert len(handed_out(site)) == 17 * 18


def test_a_new_extract_waits_for_a_refresh_and_changes_no_batch(site):
    site.run("mine")
    tasks, selection = site.tasks("mine", "all"), site.table("selection", "mine")
    ways = {way_id: (line, tags | {"surface": "wood"}) for way_id, (line, tags) in grid_town(2, 2)[0].items()}
    write_osm(site.root / "town.osm", ways)
    assert site.run("mine").ran == []

    site.set(refresh={"roads_days": 0})
    site.run("mine")
    assert set(site.table("matches", "mine")["surface"]) == {"wood"}
    assert site.tasks("mine", "all") == tasks
    assert site.table("selection", "mine").equals(selection)
    assert site.run("mine").ran == []


def test_a_refresh_within_the_second_of_the_import_is_not_lost(site):
    site.run("mine", until=0)
    workspace = site.workspace
    roads = Roads(Job(workspace, workspace.versions["mine"], context=RunContext(frozenset(["mine"]))))
    record = roads.record
    just_before = roads.job.roads_after - timedelta(microseconds=1)
    record.facts |= {"imported_at": just_before.isoformat(), "source_digest": "of an older extract"}
    assert roads.expiry(record) == "the extract has changed"


def test_held_out_tiles_stay_put_once_photos_are_out(tmp_path):
    with grid_site(tmp_path, 5, 1, per_road=1) as site:
        site.run("city")
        before = site.table("tiles", "city")
        assert before["held_out"].sum() == 1
        site.version("city", extends="city", tiles={"hold_out": 0.6})
        site.run("city")
        assert site.table("tiles", "city").equals(before)
    splits = site.table("selection", "city").groupby("split")["tile"].agg(set)
    assert splits["test"] == set(before["tile"][before["held_out"]]) == {f"{CORNER[0]}_{CORNER[1]}_14"}
    assert not splits["train"] & splits["test"]


def test_the_filter_waits_for_missing_predictions_and_discards_can_be_put_back(site, cli):
    site.version(
        "mine", selection={"per_class": 1}, chunks={"c1": {"per_class": 1, "filter": {"learn_from": ["V0.4"]}}}
    )
    assert "surfacevis import" in cli("-C", site.root, "run", "--version", "mine", exit_code=2).stderr
    ids = list(site.table("selection", "mine")["image_id"])
    for name, part in (("some", ids[:10]), ("rest", ids[10:])):
        assert handed_out(site) == set()
        rows = "".join(f"{photo},asphalt,0.9\n" for photo in part)
        (site.root / f"{name}.csv").write_text(f"image_id,model_prediction,class_probability\n{rows}")
        cli("-C", site.root, "import", site.root / f"{name}.csv", "--version", "mine")
        waiting = site.run("mine").waiting
        assert waiting[0].startswith("predictions for 8 photos" if name == "some" else "4 answers")
    assert set(site.ledger("mine").rows("handout")["surface"]) == {"asphalt"}

    discards = list(site.ledger("mine").rows("discard")["image_id"])
    (site.root / "back.txt").write_text("\n".join(discards[:2]))
    cli("-C", site.root, "labels", "restore", site.root / "back.txt", "--version", "mine", "--chunk", "c1")
    site.run("mine")
    assert (len(discards), handed_out(site) & set(discards)) == (14, set(discards[:2]))
