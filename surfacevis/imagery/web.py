"""Requests to a photo service: limits on size and time, retries, and what each refusal means."""

import json
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import HTTPError

from surfacevis.config.imagery import Imagery
from surfacevis.errors import SurfacevisError, TryLaterError, UserError, redact
from surfacevis.files import MEGABYTE
from surfacevis.imagery.gate import Gate
from surfacevis.imagery.source import FaultError
from surfacevis.retry import MAX_RETRY_AFTER_S, TransientError, never_connected, retry, retry_after_s
from surfacevis.runner.executor import wait

T = TypeVar("T")

TRIES = 10  # if one reply in five is faulty, only one request in ten million fails every try
BATCH_TRIES = 5  # for requests that have a fallback
BUSY_BACKOFF = 5  # multiplies the usual wait, if a busy host sends no Retry-After
RATE_LIMIT_BLOCK_S = 900
HTML_REPLIES_THAT_MEAN_A_BLOCK = 5
TIMEOUTS_FOR_A_WHOLE_BODY = 10
MAX_JSON_MB = 16


class TooLargeError(Exception):
    """A body is over its limit."""


class UnreachableError(FaultError):
    """No connection could be made, so the problem is not specific to one photo."""

    min_tries = TRIES  # asking in another way would not help


class HostDownError(TryLaterError):
    def __init__(self, gate: Gate, fault: FaultError) -> None:
        super().__init__(
            f"Cannot reach {gate.host} ({fault}). Check the network and the addresses under `imagery`, or try again "
            "later. Finished work is kept."
        )
        self.gate = gate


