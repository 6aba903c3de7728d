"""The restricted likelihood against dense linear algebra, and its search against a general optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize

from neptune_uq.surrogates import kriging_likelihood as likelihood
from neptune_uq.surrogates.kriging_kernels import correlation_with_slopes
from neptune_uq.surrogates.kriging_likelihood import Conditioned, Observations, conditioned, most_likely

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 2))
Y = (np.sin(2 * X[:, 0]) + X[:, 1] ** 2 / 3 + 0.1 * RNG.normal(size=20))[:, None]
PLAIN = Observations(x=X, y=Y, basis=np.c_[np.ones(20), X[:, 0]])
SLOPES = np.r_[Y[:, 0], 2 * np.cos(2 * X[:, 0]), 2 * X[:, 1] / 3][:, None]
CASES = {
    "plain": PLAIN,
    "field": replace(PLAIN, y=np.c_[Y, np.cos(X[:, 1])]),
    "known noise": replace(PLAIN, noise=RNG.uniform(0.005, 0.02, 20)),
    "slopes": Observations(x=X, y=SLOPES, basis=(np.arange(60) < 20)[:, None] * 1.0),
}
PARAMETERS = np.log([0.9, 1.7, 0.03, 1.4])


def covariance(parameters, seen):
    *lengths, nugget, amplitude = np.exp(parameters)
    matrix = correlation_with_slopes("matern52", np.array(lengths), X, X, both=True)[: len(seen.y), : len(seen.y)]
    return amplitude * (matrix + nugget * np.diag(matrix.diagonal())) + np.diag(
        np.zeros(len(matrix)) if seen.noise is None else seen.noise
    )


def precision(parameters, seen):
    inverse, basis = np.linalg.inv(covariance(parameters, seen)), seen.basis
    return inverse - inverse @ basis @ np.linalg.solve(basis.T @ inverse @ basis, basis.T @ inverse)


def loss(parameters, seen):
    matrix = covariance(parameters, seen)
    volume = np.linalg.slogdet(matrix)[1] + np.linalg.slogdet(seen.basis.T @ np.linalg.solve(matrix, seen.basis))[1]
    prior = (parameters[:2] - np.log(1.5 * 2**0.5)) / likelihood.PRIOR_SPREAD
    return (volume + np.trace(seen.y.T @ precision(parameters, seen) @ seen.y) + prior @ prior) / 2


@pytest.mark.parametrize("seen", CASES.values(), ids=CASES)
def test_the_loss_its_gradient_and_its_information(seen):
    fit, steps = Conditioned("matern52", PARAMETERS, seen), 1e-5 * np.eye(4)
    at, (gradient, information) = fit.parameters, fit.gradient_and_information()
    assert fit.loss == pytest.approx(loss(at, seen))
    # With slopes, the product takes differences of 1% in the lengths.
    close = {"rel": 1e-3, "abs": 1e-3}
    assert gradient == pytest.approx([(loss(at + h, seen) - loss(at - h, seen)) / 2e-5 for h in steps], **close)
    p = precision(at, seen)
    pulls = np.array([(covariance(at + h, seen) - covariance(at - h, seen)) / 2e-5 @ p @ seen.y for h in steps])
    prior = np.diag([1, 1, 0, 0]) / likelihood.PRIOR_SPREAD**2
    assert information == pytest.approx(np.einsum("aie,ij,bje->ab", pulls, p, pulls) / 2 + prior, **close)


@pytest.mark.parametrize("seen", CASES.values(), ids=CASES)
def test_left_out_residuals_are_those_of_refits(seen):
    matrix, expected = covariance(PARAMETERS, seen), []
    for point in range(20):
        kept, rest = np.arange(len(seen.y)) % 20 != point, seen.at(np.delete(np.arange(20), point))
        system = np.block([[matrix[kept][:, kept], rest.basis], [rest.basis.T, 0 * rest.basis.T @ rest.basis]])
        weights = np.linalg.solve(system, np.r_[matrix[point, kept], seen.basis[point]])[: kept.sum()]
        expected.append(seen.y[point] - weights @ rest.y)
    assert Conditioned("matern52", PARAMETERS, seen).left_out_residuals() == pytest.approx(np.array(expected))


def test_a_cheaper_fidelitys_weight_is_that_of_generalised_least_squares():
    lower, inverse = np.sin(2 * X[:, :1]) / 3, np.linalg.inv(covariance(PARAMETERS, PLAIN))
    basis, fit = np.c_[PLAIN.basis, lower], Conditioned("matern52", PARAMETERS, replace(PLAIN, lower=lower))
    expected = np.linalg.solve(basis.T @ inverse @ basis, basis.T @ inverse @ Y)[:, 0]
    rest = Y[:, 0] - basis @ expected
    assert [*fit.trend_coefficients[:, 0], fit.lower_weight] == pytest.approx(expected)
    assert fit.amplitude == pytest.approx(1.4 * rest @ inverse @ rest / 17)


@pytest.mark.parametrize("case", ["plain", "known noise"])
@pytest.mark.parametrize("start", [[-2, -2, -9, 0], [2, 3, 0, 3]])
def test_the_search_ends_where_an_optimiser_can_gain_no_more(case, start):
    found = most_likely(conditioned("matern52", np.array(start, float), CASES[case]), True, 1e-5)
    assert found.loss == pytest.approx(optimize.minimize(loss, PARAMETERS, CASES[case]).fun, abs=0.01)


def test_a_nugget_that_is_not_fitted_stays_and_one_that_round_off_defeats_is_raised():
    assert most_likely(Conditioned("matern52", PARAMETERS, PLAIN), False, 1e-3).nugget == pytest.approx(0.03)
    far = replace(PLAIN, x=1e4 + X)
    assert 1e-12 < conditioned("squared_exponential", np.array([3.0, 3, -99, 0]), far).nugget < 1e-7
