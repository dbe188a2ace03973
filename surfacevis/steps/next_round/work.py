from math import ceil

import pandas as pd

from surfacevis.config.version import WHOLE
from surfacevis.datasets import leaks, tables
from surfacevis.datasets.job import Job
from surfacevis.errors import UserError
from surfacevis.extras import has_extra, install_command
from surfacevis.runner.runner import digests_of
from surfacevis.runner.stage import Outcome
from surfacevis.sampling.chunks import osm_classes
from surfacevis.sampling.hashing import random_order
from surfacevis.steps.next_round import NextRound, RoundFacts
from surfacevis.steps.next_round.learner import Learner
from surfacevis.steps.step4_select import CANDIDATES, CHOSEN
from surfacevis.text import count

_NEW_EACH_ROUND = 1000  # the model sees this many more candidates each round, so that round 1 is quick


def run(job: Job) -> Outcome:
    due, candidates = NextRound(job).due, _interleave_classes(tables.read(job, CANDIDATES), job.version.seed)
    is_handed_out, is_test = candidates["chunk"].notna(), leaks.is_test(candidates)
    training = candidates[~is_test & leaks.leaking(job.workspace, candidates).isna()]
    rounds, out = len(job.ledger.stamp(CHOSEN.kind)), int((candidates["chunk"] == WHOLE).sum())
    if not due and _only_candidates_changed(step := NextRound(job)):
        # Loading the model would take most of the run, and new photos do not move the learning curve.
        facts = step.facts.model_copy(update={"is_exhausted": False})
        return Outcome(out, "photos so far", facts=facts, verbs=("chose", ""), is_news=False)
    learner, notes = _learner(job, training)

    # Test photos are chosen at random, not by the model.
    tests = candidates[is_test & ~is_handed_out]
    tests = tests.iloc[random_order(tests["image_id"], job.version.seed, "test")]
    tests_out, share = int((is_test & is_handed_out).sum()), job.version.tiles.hold_out
    test_count = min(len(tests), due, max(0, int(share * (out + due)) - tests_out))
    free = training[training["chunk"].isna()]
    if learner and due:
        chosen = learner.choose(free.head(max(2 * due, _NEW_EACH_ROUND * (rounds + 1))), due - test_count)
    else:
        chosen = free.head(due - test_count)
    if len(chosen) < due - test_count:  # a small pool has run out, so the rest of the test photos go now
        still_wanted = ceil(share * (job.version.selection.total or len(candidates))) - tests_out
        test_count = max(test_count, min(due - len(chosen), still_wanted))
    chosen = pd.concat([chosen, tests.head(test_count)])

    if len(chosen):
        job.ledger.add(CHOSEN.kind, WHOLE, chosen.drop(columns="chunk"), by="model" if learner else "osm")
        notes.insert(0, f"Round {rounds + 1} has {count(len(chosen), 'photo')}. To label: surfacevis label")
    elif due:
        notes.append("No candidate is left, except near-duplicates, deleted photos and unneeded test photos.")
    curve, test_photos = learner.curve() if learner else ([], 0)
    facts = RoundFacts(curve=curve, test_photos=test_photos, is_exhausted=bool(due) and chosen.empty)
    notes += filter(None, [facts.verdict])
    return Outcome(out + len(chosen), "photos so far", notes=notes, facts=facts, verbs=("chose", ""), is_news=bool(due))


def _only_candidates_changed(step: NextRound) -> bool:
    if step.job.force or step.record is None:
        return False
    needs = {need.id for need in step.needs()}
    return {name: value for name, value in step.record.inputs.items() if name not in needs} == digests_of(
        step.fingerprint()
    )


def _interleave_classes(photos: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Random order, with the OSM classes taking turns. Untagged photos count as one class."""
    photos = photos.iloc[random_order(photos["image_id"], seed, "rounds")]
    turns = photos.groupby(osm_classes(photos).fillna("")).cumcount()
    return photos.iloc[turns.argsort(kind="stable")].reset_index(drop=True)


def _learner(job: Job, training: pd.DataFrame) -> tuple[Learner | None, list[str]]:
    """Labelling can go on without a model. The note says why there is none."""
    instead = "so the photos are chosen at random, evenly from the OSM classes."
    if not has_extra("vision"):
        return None, [f"The vision extra is not installed, {instead} To install it: {install_command('vision')}"]
    try:
        return Learner(job, training), []
    except UserError as error:
        return None, [f"The model cannot be used, {instead} {error}"]
