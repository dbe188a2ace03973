"""Three scripted annotators, one of whom accepts every suggestion: who is flagged, and how many labels end up wrong.

    python -m scripts.evaluate_checks flags [--seeds 100]
    python -m scripts.evaluate_checks errors --released DIR [--seeds 20]

DIR is a checkout of release 0.1.0, whose own code gives the labels to compare with. Photos, suggestions and people are
generated. Hand-outs, exports, votes and flags are the real code; only task files and class folders are not written.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from random import Random
from typing import Any
from unittest import mock

import pandas as pd

from surfacevis.annotation import batches
from surfacevis.annotation.history import History
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.rounds import Rounds
from surfacevis.config.classes import Classes
from surfacevis.runner.workspace import Workspace

SUGGESTIONS_RIGHT = 0.85
OVERLOOKED = 0.05  # the share of wrong suggestions, decoys among them, that a careful person accepts
SLIPS = (0.02, 0.05)  # the share of their other answers that are wrong
DECOYS = (0, 0.05)
CHUNK, CHUNKS, FIRST_TASKS = 90, 10, 60
CAREFUL, CARELESS = ["annotator1", "annotator2"], "annotator3"
FIRST_SEED = 1000  # lower seeds served to set the flags' limits
CLASSES = Classes()
Pair = tuple[str, str]


def mistaken(truth: Pair, random: Random) -> Pair:
    """Half of all mistakes are a neighbouring grade, and half another type."""
    grades = CLASSES.types[truth[0]]
    if random.random() < 0.5:
        return truth[0], random.choice([one for one in grades if abs(grades.index(one) - grades.index(truth[1])) == 1])
    return random.choice([pair for pair in CLASSES.pairs if pair[0] != truth[0]])


class Lab:
    """The same seed gives the same photos and the same answers under any rules."""

    def __init__(self, root: Path, seed: int, slips: float, **settings: Any) -> None:
        (root / "configs").mkdir()
        (root / "configs/pool.yaml").write_text(f"seed: {seed}")
        (root / "photo.jpg").touch()
        self.root, self.seed, self.slips, self.settings = root, seed, slips, settings
        self.truth: dict[str, Pair] = {}
        self.answers: Counter[str] = Counter()
        self.numbers = count(1)
        self.employ(3)

    def employ(self, annotators: int | list[str]) -> None:
        (self.root / "surfacevis.yaml").write_text(json.dumps(self.settings | {"annotators": annotators}))
        self.workspace = Workspace(self.root)
        self.version, self.ledger = self.workspace.versions["pool"], Ledger(self.workspace, "pool")

    def new_photos(self) -> pd.DataFrame:
        rows = []
        for photo in (f"p{number}" for number in range(len(self.truth), len(self.truth) + CHUNK)):
            random = Random(f"{self.seed}/{photo}")
            truth = self.truth[photo] = random.choice(CLASSES.pairs)
            rows.append((photo, *(truth if random.random() < SUGGESTIONS_RIGHT else mistaken(truth, random))))
        return pd.DataFrame(rows, columns=["image_id", "surface", "smoothness"]).assign(path="photo.jpg")

    def says(self, name: str, photo: str, suggestion: Pair | None, again: bool) -> Pair:
        """The careless one is hard to catch: they take their time, and are careful where nothing is suggested."""
        random, truth = Random(f"{self.seed}/{photo}/{name}/{again}"), self.truth[photo]
        overlooks, slips = random.random() < OVERLOOKED, random.random() < self.slips
        if suggestion and (name == CARELESS or (overlooks and suggestion != truth)):
            return suggestion
        return mistaken(truth, random) if slips else truth

    def work(self, rounds: Rounds, limit: float) -> bool:
        """Drop an export that answers the open tasks. False if there was none."""
        still_open, export = set(rounds.open_tasks), []
        for batch, name in sorted({task[:2] for task in still_open}, key=lambda one: (one[0].entry.number, one[1])):
            for data in (task["data"] for task in self.tasks(batch, name)):
                if (batch, name, data["image_id"]) in still_open and self.answers[name] < limit:
                    self.answers[name] += 1
                    export.append(self.answered(data, name, again=batch.purpose != "first"))
        if export:
            (self.ledger.folder.parent / f"scripted{next(self.numbers)}.json").write_text(json.dumps(export))
        return bool(export)

    def answered(self, data: dict[str, str], name: str, *, again: bool) -> dict[str, Any]:
        suggestion = (data["prelabel_surface"], data["prelabel_smoothness"]) if "prelabel_surface" in data else None
        surface, smoothness = self.says(name, data["image_id"], suggestion, again)
        number = next(self.numbers)
        annotation = {
            "id": number,
            "completed_by": int(name[-1]),
            "result": batches.choice_results({"surface": surface, "smoothness": smoothness}),
            "updated_at": f"2025-01-01T00:00:00.{number:06d}Z",
            "lead_time": 4 * Random(f"{self.seed}/{number}").lognormvariate(0, 0.7),
        }
        return {"id": number, "data": data, "annotations": [annotation]}

    def label_a_chunk(self, limit: float = float("inf")) -> Rounds:
        self.hand_out(f"c{len(self.truth) // CHUNK}", self.new_photos())
        return self.finish(limit)

    def finish(self, limit: float = float("inf")) -> Rounds:
        while self.work(rounds := self.step7(), limit):
            pass
        return rounds

    def result(self, rounds: Rounds) -> Counter[str]:
        labels = {photo: label.verdict[:2] for photo, label in rounds.labels.items() if not label.verdict.unusable}
        wrong = sum(pair != self.truth[photo] for photo, pair in labels.items())
        return Counter(labels=len(labels), wrong=wrong, answers=self.answers.total())

    def tasks(self, batch: batches.Batch, name: str) -> list[dict[str, Any]]:
        return batch.tasks(name)

    def hand_out(self, chunk: str, photos: pd.DataFrame) -> None:
        from surfacevis.annotation.dealing import hand_out

        hand_out(self.workspace, self.version, chunk, photos)

    def step7(self) -> Rounds:
        from surfacevis.annotation import intake, revisions

        history = intake.current_history(self.ledger)
        rounds = Rounds(history)
        with mock.patch.object(revisions, "write_task_files"):
            for send in (revisions.pass_tasks_on, revisions.send_second_looks):
                rounds = Rounds(history) if send(self.version, rounds) else rounds
        return rounds


class ReleasedLab(Lab):
    """The same calls, as release 0.1.0 spells them."""

    old: Any = batches

    def tasks(self, batch: Any, name: str) -> list[dict[str, Any]]:
        return batch.tasks(name, CLASSES)

    def hand_out(self, chunk: str, photos: pd.DataFrame) -> None:
        self.old.hand_out(self.workspace, self.version, chunk, photos, annotators=3)

    def step7(self) -> Rounds:
        history: Any = History(self.ledger)
        history.read_folder()
        rounds = Rounds(history)
        assert not rounds.open_counts() - Counter(task.batch.entry.chunk for task in rounds.open_tasks), "a revision"
        return rounds


def labs(kind: type[Lab], seeds: range, slips: float, **settings: Any) -> Iterator[Lab]:
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            yield kind(Path(folder), seed, slips, **settings)


def measure_flags(seeds: range) -> None:
    from surfacevis.annotation.flags import flags

    print(f"| Slips | Decoys | Careless flagged within {FIRST_TASKS} tasks | Careful flagged |\n|{' --- |' * 4}")
    for slips, decoys in product(SLIPS, DECOYS):
        caught = blamed = 0
        for lab in labs(Lab, seeds, slips, checks={"decoys": decoys}):
            flagged: set[str] = set()
            while lab.answers[CARELESS] < FIRST_TASKS:
                flagged |= flags(lab.label_a_chunk(FIRST_TASKS)).keys()
            caught, blamed = caught + (CARELESS in flagged), blamed + len(flagged - {CARELESS})
        print(f"| {slips:.0%} | {decoys:.0%} | {caught} of {len(seeds)} | {blamed} of {2 * len(seeds)} |", flush=True)


def with_checks(lab: Lab) -> Counter[str]:
    """After each chunk, the lab has a flagged person's work rechecked and takes them off the list."""
    from surfacevis.annotation import revisions
    from surfacevis.annotation.flags import flags

    team = [*CAREFUL, CARELESS]
    for _ in range(CHUNKS):
        rounds = lab.label_a_chunk()
        if (flagged := flags(rounds).keys() & team) and len(flagged) < len(team):
            with mock.patch.object(revisions, "write_task_files"):
                revisions.send_for_recheck(lab.version, rounds, flagged)
            team = [name for name in team if name not in flagged]
            lab.employ(team)
            rounds = lab.finish()
    return lab.result(rounds) + Counter(blamed=len(set(CAREFUL) - set(team)))


