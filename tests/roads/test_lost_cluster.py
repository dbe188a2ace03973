"""A Dask cluster that fails midway ends the run, where Dask alone would wait for ever."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from surfacevis.errors import TryLaterError
from surfacevis.runner import executor

pytest.importorskip("distributed")


@pytest.mark.parametrize(("victim", "message"), [("worker", "has no workers"), ("scheduler", "went away")])
def test_losing_the_last_worker_or_the_scheduler_means_try_later(tmp_path, monkeypatch, victim, message):
    contact, processes = tmp_path / "scheduler.json", {}
    options = {"scheduler": ["--port=0", "--dashboard-address=127.0.0.1:0"], "worker": ["--no-nanny", "--nthreads=1"]}
    with ExitStack() as stack:
        for role, own in options.items():
            common = ["--host=127.0.0.1", "--no-dashboard", f"--scheduler-file={contact}"]
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *common, *own]
            processes[role] = stack.enter_context(subprocess.Popen(command))
            stack.callback(processes[role].kill)
        while not (contact.exists() and contact.stat().st_size):
            assert processes["scheduler"].poll() is None
            time.sleep(0.05)

        results = executor.compute(time.sleep, [0.1] * 1000, json.loads(contact.read_text())["address"])
        next(results)
        monkeypatch.setattr(executor, "PATIENCE_S", 1)
        processes[victim].kill()
        with pytest.raises(TryLaterError, match=message):
            list(results)
