"""The steps of each version, what they need and what they wait for. No step runs here."""

from pathlib import Path

import pytest
import yaml

from surfacevis.annotation.ledger import Ledger
from surfacevis.commands.export import read_table
from surfacevis.datasets.chunks import Chunks, Origin, Progress
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.pipeline.plan import Plan
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.declaration import Step

PINNED = yaml.safe_load(Path(__file__).with_name("plans.yaml").read_text())


def workspace_with(root, entries=(), **recipes):
    (root / "surfacevis.yaml").write_text("osm: town.osm\n")
    (root / "configs").mkdir(exist_ok=True)
    for name, recipe in recipes.items():
        (root / "configs" / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    workspace = Workspace(root)
    for version, kind, chunk in map(str.split, entries):
        Ledger(workspace, version).add(kind, chunk)
    return workspace


def job_of(workspace, reference):
    return Job(workspace, *workspace.versions.resolve(reference))


def ids(steps):
    return [step.id for step in steps]


@pytest.mark.parametrize("case", PINNED)
def test_plans_are_as_pinned(tmp_path, case):
    pinned = PINNED[case]
    workspace = workspace_with(tmp_path, pinned["ledger"])
    for version, expected in pinned["plans"].items():
        plan = Plan(job_of(workspace, version))
        assert ids(plan.steps()) == expected.split()
        for step in plan.steps():
            assert ids(step.needs()) == pinned["needs"].get(step.id, "").split(), step
            assert ids(plan.waits_for(step)) == pinned["waits_for"].get(step.id, "").split(), step


def test_every_packaged_version_is_pinned(tmp_path):
    assert list(PINNED["every packaged version"]["plans"]) == workspace_with(tmp_path).versions.names()


def test_a_new_step_without_a_number_has_its_table_exported(tmp_path, monkeypatch):
    class Sharpness(Step):
        key, title = "sharpness", "sharpness"

    monkeypatch.setattr(Sharpness, "table", "sharpness")
    with pytest.raises(UserError, match=r"no table 'sharpness' yet\. Run: surfacevis run --version city"):
        read_table(workspace_with(tmp_path), "sharpness", "city")


def test_the_ways_back_are_in_the_plan(tmp_path):
    workspace = workspace_with(tmp_path, mine={"tiles": {"strategy": "random", "extra_rounds": 2}})
    ways = {way.to.id: way.from_steps for way in Plan(job_of(workspace, "mine")).ways_back()}
    assert ways == {"test:step0_test_cities": (5, 6), "mine:step1_tiles": (4,), "mine:step4_select": (5, 6)}
    assert "V0.5:step1_tiles" not in ids(way.to for way in Plan(job_of(workspace, "V0.5")).ways_back())


def test_a_chunk_that_is_out_waits_for_no_earlier_one(tmp_path):
    plan = Plan(job_of(workspace_with(tmp_path, ["V0.5 handout c0", "V0.5 handout c1"]), "V0.5"))
    waits = {step.chunk: ids(plan.waits_for(step)) for step in plan.numbered(5)}
    assert (waits["c1"], waits["c2"]) == ([], ["V0.5/c0:answers", "V0.5/c1:answers"])


def test_a_chunks_origin_and_progress_follow_from_recipe_and_ledger(tmp_path):
    recipe = {"chunks": {name: {"per_class": 1, "inter_rater": name in "ad"} for name in "abcd"}, "review": ["type"]}
    entries = ["handout a", "import b", "handout d", "finds vlm-1", "handout quality-review", "handout old"]
    workspace = workspace_with(tmp_path, [f"mine {entry}" for entry in entries], mine=recipe)
    assert [(one.name, one.origin, one.progress, one.in_recipe) for one in Chunks(job_of(workspace, "mine")).all] == [
        ("a", Origin.DRAWN, Progress.CLOSED, True),
        ("b", Origin.IMPORTED, Progress.CLOSED, True),
        ("c", Origin.DRAWN, Progress.PLANNED, True),
        ("d", Origin.DRAWN, Progress.HANDED_OUT, True),
        ("type-review", Origin.REVIEW, Progress.PLANNED, True),
        ("vlm-1", Origin.SEARCH, Progress.PLANNED, False),
        ("quality-review", Origin.REVIEW, Progress.HANDED_OUT, False),
        ("old", Origin.DROPPED, Progress.HANDED_OUT, False),
    ]


@pytest.mark.parametrize(
    ("reference", "number", "expected"),
    [
        ("V0.5", 0, ["test:step0_test_cities"]),
        ("V0.5", 3, ["V0.5:step3_intersect"]),
        ("V0.5/c2", 6, ["V0.5/c2:step6_batches"]),
        ("V0.5", 7, ["V0.5:step7_labels", "V0.5/c0:answers"]),
        ("V0.5", 8, ["V0.5:step8_type_review"]),
        ("V0.11", 6, ["V0.11/audit:audit"]),
        ("V1.0", 5, ["V1.0/all:step5_download"]),
        ("V0.200", 3, []),
    ],
)
def test_a_number_names_these_steps(tmp_path, reference, number, expected):
    plan = Plan(job_of(workspace_with(tmp_path, ["V0.5 handout c0"]), reference))
    assert ids(plan.numbered(number)) == expected
