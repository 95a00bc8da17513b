import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from bfclkit.analysis.statistics.intervals import Proportion, difference_interval


def independent(correct, total):
    return Proportion.of([(1, 1)] * correct + [(0, 1)] * (total - correct))


def coverage(intervals, truth):
    return np.mean([low <= truth <= high for low, high in intervals])


@pytest.mark.parametrize(
    ("correct", "total"), [(0, 1), (5, 5), (0, 5), (4, 5), (37, 50), (2542, 3641)]
)
def test_independent_trials_get_wilsons_interval(correct, total):
    expected = proportion_confint(correct, total, method="wilson")
    assert independent(correct, total).interval == pytest.approx(expected, abs=1e-12)


def test_no_trials_say_nothing():
    assert Proportion.of([]).interval == (0, 1)
    assert difference_interval([]) == (-1, 1)


def test_repeats_that_always_agree_add_nothing():
    repeated = Proportion.of([(10, 10)] * 40 + [(0, 10)] * 10)
    assert repeated.interval == pytest.approx(independent(40, 50).interval)
    assert Proportion.of([(10, 10)] * 5).interval == pytest.approx(independent(5, 5).interval)


def test_many_clusters_get_the_cluster_robust_standard_error():
    random = np.random.default_rng(0)
    correct = random.binomial(8, random.beta(2, 1, 2000))
    low, high = Proportion.of([(int(count), 8) for count in correct]).interval
    assert (high - low) / 2 == pytest.approx(1.96 * stats.sem(correct / 8), rel=0.01)


@pytest.mark.parametrize("shape", [(0.2, 0.1), (2, 1), (40, 20)])
@pytest.mark.parametrize("samples", [5, 50])
def test_intervals_of_repeated_samples_cover(shape, samples):
    random = np.random.default_rng(1)
    draws = random.binomial(10, random.beta(*shape, (1500, samples))).tolist()
    intervals = [Proportion.of([(count, 10) for count in draw]).interval for draw in draws]
    assert coverage(intervals, 2 / 3) >= 0.935


@pytest.mark.parametrize("size", [5, 50])
def test_the_interval_of_a_weighted_mean_covers(size):
    random = np.random.default_rng(2)
    weights, truths = [0.5, 0.3, 0.1, 0.1], [0.95, 0.6, 0.99, 0.05]
    intervals = [
        Proportion.weighted(
            [(weight, independent(x, size)) for weight, x in zip(weights, draw, strict=True)]
        ).interval
        for draw in random.binomial(size, truths, (1500, 4)).tolist()
    ]
    assert 0.94 <= coverage(intervals, np.dot(weights, truths)) <= 0.995


def test_the_interval_of_a_difference_is_bonett_and_prices():
    fixed, regressed, total = 82, 99, 3641
    up, down = (fixed + 1) / (total + 2), (regressed + 1) / (total + 2)
    error = np.sqrt((up + down - (up - down) ** 2) / (total + 2))
    clusters = [(1, 1)] * fixed + [(-1, 1)] * regressed + [(0, 1)] * (total - fixed - regressed)
    expected = stats.norm.interval(0.95, up - down, error)
    assert difference_interval(clusters) == pytest.approx(expected)
