"""Which training photos would leak test data into training.

Training, evaluation, the filter, the reviews, search and release all use this module, so they exclude the same photos.
"""

import json

import pandas as pd

from surfacevis import geo
from surfacevis.annotation.ledger import Ledger
from surfacevis.config.version import TEST_SET
from surfacevis.runner.workspace import Workspace

BARRED_SEQUENCES = "barred_sequences.json"
_COLUMNS = ["image_id", "sequence_id", "tile", "split", "imported"]


def city_tiles(workspace: Workspace) -> dict[str, set[str]]:
    """Test city → every tile that touches it."""
    return {
        city.name: geo.tiles_touching(geo.read_area(workspace, city.area)) for city in workspace.settings.test_cities
    }


def barred_sequences(workspace: Workspace) -> set[str]:
    """The sequences that step 0 saw in the test cities' tiles."""
    path = workspace.version_dir(TEST_SET) / BARRED_SEQUENCES
    return set(json.loads(path.read_bytes())) if workspace.settings.test_cities and path.exists() else set()


def is_test(photos: pd.DataFrame) -> pd.Series:
    return photos.reindex(columns=["split"])["split"].isin(["test"])


def overlaps(workspace: Workspace, labels: pd.DataFrame) -> pd.Series:
    """For each training photo that is too close to the test set, the first reason. Null for all other photos.

    The test set here is the test photos in `labels`, the workspace's own test photos, and the test cities' tiles.
    """
    photos = labels.reindex(columns=_COLUMNS).astype(object)
    test = pd.concat([photos[is_test(photos)], _workspace_test_photos(workspace)])
    in_city = photos["tile"].isin(set().union(*city_tiles(workspace).values()))
    through_city = barred_sequences(workspace).union(photos.loc[in_city, "sequence_id"].dropna())

    def shared(column: str) -> pd.Series:
        return photos[column].isin(set(test[column].dropna()))

    reasons = [
        (shared("image_id"), "also a test photo"),
        (shared("sequence_id"), "in a sequence with a test photo"),
        (shared("tile"), "in a tile with a test photo"),
        (in_city, "in a tile of a test city"),
        (photos["sequence_id"].isin(through_city), "in a sequence that passes through a test city"),
    ]
    found, for_training = pd.Series(None, labels.index, "str"), ~is_test(photos)
    for applies, reason in reasons:
        if applies.any():
            found[applies & found.isna() & for_training] = reason
    return found


def leaking(workspace: Workspace, labels: pd.DataFrame) -> pd.Series:
    """Like `overlaps`, but only the photos that must be left out of training and releases.

    An imported split is not changed, so that scores stay comparable with published ones. That exception ends when the
    workspace's own test photos replace or join the imported ones.
    """
    imported = labels.reindex(columns=["imported"])["imported"].isin([True])
    tested = is_test(labels)
    keeps_split = imported[tested].all() if tested.any() else _workspace_test_photos(workspace).empty
    return overlaps(workspace, labels).mask(imported & bool(keeps_split))


def _workspace_test_photos(workspace: Workspace) -> pd.DataFrame:
    return Ledger(workspace, TEST_SET).rows("handout", "import").reindex(columns=_COLUMNS).astype(object)
