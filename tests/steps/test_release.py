import hashlib
import json

import pandas as pd
import pytest
import yaml

import surfacevis
from tests.annotation.world import World
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.stand_ins.service import generated_picture

HEADER = "mapillary_image_id,user_id,user_name,captured_at,longitude,latitude,train,surface_type,surface_quality"
IDS = ["9007199254740993", "900000000000002", "900000000000003"]
DRESDEN = [{"name": "Dresden", "area": [13.57, 50.97, 13.97, 51.18]}]
ROWS = [
    f"{IDS[0]},42,,1656837000000,13.4051,52.5201,True,sett,bad",
    f"{IDS[1]},42,rider,1656837000000,13.75,51.05,True,asphalt,good",
    f"{IDS[2]},43,walker,1656837000000,13.85,51.1,False,asphalt,good",
]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with Mapillary(tiles={}) as server:
        yield server


@pytest.fixture
def run(tmp_path, cli, server):
    """Commands in a workspace that has imported three published photos as V1.0."""
    world = World(tmp_path / "work", imagery=server.settings(), test_cities=DRESDEN)
    (tmp_path / "published.csv").write_text("\n".join([HEADER, *ROWS]))

    def run(*arguments, **options):
        return cli("-C", world.root, *arguments, "--version", "V1.0", **options).output

    run("import", tmp_path / "published.csv")
    return run


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_after_an_import_step_5_downloads_the_photos_and_step_7_files_them(tmp_path, run, server):
    run("run-step", 5)
    assert sorted(server.asked("picture")) == sorted(IDS)
    run("run-step", 7)
    assert (tmp_path / f"work/data/versions/V1.0/annotated/sett/bad/{IDS[0]}.jpg").exists()


def test_a_release_has_the_published_layout_with_checksums_and_credit(tmp_path, run, server):
    server.deleted = {IDS[1]}
    assert "left out 1 photo (gone" in run("release", "--size", "all", "-o", tmp_path / "out")
    written = files(tmp_path / "out")
    assert written["streetSurfaceVis_v1_0.csv"].decode().splitlines() == [
        HEADER,
        ROWS[0].replace(",,", ",someone,"),
        ROWS[2],
    ]
    for size in ("256", "1024", "2048", "original"):
        names = [json.loads(line)["file_name"] for line in written[f"s_{size}/metadata.jsonl"].splitlines()]
        assert [written[f"s_{size}/{name}"] for name in names] == [generated_picture(photo, size) for photo in IDS[::2]]
    listed = dict(line.split("  ")[::-1] for line in written.pop("SHA256SUMS").decode().splitlines())
    assert listed == {name: hashlib.sha256(content).hexdigest() for name, content in written.items()}
    credit = pd.read_csv(tmp_path / "out/attribution.csv", dtype=str)
    assert credit[["creator", "licence"]].to_numpy().tolist() == [
        ["someone", "CC-BY-SA-4.0"],
        ["walker", "CC-BY-SA-4.0"],
    ]
    card = written["README.md"].decode()
    assert yaml.safe_load(card.split("---")[1])["license"] == "cc-by-sa-4.0"
    assert all(
        part in card for part in ("| sett | bad | 1 | 0 |", "s41597-024-04295-9", "zenodo.11449977", "2022-07-03")
    )


def test_an_imported_split_is_kept_and_its_overlaps_are_listed(tmp_path, run, server, monkeypatch):
    monkeypatch.delenv("MAPILLARY_TOKEN")
    run("release", "--table-only", "-o", tmp_path / "out")
    assert not server.log
    assert (tmp_path / "out/streetSurfaceVis_v1_0.csv").read_text().splitlines() == [HEADER, *ROWS]
    assert f"| in a tile of a test city | 1 | {IDS[1]} |" in (tmp_path / "out/README.md").read_text()


def test_a_place_that_serves_another_purpose_is_refused(tmp_path, run):
    for target in (tmp_path / "published.csv", tmp_path / "work"):
        before = files(tmp_path)
        assert "-o" in run("release", "-o", target, exit_code=2)
        assert files(tmp_path) == before


