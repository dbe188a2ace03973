import io
import json
from contextlib import ExitStack

import pytest
from PIL import Image

from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.commands import classifier, find, search
from surfacevis.commands.importing import import_predictions
from surfacevis.datasets import predictors, tables
from surfacevis.extras import has_extra
from surfacevis.pipeline import running as pipeline
from tests.annotation.world import World
from tests.prediction.surfaces import COLOURS, TINY, paint_all
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.stand_ins.vlm import VlmServer, completion, pictures_in
from tests.towns import Site, grid_town

needs_torch = pytest.mark.skipif(not has_extra("vision"), reason="needs the vision extra")

KEY = "sk-stand-in-0123456789"
VERSIONS = {"rare": {"annotate": "finds", "learn_from": ["pool"]}}
BAD = [str(number) for number in range(101, 105)]


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    with VlmServer() as server:
        yield server


@pytest.fixture
def make_world(tmp_path, server, monkeypatch):
    """Labelled examples, and a pool of 13 that OSM calls bad sett: four are (`BAD`), and 113 is asphalt."""
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)

    def make(*, tagged=True, torch=False, twins=()):
        labelled = paint_all(tmp_path, {"sett/bad": 6, "sett/good": 10, "asphalt/good": 6})
        pool = paint_all(tmp_path, {"sett/bad": 4, "sett/good": 8, "asphalt/bad": 1}, first=101)
        pool = pool.assign(surface="sett" if tagged else None, smoothness="bad" if tagged else None, chunk="all")
        pool = pool.assign(lon=13.4, lat=52.5, tile="8801_5374_14").drop(columns="path")

        def picture(photo, size):
            return (tmp_path / "photos" / f"{dict(twins).get(photo, photo)}.jpg").read_bytes()

        service = stack.enter_context(Mapillary(pool, picture=picture))
        model = TINY | {"width": 64, "vlm": {"url": server.url, "workers": 1, "retry_wait_s": 0}}
        world = World(tmp_path, VERSIONS, annotators=1, classifier=model, imagery=service.settings())
        world.hand_out(labelled)
        truth = {row.image_id: (row.surface, row.smoothness) for row in labelled.itertuples()}
        answer_open_tasks(world.workspace, "pool", truth.get)
        world.step7()
        world.job("rare").ledger.add("table", "selection", pool)
        pipeline.run(world.workspace, "rare", until=5)
        monkeypatch.setattr(predictors, "has_extra", lambda extra: torch)
        return world

    with ExitStack() as stack:
        yield make


def vlm(cli, world, *options, exit_code=0):
    return cli("-C", world.root, "find", "vlm", "--version", "rare", *options, exit_code=exit_code)


def handed_out(world):
    return sorted(world.job("rare").ledger.rows("handout")["image_id"])


@needs_torch
def test_finds_go_to_people_and_status_counts_the_confirmed(cli, make_world):
    world = make_world(torch=True)
    find.similar(world.workspace, "rare", limit=4)
    assert handed_out(world) == BAD
    answer_open_tasks(world.workspace, "rare", lambda photo: ("sett", "good" if photo == "101" else "bad"))
    pipeline.run(world.workspace, "rare")
    (counts,) = json.loads(cli("-C", world.root, "status", "--version", "rare", "--json").stdout)["finds"]
    assert [counts[name] for name in ("method", "class", "confirmed", "proposed")] == ["similar", "sett/bad", 3, 4]

    again = cli("-C", world.root, "find", "similar", "--version", "rare", "--class", "Sett/Bad").stdout
    assert "of 8 candidates, from 9 examples and 11 rejected photos" in again
    assert len(handed_out(world)) == len(set(handed_out(world)))


@needs_torch
def test_pool_without_tags_is_searched_by_the_models_type_less_duplicates(make_world):
    world = make_world(tagged=False, torch=True, twins={"102": "1"})
    finds = find.similar(world.workspace, "rare", classes=["sett/bad"])
    assert "of 12 candidates" in "\n".join(finds.notes)
    assert set(handed_out(world)) <= {"101", "103", "104"}
    assert handed_out(world)
    assert "near-duplicate" in "\n".join(finds.notes)


