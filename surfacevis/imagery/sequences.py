"""Grouping photos into sequences, where their source does not."""

import numpy as np
import pandas as pd

from surfacevis.imagery.cameras.track import METRES_A_DEGREE

MAX_GAP_S = 120
MAX_GAP_M = 200
MAX_LENGTH_M = 500


def infer_sequences(photos: pd.DataFrame) -> pd.Series:
    """Each photo's sequence, named after its first photo. Needs `camera` and the `images` columns.

    A camera's photos are taken in order of time, and cut at every pause or jump. A long drive is also cut every
    500 m and at tile borders: caps count by sequence, and one that touches a test area is held out as a whole.
    """
    names = photos["source_file"].str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True)  # 2 before 10
    photos = photos.assign(file=names).sort_values(["camera", "captured_at", "file", "source_seconds"])
    east = photos["lon"].diff() * np.cos(np.radians(photos["lat"]))
    step_m = np.hypot(east, photos["lat"].diff()) * METRES_A_DEGREE
    is_cut = (step_m > MAX_GAP_M) | (photos["captured_at"].astype(float).diff() > MAX_GAP_S * 1000)
    is_cut |= photos[["camera", "tile"]].ne(photos[["camera", "tile"]].shift()).any(axis=1)
    run = is_cut.cumsum()
    piece = step_m.mask(is_cut, 0).groupby(run).cumsum() // MAX_LENGTH_M
    return "from-" + photos["image_id"].groupby([run, piece]).transform("first")
