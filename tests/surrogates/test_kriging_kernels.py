import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import gamma, kv

from neptune_uq.surrogates.kriging_kernels import KERNELS, correlation, correlation_with_slopes

A, B = np.random.default_rng(0).normal(size=(2, 4, 2))
LENGTHS = np.array([0.8, 2.5])


@pytest.mark.parametrize(("kernel", "nu"), [("exponential", 0.5), ("matern32", 1.5), ("matern52", 2.5)])
def test_each_is_materns_formula(kernel, nu):
    t = np.sqrt(2 * nu) * cdist(A, B)
    assert correlation(kernel, A, B) == pytest.approx(2 ** (1 - nu) / gamma(nu) * t**nu * kv(nu, t))
    assert correlation("squared_exponential", A, B) == pytest.approx(np.exp(-(cdist(A, B) ** 2) / 2))


@pytest.mark.parametrize("kernel", list(KERNELS))
def test_the_first_derivative_is_the_slope(kernel):
    s, function = np.array([0.1, 1.0, 5.0]), KERNELS[kernel]
    assert function(s.copy(), 1)[1] == pytest.approx((function(s + 1e-6, 0)[0] - function(s - 1e-6, 0)[0]) / 2e-6)


@pytest.mark.parametrize("kernel", list(KERNELS)[:3])
def test_the_covariances_of_slopes_are_those_of_differences(kernel):
    def with_differences(points):
        """Return points, and the matrix that takes their values to values and slopes."""
        steps = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) * 1e-3
        rows = np.array([[1, 0, 0, 0, 0], [0, 500, -500, 0, 0], [0, 0, 0, 500, -500]])
        return np.vstack([points + step for step in steps]) / LENGTHS, np.kron(rows, np.eye(4))

    (a, left), (b, right) = with_differences(A), with_differences(B)
    expected = left @ correlation(kernel, a, b) @ right.T
    assert correlation_with_slopes(kernel, LENGTHS, A, B, both=True) == pytest.approx(expected, abs=1e-4)
    assert correlation_with_slopes(kernel, LENGTHS, A, B) == pytest.approx(expected[:4], abs=1e-4)
