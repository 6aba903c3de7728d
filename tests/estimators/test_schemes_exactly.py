"""Multifidelity schemes against their papers' closed forms, for two cheap models."""

import numpy as np
import pytest
from scipy.optimize import minimize

from neptune_uq.estimators.schemes import acv_scheme, blue_scheme, mfmc_scheme

CORRELATION = np.array([[1, 0.8, 0.9], [0.8, 1, 0.95], [0.9, 0.95, 1]])
SPREADS, COSTS = np.array([3, 0.5, 1]), np.array([1e-3, 0.02, 1])
COVARIANCE = CORRELATION * np.outer(SPREADS, SPREADS)


def chosen(choose, covariance=COVARIANCE, **options):
    scheme = choose(covariance[None], lambda members: COSTS @ members, **options)
    assert scheme.counts @ scheme.members @ COSTS == pytest.approx(1)
    return scheme, scheme.variance(covariance[None])


def test_mfmc_has_peherstorfers_counts_and_variance():
    (scheme, variance), gains = chosen(mfmc_scheme), np.diff([0, 0.9**2, 0.95**2, 1])
    runs = scheme.counts @ scheme.members
    assert runs / runs[-1] == pytest.approx(np.sqrt(gains / COSTS / gains[-1]))
    assert variance == pytest.approx(np.sqrt(gains * COSTS).sum() ** 2)


@pytest.mark.parametrize("independent", [False, True])
def test_acv_has_the_least_of_gorodetskys_variance(independent):
    def variance(logs):
        ratios = 1 + np.exp(logs)
        own = 1 - 1 / ratios
        shared = np.outer(own, own) + np.diag(own - own**2) if independent else np.minimum.outer(own, own)
        pulls = own * CORRELATION[2, :2]
        return (1 - pulls @ np.linalg.solve(CORRELATION[:2, :2] * shared, pulls)) * (1 + COSTS[:2] @ ratios)

    best = minimize(variance, [4, 2], method="Nelder-Mead").fun
    assert chosen(acv_scheme, independent=independent)[1] == pytest.approx(best, rel=1e-3)


def test_blue_has_the_least_variance_over_every_group():
    groups = np.array([[bool(k >> bit & 1) for bit in range(3)] for k in range(1, 8)])
    precisions = [np.linalg.pinv(COVARIANCE * np.outer(group, group)) / (COSTS @ group) for group in groups]

    def variance(roots):
        return np.linalg.inv(np.tensordot(roots**2 / (roots @ roots), precisions, 1))[2, 2]

    # Groups with a tiny share are dropped, which may cost a little.
    assert chosen(blue_scheme)[1] == pytest.approx(minimize(variance, np.ones(7)).fun, rel=5e-3)


@pytest.mark.parametrize("choose", [mfmc_scheme, lambda *given: acv_scheme(*given, False)])
def test_models_that_do_not_pay_are_left_out(choose):
    scheme, variance = chosen(choose, np.eye(3) + 0.01 * (1 - np.eye(3)))
    assert scheme.members.tolist() == [[False, False, True]] and variance == pytest.approx(1)
