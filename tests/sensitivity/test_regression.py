"""Standardised regression against dense least squares on rows that are repeated by their weights."""

import numpy as np
import pytest
from scipy import stats

from neptune_uq.sensitivity.regression import Regressors, weighted_ranks

RNG = np.random.default_rng(0)
X = np.c_[RNG.normal(size=(50, 2)) @ [[1, 0.5], [0, 1]], RNG.integers(0, 3, 50)]
Y = 2 * X[:, :1] - X[:, 1:2] + 3 * (X[:, 2:] == 1) + RNG.normal(size=(50, 1)) * (1 + X[:, :1] ** 2)
LABELLED = np.array([False, False, True])


def test_ranks_are_scipys():
    weights = RNG.integers(1, 4, 50)
    expected = stats.rankdata(X.repeat(weights, axis=0), axis=0)[weights.cumsum() - 1] - 0.5
    assert weighted_ranks(X, weights) == pytest.approx(expected)


def test_every_measure_and_whites_interval():
    found = Regressors.of(X, LABELLED, np.ones(50)).measures(Y, np.ones(1))
    x, y = stats.zscore(np.c_[X[:, :2], X[:, 2:] == [1, 2]]), stats.zscore(Y[:, 0])
    slopes, owned = np.linalg.lstsq(x, y)[0], [[0], [1], [2, 3]]

    def left(columns):
        return np.mean((y - x[:, columns] @ np.linalg.lstsq(x[:, columns], y)[0]) ** 2)

    coefficients, everything = np.array([*slopes[:2], np.std(x[:, 2:] @ slopes[2:])]), left([0, 1, 2, 3])
    assert found["coefficient"].value[:, 0] == pytest.approx(coefficients)
    assert found["correlation"][:, 0] ** 2 == pytest.approx([1 - left(own) for own in owned])
    partial = [np.sqrt(1 - everything / left(np.delete(range(4), own))) for own in owned]
    assert found["partial_correlation"][:, 0] == pytest.approx(np.sign(coefficients) * partial)
    assert found["variance_explained"] == pytest.approx(1 - everything * 49 / 45)

    sandwich = np.linalg.pinv(x) * (y - x @ slopes) ** 2 @ np.linalg.pinv(x).T * 50 / 45
    along = np.cov(x[:, 2:].T, bias=True) @ slopes[2:] / coefficients[2]
    variances = [*sandwich.diagonal()[:2], along @ sandwich[2:, 2:] @ along] + (
        coefficients - coefficients**3
    ) ** 2 / 50
    multipliers = [stats.t.ppf(0.975, 45)] * 2 + [np.sqrt(2 * stats.f.ppf(0.95, 2, 45))]
    assert found["coefficient"].high[:, 0] - coefficients == pytest.approx(multipliers * np.sqrt(variances))


def test_inputs_that_are_tied_are_named():
    x = np.c_[X[:, :2], X[:, 0] - 2 * X[:, 1], RNG.normal(size=50), np.ones(50)]
    assert Regressors.of(x, np.zeros(5, bool), np.ones(50)).tied(1e-9) == [0, 1, 2]
