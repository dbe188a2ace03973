"""A client for OpenAI-compatible servers: it validates answers, caches them, and keeps to a budget."""

import hashlib
import json
import os
import re
import threading
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import HTTPError

from surfacevis.config.classifier import Vlm
from surfacevis.errors import SurfacevisError, TryLaterError, UserError, protect, redact
from surfacevis.files import write_json
from surfacevis.imagery.web import Reply
from surfacevis.prediction.prompt import Question
from surfacevis.progress import log
from surfacevis.retry import TransientError, retry

TRIES = 4
INVALID_IN_A_ROW = 5
MAX_ANSWER_BYTES = 1_000_000
_TRANSIENT_STATUSES = (408, 409, 429)
# How llama.cpp, Ollama, vLLM and OpenAI say that a prompt has too many tokens or pictures.
_TOO_LONG = re.compile(r"context[ _](size|length|window)|maximum model length|at most \d+ image", re.IGNORECASE)
_NO_PICTURES = re.compile(r"image input is not supported|not a multimodal model|required for image input")


class _PromptTooLongError(Exception):
    """The message is the server's."""


class _LimitMisnamedError(Exception):
    """The server wants `max_completion_tokens`."""


class Client:
    """Safe to share between threads. After an error that concerns every photo, `stop` holds it and nothing is sent."""

    def __init__(self, settings: Vlm, cache: Path, budget: int) -> None:
        self.settings, self._cache, self._budget = settings, cache, budget
        self.requests = self.tokens = self._invalid_in_a_row = 0
        self.stop: SurfacevisError | None = None
        self._halt, self._counting = threading.Event(), threading.Lock()
        self._max_examples: int | None = None  # known once the server has refused more
        self._limit_name = "max_tokens"  # the only name that Ollama reads, and one that newer OpenAI models refuse
        self._host = urlsplit(settings.url).hostname
        self._key = protect(os.environ.get(settings.api_key_variable, "").strip())

    def cached(self, question: Question, photo: Path) -> str | None:
        try:
            return question.read(json.loads(self._cache_file(question, photo).read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def ask(self, question: Question, photo: Path) -> str | None:
        """The grade, or `unusable`. None if the client has stopped, or if two answers were both invalid."""
        try:
            for _ in range(2):
                if answer := question.read(self._content(self._complete(question, photo))):
                    write_json(self._cache_file(question, photo), answer)
                    self._invalid_in_a_row = 0
                    return answer
            self._invalid_in_a_row += 1
            if self._invalid_in_a_row >= INVALID_IN_A_ROW:
                raise UserError(
                    f"{self.settings.model} gave no valid answer for {INVALID_IN_A_ROW} photos in a row. Choose "
                    "another model, or raise classifier.vlm.max_tokens if it thinks before it answers."
                )
        except SurfacevisError as error:
            self.stop = self.stop or error
            if self.requests < self._budget:  # at the end of the budget, requests under way may still finish
                self._halt.set()
        return None

    def _cache_file(self, question: Question, photo: Path) -> Path:
        """The key leaves out the example photos, so that new labels do not invalidate answers that were paid for."""
        asked = [self.settings.url, self.settings.model, question.instructions, bool(question.examples)]
        digest = hashlib.sha256(json.dumps([*asked, self.settings.detail]).encode() + photo.read_bytes()).hexdigest()
        return self._cache / digest[:2] / f"{digest}.json"

    def _complete(self, question: Question, photo: Path) -> dict[str, Any]:
        """The server's answer. If the server refuses the request's length or form, later requests are adapted too."""
        while True:
            asked = question.with_at_most(self._max_examples)
            try:
                return self._post(asked.request(photo, self._limit_name))
            except _LimitMisnamedError:
                self._limit_name = "max_completion_tokens"
            except _PromptTooLongError as refusal:
                self._shorten(len(asked.examples), refusal)

    def _shorten(self, refused_examples: int, refusal: _PromptTooLongError) -> None:
        advice = "Give it a larger context (OLLAMA_CONTEXT_LENGTH on Ollama, -c on llama.cpp)"
        if not refused_examples:
            raise UserError(f"{self._host} refuses even one picture as too long: {refusal}. {advice}.")
        fewer = refused_examples - 1 if refused_examples > 2 else 0  # a single example would bias the answer
        with self._counting:
            if self._max_examples is None or fewer < self._max_examples:
                self._max_examples = fewer
                log.warning(f"{self._host} says: {refusal}. Continuing with {fewer} examples. {advice} to send all.")

    def _post(self, body: dict[str, Any]) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            self._count_request()
            reply = self._send(body)
            if reply.status == 200 and isinstance(reply.json().get("choices"), list):
                return reply.json()
            self._raise_if_permanent(reply, body)
            said = _explanation(reply) or "no answer"
            problem = f"status {reply.status}: {said}" if reply.status else "no connection, or a time-out"
            raise TransientError(problem, reply.retry_after_s)

        try:
            return retry(
                attempt, tries=TRIES, first_wait_s=self.settings.retry_wait_s, wait=lambda _, s: self._halt.wait(s)
            )
        except TransientError as error:
            raise TryLaterError(
                f"{self._host} keeps failing ({error}). Check classifier.vlm.url, or try again later."
            ) from None

    def _count_request(self) -> None:
        variable = self.settings.api_key_variable
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{variable} has characters that are not valid in a key. Set it again.")
        if not self._key and self.settings.url == Vlm().url:
            raise UserError(f"Set {variable} to your key, or name another server in classifier.vlm.url.")
        with self._counting:
            if self._halt.is_set() or self.requests >= self._budget:
                raise TryLaterError(
                    f"The budget of {self._budget:,} requests is spent. Repeat the command to continue."
                )
            self.requests += 1

    def _send(self, body: dict[str, Any]) -> Reply:
        """A failed connection gives status 0. Its exception is dropped, because the text could contain the key."""
        try:
            with requests.post(
                f"{self.settings.url}/chat/completions",
                json=body,
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                timeout=(10, self.settings.timeout_s),
                allow_redirects=False,
                stream=True,
            ) as response:
                content = response.raw.read(MAX_ANSWER_BYTES, decode_content=True)
                return Reply(response.status_code, response.headers, content)
        except (requests.RequestException, HTTPError):
            return Reply(0, {}, b"")

    def _raise_if_permanent(self, reply: Reply, body: dict[str, Any]) -> None:
        details, said = _error(reply), _explanation(reply)
        if "insufficient_quota" in (details.get("code"), details.get("type")):
            raise UserError(f"The account at {self._host} has no credit (insufficient_quota). Add some, and run again.")
        if reply.status in (401, 403):  # its message may quote a part of the key
            raise UserError(f"{self._host} refuses the key in {self.settings.api_key_variable} ({reply.status}).")
        if "max_tokens" in body and "max_completion_tokens" in said and not _TOO_LONG.search(said):
            raise _LimitMisnamedError
        if reply.status not in _TRANSIENT_STATUSES and _TOO_LONG.search(
            f"{said} {details.get('code')} {details.get('type')}"
        ):
            raise _PromptTooLongError(said)
        if _NO_PICTURES.search(said):
            raise UserError(f"{self._host} takes no pictures: {said}. Choose a model that does in classifier.vlm.")
        if 300 <= reply.status < 500 and reply.status not in _TRANSIENT_STATUSES:
            raise UserError(
                f"{self._host} refuses the request (status {reply.status}) {said}. Check url and model under "
                "classifier.vlm; temperature, detail and json_schema can each be turned off there."
            )

    def _content(self, answer: dict[str, Any]) -> object:
        match answer:
            case {"usage": {"prompt_tokens": int(tokens)}}:
                with self._counting:
                    self.tokens += tokens
        match answer["choices"]:
            case [{"finish_reason": "length" | "content_filter"}, *_]:
                return None
            case [{"message": {"content": content}}, *_]:
                return content
        return None


def _error(reply: Reply) -> dict[str, Any]:
    error = reply.json().get("error", reply.json())  # older vLLM has no wrapper
    return error if isinstance(error, dict) else {"message": error}


def _explanation(reply: Reply) -> str:
    """The server's own words for a failure, on one line and without the key."""
    is_plain_text = not (reply.json() or reply.is_html)
    said = reply.body.decode(errors="replace") if is_plain_text else str(_error(reply).get("message") or "")
    printable = "".join(letter if letter.isprintable() else " " for letter in redact(said)[:2000])
    return " ".join(printable.split())[:300].removeprefix("{}").rstrip(".")
