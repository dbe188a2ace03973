"""Doing many units of work at once: in threads, or on a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import TypeVar

from surfacevis.errors import SurfacevisError, TryLaterError, UserError
from surfacevis.extras import require_extra

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PATIENCE_S = 30  # for a cluster that has no workers


def in_threads(work: Callable[[T], R], units: Iterable[T], workers: int = CORES) -> Iterator[R]:
    """Yield results as they finish. Units are drawn only as workers come free, and none starts after an error."""
    with ThreadPoolExecutor(workers) as executor:
        yield from _as_finished(executor, work, units, workers)


def side_by_side(work: Callable[[T], R], units: Iterable[T]) -> list[R]:
    """The results in order, for a few pieces of array work."""
    with ThreadPoolExecutor(CORES) as executor:
        return list(executor.map(work, units))


def compute(work: Callable[[T], R], units: Iterable[T], scheduler: str | None, workers: int = CORES) -> Iterator[R]:
    """As `in_threads`, or on the Dask cluster at `scheduler`. There `work` must be picklable, and safe to repeat."""
    if scheduler is None:
        yield from in_threads(work, units, workers)
        return
    require_extra("distributed", "The setting 'dask_scheduler'")
    from distributed import Client, KilledWorker

    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except ValueError as error:
        raise UserError(f"dask_scheduler is {scheduler!r}: {error}. Give it as tcp://HOST:PORT.") from None
    except OSError:
        raise TryLaterError(f"The Dask scheduler {scheduler} does not answer. Start it, or unset it.") from None

    def require_workers() -> None:
        try:
            client.wait_for_workers(1, timeout=PATIENCE_S)
        except TimeoutError:
            raise TryLaterError(f"The Dask scheduler {scheduler} has no workers. Start some, and run again.") from None

    with client:
        try:
            require_workers()
            in_flight = 2 * sum(client.nthreads().values())
            yield from _as_finished(client.get_executor(pure=False), work, units, in_flight, require_workers)
        except KilledWorker:
            raise SurfacevisError(
                f"Several workers of {scheduler} died on the same unit of work. See their logs, and check their memory."
            ) from None
        except Exception:
            if client.status == "running":
                raise
            raise TryLaterError(
                f"The Dask scheduler {scheduler} went away. Finished work is kept: run again."
            ) from None


def _as_finished(
    executor: Executor,
    work: Callable[[T], R],
    units: Iterable[T],
    in_flight: int,
    when_silent: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    waiting = iter(units)
    running: set[Future[R]] = set()
    while running := running | {executor.submit(work, unit) for unit in islice(waiting, in_flight - len(running))}:
        finished, running = wait(running, PATIENCE_S, FIRST_COMPLETED)
        if not finished:
            when_silent()
        for future in finished:
            yield future.result()
