"""Run the state machine of tests/pipeline/careless_user.py with one seed after another, and count what it did.

Usage: python -m scripts.soak [--minutes 60] [--first-seed 0]. A failure prints the actions that led to it.
"""

import time
import traceback
from collections import Counter
from itertools import count

import click
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.pipeline.careless_user import CarelessUser

SETTINGS = settings(
    max_examples=6,
    stateful_step_count=30,
    phases=[Phase.generate],
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@click.command()
@click.option("--minutes", default=60.0)
@click.option("--first-seed", default=0)
def main(minutes: float, first_seed: int) -> None:
    counts: Counter[str] = Counter()

    class Counted(CarelessUser):
        def check_invariants(self, *arguments: object) -> None:
            counts["actions"] += 1
            super().check_invariants(*arguments)

        def teardown(self) -> None:
            counts["workspaces"] += 1
            super().teardown()

    end = time.monotonic() + 60 * minutes
    for number in count(first_seed):
        try:
            run_state_machine_as_test(seed(number)(lambda: Counted()), settings=SETTINGS)
        except Exception:
            counts["failures"] += 1
            click.echo(f"Seed {number} failed:\n{traceback.format_exc()}")
        click.echo(f"After seed {number}: {dict(counts)}")
        if time.monotonic() > end:
            raise SystemExit(bool(counts["failures"]))


if __name__ == "__main__":
    main()
