"""One grid's equations as a vector and a sparse matrix, for continuation and for general solvers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from neptune_kernels.plasma.diagnostics import outputs_of
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.lines import DOWNSTREAM, SELF, UPSTREAM
from neptune_kernels.plasma.units import DENSITY, VELOCITY, Array
from neptune_kernels.solver.problem import Problem
from neptune_kernels.solver.sequencing import Solver
from neptune_kernels.validation import checked_sample


class SparseJacobian:
    """Gathers a Problem's stencil into a matrix over the cells that hold plasma, which `live` marks."""

    def __init__(self, problem: Problem) -> None:
        self._problem, lines, ns = problem, problem.layout.lines, problem.grid.ns
        self.live = np.arange(ns) >= lines.first[:, None]
        number = np.full((len(lines.first), ns + 2), -1)
        number[:, 1:-1][self.live] = np.arange(np.count_nonzero(self.live))
        here, after = number[:, 1:-1], number[:, 2:]
        own, other = lines.ends, lines.ends[np.arange(len(lines.ends)) ^ 1]
        linked = np.where(self.live[own] & self.live[other], 0, -(2**40))
        # Each of the stencil's arrays, as the cells of its rows and of its columns.
        blocks = [(here, number[:, :-2]), (here, here), (here, after)]
        blocks += [(here[own] + linked, here[other]), (here[other] + linked, here[other])]
        skews = [(here[own] + linked, after[other]), (here[other] + linked, after[other])]
        unknown, equation = np.divmod(np.arange(16), 4)
        rows = [4 * r[..., None] + equation for r, _ in blocks] + [4 * r + VELOCITY for r, _ in skews]
        columns = [4 * c[..., None] + unknown for _, c in blocks] + [4 * c + DENSITY for _, c in skews]
        row, column = (np.concatenate([part.ravel() for part in parts]) for parts in (rows, columns))
        self._used, self.size = (row >= 0) & (column >= 0), 4 * int(np.count_nonzero(self.live))
        places, self._slot = np.unique(row[self._used] * self.size + column[self._used], return_inverse=True)
        self._indices = (places % self.size).astype(np.int32)
        self._starts = np.searchsorted(places, self.size * np.arange(self.size + 1)).astype(np.int32)

    def matrix(self) -> Any:
        along, across, skew = self._problem.jacobian
        parts = along[:, :, UPSTREAM], along[:, :, SELF], along[:, :, DOWNSTREAM], across, -across, skew, -skew
        values = np.bincount(self._slot, np.concatenate([part.ravel() for part in parts])[self._used])
        return sparse.csr_array((values, self._indices, self._starts), shape=(self.size, self.size))


class SteadyEquations:
    """A state is ln n, u, ln T and ln N in each cell that holds plasma."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._solver = grid, Solver()
        self._problem = self._solver.problem(grid)
        self._jacobian = SparseJacobian(self._problem)

    def solve(self, x: Mapping[str, Any]) -> Array:
        self._solver.solve(checked_sample(x), [self._grid])
        return self._problem.state[self._jacobian.live].ravel()

    def linearised(self, state: Array, x: Mapping[str, Any]) -> tuple[Array, Any]:
        problem, live = self._problem, self._jacobian.live
        problem.state[live] = state.reshape(-1, 4)
        problem.pose(x)
        problem.linearise()
        return problem.residual[live].ravel(), self._jacobian.matrix()

    def outputs(self, state: Array, x: Mapping[str, Any]) -> dict[str, Any]:
        self._problem.state[self._jacobian.live] = state.reshape(-1, 4)
        return outputs_of(x, self._grid, self._problem.domain.gather(self._problem.state))
