"""The focus area: the part of a street photo that its label describes."""

from pathlib import Path

from PIL import Image

from surfacevis.imagery.mounting import focus_bottom_of

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the upright picture's width and height."""

_LEAST_HEIGHT = 0.3


def box_above(bottom: float) -> Box:
    """The middle half of the lower half, ending at `bottom`. It starts higher if it would be too short."""
    return 0.25, min(0.5, bottom - _LEAST_HEIGHT), 0.75, bottom


def focus_box(path: Path) -> Box:
    """The focus area of a stored photo or its copy, above any bonnet or handlebar."""
    return box_above(focus_bottom_of(path))


WHOLE_ROAD = box_above(1)


def focus_area(picture: Image.Image, size: tuple[int, int], box: Box = WHOLE_ROAD) -> Image.Image:
    """That part of the picture, squeezed to `size`."""
    (width, height), (left, top, right, bottom) = picture.size, box
    pixels = (left * width, top * height, right * width, bottom * height)
    return picture.resize(size, Image.Resampling.BICUBIC, box=pixels)
