"""Every packaged version, from V0.0 to a V1.0 release, on two generated towns, one of which lies in Berlin.

Annotators are scripted, predictions are made up, and only the sizes are scaled down.
"""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import surfacevis
from surfacevis import extras, geo
from surfacevis.commands import find
from surfacevis.config.version import TEST_SET
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.stand_ins.vlm import VlmServer, completion
from tests.towns import CLASSES, CORNER, Site, mixed_town, photos_on, tile_box

TEST_CITY = tile_box(*CORNER)
BERLIN = (8798, 5368)
POOL_CHUNKS = [f"c{number}" for number in range(8)]
SEARCHED = ["V0.101", "V0.102", "V0.103", "V0.200"]
PAIR = ["surface", "smoothness"]


def scale_down(site):
    def shrunk(name, **changes):
        site.version(name, extends=name, **changes)

    chunks = site.workspace.versions["V0.5"].model_dump(exclude_defaults=True)["chunks"]
    for name, chunk in chunks.items():
        chunk["classes"] = {key: size if size == "all" else 1 for key, size in chunk.get("classes", {}).items()}
        chunk["per_class"] = {"c0": 1, "c1": 3}.get(name, 0)
    shrunk("V0.0", selection={"per_class": 4})
    shrunk("V0.1", tiles={"count": 5}, selection={"per_class": 12})
    shrunk("V0.5", tiles={"count": 1}, selection={"per_class": 8, "max_per_tile": 20}, chunks=chunks)
    shrunk("V0.100", selection={"per_class": 6, "max_per_sequence": 2, "max_per_tile": 2})
    shrunk("V0.200", tiles={"count": 6}, selection={"total": 25})
    shrunk(TEST_SET, selection={"per_class": 20})


def predict(site, version, rows):
    path = site.root / "predictions.csv"
    columns = {"image_id": "image_file_name", "surface": "type_class", "smoothness": "quality_class"}
    rows[list(columns)].rename(columns=columns).assign(score=0.9).to_csv(path, index=False)
    surfacevis.import_files(site.root, [path], version)


class Walk:
    """What was done to reach V1.0, for the tests to hold the outputs against."""

    def __init__(self, site, rater):
        self.site, self.waits = site, []
        for trial in ("V0.0", "V0.1", "V0.2", "V0.3"):
            assert site.run(trial).waiting == []
        site.run("V0.4")
        site.run("V0.5", until=4)
        pool = site.table("selection", "V0.5")
        self.vetoed = set(pool["image_id"][pool["image_id"].astype("int64") % 4 == 0])
        other_type = np.where(pool["surface"] == "sett", "asphalt", "sett")
        said = pool.assign(surface=pool["surface"].mask(pool["image_id"].isin(self.vetoed), other_type))
        predict(site, "V0.5", said.assign(smoothness="bad"))
        self.finish("V0.9")

        labels = self.labels("V0.9").dropna(subset="surface")
        self.wrong_types = set(labels["image_id"][labels["surface"] == "asphalt"][:3])
        predict(
            site, "V0.10", labels.assign(surface=labels["surface"].mask(self.among(labels, self.wrong_types), "sett"))
        )
        self.finish("V0.11")

        labels = self.labels("V0.11").dropna(subset="surface")
        good = labels[labels["smoothness"] == "good"].groupby("surface").head(2).set_index("surface")["image_id"]
        self.wrong_grades = set(good["paving_stones"])
        predict(site, "V0.12", labels.assign(smoothness=labels["smoothness"].mask(self.among(labels, good), "bad")))
        self.finish("V1.0")
        predict(site, "V0.200", site.table("selection", "V0.200").assign(surface="asphalt", smoothness="bad"))
        rater.answer = rate_as_the_worst_grade
        for version in SEARCHED:
            find.vlm(site.root, version, classes=["asphalt", "sett", "concrete", "unpaved"])
        self.finish("V1.0")

    @staticmethod
    def among(rows, ids):
        return rows["image_id"].isin(set(ids))

    def labels(self, version):
        return self.site.table("labels", version).rename(columns={"surface_type": PAIR[0], "surface_quality": PAIR[1]})

    def finish(self, version):
        """Answer whatever the version waits for, until only searches are left."""
        while waiting := self.site.run(version).waiting:
            self.waits += waiting
            owners = [what.split()[3].partition("/")[0] for what in waiting if " answers to " in what]
            if not sum(self.site.answer(owner, self.annotator(owner)) for owner in dict.fromkeys(owners)):
                return

    def annotator(self, version):
        """Agrees with the pre-label, finds every tenth photo unusable, and accepts what a review suggests."""
        fixed = {"V0.10": ("sett", "good"), "V0.12": ("paving_stones", "bad"), TEST_SET: ("asphalt", "good")}
        if version in fixed:
            return lambda photo: fixed[version]
        tags = self.site.ledger(version).rows("handout").drop_duplicates("image_id").set_index("image_id")
        return lambda photo: None if photo.endswith("7") else tuple(tags.loc[photo, PAIR])


