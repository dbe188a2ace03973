"""A stand-in for Mapillary's tile server, Graph and image host."""

import re
import time
from urllib.parse import quote, urlencode

import pandas as pd

from surfacevis.imagery.mapillary import SAMPLE_PHOTOS
from tests.stand_ins.service import COLUMNS, PhotoService, Response, as_json
from tests.stand_ins.vector_tiles import EXTENT, encode_layer, grid_position

TOKEN = "MLY|1234567890|" + "0123456789abcdef" * 2
SIZES = ("256", "1024", "2048", "original")
FIELDS = {"id", "creator", *(f"thumb_{size}_url" for size in SIZES)}
NO_SUCH_PHOTO = "Unsupported get request. It does not exist, or cannot be loaded due to missing permissions"


def graph_error(status, code, message, **more):
    return as_json({"error": {"message": message, "type": "MLYApiException", "code": code, **more}}, status)


def encode_tile(photos):
    """A tile's body, from photos that lie in it. Ids are whole numbers, as Mapillary's are."""
    photos = photos.reindex(columns=COLUMNS).reset_index(drop=True)
    x, y = grid_position(photos, 14) % EXTENT
    creators = photos["creator_id"].astype("string")
    properties = pd.DataFrame(
        {
            "captured_at": photos["captured_at"].astype("Int64"),
            "compass_angle": photos["compass_angle"].astype(float),
            "creator_id": creators.astype("Int64") if creators.str.isdigit().all() else creators,
            "id": photos["image_id"].astype("uint64[pyarrow]").astype("uint64"),
            "is_pano": photos["is_pano"].astype("boolean"),
            "sequence_id": photos["sequence_id"].astype("string"),
        }
    )
    firsts = properties.drop_duplicates("sequence_id")
    sequences = pd.DataFrame({"id": firsts["sequence_id"], "image_id": firsts["id"]})
    lines = encode_layer("sequence", sequences, x[firsts.index], y[firsts.index], lines=True)
    return lines + encode_layer("image", properties, x, y)


class Mapillary(PhotoService):
    encode = staticmethod(encode_tile)

    def __init__(self, photos=None, **options):
        super().__init__(photos, **options)
        self.token = TOKEN
        self.has_read_scope = True
        """Without it, every photo looks deleted when more than its id is asked for."""
        self.block_after = None
        """After this many tile requests in all, each further one is redirected to the login page."""
        self.link_lifetime_s = 3600
        self.missing_sizes = {}
        """For an id, the sizes that it has no link for."""

    def settings(self, **overrides):
        """The `imagery:` mapping of a workspace that uses this server, at a fast pace."""
        urls = {"tiles_url": self.url, "graph_url": f"{self.url}/graph"}
        return {"source": "mapillary", **urls, **self._fast_settings(), **overrides}

    def exists(self, image_id):
        return super().exists(image_id) or (image_id in SAMPLE_PHOTOS and image_id not in self.deleted)

    def _classify(self, path, query):
        if found := re.fullmatch(r"/maps/vtp/mly1(?:_computed)?_public/2/(\d+)/(\d+)/(\d+)", path):
            return "tile", "{1}_{2}_{0}".format(*found.groups())
        if found := re.fullmatch(r"/graph/(\w+)", path):
            return "lookup", query.get("image_ids", found[1])
        if found := re.fullmatch(r"/pictures/\w+/(\d+)", path):
            return "picture", found[1]
        return "unknown", path

    def _answer(self, request):
        if request.kind == "unknown":
            return Response(404, b"Not found")
        if request.kind == "picture":
            if int(request.query["oe"], 16) < time.time() * 1000:
                return self._faulty("expired")
            if not self.exists(request.key):
                return Response(404)
            return Response(200, self.picture(request.key, request.path.split("/")[2]), {"Content-Type": "image/jpeg"})
        if request.kind == "lookup":
            return self._refusal(request) or self._look_up(request)
        if self.block_after is not None and not self._is_among_first_tiles(request):
            asked = quote(f"{self.url}{request.path}?{urlencode(request.query)}", safe="")
            return Response(302, headers={"Location": f"{self.url}/login/?next={asked}"})
        if "access_token" not in request.query:
            return Response(403, b"Forbidden")
        return self._refusal(request) or self._tile(request.key)

    def _is_among_first_tiles(self, request):
        return any(first is request for first in [r for r in list(self.log) if r.kind == "tile"][: self.block_after])

    def _refusal(self, request):
        in_header, in_query = request.headers.get("Authorization"), request.query.get("access_token")
        if in_header == f"OAuth {self.token}" or in_query == self.token:
            return None
        status = 401 if in_header else 400 if in_query else 500
        return graph_error(status, 190, f"Invalid OAuth access token {in_header or in_query}")

    def _look_up(self, request):
        fields, ids = request.query.get("fields", "id").split(","), request.key.split(",")
        if not set(fields) <= FIELDS or len(ids) > 50:
            return graph_error(400, 100, "Invalid parameter")
        is_shown = self.has_read_scope or fields == ["id"]
        found = [self._describe(image_id, fields) for image_id in reversed(ids) if is_shown and self.exists(image_id)]
        if "image_ids" in request.query:
            return as_json({"data": found})
        return as_json(found[0]) if found else graph_error(400, 100, NO_SUCH_PHOTO, error_subcode=33)

    def _describe(self, image_id, fields):
        expiry = f"{int((time.time() + self.link_lifetime_s) * 1000):X}"
        known = {"creator": {"username": self.creator(image_id), "id": "1"}} | {
            f"thumb_{size}_url": f"{self.url}/pictures/{size}/{image_id}?oh=signature&oe={expiry}"
            for size in SIZES
            if size not in self.missing_sizes.get(image_id, ())
        }
        return {"id": image_id} | {name: known[name] for name in fields if name in known}
