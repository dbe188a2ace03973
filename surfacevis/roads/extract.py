"""Reading the highways of an OSM extract, a batch at a time."""

import errno
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import osmium
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from surfacevis.errors import SurfacevisError, UserError
from surfacevis.progress import bar
from surfacevis.roads import opl_writer
from surfacevis.roads.lines import Lines
from surfacevis.roads.tags import KEYS, column_name

_BATCH_BYTES = 8_000_000
_MAX_BLOCK_HEADER = 64 * 1024
_MEND = "Download the extract again."
_FORMATS = {b"\x1f\x8b": "osm.gz", b"BZh": "osm.bz2"}


def file_format(path: Path) -> str:
    """osmium's name for the format, told from the content: downloads are often misnamed."""
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise UserError(f"Cannot read the extract {path}: {error.strerror}. Mend 'osm' in the settings.") from None
    text = head.replace(b"\0", b"").lower()
    if not head:
        raise UserError(f"The extract {path} is empty. {_MEND}")
    if b"OSMHeader" in head[:32]:
        return "pbf"
    for magic, name in _FORMATS.items():
        if head.startswith(magic):
            return name
    if re.search(rb"<osm[\s>]", text):
        return "osm"
    if re.search(rb"<!doctype html|<html", text):
        raise UserError(f"{path} is a web page, not an extract. Download it again, following redirects (curl -L).")
    raise UserError(f"{path} is not an OpenStreetMap extract. Give a .osm.pbf or .osm file.")


def check(path: Path) -> None:
    """Raise if the extract is missing, of another kind or cut off, as far as that shows without decoding it."""
    kind, size = file_format(path), path.stat().st_size
    with path.open("rb") as file:
        if kind == "osm":
            file.seek(max(size - 4096, 0))
            whole = re.search(rb"</osm>|<osm[^>]*/>", file.read().replace(b"\0", b"")) is not None
        else:
            whole = kind != "pbf" or _end_of_blocks(file) == size
    if not whole:
        raise UserError(f"The extract {path} is cut off or damaged. {_MEND}")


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
    with osmium.io.Reader(osmium.io.File(str(path), file_format(path)), osmium.osm.NOTHING) as reader:
        return reader.header().get("osmosis_replication_timestamp") or None


def read_ways(path: Path, scratch: Path) -> Iterator[pa.Table]:
    """Batches of `way_id`, raw tags and `geometry`. A node that the extract lacks has NaN for its position."""
    check(path)
    kind = file_format(path)
    # The node file is named from the working folder, since osmium would split a whole path at its commas.
    command = [sys.executable, "-P", opl_writer.__file__, "-" if kind == "pbf" else str(path.absolute()), kind, "nodes"]
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=scratch, **pipes) as writer, ThreadPoolExecutor(1) as thread:
        assert writer.stdin and writer.stdout and writer.stderr
        feeding = thread.submit(_feed, path, writer.stdin) if kind == "pbf" else None
        try:
            while (text := writer.stdout.read(_BATCH_BYTES) + writer.stdout.readline()).endswith(b"\n"):
                yield _parse(text)
            problem = writer.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            status = writer.wait()
        finally:
            writer.kill()
    if feeding:
        feeding.result()
    if os.strerror(errno.ENOSPC) in problem:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch))
    if status == opl_writer.BAD_EXTRACT:
        raise UserError(f"The extract {path} is cut off or damaged ({problem}). {_MEND}")
    if status:
        raise SurfacevisError(f"Reading {path} broke off ({problem or status}). Check free disk space and memory.")


def _feed(path: Path, pipe: IO[bytes]) -> None:
    """Passing the file through gives a time estimate, and ends the writer when this process is killed."""
    with suppress(BrokenPipeError), pipe, path.open("rb") as file, bar("Reading roads", path.stat().st_size) as advance:
        while block := file.read(1 << 20):
            advance(pipe.write(block))


def _parse(text: bytes) -> pa.Table:
    """Lines such as `w7 Thighway=path,surface=sett Nn1x8.1y49.2,n2x8.2y49.3`."""
    ways = _split(text, " ", dict.fromkeys(["way", "tags", "nodes"], pa.string()))
    way, tags, nodes = (column.combine_chunks() for column in ways.columns)
    way_id = pc.utf8_slice_codeunits(way, 1).cast(pa.int64())
    return pa.table({"way_id": way_id, **_tags(tags), "geometry": _lines(nodes).to_arrow()})


def _split(text: bytes, delimiter: str, columns: dict[str, pa.DataType], skip: tuple[str, ...] = ()) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=[*skip, *columns], block_size=len(text) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=columns, include_columns=list(columns), check_utf8=False),
    )


def _lines(nodes: pa.Array) -> Lines:
    # With three letters swapped, the node lists are one CSV file of id, x and y.
    text = nodes.buffers()[2].to_pybytes().translate(bytes.maketrans(b"nxy", b"\n,,"), b"N,")
    points = _split(text + b"\n0,,", ",", {"x": pa.float64(), "y": pa.float64()}, skip=("id",))[:-1]
    return Lines.from_counts(pc.count_substring(nodes, "n").to_numpy(), points["x"].to_numpy(), points["y"].to_numpy())


def _tags(tags: pa.Array) -> dict[str, pa.Array]:
    lists = pc.split_pattern(pc.utf8_slice_codeunits(tags, 1), ",")
    pairs = lists.flatten().dictionary_encode()  # few pairs differ, so each is looked at once
    keys, values = pc.extract_regex(pairs.dictionary, "(?P<key>[^=]*)=(?P<value>.*)").flatten()
    key_of_pair = pc.index_in(keys, pa.array(KEYS)).fill_null(len(KEYS)).to_numpy()
    escaped = pc.and_(pc.match_substring(values, "%"), key_of_pair < len(KEYS))
    values = pc.replace_with_mask(values, escaped, pa.array(map(_unescape, values.filter(escaped)), pa.string()))
    pair = pairs.indices.to_numpy()
    found = np.full((len(KEYS) + 1, len(tags)), -1, np.int32)
    found[key_of_pair[pair], lists.value_parent_indices().to_numpy()] = pair
    return {column_name(key): values.take(pa.array(row, mask=row < 0)) for key, row in zip(KEYS, found, strict=False)}


def _unescape(value: pa.Scalar) -> str:
    return re.sub("%([0-9a-f]+)%", lambda code: chr(int(code[1], 16)), value.as_py())
