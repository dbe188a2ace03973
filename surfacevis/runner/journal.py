"""What a run leaves for a monitor: a log for each day, and a summary of the last run."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from surfacevis.errors import exit_code, explain, redact
from surfacevis.files import write_json
from surfacevis.progress import log
from surfacevis.runner.workspace import Workspace


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class _LogFile(logging.Handler):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        # A full disk is reported once, by the work that it stops.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as file:
            file.write(f"{_now()} {redact(record.getMessage())}\n")


@contextmanager
def journal(workspace: Workspace, version: str, result: Any) -> Iterator[None]:
    """Log the block, and sum it up with the fields of `result`. A killed run's summary stays at 'running'."""
    folder = workspace.data / "logs" / version
    summary = {"state": "running", "started_at": _now(), "pid": os.getpid(), "exit_code": None, "error": None}
    write_json(folder / "last_run.json", summary | vars(result))
    handler = _LogFile(folder / f"{_now()[:10]}.log")
    log.addHandler(handler)
    log.debug("Run started")
    try:
        yield
        summary |= {"state": "waiting" if result.waiting else "done", "exit_code": 0}
        log.debug("%s", result)
    except Exception as error:
        code = exit_code(error)
        summary |= {"state": "try_later" if code == 75 else "failed", "exit_code": code, "error": explain(error)}
        log.debug("Error: %s", summary["error"])
        raise
    finally:
        log.removeHandler(handler)
        with suppress(OSError):
            write_json(folder / "last_run.json", summary | vars(result) | {"finished_at": _now()})
