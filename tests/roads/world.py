"""Small worlds of roads and photos, and a slow, independent answer to which road a photo is on."""

from itertools import pairwise
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np
import osmium
import pandas as pd
import pyproj
import shapely

from surfacevis.config.version import Version
from surfacevis.files import write_json
from surfacevis.geo import tiles_of
from surfacevis.runner.stage import Record
from surfacevis.runner.workspace import Workspace
from surfacevis.steps import roads, step3_intersect, tables
from surfacevis.steps.job import Job

GEOD = pyproj.Geod(ellps="WGS84")
HOME = (8.69, 49.41)
GOOD_ASPHALT = {"highway": "residential", "surface": "asphalt", "smoothness": "good"}


def at(east_m, north_m, origin=HOME):
    """The longitude and latitude of a point so many metres from the origin."""
    return GEOD.fwd(*origin, np.degrees(np.arctan2(east_m, north_m)), np.hypot(east_m, north_m))[:2]


def write_osm(path, ways):
    """`ways` maps an id to its positions and tags. None stands for a node that the file lacks."""
    meta = 'version="1" timestamp="2024-01-01T00:00:00Z"'
    nodes, lines = [], []
    for way_id, (points, tags) in sorted(ways.items()):
        # Ids fall along a way, so that their order cannot stand in for the way's.
        ids = range(len(nodes) + len(points), len(nodes), -1)
        nodes += reversed(points)
        body = [f'<nd ref="{node}"/>' for node in ids] + [f'<tag k="{k}" v={quoteattr(v)}/>' for k, v in tags.items()]
        lines.append(f'<way id="{way_id}" {meta}>{"".join(body)}</way>')
    placed = [f'<node id="{n}" {meta} lon="{p[0]:.7f}" lat="{p[1]:.7f}"/>' for n, p in enumerate(nodes, 1) if p]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(['<?xml version="1.0"?>', '<osm version="0.6">', *placed, *lines, "</osm>"]), "utf-8")
    return path


def read_osm(path):
    """The whole highways of an extract, in the form that `write_osm` takes."""
    ways = osmium.FileProcessor(path).with_locations().with_filter(osmium.filter.KeyFilter("highway"))
    return {
        way.id: ([(node.lon, node.lat) for node in way.nodes], dict(way.tags))
        for way in ways
        if way.is_way() and len(way.nodes) > 1 and all(node.location.valid() for node in way.nodes)
    }


def photos_along(ways, count, seed=0, spread_m=1.5):
    """Generated positions scattered about the ways, as rows of longitude and latitude."""
    rng = np.random.default_rng(seed)
    ends = np.array([(*a, *b) for points, _ in ways.values() for a, b in pairwise(points)])
    ends = ends[rng.integers(len(ends), size=count)]
    heading, _, length = GEOD.inv(*ends.T)
    lon, lat, _ = GEOD.fwd(ends[:, 0], ends[:, 1], heading, length * rng.random(count))
    return np.column_stack(GEOD.fwd(lon, lat, rng.uniform(0, 360, count), rng.normal(0, spread_m, count))[:2])


def make_job(root, extract, name="trial", settings="", **matching):
    """A version whose roads are imported. With no extract they come from the workspace's database."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "surfacevis.yaml").write_text((f"osm: {extract}\n" if extract else "") + f"annotators: 1\n{settings}")
    job = Job(Workspace(root), Version(name=name, matching=matching))
    facts = roads.run(job).facts
    write_json(job.record_path("roads"), vars(Record({}, {}, {}, facts, 0, "roads", {}, [], None, None, "", 0)))
    return job


def give_photos(job, positions):
    """Stand in for step 2. A photo's id is its row."""
    lon, lat = np.array(positions, float).reshape(-1, 2).T
    photos = pd.DataFrame({"image_id": map(str, range(len(lon))), "sequence_id": "s", "lon": lon, "lat": lat})
    photos["tile"] = tiles_of(np.nan_to_num(lon), np.nan_to_num(lat))
    files = []
    for tile, rows in photos.groupby("tile"):
        path = Path("data", f"{tile}-{pd.util.hash_pandas_object(rows).sum()}.parquet")
        rows.to_parquet(job.workspace.root / path, index=False)
        files.append({"tile": tile, "path": path.as_posix(), "images": len(rows), "repeats": []})
    tables.write(job, "images", pd.DataFrame(files, columns=["tile", "path", "images", "repeats"]))


def match(job, positions):
    give_photos(job, positions)
    step3_intersect.run(job)
    return tables.read(job, "matches")


def brute_force(ways, positions, max_distance_m=2, trim=0.1, rule="nearest"):
    """Photo id → way id and distance, by GEOS, in an equidistant projection around each photo."""
    ways = {way_id: way for way_id, way in ways.items() if way[1]["highway"] not in ("proposed", "construction")}
    ids, points = np.array(list(ways)), [np.array(points) for points, _ in ways.values()]
    south, north = np.array([(line[:, 1].min(), line[:, 1].max()) for line in points]).T
    first, span = np.array([(line[0, 0], np.ptp(line[:, 0])) for line in points]).T
    found = {}
    for photo, (lon, lat) in enumerate(positions):
        slack = 3 * max_distance_m / 111_000
        across = np.abs((first - lon + 180) % 360 - 180) <= span + slack / np.cos(np.radians(lat))
        candidates = []
        for row in np.flatnonzero(across & (south - slack <= lat) & (lat <= north + slack)):
            heading, _, metres = GEOD.inv(*np.broadcast_arrays(lon, lat, *points[row].T))
            line = shapely.linestrings(metres * np.sin(np.radians(heading)), metres * np.cos(np.radians(heading)))
            here, tags = shapely.Point(0, 0), ways[ids[row]][1]
            usable = tags.get("tunnel", "no") == "no" and tags.get("area") != "yes"
            usable = usable and trim <= line.project(here, normalized=True) <= 1 - trim
            if rule == "nearest" or (usable and "surface" in tags and "smoothness" in tags):
                candidates.append((round(line.distance(here), 3), ids[row], usable))
        distance, way_id, usable = min(candidates, default=(np.inf, 0, False))
        if usable and distance < max_distance_m:
            found[str(photo)] = (way_id, distance)
    return found
