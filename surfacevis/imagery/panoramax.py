"""Panoramax: no token. Four zoom-15 tiles make one of ours, and each photo has its own licence."""

import re
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import mercantile
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from surfacevis import geo
from surfacevis.errors import UserError
from surfacevis.imagery.pictures import width_of
from surfacevis.imagery.service import WebService, entry, text_entry, url_entry
from surfacevis.imagery.source import PHOTO_COLUMNS, FaultError, GoneError, Link, TileContent, short_hash
from surfacevis.imagery.vector_tiles import Points
from surfacevis.imagery.web import BATCH_TRIES, TRIES, Reply
from surfacevis.runner.workspace import Workspace

MAX_CONNECTIONS = 4  # volunteers run the servers
# `sd` is 2048 pixels wide and `hd` full size. `thumb` is of no use: it can be a crop of the centre, or lie sideways.
ASSETS = {"original": ["hd", "sd"]}
OTHER_ASSETS = ["sd", "hd"]
ANY_PHOTO = "00000000-0000-4000-8000-000000000000"


class Source(WebService):
    title = "Panoramax"
    photos_key = "panoramax"

    def __init__(self, workspace: Workspace) -> None:
        settings = workspace.settings.imagery
        super().__init__(workspace, settings.panoramax_url, min(settings.connections, MAX_CONNECTIONS))
        self.tiles_key = f"panoramax-{short_hash(self.address)}"  # an instance has fewer photos than the catalogue
        self._one_tile = threading.Lock()  # so that an interruption wastes the requests of one tile at most

    def read_tile(self, tile: str) -> TileContent:
        quarters = mercantile.children(geo.parse_tile(tile))
        with self._one_tile:
            parts = [self.request_tile("map/{2}/{0}/{1}.mvt".format(*at), partial(self._read, at)) for at in quarters]
        return TileContent(pa.concat_tables(part.photos for part in parts).combine_chunks())

    def locate(self, ids: Sequence[str], size: str) -> Mapping[str, Link]:
        asked = {image_id.lower(): image_id for image_id in ids if _is_id(image_id)}
        try:
            items = self._search(list(asked), BATCH_TRIES) if asked else []
        except FaultError:
            return {}
        links = {asked.get(text_entry(item, "id") or ""): self._link(item, size) for item in items}
        return {image_id: link for image_id, link in links.items() if image_id and link}

    def locate_one(self, image_id: str, size: str) -> Link:
        if not _is_id(image_id):
            raise GoneError("not a Panoramax id")
        item = self._ask(f"pictures/{image_id}", "id", TRIES)
        if item is None:
            raise GoneError("deleted from Panoramax")
        link = self._link(item, size)
        if link is None:
            raise GoneError("no picture in any size")
        return link

    def page_url(self, image_id: str) -> str | None:
        site = re.sub(r"(?<=//)[^/]*@|/api$", "", self.address)  # without a proxy's password: this gets published
        return f"{site}/#focus=pic&pic={image_id}" if _is_id(image_id) else None

    def check(self) -> str:
        self._search([ANY_PHOTO], TRIES)
        return f"Panoramax answers at {self.tile_gate.host}; {self.tile_gate.summary()}"

    def _read(self, quarter: mercantile.Tile, reply: Reply) -> TileContent:
        self._stop_if_refused(reply)
        if reply.status == 404:
            raise self._wrong_address()
        return TileContent(decode_tile(reply.content(), quarter))

    def _search(self, ids: list[str], tries: int) -> list[Any]:
        answer = self._ask("search", "features", tries, ids=",".join(ids), limit=str(len(ids)))
        if answer is None or not isinstance(answer["features"], list):
            raise self._wrong_address()
        return answer["features"]

    def _ask(self, path: str, expected_key: str, tries: int, **params: str) -> dict[str, Any] | None:
        """None for a 404."""

        def attempt() -> dict[str, Any] | None:
            reply = self.client.get_json(self.tile_gate, f"{self.address}/{path}", params=params, allow_redirects=True)
            self._stop_if_refused(reply)
            if reply.status == 404:
                return None
            reply.content()
            if expected_key not in (answer := reply.json()):
                raise FaultError("a look-up without an answer")
            return answer

        return self.client.retrying(self.tile_gate, attempt, tries)

    def _stop_if_refused(self, reply: Reply) -> None:
        if reply.status in (401, 403):
            raise self.tile_gate.block(f"status {reply.status}")

    def _wrong_address(self) -> UserError:
        return UserError(
            f"{self.tile_gate.host} has no Panoramax API at that address (404). Check imagery.panoramax_url, which "
            "usually ends in /api."
        )

    def _link(self, item: Any, size: str) -> Link | None:
        urls = (url_entry(item, "assets", asset, "href") for asset in ASSETS.get(size, OTHER_ASSETS))
        url = next(filter(None, urls), None)
        if url is None:
            return None
        producers = (who for who in entry(item, "providers") or [] if "producer" in (entry(who, "roles") or []))
        names = [text_entry(item, "properties", "geovisio:producer"), *(text_entry(who, "name") for who in producers)]
        creator = ", ".join(dict.fromkeys(filter(None, names))) or None
        licence = text_entry(item, "properties", "license") or text_entry(item, "properties", "geovisio:license")
        return Link(url, creator, licence, self.page_url(str(item.get("id"))), width_of(size))


def decode_tile(content: bytes, tile: mercantile.Tile) -> pa.Table:
    points = Points(content, "pictures", *tile)
    times = pd.to_datetime(points.text("ts").to_pandas(), format="ISO8601", utc=True, errors="coerce")
    columns = {
        "image_id": points.text("id"),
        "sequence_id": points.repeated_text("first_sequence"),
        "captured_at": pa.array(times.dt.as_unit("ms")).cast(pa.int64()),
        "compass_angle": points.number("heading"),
        "is_pano": pc.fill_null(pc.equal(points.text("type"), "equirectangular"), False),
        "creator_id": points.repeated_text("account_id"),
        "lon": points.lon,
        "lat": points.lat,
    }
    return pa.table(columns, PHOTO_COLUMNS)


def _is_id(image_id: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-fA-F-]{32,36}", image_id))
