"""The highways of OSM data in any order, with new ids, deleted and superseded objects, or positions on the ways.

The ways are read first, and then the nodes that they need. So memory grows with the highways, not with the file.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from surfacevis.errors import UserError
from surfacevis.roads import opl
from surfacevis.roads.lines import Lines
from surfacevis.roads.osm_text import read_objects
from surfacevis.roads.tags import KEYS

_KEYS = frozenset(KEYS)


def read_ways_in_any_order(path: Path, file_format: str, scratch: Path, left_out: Counter[str]) -> Iterator[pa.Table]:
    """Batches of `way_id`, raw tags and `geometry`, with NaN for a missing node. Counts what it leaves out."""
    if file_format in ("osm", "json"):
        ways, nodes = _from_text(path, file_format, scratch)
    else:
        ways, nodes = (opl.from_osmium(path, file_format, part, scratch) for part in ("ways", "nodes"))
    highways = _current_highways(ways, left_out)
    if not highways:
        return
    wanted = np.unique(np.concatenate([opl.way_nodes(batch["nodes"])[1] for batch in highways]))
    positions, has_positions = _positions(nodes, wanted), False
    for batch in highways:
        lines, node_ids = opl.way_nodes(batch["nodes"])
        on_way = np.array([lines.lon, lines.lat])
        lon, lat = np.where(np.isnan(on_way), positions[:, np.searchsorted(wanted, node_ids)], on_way)
        has_positions |= not np.isnan(lon).all()
        way_id, geometry = opl.numbers(batch["id"], pa.int64()), Lines(lines.offsets, lon, lat).to_arrow()
        yield pa.table({"way_id": way_id, **opl.tag_columns(batch["tags"]), "geometry": geometry})
    if not has_positions:
        raise UserError(
            f"The extract {path} has {sum(len(batch['id']) for batch in highways):,} ways with missing nodes, and no "
            "position for any road. Save the ways with their nodes: in Overpass, end the query with `out geom;`."
        )


def _from_text(path: Path, file_format: str, scratch: Path) -> tuple[Iterator[bytes], Iterator[bytes]]:
    with (scratch / "ways.opl").open("wb") as ways, (scratch / "nodes.opl").open("wb") as nodes:
        for found in read_objects(path, file_format):
            if found.tags:
                found = found._replace(tags={key: value for key, value in found.tags.items() if key in _KEYS})
            if found.kind != "relation":
                (ways if found.kind == "way" else nodes).write(found.opl.encode())

    def batches(name: str) -> Iterator[bytes]:
        with (scratch / name).open("rb") as file:
            yield from opl.batches(file)

    return batches("ways.opl"), batches("nodes.opl")


def _current_highways(texts: Iterable[bytes], left_out: Counter[str]) -> list[dict[str, pa.Array]]:
    """Batches of the OPL fields of those ways whose newest version is a highway."""
    batches, facts = [], []
    for text in texts:
        ways = opl.fields(text, "id", "version", "state", "tags", "nodes")
        is_highway = pc.match_substring_regex(ways["tags"], "(^T|,)highway=")
        batches.append({name: ways[name].filter(is_highway) for name in ("id", "tags", "nodes")})
        numbers = [opl.numbers(ways[name], pa.int64()) for name in ("id", "version")]
        facts.append(np.array([*numbers, is_highway.to_numpy(zero_copy_only=False), _is_deleted(ways["state"])]))
    if not batches:
        return []
    ids, versions, is_highway, is_deleted = np.concatenate(facts, axis=1)
    # Overpass repeats a way without its tags when a query recurses, so within a version the tagged copy counts.
    is_current = np.zeros(len(ids), bool)
    is_current[_last_of_each(ids, versions, is_deleted, is_highway)] = True
    is_kept = (is_current & (is_deleted == 0))[is_highway == 1]
    highway_ids = ids[is_highway == 1]
    left_out["deleted ways"] += len(np.intersect1d(highway_ids, ids[is_current & (is_deleted == 1)]))
    left_out["repeats of a way"] += int((~is_kept).sum()) - left_out["deleted ways"]
    masks = np.split(is_kept, np.cumsum([len(batch["id"]) for batch in batches])[:-1])
    return [
        {name: field.filter(mask) for name, field in batch.items()}
        for batch, mask in zip(batches, masks, strict=True)
        if mask.any()
    ]


def _positions(texts: Iterable[bytes], wanted: np.ndarray) -> np.ndarray:
    """The longitudes and latitudes of the sorted ids, each from its newest version. NaN if it is absent or deleted."""
    positions, ranks = np.full((2, len(wanted)), np.nan), np.full(len(wanted), -1)
    for text in texts if len(wanted) else []:
        nodes = opl.fields(text, "id", "version", "state", "tags", "x", "y")
        ids, is_deleted = opl.numbers(nodes["id"], pa.int64()), _is_deleted(nodes["state"])
        found = np.array([opl.numbers(nodes[axis], pa.float64()) for axis in "xy"])
        # Within a version, a deletion counts before a position, and that before a copy without one.
        rank = 4 * opl.numbers(nodes["version"], pa.int64()) + 2 * is_deleted + ~np.isnan(found[0])
        rows = _last_of_each(ids, rank)
        places = np.searchsorted(wanted, ids[rows]).clip(max=len(wanted) - 1)
        is_news = (wanted[places] == ids[rows]) & (rank[rows] >= ranks[places])
        rows, places = rows[is_news], places[is_news]
        ranks[places], positions[:, places] = rank[rows], np.where(is_deleted[rows], np.nan, found[:, rows])
    return positions


def _last_of_each(ids: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each id, the row that sorts last by the keys, and then by its place in the file."""
    order = np.lexsort([*reversed(keys), ids])
    return order[np.append(ids[order][1:] != ids[order][:-1], True)]


def _is_deleted(state: pa.Array) -> np.ndarray:
    return pc.equal(state, "dD").to_numpy(zero_copy_only=False)
