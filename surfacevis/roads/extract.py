"""Reading the highways of an OSM extract."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import osmium
import pyarrow as pa

from surfacevis.errors import UserError
from surfacevis.roads import opl, opl_writer
from surfacevis.roads.any_order import read_ways_in_any_order
from surfacevis.roads.osm_text import IrregularError, damaged, decompressed, not_a_snapshot
from surfacevis.roads.prepare import write_snapshot

_MAX_BLOCK_HEADER = 64 * 1024
_NODE_RECORD = np.dtype([("id", np.int64), ("x", np.int32), ("y", np.int32)])  # of osmium's node file
_NODES_AT_ONCE = 2**16
_NO_POSITION = 2**31 - 1


def file_format(path: Path) -> str:
    """`pbf`, `o5m`, `opl`, `osm` (XML) or `json`, detected from the content: downloads are often misnamed."""
    try:
        with path.open("rb") as file, decompressed(path) as content:
            text = content.read(4096).replace(b"\0", b"").lower()
            head = file.read(4096)
    except OSError as error:
        raise UserError(
            f"Cannot read the extract {path}: {error.strerror}. Correct 'osm' in surfacevis.yaml."
        ) from None
    if not head:
        raise UserError(f"The extract {path} is empty. Download the extract again.")
    if b"OSMHeader" in head[:32]:
        return "pbf"
    if head.startswith(b"\xff\xe0\x04o5m"):
        return "o5m"
    if re.match(rb"[nw]-?\d+ [vTxN]", head):
        return "opl"
    if b"<osmchange" in text or head.startswith(b"\xff\xe0\x04o5c"):
        raise not_a_snapshot(path)
    if re.search(rb"<osm[\s>]", text):
        return "osm"
    if re.search(rb'"elements"\s*:\s*\[', text):
        return "json"
    if re.search(rb"<!doctype html|<html", text):
        raise UserError(f"{path} is a web page, not an extract. Download it again, following redirects (curl -L).")
    raise UserError(f"{path} is not an OpenStreetMap extract. Give a .osm.pbf or .osm file.")


def check(path: Path) -> None:
    """Raise if the extract is missing, of another kind or cut off, as far as that shows without decoding it."""
    kind, size = file_format(path), path.stat().st_size
    with path.open("rb") as file:
        if kind == "osm" and b"<" in file.read(4):  # not compressed
            file.seek(max(size - 4096, 0))
            whole = re.search(rb"</osm>|<osm[^>]*/>", file.read().replace(b"\0", b"")) is not None
        else:
            whole = kind != "pbf" or _end_of_blocks(file) == size
    if not whole:
        raise damaged(path)


def _end_of_blocks(file: IO[bytes]) -> int | None:
    """Where a PBF file should end. Each block's header gives the block's size, as its last field."""
    while length := file.read(4):
        header = file.read(min(int.from_bytes(length), _MAX_BLOCK_HEADER))
        size = re.search(rb"\x18([\x80-\xff]{0,4}[\x00-\x7f])\Z", header)
        if not size:
            return None
        file.seek(sum((byte & 0x7F) << 7 * place for place, byte in enumerate(size[1])), os.SEEK_CUR)
    return file.tell()


def data_date(path: Path) -> str | None:
    """The time up to which the extract holds OSM's edits, if it says."""
    return (file_format(path) == "pbf" and _header(path).get("osmosis_replication_timestamp")) or None


def import_roads(path: Path, folder: Path, scratch: Path) -> tuple[int, Counter[str]]:
    """Write the extract's roads into a snapshot's folder. Returns the roads kept, and the ways dropped by reason."""
    check(path)
    kind, source = file_format(path), f"The extract {path}"
    if kind == "osm" or (kind == "pbf" and not _declares_irregular(path)):
        # For XML that osmium refuses, the slower reader either copes or says better what is wrong.
        with suppress(IrregularError, UserError if kind == "osm" else IrregularError):
            return write_snapshot(_read_ways_in_one_pass(path, kind, scratch), folder, scratch, source)
    left_out: Counter[str] = Counter()
    kept, dropped = write_snapshot(read_ways_in_any_order(path, kind, scratch, left_out), folder, scratch, source)
    return kept, dropped + left_out


def _declares_irregular(pbf: Path) -> bool:
    header = _header(pbf)
    features = [header.get(f"pbf_optional_feature_{number}") for number in range(4)]
    return header.has_multiple_object_versions or "LocationsOnWays" in features


def _read_ways_in_one_pass(path: Path, kind: str, scratch: Path) -> Iterator[pa.Table]:
    """Batches of `way_id`, raw tags and `geometry`. A node that the extract lacks has NaN for its position.

    It is several times as fast as `read_ways_in_any_order`, but needs a sorted file that has each object
    once, like published extracts. Otherwise it raises `IrregularError`, at the latest after the last batch.
    """
    way_ids, unplaced = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for text in opl.from_osmium(path, kind, "highways", scratch):
        ways = opl.fields(text, "id", "tags", "nodes")
        lines, node_ids = opl.way_nodes(ways["nodes"])
        way_ids.append(opl.numbers(ways["id"], pa.int64()))
        unplaced.append(node_ids[np.isnan(lines.lon)])
        yield pa.table({"way_id": way_ids[-1], **opl.tag_columns(ways["tags"]), "geometry": lines.to_arrow()})
    repeats_a_way = (np.diff(np.sort(np.concatenate(way_ids))) == 0).any()
    if repeats_a_way or not _nodes_were_regular(scratch / opl_writer.NODE_FILE, np.concatenate(unplaced)):
        raise IrregularError


def _nodes_were_regular(node_file: Path, unplaced: np.ndarray) -> bool:
    """Whether each node came once, and those that ways did not find are really absent."""
    if (unplaced < 0).any():  # new objects, which osmium does not store
        return False
    unplaced, last = np.unique(unplaced), -1
    with node_file.open("rb") as file:
        while len(nodes := np.fromfile(file, _NODE_RECORD, _NODES_AT_ONCE)):
            ids = nodes["id"]
            if nodes["x"][-1] == _NO_POSITION:  # the file is longer than its content
                ids = ids[nodes["x"] != _NO_POSITION]
            if not len(ids):
                break
            near = unplaced[np.searchsorted(unplaced, ids[0]) : np.searchsorted(unplaced, ids[-1], "right")]
            if ids[0] <= last or (ids[1:] <= ids[:-1]).any() or (ids[np.searchsorted(ids, near)] == near).any():
                return False
            last = ids[-1]
    return last >= 0


def _header(path: Path) -> osmium.io.Header:
    try:
        with osmium.io.Reader(osmium.io.File(str(path), "pbf"), osmium.osm.NOTHING) as reader:
            return reader.header()
    except RuntimeError as error:
        raise damaged(path, error) from None
