"""A program that prints parts of an extract in osmium's line format OPL.

It runs apart so that osmium decodes while its reader parses, and so that Ctrl-C ends it at once.
"""

import sys

import osmium
from osmium.osm import NODE, WAY

BAD_EXTRACT = 3
NODE_FILE = "nodes"  # in the working folder, since osmium would split a whole path at its commas


def print_highways(extract: osmium.io.File) -> None:
    """With their coordinates, in one pass. The nodes must come before the ways."""
    # On disk, a country's node positions cost no memory that the system cannot take back.
    positions = osmium.NodeLocationsForWays(osmium.index.create_map(f"sparse_file_array,{NODE_FILE}"))
    positions.ignore_errors()
    highways = osmium.filter.KeyFilter("highway")
    highways.enable_for(WAY)
    with _printer("false") as writer, osmium.io.Reader(extract, NODE | WAY) as reader:
        osmium.apply(reader, highways, positions, osmium.filter.EntityFilter(WAY), writer)


def print_all(extract: osmium.io.File, kind: osmium.osm.osm_entity_bits) -> None:
    """Every node or every way as it stands in the file, with its version."""
    with _printer("version") as writer, osmium.io.Reader(extract, kind) as reader:
        osmium.apply(reader, writer)


def _printer(metadata: str) -> osmium.SimpleWriter:
    return osmium.SimpleWriter(osmium.io.File("-", f"opl,add_metadata={metadata},locations_on_ways=true"))


if __name__ == "__main__":
    part, source = sys.argv[1], osmium.io.File("-", sys.argv[2])
    try:
        if part == "highways":
            print_highways(source)
        else:
            print_all(source, NODE if part == "nodes" else WAY)
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_EXTRACT)
