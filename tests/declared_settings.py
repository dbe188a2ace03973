"""Fails any test in which a step's work reads a setting that the step has not declared.

Such a step would stay "done" when that setting changes.
"""

from contextlib import contextmanager
from functools import partial

import pytest

from surfacevis.config.schema import Schema
from surfacevis.runner.runner import Runner
from surfacevis.steps.declaration import Step

# They decide which steps a plan has, and the plan is made anew by every command.
SHAPE_OF_THE_PLAN = [f"version.{name}" for name in ("name", "kind", "annotate", "review", "audit", "labels", "chunks")]
SHAPE_OF_THE_PLAN += [f"version.{name}" for name in ("top_up", "draws_from", "tiles.avoid")]
# They decide how and when the work is done, not what comes of it.
MEANS = ["dask_scheduler", "refresh", "classifier.device", "label_studio"]
MEANS += [f"imagery.{name}" for name in ("tiles_url", "graph_url", "tiles_per_minute", "tiles_per_day", "connections")]
MEANS += [f"imagery.{name}" for name in ("timeout_s", "retry_wait_s", "block_hours", "max_gone_in_a_row")]


def _sections(model, path):
    yield id(model), path
    for name, value in vars(model).items():
        if isinstance(value, Schema):
            yield from _sections(value, f"{path}{name}.")


@contextmanager
def settings_read_by(job):
    """The names of the job's settings that the block reads."""
    paths = dict([*_sections(job.settings, ""), *_sections(job.version, "version.")])
    read = set()

    def noting(model, name):
        value = object.__getattribute__(model, name)
        path = paths.get(id(model))
        if path is not None and name in type(model).model_fields and not isinstance(value, Schema):
            read.add(path + name)
        return value

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schema, "__getattribute__", noting, raising=False)
        yield read


def undeclared(step, read):
    with settings_read_by(step.job) as behind_properties:
        for name in step.settings():
            step.setting(name)
    allowed = [*step.settings(), *step.passive_settings, *behind_properties, *SHAPE_OF_THE_PLAN, *MEANS]
    return sorted(name for name in read if not any(f"{name}.".startswith(f"{known}.") for known in allowed))


def run_watched(step):
    with settings_read_by(step.job) as read:
        outcome = type(step).run(step)
    if names := undeclared(step, read):
        pytest.fail(f"{type(step).__name__} reads {', '.join(names)}. Add them to its settings().")
    return outcome


@pytest.fixture(scope="session", autouse=True)
def _steps_read_only_what_they_declare():
    work = Runner._work

    def watched(runner, stage):
        if isinstance(stage, Step):
            stage.run = partial(run_watched, stage)
        work(runner, stage)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Runner, "_work", watched)
        yield
