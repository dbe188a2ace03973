"""A state machine that does random things to a small workspace, through the real commands.

Photos are generated and answers are scripted. It keeps its own account of what the labels must be.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import warnings
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import surfacevis
from surfacevis import extras, geo
from surfacevis.annotation.batches import choice_results, read_batches
from surfacevis.cli import main
from tests.imagery.world import save_photo
from tests.roads.world import write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import CORNER, Site, numbered

POOL, SET = "pool", "final"
CLASSES = ["asphalt/good", "asphalt/bad", "sett/good"]
TABLES = {POOL: ["tiles", "images", "matches", "selection", "downloads", "labels"], SET: ["labels"]}
ROADS = [(x, number) for x in (0, 1) for number in range(len(CLASSES))]
WRITES = ("os.rename", "os.link", "os.remove", "os.rmdir", "shutil.copyfile")

any_class, any_one = st.sampled_from(CLASSES), st.integers(0, 1000)


def position(road, along):
    x, number = road
    return tuple(map(float, geo.lon_lat(CORNER[0] + x + along, CORNER[1] + (number + 1) / 5)))


def command(root, *arguments, codes=(0,)):
    result = CliRunner().invoke(main, [*map(str, arguments), "-C", str(root)], catch_exceptions=False)
    assert result.exit_code in codes and "Traceback" not in result.output, (arguments, result.output)
    return result


def killed(root, arguments, writes):
    """Run a command in a copy of this process, which gets SIGKILL as it is about to change a file once too often."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        done = count()

        def watch(event, _):
            if event in WRITES and next(done) >= writes:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            signal.alarm(120)
            sys.addaudithook(watch)
            command(root, *arguments, codes=(0, 2))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL), arguments


