"""Generated surfaces and predictions for generated rides, and how well a map of them agrees with the truth."""

import numpy as np
import pandas as pd

from surfacevis.commands.importing import import_files
from surfacevis.config.classes import Classes
from surfacevis.geo import tiles_of

CLASSES = Classes()
TYPES = list(CLASSES.types)
TYPE_SHARES = [0.6, 0.05, 0.15, 0.1, 0.1]
PATCH_M = 100


def workspace(root, extract, photos, predictions):
    """A `city` whose photos and predictions are imported, so that it needs no service and no model."""
    (root / "surfacevis.yaml").write_text(f"osm: {extract}\ntest_cities: []\n")
    table = photos[["image_id", "sequence_id", "captured_at", "lon", "lat"]].rename(columns={"image_id": "id"})
    table = table.assign(tile_id=tiles_of(photos["lon"], photos["lat"]), compass_angle=0, is_pano=False, creator_id=1)
    table.to_csv(root / "metadata.csv", index=False)
    predictions.assign(predictor="generated").to_csv(root / "predictions.csv", index=False)
    import_files(root, [root / "metadata.csv", root / "predictions.csv"], "city")


def _other_types(types, rng):
    return np.array(TYPES)[(pd.Index(TYPES).get_indexer(types) + rng.integers(1, len(TYPES), len(types))) % len(TYPES)]


def _grades(types, rng):
    return [
        CLASSES.types[kind][draw % len(CLASSES.types[kind])]
        for kind, draw in zip(types, rng.integers(0, 12, len(types)), strict=True)
    ]


def true_surfaces(ways, rng):
    """By way. A street has one surface, which a fifth of its ways do not share. An unnamed way has its own.

    Every way of 250 m or more has a patch of another type, 100 m long, from `patch_m` on.
    """
    street = pd.factorize(ways["name"].fillna(ways["way_id"].astype(str)))[0]
    street = np.where(rng.random(len(ways)) < 0.2, len(ways) + np.arange(len(ways)), street)
    types = rng.choice(TYPES, 2 * len(ways), p=TYPE_SHARES)
    truth = pd.DataFrame({"type": types[street], "grade": np.array(_grades(types, rng))[street]}, ways["way_id"])
    length = ways["length_m"].to_numpy()
    truth["street"] = pd.factorize(ways["name"].fillna(ways["way_id"].astype(str)))[0]
    truth["patch_m"] = np.where(length >= 250, 50 + rng.random(len(ways)) * (length - 200), np.nan)
    truth["patch_type"] = _other_types(truth["type"], rng)
    return truth.assign(patch_grade=_grades(truth["patch_type"], rng))


def resurfaced(truth, rng):
    """The truth after a tenth of the streets and of the unnamed ways were given one new surface throughout."""
    new, street = truth.copy(), truth["street"].to_numpy()
    types = _other_types(truth.groupby("street")["type"].first(), rng)
    chosen = (rng.random(len(types)) < 0.1)[street]
    new.loc[chosen, "type"], new.loc[chosen, "grade"] = (
        types[street][chosen],
        np.array(_grades(types, rng))[street][chosen],
    )
    return new.assign(patch_m=new["patch_m"].mask(chosen))


def surface_at(truth, way_ids, along_m):
    """The type and the grade."""
    ways = truth.loc[way_ids]
    into_patch = np.asarray(along_m) - ways["patch_m"].to_numpy()
    in_patch = (into_patch >= 0) & (into_patch < PATCH_M)
    return [np.where(in_patch, ways[f"patch_{name}"], ways[name]) for name in ("type", "grade")]


def predictions(photos, truth, rng, wrong_share):
    """That share of the types is wrong. So is that share of the other photos' grades, by one grade."""
    types, grades = surface_at(truth, photos["true_way"], photos["true_m"])
    wrong_type, wrong_grade = rng.random((2, len(photos))) < wrong_share
    types = np.where(wrong_type, _other_types(types, rng), types)
    grades = np.where(wrong_type, _grades(types, rng), grades)
    for row in np.flatnonzero(wrong_grade & ~wrong_type):
        valid = CLASSES.types[types[row]]
        place = valid.index(grades[row])
        grades[row] = valid[rng.choice([near for near in (place - 1, place + 1) if 0 <= near < len(valid)])]
    return pd.DataFrame({"image_id": photos["image_id"], "surface_type": types, "surface_quality": grades})


def ridden_metres(segments, routes):
    """For each segment, how much of it some ride passed over."""
    steps = pd.concat(routes)
    steps = steps.assign(low=steps[["from_m", "to_m"]].min(axis=1), high=steps[["from_m", "to_m"]].max(axis=1))
    steps = steps[["way_id", "low", "high"]].drop_duplicates()
    pairs = segments[["way_id", "from_m", "to_m"]].reset_index().merge(steps)
    shared = (np.minimum(pairs["to_m"], pairs["high"]) - np.maximum(pairs["from_m"], pairs["low"])).clip(lower=0)
    return shared.groupby(pairs["index"]).sum().reindex(segments.index, fill_value=0)


def score_lengths(segments, routes):
    """Metre by metre: of a segment that a ride left half-way, half was never ridden."""
    ridden, answered = ridden_metres(segments, routes), segments["surface_type"].notna()
    return {
        "mapped, never ridden": 1 - ridden[answered].sum() / segments.loc[answered, "length_m"].sum(),
        "ridden, answered": ridden[answered].sum() / ridden.sum(),
    }


def score_types(segments, routes, truth):
    """A patch that was ridden is found if at least half of its length is mapped as its type."""
    types, grades = surface_at(truth, segments["way_id"], (segments["from_m"] + segments["to_m"]) / 2)
    right, answered = segments["surface_type"] == types, segments["surface_type"].notna()
    ways = truth.loc[segments["way_id"]].set_axis(segments.index)
    shared = np.minimum(segments["to_m"], ways["patch_m"] + PATCH_M) - np.maximum(segments["from_m"], ways["patch_m"])
    shared = shared.clip(lower=0)
    ridden = (shared * ridden_metres(segments, routes) / segments["length_m"]).groupby(segments["way_id"]).sum()
    found = shared.where(segments["surface_type"] == ways["patch_type"]).groupby(segments["way_id"]).sum()
    return {
        "types right": right[answered].mean(),
        "grades right": (segments["surface_quality"] == grades)[answered].mean(),
        "100 m changes found": (found >= PATCH_M / 2)[ridden > 0.95 * PATCH_M].mean(),
        "right when given 0.9": right[segments["confidence"].between(0.85, 0.95)].mean(),
    }


def score_changes(segments, routes, before, after):
    """Of the segments that were ridden both times. One that has no answer counts as not found."""
    segments = segments[ridden_metres(segments, routes) > 0.95 * segments["length_m"]]
    middle = segments["way_id"], (segments["from_m"] + segments["to_m"]) / 2
    (was, _), (now, _) = (surface_at(truth, *middle) for truth in (before, after))
    untouched = segments["way_id"].map((before.fillna(0) == after.fillna(0)).all(axis=1))
    found, has_both = segments["change"] == "resurfaced", segments[["before_type", "surface_type"]].notna().all(axis=1)
    return {
        "unchanged, called changed": segments.loc[untouched, "change"].isin(["better", "worse", "resurfaced"]).mean(),
        "resurfaced, found": found[was != now].mean(),
        "of those answered twice": found[(was != now) & has_both].mean(),
    }
