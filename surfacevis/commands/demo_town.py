"""The demo's generated town: its streets and districts, and two years of rides through it with a camera."""

import json
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import cycle, pairwise, product
from pathlib import Path

import numpy as np
import shapely
from PIL import ExifTags, Image

from surfacevis.annotation.scripted import Label
from surfacevis.commands.demo_photos import Camera
from surfacevis.config.classes import Classes
from surfacevis.files import atomic
from surfacevis.imagery.sequences import METRES_A_DEGREE
from surfacevis.outputs import write_output
from surfacevis.progress import track

ROADS, DISTRICTS, PHOTOS = "town.osm", "districts.geojson", "rides"
YEARS = (2024, 2025)
CLASSES = Classes()

_CENTRE = (11.558, 52.516)
_RINGS_M = (
    60,
    150,
    250,
    350,
    450,
    600,
    650,
)  # the last two are no streets, but where roads and districts end
_SPOKES = 16
_PHOTO_EVERY_M, _SPEED_M_S = 12, 6
_GPS_ERROR_M, _GPS_ERROR_KEPT = 3, 0.9  # each fix keeps most of the error of the one before, so the track drifts
_NAMES = (
    "Market Church Castle Guild Bakers Weavers Abbey Well Tanners Bell Station Bridge School Mill Garden Linden Chapel "
    "Brewery Foundry Canal Park Rose Elm Maple Birch Willow Hazel Cherry Oak Alder Heron Lark Finch Fox Badger Orchard "
    "Meadow Quarry Brook Heath"
)
_SUBURBS = ("Eastfield", "Northgate", "Westbrook", "Southmead")

Junction = tuple[int, int]  # its ring, and its spoke


@dataclass(eq=False)
class Way:
    """A street between two junctions."""

    name: str
    highway: str
    ends: tuple[Junction, Junction]
    surfaces: dict[int, Label]
    """What it is really like, by year."""
    tags: Label | None

    @property
    def line(self) -> shapely.LineString:
        """In metres from the centre."""
        return shapely.LineString(_curve(*self.ends))


@dataclass(frozen=True)
class Photo:
    file: str
    position: tuple[float, float]
    """Where the GPS thought it was."""
    taken: datetime
    surface: Label
    is_hidden: bool
    """A van hides the road."""

    @property
    def label(self) -> Label | None:
        return None if self.is_hidden else self.surface


@dataclass(frozen=True)
class Town:
    ways: list[Way]
    photos: list[Photo]


def generate(seed: int = 1) -> Town:
    rng = random.Random(seed)
    ways = list(_ways(rng))
    return Town(ways, [photo for year in YEARS for photo in _photos(ways, year, rng)])


def write(town: Town, folder: Path) -> None:
    """The files that a real town would bring: an OSM extract, its districts, and geotagged photos."""
    write_output(folder / ROADS, _osm(town.ways).encode())
    write_output(folder / DISTRICTS, _districts().encode())
    # A photo that is there may have been edited.
    missing = [photo for photo in town.photos if not (folder / PHOTOS / photo.file).exists()]
    camera = Camera()
    for photo in track(missing, "Drawing photos"):
        picture = camera.shoot(photo.surface, photo.is_hidden, random.Random(photo.file))
        with atomic(folder / PHOTOS / photo.file) as partial:
            picture.save(partial, exif=_exif(photo))


def _curve(start: tuple[float, float], end: tuple[float, float], points: int = 12) -> np.ndarray:
    """From one (ring, spoke) to another, in metres. Smooth waves bend the web of rings and spokes into a town."""
    turn = (end[1] - start[1] + _SPOKES / 2) % _SPOKES - _SPOKES / 2
    radius = np.interp(np.linspace(start[0], end[0], points), range(len(_RINGS_M)), _RINGS_M)
    angle = np.linspace(start[1], start[1] + turn, points) * math.tau / _SPOKES
    x, y = 1.25 * radius * np.cos(angle), 0.9 * radius * np.sin(angle)
    east = 55 * np.sin(y / 190 + 1) + 30 * np.sin(x / 170 + y / 300) + 13 * np.sin(y / 48 + x / 110)
    north = 50 * np.sin(x / 260 + 2.5) + 25 * np.sin(y / 150 - x / 210) + 13 * np.sin(x / 52 - y / 130)
    return np.column_stack([x + east, y + north])


