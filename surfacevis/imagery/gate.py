"""Rate limiting for one host: request rate, 24-hour budget, pauses and blocks. Shared by all threads and runs."""

import json
import random
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from surfacevis.errors import TryLaterError
from surfacevis.files import PARTIAL_PREFIX, write_json
from surfacevis.runner.executor import wait
from surfacevis.runner.workspace import FORMAT, Workspace, check_format

MINUTES_A_DAY = 24 * 60
JITTER = 0.1


class Gate:
    """Every request to the host passes through here. `role` separates services that share a host, as behind a proxy."""

    def __init__(self, workspace: Workspace, url: str, role: str, halt: threading.Event) -> None:
        self.host = urlsplit(url).netloc.rpartition("@")[2].lower()
        self._name = re.sub(r"[^\w.-]", "_", f"{self.host}-{role}")
        self._path = workspace.data / "hosts" / self._name / "state.json"
        self._workspace = workspace
        self._settings = workspace.settings.imagery
        self._halt = halt
        self._turn = threading.Lock()

    def wait_until_open(self) -> None:
        """Wait until a pause is over. Raises if the host has blocked us."""
        while (delay := self._closed_for(self._read())) > 0:
            wait(self._halt, delay)

    def spend(self) -> None:
        """Wait until the request rate allows a request, and count it. Raises when the budget is used up."""
        interval = 60 / self._settings.tiles_per_minute
        with self._turn:
            while True:
                wait(self._halt, 0)
                with self._changing() as state:
                    paused = self._closed_for(state)
                    self._require_budget(state)
                    now = time.time()
                    # abs(), or a clock that was set back would hold the next request until it had caught up.
                    delay = max(paused, interval * state["jitter"] - abs(now - state["last_request"]))
                    if delay <= 0:
                        minute = str(int(now // 60))
                        state["requests"][minute] = state["requests"].get(minute, 0) + 1
                        state.update(last_request=now, jitter=1 + JITTER * random.random())
                        return
                wait(self._halt, delay)

    def pause(self, seconds: float) -> None:
        """Make all workers wait."""
        with self._changing() as state:
            state["paused_until"] = max(state["paused_until"], time.time() + seconds)

    def block(self, why: str, seconds: float | None = None) -> TryLaterError:
        """Remember a block. Returns the error to raise."""
        self._halt.set()
        until = time.time() + (self._settings.block_hours * 3600 if seconds is None else seconds)
        with self._changing() as state:
            if until > state["blocked_until"]:
                state.update(blocked_until=until, why=why)
        return self._blocked(state)

    def summary(self) -> str:
        """What is left of the budget. Raises during a block."""
        state = self._read()
        self._closed_for(state)
        left = max(0, self._settings.tiles_per_day - sum(state["requests"].values()))
        return f"{left:,} of {self._settings.tiles_per_day:,} tile requests are left for now"

    def _closed_for(self, state: dict[str, Any]) -> float:
        if state["blocked_until"] > time.time():
            raise self._blocked(state)
        return state["paused_until"] - time.time()

    def _blocked(self, state: dict[str, Any]) -> TryLaterError:
        return TryLaterError(
            f"{self.host} has blocked this IP address for now ({state['why']}). More requests would prolong the "
            f"block, so no request is made until {_clock_time(state['blocked_until'])}. Finished work is kept; run "
            f"again then. To try sooner, delete {self._workspace.relative(self._path)}."
        )

    def _require_budget(self, state: dict[str, Any]) -> None:
        counted = 0
        for minute in sorted(state["requests"], key=int, reverse=True):
            counted += state["requests"][minute]
            if counted >= self._settings.tiles_per_day:
                raise TryLaterError(
                    f"The budget of {self._settings.tiles_per_day:,} tile requests in 24 hours for {self.host} is "
                    f"spent (imagery.tiles_per_day). Finished work is kept; run again after "
                    f"{_clock_time((int(minute) + MINUTES_A_DAY + 1) * 60)}."
                )

    def _read(self) -> dict[str, Any]:
        state: dict[str, Any] = {"format": FORMAT, "requests": {}, "last_request": 0, "jitter": 1}
        state.update(paused_until=0, blocked_until=0, why="")
        try:
            state.update(json.loads(self._path.read_bytes()))
        except (FileNotFoundError, ValueError):  # a power cut can leave the file empty
            return state
        check_format(state, self._path)
        oldest = time.time() // 60 - MINUTES_A_DAY
        state["requests"] = {minute: count for minute, count in state["requests"].items() if int(minute) >= oldest}
        return state

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Any]]:
        with self._workspace.lock(f"host-{self._name}", wait=True):
            state = self._read()
            yield state
            for partial in self._path.parent.glob(f"{PARTIAL_PREFIX}*"):
                partial.unlink()
            write_json(self._path, state)


def _clock_time(seconds: float) -> str:
    """Local time, rounded up to the minute."""
    return f"{datetime.fromtimestamp(seconds + 59).astimezone():%Y-%m-%d %H:%M %Z}"
