"""The recipes that `init` writes into configs/, for the user to edit."""

import json
import re

from surfacevis.config import yaml_file
from surfacevis.config.catalog import PACKAGED
from surfacevis.errors import UserError
from surfacevis.files import write_bytes
from surfacevis.runner.workspace import Workspace

# The packaged `city` stays as it was first released, so that a workspace that has run it keeps its recipe.
_CITY = """\
# This workspace's version `city`: the packaged one, with these changes.
extends: city
description: {description}
matching: {{rule: track}}   # a sequence is matched as a route through the streets
photos: {{panoramas: true}} # a panorama is used as a view along the direction of travel
"""

_ACTIVE_DESCRIPTION = "One town's own photos: the model chooses what one annotator labels, and one edge is held out"
_ACTIVE = """\
# Up to `total` photos go to people, a round at a time. The model chooses each round among the candidates.
selection: {per_class: null, total: 400, max_per_cell: null, active: {round: 20, candidates: 5000}}
"""

_POOL = """\
description: Photos of every class, drawn by their roads' OpenStreetMap tags
# Each tile costs one request. For each class, take `count` tiles that have many roads of that class.
tiles: {{strategy: per_class, count: 100}}
# Up to `per_class` photos of each class. The two caps spread them over many rides and places.
selection: {{per_class: 300, max_per_sequence: 10, max_per_tile: 5, caps: per_class}}
# People get these parts one after another.
chunks:
  shared: {{per_class: 5, inter_rater: true}}   # everyone labels these, to measure how well they agree
  first: {{per_class: 30}}                      # the filter's model learns from these
  rest:                                       # people get only those where the model agrees with the tag
    per_class: all
    filter: {{learn_from: [earlier]}}
"""

_RARE = """\
description: More candidates from the same tiles, to search for the classes with the fewest labels
top_up: {pool}
selection: {{per_class: 300, max_per_sequence: 30, max_per_tile: 30, caps: per_class}}
# People get only the photos that `surfacevis find similar` proposes.
annotate: finds
learn_from: [{pool}]
"""

_DATASET = """\
description: "The dataset to publish: all labels and the test set, after a review for errors"
kind: labelled
labels: [{pool}, {rare}, test]   # to do without the search, remove {rare}
# A model that has not seen a photo checks its label. People look again at those that it doubts.
review: [type, quality]
# To measure how many good photos the filter discards, have people label a tenth of the discards:
# audit: {{of: {pool}, share: 0.1}}
"""


def write_city(workspace: Workspace, *, is_active: bool) -> None:
    """Unless `city` has run here before, or the user has their own. What an earlier `init` wrote is replaced."""
    has_run = (workspace.annotations / "city").exists() or workspace.version_dir("city").exists()
    own = workspace.versions.own_file("city")
    if not has_run and (not own or own.read_bytes() == _city_recipe(is_active=not is_active)):
        write_bytes(own or workspace.root / "configs" / "city.yaml", _city_recipe(is_active=is_active))


def _city_recipe(*, is_active: bool) -> bytes:
    description = _ACTIVE_DESCRIPTION if is_active else yaml_file.read(PACKAGED / "city.yaml")["description"]
    return (_CITY.format(description=json.dumps(description)) + (_ACTIVE if is_active else "")).encode()


def dataset_recipes(workspace: Workspace, name: str) -> dict[str, str]:
    """Version → recipe, for a dataset with a filter, a search and both reviews. No name may be taken."""
    if not re.fullmatch(r"[^\W\d_][\w.-]{0,49}", name):
        raise UserError(
            f"'{name}' cannot be the name of a dataset. Start with a letter, and use up to 50 letters, digits, "
            "dots and hyphens, such as alsace-1.0."
        )
    names = {"pool": f"{name}-pool", "rare": f"{name}-rare"}
    recipes = {names["pool"]: _POOL, names["rare"]: _RARE, name: _DATASET}
    if taken := next(filter(None, map(workspace.versions.find, recipes)), None):
        raise UserError(f"There is a version {taken} already, and it stays as it is. Give --dataset another name.")
    return {version: text.format(**names) for version, text in recipes.items()}