@needs_torch
def test_cosine_search_scores_the_closest_example(make_world):
    world = make_world(torch=True, twins={"107": "3"})
    model = classifier.train(world.workspace, "pool").path
    finds = find.similar(world.workspace, "rare", limit=1, cosine=True, model=model)
    assert (finds.chunk, handed_out(world)) == ("cosine-1", ["107"])
    assert finds.photos["score"].tolist() == pytest.approx([1], abs=1e-4)


@needs_torch
def test_potholes_rank_the_look_alikes_of_bad_and_not_those_of_good(make_world):
    world = make_world(tagged=False, torch=True)
    table = world.root / "potholes.csv"
    table.write_text("image_id,pothole_score\n" + "".join(f"{photo},{photo - 100}%\n" for photo in range(101, 114)))
    job = world.job("rare")
    ranking = search.Search(job, ["sett"], table)
    for name, expected in (("sett/bad", "112"), ("sett/good", "101")):
        photos = ranking.candidates(name).sort_values("image_id").assign(score=0.5)
        assert ranking.best_first(name, photos)["image_id"].iloc[0] == expected

    finds = find.similar(world.workspace, "rare", classes=["sett/bad"], cosine=True, potholes=table).photos
    both_ranks = finds["score"].rank() + finds["image_id"].astype(int).rank()
    assert both_ranks.is_monotonic_decreasing
    assert not finds["score"].is_monotonic_decreasing


def test_pothole_table_of_other_photos_is_refused(cli, make_world):
    world = make_world()
    (world.root / "potholes.csv").write_text("image_id,pothole_score\n999,0.5")
    assert "scores none of" in vlm(cli, world, "--potholes", world.root / "potholes.csv", exit_code=2).stderr


def test_top_up_pool_takes_no_earlier_pick_panorama_or_motorway(tmp_path):
    ways, photos = grid_town(1, 1, per_road=6)
    ways[1][1]["highway"] = "motorway"
    photos["is_pano"] = photos.index % 6 == 0
    with Mapillary(photos) as service:
        site = Site(tmp_path, service, write_osm(tmp_path / "town.osm", ways).name)
        site.version("V0.4", extends="V0.4", selection={"per_class": 0})
        site.version("V0.5", extends="V0.5", selection={"per_class": 2, "max_per_tile": 100})
        for version in ("V0.5", "V0.5X"):
            site.run(version, until=4)
    earlier, top_up = (set(site.table("selection", version)["image_id"]) for version in ("V0.5", "V0.5X"))
    eligible = photos[~photos["is_pano"] & (photos["sequence_id"] != "way1")]
    assert earlier
    assert top_up == set(eligible["image_id"]) - earlier


def test_vlm_gets_the_types_own_scale_with_examples_and_is_asked_once(cli, make_world, server):
    world = make_world()
    (world.root / "p.csv").write_text("image_id,model_prediction\n113,asphalt")
    import_predictions(world.job("rare"), world.root / "p.csv")
    assert "Estimate: 12 requests" in vlm(cli, world, "--dry-run").stdout
    assert not server.bodies

    vlm(cli, world)
    assert handed_out(world) == BAD
    body = server.bodies[0]
    scale = body["response_format"]["json_schema"]["schema"]["properties"]["quality"]["enum"]
    assert scale == ["good", "intermediate", "bad", "unusable"]
    assert "excellent" not in body["messages"][0]["content"][0]["text"]
    assert len(pictures_in(body)) == 3
    assert "Nothing new" in vlm(cli, world).stdout
    assert server.keys == [f"Bearer {KEY}"] * 12


def test_spent_budget_keeps_its_finds_and_potholes_go_first(cli, make_world, server):
    world = make_world()
    rows = [f"{photo},{0.9 if photo in (102, 104) else 0.1}" for photo in range(101, 114)]
    (world.root / "potholes.csv").write_text("\n".join(["image_id,pothole_score", *rows]))
    result = vlm(cli, world, "--max-requests", 2, "--potholes", world.root / "potholes.csv", exit_code=75)
    assert "budget of 2 requests is spent" in result.stderr
    assert (handed_out(world), len(server.bodies)) == (["102", "104"], 2)
    vlm(cli, world)
    assert len(server.bodies) == 13


