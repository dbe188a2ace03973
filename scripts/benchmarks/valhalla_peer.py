"""Valhalla's side of the rides benchmark. It runs in an environment of its own: Python 3.12 with pyvalhalla.

Arguments: the extract, a JSON file of rides, and a folder. It prints its times and each photo's way as JSON.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import valhalla

COSTING = {"car": "auto", "bike": "bicycle"}


def clock():
    return time.perf_counter(), sum(os.times()[:4])


def match(actor, ride):
    request = {
        "shape": ride["shape"],
        "costing": COSTING[ride["travel"]],
        "shape_match": "map_snap",
        "trace_options": {"gps_accuracy": ride["error_m"]},
        "filters": {"attributes": ["edge.way_id", "matched.edge_index", "matched.type"], "action": "include"},
    }
    try:
        answer = actor.trace_attributes(request)
    except RuntimeError:  # it found no route
        return [0] * len(ride["shape"])
    ways = dict(enumerate(edge["way_id"] for edge in answer["edges"]))
    return [ways.get(point.get("edge_index"), 0) for point in answer["matched_points"]]


def main(extract, rides_file, folder):
    rides, tiles, config_file = json.loads(Path(rides_file).read_bytes()), Path(folder, "tiles"), Path(folder, "c.json")
    tiles.mkdir()
    config_file.write_text(json.dumps(valhalla.get_config(tile_extract="", tile_dir=tiles)))
    build = [Path(valhalla.__file__).with_name("bin") / "valhalla_build_tiles", "-c", config_file, extract]
    start = clock()
    subprocess.run(build, check=True, capture_output=True)
    actor = valhalla.Actor(config_file)
    ways = [way for ride in rides for way in match(actor, ride)]
    seconds, cpu_seconds = (end - begin for begin, end in zip(start, clock(), strict=True))
    print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds, "ways": ways}))


if __name__ == "__main__":
    main(*sys.argv[1:])
