"""Refusing a run that would waste people's work: one after a recipe was renamed, and one without a test city."""

from surfacevis.annotation.ledger import all_ledgers
from surfacevis.config.settings import SETTINGS_FILE
from surfacevis.config.version import AUDIT, REVIEWS, TEST_SET
from surfacevis.datasets.job import Job
from surfacevis.datasets.lineage import lineage, versions_of
from surfacevis.errors import UserError
from surfacevis.runner.runner import Runner
from surfacevis.steps.step0_test_cities import TestCities


def refuse_lost_recipes(job: Job) -> None:
    """Answers are stored under the version's name, so a renamed recipe would start again without them.

    A pool that has lost its recipe still gives its labels. A labelled set would give only its own corrections, and a
    pool that others select from would be selected again with the default recipe.
    """
    workspace, catalog = job.workspace, job.workspace.versions
    lost = [
        ledger
        for ledger in all_ledgers(workspace)
        if not catalog.has_recipe(ledger.version)
        and ledger.stamp("handout", "answers")
        and not ledger.stamp("import", "table")
    ]
    if not lost:
        return
    used = versions_of(lineage(job))
    names = [one.version.name for one in used]
    pools = {job.of(pool).version.name for one in used for pool in one.version.pools}
    new = [name for name in names if catalog.own_file(name) and not workspace.has_started(name)]
    for ledger in lost:
        name = ledger.version
        is_set = set(ledger.chunks("handout")) <= {AUDIT, *REVIEWS.values()}
        problem = f"annotations/{name}/ holds people's work, but its recipe configs/{name}.yaml is missing."
        mend = (
            "If you renamed the file, give it its old name back, also in the recipes that mention it. To publish "
            f"under another name, add a recipe with `kind: labelled` and `labels: [{name}]`."
        )
        if name in pools or (is_set and name in names):
            raise UserError(f"{problem}\n{mend}")
        if new and name not in names:
            raise UserError(
                f"{problem} {new[0]} would start without that work.\n{mend}\n"
                f"If you no longer need {name}, create configs/{name}.yaml with the line `description: not in use`."
            )


def refuse_empty_test_set(job: Job, runner: Runner) -> None:
    """Stop before a dataset's first hand-out: labels inside a test city that is named later would be left out."""
    cities, name = job.settings.test_cities, job.version.name
    if not (cities and job.version.labels and job.workspace.versions.own_file(name)):
        return
    used = versions_of(lineage(job))
    if TEST_SET not in (one.version.name for one in used) or any(one.ledger.stamp("handout", "import") for one in used):
        return
    step = TestCities(job)
    runner.settle([step])
    if (record := runner.record(step)) and not record.kept:
        raise UserError(
            f"The test set of {name} is empty: no photo was found in {', '.join(city.name for city in cities)}.\n"
            f"Under `test_cities` in {SETTINGS_FILE}, name a town in your area, with its box as west, south, east, "
            "north. Do this before people label, because photos in a test city are not used for training.\n"
            "For a dataset without a test set, write `test_cities: []`."
        )
