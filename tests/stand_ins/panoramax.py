"""A stand-in for the Panoramax catalogue and the instances that hold its pictures."""

import re
import uuid

import pandas as pd

from tests.stand_ins.service import COLUMNS, PhotoService, Response, as_json
from tests.stand_ins.vector_tiles import EXTENT, encode_layer, grid_position

LICENCES = ("CC-BY-SA-4.0", "etalab-2.0")


def as_uuid(name):
    """A Panoramax id for any other."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(name)))


def licence_of(image_id):
    return LICENCES[ord(image_id[-1]) % 2]


def encode_tile(photos):
    """A zoom-15 tile's body, from photos that lie in it. Times come in both of the catalogue's spellings."""
    photos = photos.reindex(columns=COLUMNS).reset_index(drop=True)
    times = pd.to_datetime(photos["captured_at"].astype("Int64"), unit="ms").dt
    properties = pd.DataFrame(
        {
            "id": photos["image_id"],
            "ts": times.strftime("%Y-%m-%d %H:%M:%S.%f+00").mask(
                photos.index % 2 == 0, times.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            ),
            "heading": photos["compass_angle"].astype(float),
            "type": photos["is_pano"].map({True: "equirectangular", False: "flat"}),
            "account_id": photos["creator_id"].astype("string"),
            "first_sequence": photos["sequence_id"].astype("string"),
        }
    )
    return encode_layer("pictures", properties, *grid_position(photos, 15) % EXTENT)


class Panoramax(PhotoService):
    """Its photos' ids must be UUIDs: see `as_uuid`."""

    zoom = 15
    encode = staticmethod(encode_tile)

    def __init__(self, photos=None, **options):
        super().__init__(photos, **options)
        self.empty_status = 204

    def settings(self, **overrides):
        """The `imagery:` mapping of a workspace that uses this server, at a fast pace."""
        return {"source": "panoramax", "panoramax_url": f"{self.url}/api", **self._fast_settings(), **overrides}

    def _classify(self, path, query):
        if found := re.fullmatch(r"/api/map/(\d+)/(\d+)/(\d+)\.mvt", path):
            return "tile", "{1}_{2}_{0}".format(*found.groups())
        if found := re.fullmatch(r"/api/(?:search|pictures/([\w-]+))", path):
            return "lookup", found[1] or query.get("ids", "")
        if found := re.fullmatch(r"/(instance|storage)/([\w-]+)/\w+\.jpg", path):
            return "redirect" if found[1] == "instance" else "picture", found[2]
        return "unknown", path

    def _answer(self, request):
        if request.kind == "tile":
            return self._tile(request.key)
        if request.kind == "redirect":
            return Response(302, headers={"Location": request.path.replace("/instance/", "/storage/")})
        if request.path == "/api/search":
            found = [self._item(image_id) for image_id in request.key.split(",") if self.exists(image_id)]
            return as_json({"features": found[: int(request.query.get("limit", 10))], "links": []})
        if request.kind == "unknown" or not self.exists(request.key):
            return as_json({"status": 404, "message": "Feature not found"}, 404)
        if request.kind == "lookup":
            return as_json(self._item(request.key))
        size = {"thumb.jpg": "500", "sd.jpg": "2048", "hd.jpg": "original"}[request.path.rpartition("/")[2]]
        return Response(200, self.picture(request.key, size), {"Content-Type": "image/jpeg"})

    def _item(self, image_id):
        """Half of the items are shaped as on another instance, whose links redirect."""
        is_usual = licence_of(image_id) == LICENCES[0]
        host = f"{self.url}/{'storage' if is_usual else 'instance'}"
        usual = {"license": LICENCES[0], "geovisio:producer": self.creator(image_id)}
        return {
            "type": "Feature",
            "id": image_id,
            "providers": [
                {"name": "Panoramax", "roles": ["host"]},
                {"name": self.creator(image_id), "roles": ["producer"]},
            ],
            "properties": usual if is_usual else {"geovisio:license": LICENCES[1]},
            "assets": {name: {"href": f"{host}/{image_id}/{name}.jpg"} for name in ("hd", "sd", "thumb")},
        }
