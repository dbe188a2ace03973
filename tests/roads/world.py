"""Small worlds of roads and photos, and a slow, independent answer to which road a photo is on."""

from itertools import pairwise
from xml.sax.saxutils import quoteattr

import numpy as np
import osmium
import pandas as pd
import pyproj
import shapely

from surfacevis.config.version import Version
from surfacevis.datasets import tables
from surfacevis.datasets.job import Job
from surfacevis.geo import tiles_of
from surfacevis.runner.runner import Runner, Schedule
from surfacevis.runner.workspace import Workspace
from surfacevis.steps.roads import Roads
from surfacevis.steps.step3_intersect import work as step3_intersect

GEOD = pyproj.Geod(ellps="WGS84")
MERCATOR = pyproj.Proj(proj="merc", ellps="WGS84")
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
    Runner(job.workspace, Schedule()).execute(Roads(job), force=True)
    return job


def give_photos(job, positions):
    """Stand in for step 2. A photo's id is its row."""
    lon, lat = np.array(positions, float).reshape(-1, 2).T
    photos = pd.DataFrame({"image_id": map(str, range(len(lon))), "sequence_id": "s", "lon": lon, "lat": lat})
    give_table(job, photos)


def give_table(job, photos):
    photos = photos.assign(tile=tiles_of(np.nan_to_num(photos["lon"]), np.nan_to_num(photos["lat"])))
    files = {}
    for tile, rows in photos.groupby("tile"):
        path = job.workspace.data / f"{job.version.name}-{tile}.parquet"
        rows.to_parquet(path, index=False)
        files[tile] = (path, len(rows), [])
    tables.write_image_files(job, files)


def match(job, positions):
    give_photos(job, positions)
    step3_intersect.run(job)
    return tables.read(job, "matches")


def brute_force(ways, positions, max_distance_m=2, trim=0.1, rule="nearest"):
    """Photo id → way id and distance. PROJ and GEOS find each way's nearest point, and a geodesic measures to it."""
    ways = {way_id: way for way_id, way in ways.items() if way[1]["highway"] not in ("proposed", "construction")}
    ids, points = list(ways), [np.array(points) for points, _ in ways.values()]
    west, south, east, north = np.array([(*line.min(0), *line.max(0)) for line in points]).T
    found = {}
    for photo, (lon, lat) in enumerate(positions):
        slack = 2 * max_distance_m / 111_000
        across = np.abs(((west + east) / 2 - lon + 180) % 360 - 180) - (east - west) / 2 <= slack / np.cos(
            np.radians(lat)
        )
        across |= east - west > 180  # the way crosses the antimeridian
        here, candidates = shapely.Point(MERCATOR(0, lat)), []
        for row in np.flatnonzero(across & (south - slack <= lat) & (lat <= north + slack)):
            line = shapely.linestrings(*MERCATOR(points[row][:, 0] - lon, points[row][:, 1]))
            along, tags = line.project(here, normalized=True), ways[ids[row]][1]
            foot = MERCATOR(*line.interpolate(along, normalized=True).coords[0], inverse=True)
            usable = tags.get("tunnel", "no") == "no" and tags.get("area") != "yes" and trim <= along <= 1 - trim
            if rule == "nearest" or (usable and "surface" in tags and "smoothness" in tags):
                candidates.append((round(GEOD.inv(0, lat, *foot)[2], 3), ids[row], usable))
        distance, way_id, usable = min(candidates, default=(np.inf, 0, False))
        if usable and distance < max_distance_m:
            found[str(photo)] = (way_id, distance)
    return found


def assert_same(matches, expected):
    assert dict(zip(matches["image_id"], matches["way_id"], strict=True)) == {k: v[0] for k, v in expected.items()}
    distances = [expected[photo][1] for photo in matches["image_id"]]
    np.testing.assert_allclose(matches["distance_m"], distances, atol=0.0011, rtol=1e-4)


def far_apart_villages(root, count=6):
    """An extract, and photos along it, that make so many units of step 3."""
    ways = {n: ([at(30_000 * n, 0), at(30_000 * n, 200)], GOOD_ASPHALT) for n in range(1, count + 1)}
    return write_osm(root / "villages.osm", ways), photos_along(ways, 50 * count)


def parts_of(job):
    """Each part's name and content."""
    return {path.name: path.read_bytes() for path in (job.folder / "matches").iterdir()}
