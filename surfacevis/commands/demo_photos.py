"""The demo's generated photos. A stretch of each class is drawn once from above, and each photo is a view along it."""

import math
import random
from functools import cache
from itertools import product

import numpy as np
from PIL import Image, ImageDraw

from surfacevis.annotation.scripted import Label
from surfacevis.config.classes import Classes

WIDTH, HEIGHT, HORIZON = 480, 360, 130
_FOCAL_LENGTH, _CAMERA_HEIGHT_M = 400, 1.4
_PIXELS_A_METRE = 64
_GROUND_M, _ROAD_M, _PAVEMENT_M = (10, 48), 5, 1.2  # the ground's width and length, and two widths within it
# The rows of the photo, from far to near, and how much the ground is shrunk for them. Unshrunk, far stones flicker.
_BANDS = {(148, 185): (2, 24), (185, 235): (1, 6), (235, HEIGHT): (1, 2)}
_VIEW_M = math.ceil(_FOCAL_LENGTH * _CAMERA_HEIGHT_M / (148 - HORIZON))

_GRASS = (96, 132, 70)
_COLOURS = {
    "asphalt": (92, 94, 99),
    "concrete": (186, 184, 175),
    "paving_stones": (172, 132, 118),
    "sett": (134, 132, 130),
    "unpaved": (160, 136, 100),
}
# The width and length of a stone or slab, the width of its joints, and the radius of its corners, in pixels.
_STONES = {"concrete": (160, 160, 3, 0), "paving_stones": (20, 14, 1, 0), "sett": (11, 12, 2, 3)}


class Camera:
    """It keeps what it has drawn, which takes about 100 MB."""

    def __init__(self) -> None:
        self._ground, self._scenery = cache(_ground), cache(_scenery)

    def shoot(self, surface: Label, is_hidden: bool, rng: random.Random) -> Image.Image:
        picture = self._scenery(surface[0] == "unpaved", rng.randrange(30)).copy()
        across_m, along_m = _GROUND_M[0] / 2 + rng.uniform(-0.6, 0.6), rng.uniform(0, _GROUND_M[1] - _VIEW_M)
        for (top, bottom), ground in zip(_BANDS, self._ground(surface), strict=True):
            picture.paste(_view(ground, top, bottom, across_m, along_m), (0, top))
        if is_hidden:
            _draw_van(ImageDraw.Draw(picture), rng)
        light = rng.uniform(0.88, 1.1)
        return picture.point([min(255, int(level * light)) for level in range(256)] * 3)


def _view(ground: Image.Image, top: int, bottom: int, across_m: float, along_m: float) -> Image.Image:
    """These rows of the photo of a camera that stands on the ground and looks along it."""
    x_scale, y_scale = ground.width / _GROUND_M[0], ground.height / _GROUND_M[1]
    drop, height = top - HORIZON, _CAMERA_HEIGHT_M
    # The pixel (x, y) sees the ground `height * (x - WIDTH / 2, focal length) / (y + drop)` from the camera.
    across = x_scale * np.array([height, across_m, across_m * drop - height * WIDTH / 2])
    along = y_scale * np.array([0, along_m, along_m * drop + height * _FOCAL_LENGTH])
    terms = (np.concatenate([across, along, [0, 1]]) / drop).tolist()
    size = (WIDTH, bottom - top)
    return ground.transform(size, Image.Transform.PERSPECTIVE, terms, Image.Resampling.BILINEAR, fillcolor=_GRASS)


def _ground(surface: Label) -> list[Image.Image]:
    """The road between its verges, for each of the `_BANDS`."""
    rng, road = random.Random("/".join(surface)), _road(*surface)
    ground = Image.new("RGB", (_GROUND_M[0] * _PIXELS_A_METRE, road.height), _GRASS)
    left = (ground.width - road.width) // 2
    if surface[0] != "unpaved":
        pen = ImageDraw.Draw(ground)
        for margin, colour in [(_PAVEMENT_M * _PIXELS_A_METRE, (168, 165, 158)), (12, (205, 203, 197)), (3, (70,) * 3)]:
            pen.rectangle((left - margin, 0, left + road.width + margin, road.height), colour)
    ground.paste(road, (left, 0))
    noise = np.random.default_rng(rng.getrandbits(32))
    grain = noise.standard_normal((ground.height, ground.width, 1), np.float32) * (20 if surface[0] == "unpaved" else 7)
    ground = Image.fromarray(np.clip(np.asarray(ground) + grain, 0, 255).astype(np.uint8))
    return [ground.reduce(factor) for factor in _BANDS.values()]


