"""Checking that a picture is undamaged, and scaling it down."""

import io
import warnings
from pathlib import Path

import pillow_heif
from PIL import Image, ImageChops, ImageOps

from surfacevis.imagery.source import FaultError, GoneError

MAX_PICTURE_MB = 100
MAX_MEGAPIXELS = 170  # the largest 360° cameras give 135
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF")
ORIENTATION = 0x0112
TOO_LARGE = f"over the limit of {MAX_MEGAPIXELS} megapixels or {MAX_PICTURE_MB} MB"
_ALIKE_LEVELS = 6  # of 255
DAMAGE = (OSError, ValueError, SyntaxError, EOFError)

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)

# The pixel limit here replaces Pillow's warning, and users can do nothing about warnings on odd EXIF.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")


class DamagedError(FaultError):
    """These bytes are not a whole picture."""


def width_of(size: str) -> int | None:
    return None if size == "original" else int(size)


def verified_jpeg(content: bytes, width: int | None = None) -> bytes:
    """The picture as a JPEG at most `width` wide. An upright JPEG within that width is returned unchanged."""
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as picture:
            if picture.width * picture.height > MAX_MEGAPIXELS * 1e6:
                raise GoneError(TOO_LARGE)
            is_upright = picture.getexif().get(ORIENTATION, 1) == 1
            if picture.format in ("JPEG", "MPO") and (width is None or (is_upright and picture.width <= width)):
                picture.draft("L", (1, 1))  # still reads every block, but decodes at an eighth of the size
                picture.load()
                return content
            return _converted(picture, width, is_upright)
    except Image.DecompressionBombError:
        raise GoneError(TOO_LARGE) from None
    except DAMAGE:
        raise DamagedError("damaged picture") from None


def look_alike(first: Path, second: Path) -> bool:
    """Whether one may be the other with parts blurred or painted over: half of an 8 x 8 thumbnail matches."""
    try:
        differences = ImageChops.difference(_thumbnail(first), _thumbnail(second)).convert("L").tobytes()
    except DAMAGE:
        return False
    return sorted(differences)[len(differences) // 2] <= _ALIKE_LEVELS


def _thumbnail(path: Path) -> Image.Image:
    with Image.open(path, formats=FORMATS) as picture:
        picture.draft("RGB", (64, 64))
        return ImageOps.exif_transpose(picture).convert("RGB").resize((8, 8), Image.Resampling.BOX)


def _converted(picture: Image.Image, width: int | None, is_upright: bool) -> bytes:
    if width:
        picture.draft("RGB", (width, 1 if is_upright else width))
    upright = ImageOps.exif_transpose(picture).convert("RGB")
    if width:
        upright.thumbnail((width, upright.height), Image.Resampling.LANCZOS)
    output = io.BytesIO()
    upright.save(output, "JPEG", quality=90)
    return output.getvalue()
