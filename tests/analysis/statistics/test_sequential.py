import numpy as np
import pytest

from bfclkit.analysis.statistics.sequential import DropWatch


def watched(before, after, arrival=None):
    watch = DropWatch([float(score) for score in before])
    for position in range(len(after)) if arrival is None else arrival:
        watch.record(int(position), after[position])
    return watch


def draws(random, chances, repeats=1):
    return (random.binomial(repeats, chances) / repeats).tolist()


@pytest.mark.parametrize(("shape", "repeats"), [((50, 50), 1), ((0.4, 0.1), 1), ((4, 1), 5)])
def test_with_no_change_it_stops_no_more_often_than_it_may(shape, repeats):
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(600):
        chances = random.beta(*shape, 500)
        alarms += watched(draws(random, chances), draws(random, chances, repeats)).is_certain
    assert alarms <= 0.025 * 600


def test_a_drop_of_ten_points_is_caught_early():
    random = np.random.default_rng(1)
    watches = [
        watched(draws(random, np.full(3000, 0.8)), draws(random, np.full(3000, 0.7)))
        for _ in range(40)
    ]
    assert all(watch.is_certain for watch in watches)
    assert np.median([watch.counted for watch in watches]) < 250


def test_the_order_of_arrival_changes_nothing():
    random = np.random.default_rng(2)
    for chance, is_drop in ((0.7, False), (0.5, True)):
        before, after = draws(random, np.full(600, 0.7)), draws(random, np.full(600, chance))
        in_order, wrong_first = watched(before, after), watched(before, after, np.argsort(after))
        assert in_order.is_certain == wrong_first.is_certain == is_drop
        assert in_order.counted == wrong_first.counted


def test_errors_are_not_regressions_and_equal_or_better_runs_never_stop():
    random = np.random.default_rng(3)
    for _ in range(100):
        before = draws(random, np.full(200, 0.6))
        for after in (before, [1.0] * 200, [None if score else 0.0 for score in before]):
            assert not watched(before, after).is_certain
