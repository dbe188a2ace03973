from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.config.classes import Classes
from surfacevis.config.version import ChunkRecipe, Photos, Selection
from surfacevis.datasets.tables import only
from surfacevis.sampling.candidates import CandidateFilter, cells
from surfacevis.sampling.chunks import cut
from surfacevis.sampling.eligibility import Eligibility
from surfacevis.sampling.hashing import random_fractions, random_keys
from surfacevis.sampling.selection import select
from tests.roads.world import at


def pool(size, seed=0, sequences=12, tiles=5, **columns):
    rng = np.random.default_rng(seed)
    photos = {
        "image_id": [str(10**14 + number) for number in range(size)],
        "sequence_id": rng.integers(sequences, size=size).astype(str),
        "tile": [f"{8600 + x}_5600_14" for x in rng.integers(tiles, size=size)],
        "surface": rng.choice(["asphalt", "sett", "unpaved"], size, p=[0.7, 0.2, 0.1]),
        "highway": rng.choice(["residential", "cycleway"], size),
        "is_pano": False,
        "lon": 9 + rng.integers(3, size=size) / 100,
        "lat": 49.0,
    }
    return pd.DataFrame(photos | columns).astype({"image_id": "str", "tile": "str"})


def pick(photos, parts=1, seed=1, frozen=0, filters=None, **rules):
    candidate_filter = CandidateFilter(Selection(**rules), Eligibility(filters or Photos()), seed, ("surface",), None)
    table = pa.Table.from_pandas(photos, preserve_index=False)
    pieces = [partial(only, table.take(rows)) for rows in np.array_split(np.arange(frozen, len(photos)), parts)]
    selected = select(pieces, candidate_filter, table[:frozen], table[:0])
    ids = [photo for part in selected.picks for photo in part["image_id"].to_pylist()]
    assert len(ids) == len(set(ids))
    assert len(ids) + selected.dropped.total() == len(photos) - frozen
    return photos[photos["image_id"].isin(ids)]


limit = st.none() | st.integers(1, 8)
rules = st.fixed_dictionaries(
    dict.fromkeys(["per_class", "max_per_sequence", "max_per_tile", "max_per_cell"], limit)
    | {"caps": st.sampled_from(["global", "per_class"]), "prefer_up_to": st.integers(0, 4)}
)


@given(st.integers(0, 120), st.integers(0, 999), rules, st.integers(0, 6))
def test_caps_hold_exactly_and_a_class_is_short_only_if_nothing_fits(size, seed, rules, frozen):
    photos = pool(size + frozen, seed)
    new = pick(photos, frozen=frozen, **rules)
    chosen = pd.concat([photos[:frozen], new])
    within = ["surface"] if rules["caps"] == "per_class" else []
    limits = [(["surface"], rules["per_class"])]
    limits += [
        ([key, *within], rules[f"max_per_{cap}"])
        for key, cap in (("sequence_id", "sequence"), ("tile", "tile"), ("lon", "cell"))
    ]
    left = photos.drop(chosen.index)
    blocked = np.zeros(len(left), bool)
    for columns, most in limits:
        if most:
            used = Counter(map(tuple, chosen[columns].to_numpy()))
            assert all(used[tuple(key)] <= most for key in new[columns].to_numpy())
            blocked |= np.array([used[tuple(key)] >= most for key in left[columns].to_numpy()], bool)
    assert blocked.all()


@given(st.integers(0, 999), rules, st.integers(1, 7))
def test_the_sample_is_the_same_in_any_row_order_and_any_number_of_parts(seed, rules, parts):
    photos = pool(100, seed)
    shuffled = photos.sample(frac=1, random_state=seed)
    assert set(pick(shuffled, parts, **rules)["image_id"]) == set(pick(photos, **rules)["image_id"])


def test_a_large_pool_gives_what_a_plain_walk_through_the_random_order_gives():
    photos = pool(60_000, sequences=900, tiles=700, surface="sett")
    used, expected = Counter(), set()
    for photo in photos.iloc[np.argsort(random_keys(photos["image_id"], 1))].itertuples():
        if used[photo.sequence_id] < 4 and used[photo.tile] < 5:
            used.update([photo.sequence_id, photo.tile])
            expected.add(photo.image_id)
    assert set(pick(photos, 3, max_per_sequence=4, max_per_tile=5)["image_id"]) == expected


def test_a_pool_that_grows_by_a_twentieth_keeps_most_of_its_sample_and_a_new_seed_does_not():
    photos, rules = (
        pool(21_000, sequences=2000, tiles=300),
        {"per_class": 200, "max_per_sequence": 2, "max_per_tile": 5},
    )
    before = set(pick(photos[:20_000], **rules)["image_id"])
    assert len(before & set(pick(photos, **rules)["image_id"])) > 0.9 * 600
    assert len(before & set(pick(photos, seed=2, **rules)["image_id"])) < 0.1 * 600


