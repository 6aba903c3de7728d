"""The path to a steady state, where it is hardest."""

import numpy as np
import pytest

from kernels.reference import draws
from neptune_kernels import NotConverged
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver import sequencing
from neptune_kernels.solver.sequencing import Solver


@pytest.mark.parametrize("row", [130, 147, 157])
def test_the_innermost_tube_converges_when_its_neighbours_fronts_lie_far_apart(row):
    density = np.random.default_rng(1).uniform(4e19, 8e19, 200)[row]
    grid, solver = Grid(1, 64, 16), Solver()
    state = solver.solve(draws(200, 104)[row] | {"separatrix_density": density}, [grid])[grid]
    # A guess extrapolated from those neighbours fails after 11,000 iterations.
    assert np.isfinite(state).all() and solver.problem(grid).iterations < 3000


def test_ramping_the_inputs_reaches_the_same_state(monkeypatch):
    grid, solver, x = Grid(2, 16, 8), Solver(), NOMINAL | {"power": 3e6}
    direct = solver.solve(x, [grid])[grid]
    monkeypatch.setattr(sequencing, "RESTARTS", ())
    hopeless = sequencing.FROM_NOMINAL._replace(iterations=1)
    live = solver.problem(grid).layout.live
    # Newton's method leaves 1e-6 at most.
    assert solver.settle(x, grid, 0 * direct, hopeless)[0][live] == pytest.approx(direct[0][live], abs=1e-6)
    monkeypatch.setattr(sequencing, "RAMP_STEPS", 1)
    with pytest.raises(NotConverged, match="2-D 16x8"):
        solver.settle(x, grid, 0 * direct, hopeless)


def test_a_ramp_shortens_its_stride_and_then_leaps_a_stretch_that_has_no_state(monkeypatch):
    grid, solver, shares = Grid(2, 16, 8), Solver(), []
    solver.solve(NOMINAL, [grid])
    monkeypatch.setattr(solver.problem(grid), "pose", lambda x: shares.append(x["power"] / NOMINAL["power"] - 1))
    monkeypatch.setattr(sequencing, "march", lambda *_: not 0.26 < shares[-1] < 0.6)
    assert solver._ramped(NOMINAL | {"power": 2 * NOMINAL["power"]}, solver.problem(grid))
    assert shares[1:] == pytest.approx([0.25, 0.625, 1])
    monkeypatch.setattr(sequencing, "march", lambda *_: not 0.1 < shares[-1] < 0.7)
    assert not solver._ramped(NOMINAL | {"power": 2 * NOMINAL["power"]}, solver.problem(grid))
    assert shares[5:8] == pytest.approx([0.25, 0.125, 0.0625]) and max(shares[5:]) > 0.4
