"""The fixed path to a sample's steady state on any grid.

Steady states are not always unique, so a sample is defined by its path: from the solution at nominal inputs to the
coarsest grid, and on through finer ones. Nothing depends on earlier samples or on which other grids were asked for.
"""

from collections.abc import Iterable
from typing import Any

from neptune_kernels.errors import NotConverged
from neptune_kernels.plasma.coefficients import Sample
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.units import Array
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver.guesses import cold_state, refined_state
from neptune_kernels.solver.newton import Pace, march
from neptune_kernels.solver.problem import Problem

COLD = Pace(time_step=1e-3, step_size=0.5, iterations=200)
FROM_NOMINAL = Pace(time_step=1.0, step_size=0.5, iterations=60)
FROM_COARSER = Pace(time_step=1e6, step_size=0.5, iterations=60)
# Small steps follow a front faithfully. Large ones step over the oscillation about a steady state that is unstable.
RESTARTS = tuple(
    Pace(time_step=1e-3, step_size=size, iterations=iterations)
    for size, iterations in [(0.15, 400), (1.0, 300), (0.3, 600), (2.0, 300), (0.04, 1500)]
)
ON_A_RAMP = (Pace(time_step=1e6, step_size=1.0, iterations=20), Pace(time_step=1.0, step_size=0.5, iterations=150))
RAMP_STEPS = 60

# Below this many cells each rank solves the grid by itself, which is quicker than sharing it.
LEAST_SHARED_CELLS = 1500


class Solver:
    """Solves samples on one communicator, keeping each grid's arrays from one to the next."""

    def __init__(self, comm: Any = None, petsc_options: str = "") -> None:
        self._comm, self._petsc_options = comm, petsc_options
        self._problems: dict[Grid, Problem] = {}
        self._nominal: dict[Grid, Array] = {}

    def problem(self, grid: Grid) -> Problem:
        if grid not in self._problems:
            shared = grid.dim > 1 and grid.cells >= LEAST_SHARED_CELLS and grid.coarser() is not None
            self._problems[grid] = Problem(grid, self._comm if shared else None, self._petsc_options)
        return self._problems[grid]

    def solve(self, x: Sample, grids: Iterable[Grid]) -> dict[Grid, Array]:
        """Return the steady states [plane, radius, cell, unknown] on these grids, and on those that lead to them."""
        states: dict[Grid, Array] = {}
        for grid in dict.fromkeys(link for wanted in grids for link in wanted.chain()):
            coarser = grid.coarser()
            states[grid] = self.next_state(x, grid, states[coarser] if coarser else None)
        return states

    def next_state(self, x: Sample, grid: Grid, coarser_state: Array | None) -> Array:
        coarser = grid.coarser()
        if coarser is None or coarser_state is None:
            return self.settle(x, grid, self._nominal_state(grid), FROM_NOMINAL)
        return self.settle(x, grid, refined_state(coarser_state, coarser, grid), FROM_COARSER)

    def settle(self, x: Sample, grid: Grid, guess: Array, pace: Pace) -> Array:
        """Return the steady state that a guess leads to, starting again more gently if need be."""
        problem = self.problem(grid)
        problem.pose(x)
        for attempt in (pace, *RESTARTS):
            problem.state[...] = problem.domain.share_of(guess)
            if march(problem, attempt):
                return problem.domain.gather(problem.state)
        if self._ramped(x, problem):
            return problem.domain.gather(problem.state)
        raise NotConverged(f"Newton's method found no steady state on the {grid} grid, even with small time steps.")

    def _ramped(self, x: Sample, problem: Problem) -> bool:
        """Move the inputs from their nominal values by steps, with Newton's method, which finds unstable states too."""
        if x is NOMINAL:
            return False
        state, share, stride = self.solve(NOMINAL, [problem.grid])[problem.grid], 0.0, 0.25
        for _ in range(RAMP_STEPS):
            trial = min(share + stride, 1.0)
            problem.pose(x if trial == 1 else {name: at + trial * (x[name] - at) for name, at in NOMINAL.items()})
            for pace in ON_A_RAMP:
                problem.state[...] = problem.domain.share_of(state)
                if arrived := march(problem, pace):
                    break
            if not arrived:
                # Past a stretch in which it finds nothing, there may be a state again.
                stride = stride / 2 if stride > 0.01 else 0.3 * (1 + share)
            elif trial == 1:
                return True
            else:
                state, share, stride = problem.domain.gather(problem.state), trial, 1.5 * stride
        return False

    def _nominal_state(self, grid: Grid) -> Array:
        if grid not in self._nominal:
            self._nominal[grid] = self.settle(NOMINAL, grid, cold_state(NOMINAL, grid), COLD)
        return self._nominal[grid]
