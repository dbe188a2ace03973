"""Doing many units of work at once: in threads, or on a Dask cluster."""

import os
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

from surfacevis.errors import SurfacevisError, TryLaterError, UserError
from surfacevis.extras import require_extra

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PATIENCE_S = 30  # for a cluster that has no workers


class HaltedError(Exception):
    """Another worker has met the error that ends the work."""


def wait(halt: threading.Event, seconds: float) -> None:
    """Sleep in a worker of `in_threads`, unless the work is ended meanwhile."""
    if halt.wait(seconds):
        raise HaltedError


def in_threads(
    work: Callable[[T], R],
    units: Iterable[T],
    workers: int = CORES,
    *,
    queued: int = 0,
    in_order: bool = False,
    halt: threading.Event | None = None,
) -> Generator[R, None, None]:
    """Yield results as they finish, or `in_order`. Only `queued` units are drawn ahead of the workers.

    An error, or a caller who stops early, sets `halt`: no unit starts, and those that `wait` on it give up.
    Others under way are finished, since their requests have been paid for.
    """
    halt = halt or threading.Event()
    errors: list[Exception] = []

    def guarded(unit: T) -> R:
        wait(halt, 0)
        try:
            return work(unit)
        except Exception as error:
            errors.append(error)
            halt.set()
            raise

    pool = ThreadPoolExecutor(workers)
    try:
        try:
            yield from _results(pool, guarded, units, workers + queued, in_order=in_order)
        except BaseException:
            halt.set()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            halt.clear()
    except HaltedError as halted:  # only now is the error that caused the halt sure to be in the list
        raise next((error for error in errors if not isinstance(error, HaltedError)), halted) from None


def map_in_threads(work: Callable[[T], R], units: Iterable[T]) -> list[R]:
    """The results in order, for a few pieces of array work."""
    units = list(units)
    return list(in_threads(work, units, queued=len(units), in_order=True))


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
            yield from _results(client.get_executor(pure=False), work, units, in_flight, when_silent=require_workers)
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


def _results(
    executor: Executor,
    work: Callable[[T], R],
    units: Iterable[T],
    in_flight: int,
    *,
    in_order: bool = False,
    when_silent: Callable[[], None] = lambda: None,
) -> Iterator[R]:
    due: SimpleQueue[Future[R]] = SimpleQueue()
    waiting, pending = iter(units), 0
    while True:
        for unit in islice(waiting, in_flight - pending):
            future = executor.submit(work, unit)
            pending += 1
            if in_order:
                due.put(future)
            else:
                future.add_done_callback(due.put)
        if not pending:
            return
        try:
            future = due.get(timeout=PATIENCE_S)
        except Empty:
            when_silent()
            continue
        pending -= 1
        yield future.result()
