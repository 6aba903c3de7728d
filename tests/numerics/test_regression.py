import numpy as np
import pytest

from neptune_uq.numerics import regression

RNG = np.random.default_rng(0)
MATRIX = np.c_[np.ones(40), RNG.normal(1, 2, (40, 24))]
SPARSE = np.bincount([0, 3, 7, 8, 20, 24], [5, 2, -1, 0.3, 0.01, 4])


@pytest.mark.parametrize("name", list(regression.REGRESSIONS))
def test_exact_values_give_the_coefficients_back(name):
    found = regression.REGRESSIONS[name](MATRIX, MATRIX @ SPARSE)
    assert found == pytest.approx(SPARSE, abs=1e-9)
    assert name in ("least_squares", "ridge") or np.array_equal(found != 0, SPARSE != 0)


@pytest.mark.parametrize("name", ["lasso", "threshold", "best_subset"])
def test_noise_brings_in_few_other_terms(name):
    found = regression.REGRESSIONS[name](MATRIX, MATRIX @ SPARSE + 1e-3 * np.random.default_rng(1).normal(size=40))
    assert found[SPARSE != 0].all() and np.count_nonzero(found) <= 14 and found == pytest.approx(SPARSE, abs=2e-3)


def test_ridge_takes_the_penalty_whose_refits_miss_the_left_out_rows_least():
    rng = np.random.default_rng(1)
    features, shares = MATRIX[:, 1:], rng.dirichlet(np.full(40, 9))
    y = features @ rng.normal(0, 0.2, (24, 2)) + rng.normal(size=(40, 2))
    variances = np.cov(features.T, aweights=shares, bias=True).diagonal()

    def solved(penalty, weights):
        return np.linalg.solve(MATRIX.T * weights @ MATRIX + np.diag([0, *penalty * variances]), MATRIX.T * weights @ y)

    def left_out(penalty):
        misses = [MATRIX[k] @ solved(penalty, shares * (np.arange(40) != k)) - y[k] for k in range(40)]
        return shares @ np.square(misses).sum(axis=1)

    best = min(regression.RIDGE_PENALTIES, key=left_out)
    centre, slopes, intercept = regression.weighted_ridge(features, y, 3 * shares)
    assert 1e-3 < best < 10 and intercept + (features - centre) @ slopes == pytest.approx(MATRIX @ solved(best, shares))


def test_the_left_out_error_is_that_of_refits_times_chapelles_factor():
    matrix, y = MATRIX[:12, :4], MATRIX[:12, 9]
    misses = [matrix[k] @ np.linalg.lstsq(np.delete(matrix, k, 0), np.delete(y, k))[0] - y[k] for k in range(12)]
    factor = 12 / (12 - 4) * (1 + np.trace(np.linalg.inv(matrix.T @ matrix)))
    assert regression._left_out_error(matrix, y) == pytest.approx(np.mean(np.square(misses)) * factor)
    assert regression._left_out_error(matrix[:5], y[:5]) == np.inf > regression._left_out_error(matrix[:6], y[:6])
