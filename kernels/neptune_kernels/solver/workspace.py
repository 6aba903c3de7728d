"""What a process keeps between samples: the compiled kernels, and a Solver for each communicator."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from neptune_kernels.jit.compiler import compile_lock
from neptune_kernels.plasma.assembly import assemble_along
from neptune_kernels.plasma.diagnostics import outputs_of
from neptune_kernels.plasma.grid import Grid
from neptune_kernels.quantities import NOMINAL
from neptune_kernels.solver.sequencing import Solver

_ONE_RANK_SOLVERS: dict[str, Solver] = {}
# Solvers reuse their arrays, and PETSc is not thread-safe.
_IN_USE = threading.RLock()


@cache
def load_kernels() -> None:
    """Run every kernel once, on the smallest problem that needs them all."""
    grid = Grid(2, 16, 12)
    with compile_lock(assemble_along):
        outputs_of(NOMINAL, grid, Solver().solve(NOMINAL, [grid])[grid])


@contextmanager
def borrowed_solver(comm: Any, petsc_options: str) -> Iterator[Solver]:
    with _IN_USE:
        load_kernels()
        shared = comm is not None and comm.size > 1
        solvers = _solvers_on(comm) if shared else _ONE_RANK_SOLVERS
        if petsc_options not in solvers:
            solvers[petsc_options] = Solver(comm if shared else None, petsc_options)
        yield solvers[petsc_options]


def _solvers_on(comm: Any) -> dict[str, Solver]:
    """Keep them as an attribute of the communicator, so that they go when it is freed."""
    if comm.Get_attr(_attribute_key()) is None:
        comm.Set_attr(_attribute_key(), {})
    return comm.Get_attr(_attribute_key())


@cache
def _attribute_key() -> int:
    from mpi4py import MPI

    return MPI.Comm.Create_keyval()
