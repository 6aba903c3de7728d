"""Pseudo-transient Newton: (M/dt + J) d = -F, where dt grows without bound as the steps become small."""

import math
from typing import NamedTuple

import numpy as np

from neptune_kernels.jit.compiler import inlined, kernel
from neptune_kernels.plasma.lines import Lines
from neptune_kernels.plasma.units import ATOMS, DENSITY, TEMPERATURE, VELOCITY, Array
from neptune_kernels.solver.problem import Problem

CONVERGED_STEP = 1e-4
STEADY_TIME_STEP = 1e4
HOPELESS_TIME_STEP = 1e-9
RUNNING, CONVERGED, STALLED = range(3)


class Pace(NamedTuple):
    time_step: float  # the first one
    step_size: float  # the one that the time step is steered towards
    iterations: int


def march(problem: Problem, pace: Pace) -> bool:
    """Take `problem.state` to a steady state, and say whether it got there."""
    lines = problem.layout.lines
    time_step, sizes = np.full(problem.layout.count, pace.time_step), np.zeros(problem.layout.count)
    for _ in range(pace.iterations):
        problem.iterations += 1
        problem.linearise(time_step)
        problem.linear.factor(problem.jacobian)
        problem.linear.solve(problem.residual, problem.step)
        largest = measure_step(lines, problem.cells, problem.step, sizes)
        # Linked lines move as one, while each tube of the onion-skin keeps its own pace.
        if problem.grid.dim > 1:
            sizes.fill(problem.domain.largest(largest))
        status = advance(lines, problem.step, sizes, pace.step_size, time_step, problem.state)
        if status != RUNNING:
            return status == CONVERGED
    return False


@kernel
def measure_step(lines: Lines, cells: Array, step: Array, sizes: Array) -> float:
    """Set the size of each line's step, which is -`step`, and return the largest. What is not finite is infinite."""
    largest = 0.0
    for line in lines.order:
        plasma = mach_squared = atom_fall = atom_rise = total = 0.0
        for i in range(lines.first[line], step.shape[1]):
            n, u, T, N = (
                step[line, i, DENSITY],
                step[line, i, VELOCITY],
                step[line, i, TEMPERATURE],
                step[line, i, ATOMS],
            )
            plasma = max(plasma, abs(n), abs(T))
            mach_squared = max(mach_squared, u * u / cells[line, i, 0, TEMPERATURE])
            atom_fall, atom_rise = max(atom_fall, N), max(atom_rise, -N)
            total += n + u + T + N
        size = max(plasma, math.sqrt(mach_squared), 0.2 * atom_fall, 0.3 * math.log1p(atom_rise))
        sizes[line] = size if math.isfinite(total) else math.inf
        largest = max(largest, sizes[line])
    return largest


@inlined
def _log_change(relative: float) -> float:
    """The atoms' equation is nearly linear in N, so their step is taken in N, as far as N stays positive."""
    return math.log1p(relative) if relative >= -0.7 else math.log(0.3) + max(relative + 0.7, -1.0)


@kernel
def advance(lines: Lines, step: Array, sizes: Array, wanted: float, time_step: Array, state: Array) -> int:
    """Apply, damp or reject each line's step, and choose its next time step."""
    converged, stalled = True, False
    for line in lines.order:
        size = sizes[line]
        converged &= size < CONVERGED_STEP and time_step[line] > STEADY_TIME_STEP
        if size > 4 * wanted:
            time_step[line] = 0.2 * min(time_step[line], 10.0)
        else:
            damping = min(1.0, 2 * wanted / size)
            for i in range(lines.first[line], step.shape[1]):
                for unknown in range(ATOMS):
                    state[line, i, unknown] -= damping * step[line, i, unknown]
                state[line, i, ATOMS] += _log_change(-damping * step[line, i, ATOMS])
            growth = min(max(wanted / size, 0.4), 100.0 if size < 0.05 else 5.0)
            time_step[line] = min(time_step[line] * growth, 1e12)
        stalled |= time_step[line] < HOPELESS_TIME_STEP
    return CONVERGED if converged else STALLED if stalled else RUNNING
