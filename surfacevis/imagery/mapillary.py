"""Mapillary, API v4: vector tiles list the photos, and the Graph gives links to them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from requests import PreparedRequest

from surfacevis import geo
from surfacevis.errors import SurfacevisError, TryLaterError, UserError, redact
from surfacevis.imagery.gate import Gate
from surfacevis.imagery.mapillary_token import HOW_TO_GET_ONE, read_token
from surfacevis.imagery.pictures import width_of
from surfacevis.imagery.service import WebService, entry, text_entry, url_entry
from surfacevis.imagery.source import PHOTO_COLUMNS, FaultError, GoneError, Link, TileContent
from surfacevis.imagery.vector_tiles import Points
from surfacevis.imagery.web import BATCH_TRIES, TRIES, BusyError, Reply
from surfacevis.runner.workspace import Workspace

LICENCE = "CC-BY-SA-4.0"
SIZES = ["256", "1024", "2048", "original"]
BAD_TOKEN, RATE_LIMIT, BAD_REQUEST, NO_SUCH_PHOTO = 190, 4, 100, 33  # the Graph's error codes; the last is a subcode
ANY_PHOTO = "458670231871080"


class Source(WebService):
    title = "Mapillary"
    photos_key = "mapillary"

    def __init__(self, workspace: Workspace) -> None:
        settings = workspace.settings.imagery
        super().__init__(workspace, settings.tiles_url, settings.connections)
        self.tiles_key = f"mapillary-{settings.tile_set}"
        self._graph_gate = Gate(workspace, settings.graph_url, "graph", self.halt)

    def read_tile(self, tile: str) -> TileContent:
        x, y, zoom = geo.parse_tile(tile)

        def read(reply: Reply) -> TileContent:
            self._raise_service_error(reply)
            if reply.status == 404:
                return TileContent(not_found=True)
            if reply.is_refusal:
                with suppress(FaultError, TryLaterError):
                    self._check_token()  # the tile server refuses a bad token and a spent quota alike
                raise self.tile_gate.block(f"status {reply.status}, as when its daily quota is spent")
            return TileContent(decode_tile(reply.content(), tile))

        path = f"maps/vtp/{self.settings.tile_set}/2/{zoom}/{x}/{y}"
        return self.request_tile(path, read, params={"access_token": self._token[0]})

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        asked = ",".join(filter(_is_id, ids))
        try:
            answer = asked and self._graph("images", BATCH_TRIES, image_ids=asked, fields=f"{_field(size)},creator")
        except (FaultError, GoneError):
            return {}  # one photo can spoil a batch, so each is now asked for by itself
        links = (_link(photo, size) for photo in entry(answer, "data") or [])
        return dict(link for link in links if link)

    def locate_one(self, image_id: str, size: str) -> Link:
        if not _is_id(image_id):
            raise GoneError("not a Mapillary id")
        fields = [*map(_field, SIZES), "creator"]
        try:
            photo = self._graph(image_id, BATCH_TRIES, fields=",".join(fields))
        except FaultError:
            photo = self._field_by_field(image_id, size)
        link = _link(photo, size)
        if link is None:
            raise GoneError("no picture in any size")
        return link[1]

    def page_url(self, image_id: str) -> str | None:
        return _page_url(image_id)

    def check(self) -> str:
        budget = self.tile_gate.summary()
        self._check_token()
        return f"Mapillary accepts the token from {self._token[1]}; {budget}"

    @cached_property
    def _token(self) -> tuple[str, str]:
        return read_token(self.workspace.root)

    def _check_token(self) -> None:
        with suppress(GoneError):
            self._graph("images", image_ids=ANY_PHOTO, fields="id")

    def _field_by_field(self, image_id: str, size: str) -> dict[str, Any]:
        """Some photos fail on a list of fields every time, and answer for one alone."""
        for offered in _best_first(size):
            photo = self._graph(image_id, fields=_field(offered))
            if _field(offered) in photo:
                with suppress(FaultError):  # the photo's page names its creator too
                    photo |= self._graph(image_id, fields="creator")
                break
        return photo

    def _graph(self, path: str, tries: int = TRIES, **params: str) -> dict[str, Any]:
        header = f"OAuth {self._token[0]}"

        def sign(request: PreparedRequest) -> PreparedRequest:  # as `auth`, so that no .netrc entry replaces it
            request.headers["Authorization"] = header
            return request

        def attempt() -> dict[str, Any]:
            url = f"{self.settings.graph_url}/{path}"
            reply = self.client.get_json(self._graph_gate, url, params=params, auth=sign)
            self._raise_service_error(reply)
            answer = reply.json()
            if entry(answer, "error", "code") == BAD_REQUEST:
                if entry(answer, "error", "error_subcode") == NO_SUCH_PHOTO:
                    raise GoneError("deleted from Mapillary")
                message = redact(str(entry(answer, "error", "message")))[:200]
                raise SurfacevisError(f"Mapillary rejects a look-up ({message}). Its API may have changed.")
            if reply.status == 404 and "error" not in answer:
                raise UserError(f"{self._graph_gate.host} does not know look-ups (404). Check imagery.graph_url.")
            reply.content()
            if "error" in answer or not ("id" in answer or isinstance(answer.get("data"), list)):
                raise FaultError("a look-up without an answer")
            return answer

        return self.client.retrying(self._graph_gate, attempt, tries)

    def _raise_service_error(self, reply: Reply) -> None:
        """The code decides: a bad token comes with 400, 401 or 500, and the rate limit with 403."""
        code = entry(reply.json(), "error", "code")
        if code == RATE_LIMIT:
            raise BusyError("too many requests", reply.retry_after_s)
        if code == BAD_TOKEN or reply.status == 401:
            raise UserError(f"Mapillary refused the token from {self._token[1]}. {HOW_TO_GET_ONE}")


def decode_tile(content: bytes, tile: str) -> pa.Table:
    points = Points(content, "image", *geo.parse_tile(tile))
    columns = {
        "image_id": points.text("id"),
        "sequence_id": points.repeated_text("sequence_id"),
        "captured_at": points.number("captured_at").cast(pa.int64(), safe=False),
        "compass_angle": points.number("compass_angle"),
        "is_pano": pc.fill_null(pc.not_equal(points.number("is_pano"), 0), False),
        "creator_id": points.repeated_text("creator_id"),
        "lon": points.lon,
        "lat": points.lat,
    }
    return pa.table(columns, PHOTO_COLUMNS)


def _is_id(image_id: str) -> bool:
    return image_id.isascii() and image_id.isdigit() and len(image_id) <= 20


def _page_url(image_id: str) -> str | None:
    return f"https://www.mapillary.com/app/?focus=photo&pKey={image_id}" if _is_id(image_id) else None


def _field(size: str) -> str:
    return f"thumb_{size}_url"


def _best_first(size: str) -> list[str]:
    """For a missing size the next larger stands in, or else the next smaller."""
    place = SIZES.index(size)
    return [*SIZES[place:], *reversed(SIZES[:place])]


def _link(photo: Any, size: str) -> tuple[str, Link] | None:
    """The id and the link of a look-up."""
    for offered in _best_first(size):
        if url := url_entry(photo, _field(offered)):
            page_url = _page_url(str(photo.get("id")))
            width = None if offered == size else width_of(size)
            return str(photo.get("id")), Link(url, text_entry(photo, "creator", "username"), LICENCE, page_url, width)
    return None
