"""A few seeded lives of a workspace. `python -m scripts.soak` goes on for as long as you like."""

from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.pipeline.careless_user import CarelessUser


def test_whatever_a_user_does_the_workspace_equals_a_rebuild_and_keeps_their_files():
    brief = settings(max_examples=5, stateful_step_count=12, phases=[Phase.generate])
    run_state_machine_as_test(CarelessUser, settings=brief)
