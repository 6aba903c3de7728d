"""What a result says of its own runs, against NumPy on those runs."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators.distribution import EmpiricalDistribution, GroupValues
from support import LEVELS, NORMAL, TEXTBOOK, UNIT, ensemble_of


def ladder(a, b, level):
    return 5 + a + (1 + b) / 2**level


@pytest.fixture(scope="module")
def result():
    return uq.mlmc(ensemble_of(ladder, 0, LEVELS, a=NORMAL, b=UNIT), budget=8000, drop=False, **TEXTBOOK)


def values(result):
    return [np.array([member["y"] for member in group.members]) for group in result.samples.groups]


def test_each_groups_diagnostics(result):
    every = values(result)
    for below, (coarse, fine), group in zip(every, every[1:], result.groups[1:]):
        own, change = group.outputs["y"], fine - coarse
        exact = [change.mean(), change.var(ddof=1), np.corrcoef(coarse, fine)[0, 1]]
        assert [own.mean, own.variance, own.correlation] == pytest.approx(exact)
        assert own.corrected_variance == pytest.approx(own.variance)
        errors = max(below[-1].std(ddof=1), coarse.std(ddof=1)) * (len(below[-1]) ** -0.5 + len(coarse) ** -0.5)
        assert own.consistency == pytest.approx(abs(below[-1].mean() - coarse.mean()) / (3 * errors))


def test_the_standard_error_the_saving_and_the_rates(result):
    own, variances = result["y"], [group.outputs["y"].corrected_variance / group.samples for group in result.groups]
    assert own.standard_error**2 == pytest.approx(sum(variances))
    assert own.saving == pytest.approx((1.959964 * own.std / own.sampling_error) ** 2 * 4**3 / result.cost)
    # Variances from some tens of runs are good to about a quarter, which is 0.25 in a rate over three levels.
    assert own.rates == {"alpha": pytest.approx(1, abs=0.1), "beta": pytest.approx(2, abs=0.5), "gamma": 2}
    assert np.ptp(own.interval) / 2 == pytest.approx(own.sampling_error + own.bias)


def test_the_quantiles_that_are_drawn_add_up_the_levels_shifts(result):
    levels, found = result["y"].quantiles
    each = [np.quantile(y, levels, axis=1, method="inverted_cdf") for y in values(result)]
    exact = sum(own[:, -1] - own[:, :-1].sum(axis=1) for own in each)
    # A level that falls on a run may go to either side of it.
    assert np.median(np.abs(found - np.sort(exact))) < 1e-12


def test_failures_add_their_share_of_the_range():
    ensemble = ensemble_of(lambda a, b: np.where(b < 0.03, np.nan, 2 + 3 * a), a=UNIT, b=UNIT)
    result = uq.mc(ensemble, samples=400, **TEXTBOOK)
    own, kept = result["y"], values(result)[0][np.isfinite(values(result)[0])]
    assert own.failure_error == pytest.approx(result.groups[0].failed / 400 * np.ptp(kept))
    assert np.array(own.interval) == pytest.approx(
        kept.mean() + np.array([-1, 1]) * (own.sampling_error + own.failure_error)
    )


def test_a_model_that_keeps_state_fails_the_telescoping_check():
    ensemble = ensemble_of(lambda a, level: a + (len(a) < 30) + a**2 / 4**level, 0, LEVELS[:3], a=UNIT)
    assert any(
        "telescoping check fails" in note for note in uq.mlmc(ensemble, budget=600, drop=False, **TEXTBOOK).notes
    )


def test_a_signed_distributions_moments_and_rearranged_quantiles():
    coarse, lower, upper = np.array([[1.0], [2], [3], [4]]), np.array([[1.5], [3.5]]), np.array([[2.5], [6.5]])
    found = EmpiricalDistribution([GroupValues.of([coarse], [1]), GroupValues.of([lower, upper], [-1, 1])])
    assert found.mean == pytest.approx(4.5) and found.std**2 == pytest.approx(5 / 3 - 2 + 8)
    # The function is 1/4, -1/4, 0, 1/2, 3/4, 1/4 and 1/2 from 1, 1.5, 2, 2.5, 3, 3.5 and 4, and 1 from 6.5.
    assert found.quantile(np.array([0.2, 0.4, 0.6, 0.9])) == pytest.approx([2, 3, 6, 6.5])
