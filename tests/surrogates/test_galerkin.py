import numpy as np
import pytest

import neptune_uq as uq
from support import UNIT

INPUTS = uq.Inputs(a=uq.Uniform(low=2, high=3), b=uq.LogUniform(low=1, high=1.5))


def test_arithmetic_on_arrays_is_that_on_their_values():
    def formula(a, b):
        row = np.array([1.0, 2, 4]) * a + b
        return (3 / row - row**1.5 / 4 + (1 - a * b) / b)[1:]

    space, x = uq.Galerkin(INPUTS, 7), INPUTS.from_unit(np.random.default_rng(0).random((5, 2)))
    found = formula(space.variable("a"), space.variable("b")).at(x)
    assert found == pytest.approx(np.array([formula(*point) for point in x]), rel=1e-5)


@pytest.mark.parametrize(("degree", "message"), [(0, "a degree of 1 or more"), (27, "has 406 terms")])
def test_a_basis_that_is_empty_or_too_large_is_refused(degree, message):
    with pytest.raises(uq.StudyError, match=message):
        uq.Galerkin(uq.Inputs(a=UNIT, b=UNIT), degree)


@pytest.mark.parametrize("degree", [2, 3, 4])
def test_triple_products_are_hermites(degree):
    space = uq.Galerkin(uq.Inputs(a=uq.Normal(mean=0, std=1)), degree)
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    values = np.polynomial.hermite_e.hermevander(nodes, degree) / np.sqrt(np.cumprod([1, *range(1, degree + 1)]))
    exact = np.einsum("n,ni,nj,nk->ijk", weights / weights.sum(), values, values, values)
    assert space.triple_products == pytest.approx(exact, abs=1e-10)
