"""Label Studio's REST interface, with either kind of token."""

import os
import re
from itertools import count
from typing import Any

import requests

from surfacevis.annotation.server import read_login
from surfacevis.errors import SurfacevisError, TryLaterError, UserError, protect, redact
from surfacevis.files import read_text
from surfacevis.retry import TransientError, never_connected, retry, retry_after_s
from surfacevis.runner.fingerprints import digest
from surfacevis.runner.workspace import Workspace

TOKEN_VARIABLE = "LABEL_STUDIO_TOKEN"
TOKEN_FILE = "label_studio_token.txt"
_TIMEOUT_S = (10, 600)  # an export is built before its first byte is sent
_TRIES, _FIRST_WAIT_S = 3, 0.3
_GET_A_TOKEN = "Copy one from Account & Settings in Label Studio."
_TOKEN = re.compile(r"eyJ[\w-]*\.[\w-]+\.[\w-]+|\b[0-9a-f]{40}\b", re.ASCII)


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url
        self._token = protect(token)
        self._is_personal = token.count(".") == 2
        self._authorization = "" if self._is_personal else f"Token {token}"
        self._session = requests.Session()

    def get(self, path: str, **query: Any) -> Any:
        return self._json(self.send("GET", path, params=query))

    def post(self, path: str, **options: Any) -> Any:
        return self._json(self.send("POST", path, **options))

    def patch(self, path: str, **options: Any) -> Any:
        return self._json(self.send("PATCH", path, **options))

    def delete(self, path: str, **options: Any) -> None:
        """Deleting something that no longer exists is not an error."""
        reply = self.send("DELETE", path, **options)
        if not reply.ok and reply.status_code != 404:
            self._json(reply)

    def tasks(self, project: int) -> list[dict[str, Any]]:
        """Each with its `id` and `data`."""
        found: list[dict[str, Any]] = []
        for number in count(1):
            page = self.get("/api/tasks", project=project, page=number, page_size=100, include="id,data")
            found += page["tasks"]
            if len(found) >= page["total"] or not page["tasks"]:
                break
        return found

    def uploads(self, project: int) -> list[dict[str, Any]]:
        """Each with its `id` and `file`."""
        return self.get(f"/api/projects/{project}/file-uploads", all="true")

    def projects(self) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        while True:
            number = len(found) // 100 + 1
            page = self.get("/api/projects", page=number, page_size=100, include="id,description,created_at")
            found += page["results"]
            if not page["next"]:
                return found

    def send(self, method: str, path: str, **options: Any) -> requests.Response:
        """Raises only if the token is refused. A personal token is first exchanged for a five-minute access token."""
        if self._authorization:
            reply = self._request(method, path, **options)
        if self._is_personal and (not self._authorization or reply.status_code == 401):
            self._authorization = ""
            reply = self._request("POST", "/api/token/refresh/", json={"refresh": self._token})
            if reply.status_code != 401:
                self._authorization = f"Bearer {protect(self._json(reply)['access'])}"
                reply = self._request(method, path, **options)
        if reply.status_code == 401:
            raise UserError(f"Label Studio at {self.url} refused the token ({_reason(reply)}). {_GET_A_TOKEN}")
        return reply

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        headers = {"Authorization": self._authorization or None}
        can_repeat = method != "POST"  # an import that is sent twice doubles its tasks

        def attempt() -> requests.Response:
            try:
                reply = self._session.request(method, self.url + path, headers=headers, timeout=_TIMEOUT_S, **options)
            except requests.RequestException as error:
                problem = f"Cannot reach Label Studio at {self.url} ({type(error).__name__})"
                failure = TransientError if can_repeat or never_connected(error) else TryLaterError
                raise failure(f"{problem}. Start it, or correct label_studio.url.") from None
            if reply.status_code == 429 or reply.status_code > 500:
                problem = f"Label Studio at {self.url} is unavailable (status {reply.status_code}). Try later."
                raise TransientError(problem, retry_after_s(reply.headers)) if can_repeat else TryLaterError(problem)
            return reply

        try:
            return retry(attempt, tries=_TRIES, first_wait_s=_FIRST_WAIT_S)
        except TransientError as error:
            raise TryLaterError(str(error)) from None

    def _json(self, reply: requests.Response) -> Any:
        try:
            body = reply.json()
        except ValueError:
            raise UserError(
                f"{self.url} does not seem to be Label Studio (status {reply.status_code}). "
                "Set label_studio.url to the server's address, without a page such as /projects."
            ) from None
        if not reply.ok:
            request = f"{reply.request.method} {reply.request.path_url.partition('?')[0]}"
            raise SurfacevisError(f"Label Studio at {self.url} refused {request}: {_reason(reply)}.")
        return body


def example_name(photo: str) -> str:
    """The file name of an uploaded example photo. No task refers to the file, so it is found by this name."""
    return f"example-{digest(photo)}.jpg"


def _reason(reply: requests.Response) -> str:
    try:
        body = reply.json()
        return redact(str(body.get("validation_errors") or body["detail"]))[:300].rstrip(".")
    except (ValueError, KeyError, AttributeError):
        return f"status {reply.status_code}"


def connect(workspace: Workspace) -> Client:
    """The server in the settings, or else the one that `labelstudio start` runs."""
    settings, login = workspace.settings.label_studio, read_login(workspace)
    if login and (not settings or settings.url.replace("//localhost:", "//127.0.0.1:") == login["url"]):
        return Client(login["url"], login["token"])
    if not settings:
        raise UserError("There is no Label Studio server. Run `surfacevis labelstudio start`, or set label_studio.url.")
    file = workspace.root / TOKEN_FILE
    if text := os.environ.get(TOKEN_VARIABLE, "").strip():
        origin = TOKEN_VARIABLE
    elif file.exists():
        text, origin = read_text(file, max_mb=0.1), str(file)
    else:
        raise UserError(f"There is no Label Studio token in {file} or {TOKEN_VARIABLE}. {_GET_A_TOKEN}")
    lines = [line.strip() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
    tokens = _TOKEN.findall("\n".join(lines)) or re.findall(r"\A[!-~]+\Z", "\n".join(lines))
    if not tokens:
        raise UserError(f"{origin} contains no token. {_GET_A_TOKEN}")
    return Client(settings.url, tokens[0])


def check(workspace: Workspace) -> str:
    """A line for `doctor`. Raises if the server in the settings cannot be used."""
    if not workspace.settings.label_studio:
        return "no server in the settings; label with `surfacevis label`, `labelstudio push` and `pull`, or files"
    client = connect(workspace)
    return f"{client.url} accepts the token of {client.get('/api/current-user/whoami')['email']}"
