"""What the stand-ins for photo services share: the server, its log, latency, faults and pictures."""

import hashlib
import io
import json
import random
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
from PIL import Image

from tests.stand_ins.vector_tiles import EXTENT, grid_position

FAULTS = ("429", "500", "timeout", "cut", "html", "expired")
COLUMNS = ["image_id", "sequence_id", "captured_at", "compass_angle", "is_pano", "creator_id", "lon", "lat"]


@dataclass
class Request:
    kind: str
    """tile, lookup, picture or unknown."""
    key: str
    """A tile's `x_y_z`, a photo's id, or a batch's ids with commas between."""
    path: str = ""
    query: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    time: float = field(default_factory=time.monotonic)
    status: int | None = None
    fault: str | None = None
    whole: bool = False
    """Whether a good answer went out in full."""


@dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def as_json(value, status=200):
    return Response(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def web_page(status=200):
    return Response(status, b"<!DOCTYPE html><html><body>Bitte anmelden</body></html>", {"Content-Type": "text/html"})


def generated_picture(image_id, size="1024"):
    """A small JPEG whose pattern follows from the id."""
    pixels = hashlib.shake_128(f"{image_id} {size}".encode()).digest(4 * 3 * 3)
    output = io.BytesIO()
    Image.frombytes("RGB", (4, 3), pixels).resize((64, 48)).save(output, "JPEG")
    return output.getvalue()


class PhotoService:
    """A context manager. Every attribute may be changed while it runs."""

    zoom = 14

    def __init__(
        self, photos=None, *, tiles=None, picture=generated_picture, latency_s=0, fault_rate=0, faults=FAULTS, seed=0
    ):
        self.tiles = {} if tiles is None else tiles
        """Raw bodies by `x_y_z`, or anything with `.get(tile)`. With any, every photo id exists."""
        self._knows_every_id = tiles is not None
        self.picture = picture
        """Called with the id and the size; gives the picture's bytes."""
        self.latency_s = latency_s
        self.fault_rate = fault_rate
        self.faults = faults
        self.seed = seed
        self.stall_s = 0
        """How long a `timeout` fault stays silent before it drops the connection."""
        self.deleted = set()
        self.empty_status = 200
        self.intercept = lambda request: None
        """Called with each `Request`. May give a `Response`, or the name of a fault, in place of the usual answer."""
        self.log = []
        self.most_at_once = 0
        self._at_once = 0
        self._asked = Counter()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self.photos = pd.DataFrame(columns=COLUMNS)
        self._rows_by_tile, self._row_by_id = {}, {}
        if photos is not None:
            self.add(photos)

    def add(self, photos):
        """More photos: `image_id`, `lon` and `lat`, and any other `images` columns."""
        photos = photos.reindex(columns=COLUMNS).astype({"image_id": str})
        self.photos = pd.concat([self.photos, photos] if len(self.photos) else [photos], ignore_index=True)
        x, y = grid_position(self.photos, self.zoom) // EXTENT
        groups = pd.DataFrame({"x": x, "y": y}).groupby(["x", "y"]).indices
        self._rows_by_tile = {f"{x}_{y}_{self.zoom}": rows for (x, y), rows in groups.items()}
        self._row_by_id = dict(zip(self.photos["image_id"].tolist(), range(len(self.photos)), strict=True))
        self._creators = self.photos["creator_id"].tolist()

    def asked(self, kind, *, whole=False):
        """The keys of one kind of request, in order of arrival; with `whole`, only those that were served."""
        return [request.key for request in list(self.log) if request.kind == kind and (request.whole or not whole)]

    def exists(self, image_id):
        return image_id not in self.deleted and (self._knows_every_id or image_id in self._row_by_id)

    def creator(self, image_id):
        creator_id = self._creators[self._row_by_id[image_id]] if image_id in self._row_by_id else None
        return "someone" if pd.isna(creator_id) else f"user_{creator_id}"

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.service = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def _fast_settings(self):
        return {"tiles_per_minute": 6_000_000, "tiles_per_day": 1_000_000, "retry_wait_s": 0.001}

    def _tile(self, tile):
        body = self.tiles.get(tile)
        if body is None and tile in self._rows_by_tile:
            body = self.encode(self.photos.iloc[self._rows_by_tile[tile]])
        return Response(200, body, {"Content-Type": "application/x-protobuf"}) if body else Response(self.empty_status)

    def _draw_fault(self, request):
        """By what is asked and how often it has been, so that a seed gives the same faults in any order."""
        self._asked[request.kind, request.key] += 1
        dice = random.Random(f"{self.seed} {request.kind} {request.key} {self._asked[request.kind, request.key]}")
        possible = [fault for fault in self.faults if fault != "expired" or request.kind == "picture"]
        return dice.choice(possible) if possible and dice.random() < self.fault_rate else None

    def _serve(self, target, headers):
        url = urlsplit(target)
        query = dict(parse_qsl(url.query))
        request = Request(*self._classify(url.path, query), url.path, query, headers)
        with self._lock:
            self.log.append(request)
            request.fault = self._draw_fault(request) if self.fault_rate else None
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        self._stopping.wait(self.latency_s)
        response = self.intercept(request)
        if not isinstance(response, Response):
            request.fault = response or request.fault
            response = self._faulty(request.fault) or self._answer(request)
        else:
            request.fault = "intercepted"
        with self._lock:
            self._at_once -= 1
        request.status = response.status
        return request, response

    def _faulty(self, fault):
        return {
            "429": Response(429, b"Too Many Requests", {"Retry-After": "0"}),
            "500": as_json({"error": {"message": "Service temporarily unavailable", "code": 2}}, 500),
            "html": web_page(),
            "expired": Response(403, b"URL signature expired"),
        }.get(fault)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # a killed client is no fault of the server
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        service = self.server.service
        if service._stopping.is_set():
            self.close_connection = True
            return
        request, response = service._serve(self.path, dict(self.headers))
        self.close_connection = request.fault in ("timeout", "cut")
        if request.fault == "timeout":
            service._stopping.wait(service.stall_s)
            return
        self.send_response(response.status)
        for name, value in {"Content-Length": len(response.body), **response.headers}.items():
            self.send_header(name, value)
        if self.close_connection:
            self.send_header("Connection", "close")
        # Set before the bytes leave, or a client could read the log first.
        request.whole = request.fault is None and response.status in (200, 204)
        try:
            self.end_headers()
            self.wfile.write(response.body[: len(response.body) // 2] if request.fault == "cut" else response.body)
        except ConnectionError:
            request.whole = False
            raise

    def log_message(self, *_):
        pass
