"""Generated drives over real roads, with generated predictions whose errors are shared along a sequence."""

from collections import defaultdict
from itertools import pairwise

import numpy as np
import pandas as pd

from surfacevis.config.classes import Classes

CLASSES = Classes()
TYPES = np.array(list(CLASSES.types))
ERROR_RATE = 0.2
ERRORS = ["whole", "runs", "mixed"]
_METRES = 111_200


def true_types(roads, rng):
    """OSM's type where it has one, and else one drawn from the tagged ways."""
    tagged = roads["surface"].map(CLASSES.clean_surface, na_action="ignore").where(lambda kind: kind.isin(TYPES))
    drawn = pd.Series(rng.choice(tagged.dropna().to_numpy(), len(roads)), roads.index)
    return tagged.fillna(drawn).set_axis(roads["way_id"])


def drive(roads, rng, passes, spacing_m):
    """Random walks of up to a kilometre, until the roads have been passed so often on average.

    All are within twelve days, and so one survey.
    Positions are off by 1.5 m for a whole sequence and by another 0.7 m for each photo, so some match the wrong way.
    `driven` is the way that a photo shows.
    """
    scale = _METRES * np.array([np.cos(np.radians(roads.total_bounds[1])), 1])
    exits, total = defaultdict(list), 0
    for way_id, line in zip(roads["way_id"], roads["geometry"], strict=True):
        for a, b in pairwise(line.coords):
            length = float(np.hypot(*(np.subtract(a, b) * scale)))
            exits[a].append((b, way_id, length))
            exits[b].append((a, way_id, length))
            total += length
    starts, drives, driven = list(exits), [], 0
    while driven < passes * total:
        nodes, ways, metres = _walk(exits, starts[rng.integers(len(starts))], rng)
        stops = np.arange(rng.uniform(0, spacing_m), metres[-1], spacing_m)
        error = rng.normal(0, 1.5, 2) + rng.normal(0, 0.7, (len(stops), 2))
        places = np.column_stack([np.interp(stops, metres, axis) for axis in np.transpose(nodes)]) + error / scale
        taken = rng.integers(1_700_000_000_000, 1_701_000_000_000) + 1000 * np.arange(len(stops))
        shown = np.array(ways)[np.searchsorted(metres, stops) - 1]
        drives.append(np.column_stack([places, taken, shown, np.full(len(stops), len(drives))]))
        driven += metres[-1]
    photos = pd.DataFrame(np.vstack(drives), columns=["lon", "lat", "captured_at", "driven", "sequence"])
    photos = photos.astype(dict.fromkeys(["captured_at", "driven", "sequence"], "int64"))
    return photos.assign(image_id=(photos.index + 10**6).astype(str), sequence_id="s" + photos["sequence"].astype(str))


def _walk(exits, node, rng):
    nodes, ways, metres, limit = [node], [], [0.0], rng.uniform(200, 1000)
    while metres[-1] < limit and (onward := [edge for edge in exits[nodes[-1]] if edge[0] not in nodes]):
        straight_on = [edge for edge in onward if ways and edge[1] == ways[-1]]
        choices = straight_on if straight_on and rng.random() < 0.9 else onward
        node, way_id, length = choices[rng.integers(len(choices))]
        nodes.append(node)
        ways.append(way_id)
        metres.append(metres[-1] + length)
    return nodes, ways, np.array(metres)


def predict(photos, truth, rng, errors):
    """A type for each photo, wrong one time in five. A sequence always mistakes a type for the same other one.

    `whole`: a fifth of the sequences are wrong throughout. `runs`: all are wrong in runs of about 15 photos.
    `mixed`: each has its own error rate, most of them low and some high.
    """
    sequence = photos["sequence"].to_numpy()
    count = sequence.max() + 1
    if errors == "whole":
        badness = rng.random(count)[sequence]
    elif errors == "runs":
        run = np.cumsum((rng.random(len(photos)) < 1 / 15) | (np.diff(sequence, prepend=-1) > 0))
        badness = rng.random(run.max() + 1)[run]
    else:
        badness = rng.beta(0.5, 2, count)[sequence] / rng.random(len(photos))
    wrong = badness > np.quantile(badness, 1 - ERROR_RATE)
    kind = pd.Index(TYPES).get_indexer(truth[photos["driven"]])
    return TYPES[(kind + wrong * rng.choice([1, 2], count, p=[0.7, 0.3])[sequence]) % len(TYPES)]


def score(ways, matches, truth):
    """`ways` is the map. `matches` has the `way_id` and predicted `surface_type` of every photo on those ways."""
    votes = matches.groupby(["way_id", "surface_type"]).size().unstack(fill_value=0)
    votes = votes[votes.sum(axis=1) >= 3]
    # A tie counts as right in proportion.
    leaders = votes.eq(votes.max(axis=1), axis=0)
    is_true = votes.columns.to_numpy() == truth[votes.index].to_numpy()[:, None]
    majority_wrong = 1 - (leaders & is_true).sum(axis=1) / leaders.sum(axis=1)
    answered = ways.dropna(subset="surface_type").set_index("way_id")
    right = answered["surface_type"] == truth[answered.index]
    rank, hits = answered["confidence"].rank(), right.sum()
    return {
        "ways": len(votes),
        "answered": votes.index.isin(answered.index).mean(),
        "wrong": int((~right).sum()),
        "majority_wrong": float(majority_wrong.sum()),
        "majority_wrong_on_answered": float(majority_wrong.reindex(answered.index).sum()),
        "auc": (rank[right].sum() - hits * (hits + 1) / 2) / (hits * (~right).sum()),
        "right_when_sure": right[answered["confidence"] >= 0.95].mean(),
        "right_otherwise": right[answered["confidence"] < 0.95].mean(),
    }
