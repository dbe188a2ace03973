"""A real Dask scheduler with two worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest


@contextmanager
def two_workers():
    """Gives a client. The workers have no nanny, so a killed one stays dead."""
    distributed = pytest.importorskip("distributed")
    with ExitStack() as stack:
        options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "processes": False}
        cluster = stack.enter_context(distributed.LocalCluster(n_workers=0, **options))
        client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        for _ in range(2):
            worker = subprocess.Popen([*command, "--host=127.0.0.1", "--nthreads=1", "--no-dashboard"])
            stack.enter_context(worker)
            stack.callback(worker.kill)
        client.wait_for_workers(2, timeout=120)
        yield client


def with_a_worker_killed(client, work):
    """The result of `work`. A stopped worker keeps the units it is given, so the kill is sure to come midway."""
    address, pid = client.run(os.getpid).popitem()
    os.kill(pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as background:
        running = background.submit(work)
        try:
            while not (running.done() or client.processing()[address]):
                time.sleep(0.005)
            assert not running.done()
        finally:
            os.kill(pid, signal.SIGKILL)
        return running.result()
