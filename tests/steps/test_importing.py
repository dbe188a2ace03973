import pandas as pd
import pytest

from surfacevis.annotation.ledger import Ledger, all_ledgers
from surfacevis.commands.importing import import_files
from surfacevis.runner.workspace import Workspace
from tests.annotation.world import World
from tests.towns import grid_site

EXPORT = "annotation_id,annotator,created_at,id,image,lead_time,nostreet,rails,roadtype,smoothness,surface,updated_at"
METADATA = "tile_id,id,sequence_id,captured_at,compass_angle,is_pano,creator_id,lon,lat"
MATCHES = ",id,tile_id,sequence_id,creator_id,captured_at,is_pano,highway,surface,smoothness,cycleway"
PUBLISHED = "mapillary_image_id,user_id,user_name,captured_at,longitude,latitude,train,surface_type,surface_quality"
PUBLISHED_COUNTS = {
    "asphalt": [971, 1696, 821, 246],
    "concrete": [314, 350, 250, 58],
    "paving_stones": [385, 1063, 519, 70],
    "sett": [129, 694, 540],
    "unpaved": [326, 387, 303],
}


@pytest.fixture
def run(tmp_path, cli):
    return lambda *arguments, **options: cli("-C", tmp_path, *arguments, **options).output


@pytest.fixture
def file(tmp_path):
    def write(name, *lines):
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(str, lines)) + "\n")
        return path

    return write


@pytest.fixture
def table(tmp_path, run):
    def export(name, version):
        run("export", name, "--version", version, "-o", tmp_path / "table.parquet")
        return pd.read_parquet(tmp_path / "table.parquet")

    return export


def answer(photo, label, annotator=1):
    """A scripted row in the shape of the original's exports."""
    surface, smoothness = label.split("/")
    image = f"https://labels.example/data/local-files/?d=v5/{photo}.jpg"
    time = "2024-02-05T10:00:00.000000Z"
    return (
        f'{photo % 1000},{annotator},{time},1,{image},9.4,"{{""choices"":[]}}",,road(car),{smoothness},{surface},{time}'
    )


def classes(labels):
    return dict(
        zip(
            labels["image_id"],
            (labels["surface_type"] + "/" + labels["surface_quality"]).fillna(labels["unusable"]),
            strict=True,
        )
    )


def test_the_published_table_comes_in_whole_and_goes_out_the_same(real_data, tmp_path, run, table):
    published = real_data / "street/streetsurfacevis/streetSurfaceVis_v1_0.csv"
    run("import", published, "--version", "V1.0")
    labels = table("labels", "V1.0")
    assert (len(labels), (labels["split"] == "test").sum()) == (9122, 776)
    counts = labels.value_counts(["surface_type", "surface_quality"])
    expected = [count for of_type in PUBLISHED_COUNTS.values() for count in of_type]
    assert [counts[pair] for pair in Workspace(tmp_path).settings.classes.pairs] == expected
    run("release", "--version", "V1.0", "--table-only", "-o", tmp_path / "out")
    assert (tmp_path / "out" / published.name).read_text().splitlines() == published.read_text().splitlines()


def test_imported_files_alone_reach_v0_9_with_no_new_task(tmp_path, run, file, table):
    run(
        "import",
        file("v4/annotations.csv", EXPORT, answer(1, "unpaved/very bad"), answer(2, "sett/excellent")),
        "--version",
        "V4",
    )
    votes = [
        file(f"c0/a{who}.csv", EXPORT, answer(3, label, who))
        for who, label in enumerate(["sett/bad", "sett/good", "sett/good"], 1)
    ]
    for path in votes:
        run("import", path, "--version", "V0.5", "--chunk", "c0")
    for number in range(1, 8):
        kept, discarded, unanswered = (900000000000000 + 10 * number + last for last in range(3))
        files = [
            file(f"c{number}_img_ids.txt", kept, discarded, unanswered),
            file(f"c{number}_filtered_out_img_ids.txt", discarded),
            file(
                f"c{number}/annotations_a1.csv",
                EXPORT,
                answer(kept, "asphalt/good" if number < 3 else "paving_stones/bad"),
            ),
        ]
        run("import", *files, "--version", "V0.5", "--chunk", f"c{number}")
    for version, count in (("V0.6", 4), ("V0.7", 2), ("V0.8", 2), ("V0.9", 10)):
        assert "Waiting" not in run("run", "--version", version)
        labels = classes(table("labels", version))
        assert len(labels) == count
    assert [labels[photo] for photo in "123"] == ["unpaved/very_bad", "revise", "sett/good"]
    workspace = Workspace(tmp_path)
    assert not any(ledger.entries("handout", "revision") for ledger in all_ledgers(workspace))
    ledger = Ledger(workspace, "V0.5")
    assert ledger.rows("discard", chunk="c7")["image_id"].tolist() == [str(discarded)]
    assert ledger.rows("import", chunk="c7")["image_id"].tolist() == [str(kept), str(unanswered)]


