"""Which OSM tags the road table keeps, and what they mean for a photo."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_CYCLEWAY_KEYS = [
    f"cycleway{side}{part}" for side in ("", ":right", ":left", ":both") for part in ("", ":surface", ":smoothness")
]
_ACCESS_KEYS = ["motorcar", "motor_vehicle", "vehicle", "access"]  # the most specific first
_KEPT_KEYS = ["highway", "name", "surface", "smoothness", *_CYCLEWAY_KEYS, "footway:surface", "footway:smoothness"]
_TRAFFIC_KEYS = ["oneway", "oneway:bicycle", "junction", "bicycle"]
KEYS = [*_KEPT_KEYS, "segregated", "area", "tunnel", *_ACCESS_KEYS, *_TRAFFIC_KEYS]

UNBUILT = ["proposed", "planned", "construction", "razed", "demolished", "dismantled", "removed", "no"]
NOT_STREETS = ["steps", "corridor", "elevator"]
_PATHS = ["path", "footway", "cycleway", "pedestrian", "bridleway"]
_MAIN_ROADS = ["motorway", "trunk", "primary", "secondary", "tertiary"]
CAR_ROADS = [*_MAIN_ROADS, *(f"{road}_link" for road in _MAIN_ROADS)]
CAR_ROADS += ["unclassified", "residential", "living_street", "service", "road"]
_CLOSED = ["no", "private", "agricultural", "forestry", "agricultural;forestry", "emergency", "psv", "bus"]


def column_name(key: str) -> str:
    return key.replace(":", "_")


CYCLEWAY_COLUMNS = [column_name(key) for key in _CYCLEWAY_KEYS]
TEXT_COLUMNS = [column_name(key) for key in _KEPT_KEYS]
FLAG_COLUMNS = ["is_tunnel", "is_area", "for_cars"]
TRAFFIC_COLUMNS = ["oneway", "bike_oneway", "bike_access"]
"""Each is 1 (forwards; allowed), -1 (backwards; forbidden) or 0. Snapshots made by 0.1.0 lack them."""


def is_one_of(values: pa.ChunkedArray, wanted: list[str]) -> pa.ChunkedArray:
    return pc.is_in(values, pa.array(wanted, pa.string()))


def interpret(ways: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The road table's `TEXT_COLUMNS`, `FLAG_COLUMNS` and `TRAFFIC_COLUMNS`, from raw tags."""
    closed = is_one_of(pc.coalesce(*ways.select(_ACCESS_KEYS).columns), _CLOSED)
    return {
        **{name: ways[name] for name in TEXT_COLUMNS},
        **{key: _whole_width(ways, key) for key in ("surface", "smoothness")},
        "is_tunnel": pc.not_equal(ways["tunnel"], "no").fill_null(False),
        "is_area": is_one_of(ways["area"], ["yes"]),
        "for_cars": pc.and_not(is_one_of(ways["highway"], CAR_ROADS), closed),
        **_traffic(ways),
    }


def _traffic(ways: pa.Table) -> dict[str, pa.ChunkedArray]:
    def has(key: str, *values: str) -> np.ndarray:
        return flag(is_one_of(ways[column_name(key)], list(values)))

    implied = (has("junction", "roundabout", "circular") | has("highway", "motorway")) & ~has("oneway", "no")
    oneway = np.where(has("oneway", "-1"), -1, has("oneway", "yes", "true", "1") | implied)
    contraflow = has("oneway:bicycle", "no") | has("cycleway", "opposite", "opposite_lane", "opposite_track")
    access = np.where(has("bicycle", "no", "use_sidepath"), -1, has("bicycle", "yes", "designated", "permissive"))
    columns = zip(TRAFFIC_COLUMNS, [oneway, oneway * ~contraflow, access], strict=True)
    return {name: pa.chunked_array([values.astype(np.int8)]) for name, values in columns}


def _whole_width(ways: pa.Table, key: str) -> pa.ChunkedArray:
    """A tag's value. A path whose two parts differ gets the list `a;b`, which is a class only if both are that class.

    On a road the part keys describe a lane beside the carriageway, and do not count.
    """
    cycle, foot = (pc.coalesce(ways[f"{part}_{key}"], ways[key]) for part in ("cycleway", "footway"))
    both = pc.if_else(pc.equal(cycle, foot), cycle, pc.binary_join_element_wise(cycle, foot, ";"))
    path = pc.if_else(is_one_of(ways["segregated"], ["yes"]), both, pc.coalesce(both, cycle, foot))
    return pc.if_else(is_one_of(ways["highway"], _PATHS), path, ways[key])


def flag(values: pa.ChunkedArray) -> np.ndarray:
    return values.to_numpy().astype(bool)
