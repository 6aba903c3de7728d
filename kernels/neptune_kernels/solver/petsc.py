"""Starting PETSc, on only those ranks that need it."""

import zlib
from functools import cache
from importlib.util import find_spec
from typing import Any


@cache
def has_petsc() -> bool:
    return find_spec("petsc4py") is not None


@cache
def load_petsc() -> Any:
    """Return the PETSc module. Its world is this rank alone, since the other ranks of the job may never start it."""
    import petsc4py
    from mpi4py import MPI

    # PETSc's own signal handler would replace the one that drains a run.
    petsc4py.init(["neptune_kernels", "-no_signal_handler"], comm=MPI.COMM_SELF)
    from petsc4py import PETSc

    return PETSc


def petsc_communicator(comm: Any) -> Any:
    """Return `comm`, or a copy if it is the world: PETSc objects left on that make MPI_Finalize fail."""
    from mpi4py import MPI

    return _copy_of_world() if comm == MPI.COMM_WORLD else comm


@cache
def _copy_of_world() -> Any:
    from mpi4py import MPI

    return MPI.COMM_WORLD.Dup()


def configured(ksp: Any, options: str) -> Any:
    """Apply a user's options to one KSP, under a prefix that keeps them from every other."""
    if options:
        prefix = f"neptune{zlib.crc32(options.encode()):x}_"
        database = load_petsc().Options()
        database.prefixPush(prefix)
        database.insertString(options)
        database.prefixPop()
        ksp.setOptionsPrefix(prefix)
        ksp.setFromOptions()
    return ksp
