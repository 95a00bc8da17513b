import itertools

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from bfclkit.analysis.statistics.paired import holm, sign_flip_p
from bfclkit.analysis.statistics.repeats import pass_all_k, pass_at_k, standard_deviation


@pytest.mark.parametrize(
    ("regressed", "fixed"), [(0, 0), (1, 0), (6, 0), (3, 3), (99, 82), (10, 400), (20_000, 19_500)]
)
def test_single_trials_get_mcnemars_exact_test(regressed, fixed):
    expected = mcnemar([[7, regressed], [fixed, 7]], exact=True).pvalue
    changes = [-1] * regressed + [1] * fixed + [0] * 14
    assert sign_flip_p(changes) == pytest.approx(expected, rel=1e-7, abs=0)


@pytest.mark.parametrize("seed", range(6))
def test_repeated_samples_get_the_exact_permutation_test(seed):
    changes = np.random.default_rng(seed).integers(-3, 6, 11)
    exact = stats.permutation_test(
        (changes,), np.sum, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip_p(changes.tolist()) == pytest.approx(exact.pvalue)


def test_holms_adjustment():
    p_values = (np.random.default_rng(0).random(13) ** 4).tolist()
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert holm([]) == []


@pytest.mark.parametrize("k", [1, 2, 4])
def test_pass_at_k_and_pass_all_k_are_means_over_every_choice_of_attempts(k):
    attempts = [[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0], [1, 0, 1, 0]]
    choices = [choice for own in attempts for choice in itertools.combinations(own, k)]
    samples = [(sum(own), 4) for own in attempts]
    assert pass_at_k(samples, k) == pytest.approx(np.mean([any(c) for c in choices]))
    assert pass_all_k(samples, k) == pytest.approx(np.mean([all(c) for c in choices]))


def test_the_spread_is_the_sample_standard_deviation():
    assert standard_deviation([0.5, 0.7, 0.8]) == pytest.approx(stats.tstd([0.5, 0.7, 0.8]))
