"""Workspaces for whole runs: generated roads, generated photo positions, and the stand-in server."""

import json
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd
import yaml

import surfacevis
from surfacevis import geo
from surfacevis.annotation.ledger import Ledger
from surfacevis.annotation.scripted import answer_open_tasks
from surfacevis.config.classes import Classes
from tests.roads.world import GEOD, write_osm
from tests.stand_ins.mapillary import TOKEN, Mapillary

CLASSES = Classes()
CORNER = (8600, 5600)  # a tile in the Odenwald, far from any test city
JUNE_2023 = 1_686_050_000_000  # around noon


def grid_town(columns, rows, per_road=4, corner=CORNER):
    """Each tile has one west-east road of each class. A road's photos are a sequence. Returns ways and photos."""
    ways, photos = {}, []
    for x in range(corner[0], corner[0] + columns):
        for y in range(corner[1], corner[1] + rows):
            for number, (surface, smoothness) in enumerate(CLASSES.pairs):
                way_id, south = len(ways) + 1, y + (number + 1) / 20
                tags = {"highway": "residential", "surface": surface, "smoothness": smoothness}
                ways[way_id] = ([geo.lon_lat(x + east, south) for east in (0.1, 0.9)], tags)
                photos += [(f"way{way_id}", *geo.lon_lat(x + east, south)) for east in np.linspace(0.3, 0.7, per_road)]
    return ways, numbered(pd.DataFrame(photos, columns=["sequence_id", "lon", "lat"]))


def mixed_town(columns, rows, corner, seed, first_id=1, streets_per_tile=80):
    """Short streets at random angles. As in a real town, some kinds are common, and some are barely tagged."""
    rng, ways = np.random.default_rng(seed), {}
    tagged = [*CLASSES.pairs, ("wood", "good"), ("asphalt", "horrible")]
    shares = np.array([{"asphalt": 5, "sett": 0.4}.get(surface, 2) for surface, _ in tagged])
    for way_id in range(first_id, first_id + columns * rows * streets_per_tile):
        start = geo.lon_lat(corner[0] + columns * rng.uniform(0.02, 0.98), corner[1] + rows * rng.uniform(0.02, 0.98))
        tags = {"highway": rng.choice(["residential", "footway", "cycleway", "primary"], p=[0.6, 0.2, 0.1, 0.1])}
        if rng.random() < 0.85:
            tags["surface"], tags["smoothness"] = tagged[rng.choice(len(tagged), p=shares / shares.sum())]
        ways[way_id] = ([start, GEOD.fwd(*start, rng.uniform(0, 360), rng.uniform(60, 200))[:2]], tags)
    return ways


def numbered(photos, first=10**15):
    ids = (first + np.arange(len(photos))).astype(str)
    defaults = {"captured_at": JUNE_2023, "is_pano": False, "creator_id": "7", "compass_angle": 90.0}
    return photos.assign(image_id=ids, **{name: value for name, value in defaults.items() if name not in photos})


def photos_on(ways, count, seed=0):
    """Generated positions along ways, mostly tagged ones, with all times of day and some panoramas."""
    rng = np.random.default_rng(seed)
    pieces = [(way_id, *a, *b) for way_id, (line, _) in ways.items() for a, b in pairwise(line)]
    pieces = np.array(pieces)
    weights = np.array([10 if "smoothness" in ways[way_id][1] else 1 for way_id in pieces[:, 0].astype(int)])
    way_ids, *ends = pieces[rng.choice(len(pieces), count, p=weights / weights.sum())].T
    heading, _, length = GEOD.inv(*ends)
    lon, lat, _ = GEOD.fwd(ends[0], ends[1], heading, length * rng.random(count))
    lon, lat, _ = GEOD.fwd(lon, lat, heading + 90, rng.normal(0, 1, count))
    taken = rng.integers(1_550_000_000_000, 1_700_000_000_000, count)
    photos = {
        "sequence_id": [
            f"way{way_id:.0f}-{ride}" for way_id, ride in zip(way_ids, rng.integers(2, size=count), strict=True)
        ],
        "lon": lon,
        "lat": lat,
        "captured_at": np.where(rng.random(count) < 0.02, 0, taken),
        "is_pano": rng.random(count) < 0.1,
    }
    return numbered(pd.DataFrame(photos))


def tile_box(x, y, columns=1, rows=1):
    """Slightly inside those tiles."""
    west, north = geo.lon_lat(x + 0.01, y + 0.01)
    east, south = geo.lon_lat(x + columns - 0.01, y + rows - 0.01)
    return [float(side) for side in (west, south, east, north)]


class Site:
    def __init__(self, root, server, extract):
        self.root, self.server = root, server
        root.mkdir(parents=True, exist_ok=True)
        (root / "mapillary_token.txt").write_text(TOKEN + "\n")
        self.settings = {}
        self.set(osm=str(extract), imagery=server.settings())

    @property
    def workspace(self):
        return surfacevis.Workspace(self.root)

    def set(self, **settings):
        self.settings |= settings
        (self.root / "surfacevis.yaml").write_text(yaml.safe_dump(self.settings))

    def version(self, name, **recipe):
        (self.root / "configs").mkdir(exist_ok=True)
        (self.root / "configs" / f"{name}.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))

    def run(self, version, *chunk, **options):
        return surfacevis.run(self.root, version, *chunk, **options)

    def table(self, name, version, *chunk):
        return surfacevis.read_table(self.root, name, version, *chunk)

    def states(self, version):
        steps = surfacevis.status(self.root, version).steps
        return {(step["step"], step["chunk"]) if step["chunk"] else step["step"]: step["state"] for step in steps}

    def ledger(self, version):
        return Ledger(self.workspace, version)

    def tasks(self, version, chunk):
        """File name → the ids in it."""
        files = sorted((self.root / "data" / "versions" / version / "batches" / chunk).glob("*.json"))
        return {file.name: [task["data"]["image_id"] for task in json.loads(file.read_bytes())] for file in files}

    def answer(self, version, label=None):
        """Scripted answers: by default, each photo is what OSM says."""
        if label is None:
            rows = self.ledger(version).rows("handout").drop_duplicates("image_id").set_index("image_id")
            label = lambda photo: tuple(rows.loc[photo, ["surface", "smoothness"]])  # noqa: E731
        return answer_open_tasks(self.workspace, version, label)


@contextmanager
def grid_site(root, columns=2, rows=2, per_road=4):
    ways, photos = grid_town(columns, rows, per_road)
    with Mapillary(photos) as server:
        yield Site(root, server, write_osm(root / "town.osm", ways).name)
