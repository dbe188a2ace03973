"""The focus area: the part of a street photo that its label describes."""

from PIL import Image


def focus_area(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """The middle half of the lower half, squeezed to `size`."""
    width, height = picture.size
    return picture.resize(size, Image.Resampling.BICUBIC, box=(width / 4, height / 2, 3 * width / 4, height))