def _degrees(metres: np.ndarray) -> np.ndarray:
    return _CENTRE + metres / METRES_A_DEGREE / (math.cos(math.radians(_CENTRE[1])), 1)


def _streets(rng: random.Random) -> Iterator[tuple[str, str, list[Junction]]]:
    """Each street's kind of road, its surface type and its junctions, from the old town outwards."""
    for ring, step in enumerate((4, 2)):
        for first in range(0, _SPOKES, 8):
            yield "living_street", ("paving_stones", "sett")[ring], _arc(ring, first, 8, step)
    for spoke in range(0, _SPOKES, 4):
        yield "living_street", "sett", [(ring, spoke) for ring in range(3)]
    for spoke in range(0, _SPOKES, 4):
        yield "secondary", "asphalt", [(ring, spoke) for ring in range(2, 6)]
    for first in range(0, _SPOKES, 4):
        yield "tertiary", "asphalt", _arc(2, first, 4)
    types = cycle(["asphalt", "concrete", "paving_stones", "asphalt", "concrete"])
    for spoke in range(2, _SPOKES, 4):
        yield "residential", next(types), [(ring, spoke) for ring in range(1, 5)]
    for spoke in rng.sample(range(1, _SPOKES, 2), 6):
        yield "residential", next(types), [(ring, spoke) for ring in range(2, rng.choice([4, 5]))]
    for ring, first, length in [(3, 0, 3), (3, 4, 4), (3, 9, 3), (3, 12, 2), (4, 2, 2), (4, 6, 3), (4, 13, 3)]:
        yield "residential", next(types), _arc(ring, first, length)
    for path in [[(4, 0), (4, 1), (5, 1)], [(4, 6), (5, 6), (5, 7)], [(4, 10), (4, 11), (5, 11)], [(4, 14), (5, 14)]]:
        yield "track", "unpaved", path
    for path in [[(4, 3), (5, 3)], [(4, 9), (5, 9)], [(4, 13), (5, 13)]]:
        yield "service", "asphalt", path


def _arc(ring: int, first: int, length: int, step: int = 1) -> list[Junction]:
    return [(ring, spoke % _SPOKES) for spoke in range(first, first + length + 1, step)]


def _ways(rng: random.Random) -> Iterator[Way]:
    endings = {"living_street": "Street", "secondary": "Road", "tertiary": "Avenue", "track": "Lane"}
    grades = {kind: cycle(valid) for kind, valid in CLASSES.types.items()}  # in turn, so that every class occurs
    is_resurfaced = cycle([False, True])
    for name, (highway, kind, junctions) in zip(_NAMES.split(), _streets(rng), strict=True):
        name = f"{name} {endings.get(highway) or rng.choice(['Street', 'Way', 'Drive'])}"
        before = after = (kind, next(grades[kind]))
        worse = CLASSES.types[kind][CLASSES.types[kind].index(before[1]) + 1 :]
        if before[1] == "bad" and next(is_resurfaced):
            after = ("asphalt", "excellent")
        elif worse and rng.random() < 0.15:
            after = (kind, worse[:2][-1])
        for ends in pairwise(junctions):
            # As in real OSM, the tags are a year old, and some are wrong or missing.
            tags = rng.choices([before, rng.choice(CLASSES.pairs), None], [82, 10, 8])[0]
            yield Way(name, highway, ends, dict(zip(YEARS, (before, after), strict=True)), tags)


