"""The choice of photos, on generated features."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surfacevis.prediction.active import Labelled, choose, guess
from surfacevis.prediction.similarity import DUPLICATE_COSINE, standardised


def clusters(seed, sizes):
    rng = np.random.default_rng(seed)
    types = np.repeat(np.arange(len(sizes)), sizes)
    return standardised(rng.normal(size=(len(sizes), 200))[types] + rng.normal(size=(len(types), 200))), types


def labelled(rows, types, positions):
    return Labelled(rows[positions], types[positions], np.zeros(len(positions)))


@given(st.integers(0, 1000), st.integers(0, 10), st.integers(1, 60))
def test_a_round_is_full_but_never_repeats_a_photo(seed, known, count):
    rows, types = clusters(seed, [30, 10])
    pool = np.concatenate([rows, rows])
    picks = choose(pool, labelled(rows, types, np.arange(known) * 4), rows[1:3], count)
    assert len(picks) == min(count, 40 - known - 2)
    assert (pool[picks] @ pool[picks].T > DUPLICATE_COSINE).sum() == len(picks)


def test_the_first_round_reaches_types_that_are_a_fiftieth_of_the_pool():
    rows, types = clusters(0, [460, 10, 10, 10, 10])
    picks = choose(rows, labelled(rows, types, np.arange(0)), rows[:0], 10)
    assert (guess(labelled(rows, types, np.array(picks)), rows).types == types).mean() > 0.99
