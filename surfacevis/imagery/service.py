"""The base class of the photo sources that are web services."""

import re
import threading
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from surfacevis.errors import SurfacevisError
from surfacevis.imagery.gate import Gate
from surfacevis.imagery.pictures import MAX_PICTURE_MB, TOO_LARGE, DamagedError, verified_jpeg
from surfacevis.imagery.source import FaultError, GoneError, ImageSource, Link, TileContent
from surfacevis.imagery.vector_tiles import MAX_TILE_MB
from surfacevis.imagery.web import Client, HostDownError, Reply, TooLargeError
from surfacevis.runner.workspace import Workspace


class DeadLinkError(FaultError):
    """The image host refuses a link."""


class WebService(ImageSource):
    blocks_by_login = False
    """Whether a redirect of a tile request means that this address is blocked. Otherwise it is followed."""

    def __init__(self, workspace: Workspace, tiles_url: str, connections: int) -> None:
        self.workspace = workspace
        self.settings = workspace.settings.imagery
        self.address = tiles_url
        self.halt = threading.Event()
        self.client = Client(self.settings, connections, self.halt)
        self.tile_gate = Gate(workspace, tiles_url, "tiles", self.halt)

    @abstractmethod
    def locate_one(self, image_id: str, size: str) -> Link:
        """A new link. Raises `GoneError` if the service says that there is no such photo."""

    def fetch(self, image_id: str, size: str, link: Link | None) -> tuple[bytes, Link]:
        current = link or self.locate_one(image_id, size)
        gate = Gate(self.workspace, current.url, "pictures", self.halt)

        def attempt() -> tuple[bytes, Link]:
            nonlocal current
            reply = self.client.get(gate, current.url, max_mb=MAX_PICTURE_MB, allow_redirects=True)
            if reply.status in (403, 404, 410):
                current = self.locate_one(image_id, size)
                raise DeadLinkError("the image host refuses its link")
            return verified_jpeg(reply.content(), current.width), current

        try:
            return self.client.retrying(gate, attempt)
        except (DamagedError, DeadLinkError) as fault:
            raise GoneError(str(fault)) from None
        except HostDownError as error:
            if error.gate is not gate:
                raise
            raise FaultError(f"cannot reach {gate.host}") from None  # other photos may be on other hosts
        except TooLargeError:
            raise GoneError(TOO_LARGE) from None

    def request_tile(self, path: str, read: Callable[[Reply], TileContent], **options: Any) -> TileContent:
        """Ask for a tile until `read` accepts the answer."""
        try:
            return self.client.retrying(self.tile_gate, lambda: read(self.get_tile(path, **options)))
        except TooLargeError:
            raise SurfacevisError(
                f"{self.title}'s tile {path} is larger than the limit of {MAX_TILE_MB} MB, five times the densest "
                "known. Check the address under `imagery`, or leave this tile out of `area`."
            ) from None

    def get_tile(self, path: str, **options: Any) -> Reply:
        """One request from the budget."""
        url = f"{self.address}/{path}"
        return self.client.get_tile(
            self.tile_gate, url, max_mb=MAX_TILE_MB, blocks_by_login=self.blocks_by_login, **options
        )


def entry(answer: Any, *keys: str) -> Any:
    """`answer[key][key]...`, or None where the JSON has another shape."""
    for key in keys:
        answer = answer.get(key) if isinstance(answer, dict) else None
    return answer


def text_entry(answer: Any, *keys: str) -> str | None:
    value = entry(answer, *keys)
    return value.encode(errors="replace").decode() if value and isinstance(value, str) else None


def url_entry(answer: Any, *keys: str) -> str | None:
    url = text_entry(answer, *keys)
    return url if url and re.match(r"https?://[\w.:-]{1,200}/", url, re.ASCII) else None
