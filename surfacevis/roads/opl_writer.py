"""A program that prints an extract's highways, with their coordinates, in osmium's line format OPL.

It runs apart so that osmium decodes while its reader parses, and so that Ctrl-C ends it at once.
"""

import sys

import osmium
from osmium.osm import NODE, WAY

BAD_EXTRACT = 3


def print_highways(path: str, file_format: str, node_file: str) -> None:
    extract = osmium.io.File(path, file_format)
    # On disk, a country's node positions cost no memory that the system cannot take back.
    positions = osmium.NodeLocationsForWays(osmium.index.create_map(f"sparse_file_array,{node_file}"))
    positions.ignore_errors()
    highways = osmium.filter.KeyFilter("highway")
    highways.enable_for(WAY)
    # Overpass writes XML with the ways before their nodes.
    passes = [NODE | WAY] if file_format == "pbf" else [NODE, WAY]
    with osmium.SimpleWriter(osmium.io.File("-", "opl,add_metadata=false,locations_on_ways=true")) as writer:
        for entities in passes:
            with osmium.io.Reader(extract, entities) as reader:
                osmium.apply(reader, highways, positions, osmium.filter.EntityFilter(WAY), writer)


if __name__ == "__main__":
    try:
        print_highways(*sys.argv[1:])
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_EXTRACT)
