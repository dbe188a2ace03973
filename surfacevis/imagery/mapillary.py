"""Mapillary, API v4: vector tiles list the photos, and the Graph API gives links to them."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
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
NO_PERMISSION = (10, 200)
# Public photos for testing a token. There are several, since any one may be deleted.
SAMPLE_PHOTOS = ["458670231871080", "1001712924422413", "210122377310353", "4080797382007793", "769771880402662"]


class NoSuchPhotoError(GoneError):
    """The Graph API's answer for a deleted photo, and for every photo if the token lacks the READ scope."""

    mentions_permissions = False


class Source(WebService):
    title = "Mapillary"
    photos_key = "mapillary"
    blocks_by_login = True

    def __init__(self, workspace: Workspace) -> None:
        settings = workspace.settings.imagery
        super().__init__(workspace, settings.tiles_url, settings.connections)
        self.tiles_key = f"mapillary-{settings.tile_set}"
        self._graph_gate = Gate(workspace, settings.graph_url, "graph", self.halt)
        self._has_read_a_photo = False
        self._confirming = threading.Lock()

    def read_tile(self, tile: str) -> TileContent:
        def read(reply: Reply) -> TileContent:
            if self._is_refused(reply):
                reply = self._confirm_block(tile)
            if reply.status == 404:
                return TileContent(not_found=True)
            return TileContent(decode_tile(reply.content(), tile))

        return self.request_tile(self._tile_path(tile), read, params={"access_token": self._token[0]})

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        asked = ",".join(filter(_is_id, ids))
        try:
            answer = asked and self._graph("images", BATCH_TRIES, image_ids=asked, fields=f"{_field(size)},creator")
        except (FaultError, GoneError):
            return {}  # one bad photo can fail the whole request, so the caller now asks for each separately
        links = dict(filter(None, (_link(photo, size) for photo in entry(answer, "data") or [])))
        self._has_read_a_photo |= bool(links)
        return links

    def locate_one(self, image_id: str, size: str) -> Link:
        if not _is_id(image_id):
            raise GoneError("not a Mapillary id")
        try:
            return self._look_up(image_id, size)
        except GoneError:
            # To a token without the READ scope every photo looks deleted.
            if not self._can_read_photos():
                raise TryLaterError(
                    "Mapillary returns no photos at all for this token, so none were recorded as deleted. Check that "
                    "the token has the READ scope, or try again later."
                ) from None
            raise

    def page_url(self, image_id: str) -> str | None:
        return _page_url(image_id)

    def check(self) -> str:
        budget = self.tile_gate.summary()
        doubt = "" if self._can_read_photos() else ", but returns no photos: check that the token has the READ scope"
        return f"Mapillary accepts the token from {self._token[1]}{doubt}; {budget}"

    @cached_property
    def _token(self) -> tuple[str, str]:
        return read_token(self.workspace.root)

    def _tile_path(self, tile: str) -> str:
        x, y, zoom = geo.parse_tile(tile)
        return f"maps/vtp/{self.settings.tile_set}/2/{zoom}/{x}/{y}"

    def _is_refused(self, reply: Reply) -> bool:
        self._raise_service_error(reply)
        return reply.is_refusal

    def _confirm_block(self, tile: str) -> Reply:
        """Retry a refused tile, and return the reply. If it and a neighbour are both refused, raise a block."""
        x, y, _ = geo.parse_tile(tile)
        with self._confirming:  # one worker checks, and the others use its result
            self.tile_gate.wait_until_open()
            with suppress(FaultError, GoneError, TryLaterError):  # raises if the cause is a bad token, not the quota
                self._graph("images", image_ids=SAMPLE_PHOTOS[0], fields="id")
            token = {"access_token": self._token[0]}
            reply = self.get_tile(self._tile_path(tile), params=token)
            neighbour = self._tile_path(geo.tile_id(x ^ 1, y))
            if self._is_refused(reply) and self._is_refused(self.get_tile(neighbour, params=token)):
                raise self.tile_gate.block(
                    f"status {reply.status}, which usually means that its daily quota is used up"
                )
            return reply

    def _can_read_photos(self) -> bool:
        """Whether the token has been shown any picture. Raises if Mapillary says that it lacks permission."""
        with self._confirming:
            if self._has_read_a_photo:
                return True
            stored = islice((self.workspace.data / "photos" / self.photos_key).glob("*/*.jpg"), 20)
            ids = [*SAMPLE_PHOTOS, *filter(_is_id, (path.stem for path in stored))]
            if self.locate(list(dict.fromkeys(ids)), SIZES[0]):
                return True
            try:  # a batch leaves out what it cannot show; a single look-up says why
                self._look_up(SAMPLE_PHOTOS[0], SIZES[0])
            except NoSuchPhotoError as error:
                if error.mentions_permissions:
                    raise self._no_read_scope() from None
            except GoneError:  # the photo is there, but none of its fields
                raise self._no_read_scope() from None
            return self._has_read_a_photo

    def _look_up(self, image_id: str, size: str) -> Link:
        try:
            photo = self._graph(image_id, BATCH_TRIES, fields=",".join([*map(_field, SIZES), "creator"]))
        except FaultError:
            photo = self._field_by_field(image_id, size)
        link = _link(photo, size)
        if link is None:
            raise GoneError("no picture in any size")
        self._has_read_a_photo = True
        return link[1]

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
                    gone = NoSuchPhotoError("deleted from Mapillary")
                    gone.mentions_permissions = "permission" in str(entry(answer, "error", "message"))
                    raise gone
                message = redact(str(entry(answer, "error", "message")))[:200]
                raise SurfacevisError(f"Mapillary rejects a look-up ({message}). Its API may have changed.")
            if reply.status == 404 and "error" not in answer:
                raise UserError(f"{self._graph_gate.host} is not Mapillary's Graph API (404). Check imagery.graph_url.")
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
        if code in NO_PERMISSION:
            raise self._no_read_scope()

    def _no_read_scope(self) -> UserError:
        return UserError(
            f"The token from {self._token[1]} cannot read photos, most likely because it lacks the READ scope. "
            f"{HOW_TO_GET_ONE}"
        )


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
    """The size asked for, then the larger ones, then the smaller ones."""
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
