"""Each kind of set against a polynomial whose terms are orthonormal, so that its parts are sums of squares."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.designs import design_named
from neptune_uq.sensitivity.factors import Factors
from neptune_uq.sensitivity.redraws import Hybrids, Paths
from support import NORMAL, UNIT

INPUTS = uq.Inputs(**dict.fromkeys("abcd", UNIT))
USES = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [1, 1, 0, 0], [0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, 0]], bool)
COEFFICIENTS = np.array([1.0, 2, 1.5, -1, 0.5, 1])
PAIRS = np.array([2.25, 0, 0, 0, 1, 0.25])
EXACT = {
    "variance": 9.5,
    "first_order": [1, 0, 4, 0],
    "total": [4.25, 4.25, 5.25, 1.25],
    "second_order": PAIRS,
    "shapley": np.array([2.125, 1.625, 4.125, 0.625]) + np.array([1, 1, 1, 0]) / 3,
}
HYBRIDS = Hybrids(INPUTS, Factors.of(INPUTS), pairs=True).with_largest(PAIRS / 9.5)
KINDS = [HYBRIDS, Paths(INPUTS, Factors.of(INPUTS))]


def terms(x):
    return COEFFICIENTS * np.where(USES, np.sqrt(12) * (x[:, None] - 0.5), 1).prod(axis=2)


def sets(redraws, function, start=None, count=2**13):
    u = design_named("sobol").points(0, 0, count, redraws.dimension)
    x = redraws.points(u, None if start is None else np.tile(start, (count, 1)))
    return u, function(x).reshape(count, redraws.width, 1)


@pytest.mark.parametrize("redraws", KINDS)
def test_the_parts_of_the_variance(redraws):
    exact = redraws.exact_parts(USES, COEFFICIENTS[:, None] ** 2)
    sampled = redraws.parts(*sets(redraws, lambda x: 3 + terms(x).sum(axis=1)))
    assert set(sampled) == set(exact)
    for kind, own in exact.items():
        # 8,192 Sobol sets are good to about 1% of the variance.
        assert own[..., 0] == pytest.approx(EXACT[kind]) and sampled[kind] == pytest.approx(own, abs=0.2)


@pytest.mark.parametrize("redraws", KINDS)
def test_a_projection_multiplies_each_term_by_its_eigenvalue(redraws):
    start = np.array([[0.9, 0.2, 0.7, 0.05]])
    found = redraws.projections(*sets(redraws, lambda x: 3 + terms(x).sum(axis=1), start))
    assert set(found) == set(redraws.eigenvalues(USES))
    for kind, factors in redraws.eigenvalues(USES).items():
        assert found[kind].mean(axis=0)[:, 0] == pytest.approx(terms(start)[0] @ factors, abs=0.05)


def test_only_the_pairs_that_matter_take_a_further_point():
    assert HYBRIDS.largest == (0, 4, 5) and HYBRIDS.width == 13


def test_paths_among_correlated_inputs():
    inputs = uq.Inputs(a=NORMAL, b=NORMAL, c=NORMAL, correlation=[("a", "b", 0.6)])
    paths, start = Paths(inputs, Factors.of(inputs)), np.array([[1.0, -1.0, 0.5]])
    # Owen and Prieur (2017): for y = a, b has half of the share that it explains.
    assert paths.parts(*sets(paths, lambda x: x[:, 0]))["shapley"][:, 0] == pytest.approx([0.82, 0.18, 0], abs=0.02)
    u, y = sets(paths, lambda x: x[:, 0], start)
    # E[a | b] = -0.6, and half of the paths go by way of it.
    assert np.allclose(y[:, 0], 1) and paths.projections(u, y)["shapley"].mean(axis=0)[:, 0] == pytest.approx(
        [1.3, -0.3, 0], abs=0.02
    )
