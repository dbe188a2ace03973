"""Threads that all stop at the first error."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class HaltedError(Exception):
    """Another worker has met the error that ends the work."""


def wait(halt: threading.Event, seconds: float) -> None:
    if halt.wait(seconds):
        raise HaltedError


def concurrently(
    work: Callable[[Item], Result], items: Iterable[Item], halt: threading.Event, *, workers: int, queued: int = 0
) -> Generator[Result, None, None]:
    """Results in any order. Items are drawn only as they are needed, so a caller who stops early wastes little.

    After an error, answers that are on their way are still worked through: they have been paid for.
    """
    errors: list[Exception] = []
    finished: SimpleQueue[Future[Result]] = SimpleQueue()

    def guarded(item: Item) -> Result:
        wait(halt, 0)
        try:
            return work(item)
        except Exception as error:
            errors.append(error)
            halt.set()
            raise

    pool = ThreadPoolExecutor(workers)
    pending = 0
    try:
        try:
            for item in items:
                pool.submit(guarded, item).add_done_callback(finished.put)
                pending += 1
                if pending >= workers + queued:
                    pending -= 1
                    yield finished.get().result()
            while pending:
                pending -= 1
                yield finished.get().result()
        finally:
            if pending:
                halt.set()
            pool.shutdown(cancel_futures=True)
            halt.clear()
    except HaltedError as halted:
        raise next((error for error in errors if not isinstance(error, HaltedError)), halted) from None
