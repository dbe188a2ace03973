"""Kill, starve and interrupt real runs, and check that each resumes to what an undisturbed run gives.

Usage: python -m scripts.endurance [--kills 100]. It needs the real test data and PostGIS, and root for the full disk.
"""

import base64
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from urllib.parse import quote, quote_plus

import click
import pandas as pd
import psutil

from scripts.benchmarks.harness import SURFACEVIS, real_data
from tests.postgis import PASSWORD, running_server
from tests.roads.world import read_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary
from tests.towns import Site, photos_on

VERSION = "night"
TABLES = ["test-images", "tiles", "images", "matches", "selection", "downloads", "labels"]
SECRET_FILES = {"mapillary_token.txt", "database_credential.py"}


class Trial:
    """Workspaces on one extract and one stand-in server, each taken through steps 0–7 with scripted answers."""

    def __init__(self, folder, server, extract, database=None, seed=0):
        self.folder, self.server, self.extract, self.database = folder, server, extract, database
        self.dice, self.counts, self.slowest_stop = random.Random(seed), Counter(), 0.0
        self._numbers = count()
        self._durations = []
        self.expected = self._contents(self.finish(self.site(), self._undisturbed))

    def site(self, parent=None):
        site = Site((parent or self.folder) / f"workspace-{next(self._numbers)}", self.server, self.extract)
        west, south = self.server.photos[["lon", "lat"]].quantile(0.05)
        site.set(
            imagery=self.server.settings(timeout_s=2),
            test_cities=[{"name": "Edge", "area": [west, south, west + 0.001, south + 0.001]}],
        )
        site.version(VERSION, extends="city", selection={"per_class": 8})
        if self.database:
            self.database.write_credential(site.root)
        return site

    def finish(self, site, attempt):
        """Repeat `attempt(site, phase)`, which gives an exit code, up to the hand-out and again after the answers."""
        for phase in (0, 1):
            while True:
                finished, start = finished_units(site.root), len(self.server.log)
                code = attempt(site, phase)
                asked = {request.key for request in self.server.log[start:] if request.kind != "lookup"}
                assert not asked & finished, f"fetched again: {asked & finished}"
                self.counts["faulty responses"] += sum(bool(request.fault) for request in self.server.log[start:])
                if code == 0:
                    break
            if phase == 0:
                assert site.answer(VERSION)
        return site

    def check(self, site):
        found = self._contents(site)
        assert not (differing := [name for name in found if found[name] != self.expected[name]]), (site.root, differing)
        self.counts["workspaces compared"] += 1

    def signals(self, times, *numbers):
        """Send one of the signals at a random moment of each run, until so many have hit."""
        hits = 0

        def attempt(site, phase):
            nonlocal hits
            process = self._start(site)
            if hits < times and self._reaches_a_random_moment(process, phase):
                number, sent = self.dice.choice(numbers), time.monotonic()
                process.send_signal(number)
                code = self._wait(process, {0, -number, 128 + number, 1 if number == signal.SIGINT else 0})
                self.slowest_stop = max(self.slowest_stop, time.monotonic() - sent)
                hits += code != 0
                self.counts[signal.Signals(number).name] += code != 0
                return code
            return self._wait(process, {0})

        while hits < times:
            self.check(self.finish(self.site(), attempt))

    def full_disks(self, times):
        """Fill a real file system at a random moment of each run, until so many runs have failed."""
        disk = self.folder / "disk"
        disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", disk], check=True)

        def attempt(site, phase):
            process = self._start(site)
            if self.counts["full disks"] < times and self._reaches_a_random_moment(process, phase):
                subprocess.run(["dd", "if=/dev/zero", f"of={disk / 'filler'}", "bs=64k"], capture_output=True)
            if code := self._wait(process, {0, 1}):
                assert "The disk is full" in process.said, process.said
                self.counts["full disks"] += 1
            (disk / "filler").unlink(missing_ok=True)
            return code

        try:
            while self.counts["full disks"] < times:
                site = self.finish(self.site(disk), attempt)
                self.check(site)
                shutil.move(site.root, self.folder)
        finally:
            subprocess.run(["umount", disk], check=True)

    def restarts(self, times):
        """Crash the database while a run is connected to it."""
        busy = "SELECT 1 FROM pg_stat_activity WHERE datname = %s"

        def attempt(site, phase):
            process = self._start(site)
            while self.counts["database restarts"] < times and process.poll() is None:
                if self.database.server.sql(busy, self.database.name) and self.dice.random() < 0.2:
                    self.database.server.restart()
                    self.counts["database restarts"] += 1
                    break
                time.sleep(0.02)
            return self._wait(process, {0, 75})

        while self.counts["database restarts"] < times:
            self.check(self.finish(self.site(), attempt))

    def _reaches_a_random_moment(self, process, phase):
        """Moments count in CPU time, so that they spread over the whole run however busy the machine is."""
        moment = self.dice.uniform(0, self._durations[phase])
        while process.poll() is None and _cpu_seconds(process) < moment:
            time.sleep(0.005)
        return process.poll() is None

    def _undisturbed(self, site, phase):
        process, spent = self._start(site), 0
        while process.poll() is None:
            spent = _cpu_seconds(process)
            time.sleep(0.02)
        self._durations.append(spent)
        return self._wait(process, {0})

    def _start(self, site):
        command = [*SURFACEVIS, "-C", site.root, "run", "--version", VERSION]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def _wait(self, process, codes):
        """The pipe closes only when the run's child processes have ended too."""
        process.said = process.communicate(timeout=300)[0]
        with (self.folder / "output.txt").open("a") as output:
            output.write(process.said)
        assert process.returncode in codes and "A fault in surfacevis" not in process.said, process.said
        return process.returncode

    def _contents(self, site):
        tables = {name: site.table(name, VERSION).drop(columns="at", errors="ignore").to_csv() for name in TABLES}
        pictures = {path.relative_to(site.root): path.read_bytes() for path in site.root.glob("data/**/[!.]*.jpg")}
        return tables | {"pictures": pictures, "tasks": site.tasks(VERSION, "all")}


