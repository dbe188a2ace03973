"""Timing one contender in a process of its own.

A benchmark module has `rows(folder: Path, scale: int) -> Iterator[Row]`. `folder` is empty scratch space, and `scale`
is 1 for the small size and 10 for the large one. It checks that the contenders' results agree before it yields a row.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

import surfacevis

SURFACEVIS = [sys.executable, "-m", "surfacevis"]
QUICK = "SURFACEVIS_QUICK_BENCHMARK"  # the variable that `--quick` sets

# A child starts with its parent's peak memory on the books, so commands are started by this small one.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024]))
sys.exit(code)
"""


@dataclass
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    result: Any = None


@dataclass
class Row:
    work: str
    size: str
    ours: Timing | None = None
    """Through Python, without start-up."""
    command: Timing | None = None
    """The whole command."""
    peers: dict[str, Timing] = field(default_factory=dict)
    note: str = ""


_laps: list[tuple[float, float]] = []


@contextmanager
def stopwatch() -> Iterator[None]:
    """Marks the part of a function that `timed` counts: not its imports and set-up."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    yield
    _laps.append((time.perf_counter() - wall, sum(os.times()[:4]) - cpu))


def _measure(function: Callable[..., Any], arguments: tuple) -> Timing:
    result = function(*arguments)
    assert _laps, f"{function.__name__} has no `with stopwatch():`"
    peak_kb = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return Timing(*map(sum, zip(*_laps, strict=True)), peak_kb / 1024, result)


def timed(function: Callable[..., Any], *arguments: Any) -> Timing:
    """Call a module-level function in a fresh interpreter."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, function, arguments).result()


def timed_command(*arguments: object, env: dict[str, str] | None = None) -> Timing:
    """Run a program, start-up included. Its output is the result."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    assert done.returncode == 0, done.stderr
    return Timing(*json.loads(done.stdout), done.stderr)


def timed_cli(root: Path, *arguments: object) -> Timing:
    return timed_command(*SURFACEVIS, "-C", root, *arguments)


def timed_call(name: str, *arguments: Any, with_torch: bool = False, **options: Any) -> Timing:
    """Call `surfacevis.NAME` in a fresh interpreter, which has loaded pandas, and torch if asked to."""
    return timed(_call, name, ["pandas", "pyarrow.parquet", *["timm"] * with_torch], arguments, options)


def _call(name: str, libraries: list[str], arguments: tuple, options: dict[str, Any]) -> Any:
    function = getattr(surfacevis, name)
    for library in libraries:
        import_module(library)
    with stopwatch():
        result = function(*arguments, **options)
    return None if "timm" in libraries else result  # a model would take torch into the parent


@contextmanager
def watching(pid: int, every_s: float) -> Iterator[list[tuple[float, float]]]:
    """Samples of the memory of a process's descendants, in MB: without mapped files, and with all counted once."""
    samples, done = [(0.0, 0.0)], threading.Event()

    def watch() -> None:
        while not done.wait(every_s):
            with suppress(psutil.NoSuchProcess):
                each = [child.memory_full_info() for child in psutil.Process(pid).children(recursive=True)]
                samples.append((sum(m.rss - m.shared for m in each) / 2**20, sum(m.pss for m in each) / 2**20))

    threading.Thread(target=watch).start()
    try:
        yield samples
    finally:
        done.set()


def is_quick() -> bool:
    return QUICK in os.environ


def best_of(times: int, measure: Callable[[], Timing], *, is_cheap: bool = False) -> Timing:
    """With `--quick`, only what is cheap is repeated."""
    repeats = 1 if is_quick() and not is_cheap else times
    return min((measure() for _ in range(repeats)), key=lambda timing: timing.seconds)


def real_data() -> Path:
    folder = os.environ.get("SURFACEVIS_TEST_DATA")
    if not folder:
        sys.exit("The benchmarks need the real test data: set SURFACEVIS_TEST_DATA.")
    return Path(folder).resolve()
