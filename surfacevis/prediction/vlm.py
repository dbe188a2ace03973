"""A client for OpenAI-compatible servers: it validates answers, caches them, and keeps to a budget."""

import hashlib
import json
import os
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
from surfacevis.retry import TransientError, retry

TRIES = 4
INVALID_IN_A_ROW = 5
MAX_ANSWER_BYTES = 1_000_000
_PASSING = (408, 409, 429)
_CONTEXT_SIZES = {2**power - spare for power in range(11, 14) for spare in (0, 1)}


class Client:
    """Safe to share between threads. After an error that concerns every photo, `stop` holds it and nothing is sent."""

    def __init__(self, settings: Vlm, cache: Path, budget: int) -> None:
        self.settings, self._cache, self._budget = settings, cache, budget
        self.requests = self.tokens = self._invalid_in_a_row = 0
        self.stop: SurfacevisError | None = None
        self._halt, self._counting = threading.Event(), threading.Lock()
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
            body = question.request(photo)
            for _ in range(2):
                if answer := question.read(self._content(self._post(body))):
                    write_json(self._cache_file(question, photo), answer)
                    self._invalid_in_a_row = 0
                    return answer
            self._invalid_in_a_row += 1
            if self._invalid_in_a_row >= INVALID_IN_A_ROW:
                raise UserError(
                    f"{self.settings.model} gave no valid answer for {INVALID_IN_A_ROW} photos in a row. Choose "
                    "another model, or set classifier.vlm.max_tokens to null if it thinks before it answers."
                )
        except SurfacevisError as error:
            self.stop = self.stop or error
            if self.requests < self._budget:  # at the end of the budget, requests under way may still finish
                self._halt.set()
        return None

    def _cache_file(self, question: Question, photo: Path) -> Path:
        """The example photos are no part of the key: new labels must not make paid answers worthless."""
        asked = [self.settings.url, self.settings.model, question.instructions, bool(question.examples)]
        digest = hashlib.sha256(json.dumps([*asked, self.settings.detail]).encode() + photo.read_bytes()).hexdigest()
        return self._cache / digest[:2] / f"{digest}.json"

    def _post(self, body: dict[str, Any]) -> dict[str, Any]:
        def attempt() -> dict[str, Any]:
            self._spend()
            reply = self._send(body)
            if reply.status == 200 and isinstance(reply.json().get("choices"), list):
                return reply.json()
            self._refuse_if_lasting(reply)
            problem = f"status {reply.status}, and no answer" if reply.status else "no connection, or a time-out"
            raise TransientError(problem, reply.retry_after_s)

        try:
            return retry(
                attempt, tries=TRIES, first_wait_s=self.settings.retry_wait_s, wait=lambda _, s: self._halt.wait(s)
            )
        except TransientError as error:
            raise TryLaterError(
                f"{self._host} keeps failing ({error}). Check classifier.vlm.url, or try again later."
            ) from None

    def _spend(self) -> None:
        variable = self.settings.api_key_variable
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{variable} holds characters that no key has. Set it again.")
        if not self._key and self.settings.url == Vlm().url:
            raise UserError(f"Set {variable} to your key, or name another server in classifier.vlm.url.")
        with self._counting:
            if self._halt.is_set() or self.requests >= self._budget:
                raise TryLaterError(f"The budget of {self._budget:,} requests is spent. Run it again to go on.")
            self.requests += 1

    def _send(self, body: dict[str, Any]) -> Reply:
        """Status 0 stands for a failed connection, whose own message could quote the key."""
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

    def _refuse_if_lasting(self, reply: Reply) -> None:
        error = reply.json().get("error", "")
        details = error if isinstance(error, dict) else {"message": error}
        if "insufficient_quota" in (details.get("code"), details.get("type")):
            raise UserError(f"The account at {self._host} has no credit (insufficient_quota). Add some, and run again.")
        if reply.status in (401, 403):  # its message may quote a part of the key
            raise UserError(f"{self._host} refuses the key in {self.settings.api_key_variable} ({reply.status}).")
        if 300 <= reply.status < 500 and reply.status not in _PASSING:
            said = " ".join(redact(str(details.get("message", ""))).split())[:300]
            raise UserError(
                f"{self._host} refuses the request (status {reply.status}) {said}. Check url and model under "
                "classifier.vlm; temperature, max_tokens, detail and json_schema can each be turned off there."
            )

    def _content(self, answer: dict[str, Any]) -> object:
        match answer:
            case {"usage": {"prompt_tokens": int(tokens)}}:
                with self._counting:
                    self.tokens += tokens
                # Ollama drops what does not fit and says nothing, but the count then equals its context's size.
                if tokens in _CONTEXT_SIZES:
                    raise UserError(
                        f"{self._host} read exactly {tokens:,} tokens, so it has cut the prompt short. Raise its "
                        "context (OLLAMA_CONTEXT_LENGTH on Ollama), or search with --no-examples."
                    )
        match answer["choices"]:
            case [{"finish_reason": "length" | "content_filter"}, *_]:
                return None
            case [{"message": {"content": content}}, *_]:
                return content
        return None
