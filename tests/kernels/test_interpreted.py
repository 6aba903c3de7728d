"""Each kernel's machine code against its source run as Python, which checks every index as well."""

import numpy as np
import pytest

from interpreted import interpret
from neptune_kernels.plasma.diagnostics import outputs_of
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.storage import add_storage
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver.newton import advance, limit_step, measure_step
from neptune_kernels.solver.problem import Problem
from neptune_kernels.solver.sequencing import Solver


def one_step(grid, x, start):
    """Return all that a step in pseudo-time, and one in real time, compute."""
    problem = Problem(grid)
    problem.pose(x)
    problem.state[...] = problem.domain.share_of(start)
    lines, sizes, time_step = problem.layout.lines, np.zeros(problem.layout.count), np.ones(problem.layout.count)
    problem.linearise(time_step)
    add_storage(
        lines, problem.coefficients, problem.cells, problem.state / 99, 2.0, problem.residual, problem.jacobian.along
    )
    problem.system.factor()
    problem.system.preconditioner.solve(problem.residual, problem.step)
    product = problem.system.multiply(problem.step.ravel(), np.empty(problem.step.size))
    measure_step(lines, problem.cells, problem.step, sizes)
    limit_step(lines, problem.cells, problem.step)
    advance(lines, problem.step, sizes, 0.5, time_step, problem.state)
    outputs = outputs_of(x, grid, problem.domain.gather(problem.state))
    return (
        problem.residual,
        *problem.jacobian,
        problem.step,
        product,
        sizes,
        time_step,
        problem.state,
        *outputs.values(),
    )


@pytest.mark.parametrize(("grid", "flux_limit"), [(Grid(1, 32, 4), 0.2), (Grid(3, 8, 12, 4), 0.0)], ids=str)
def test_a_step_is_the_same(grid, flux_limit, monkeypatch):
    start, x = Solver().solve(NOMINAL, [grid])[grid], NOMINAL | {"power": 2.2e6, "flux_limit": flux_limit}
    compiled = one_step(grid, x, start)
    interpret(monkeypatch)
    for found, expected in zip(one_step(grid, x, start), compiled):
        # The factors are kept in single precision.
        assert np.allclose(found, expected, rtol=1e-4, atol=1e-5 * np.abs(expected).max(initial=0))
