"""The scrape-off-layer model, as a study sees it. Nothing heavy is imported until it solves."""

from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import TYPE_CHECKING, Any

from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import INPUTS, OUTPUTS
from neptune_kernels.validation import checked_grid, checked_sample
from neptune_uq.core.errors import StudyError

if TYPE_CHECKING:
    from neptune_kernels.fields import Fields

Settings = Mapping[str, Any]

# Raise this when a change to the equations, the grids or the path to a steady state changes the outputs.
NUMERICS_VERSION = 1


class ScrapeOffLayer:
    """Steady plasma and atoms in one divertor leg, as an onion-skin (`dim` 1), in 2-D or in 3-D.

    A fidelity's settings are `dim` and the cell counts `ns`, `nr` and, in 3-D, `ny`. An input that `x` omits takes its
    median. `petsc_options`, such as "-ksp_monitor" or "-ksp_type bcgs", go to the KSP of every grid.
    """

    inputs = INPUTS
    outputs = OUTPUTS
    fidelities = tuple({"dim": 2, "ns": 16 << level, "nr": 8 << level} for level in range(4))

    def __init__(self, *, petsc_options: str = "") -> None:
        if not isinstance(petsc_options, str):
            raise StudyError(f'petsc_options = {petsc_options!r} must be one string, such as "-ksp_monitor".')
        self.petsc_options = petsc_options

    def __call__(
        self, x: Mapping[str, Any], *, dim: int, ns: int, nr: int, ny: int | None = None, comm: Any = None
    ) -> dict[str, Any]:
        """Return the outputs on one grid. With a communicator, every rank calls, and every rank gets them."""
        return self.solve_group(x, [{"dim": dim, "ns": ns, "nr": nr, "ny": ny}], comm=comm)[0]

    def solve_group(self, x: Mapping[str, Any], group: Sequence[Settings], *, comm: Any = None) -> list[dict[str, Any]]:
        """Return the outputs on several grids, solving once the coarser ones that they share."""
        from neptune_kernels.plasma.diagnostics import outputs_of
        from neptune_kernels.solver.workspace import borrowed_solver

        sample, grids = checked_sample(x), [checked_grid(**settings) for settings in group]
        with borrowed_solver(comm, self.petsc_options) as solver:
            states = solver.solve(sample, grids)
        return [outputs_of(sample, grid, states[grid]) for grid in grids]

    def fields(self, x: Mapping[str, Any], *, comm: Any = None, **settings: Any) -> "Fields":
        """Return the density, velocity, temperature and atom density in every cell."""
        from neptune_kernels.fields import Fields
        from neptune_kernels.solver.workspace import borrowed_solver

        sample, grid = checked_sample(x), checked_grid(**settings)
        with borrowed_solver(comm, self.petsc_options) as solver:
            return Fields.of(sample, grid, solver.solve(sample, [grid])[grid])

    def steady_equations(self, **settings: Any) -> Any:
        """Return one grid's residual and Jacobian, for `continuation`."""
        from neptune_kernels.solver.equations import SteadyEquations

        self.prepare()
        return SteadyEquations(checked_grid(**settings))

    def check(self, **settings: Any) -> None:
        checked_grid(**settings)

    def cost(self, group: Sequence[Settings]) -> float:
        """Return roughly the CPU milliseconds that one call takes for these grids, on average over the prior."""
        solved = {link for settings in group for link in checked_grid(**settings).chain()}
        return round(sum(sorted(map(_milliseconds, solved))), 2)

    def prepare(self) -> None:
        """Load the compiled kernels. The first process to ask compiles them, while the others wait."""
        from neptune_kernels.solver.workspace import load_kernels

        load_kernels()

    def describe(self) -> str:
        try:
            linear = f"PETSc {version('petsc4py')} {self.petsc_options or 'GMRES with line multigrid'}"
        except PackageNotFoundError:
            linear = "SciPy GMRES with line multigrid, one rank a sample (petsc4py is not installed)"
        return f"scrape-off layer; Newton in numba, {linear}"

    def identity(self) -> str:
        return f"scrape-off layer, numerics {NUMERICS_VERSION}"


def _milliseconds(grid: Grid) -> float:
    per_cell = 0.008 if grid.coarser() is None else {1: 0.003, 2: 0.006, 3: 0.025}[grid.dim]
    return 0.5 + per_cell * grid.cells
