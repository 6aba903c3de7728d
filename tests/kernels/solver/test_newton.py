"""What is called converged is steady."""

import numpy as np
import pytest
from scipy.sparse.linalg import spsolve

from kernels.reference import draws
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver import newton
from neptune_kernels.solver.equations import SteadyEquations
from neptune_kernels.solver.newton import PseudoTimeSettings, march
from neptune_kernels.solver.problem import Problem
from neptune_kernels.solver.sequencing import Solver

LAYOUT = Problem(Grid(1, 8, 4)).layout
AT_4_EV = np.full((3, 8, 3, 4), 4.0)


def test_an_exact_newton_step_from_a_3d_steady_state_is_negligible():
    equations, steps = SteadyEquations(Grid(3, 16, 8, 4)), []
    for x in draws(40, 0):
        residual, jacobian = equations.linearised(equations.solve(x), x)
        steps.append(np.abs(spsolve(jacobian.tocsc(), residual)).max())
    # The last step is below 1e-4, and GMRES usually leaves a hundredth of it.
    assert max(steps) < 1e-4 and np.median(steps) < 1e-6


@pytest.mark.parametrize(("share", "converges"), [(1.0, True), (1e-6, False)])
def test_a_small_step_that_leaves_the_true_residual_is_not_convergence(share, converges, monkeypatch):
    grid, solver = Grid(2, 32, 16), Solver()
    solver.solve(NOMINAL, [grid])
    problem = solver.problem(grid)
    problem.pose(NOMINAL | {"power": 2.1e6})
    find_step = problem.find_step

    def stalled(rtol):
        find_step(rtol)
        problem.step *= share

    monkeypatch.setattr(problem, "find_step", stalled)
    assert march(problem, PseudoTimeSettings(time_step=1e6, step_size=0.5, iterations=8)) == converges


@pytest.mark.parametrize(
    ("step", "size"),
    [
        ((-0.3, 0, 0.1, 0), 0.3),
        ((0, 0, 0.4, 1), 0.4),
        ((0, 3, 0, 0), 1.5),
        ((0, 0, 0, 4), 4 * newton.ATOM_FALL_WEIGHT),
        ((0, 0, 0, 1 - np.e**2), 2 * newton.ATOM_RISE_WEIGHT),
        ((0, np.nan, 0, 0), np.inf),
    ],
)
def test_a_steps_size_is_its_largest_change_in_e_folds_or_in_speed_over_root_t(step, size, either_way):
    steps, sizes = LAYOUT.new_vector(), np.ones(3)
    steps[1, 5] = step
    assert newton.measure_step(LAYOUT.lines, AT_4_EV, steps, sizes) == pytest.approx(size)
    assert sizes == pytest.approx([0, size, 0])


@pytest.mark.parametrize(
    ("size", "before", "taken", "after", "status"),
    [
        (1e-5, 1e5, 1, 1e7, newton.CONVERGED),
        (1e-5, 1.0, 1, 100, newton.RUNNING),
        (0.06, 1.0, 1, 5, newton.RUNNING),
        (0.8, 1.0, 1, 0.625, newton.RUNNING),
        (1.6, 1.0, 0.625, 0.4, newton.RUNNING),
        (2.1, 1e5, 0, 2, newton.RUNNING),
        (2.1, 2e-9, 0, 4e-10, newton.STALLED),
    ],
)
def test_a_step_is_taken_shortened_or_rejected_and_steers_the_time_step(size, before, taken, after, status, either_way):
    state, time_step = LAYOUT.new_vector(), np.full(3, before)
    assert newton.advance(LAYOUT.lines, state + 0.5, np.full(3, size), 0.5, time_step, state) == status
    assert time_step == pytest.approx(after) and np.allclose(state, [-0.5 * taken] * 3 + [np.log(1 - 0.5 * taken)])


def test_a_time_steps_change_is_limited_cell_by_cell_and_leaves_some_atoms(either_way):
    steps = LAYOUT.new_vector()
    steps[0, :4] = [[0.5, 1, 0.2, 0.5], [-4, 1, 2, -4], [1, 8, 1, 3.6], [0, 0, 0, 50]]
    newton.limit_step(LAYOUT.lines, AT_4_EV, steps)
    floor = -np.log(newton.ATOMS_LEFT)
    expected = [
        [0.5, 1, 0.2, np.log(2)],
        [-1, 0.25, 0.5, -np.log(2)],
        [0.25, 2, 0.25, floor + 0.2],
        [0, 0, 0, floor + 1],
    ]
    assert steps[0, :4] == pytest.approx(np.array(expected))


def test_a_linear_solve_is_as_tight_as_the_last_step_but_no_tighter_than_convergence_needs():
    assert [newton.forcing_term(step) for step in (3, 0.05, 2e-3, 0)] == pytest.approx([0.1, 0.05, 0.05, 0.1])
