"""The runner, on stages that only copy values about."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.datasets.job import Job
from surfacevis.errors import TryLaterError
from surfacevis.runner.runner import DryRunner, Runner, Schedule
from surfacevis.runner.stage import Outcome, Stage
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.declaration import Step


class Toy(Stage):
    """Writes its `value`, and what the stages that it needs have written."""

    def __init__(self, workspace, key, *needs, value=0):
        self.key = self.title = key
        super().__init__(workspace.version_dir("toy"), "toy")
        self._needs, self.value, self.ignored, self.waiting = needs, value, 0, None
        self.output = self.folder / f"{key}.txt"
        self.then = lambda: None

    def needs(self):
        return self._needs

    def fingerprint(self):
        return {"value": self.value, "ignored": self.ignored}

    def expected(self):
        return f"({self.value}{''.join(need.expected() for need in self._needs)})"

    def run(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self.output.write_text(f"({self.value}{''.join(need.output.read_text() for need in self._needs)})")
        self.then()
        return Outcome(outputs=[self.output], waiting=self.waiting)


class InTurn(Schedule):
    def __init__(self, first, second):
        self.first, self.second = first, second

    def waits_for(self, stage):
        return [self.first] if stage == self.second else []


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def chain(workspace):
    a = Toy(workspace, "a")
    b = Toy(workspace, "b", a)
    return a, b, Toy(workspace, "c", b)


def settle(workspace, stages, schedule=None, kind=Runner, **options):
    runner = kind(workspace, schedule or Schedule())
    runner.settle(stages, **options)
    return "".join(stage.key * count for stage, count in runner.ran.items())


def states(workspace, stages, schedule=None):
    return [Runner(workspace, schedule or Schedule()).state(stage).name for stage in stages]


def test_needs_run_first_and_once(workspace, chain):
    assert [settle(workspace, chain[-1:]), settle(workspace, chain)] == ["abc", ""]


def test_a_change_reruns_what_follows_unless_the_result_is_the_same(workspace, chain):
    settle(workspace, chain)
    chain[1].value = 11
    assert states(workspace, chain) == ["done", "stale", "stale"]
    assert settle(workspace, chain) == "bc"
    chain[0].ignored = 1
    assert settle(workspace, chain) == "a"


def test_a_stage_that_fails_is_not_done_whatever_it_wrote(workspace, chain):
    chain[1].then = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        settle(workspace, chain)
    assert (chain[1].output.exists(), states(workspace, chain)) == (True, ["done", "missing", "missing"])


def test_waiting_holds_up_later_stages_but_a_change_in_a_gate_makes_nothing_stale(workspace):
    gate, later = Toy(workspace, "g"), Toy(workspace, "l")
    gate.waiting, schedule = "people", InTurn(gate, later)
    assert settle(workspace, [later], schedule) == "g"
    assert Runner(workspace, schedule).state(later).cause == gate
    gate.waiting, gate.value = None, 11
    assert settle(workspace, [later], schedule) == "gl"
    gate.value = 222
    assert settle(workspace, [gate, later], schedule) == "g"


def test_a_stage_that_may_not_run_stops_what_needs_it(workspace, chain):
    assert settle(workspace, chain, may_run=lambda stage: stage.key != "b") == "a"


def test_a_later_stage_sends_an_earlier_one_back_but_not_for_ever(workspace, chain):
    a, b, _ = chain
    b.then = lambda: setattr(a, "value", min(a.value * 10 + 1, 11))
    assert settle(workspace, chain) == "aaabbbc"
    b.then, b.value = lambda: setattr(a, "value", a.value * 10), 1
    with pytest.raises(TryLaterError):
        settle(workspace, chain)


@given(st.data())
def test_any_graph_settles_to_what_a_rebuild_gives_and_a_dry_run_foresees_it(tmp_path_factory, data):
    workspace, stages = Workspace(tmp_path_factory.mktemp("graph")), []
    for key in "abcde":
        needs = data.draw(st.lists(st.sampled_from(stages), unique=True, max_size=2)) if stages else []
        stages.append(Toy(workspace, key, *needs))
    for turn in range(1, 3):
        foreseen = settle(workspace, stages, kind=DryRunner)
        assert settle(workspace, stages) == foreseen
        assert [stage.output.read_text() for stage in stages] == [stage.expected() for stage in stages]
        for stage in data.draw(st.lists(st.sampled_from(stages), max_size=2)):
            stage.value = 10**turn


def test_a_step_that_reads_an_undeclared_setting_fails_its_test(workspace):
    class Forgetful(Step):
        key = title = "forgetful"

        def settings(self):
            return ["version.selection"]

        def run(self):
            return Outcome(kept=self.job.version.seed + self.job.version.selection.prefer_up_to)

    with pytest.raises(pytest.fail.Exception, match=r"Forgetful reads version\.seed\."):
        settle(workspace, [Forgetful(Job(workspace, workspace.versions["city"]))])
