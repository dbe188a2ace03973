"""A generated town: a grid of tagged streets, and geotagged pictures drawn to look like their surfaces."""

import random
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw

from surfacevis.config.classes import Classes
from surfacevis.files import atomic
from surfacevis.outputs import write_output
from surfacevis.progress import track

WEST, SOUTH = 11.52, 52.50
BLOCK_LON, BLOCK_LAT = 0.0044, 0.0027  # about 300 m each way
BLOCKS_EAST, BLOCKS_NORTH = 14, 6
TEST_AREA = [WEST - 0.001, SOUTH - 0.001, WEST + 0.014, SOUTH + BLOCKS_NORTH * BLOCK_LAT + 0.001]
PHOTOS_PER_STREET = 6
WIDTH, HEIGHT = 256, 192

Label = tuple[str, str]

_COLOURS = {
    "asphalt": (72, 74, 80),
    "concrete": (186, 184, 176),
    "paving_stones": (168, 122, 110),
    "sett": (116, 118, 124),
    "unpaved": (152, 124, 84),
}


@dataclass
class Street:
    number: int
    ends: tuple[tuple[int, int], tuple[int, int]]
    truth: Label
    tags: Label | None


def build(folder: Path, seed: int = 1) -> dict[str, Label | None]:
    """Write `town.osm` and `photos/`. Returns what each photo really shows: None where a lorry hides the street."""
    rng, classes = random.Random(seed), Classes()
    corners = [(east, north) for east in range(BLOCKS_EAST + 1) for north in range(BLOCKS_NORTH + 1)]
    edges = [((x, y), end) for x, y in corners for end in ((x + 1, y), (x, y + 1)) if end in corners]
    rng.shuffle(edges)
    streets = []
    for number, ends in enumerate(edges, 1):
        truth = classes.pairs[number % len(classes.pairs)]
        # As in real OSM, some streets have no tags and some have wrong ones.
        tags = rng.choices([truth, rng.choice(classes.pairs), None], [80, 12, 8])[0]
        streets.append(Street(number, ends, truth, tags))
    write_output(folder / "town.osm", _osm(corners, streets).encode())

    shown: dict[str, Label | None] = {}
    for street in track(streets, "Drawing photos"):
        for shot in range(PHOTOS_PER_STREET):
            name = f"s{street.number:03d}p{shot}"
            shown[name] = street.truth if rng.random() > 0.1 else None
            picture = draw(street.truth[0], classes.rank(street.truth[1]), shown[name] is None, rng)
            exif, path = _exif(street, shot, rng), folder / "photos" / f"street{street.number}" / f"{name}.jpg"
            if not path.exists():  # one that is there may have been edited
                with atomic(path) as partial:
                    picture.save(partial, exif=exif)
    return shown


def _position(east: float, north: float) -> tuple[float, float]:
    return WEST + east * BLOCK_LON, SOUTH + north * BLOCK_LAT


def _osm(corners: list[tuple[int, int]], streets: list[Street]) -> str:
    nodes = {corner: number for number, corner in enumerate(corners, 1)}
    lines = ['<osm version="0.6" generator="surfacevis demo">']
    for corner, number in nodes.items():
        lon, lat = _position(*corner)
        lines.append(f'<node id="{number}" lon="{lon:.7f}" lat="{lat:.7f}"/>')
    for street in streets:
        tags = {"highway": "residential", "name": f"Street {street.number}"}
        tags |= dict(zip(("surface", "smoothness"), street.tags or (), strict=False))
        members = [f'<nd ref="{nodes[end]}"/>' for end in street.ends]
        members += [f'<tag k="{key}" v="{value}"/>' for key, value in tags.items()]
        lines.append(f'<way id="{street.number}">{"".join(members)}</way>')
    return "\n".join([*lines, "</osm>"])


def _exif(street: Street, shot: int, rng: random.Random) -> Image.Exif:
    start, end = np.array(street.ends)
    gps_error = np.array([rng.gauss(0, 0.003), rng.gauss(0, 0.003)])  # about a metre
    lon, lat = _position(*(start + (end - start) * (shot + 1) / (PHOTOS_PER_STREET + 1) + gps_error))
    taken = datetime(2023, 3, 1, 10) + timedelta(days=3 * street.number, seconds=8 * shot)
    exif, gps = Image.Exif(), ExifTags.GPS
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{taken:%Y:%m:%d %H:%M:%S}"}
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLatitudeRef: "N",
        gps.GPSLatitude: _degrees(lat),
        gps.GPSLongitudeRef: "E",
        gps.GPSLongitude: _degrees(lon),
    }
    return exif


def _degrees(angle: float) -> tuple[int, int, float]:
    minutes, seconds = divmod(float(angle) * 3600, 60)
    return int(minutes // 60), int(minutes % 60), round(seconds, 4)


def draw(surface: str, grade: int, hidden: bool, rng: random.Random) -> Image.Image:
    """A street under a sky. Its pattern gives the type, and its cracks and holes the quality."""
    light = rng.uniform(0.85, 1.15)

    def shade(factor: float) -> tuple[int, ...]:
        return tuple(min(255, int(value * light * factor)) for value in _COLOURS[surface])

    def somewhere() -> tuple[int, int]:
        return rng.randrange(WIDTH // 4, WIDTH * 3 // 4), rng.randrange(HEIGHT // 2, HEIGHT)

    picture = Image.new("RGB", (WIDTH, HEIGHT), shade(0.55 if surface in ("sett", "paving_stones") else 1))
    pen = ImageDraw.Draw(picture)
    if surface in ("sett", "paving_stones"):
        wide, high, radius = (13, 10, 4) if surface == "sett" else (22, 11, 0)
        for row, top in enumerate(range(HEIGHT // 3, HEIGHT, high)):
            for left in range(-rng.randrange(3) - row % 2 * wide // 2, WIDTH, wide):
                pen.rounded_rectangle(
                    (left, top, left + wide - 2, top + high - 2), radius, shade(rng.uniform(0.9, 1.1))
                )
    elif surface == "concrete":
        for top in range(HEIGHT // 3 + rng.randrange(40), HEIGHT, 45):
            pen.line((0, top, WIDTH, top), shade(0.6), 2)
    for _ in range(3 * (grade - 1)):
        x, y = somewhere()
        pen.line([(x + 7 * step, y + rng.randint(-5, 5)) for step in range(-2, 3)], shade(0.35))
    for _ in range(3 * max(0, grade - 2)):
        x, y = somewhere()
        pen.ellipse((x - 3 * grade, y - grade, x + 3 * grade, y + grade), shade(0.4))
    horizon = HEIGHT * 2 // 5
    pen.polygon([(0, horizon), (WIDTH * 0.4, horizon), (0, HEIGHT * 0.8)], (84, 128, 66))
    pen.polygon([(WIDTH, horizon), (WIDTH * 0.6, horizon), (WIDTH, HEIGHT * 0.8)], (84, 128, 66))
    pen.rectangle((0, 0, WIDTH, horizon), (168, 202, 234))
    if hidden:
        pen.rectangle((WIDTH * 0.15, HEIGHT * 0.15, WIDTH * 0.85, HEIGHT), rng.choice(["navy", "darkred", "ivory"]))
    grain = np.random.default_rng(rng.getrandbits(32)).normal(0, 16 if surface == "unpaved" else 5, (HEIGHT, WIDTH, 1))
    grain[:horizon] = 0
    return Image.fromarray(np.clip(np.asarray(picture) + grain, 0, 255).astype(np.uint8))
