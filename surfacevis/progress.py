"""Progress and logs, on standard error. Bars appear only on a terminal."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("surfacevis")
log.setLevel(logging.DEBUG)  # each handler chooses: the terminal shows INFO, a run's log file everything
show_bars = True


@contextmanager
def bar(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """A bar with a time estimate. Yields the function that advances it."""
    if not (show_bars and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(escape(description), total=total)
        yield lambda amount: progress.advance(task, amount)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items under a bar."""
    with bar(description, len(items) if total is None and isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
