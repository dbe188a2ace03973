"""Withdrawn photos, credits that outlast data/, and own photos that change after labelling."""

import json
import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

import surfacevis
from surfacevis.imagery.photos import PhotoStore
from surfacevis.outputs import sha256, write_output
from tests.imagery.test_folder_ids import black_out, is_blacked_out
from tests.imagery.world import save_photo
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import Site, grid_town, numbered

TABLES = ["tiles", "images", "matches", "selection", "downloads", "labels"]


def label_all(site):
    while site.run("mine").waiting:
        site.answer("mine")


@pytest.fixture
def town(tmp_path, without_vision):
    """One photo of each class is labelled. user_8 took every other road."""
    ways, photos = grid_town(1, 1, 3)
    photos["creator_id"] = (7 + photos.index // 3 % 2).astype(str)
    with Mapillary(photos) as server:
        site = Site(tmp_path, server, write_osm(tmp_path / "town.osm", ways).name)
        site.version("mine", selection={"per_class": 1}, annotators=1)
        label_all(site)
        yield site


def traces(site, image_id):
    """The files of data/ that are named after the photo, or list it."""
    files = [path for path in (site.root / "data").rglob("[!.]*") if path.is_file() and "records" not in path.parts]

    def content(path):
        return pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text(errors="replace")

    return [path for path in files if image_id in path.name or image_id in content(path)]


def rebuilt_tables_are_equal(site):
    before = {name: site.table(name, "mine") for name in TABLES}
    shutil.rmtree(site.root / "data")
    site.run("mine")
    for name in TABLES:
        pd.testing.assert_frame_equal(site.table(name, "mine"), before[name], obj=name)


def test_a_withdrawn_photo_leaves_everything_also_after_a_rebuild(town, cli):
    photo = town.table("labels", "mine").iloc[0]
    image_id, other = photo["image_id"], "f" * 64
    surfacevis.release(town.root, "mine")
    surfacevis.report(town.root, "mine")
    (town.root / "data/embeddings").mkdir()
    with closing(sqlite3.connect(town.root / "data/embeddings/a.sqlite")) as cache, cache:
        cache.execute("CREATE TABLE features (photo TEXT PRIMARY KEY, vector BLOB)")
        keys = [sha256(town.root / photo["path"]), f"{other}+{sha256(town.root / photo['path'])}", other]
        cache.executemany("INSERT INTO features VALUES (?, x'00')", [[key] for key in keys])
    header = json.dumps({"__metadata__": {"surfacevis": json.dumps({"settings": {"photos": [image_id]}})}}).encode()
    (town.root / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    evaluation = town.root / "data/versions/mine/evaluation"
    write_output(evaluation / "type-mistakes.png", b"ours")
    (evaluation / "quality-mistakes.png").write_bytes(b"copied from another machine")
    ledger = {path: path.read_bytes() for path in (town.root / "annotations").rglob("*") if path.is_file()}
    assert len(traces(town, image_id)) >= 8

    output = cli("-C", town.root, "withdraw", f"annotated/asphalt/good/{image_id}.jpg").output
    assert "releases/mine still contains 1 photo" in output and "model.safetensors was trained on 1 photo" in output
    assert traces(town, image_id) == [] and not (town.root / "data/versions/mine/report.html").exists()
    (kept,) = evaluation.rglob("*.png")
    assert kept.name == "quality-mistakes.png" and output.count(str(kept)) == 2  # when moved, and as left to do
    with closing(sqlite3.connect(town.root / "data/embeddings/a.sqlite")) as cache:
        assert cache.execute("SELECT photo FROM features").fetchall() == [(other,)]
    assert all(path.read_bytes() == content for path, content in ledger.items())
    assert surfacevis.withdraw(town.root, [image_id]).already == [image_id]

    town.server.log.clear()
    label_all(town)
    assert len(town.table("labels", "mine")) == 18 and town.server.asked("tile") == []
    rebuilt_tables_are_equal(town)
    assert traces(town, image_id) == [] and image_id not in town.server.asked("picture")
    surfacevis.release(town.root, "mine", town.root / "second")
    assert list(surfacevis.withdraw(town.root, [image_id]).releases) == [town.root / "releases/mine"]


@pytest.mark.parametrize("typed", ["User_8", "8"])
def test_a_withdrawn_creators_later_photos_stay_out(town, typed):
    labels = town.table("labels", "mine")
    assert surfacevis.withdraw(town.root, creator=typed).ids == sorted(labels["image_id"][labels["creator_id"] == "8"])
    town.server.add(numbered(town.server.photos[["sequence_id", "lon", "lat", "creator_id"]], first=2 * 10**15))
    town.run("mine", refresh=True)
    images = town.table("images", "mine")
    assert set(images["creator_id"]) == set(town.table("labels", "mine")["creator_id"]) == {"7"} and len(images) == 54


def test_a_withdrawn_creators_imported_photos_stay_out(town):
    surfacevis.withdraw(town.root, creator="user_8")
    header = "mapillary_image_id,user_id,user_name,captured_at,longitude,latitude,train,surface_type,surface_quality"
    rows = [f"{900 + user},{user},,1656837000000,13.4,52.5,True,sett,bad" for user in (7, 8)]
    (town.root / "more.csv").write_text("\n".join([header, *rows]))
    surfacevis.import_files(town.root, [town.root / "more.csv"], "more")
    assert town.table("labels", "more")["image_id"].tolist() == ["907"]


def test_a_colleagues_withdrawal_is_carried_out_by_the_next_run(town, tmp_path_factory):
    image_id, colleague = town.table("labels", "mine")["image_id"][0], tmp_path_factory.mktemp("colleague")
    shutil.copytree(town.root / "annotations", colleague / "annotations")
    shutil.copytree(town.root / "configs", colleague / "configs")
    surfacevis.withdraw(colleague, [image_id])
    shutil.copytree(colleague / "annotations", town.root / "annotations", dirs_exist_ok=True)
    town.run("mine")
    assert traces(town, image_id) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Name the photos"), (["1000000000000000", "42"], "no photo '42'"), (["--creator", "usr_8"], "user_8")],
)
def test_a_slip_withdraws_nothing(town, cli, arguments, message):
    assert message in cli("-C", town.root, "withdraw", *arguments, exit_code=2).output
    assert not list((town.root / "annotations").rglob("*.withdrawal.*"))


@pytest.mark.parametrize("is_backfilled", [False, True])
def test_annotations_alone_give_full_credits(town, is_backfilled):
    if is_backfilled:
        shutil.rmtree(town.root / "annotations/_photos")
        assert town.run("mine").ran == []
    shutil.rmtree(town.root / "data")
    (town.root / "mapillary_token.txt").unlink()
    town.server.log.clear()
    surfacevis.release(town.root, "mine", sizes=())
    credits = pd.read_csv(town.root / "releases/mine/attribution.csv")
    assert len(credits) == 18 and credits.notna().all(axis=None) and set(credits["creator"]) == {"user_7", "user_8"}
    assert town.server.log == []


def test_no_table_is_released_with_blank_credits(town):
    deleted = town.table("labels", "mine")["image_id"][0]
    shutil.rmtree(town.root / "annotations/_photos")  # which release 0.1.0 did not write
    shutil.rmtree(town.root / "data")
    with pytest.raises(surfacevis.UserError, match="creator and licence of 18 photos"):
        surfacevis.release(town.root, "mine", sizes=())
    town.server.deleted.add(deleted)
    town.run("mine")
    assert surfacevis.release(town.root, "mine", sizes=()).left_out == {"gone: deleted from Mapillary": 1}
    assert pd.read_csv(town.root / "releases/mine/attribution.csv").notna().all(axis=None)


def test_a_photo_found_deleted_stays_out_of_a_table_until_it_is_back(town):
    town.server.deleted.add(town.table("labels", "mine")["image_id"][0])
    surfacevis.release(town.root, "mine")
    shutil.rmtree(town.root / "data")
    assert surfacevis.release(town.root, "mine", sizes=()).left_out == {"gone: deleted from Mapillary": 1}
    town.server.deleted.clear()
    surfacevis.release(town.root, "mine")
    assert surfacevis.release(town.root, "mine", sizes=()).left_out == {}


def test_photos_are_rechecked_in_batches(town):
    ids = town.server.photos["image_id"].tolist()
    town.server.deleted.add(ids[5])
    town.server.log.clear()
    assert PhotoStore(town.workspace).recheck(ids) == {ids[5]: "deleted from Mapillary"}
    assert len(town.server.log) <= 4
    town.server.deleted.update(ids)
    with pytest.raises(surfacevis.TryLaterError):
        PhotoStore(town.workspace).recheck(ids)


def test_own_photos_that_are_renamed_blurred_deleted_and_withdrawn(town):
    shutil.rmtree(town.root / "annotations")
    shutil.rmtree(town.root / "data")
    for number, photo in enumerate(town.server.photos[::3].itertuples()):
        save_photo(town.root / f"own/p{number}.jpg", photo.lon, photo.lat, seed=number, size=(320, 240))
    town.set(imagery={"source": "folder", "path": ".", "anonymised": True})
    label_all(town)
    surfacevis.release(town.root, "mine")
    before = town.table("labels", "mine").set_index("image_id")
    blurred, deleted, withdrawn = (before.index[before.index.str.startswith(f"p{n}-")][0] for n in range(3))

    black_out(town.root / "own/p0.jpg")
    (town.root / "own/p1.jpg").unlink()
    for path in (town.root / "own").glob("p[2-9]*"):
        path.rename(path.with_stem(f"renamed {path.stem}"))
    (town.root / "own").rename(town.root / "rides")
    assert surfacevis.withdraw(town.root, ["renamed p2.jpg"]).ids == [withdrawn]
    assert town.run("mine").waiting == []
    after = town.table("labels", "mine").set_index("image_id")
    assert after["surface_type"].equals(before["surface_type"].drop(withdrawn))
    copies = list((town.root / "data").rglob(f"{blurred}.jpg"))
    assert len(copies) == 3 and all(is_blacked_out(town.workspace, str(path)) for path in copies)
    assert [path.parent.name for path in (town.root / "data").rglob(f"{deleted}.jpg")] == ["missing"]
    assert surfacevis.release(town.root, "mine", sizes=()).left_out == {"gone: no longer in the folder": 1}
    rebuilt_tables_are_equal(town)
    surfacevis.release(town.root, "mine")
    assert len(list((town.root / "releases/mine/s_1024").glob("*.jpg"))) == 16


def test_edited_task_files_lose_the_photo_and_an_edited_page_is_named(town):
    image_id, folder = town.table("labels", "mine")["image_id"][0], town.root / "data/versions/mine"
    (task_file,) = folder.glob("batches/all/*.json")
    task_file.write_text(json.dumps([task | {"meta": "mine"} for task in json.loads(task_file.read_bytes())]))
    (folder / "report.html").write_text("my notes")
    assert [page.read_text() for page in surfacevis.withdraw(town.root, image_id).pages] == ["my notes"]
    (kept,) = folder.glob("batches/all/kept-*/*.json")
    assert [task["meta"] for task in json.loads(kept.read_bytes())] == ["mine"] * 17 and traces(town, image_id) == []
