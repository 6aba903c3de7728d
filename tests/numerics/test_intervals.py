import numpy as np
import pytest
from scipy import stats

from neptune_uq.numerics.intervals import MeanUncertainty, half_width
from neptune_uq.numerics.moments import Moments


def of(values):
    return MeanUncertainty.of_mean(Moments.of(np.reshape(values, (len(values), -1))))


def test_one_symmetric_sample_gets_students_interval():
    values = np.array([1.0, 2, 3, 4, 5, 6, 7])
    assert half_width([of(values)]) == pytest.approx(stats.t.ppf(0.975, 6) * stats.sem(values))


def test_two_samples_get_welchs_interval():
    first, second = np.linspace(0, 1, 5), np.linspace(0, 7, 12)
    low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert half_width([of(first), of(second)]) == pytest.approx((high - low) / 2)


def test_the_correction_for_skewness_restores_the_coverage_of_exponential_means():
    draws = np.random.default_rng(0).exponential(size=(20, 20_000))
    missed = np.abs(draws.mean(axis=0) - 1)
    student = np.mean(missed <= stats.t.ppf(0.975, 19) * stats.sem(draws))
    assert student < 0.925 and 0.93 < np.mean(missed <= half_width([of(draws)])) < 0.96


def test_a_constant_has_no_width():
    assert half_width([of(np.full(9, 3.7))]) == 0


def test_a_skewed_sample_gets_satterthwaites_dof_and_halls_correction():
    values, z = np.random.default_rng(0).lognormal(size=30), stats.norm.ppf(0.975)
    dof = 2 * 29 / (stats.kurtosis(values, fisher=False) - 1)
    skewness = stats.moment(values, 3) / 30**2 / stats.sem(values) ** 3
    multiplier = stats.t.ppf(0.975, dof) + skewness**2 * z * (z**4 + 2 * z**2 - 3) / 18
    assert dof < 20 and half_width([of(values)]) == pytest.approx(multiplier * stats.sem(values))