class BusyError(FaultError):
    """The host asks all workers to slow down."""

    min_tries = TRIES

    def __init__(self, message: str, retry_after_s: float = 0, *, is_rate_limit: bool = True) -> None:
        super().__init__(message, retry_after_s)
        self.is_rate_limit = is_rate_limit


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_html(self) -> bool:
        return "html" in self.headers.get("Content-Type", "") or self.body[:64].lstrip().startswith(b"<")

    @property
    def retry_after_s(self) -> float:
        return retry_after_s(self.headers)

    @property
    def is_refusal(self) -> bool:
        """A 4xx status other than 'not found' and the temporary ones."""
        return 400 <= self.status < 500 and self.status not in (404, 408, 425, 429)

    def json(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object."""
        try:
            value = json.loads(self.body) if self.body[:64].lstrip().startswith(b"{") else {}
        except (ValueError, RecursionError):
            return {}
        return value

    def content(self) -> bytes:
        """The body of a good answer. Any other is a fault."""
        if self.status in (429, 503):
            raise BusyError(f"status {self.status}", self.retry_after_s, is_rate_limit=self.status == 429)
        if self.status not in (200, 204):
            raise FaultError(f"status {self.status}")
        if self.is_html and self.body:
            raise FaultError("a web page in place of data")
        return self.body


class Client:
    """At most `connections` requests at once, to all hosts together."""

    def __init__(self, settings: Imagery, connections: int, halt: threading.Event) -> None:
        self._settings = settings
        self._halt = halt
        self._connections = threading.Semaphore(connections)
        self._html_replies_in_a_row = 0
        self._probe = threading.Lock()
        self._session = requests.Session()
        self._session.headers["User-Agent"] = "surfacevis (road surface datasets)"
        self._session.max_redirects = 5
        # Proxies and certificates, once for each host: reading them costs more than the rest of a request.
        self._environment: Callable[[str, str], Any] = cache(
            lambda scheme, host: self._session.merge_environment_settings(f"{scheme}://{host}", {}, True, None, None)
        )
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=connections))

    def retrying(self, gate: Gate, attempt: Callable[[], T], tries: int = TRIES) -> T:
        """Repeat an attempt while it raises `FaultError`. A busy host holds back every worker, not only this one."""

        def pause(fault: TransientError, seconds: float) -> None:
            if isinstance(fault, BusyError):
                gate.pause(fault.retry_after_s or BUSY_BACKOFF * seconds)
            else:
                wait(self._halt, seconds)

        try:
            return retry(attempt, tries=tries, first_wait_s=self._settings.retry_wait_s, wait=pause)
        except BusyError as busy:
            _slow_down(gate, busy)
            if busy.is_rate_limit:
                raise gate.block(f"its rate limit: {busy}", RATE_LIMIT_BLOCK_S) from None
            raise HostDownError(gate, busy) from None
        except UnreachableError as fault:
            raise HostDownError(gate, fault) from None

    def get_tile(self, gate: Gate, url: str, *, max_mb: float, blocks_by_login: bool, **options: Any) -> Reply:
        """One request from the budget.

        With `blocks_by_login`, the host blocks an address by sending it to a login page, so a redirect raises. A single
        HTML reply may be a glitch, so after one, requests are sent one at a time until a reply is not HTML.
        """
        gate.spend()
        with self._probe if self._html_replies_in_a_row else nullcontext():
            reply = self.get(gate, url, max_mb=max_mb, is_counted=True, allow_redirects=not blocks_by_login, **options)
            is_login_page = blocks_by_login and reply.status == 200 and reply.is_html and bool(reply.body)
            self._html_replies_in_a_row = self._html_replies_in_a_row + 1 if is_login_page else 0
            if self._html_replies_in_a_row >= HTML_REPLIES_THAT_MEAN_A_BLOCK:
                raise gate.block("it sends a web page in place of every tile")
        return reply

    def get_json(self, gate: Gate, url: str, **options: Any) -> Reply:
        try:
            return self.get(gate, url, max_mb=MAX_JSON_MB, **options)
        except TooLargeError:
            raise FaultError(f"an answer of more than {MAX_JSON_MB} MB") from None

    def get(
        self,
        gate: Gate,
        url: str,
        *,
        max_mb: float,
        allow_redirects: bool = False,
        is_counted: bool = False,
        **options: Any,
    ) -> Reply:
        """One request. The library's errors quote the address, which may hold the token, so none is passed on."""
        with self._connections:
            gate.wait_until_open()
            if not is_counted:  # a request that was already counted is sent, even if another worker has halted
                wait(self._halt, 0)
            try:
                prepared = self._session.prepare_request(requests.Request("GET", url, **options))
                sending = self._environment(*urlsplit(url)[:2]) | {"timeout": self._settings.timeout_s}
                with self._session.send(prepared, allow_redirects=allow_redirects, **sending) as response:
                    if 300 <= response.status_code < 400 and not allow_redirects:
                        raise _redirected(gate, url, response.headers.get("Location", ""))
                    reply = Reply(response.status_code, response.headers, self._body(response, max_mb))
            except (requests.RequestException, HTTPError, ValueError) as error:
                raise _fault(error) from None
            if reply.retry_after_s and reply.status in (429, 503):
                # Before this connection is handed to a waiting worker.
                _slow_down(gate, BusyError(f"status {reply.status}", reply.retry_after_s))
        return reply

    def _body(self, response: requests.Response, max_mb: float) -> bytes:
        deadline = time.monotonic() + self._settings.timeout_s * TIMEOUTS_FOR_A_WHOLE_BODY
        pieces, length = [], 0
        while piece := response.raw.read1(MEGABYTE, decode_content=True):
            pieces.append(piece)
            length += len(piece)
            if length > max_mb * MEGABYTE:
                raise TooLargeError
            if time.monotonic() > deadline:
                raise FaultError("a time-out")
        response.content  # noqa: B018 - marks the body as read, so that the connection is kept
        return b"".join(pieces)


def _redirected(gate: Gate, url: str, location: str) -> SurfacevisError:
    asked, target = urlsplit(url), urlsplit(location)
    if target.netloc and target.path == asked.path and target[:2] != asked[:2]:
        moved_to = redact(f"{target.scheme}://{target.netloc.rpartition('@')[2]}")
        return UserError(f"{gate.host} has moved to {moved_to}. If you trust that address, give it under `imagery`.")
    return gate.block("it redirects requests, probably to a login page")


def _slow_down(gate: Gate, busy: BusyError) -> None:
    """Obey Retry-After. A long one ends the run, and is remembered."""
    if busy.retry_after_s > MAX_RETRY_AFTER_S:
        raise gate.block(f"{busy}, with a long Retry-After", min(busy.retry_after_s, 7 * 24 * 3600)) from None
    gate.pause(busy.retry_after_s)


def _fault(error: Exception) -> FaultError:
    if isinstance(error, requests.exceptions.SSLError):
        return UnreachableError("its certificate or encryption failed")
    if never_connected(error):
        return UnreachableError("no connection")
    return FaultError("a time-out" if "Timeout" in type(error).__name__ else "a broken answer")


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


# These loggers print whole URLs, including the token, if the calling program enables them.
for _name in ("urllib3.connectionpool", "urllib3.connection"):
    logging.getLogger(_name).addFilter(_redact_record)