def test_under_a_global_cap_the_classes_take_turns_rarest_first():
    photos = pool(40, tiles=1, surface=["asphalt"] * 30 + ["sett"] * 7 + ["unpaved"] * 3)
    assert Counter(pick(photos, max_per_tile=5)["surface"]) == {"unpaved": 2, "sett": 2, "asphalt": 1}


def test_a_cap_of_five_on_five_photos_keeps_five():
    assert len(pick(pool(5, sequences=1), max_per_sequence=5)) == 5


@pytest.mark.parametrize(("others", "expected"), [(100, 6), (1, 9)])
def test_cycleways_come_first_up_to_their_share_and_fill_up_what_others_cannot(others, expected):
    photos = pool(20 + others, surface="sett", highway=["cycleway"] * 20 + ["residential"] * others)
    assert Counter(pick(photos, per_class=10, prefer_up_to=6)["highway"]) == {
        "cycleway": expected,
        "residential": 10 - expected,
    }


def test_photos_without_a_sequence_share_no_cap():
    assert len(pick(pool(6, sequence_id=pd.Series([None] * 6, dtype="str")), max_per_sequence=1)) == 6


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        (
            {"from": "2021-06-01"},
            [
                "2021-06-01 00:00",
                "2022-07-01 05:59",
                "2022-07-01 06:00",
                "2022-07-01 15:59",
                "2022-07-01 16:00",
                "2022-11-30 23:30",
            ],
        ),
        ({"until": "31.5.2021"}, ["2021-05-31 23:59"]),
        ({"hours": [8, 18]}, ["2022-07-01 06:00", "2022-07-01 15:59"]),
        ({"hours": [18, 1]}, ["2022-07-01 16:00", "2022-11-30 23:30"]),
        ({"months": [12]}, ["2022-11-30 23:30"]),
    ],
)
def test_time_filters_use_local_time_and_trust_no_wrong_clock(filters, kept):
    times = [
        "1899-12-31 10:00",
        "1970-01-01 10:00",
        "2200-07-01 10:00",
        "2021-05-31 23:59",
        "2021-06-01 00:00",
        "2022-07-01 05:59",
    ]
    times += ["2022-07-01 06:00", "2022-07-01 15:59", "2022-07-01 16:00", "2022-11-30 23:30"]
    milliseconds = [*pd.to_datetime(times).as_unit("ms").astype("int64"), None, 9 * 10**15]
    photos = pool(12, captured_at=pd.array(milliseconds, "Int64"), utc=[*times, "none", "a six-digit year"])
    assert list(pick(photos, filters=Photos(**filters))["utc"]) == kept


@pytest.mark.parametrize("origin", [(9, 49), (-70, -53), (25, 71)])
def test_cells_are_100_metres_at_any_latitude(origin):
    for east, north in ((np.arange(10_000), 0), (0, np.arange(10_000))):
        lon, lat = np.transpose([at(*metres, origin) for metres in np.broadcast(east, north)])
        lon, lat = (lon, np.full(10_000, origin[1])) if np.ndim(east) else (np.zeros(10_000), lat)
        assert len(set(cells(lon, lat, 100))) == pytest.approx(101, abs=1)


@given(st.lists(st.text(), max_size=20), st.text())
def test_an_ids_key_depends_on_nothing_but_itself(others, photo):
    assert random_keys([*others, photo], 1)[-1] == random_keys(pa.array(["x", photo])[1:], 1)[0]
    assert len(set(random_keys(others, 1))) == len(set(others))


def test_keys_of_consecutive_ids_are_uniform_and_never_change():
    fractions = random_fractions([str(10**15 + number) for number in range(100_000)], 1)
    assert np.histogram(fractions, 10)[0] == pytest.approx([10_000] * 10, rel=0.04)
    assert random_keys(["123456789012345"], 1)[0] == 8466999165041459759  # or stored samples would be drawn anew


def test_chunks_are_disjoint_and_photos_keep_the_chunk_they_have():
    photos = pool(
        30,
        surface="sett",
        smoothness=["good"] * 20 + ["bad"] * 10,
        chunk=pd.Series(["b"] * 3 + [None] * 27, dtype="str"),
    )
    chunks = {
        "a": ChunkRecipe(per_class=2),
        "b": ChunkRecipe(classes={"sett/good": 4, "sett": 1}),
        "c": ChunkRecipe(classes={"sett/bad": "all"}),
    }
    photos["chunk"] = cut(photos, chunks, Classes(), 1, closed=())
    assert list(photos["chunk"][:3]) == ["b"] * 3
    assert photos.groupby(["chunk", "smoothness"]).size().to_dict() == {
        ("a", "good"): 2,
        ("a", "bad"): 2,
        ("b", "good"): 4,
        ("b", "bad"): 1,
        ("c", "bad"): 7,
    }
