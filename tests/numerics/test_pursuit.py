import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.candidates import Candidates
from neptune_uq.numerics.index_sets import degree_set
from neptune_uq.numerics.pursuit import Pursuit, Screen

BASIS = basis_of(uq.Inputs(a=uq.Normal(mean=0, std=1, size=6)))


def pursuit_of(function, rows, degree=3, most=1000, resolution=1e-12):
    z = np.random.default_rng(0).normal(size=(rows, 6))
    screen = Screen(BASIS, z, np.ones(rows), Candidates.sorted(degree_set([9] * 6, degree)))
    return Pursuit(screen, function(z), most, resolution), z


def test_the_fit_its_inverse_and_its_noise_are_those_of_least_squares_on_the_chosen_terms():
    noise = 0.01 * np.random.default_rng(1).normal(size=60)
    pursuit, z = pursuit_of(lambda z: 1 + z[:, 0] - z[:, 1] * z[:, 2] + noise, 60, degree=1)
    pursuit.settle()
    assert pursuit.noise > 0.3
    pursuit, z = pursuit_of(lambda z: 1 + z[:, 0] - z[:, 1] * z[:, 2] + noise, 60, degree=2)
    pursuit.settle()
    powers = pursuit.screen.candidates.indices[pursuit.chosen]
    matrix = np.where(powers == 2, (z[:, None] ** 2 - 1) / 2**0.5, z[:, None] ** powers).prod(axis=2)
    exact, (squares,), *_ = np.linalg.lstsq(matrix, 1 + z[:, 0] - z[:, 1] * z[:, 2] + noise)
    assert pursuit.coefficients == pytest.approx(exact) and pursuit.inverse == pytest.approx(
        np.linalg.inv(matrix.T @ matrix)
    )
    assert pursuit.noise == pytest.approx(squares / (60 - len(powers))) and len(powers) < 6


@pytest.mark.parametrize(("rows", "most", "terms"), [(32, 99, 28), (31, 99, 7), (99, 27, 7), (7, 99, 1)])
def test_a_dense_start_takes_every_quadratic_or_linear_term_if_that_leaves_a_tenth_of_the_rows(rows, most, terms):
    pursuit, offered = pursuit_of(lambda z: z[:, 0], rows, most=most)[0], [[0]]
    pursuit.start_from = offered.append
    pursuit.start_dense()
    assert len(offered[-1]) == terms


@pytest.mark.parametrize(("resolution", "terms"), [(3e-4, 3), (3e-3, 2)])
def test_a_term_below_the_resolution_is_left_out(resolution, terms):
    pursuit = pursuit_of(lambda z: z[:, 0] + 1e-3 * z[:, 1], 200, resolution=resolution)[0]
    pursuit.explore()
    assert len(pursuit.chosen) == terms


def test_the_columns_grow_to_hold_hundreds_of_terms():
    pursuit = pursuit_of(lambda z: (1 + z.sum(axis=1) / 3) ** 4 / 10, 700, degree=4)[0]
    pursuit.start_dense(), pursuit.explore()
    assert len(pursuit.chosen) == 210 and pursuit.noise < 1e-20
