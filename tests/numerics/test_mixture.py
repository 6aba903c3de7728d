import numpy as np
import pytest
from scipy import stats

from neptune_uq.numerics.mixture import Mixture, effective_count, fit_mixture, log_standard_normal

WEIGHTS, MEANS = np.array([0.3, 0.7]), np.array([[-4.0, 1.0, 0.0], [5.0, 2.0, 1.0]])
FACTORS = np.array([[[1, 0, 0], [0.5, 2, 0], [0, 0.3, 0.5]], [[0.5, 0, 0], [-0.4, 0.3, 0], [1, 0, 1.5]]])
COVARIANCES = FACTORS @ FACTORS.transpose(0, 2, 1)
POINTS = np.random.default_rng(0).normal(0, 3, (20, 3))


@pytest.mark.parametrize("dof", [np.inf, 5])
@pytest.mark.parametrize("count", [1, 2])
def test_the_density_is_scipys(dof, count):
    parts = [stats.multivariate_t(mean, covariance, dof).pdf(POINTS) for mean, covariance in zip(MEANS, COVARIANCES)]
    found = Mixture(WEIGHTS[:count], MEANS[:count], FACTORS[:count], dof).log_density(POINTS)
    assert found == pytest.approx(np.log(WEIGHTS[:count] @ parts[:count]))
    assert log_standard_normal(POINTS) == pytest.approx(stats.norm.logpdf(POINTS).sum(axis=1))


@pytest.mark.parametrize("dof", [np.inf, 5])
def test_draws_follow_the_density(dof):
    along = np.array([1.0, -2.0, 0.5])
    parts = [stats.t(dof, mean @ along, np.sqrt(along @ own @ along)) for mean, own in zip(MEANS, COVARIANCES)]
    drawn = Mixture(WEIGHTS, MEANS, FACTORS, dof).draw(50_000, np.random.default_rng(0)) @ along
    assert stats.kstest(drawn, lambda x: WEIGHTS @ [part.cdf(x) for part in parts]).pvalue > 0.01


def test_a_fit_finds_two_weighted_clumps_and_no_more():
    rng = np.random.default_rng(0)
    z = Mixture(np.full(2, 0.5), MEANS, FACTORS).draw(8000, rng)
    fit = fit_mixture(z, np.where(z[:, 0] < 1, 3.0, 7.0), rng)
    order = fit.means[:, 0].argsort()
    # Three standard errors of 4,000 points, whose largest spread is 2.
    assert fit.weights[order] == pytest.approx(WEIGHTS, abs=0.015) and fit.means[order] == pytest.approx(MEANS, abs=0.1)
    assert fit.factors[order] == pytest.approx(FACTORS, abs=0.1)


def test_one_gaussian_gets_the_weighted_mean_and_covariance():
    rng = np.random.default_rng(0)
    z, weights = rng.normal(size=(300, 3)) @ FACTORS[0].T, rng.uniform(1, 2, 300)
    fit = fit_mixture(z, weights, rng)
    assert fit.means == pytest.approx(np.average(z, axis=0, weights=weights)[None])
    assert fit.factors[0] @ fit.factors[0].T == pytest.approx(np.cov(z.T, aweights=weights, bias=True))
    assert effective_count(np.array([1.0, 1, 2])) == pytest.approx(16 / 6) and effective_count(np.zeros(3)) == 0
