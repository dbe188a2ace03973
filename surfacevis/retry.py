"""The one policy for repeating a failed request, to any server."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from urllib3.exceptions import InvalidHeader, MaxRetryError
from urllib3.util import Retry

T = TypeVar("T")

MAX_BACKOFF = 20  # times the first wait
MAX_RETRY_AFTER_S = 120  # a server that asks for longer is left to a later run


class TransientError(Exception):
    """A request failed, and may work when repeated."""

    min_tries = 0
    """For a kind of failure that deserves more tries than its request was given."""

    def __init__(self, message: str = "", retry_after_s: float = 0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


def retry(
    attempt: Callable[[], T],
    *,
    tries: int,
    first_wait_s: float,
    wait: Callable[[TransientError, float], object] = lambda _, seconds: time.sleep(seconds),
) -> T:
    """Repeat `attempt` while it raises `TransientError`, and pass the last one on.

    The wait is the server's Retry-After, or else doubles from `first_wait_s`.
    """
    number = 0
    while True:
        number += 1
        try:
            return attempt()
        except TransientError as error:
            if number >= max(tries, error.min_tries) or error.retry_after_s > MAX_RETRY_AFTER_S:
                raise
            wait(error, error.retry_after_s or first_wait_s * min(2 ** (number - 1), MAX_BACKOFF))


def retry_after_s(headers: Mapping[str, str]) -> float:
    """The Retry-After header, whether seconds or a date. 0 if there is none."""
    try:
        return Retry(0).parse_retry_after(headers.get("Retry-After", "0").partition(".")[0])
    except InvalidHeader:
        return 0


def never_connected(error: Exception) -> bool:
    """Whether this error of `requests` came before anything was sent."""
    return bool(error.args) and isinstance(error.args[0], MaxRetryError)
