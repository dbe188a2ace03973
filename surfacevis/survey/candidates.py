"""From all the photos on each way to the few that are worth a look, in the order in which to look at them."""

import numpy as np
import pandas as pd
import shapely

from surfacevis.roads.lines import project
from surfacevis.sampling.hashing import random_keys

STRETCH_M = 100
MAX_LOOKS = 10  # in one stretch
MAX_LOOKS_IN_A_SEQUENCE = 4
MAX_GAP_M = 50  # the road between two photos this close counts as covered
END_REACH_M = 10  # and so does this much beside any other photo
PASSING = 0.5  # a sequence with less presence on a way waits until the others have had their turns
_SLACK_M = 3
_SLOTS = 3


def in_plane(lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines in a plane that keeps angles, and their lengths in metres."""
    flat = shapely.transform(lines, lambda points: np.column_stack(project(*points.T)[:2]))
    scale = project(*shapely.get_coordinates(shapely.centroid(lines)).T)[2]
    return flat, shapely.length(flat) * scale


def place(photos: pd.DataFrame, ways: pd.DataFrame) -> pd.DataFrame:
    """Adds `along_m`, the way's `length_m`, and the `stretch`: ways are cut into equal ones of at most STRETCH_M."""
    flat, lengths = in_plane(ways["geometry"].to_numpy())
    way = pd.Index(ways["way_id"]).get_indexer(photos["way_id"])
    lon = photos["lon"].to_numpy()
    turns = np.round((shapely.bounds(ways["geometry"].to_numpy())[way, 0] - lon) / 360)  # across the antimeridian
    points = shapely.points(*project(lon + 360 * turns, photos["lat"].to_numpy())[:2])
    share = np.nan_to_num(shapely.line_locate_point(flat[way], points, normalized=True)).clip(0, 1 - 1e-9)
    stretches = np.maximum(1, np.ceil(lengths[way] / STRETCH_M))
    stretch, within = np.divmod(share * stretches, 1)
    return photos.assign(
        along_m=share * lengths[way], length_m=lengths[way], stretch=stretch.astype(int), within=within
    )


def shortlist(placed: pd.DataFrame, seed: int, is_labelled: np.ndarray) -> pd.DataFrame:
    """The labelled photos and each stretch's best others, with `turn`, the place of each in its stretch's queue.

    Sequences take turns, newest first, and one sequence's photos lie far apart. Each row also has `photos`, the
    count on its way, and `covered_m`, the length that all the photos of its stretch cover.
    """
    sequences = placed["sequence_id"].astype("str").fillna(placed["image_id"])
    photos = placed.assign(
        sequence=(random_keys(sequences, seed, "sequence") >> 12).astype(int), is_labelled=is_labelled
    )
    photos = photos.assign(key=random_keys(photos["image_id"], seed)).sort_values("image_id", ignore_index=True)
    photos["covered_m"] = _covered(photos).groupby([photos["way_id"], photos["stretch"]]).transform("sum")
    photos["photos"] = photos.groupby("way_id")["key"].transform("size")

    photos["presence"] = _presence(photos)
    photos["is_passing"] = photos["presence"] < PASSING
    run = photos.groupby(["way_id", "sequence"])
    photos["age"] = -(run["captured_at"].transform("max").fillna(0) // (365.25 * 86_400_000))

    stretch, visit = ["way_id", "stretch"], ["way_id", "stretch", "sequence"]
    slot, within = np.divmod(photos["within"] * _SLOTS, 1)
    photos["slot"], photos["offside"] = slot, np.abs(within - 0.5) + photos["distance_m"] / 10
    # Each stretch starts with another sequence, and each sequence in another slot.
    photos["shuffled"] = photos["sequence"] * (2 * photos["stretch"] + 1) % 1_000_003
    photos["slot_turn"] = (slot + photos["shuffled"] % _SLOTS) % _SLOTS
    photos["in_slot"] = _rank(photos, [*visit, "slot"], ["offside", "key"])
    photos = photos[(photos["in_slot"] < MAX_LOOKS_IN_A_SEQUENCE) | photos["is_labelled"]].reset_index(drop=True)
    photos["in_sequence"] = _rank(photos, visit, ["in_slot", "slot_turn"])
    photos = photos[(photos["in_sequence"] < MAX_LOOKS_IN_A_SEQUENCE) | photos["is_labelled"]].reset_index(drop=True)
    photos["turn"] = _rank(photos, stretch, ["is_passing", "in_sequence", "age", "shuffled"])
    kept = ["image_id", "way_id", "stretch", "turn", "sequence", "captured_at", "presence", "photos", "covered_m"]
    photos = photos.loc[(photos["turn"] < MAX_LOOKS) | photos["is_labelled"], [*kept, "length_m"]]
    return photos.sort_values([*stretch, "turn"], ignore_index=True)


def _rank(photos: pd.DataFrame, groups: list[str], order: list[str]) -> np.ndarray:
    group = photos.groupby(groups, sort=False).ngroup().to_numpy()
    ordered = np.lexsort([*(photos[name].to_numpy() for name in reversed(order)), group])
    ranks = np.empty(len(photos), int)
    ranks[ordered] = np.arange(len(photos)) - np.searchsorted(group[ordered], group[ordered])
    return ranks


def _presence(photos: pd.DataFrame) -> pd.Series:
    """How far each photo's sequence travels on its way, from 0 to 1 for as far as any other, or a whole stretch.

    With no trimming and loose positions, sequences on crossing and parallel ways leave stray photos on this one.
    """
    ordered = photos.iloc[np.lexsort([photos[name].to_numpy() for name in ("captured_at", "sequence")])]
    stays = (ordered["way_id"].diff() == 0) & (ordered["sequence"].diff() == 0)
    step = ordered["along_m"].diff().abs().where(stays, 0).sort_index()
    travelled = step.groupby([photos["way_id"], photos["sequence"]]).transform("sum").clip(upper=STRETCH_M) + _SLACK_M
    return travelled / travelled.groupby(photos["way_id"]).transform("max")


def _covered(photos: pd.DataFrame) -> pd.Series:
    """The metres that each photo accounts for: its half of each short gap, and a little beyond the last of a run."""
    ordered = photos[["way_id", "along_m", "length_m"]].sort_values(["way_id", "along_m"])
    along = ordered.groupby("way_id")["along_m"]
    sides = ((along.diff(), ordered["along_m"]), (-along.diff(-1), ordered["length_m"] - ordered["along_m"]))
    back, ahead = ((gap / 2).where(gap <= MAX_GAP_M, to_end.clip(upper=END_REACH_M)) for gap, to_end in sides)
    return (back + ahead).sort_index()