def rate_as_the_worst_grade(body):
    grades = body["response_format"]["json_schema"]["schema"]["properties"]["quality"]["enum"]
    return completion(json.dumps({"quality": [grade for grade in grades if grade in CLASSES.qualities][-1]}))


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    root = tmp_path_factory.mktemp("lineage")
    ways = mixed_town(6, 5, CORNER, seed=1) | mixed_town(2, 1, BERLIN, seed=2, first_id=10_000)
    with pytest.MonkeyPatch.context() as patch, Mapillary(photos_on(ways, 30_000)) as server, VlmServer() as rater:
        patch.setitem(extras._MODULES, "vision", ("not_installed",))
        site = Site(root, server, write_osm(root / "towns.osm", ways))
        site.set(test_cities=[{"name": "Altstadt", "area": TEST_CITY}], classifier={"vlm": {"url": rater.url}})
        scale_down(site)
        yield Walk(site, rater)


def most(photos, *columns):
    return photos.groupby(list(columns)).size().max()


def ids(photos):
    return set(photos["image_id"])


def pairs(photos):
    return set(zip(photos["surface"], photos["smoothness"], strict=True))


def local_time(photos):
    return pd.to_datetime(photos["captured_at"], unit="ms", utc=True).dt.tz_convert("Europe/Berlin").dt


def test_the_trials_keep_their_buffers_times_and_caps(walk):
    v0, v1, v2, v3, v4 = (walk.site.table("selection", f"V0.{number}") for number in range(5))
    reach = [walk.site.table("matches", f"V0.{number}")["distance_m"].max() for number in range(5)]
    assert [5 < reach[0] < 10, 2 < reach[1] < 5, 0.9 < reach[2] < 1] == [True] * 3
    assert 1.9 < reach[3] == reach[4] < 2

    assert v0["lon"].min() > 13 and v0["is_pano"].any()
    assert not v0["highway"].isin(["footway", "cycleway", "path", "steps", "pedestrian"]).any()
    assert not pd.concat([v1, v2, v3, v4])["is_pano"].any()
    assert pairs(v1) - set(CLASSES.pairs) and pairs(pd.concat([v2, v3, v4])) <= set(CLASSES.pairs)

    june_2021 = pd.Timestamp("2021-06-01").value // 10**6
    assert pd.concat([v1, v2])["captured_at"].min() >= june_2021 > v3["captured_at"].min() > 0
    for photos, filtered in ((v1, False), (v2, True), (v3, True), (v4, False)):
        assert local_time(photos).month.between(3, 11).all() == filtered
        assert local_time(photos).hour.between(8, 17).all() == filtered
    assert [most(photos, "sequence_id") <= cap for photos, cap in ((v1, 10), (v2, 10), (v3, 5), (v4, 5))] == [True] * 4
    assert {most(photos, *PAIR) for photos in (v1, v2, v3, v4)} == {12}
    tiles = walk.site.table("tiles", "V0.1")
    assert (len(tiles), tiles["images"].min() > 500) == (5, True)
    assert not any(walk.site.ledger(f"V0.{number}").stamp("handout") for number in range(4))


def test_v0_5_hands_out_its_chunks_in_order_and_filters_all_but_c0_and_c6(walk):
    pool, ledger = walk.site.table("selection", "V0.5"), walk.site.ledger("V0.5")
    assert (most(pool, "sequence_id") <= 10, most(pool, "tile") <= 20, most(pool, *PAIR)) == (True, True, 8)
    assert not ids(pool) & ids(walk.site.table("selection", "V0.4"))
    chunks = dict(list(pool.groupby("chunk")))
    assert set(chunks) == set(POOL_CHUNKS)
    assert pairs(chunks["c2"]) <= {("asphalt", "intermediate"), ("asphalt", "bad")}
    types = [set(chunks[name]["surface"]) for name in ("c3", "c4", "c6", "c7")]
    assert types == [{"paving_stones"}, {"paving_stones"}, {"concrete"}, {"unpaved"}]
    asked = [what.split()[3].rstrip(",") for what in walk.waits if " V0.5/" in what]
    assert list(dict.fromkeys(asked)) == [f"V0.5/{name}" for name in chunks]

    assert [set(tasks) for tasks in walk.site.tasks("V0.5", "c0").values()] == [ids(chunks["c0"])] * 3
    filtered = pool[~pool["chunk"].isin(["c0", "c6"]) & pool["chunk"].notna()]
    assert ids(ledger.rows("discard")) == ids(filtered) & walk.vetoed != set()
    assert ids(ledger.rows("handout")) == ids(pool.dropna(subset="chunk")) - ids(ledger.rows("discard"))


@pytest.mark.parametrize(
    ("version", "chunks", "kind"),
    [("V0.6", 2, None), ("V0.7", 3, "asphalt"), ("V0.8", 5, "paving_stones"), ("V0.9", 8, None)],
)
def test_a_labelled_set_is_the_union_of_its_chunks(walk, version, chunks, kind):
    assert walk.site.run(version).waiting == []
    pool = walk.labels("V0.5")
    expected = pd.concat([walk.labels("V0.4"), pool[pool["chunk"].isin(POOL_CHUNKS[:chunks])]])
    assert ids(walk.labels(version)) == ids(expected[expected["surface"] == kind] if kind else expected) != set()


