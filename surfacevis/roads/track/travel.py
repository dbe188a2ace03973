"""The cost of each way for a car, a bicycle or a walker. No way is ruled out, since people break traffic rules."""

import numpy as np
import pyarrow as pa

from surfacevis.roads import tags

TRAVELS = ["car", "bike", "foot"]
CAR, BIKE, FOOT, UNKNOWN = range(4)
_FOOT_UP_TO, _BIKE_UP_TO, _CAR_UP_TO = 2.4, 7.8, 70  # cruising speeds in m/s; beyond the last the clock is wrong

# Costs are minus the logarithm of a likelihood, for each fix.
_RARE, _UNUSUAL, _BARRED, _IMPLAUSIBLE = 0.1, 0.5, 0.9, 1.2
_MOTORWAYS = ["motorway", "motorway_link", "trunk", "trunk_link"]
_FOR_WALKING = ["footway", "pedestrian", "bridleway", "platform"]


def travel_at(cruising_speed: np.ndarray) -> np.ndarray:
    """`UNKNOWN` where the speed is NaN."""
    return np.array([FOOT, BIKE, CAR, UNKNOWN])[np.searchsorted([_FOOT_UP_TO, _BIKE_UP_TO, _CAR_UP_TO], cruising_speed)]


def way_costs(roads: pa.Table) -> np.ndarray:
    """Indexed by means of travel, road and direction (as drawn, then against it)."""

    def is_kind(*kinds: str) -> np.ndarray:
        return tags.flag(tags.is_one_of(roads["highway"], list(kinds)))

    oneway, bike_oneway, bike_access = (
        roads[name].to_numpy() if name in roads.column_names else np.zeros(len(roads)) for name in tags.TRAFFIC_COLUMNS
    )
    no_street, motorway = is_kind(*tags.NOT_STREETS), is_kind(*_MOTORWAYS)
    car = np.select(
        [tags.flag(roads["for_cars"]), is_kind(*tags.CAR_ROADS, "track", "pedestrian"), no_street],
        [_RARE * is_kind("service"), _UNUSUAL, _IMPLAUSIBLE],
        _BARRED,
    )
    bike = np.select(
        [no_street, bike_access > 0, motorway, is_kind(*_FOR_WALKING) | (bike_access < 0)],
        [_IMPLAUSIBLE, 0, _BARRED, _UNUSUAL],
        0,
    )
    against = np.array([-1, 1])
    costs = np.zeros((UNKNOWN + 1, len(roads), 2))
    costs[CAR] = np.maximum(car[:, None], _BARRED * (oneway[:, None] == against))
    costs[BIKE] = np.maximum(bike[:, None], _UNUSUAL * (bike_oneway[:, None] == against))
    costs[FOOT] = _BARRED * motorway[:, None]
    # The outline of a square is not where anyone goes, and a photo over a tunnel is seldom in it.
    return costs + (_UNUSUAL * tags.flag(roads["is_area"]) + _RARE * tags.flag(roads["is_tunnel"]))[:, None]
