"""The discrete equations on one grid, with the arrays and the linear solver that every sample reuses."""

from typing import Protocol

from neptune_kernels.plasma.assembly import add_inertia, assemble_across, assemble_along
from neptune_kernels.plasma.coefficients import Coefficients, Physics, Sample, linked_lines
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.plasma.lines import Section, Stencil, aligned_zeros
from neptune_kernels.plasma.onion_skin import tubes, upstream_profiles
from neptune_kernels.plasma.units import Array
from neptune_kernels.solver.banded import BandedLU
from neptune_kernels.solver.domain import split
from neptune_kernels.solver.krylov import MultigridGMRES
from neptune_kernels.solver.multigrid import Tubes

DIRECT_LINES = 8


class LinearSolver(Protocol):
    def factor(self, jacobian: Stencil) -> None: ...

    def solve(self, right: Array, x: Array) -> None:
        """Set the owned lines of `x`, to NaN if the solve fails."""


class Problem:
    given: Coefficients
    physics: Physics

    def __init__(self, grid: Grid, comm: object = None, petsc_options: str = "") -> None:
        self.grid, self.domain = grid, split(Section.of(grid), comm)
        self.layout = layout = self.domain.layout
        self.state, self.residual, self.step = layout.new_vector(), layout.new_vector(), layout.new_vector()
        self.cells = aligned_zeros((layout.count, grid.ns, 3, 4))
        self.jacobian = layout.new_stencil()
        self.iterations = 0
        self.linear: LinearSolver
        if grid.dim == 1:
            self.linear = Tubes(self.domain)
        elif self.domain.comm is None and layout.count <= DIRECT_LINES:
            self.linear = BandedLU(layout)
        else:
            self.linear = MultigridGMRES(self.domain, petsc_options)

    def pose(self, x: Sample) -> None:
        """Take the coefficients of a sample."""
        self.physics = Physics.of(x)
        if self.grid.dim == 1:
            self.given = tubes(x, self.grid, self.layout, upstream_profiles(x, self.grid))
        else:
            self.given = linked_lines(x, self.grid, self.layout)

    def linearise(self, time_step: Array | None = None) -> None:
        """Evaluate the residual and the Jacobian at `state`, with the inertia of each line's pseudo-time step."""
        lines = self.layout.lines
        self.domain.exchange(self.state)
        assemble_along(self.state, lines, self.given, self.physics, self.cells, self.residual, self.jacobian.along)
        assemble_across(lines, self.given, self.physics, self.cells, self.residual, self.jacobian)
        if time_step is not None:
            add_inertia(lines, self.given, self.cells, time_step, self.jacobian.along)
