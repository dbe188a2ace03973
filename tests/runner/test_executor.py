import threading
from itertools import count

import pytest

from surfacevis.runner.executor import in_threads, wait


def test_results_keep_their_order_when_the_first_finishes_last():
    last_is_done = threading.Event()

    def work(unit):
        if unit == 0:
            assert last_is_done.wait(30)
        if unit == 3:
            last_is_done.set()
        return unit

    assert list(in_threads(work, range(4), 2, queued=2, in_order=True)) == [0, 1, 2, 3]


def test_units_are_drawn_only_as_they_are_needed():
    units = count()
    results = in_threads(str, units, 2, queued=1)
    next(results)
    results.close()
    assert next(units) == 3


def test_an_error_wakes_waiting_workers_and_is_the_one_that_is_raised():
    halt, started = threading.Event(), []

    def work(unit):
        started.append(unit)
        if unit == 1:
            raise KeyError(unit)
        wait(halt, 600)

    with pytest.raises(KeyError):
        list(in_threads(work, range(100), 2, queued=5, in_order=True, halt=halt))
    assert set(started) <= {0, 1}
    assert not halt.is_set()
