"""A sheet of what models see of each camera's pictures, on which a wrong mounting shows at once."""

import io
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from surfacevis.files import atomic
from surfacevis.imagery.photo_index import all_indexes, file_name
from surfacevis.imagery.source import short_hash
from surfacevis.imagery.sources import open_source
from surfacevis.imagery.views import CROP_SHEET, Views
from surfacevis.prediction.focus import box_above, focus_area
from surfacevis.runner.workspace import Workspace
from surfacevis.text import count

MAX_ROWS = 24
PICTURES_A_ROW = 3
_CELL = (240, 160)
_CAPTION_HEIGHT = 22


@dataclass(frozen=True)
class Row:
    caption: str
    jpegs: list[bytes]
    focus_bottom: float


@dataclass(frozen=True)
class Sheet:
    path: Path
    rides: int
    """How many the folder has; 0 for a service. At most `MAX_ROWS` are shown."""
    raised: int
    """How many of those shown have their focus area above a bonnet or handlebar."""


def write_sheet(workspace: Workspace) -> Sheet | None:
    """A row for each ride in the folder, or some of a service's stored photos. None if there is nothing to show."""
    source = open_source(workspace)
    rides = source.rides()
    shown = [rides[index * len(rides) // MAX_ROWS] for index in range(MAX_ROWS)] if len(rides) > MAX_ROWS else rides
    views = Views(workspace, source, [ride[0] for ride in shown], "256")
    views.find_mountings()
    rows = []
    for ride in shown:
        bottom, samples = views.focus_bottom(ride[0]), views.samples(ride, PICTURES_A_ROW)
        caption = f"{source.locate_one(ride[0], '256').url}: {count(len(ride), 'photo')}, focus_bottom {bottom:g}"
        rows += [Row(caption, list(samples.values()), bottom)] if samples else []
    rows = rows or _stored_rows(workspace, source.photos_key)
    if not rows:
        return None
    with atomic(workspace.data / CROP_SHEET) as partial:
        _drawn(rows).save(partial)
    return Sheet(workspace.data / CROP_SHEET, len(rides), sum(row.focus_bottom < 1 for row in rows))


def _stored_rows(workspace: Workspace, source_key: str) -> list[Row]:
    rows = []
    for index in all_indexes(workspace, source_key)[:1]:
        ids = sorted(filter(index.has_file, index.ids()), key=short_hash)[: 6 * PICTURES_A_ROW]
        for start in range(0, len(ids), PICTURES_A_ROW):
            some = ids[start : start + PICTURES_A_ROW]
            rows.append(Row(", ".join(some), [(index.folder / file_name(one)).read_bytes() for one in some], 1))
    return rows


def _drawn(rows: list[Row]) -> Image.Image:
    """Each picture with its focus area outlined, and beside it that area alone."""
    width, height = _CELL
    sheet = Image.new("RGB", (2 * PICTURES_A_ROW * width, len(rows) * (height + _CAPTION_HEIGHT)), "white")
    pen = ImageDraw.Draw(sheet)
    for number, row in enumerate(rows):
        y, box = number * (height + _CAPTION_HEIGHT) + _CAPTION_HEIGHT, box_above(row.focus_bottom)
        pen.text((4, y - _CAPTION_HEIGHT + 4), row.caption.encode(errors="replace").decode(), "black", font_size=14)
        for place, jpeg in enumerate(row.jpegs):
            picture, x = ImageOps.exif_transpose(Image.open(io.BytesIO(jpeg))).convert("RGB"), 2 * place * width
            sheet.paste(picture.resize(_CELL), (x, y))
            sheet.paste(focus_area(picture, (width - 8, height), box), (x + width, y))
            outline = (x + box[0] * width, y + box[1] * height, x + box[2] * width, y + box[3] * height - 1)
            pen.rectangle(outline, outline="yellow", width=2)
    return sheet
