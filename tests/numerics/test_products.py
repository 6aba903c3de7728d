import itertools

import numpy as np
import pytest

from neptune_uq.numerics import polynomials
from neptune_uq.numerics.products import Products, from_logarithm, with_another

FAMILY, RNG = polynomials.legendre(), np.random.default_rng(0)
TWO = Products(np.array([3.0]), RNG.normal(size=(2, 3, 3)), np.array([[1.5], [-0.7]]))


def table_at(points):
    return np.array([FAMILY.values(column, 2) for column in points.T])


def test_the_moments_are_those_of_quadrature():
    nodes, weights = FAMILY.gauss(3)
    y = TWO(table_at(np.array(list(itertools.product(nodes, repeat=3))))).reshape(3, 3, 3)

    def mean_over(values, axes):
        for axis in sorted(axes, reverse=True):
            values = np.average(values, axis, weights)
        return values

    def explained(*known):
        means = mean_over(y, {0, 1, 2} - set(known))
        return mean_over(means**2, range(len(known))) - mean_over(y, range(3)) ** 2

    found = {name: value.ravel() for name, value in TWO.variance_parts(np.eye(3, dtype=bool), pairs=True).items()}
    pairs = list(itertools.combinations(range(3), 2))
    assert TWO.mean == pytest.approx(mean_over(y, range(3))) and found["variance"] == pytest.approx(explained(0, 1, 2))
    assert found["first_order"] == pytest.approx([explained(k) for k in range(3)])
    assert found["total"] == pytest.approx([explained(0, 1, 2) - explained(*pair) for pair in pairs[::-1]])
    assert found["second_order"] == pytest.approx([explained(i, j) - explained(i) - explained(j) for i, j in pairs])


def test_two_products_are_recovered_one_after_the_other():
    table, fresh = table_at(RNG.uniform(-1, 1, (80, 3))), table_at(RNG.uniform(-1, 1, (9, 3)))
    y = TWO(table)[:, 0]
    assert with_another(table, y, with_another(table, y, None))(fresh) == pytest.approx(TWO(fresh), abs=1e-8)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_product_of_many_factors_is_recovered_from_its_logarithm(sign):
    x = np.random.default_rng(1).uniform(-1, 1, (160, 12))
    y = 5 + sign * 3 * np.prod(1 + 0.8 * x, axis=1)
    assert from_logarithm(table_at(x[:150]), y[:150])(table_at(x[150:]))[:, 0] == pytest.approx(y[150:], abs=1e-7)