def test_photo_files_that_are_missing_damaged_or_sideways(cli, make_world, server):
    world = make_world()
    paths = tables.read(world.job("rare"), "downloads").set_index("image_id")["path"].map(world.workspace.path)
    sideways, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = 6
    Image.open(paths["101"]).rotate(90, expand=True).save(sideways, "JPEG", exif=exif, quality=95)
    paths["101"].write_bytes(sideways.getvalue())
    paths["102"].write_bytes(b"no picture")
    assert "102.jpg. Delete it" in vlm(cli, world, exit_code=2).stderr
    paths["102"].unlink()
    vlm(cli, world)
    assert handed_out(world) == [*BAD, "113"]
    shown = [pictures_in(body)[-1].reduce(512).getpixel((0, 0)) for body in server.bodies]
    assert sum(colour == pytest.approx(COLOURS["sett"], abs=8) for colour in shown) == 12


def test_failed_and_invalid_answers_are_asked_again_never_guessed(cli, make_world, server):
    world = make_world()
    server.script = [(429, {"error": {"code": "rate_limit_exceeded"}}), (500, {}), completion("It looks bad to me.")]
    server.script += [
        completion('{"quality": "very_bad"}'),
        completion(None),
        completion("bad", finish_reason="length"),
    ]
    assert "2 without a valid answer yet" in vlm(cli, world).stdout
    vlm(cli, world)
    assert handed_out(world) == [*BAD, "113"]


@pytest.mark.parametrize(
    ("reply", "exit_code", "requests", "message"),
    [
        ((429, {"error": {"code": "insufficient_quota"}}), 2, 1, "no credit"),
        ((401, {"error": f"Wrong key {KEY}"}), 2, 1, "refuses the key"),
        ((400, {"error": {"message": f"No temperature for {KEY}"}}), 2, 1, "No temperature for ***"),
        (completion("A fine road!"), 2, 10, "no valid answer for 5 photos"),
        ((503, {}), 75, 4, "keeps failing"),
    ],
)
def test_lasting_fault_stops_the_search_and_shows_no_key(cli, make_world, server, reply, exit_code, requests, message):
    world = make_world()
    server.answer = lambda body: reply
    result = vlm(cli, world, exit_code=exit_code)
    assert message in result.stderr
    assert len(server.bodies) == requests
    assert not world.job("rare").ledger.entries("finds")
    assert KEY not in result.output
    assert not any(KEY.encode() in path.read_bytes() for path in world.root.rglob("*") if path.is_file())


@needs_torch
def test_published_csv_leads_to_the_papers_table(cli, tmp_path, monkeypatch):
    photos = paint_all(tmp_path / "source", {"asphalt/good": 10, "asphalt/bad": 8, "sett/good": 8})
    photos = photos.assign(lon=13 + photos.index / 100, lat=52.5)
    rows = [
        f"{r.image_id},7,rider,1656837000000,{r.lon},52.5,{r.Index % 5 > 0},{r.surface},{r.smoothness}"
        for r in photos.itertuples()
    ]
    header = "mapillary_image_id,user_id,user_name,captured_at,longitude,latitude,train,surface_type,surface_quality"
    (tmp_path / "v1.csv").write_text("\n".join([header, *rows]))
    monkeypatch.setenv("MAPILLARY_TOKEN", TOKEN)
    with Mapillary(photos, picture=lambda photo, _: (tmp_path / f"source/photos/{photo}.jpg").read_bytes()) as service:
        service.deleted = {"2"}
        World(tmp_path, classifier=TINY, imagery=service.settings())
        cli("-C", tmp_path, "import", tmp_path / "v1.csv", "--version", "V1.0")
        cli("-C", tmp_path, "run", "--version", "V1.0")
        assert "learnt from 19 labels" in cli("-C", tmp_path, "classifier", "train", "--version", "V1.0").stdout
        result = cli("-C", tmp_path, "classifier", "evaluate", "--version", "V1.0")
    assert "100% of 6 photos right" in result.stdout and "Scored on the test photos" in result.stdout
    assert (
        json.loads((tmp_path / "data/versions/V1.0/evaluation/scores.json").read_text())["model"]["type"]["accuracy"]
        == 1
    )
