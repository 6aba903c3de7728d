"""Each family against the distribution that it is orthonormal for."""

import numpy as np
import pytest
from scipy import stats

from neptune_uq.numerics import polynomials

FAMILIES = [
    (polynomials.hermite(), stats.norm()),
    (polynomials.legendre(), stats.uniform(-1, 2)),
    (polynomials.laguerre(2.7), stats.gamma(2.7)),
    (polynomials.laguerre(0.4), stats.gamma(0.4)),
    (polynomials.jacobi(2.5, 0.7), stats.beta(2.5, 0.7)),
    (polynomials.jacobi(0.5, 0.5), stats.beta(0.5, 0.5)),
    (polynomials.charlier(3.5), stats.poisson(3.5)),
    (polynomials.krawtchouk(12, 0.3), stats.binom(12, 0.3)),
    (polynomials.from_measure(np.arange(13.0), 7 * stats.binom(12, 0.3).pmf(range(13))), stats.binom(12, 0.3)),
]


@pytest.mark.parametrize(("family", "distribution"), FAMILIES, ids=lambda value: getattr(value, "family", ""))
def test_four_gauss_points_give_seven_moments_and_the_polynomials_are_orthonormal(family, distribution):
    nodes, weights = family.gauss(4)
    assert [weights @ nodes**k for k in range(8)] == pytest.approx([distribution.moment(k) for k in range(8)], abs=1e-9)
    nodes, weights = family.gauss(9)
    values = family.values(nodes, 7)
    assert values.T * weights @ values == pytest.approx(np.eye(8), abs=1e-10)
    assert values.T * weights * nodes @ values == pytest.approx(family.jacobi_matrix(8), abs=1e-10)


@pytest.mark.parametrize(
    "family", [polynomials.krawtchouk(2, 0.5), polynomials.from_measure(np.arange(4.0), np.array([1, 2, 1, 0]))]
)
def test_three_values_have_three_polynomials_and_are_their_own_rule(family):
    assert family.highest == 2 and np.array(family.gauss(9)) == pytest.approx(np.array([[0, 1, 2], [0.25, 0.5, 0.25]]))
