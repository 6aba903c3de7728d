"""The time derivatives against differences of the conserved quantities."""

import numpy as np
import pytest

from kernels.reference import storage
from neptune_kernels.plasma import storage as stored
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.lines import SELF
from neptune_kernels.plasma.units import ATOMS, DENSITY, TEMPERATURE, TIME_UNIT
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver.jacobian import multiply
from neptune_kernels.solver.sequencing import Solver

GRID = Grid(2, 16, 8)


@pytest.fixture(scope="module")
def problem():
    solver = Solver()
    solver.solve(NOMINAL, [GRID])
    return solver.problem(GRID)


def terms(problem, state, rates, shift=0.0):
    residual, jacobian = problem.layout.new_vector(), problem.layout.new_stencil()
    problem.state[...] = state
    problem.linearise()
    stored.add_storage(
        problem.layout.lines, problem.coefficients, problem.cells, rates, shift, residual, jacobian.along
    )
    return residual, jacobian


def test_the_terms_are_the_rates_of_change_of_what_is_conserved(problem, either_way):
    state, rates = problem.state.copy(), np.random.default_rng(0).standard_normal(problem.state.shape)
    expected = storage(problem, lambda time: state + rates * time / TIME_UNIT, 0.0)
    # The differences span 1e-5 of the unknowns, so they keep about ten digits.
    assert terms(problem, state, rates)[0] == pytest.approx(expected, rel=1e-7, abs=1e-14)


def test_the_jacobian_is_by_the_state_plus_the_shift_times_by_the_rates(problem):
    state, shift, product = problem.state.copy(), 3.0, problem.layout.new_vector()
    rates, direction = np.random.default_rng(1).standard_normal((2, *state.shape))
    ahead, behind = (terms(problem, state + h * direction, rates + h * shift * direction)[0] for h in (1e-5, -1e-5))
    multiply(problem.layout.lines, terms(problem, state, rates, shift)[1], direction, product)
    assert product == pytest.approx((ahead - behind) / 2e-5, rel=1e-6, abs=1e-14)  # as above


def test_inertia_is_the_diagonal_of_the_mass_matrix_over_each_lines_time_step(problem):
    state, steps = problem.state.copy(), np.linspace(1, 2, len(problem.state))
    exact = terms(problem, state, 0 * state, 1.0)[1].along[:, :, SELF] / steps[:, None, None, None]
    along = problem.layout.new_stencil().along
    stored.add_inertia(problem.layout.lines, problem.coefficients, problem.cells, steps, along)
    for unknown in DENSITY, TEMPERATURE, ATOMS:
        assert along[:, :, SELF, unknown, unknown] == pytest.approx(exact[:, :, unknown, unknown], rel=1e-5)