class CarelessUser(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.root = self.folder / "workspace"
        self.stack.enter_context(pytest.MonkeyPatch.context()).setitem(extras._MODULES, "vision", ("not_installed",))
        self.numbers = count(1)
        self.answers, self.rows, self.corrections = {}, {}, {}
        self.answered_tasks, self.withdrawn, self.deleted = set(), set(), set()
        self.own_files = []
        """The contents of the files that the user made or edited."""
        self.cron_is_on, self.site = True, None

    @initialize(source=st.sampled_from(["folder", "mapillary"]))
    def start(self, source):
        self.source = source
        ways = {}
        for way_id, road in enumerate(ROADS, 1):
            tags = dict(zip(("surface", "smoothness"), CLASSES[road[1]].split("/"), strict=True))
            ways[way_id] = ([position(road, 0.1), position(road, 0.9)], {"highway": "residential", **tags})
        server = self.stack.enter_context(Mapillary())
        self.site = Site(self.root, server, write_osm(self.root / "town.osm", ways).name)
        own_photos = {"source": "folder", "path": "photos", "anonymised": True, "creator": "Town", "licence": "CC0-1.0"}
        self.site.set(annotators=2, test_cities=[], **({"imagery": own_photos} if source == "folder" else {}))
        for road in ROADS * 2:
            self.take_photo(road)
        self.change_quota(2)
        self.site.version(SET, kind="labelled", labels=[POOL])

    @rule(road=st.sampled_from(ROADS))
    def take_photo(self, road):
        number = next(self.numbers)
        lon, lat = position(road, 0.3 + 0.4 * (number * 0.618 % 1))
        if self.source == "folder":
            save_photo(self.root / "photos" / f"ride{road[0]}{road[1]}" / f"p{number}.jpg", lon, lat, seed=number)
        else:
            photo = pd.DataFrame({"sequence_id": [str(road)], "lon": lon, "lat": lat, "creator_id": str(road[0])})
            self.site.server.add(numbered(photo, 10**15 + number))

    @rule(per_class=st.integers(1, 5))
    def change_quota(self, per_class):
        chunks = {"c0": {"per_class": 1, "inter_rater": True}, "c1": {"per_class": "all"}}
        self.site.version(POOL, selection={"per_class": per_class, "classes": CLASSES}, chunks=chunks)

    @rule(every=st.sampled_from([1, 1, 2]), shift=st.integers(0, 2))
    def label(self, every, shift):
        """All annotators agree, so no photo goes back for revision."""
        export, given = [], {}
        for batch in read_batches(self.site.ledger(POOL)):
            for annotator in batch.lists:
                for task in batch.tasks(annotator):
                    photo = task["data"]["image_id"]
                    if (batch.name, annotator, photo) in self.answered_tasks or sum(photo.encode()) % every:
                        continue
                    self.answered_tasks.add((batch.name, annotator, photo))
                    given[photo] = self.answers.get(photo) or CLASSES[(sum(photo.encode()) + shift) % len(CLASSES)]
                    export.append(self._answered(task, annotator, given[photo]))
        if export:
            self._write(self.root / "annotations" / POOL / f"export{next(self.numbers)}.json", json.dumps(export))
            self.answers |= given

    def _answered(self, task, annotator, label):
        number = next(self.numbers)
        result = choice_results(dict(zip(("surface", "smoothness"), label.split("/"), strict=True)))
        at = f"2025-01-01T00:00:00.{number:06d}Z"
        answer = {"id": number, "completed_by": int(annotator[-1]), "result": result, "updated_at": at}
        return {"id": number, "data": task["data"], "annotations": [answer]}

    @precondition(lambda self: self.expected())
    @rule(which=any_one, label=any_class)
    def correct(self, which, label):
        photo = pick(self.expected(), which)
        if self.rows.get(photo) != label:
            self.rows[photo] = self.corrections[photo] = label
            self._save_corrections()

    @precondition(lambda self: self.rows)
    @rule(which=any_one)
    def remove_a_correction(self, which):
        photo = pick(self.rows, which)
        del self.rows[photo]
        self.corrections.pop(photo, None)
        self._save_corrections()

    def _save_corrections(self):
        rows = [f"{photo},{label.replace('/', ',')}\n" for photo, label in self.rows.items()]
        path = self.root / "annotations" / POOL / "corrections.csv"
        path.write_text("".join(["image_id,surface_type,surface_quality\n", *rows]))
        # An edit that is undone before anything has read it would not count as new after a retraction.
        command(self.root, "labels", "agreement", "--version", POOL)

    @precondition(lambda self: self.expected())
    @rule(which=any_one)
    def retract(self, which):
        photo = pick(self.expected(), which)
        command(self.root, "labels", "retract", photo, "--version", POOL)
        self.answers.pop(photo, None)
        self.corrections.pop(photo, None)
        self.answered_tasks = {task for task in self.answered_tasks if task[2] != photo}

    @precondition(lambda self: self.site and self.source == "folder")
    @rule(which=any_one, folder=st.sampled_from([".", "sorted", "2024/June"]))
    def rename(self, which, folder):
        target = self.root / "photos" / folder / f"IMG_{next(self.numbers)}.jpg"
        target.parent.mkdir(parents=True, exist_ok=True)
        pick(self._photo_files(), which).rename(target)

    @precondition(lambda self: len(self.deleted) + len(self.withdrawn) < 5)
    @rule(which=any_one)
    def delete(self, which):
        if self.source == "folder":
            file = pick(self._photo_files(), which)
            self.deleted.add(file.name)  # no id: a rebuild must treat it just as we do
            file.unlink()
        else:
            self.deleted.add(pick(self.site.server.photos["image_id"], which))
            self.site.server.deleted |= self.deleted

    @precondition(lambda self: self.site and self._handed_out() and len(self.deleted) + len(self.withdrawn) < 5)
    @rule(which=any_one)
    def withdraw(self, which):
        photo = pick(self._handed_out(), which)
        command(self.root, "withdraw", photo)
        self.withdrawn.add(photo)

    @rule(version=st.sampled_from([POOL, SET]))
    def refresh(self, version):
        self._check_run(self.root, version, "--refresh")

    @precondition(lambda self: self.expected())
    @rule(options=st.sampled_from([(), (), ("--table-only",)]))
    def release(self, options):
        result = command(self.root, "release", "--version", POOL, *options, codes=(0, 2))
        if result.exit_code:
            assert "no photo to release" in result.output, result.output
            return
        (table,) = (self.root / "releases" / POOL).glob("street*.csv")
        rows = pd.read_csv(table, dtype=str)
        released = dict(zip(rows.iloc[:, 0], rows["surface_type"] + "/" + rows["surface_quality"], strict=True))
        assert len(released) == len(rows) and released.items() <= self.expected().items()
        assert len(self.expected()) - len(released) <= len(self.deleted)
        assert options or not released.keys() & self.deleted

    @rule(where=st.sampled_from([f"releases/{POOL}", f"data/versions/{POOL}/annotated/asphalt/good", "annotations"]))
    def leave_a_note(self, where):
        if (self.root / where).is_dir():
            self._write(self.root / where / f"note{next(self.numbers)}.md", f"Remember {next(self.numbers)}")

    @precondition(lambda self: (self.root / "releases" / POOL / "README.md").exists())
    @rule()
    def edit_the_card(self):
        card = self.root / "releases" / POOL / "README.md"
        before = card.read_bytes()
        self.own_files = [content for content in self.own_files if content != before]
        self._write(card, f"{before.decode()}\nThanks to helper {next(self.numbers)}.\n")

    @rule(
        arguments=st.sampled_from([["run"], ["run", "--refresh"], ["release"], ["run-step", "7", "--force"]]),
        writes=st.integers(0, 60),
    )
    def kill(self, arguments, writes):
        killed(self.root, [*arguments, "--version", POOL], writes)

    @rule()
    def lose_data(self):
        lost = contents(self.root / "data")
        shutil.rmtree(self.root / "data", ignore_errors=True)
        self.own_files = [content for content in self.own_files if content not in lost]

    @rule()
    def switch_cron(self):
        """While it is off, changes pile up before a run sees them."""
        self.cron_is_on = not self.cron_is_on

    @invariant()
    def status_and_dry_run_agree_with_the_run(self):
        if self.cron_is_on:
            self._check_run(self.root, SET)
        else:
            self._check_run(self._copy("look"), SET)

    def _check_run(self, root, version, *options):
        steps = json.loads(command(root, "status", "--version", version, "--json").stdout)["steps"]
        command(root, "status")
        foreseen = command(root, "run", "--version", version, "--dry-run", *options).stdout
        command(root, "run", "--version", version, *options)
        ran = json.loads((root / "data" / "logs" / version / "last_run.json").read_text())["ran"]
        assert bool(ran) == ("Would run" in foreseen), (ran, foreseen)
        assert options or bool(ran) == any(step["state"] in ("missing", "stale") for step in steps), (ran, steps)
        assert not [step for step in ran if step not in foreseen], (ran, foreseen)
        assert surfacevis.run(root, version).ran == []
        surfacevis.run(root, POOL)
        assert self._labels(root) == self.expected()

    def teardown(self):
        with self.stack:
            if self.site and not sys.exception():
                self._compare_with_a_rebuild()

    def _compare_with_a_rebuild(self):
        assert not set(self.own_files) - contents(self.root), "a file of the user's is gone"
        for version in TABLES:
            command(self.root, "run", "--version", version, "--refresh")
        rebuilt = self._copy("rebuilt", "data", "releases")
        for version, names in TABLES.items():
            waiting = surfacevis.run(rebuilt, version).waiting
            assert waiting == surfacevis.run(self.root, version).waiting
            for name in names if version == POOL or not waiting else ():
                ours, theirs = (self._table(root, name, version) for root in (self.root, rebuilt))
                pd.testing.assert_frame_equal(ours, theirs, obj=f"{name} of {version}")
        for folder in ("batches", "annotated"):
            assert self._files(self.root, folder) == self._files(rebuilt, folder)

    def _table(self, root, name, version):
        table = surfacevis.read_table(root, name, version)
        if name in ("downloads", "labels"):
            # We keep our copy of a photo that the service has since deleted, and a rebuild cannot get one.
            of_the_copy = table.columns.intersection(["path", "reason", "creator", "licence", "page_url"])
            table.loc[table["image_id"].isin(self.deleted), of_the_copy] = None
        return table.sort_values(table.columns[0], ignore_index=True)

    def _files(self, root, name):
        folder = root / "data" / "versions" / POOL / name
        files = (path for path in folder.rglob("[!.]*") if path.suffix in (".jpg", ".json", ".xml"))
        return {path.relative_to(folder): path.read_bytes() for path in files if path.stem not in self.deleted}

    def expected(self):
        return {
            photo: label for photo, label in (self.answers | self.corrections).items() if photo not in self.withdrawn
        }

    def _labels(self, root):
        labels = surfacevis.read_table(root, "labels", POOL)
        return dict(zip(labels["image_id"], labels["surface_type"] + "/" + labels["surface_quality"], strict=True))

    def _handed_out(self):
        return set(self.site.ledger(POOL).rows("handout")["image_id"])

    def _photo_files(self):
        return list((self.root / "photos").rglob("*.jpg"))

    def _write(self, path, text):
        path.write_text(text)
        self.own_files.append(text.encode())

    def _copy(self, name, *without):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        return shutil.copytree(self.root, self.folder / name, ignore=shutil.ignore_patterns(*without))


def pick(choices, which):
    return sorted(choices)[which % len(choices)]


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file()}
