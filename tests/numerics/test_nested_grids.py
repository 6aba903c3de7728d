import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.numerics import nested_grids as grids
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.grid_rules import fidelity_rule

BOUNDED = uq.Inputs(a=uq.Uniform(low=1, high=3), b=uq.Beta(alpha=2, beta=3), c=uq.Uniform(low=-1, high=1))
OTHERS = uq.Inputs(a=uq.Normal(mean=1, std=2), b=uq.Gamma(shape=3, scale=0.5), c=uq.Binomial(trials=8, probability=0.4))


def polynomial(x):
    a, b, c = x.T
    return np.column_stack([5 + a**4 - 2 * a * b**2 + b * c**2, c**3])


def nodes_of(distribution, rule, level):
    return grids.rules_of(basis_of(uq.Inputs(a=distribution)), rule, level)[0].nodes


@pytest.mark.parametrize(
    ("inputs", "rule", "level"), [(BOUNDED, "leja", 2), (BOUNDED, "clenshaw_curtis", 2), (OTHERS, "leja", 2)]
)
def test_a_smolyak_grid_reproduces_the_polynomials_of_its_level(inputs, rule, level):
    basis, x = basis_of(inputs), inputs.from_unit(np.random.default_rng(0).random((9, 3)))
    rules = grids.rules_of(basis, rule, level)
    grid = grids.NestedGrid(basis, rules, grids.smolyak_nodes(rules, level))
    assert len(grid.nodes) == grids.smolyak_size(rules, level) == 25 and grids.smolyak_size(rules, level, 1) == 13
    assert grid.expansion(grid.surpluses(polynomial(grid.points()))).values(x) == pytest.approx(polynomial(x))


@pytest.mark.parametrize("inputs", [BOUNDED, OTHERS])
def test_so_does_a_tensor_grid_of_gauss_points(inputs):
    basis, x = basis_of(inputs), inputs.from_unit(np.random.default_rng(0).random((9, 3)))
    rules = grids.rules_of(basis, "gauss", 4)
    grid = grids.NestedGrid(basis, rules, grids.tensor_nodes(rules))
    assert grid.expansion(grid.surpluses(polynomial(grid.points()))).values(x) == pytest.approx(polynomial(x))


def test_the_nodes_are_the_textbook_ones():
    uniform = uq.Uniform(low=0, high=1)
    assert np.sort(nodes_of(uniform, "clenshaw_curtis", 3)) == pytest.approx(-np.cos(np.arange(9) * np.pi / 8))
    assert np.sort(nodes_of(BOUNDED.uncertain["b"], "clenshaw_curtis", 1)) == pytest.approx([0, 0.5, 1])
    assert np.sort(nodes_of(uniform, "gauss", 2)) == pytest.approx([-(0.6**0.5), 0, 0.6**0.5])
    # Leja's nodes are chosen among 2,001 candidates. With a normal's root density, x exp(-x^2 / 4) peaks at root 2.
    assert np.abs(nodes_of(uniform, "leja", 2))[:4] == pytest.approx([0, 1, 1, 3**-0.5], abs=2e-3)
    assert np.abs(nodes_of(uq.Normal(mean=5, std=3), "leja", 1))[:2] == pytest.approx([0, 2**0.5], abs=7e-3)
    assert np.abs(nodes_of(uq.LogNormal(median=5, log_std=0.3), "leja", 1))[:2] == pytest.approx([0, 2**0.5], abs=7e-3)


def test_a_failed_point_adds_nothing():
    basis = basis_of(BOUNDED)
    rules = grids.rules_of(basis, "leja", 3)
    grid = grids.NestedGrid(basis, rules, grids.smolyak_nodes(rules, 3))
    y = polynomial(grid.points())
    whole, y[-1] = grid.surpluses(y), np.nan
    assert grid.surpluses(y) == pytest.approx(whole, abs=1e-12)


def test_the_surpluses_along_the_fidelities_are_differences():
    assert fidelity_rule(3).to_surpluses @ [5, 7, 8] == pytest.approx([5, 2, 1]) and fidelity_rule(3).sizes == (1, 2, 3)


def test_what_cannot_be_built_is_refused():
    with pytest.raises(uq.StudyError, match=r"inputs\.a: .*suits only uniform"):
        grids.rules_of(basis_of(OTHERS), "clenshaw_curtis", 2)
    with pytest.raises(uq.StudyError, match="about 1e20 points, and the limit in 100 inputs is 1,000,000"):
        grids.require_buildable(3 * 10**20, 100)