def test_tiles_metadata_matches_and_selection_become_tables(tmp_path, run, file):
    tiles = file(
        "t.csv",
        "x,y,z,lat,lon,image_count,surface,smoothness,osmtag_count",
        *["8802,5373,14,52.5,13.4,18250,sett,bad,12.0"] * 2,
    )
    metadata = file("m.csv", METADATA, "8802_5373_14,9007199254740993,Q,1656837000000,87.5,False,42,13.4051,52.5201")
    row = "0,9007199254740993,8802_5373_14,Q,42,1656837000000,f,residential,cobblestone,horrible,"
    matches, selection = (
        file("tags.csv", MATCHES, row),
        file("s.csv", f"{MATCHES},surface_clean,smoothness_clean", f"{row},sett,bad"),
    )
    assert "dropped 1 duplicate" in run("import", tiles, metadata, matches, selection, "--version", "mine")
    ledger = Ledger(Workspace(tmp_path), "mine")
    stored = {name: pd.read_parquet(ledger.table(name)).iloc[0] for name in ("tiles", "images", "matches", "selection")}
    assert stored["tiles"].to_dict() == {"tile": "8802_5373_14", "images": 18250}
    assert stored["images"][["image_id", "lon", "is_pano"]].tolist() == ["9007199254740993", 13.4051, False]
    assert stored["matches"][["surface", "smoothness"]].tolist() == ["sett", "very_bad"]
    assert stored["selection"][["surface", "smoothness", "tile"]].tolist() == ["sett", "bad", "8802_5373_14"]


@pytest.mark.parametrize("time", [1656837000000, 1656837000])
def test_labels_take_their_place_and_time_from_imported_tables(run, file, table, time):
    metadata = file("m.csv", METADATA, f"8802_5373_14,7,Q,{time},87.5,False,42,13.4051,52.5201")
    run("import", metadata, file("a.csv", EXPORT, answer(7, "sett/bad")), "--version", "mine")
    assert table("labels", "mine").loc[0, ["sequence_id", "lon", "captured_at"]].tolist() == [
        "Q",
        13.4051,
        1656837000000,
    ]


def test_importing_twice_adds_nothing(tmp_path, run, file):
    files = [
        file("c1_ids.txt", 7, 8),
        file("c1_filtered_out.txt", 8),
        file("a.csv", EXPORT, answer(7, "sett/bad")),
        file("m.csv", METADATA, ",7,Q,1,0,t,42,13.4,52.5"),
    ]
    run("import", *files, "--version", "V0.5", "--chunk", "c1")
    before = sorted((tmp_path / "annotations").rglob("*"))
    assert run("import", *files, "--version", "V0.5", "--chunk", "c1").count("imported before") == 2
    assert sorted((tmp_path / "annotations").rglob("*")) == before


@pytest.mark.parametrize("chunk", [(), ("--chunk", "all")])
def test_an_export_of_our_own_batch_leaves_the_recipe_alone(tmp_path, cli, chunk):
    world = World(tmp_path, annotators=1)
    world.hand_out("ab", "all")
    export = world.answer({"a": "sett/bad"}).rename(tmp_path / "export.json")
    assert "Waiting for 1 answer to" in cli("-C", tmp_path, "import", export, "--version", "pool", *chunk).output
    assert not world.job().ledger.entries("import")
    assert world.folders() == ["sett/bad/a.jpg"]