def _road(kind: str, quality: str) -> Image.Image:
    """From above. Its pattern shows the type, and its stains, cracks and holes show the quality."""
    rng, wear = random.Random(kind + quality), Classes().rank(quality) - 1
    width, length = _ROAD_M * _PIXELS_A_METRE, _GROUND_M[1] * _PIXELS_A_METRE

    def shade(factor: float) -> tuple[int, ...]:
        return tuple(min(255, int(value * factor)) for value in _COLOURS[kind])

    def somewhere() -> tuple[float, float]:
        return rng.uniform(0, width), rng.uniform(0, length)

    def blot(x: float, y: float, radius: float) -> list[tuple[float, float]]:
        reaches = [(radius * rng.uniform(0.7, 1.2), math.tau * corner / 12) for corner in range(12)]
        return [(x + reach * math.cos(angle), y + 1.4 * reach * math.sin(angle)) for reach, angle in reaches]

    road = Image.new("RGB", (width, length), shade(0.55 if kind in _STONES else 1 if wear else 0.7))
    pen = ImageDraw.Draw(road, "RGBA")
    if kind in _STONES:
        wide, long, joint, radius = _STONES[kind]
        for top, left in product(range(0, length, long), range(0, width + wide, wide)):
            stagger = 0 if kind == "concrete" else top // long % 2 * wide / 2
            x, y = left - stagger + rng.gauss(0, 0.25 * wear), top + rng.gauss(0, 0.25 * wear)
            box = (x, y, x + wide - joint - 1, y + long - joint - 1)
            pen.rounded_rectangle(box, radius, shade(rng.gauss(1, 0.03 + 0.025 * wear + 0.015 * radius)))
    elif kind == "asphalt":
        for top in range(0, length, 4 * _PIXELS_A_METRE):
            pen.rectangle((width / 2 - 4, top, width / 2 + 4, top + 100), (240, 240, 235, 240 - 55 * wear))
    else:
        for _ in range(2500):
            pen.polygon(blot(*somewhere(), rng.uniform(1, wear)), shade(rng.uniform(0.6, 1.4)))
            pen.polygon(blot(rng.choice([0, width / 2, width]) + rng.gauss(0, 9), somewhere()[1], 4), (*_GRASS, 150))
    for _ in range(60 * wear):
        pen.polygon(blot(*somewhere(), rng.uniform(10, 45)), (*shade(rng.uniform(0.5, 1.3)), 45))
    for _ in range(12 * wear**2 if kind in ("asphalt", "concrete") else 0):
        steps = [somewhere(), *((rng.gauss(0, 7), rng.gauss(5, 7)) for _ in range(4 * wear))]
        pen.line(np.cumsum(steps, axis=0).ravel().tolist(), shade(0.4), 1 + (wear > 1))
    for _ in range(45 * max(0, wear - 2)):
        (x, y), size = somewhere(), rng.uniform(4, 7) * wear
        pen.polygon(blot(x, y, 1.2 * size), shade(0.75))
        pen.polygon(blot(x, y, size), shade(0.38))
    return road


def _scenery(is_rural: bool, number: int) -> Image.Image:
    """The sky, and a row of houses and trees where the view ends."""
    rng, foot = random.Random(number), min(_BANDS)[0]
    sky = np.linspace((132, 178, 226), (222, 233, 242), foot).astype(np.uint8)
    picture = Image.new("RGB", (WIDTH, HEIGHT))
    picture.paste(Image.fromarray(sky[:, None]).resize((WIDTH, foot)))
    pen = ImageDraw.Draw(picture)
    for left in [] if is_rural else range(-rng.randrange(60), WIDTH, 76):
        eaves, wall = foot - rng.choice([44, 66]), rng.choice(["linen", "wheat", "rosybrown", "lightgrey", "tan"])
        pen.rectangle((left, eaves, left + 66, foot), wall)
        pen.polygon([(left - 4, eaves), (left + 33, eaves - 26), (left + 70, eaves)], rng.choice(["sienna", "dimgrey"]))
        for x, y in product(range(left + 8, left + 60, 20), range(eaves + 6, foot - 14, 22)):
            pen.rectangle((x, y, x + 10, y + 12), "slategrey")
    for _ in range(24 if is_rural else 5):
        x, radius, green = rng.randrange(WIDTH), rng.randint(14, 28), rng.randint(85, 120)
        pen.line((x, foot, x, foot - 20), (84, 66, 50), 4)
        pen.ellipse((x - radius, foot - 12 - 2.3 * radius, x + radius, foot - 12), (green - 45, green, 52))
    return picture


def _draw_van(pen: ImageDraw.ImageDraw, rng: random.Random) -> None:
    """From behind, and so close that it hides the road."""
    x, paint = WIDTH / 2 + rng.randint(-10, 10), rng.choice(["steelblue", "seagreen", "goldenrod"])
    pen.rectangle((x - 115, 300, x + 115, HEIGHT), (40, 40, 42))
    for side in (-85, 85):
        pen.rounded_rectangle((x + side - 20, 290, x + side + 20, 352), 8, "black")
    pen.rounded_rectangle((x - 115, 70, x + 115, 310), 22, paint)
    pen.rounded_rectangle((x - 92, 110, x + 92, 210), 12, "darkslategrey")
    pen.rounded_rectangle((x - 120, 295, x + 120, 318), 8, "dimgrey")
    pen.rectangle((x - 36, 266, x + 36, 286), "white", "black")
    pen.text((x, 276), "DEMO", "black", anchor="mm", font_size=15)
    for side in (-95, 95):
        pen.rounded_rectangle((x + side - 12, 235, x + side + 12, 280), 5, "red")