def as_released(lab: Lab) -> Counter[str]:
    return lab.result([lab.label_a_chunk() for _ in range(CHUNKS)][-1])


def measure_errors(seeds: range, released: str) -> None:
    command = [sys.executable, "-P", __file__, "released", "--seeds", str(len(seeds))]
    before = json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": released}))
    header = "| Slips | Decoys | Wrong in 0.1.0 | Wrong now | Ratio | More answers | Labels lost | Careful flagged |"
    print(f"{header}\n|{' --- |' * 8}")
    for (slips, old), decoys in product(zip(SLIPS, before, strict=True), DECOYS):
        new = sum(map(with_checks, labs(Lab, seeds, slips, checks={"decoys": decoys})), Counter[str]())
        then, now = (one["wrong"] / one["labels"] for one in (old, new))
        print(
            f"| {slips:.0%} | {decoys:.0%} | {then:.1%} | {now:.1%} | {now / then:.2f} "
            f"| {new['answers'] / old['answers'] - 1:.1%} | {old['labels'] - new['labels']} of {old['labels']:,} "
            f"| {new['blamed']} of {2 * len(seeds)} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["flags", "errors", "released"])
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--released", metavar="DIR")
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + (options.seeds or (100 if options.part == "flags" else 20)))
    if options.part == "flags":
        measure_flags(seeds)
    elif options.part == "released":
        print(json.dumps([sum(map(as_released, labs(ReleasedLab, seeds, slips)), Counter[str]()) for slips in SLIPS]))
    elif options.released:
        measure_errors(seeds, options.released)
    else:
        parser.error("errors needs --released")


if __name__ == "__main__":
    main()
