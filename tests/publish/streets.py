"""A few straight streets with generated photos, and a script in place of the model."""

from contextlib import contextmanager

import geopandas
import numpy as np
import pandas as pd

from surfacevis.commands.importing import import_files
from surfacevis.datasets import learning
from surfacevis.errors import TryLaterError
from surfacevis.prediction.table import complete
from tests.publish.pages import MARKUP
from tests.roads.world import GOOD_ASPHALT, at, write_osm
from tests.stand_ins.mapillary import Mapillary
from tests.towns import JUNE_2023, Site, numbered

UNTAGGED = {"highway": "footway"}
FULL = range(2, 200, 5)
ASPHALT, SETT = "asphalt/good", "sett/bad"
# Way: its tags, and for each sequence the metres at which it has photos and what a model sees there.
STREETS = {
    1: (GOOD_ASPHALT, [(FULL, ASPHALT)] * 3),
    2: (UNTAGGED | {"name": MARKUP}, [(FULL, SETT)] * 2),
    3: (GOOD_ASPHALT, [(FULL, SETT)] * 2),
    4: (UNTAGGED, []),
    5: (UNTAGGED, [([100], SETT)]),
    6: (UNTAGGED, [([1, 4, 8], SETT)]),
    7: (UNTAGGED, [(FULL, SETT), (FULL, ASPHALT)]),
    8: (UNTAGGED, [(range(1, 200, 2), SETT), *[(range(5, 200, 20), ASPHALT)] * 3]),
    9: (GOOD_ASPHALT | {"highway": "motorway"}, [(range(2, 100, 5), "asphalt/bad")]),
}


class Scripted:
    """Stands in for the model, and notes what it is shown."""

    def __init__(self, monkeypatch, said, path):
        self.said, self.shown, self.path, self.fails_after = said.set_index("image_id"), [], path, np.inf
        path.write_bytes(b"scripted")
        monkeypatch.setattr(learning, "load", lambda job, path: self)
        monkeypatch.setattr(learning, "predict", self.predict)

    def predict(self, job, model, photos):
        if len(self.shown) >= self.fails_after:
            raise TryLaterError("interrupted")
        assert all(job.workspace.path(path).is_file() for path in photos["path"])
        self.shown += list(photos["image_id"])
        return complete(self.said.loc[photos["image_id"]].reset_index())


def street_photos(streets):
    rows = [
        (f"{way}-{ride}", way, *at(metre, 100 * way + 3), JUNE_2023 + metre, *seen.split("/"))
        for way, (_, rides) in streets.items()
        for ride, (metres, seen) in enumerate(rides)
        for metre in metres
    ]
    columns = ["sequence_id", "way", "lon", "lat", "captured_at", "surface_type", "surface_quality"]
    return numbered(pd.DataFrame(rows, columns=columns))


def write_streets(root, streets):
    ways = {way: ([at(0, 100 * way), at(199, 100 * way)], tags) for way, (tags, _) in streets.items()}
    return write_osm(root / "town.osm", ways).name


@contextmanager
def street_site(root, streets=STREETS, **columns):
    taken = street_photos(streets).assign(**columns)
    with Mapillary(taken) as server:
        site = Site(root, server, write_streets(root, streets))
        site.photos = taken
        site.said = taken[["image_id", "surface_type", "surface_quality"]].assign(predictor="scripted")
        yield site


def import_predictions(site):
    site.said.to_csv(site.root / "predictions.csv", index=False)
    import_files(site.root, [site.root / "predictions.csv"], "city")


def layer(result, name="ways"):
    return geopandas.read_file(result.path, layer=name).set_index("way_id")