def test_corrections_to_a_labelled_set_leave_its_sources_in_place(run, file, table):
    run("import", file("a.csv", EXPORT, answer(1, "sett/bad"), answer(2, "sett/bad")), "--version", "V0.4")
    run("import", file("b.csv", EXPORT, answer(3, "sett/bad")), "--version", "V0.5")
    run("import", file("fix.csv", "image_id,surface_type,surface_quality", "2,sett,good"), "--version", "V0.9")
    assert classes(table("labels", "V0.9")) == {"1": "sett/bad", "2": "sett/good", "3": "sett/bad"}


def test_a_reviews_export_never_stands_in_for_its_whole_set_unasked(run, file, table):
    run("import", file("a.csv", EXPORT, *(answer(photo, "sett/bad") for photo in (1, 2, 3))), "--version", "V0.9")
    review = ("import", file("review.csv", EXPORT, answer(2, "asphalt/good")), "--version", "V0.10")
    assert "--chunk type-review" in run(*review, exit_code=2)
    run(*review, "--chunk", "type-review")
    assert "Waiting" not in run("run-step", 7, "--version", "V0.10")
    assert classes(table("labels", "V0.10")) == {"1": "sett/bad", "2": "asphalt/good", "3": "sett/bad"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([PUBLISHED, "9.00E+14,1,a,1,13.4,52.5,True,sett,bad"], "row 2: image_id '9.00E+14' was rounded"),
        (
            [PUBLISHED, *(f"1{n}00000000000010,1,a,1,13.4,52.5,True,sett,bad" for n in range(9))],
            "every long id ends in 0",
        ),
        ([PUBLISHED, "1,1,a,1,13.4,52.5,maybe,sett,bad"], "row 2: train 'maybe' should be True or False"),
        ([METADATA, "1_2_3,7,Q,1,0,t,42,13.4,52.5"], "row 2: tile '1_2_3' is not a tile of zoom 14"),
        ([METADATA, ",7,Q,1,0,t,42,13.4,525"], "row 2: lat '525' should be in degrees"),
        (["x,y,z,image_count", "8802,5373,14,1.250"], "'1.250' should be a whole number"),
        ([METADATA], "no rows"),
        (["id,colour,size", "1,red,2"], "not a kind of file that `import` reads"),
        (["name,colour", "a,red"], "no header row"),
        ([], "is empty"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_imported(tmp_path, run, file, lines, message):
    good = file("good.csv", EXPORT, answer(1, "sett/bad"))
    printed = run("import", good, file("bad.csv", *lines), "--version", "mine", exit_code=2)
    assert "bad.csv" in printed and message in printed
    assert not (tmp_path / "annotations").exists()


def test_a_name_cannot_leave_the_workspace(run, file):
    assert "file names" in run("import", file("ids.txt", 1), "--version", "..", exit_code=2)


def test_restore_puts_discards_back_and_names_unknown_ids(tmp_path, cli):
    world = World(tmp_path)
    ledger = world.job().ledger
    ledger.add("discard", "c1", pd.DataFrame({"image_id": ["1", "2"]}))
    (tmp_path / "ids.txt").write_text("1\n9\n")
    command = ("-C", tmp_path, "labels", "restore", tmp_path / "ids.txt", "--version", "pool", "--chunk", "c1")
    assert "Ignored 1 id that pool never discarded: 9" in cli(*command).output
    cli(*command)
    assert ledger.rows("restore")["image_id"].tolist() == ["1"]


def test_an_imported_photo_gets_its_position_from_the_versions_imagery(tmp_path, without_vision):
    with grid_site(tmp_path, columns=1, rows=1) as site:
        site.version("mine", selection={"per_class": 1})
        site.run("mine", until=2)
        photo = site.table("images", "mine").iloc[5]
        (tmp_path / "fix.csv").write_text(f"image_id,surface_type,surface_quality\n{photo['image_id']},sett,bad\n")
        import_files(tmp_path, [tmp_path / "fix.csv"], "mine", "extra")
        place = ["lon", "lat", "sequence_id", "tile", "captured_at"]
        assert site.ledger("mine").rows("import")[place].iloc[0].tolist() == photo[place].tolist()
