"""Generated rides on real roads. They take the graph and the traffic rules from the extract, not from the product."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import osmium
import pandas as pd
from scipy.signal import lfilter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from tests.roads.world import GEOD

STREETS = {"primary", "secondary", "tertiary", "unclassified", "residential", "living_street", "service"}
STREETS |= {"primary_link", "secondary_link", "tertiary_link"}
HIGHWAYS = {
    "car": STREETS | {"trunk", "trunk_link", "motorway", "motorway_link"},
    "bike": STREETS | {"cycleway", "path", "track"},
}
SPEEDS = {"car": 11.0, "bike": 4.5}
JUNE_2024 = 1_717_236_000_000
PERSISTENCE = 0.9


def _directions(tags, travel):
    """Whether one may go along the way as it is drawn, and against it."""
    keys = ["motor_vehicle", "vehicle", "access"] if travel == "car" else ["bicycle", "vehicle", "access"]
    access = next((tags[key] for key in keys if key in tags), "yes")
    invited = travel == "bike" and tags.get("bicycle") in ("yes", "designated")
    usable = tags["highway"] in HIGHWAYS[travel] or (invited and tags["highway"] in ("footway", "pedestrian"))
    if not usable or access not in ("yes", "designated", "permissive", "destination") or tags.get("area") == "yes":
        return False, False
    oneway = tags.get("oneway", "yes" if tags.get("junction") == "roundabout" else "no")
    if travel == "bike":
        oneway = tags.get("oneway:bicycle", oneway)
    return oneway != "-1", oneway != "yes"


@dataclass
class Town:
    """The ways that are open to one way of travel, as steps from node to node."""

    travel: str
    places: np.ndarray
    steps: pd.DataFrame

    @staticmethod
    def read(extract, travel, box=(-180, -90, 180, 90)):
        number, places, rows = {}, [], []
        for way in osmium.FileProcessor(extract).with_locations().with_filter(osmium.filter.KeyFilter("highway")):
            if not way.is_way() or not any(allowed := _directions(way.tags, travel)):
                continue
            nodes = [(node.ref, node.lon, node.lat) for node in way.nodes if node.location.valid()]
            inside = all(box[0] < lon < box[2] and box[1] < lat < box[3] for _, lon, lat in nodes)
            if len(nodes) < max(2, len(way.nodes)) or not inside:
                continue
            for ref, *place in nodes:
                if number.setdefault(ref, len(places)) == len(places):
                    places.append(place)
            along = np.append(0, np.cumsum(GEOD.line_lengths(*np.array(nodes)[:, 1:].T)))
            for (a, a_m), (b, b_m) in pairwise(zip((number[node[0]] for node in nodes), along, strict=True)):
                rows += [(a, b, way.id, a_m, b_m)] * allowed[0] + [(b, a, way.id, b_m, a_m)] * allowed[1]
        steps = pd.DataFrame(rows, columns=["tail", "head", "way_id", "from_m", "to_m"])
        steps = steps.drop_duplicates(["tail", "head"]).assign(metres=lambda step: (step.to_m - step.from_m).abs())
        return Town(travel, np.array(places), steps[steps["metres"] > 0].set_index(["tail", "head"], drop=False))

    def routes(self, count, rng, shortest_m=1500, longest_m=4000):
        """Tables of steps. Each ride likes some ways more than others, so its route is not the shortest."""
        way = pd.factorize(self.steps["way_id"])[0]
        tail, head, metres = (self.steps[name].to_numpy() for name in ("tail", "head", "metres"))
        routes = []
        while len(routes) < count:
            graph = csr_array((metres * rng.uniform(1, 3, way.max() + 1)[way], (tail, head)), [len(self.places)] * 2)
            cost, previous = dijkstra(graph, indices=rng.choice(tail), return_predecessors=True, limit=2 * longest_m)
            if len(far := np.flatnonzero(np.isfinite(cost) & (cost > 1.5 * shortest_m))):
                nodes = [rng.choice(far)]
                while previous[nodes[-1]] >= 0:
                    nodes.append(previous[nodes[-1]])
                route = self.steps.loc[list(pairwise(reversed(nodes)))].reset_index(drop=True)
                if shortest_m <= route["metres"].sum() <= longest_m:
                    routes.append(route)
        return routes

    def photos(self, routes, error_m, rng, spacing_m=10, start=JUNE_2024, first_id=10**6):
        """Photos along the routes, an hour apart. `true_way` and `true_m` say where each was really taken.

        The error is normal on each axis, and each photo keeps nine tenths of the error of the one before.
        """
        rides = []
        for ride, route in enumerate(routes):
            passed = np.append(0, route["metres"].cumsum())
            at_m = np.arange(rng.uniform(0, spacing_m), passed[-1], spacing_m)
            nodes = self.places[[route["tail"][0], *route["head"]]]
            lon, lat = (np.interp(at_m, passed, axis) for axis in nodes.T)
            east, north = drift(len(at_m), error_m, rng)
            lon, lat, _ = GEOD.fwd(lon, lat, np.degrees(np.arctan2(east, north)), np.hypot(east, north))
            step = np.searchsorted(passed, at_m, side="right") - 1
            way_id, from_m, to_m = (route[name].to_numpy()[step] for name in ("way_id", "from_m", "to_m"))
            seconds = 3600 * ride + at_m / SPEEDS[self.travel]
            columns = {"lon": lon, "lat": lat, "captured_at": start + (1000 * seconds).astype(int), "ride": ride}
            columns |= {"true_way": way_id, "true_m": from_m + np.sign(to_m - from_m) * (at_m - passed[step])}
            rides.append(pd.DataFrame(columns))
        photos = pd.concat(rides, ignore_index=True)
        sequences = f"{first_id}-" + photos["ride"].astype(str)
        return photos.assign(image_id=(photos.index + first_id).astype(str), sequence_id=sequences)


def drift(count, error_m, rng):
    """Errors to the east and to the north."""
    shocks = rng.normal(0, error_m, (2, count))
    shocks[:, 1:] *= np.sqrt(1 - PERSISTENCE**2)
    return lfilter([1], [1, -PERSISTENCE], shocks)


def score_matches(photos, routes, way_ids):
    """`way_ids` has 0 for a photo without a match. The last two are shares of the matched photos."""
    matched = way_ids > 0
    ridden = {(ride, way) for ride, route in enumerate(routes) for way in route["way_id"]}
    astray = np.array([pair not in ridden for pair in zip(photos["ride"], way_ids.tolist(), strict=True)])
    wrong = way_ids != photos["true_way"].to_numpy()
    return {"matched": matched.mean(), "wrong": wrong[matched].mean(), "never ridden": astray[matched].mean()}