def test_reviews_and_the_audit_change_just_what_they_sent(walk):
    v9, v10, v11, v12 = (walk.labels(f"V0.{n}").set_index("image_id")[PAIR].fillna("") for n in (9, 10, 11, 12))

    def changed(before, after):
        return set(before.index[(before != after.loc[before.index]).any(axis=1)])

    assert changed(v9, v10) == ids(walk.site.ledger("V0.10").rows("handout")) == walk.wrong_types
    discards, audited = ids(walk.site.ledger("V0.5").rows("discard")), set(v11.index) - set(v10.index)
    assert (audited < discards, len(audited), changed(v10, v11)) == (True, np.ceil(len(discards) / 10), set())
    assert changed(v11, v12) == ids(walk.site.ledger("V0.12").rows("handout")) == walk.wrong_grades


def test_status_and_a_dry_run_cover_every_started_version(walk, cli):
    assert "Photos lost to the filter, from" in cli("status", "-C", walk.site.root).stdout
    said = surfacevis.preview(walk.site.root, "V1.0", refresh=True)
    refreshed = {step.split(" of ")[1].partition(":")[0] for step in said.would_run if step.startswith("step 1 ")}
    assert refreshed == {"V0.4", "V0.5", "V0.100", "V0.200"}


def test_the_pools_for_rare_classes_follow_their_rules(walk):
    table = walk.site.table
    main, new, top_up, untagged = (table("selection", name) for name in ("V0.5", "V0.100", "V0.5X", "V0.200"))
    assert not set(table("tiles", "V0.100")["tile"]) & set(table("tiles", "V0.5")["tile"])
    assert not pairs(new) & {("asphalt", "excellent"), ("asphalt", "good"), ("sett", "intermediate"), ("sett", "bad")}
    assert max(most(new, "tile", *PAIR), most(new, "sequence_id", *PAIR)) == 2
    assert most(new, "tile") > 2  # the caps count for each class

    assert ids(top_up) <= ids(table("matches", "V0.5")) - ids(main) - ids(walk.labels("V0.4"))
    together = pd.concat([main, top_up])
    fullest = {
        cap: together.groupby([cap, *PAIR]).size()[top_up.set_index([cap, *PAIR]).index].max()
        for cap in ("tile", "sequence_id")
    }
    assert fullest["sequence_id"] <= fullest["tile"] == 5

    def chunks(photos, *names):
        return ids(photos[photos["chunk"].isin(names)])

    assert ids(table("selection", "V0.101")) == chunks(new, "c1", "c2") | chunks(top_up, "c1", "c2") != set()
    assert ids(table("selection", "V0.102")) == chunks(new, "c3", "c4") != set()
    assert ids(table("selection", "V0.103")) == chunks(new, "c5") != set()
    assert (len(untagged), most(untagged, "tile"), untagged["surface"].count()) == (25, 5, 0)
    assert table("tiles", "V0.200")["images"].min() >= 500
    for version in SEARCHED:
        ledger = walk.site.ledger(version)
        assert ids(ledger.rows("handout")) == ids(ledger.rows("finds")) != set()
        assert any(f"find similar --version {version}" in what for what in walk.waits)


def test_the_release_holds_every_usable_label_once_and_leaks_nothing(walk, cli):
    site = walk.site
    assert site.run("V1.0").waiting == []
    cli("-C", site.root, "release", "--version", "V1.0")
    folder = site.root / "releases" / "V1.0"
    released = pd.read_csv(folder / "streetSurfaceVis_v1_0.csv", dtype={"mapillary_image_id": str})
    usable = pd.concat(map(walk.labels, ["V0.12", *SEARCHED, TEST_SET])).dropna(subset="surface")
    columns = ["mapillary_image_id", "surface_type", "surface_quality"]
    assert sorted(released[columns].to_numpy().tolist()) == sorted(usable[["image_id", *PAIR]].to_numpy().tolist())
    assert {path.stem for path in (folder / "s_1024").glob("*.jpg")} == ids(usable)
    assert set(released["mapillary_image_id"][~released["train"]]) == ids(site.table("test-images", "V1.0"))

    everything = site.server.photos.assign(tile=lambda photos: geo.tiles_of(photos["lon"], photos["lat"]))
    in_city = everything["tile"].isin(geo.tiles_touching(geo.read_area(site.workspace, tuple(TEST_CITY))))
    training = usable[usable["split"] == "train"]
    assert not set(training["sequence_id"]) & set(everything["sequence_id"][in_city])


def test_the_whole_walk_asked_for_nothing_twice(walk):
    server = walk.site.server
    assert set(Counter(server.asked("tile") + server.asked("picture")).values()) == {1}
    requests = len(server.log)
    assert (walk.site.run("V1.0").ran, len(server.log)) == ([], requests)