def test_our_own_split_loses_the_training_photos_that_would_leak(tmp_path, cli):
    classes = {"qualities": ["ok", "poor"], "types": {"wood": ["ok", "poor"]}}
    world = World(tmp_path, annotators=2, test_cities=DRESDEN, classes=classes)
    places = {
        "tested": ("test", "A", "1_1_14"),
        "same_drive": ("train", "A", "2_2_14"),
        "same_tile": ("train", "B", "1_1_14"),
        "in_dresden": ("train", "C", "8817_5481_14"),
        "apart": ("train", "D", "3_3_14"),
        "blurred": ("train", "E", "4_4_14"),
    }
    columns = dict(zip(("split", "sequence_id", "tile"), map(list, zip(*places.values(), strict=True)), strict=True))
    world.hand_out(world.photos(places, creator="ana", **columns), inter_rater=True)
    for annotator in (1, 2):
        given = dict.fromkeys(places, "wood/ok") | {"apart": "wood/poor", "blurred": {"nostreet": "no focus area"}}
        world.answer(given, annotator)
    printed = cli("-C", tmp_path, "release", "--version", "pool", "--table-only").output
    assert printed.count("left out 1 photo (would leak") == 3
    table = pd.read_csv(tmp_path / "releases/pool/streetSurfaceVis_pool.csv")
    assert table[["mapillary_image_id", "train"]].to_numpy().tolist() == [["apart", True], ["tested", False]]
    card = (tmp_path / "releases/pool/README.md").read_text()
    assert all(part in card for part in ("| wood | poor | 1 | 0 |", "| pool | 5 | undefined | 1.00 |", "Checked: no"))


def test_a_version_without_labels_is_not_released(tmp_path, cli):
    World(tmp_path)
    assert "no labels yet" in cli("-C", tmp_path, "release", "--version", "pool", exit_code=2).output


def test_a_pool_is_released_again_although_its_earlier_steps_are_not_done(tmp_path, cli):
    world = World(tmp_path, annotators=1)
    world.hand_out(world.photos("a", creator="ana"), "all")
    world.answer({"a": "sett/bad"})
    for _ in range(2):
        assert "Released 1 label (" in cli("-C", tmp_path, "release", "--version", "pool", "--table-only").output


def test_status_and_release_name_corrections_that_are_not_read(tmp_path):
    world = World(tmp_path, annotators=1)
    world.hand_out(world.photos("a", creator="ana"), "all")
    world.answer({"a": "sett/bad"})
    misplaced = world.correct("a,sett,good", name="../fix.csv")
    world.drop("edited.xlsx", "PK")
    expected = [
        "annotations/fix.csv is not read: move it to annotations/pool/",
        "annotations/pool/edited.xlsx is not read: save it as CSV to annotations/pool/",
    ]
    assert surfacevis.release(tmp_path, "pool", sizes=()).unread_files == expected
    assert surfacevis.status(tmp_path, "pool").unread_files == expected
    world.drop("edited.csv", misplaced.read_text())
    assert surfacevis.status(tmp_path, "pool").unread_files == []


def test_a_labelled_set_is_never_released_with_labels_that_are_out_of_date(tmp_path, cli):
    world = World(tmp_path, {"set": {"kind": "labelled", "labels": ["old"]}}, annotators=1)
    for quality in ("bad", "good"):
        (tmp_path / "old.csv").write_text(f"image_id,surface_type,surface_quality\n1,sett,{quality}")
        cli("-C", tmp_path, "import", tmp_path / "old.csv", "--version", "old")
        cli("-C", tmp_path, "release", "--version", "set", "--table-only")
        assert (tmp_path / "releases/set/streetSurfaceVis_set.csv").read_text().endswith(f"sett,{quality}\n")
    world.hand_out("ab", "more", "old")
    world.answer({"a": "sett/bad"}, version="old")
    assert "not up to date" in cli("-C", tmp_path, "release", "--version", "set", "--table-only", exit_code=2).output