def _cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


def finished_units(root):
    tiles = {path.parent.name for path in root.glob("data/tiles/**/[!.]*.parquet")}
    return tiles | {path.stem for path in root.glob("data/photos/**/[!.]*.jpg")}


def _spellings(secret):
    for text in {secret, quote(secret), quote(secret, safe=""), quote_plus(secret), repr(secret)[1:-1]}:
        yield from (text.encode(), text.encode("utf-16-le"), text.encode().hex().encode())
        # Base64 spells it in three ways, by where it starts. The ends depend on its neighbours.
        yield from (base64.b64encode(b" " * shift + text.encode())[4:-4] for shift in range(3))


def leaks(folder, allowed=SECRET_FILES):
    """The files that hold the token or the password."""
    needles = [*_spellings(TOKEN), *_spellings(TOKEN.split("|")[-1]), *_spellings(PASSWORD)]
    found = []
    for path in folder.rglob("*"):
        if path.is_file() and path.name not in allowed:
            content = path.read_bytes()
            if path.suffix == ".parquet" and content.endswith(b"PAR1") and len(content) > 4:
                content += pd.read_parquet(path).to_csv().encode()
            found += [path] if any(needle in content for needle in needles) else []
    return found


@click.command(help=__doc__)
@click.option("--kills", default=100, help="How many for each engine. The other trials are sized to match.")
@click.option("--engine", "engines", type=click.Choice(["embedded", "postgis"]), multiple=True)
def main(kills, engines):
    os.environ.pop("MAPILLARY_TOKEN", None)
    extract = real_data() / "street" / "osm" / "heidelberg.osm.pbf"
    photos = photos_on(read_osm(extract), 20_000)
    for engine in engines or ("embedded", "postgis"):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surfacevis-endurance-")))
            database = stack.enter_context(running_server()).new_database() if engine == "postgis" else None
            server = stack.enter_context(Mapillary(photos, latency_s=0.05))
            trial = Trial(folder, server, extract, database)
            trial.signals(kills, signal.SIGKILL)
            click.echo(f"{engine}, killed: {dict(+trial.counts)}")
            server.fault_rate, server.stall_s = 0.2, 3
            trial.signals(kills // 10, signal.SIGKILL)
            trial.slowest_stop = 0
            trial.signals(kills // 10, signal.SIGINT, signal.SIGTERM)
            server.fault_rate = 0
            if database:
                trial.restarts(kills // 20)
            if os.geteuid() == 0:
                trial.full_disks(kills // 10)
            else:
                click.echo("Not root, so the full disk was left out.")
            click.echo(f"{engine}, in all: {dict(+trial.counts)}; slowest stop {trial.slowest_stop:.2f} s")
            assert trial.slowest_stop < 2
            assert {path.name for path in leaks(folder, allowed=())} <= SECRET_FILES, leaks(folder)
            click.echo(
                f"{engine}: no secret in {sum(path.is_file() for path in folder.rglob('*')):,} files or any output"
            )
            sys.stdout.flush()


if __name__ == "__main__":
    main()
