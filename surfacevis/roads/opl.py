"""Getting an extract as lines of osmium's format OPL, and parsing those a batch at a time."""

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
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from surfacevis.errors import SurfacevisError
from surfacevis.progress import bar
from surfacevis.roads import opl_writer
from surfacevis.roads.lines import Lines
from surfacevis.roads.osm_text import damaged, decompressed, plain_xml
from surfacevis.roads.tags import KEYS, column_name

BATCH_BYTES = 8_000_000


def batches(lines: IO[bytes]) -> Iterator[bytes]:
    while (text := lines.read(BATCH_BYTES) + lines.readline()).endswith(b"\n"):
        yield text


def from_osmium(path: Path, file_format: str, part: str, scratch: Path) -> Iterator[bytes]:
    """Batches of what `opl_writer` prints. `part` is `highways`, `ways` or `nodes`."""
    command = [sys.executable, "-P", opl_writer.__file__, part, file_format]
    pipes: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=scratch, **pipes) as writer, ThreadPoolExecutor(1) as thread:
        assert writer.stdin and writer.stdout and writer.stderr
        feeding = thread.submit(_feed, path, file_format, writer.stdin)
        try:
            yield from batches(writer.stdout)
            problem = writer.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            status = writer.wait()
        finally:
            writer.kill()
    feeding.result()
    if os.strerror(errno.ENOSPC) in problem:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(scratch))
    if status == opl_writer.BAD_EXTRACT:
        raise damaged(path, problem)
    if status:
        raise SurfacevisError(f"Reading {path} broke off ({problem or status}). Check free disk space and memory.")


def _feed(path: Path, file_format: str, pipe: IO[bytes]) -> None:
    """Passing the file through gives a time estimate, and ends the writer when this process is killed."""
    with (
        suppress(BrokenPipeError),
        pipe,
        decompressed(path) as file,
        bar("Reading roads", path.stat().st_size) as advance,
    ):
        done = 0
        for block in plain_xml(file) if file_format == "osm" else iter(lambda: file.read(1 << 20), b""):
            pipe.write(block)
            position = os.lseek(file.fileno(), 0, os.SEEK_CUR)  # on disk, where the file may be compressed
            advance(position - done)
            done = position


def fields(text: bytes, *names: str) -> dict[str, pa.Array]:
    """The fields of lines such as `w7 Thighway=path,surface=sett Nn1x8.1y49.2,n2x8.2y49.3`, each with its letter."""
    table = _split(text, " ", dict.fromkeys(names, pa.string()))
    return {name: table[name].combine_chunks() for name in names}


def numbers(field: pa.Array, kind: pa.DataType) -> np.ndarray:
    """A field such as `w7` or `x8.1`. A bare letter gives NaN."""
    digits = pc.utf8_slice_codeunits(field, 1)
    return pc.if_else(pc.equal(digits, ""), None, digits).cast(kind).to_numpy(zero_copy_only=False)


def way_nodes(nodes: pa.Array) -> tuple[Lines, np.ndarray]:
    """The lines, with NaN where a position is not given, and the node id of each point."""
    # With three letters swapped, the node lists are one CSV file of id, x and y.
    text = nodes.buffers()[2].to_pybytes().translate(bytes.maketrans(b"nxy", b"\n,,"), b"N,")
    points = _split(text + b"\n0,,", ",", {"id": pa.int64(), "x": pa.float64(), "y": pa.float64()})[:-1]
    ids, lon, lat = (column.to_numpy() for column in points.columns)
    return Lines.from_counts(pc.count_substring(nodes, "n").to_numpy(), lon, lat), ids


def tag_columns(tags: pa.Array) -> dict[str, pa.Array]:
    """A column for each key that the road table keeps."""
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


def _split(text: bytes, delimiter: str, columns: dict[str, pa.DataType]) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=list(columns), block_size=len(text) + 1, use_threads=False),
        pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=columns, check_utf8=False),
    )


def _unescape(value: pa.Scalar) -> str:
    return re.sub("%([0-9a-f]+)%", lambda code: chr(int(code[1], 16)), value.as_py())