def _routes(ways: list[Way], rng: random.Random) -> Iterator[list[tuple[Way, shapely.LineString]]]:
    """Rides that take every way once, but no service road. Each goes on until it is stuck."""
    unridden = defaultdict(list)
    for way in ways:
        for end in way.ends if way.highway != "service" else ():
            unridden[end].append(way)
    while starts := [junction for junction, left in unridden.items() if left]:
        here, route = rng.choice([start for start in starts if len(unridden[start]) % 2] or starts), []
        while unridden[here]:
            way = rng.choice(unridden[here])
            for end in way.ends:
                unridden[end].remove(way)
            is_forward = here == way.ends[0]
            route.append((way, way.line if is_forward else way.line.reverse()))
            here = way.ends[is_forward]
        yield route


def _photos(ways: list[Way], year: int, rng: random.Random) -> Iterator[Photo]:
    for number, route in enumerate(_routes(ways, rng)):
        taken = datetime(year, 5, 12, 9) + timedelta(days=number // 3, hours=3 * (number % 3))
        ride, error, along_m = f"{year}/ride{number + 1:02d}", np.zeros(2), 0.0
        for way, line in route:
            while along_m < line.length:
                step = np.array([rng.gauss(0, _GPS_ERROR_M), rng.gauss(0, _GPS_ERROR_M)])
                error = _GPS_ERROR_KEPT * error + math.sqrt(1 - _GPS_ERROR_KEPT**2) * step
                lon, lat = _degrees(line.interpolate(along_m).coords[0] + error)
                file = f"{ride}/{taken:%Y%m%d_%H%M%S}.jpg"
                yield Photo(file, (lon, lat), taken, way.surfaces[year], is_hidden=rng.random() < 0.03)
                along_m += _PHOTO_EVERY_M
                taken += timedelta(seconds=_PHOTO_EVERY_M / _SPEED_M_S)
            along_m -= line.length


def _osm(ways: list[Way]) -> str:
    nodes: dict[str, int] = {}
    way_lines = []
    for number, way in enumerate(ways, 1):
        places = [f'lon="{lon:.7f}" lat="{lat:.7f}"' for lon, lat in _degrees(_curve(*way.ends))]
        members = [f'<nd ref="{nodes.setdefault(place, len(nodes) + 1)}"/>' for place in places]
        tags = {"highway": way.highway, "name": way.name}
        tags |= dict(zip(("surface", "smoothness"), way.tags or (), strict=False))
        members += [f'<tag k="{key}" v="{value}"/>' for key, value in tags.items()]
        way_lines.append(f'<way id="{number}">{"".join(members)}</way>')
    node_lines = [f'<node id="{number}" {place}/>' for place, number in nodes.items()]
    return "\n".join(['<osm version="0.6" generator="surfacevis demo">', *node_lines, *way_lines, "</osm>"])


def _districts() -> str:
    """The old town, and four suburbs around it. Their borders run between the streets."""

    def outline(corners: list[tuple[float, float]]) -> list[list[float]]:
        sides = [_degrees(_curve(*side))[:-1].tolist() for side in pairwise([*corners, corners[0]])]
        return [*(point for side in sides for point in side), sides[0][0]]

    inner, outer = 1.5, len(_RINGS_M) - 1
    outlines = {"Old Town": outline([(inner, spoke + 0.5) for spoke in range(_SPOKES)])}
    for quarter, name in enumerate(_SUBURBS):
        spokes = [4 * quarter - 1.5 + spoke for spoke in range(5)]
        outlines[name] = outline([*product([outer], spokes), *product([inner], reversed(spokes))])
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [points]}}
        for name, points in outlines.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def _exif(photo: Photo) -> Image.Exif:
    def sexagesimal(angle: float) -> tuple[int, int, float]:
        minutes, seconds = divmod(float(angle) * 3600, 60)
        return int(minutes // 60), int(minutes % 60), round(seconds, 4)

    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{photo.taken:%Y:%m:%d %H:%M:%S}"}
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: sexagesimal(photo.position[0]),
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: sexagesimal(photo.position[1]),
    }
    return exif
