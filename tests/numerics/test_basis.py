import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion, added
from neptune_uq.numerics.index_sets import degree_set
from neptune_uq.numerics.terms import Terms

KINDS = [
    ("Legendre", uq.Uniform(low=2, high=7)),
    ("Legendre", uq.LogUniform(low=0.3, high=50)),
    ("Hermite", uq.Normal(mean=3, std=0.5)),
    ("Hermite", uq.LogNormal(median=3, log_std=0.5)),
    ("Jacobi", uq.Beta(alpha=2, beta=5, low=-1, high=3)),
    ("Laguerre", uq.Gamma(shape=2.5, scale=3)),
    ("Laguerre", uq.Exponential(scale=4)),
    ("Charlier", uq.Poisson(mean=3.5)),
    ("Krawtchouk", uq.Binomial(trials=9, probability=0.3)),
    ("numerical", uq.Normal(mean=3, std=0.5, low=2.5)),
    ("numerical", uq.Gamma(shape=2.5, scale=3, high=9)),
    ("numerical", uq.Poisson(mean=3.5, high=6)),
    ("numerical", uq.Triangular(low=1, mode=2, high=5)),
    ("numerical", uq.Categorical(values=[2, 3, 5, 9, 10], probabilities=[0.1, 0.2, 0.3, 0.15, 0.25])),
    ("Hermite", uq.Scipy(family="cauchy")),
]
MIXED = basis_of(uq.Inputs(a=KINDS[0][1], b=KINDS[3][1], c=KINDS[4][1], d=KINDS[5][1]))
INDICES = degree_set([4, 0, 3, 4], 4)


def products(z):
    """Every term of INDICES at variables z, from the polynomials' own recurrence."""
    tables = [c.polynomials.values((own - c.shift) / c.scale, 4) for c, own in zip(MIXED.columns, z.T)]
    return np.prod([table[:, degrees] for table, degrees in zip(tables, INDICES.T)], axis=0)


def variables(rows):
    return MIXED.variables(MIXED.inputs.from_unit(np.random.default_rng(0).random((rows, 4))))


@pytest.mark.parametrize(("family", "distribution"), KINDS, ids=lambda value: getattr(value, "name", ""))
def test_an_inputs_polynomials_are_orthonormal_under_its_distribution(family, distribution):
    basis = basis_of(uq.Inputs(a=distribution))
    if distribution.discrete:
        x, weights = distribution.atoms()
    else:
        scores = np.linspace(-7.5, 7.5, 6001)
        x, weights = distribution.from_normal(scores), np.exp(-(scores**2) / 2)
    (column,), z = basis.columns, basis.variables(x[:, None])
    values = Terms(np.arange(4)[:, None]).matrix(basis.recurrences, z)
    assert column.polynomials.family == family and column.discrete == distribution.discrete
    # The rule's error is that of the triangle's kink.
    assert values.T * weights @ values / weights.sum() == pytest.approx(np.eye(4), abs=1e-4)
    inner = slice(None) if distribution.discrete else slice(1500, -1500)
    assert basis.points((z[inner] - column.shift) / column.scale)[:, 0] == pytest.approx(x[inner], abs=1e-7)


def test_a_run_that_the_distribution_cannot_give_is_named():
    with pytest.raises(uq.StudyError, match="b is -2 in run 1"):
        MIXED.checked_variables(np.array([[3, 1, 0, 1], [3, -2, 0, 1.0]]))


@pytest.mark.parametrize("rows", [1, 70, 600])
def test_compiled_terms_are_products_of_the_polynomials(rows):
    z, coefficients = variables(rows), np.random.default_rng(1).normal(size=len(INDICES))
    terms = Terms(INDICES)
    assert terms.matrix(MIXED.recurrences, z) == pytest.approx(products(z), abs=1e-11)
    assert terms.combine(MIXED.recurrences, z, coefficients[terms.sort()]) == pytest.approx(products(z) @ coefficients)


def test_the_same_holds_as_plain_python(interpreted):
    test_compiled_terms_are_products_of_the_polynomials(70)


@pytest.mark.parametrize("entries", [1, 3, 9])
def test_an_expansion_and_a_sum_of_two(entries):
    z, coefficients = variables(150), np.random.default_rng(1).normal(size=(len(INDICES), entries))
    whole, constant = Expansion(MIXED, INDICES, coefficients), Expansion(MIXED, INDICES[:1], coefficients[:1])
    assert whole.values(z) == pytest.approx(products(z) @ coefficients)
    assert whole.variance == pytest.approx(np.sum(coefficients[1:] ** 2, axis=0))
    assert added([whole, constant]).values(z) == pytest.approx(whole.values(z) + constant.values(z))
    assert (constant.values(z) == coefficients[0]).all()
