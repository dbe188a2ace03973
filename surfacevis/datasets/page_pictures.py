"""Pictures to embed in a page: blurred as in a release, scaled down, and with no metadata."""

import base64
import io

import pandas as pd
from PIL import Image

from surfacevis.datasets.sharing import SharedPictures
from surfacevis.errors import UserError
from surfacevis.progress import log, track
from surfacevis.runner.workspace import Workspace


def embed_pictures(workspace: Workspace, downloads: pd.DataFrame, longest_side: int) -> dict[str, str]:
    """A `data:` URL for each stored photo in these `downloads` rows, by id.

    An unreadable photo is left out with a warning. Raises UserError if no photo can be used.
    """
    sharer, pictures, problems = SharedPictures(workspace), {}, []
    for photo in track(list(downloads[downloads["path"] != ""].itertuples()), "Preparing photos for the page"):
        try:
            jpeg = sharer.jpeg(photo.image_id, workspace.path(photo.path))
        except UserError as error:
            if str(error) in problems:  # the same error twice: every photo would fail
                raise
            problems.append(str(error))
        else:
            pictures[photo.image_id] = _data_url(jpeg, longest_side)
    if problems and not pictures:
        raise UserError(problems[0])
    for problem in problems:
        log.warning("A photo is left out of the page. %s", problem)
    return pictures


def _data_url(jpeg: bytes, longest_side: int) -> str:
    small = io.BytesIO()
    with Image.open(io.BytesIO(jpeg)) as picture:
        picture.thumbnail((longest_side, longest_side))
        pixels = picture.convert("RGB")
    pixels.info.clear()
    pixels.save(small, "JPEG", quality=70, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(small.getvalue()).decode()}"
