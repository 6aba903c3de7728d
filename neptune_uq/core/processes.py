"""Child processes that neither outlive their parent nor take themselves for ranks of its MPI job."""

import fcntl
import os
import signal

LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_", "PRTE_", "HYDRA_", "HYDI_", "MPI_LOCAL", "MV2_COMM_WORLD_", "PALS_")


def environment_outside_mpi() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(LAUNCHER_PREFIXES)}


def kill_group_on_close(lifeline: int, group: int) -> None:
    """Have the kernel kill a process group when a pipe's other end closes, however the holder of that end dies."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -group)
    # Where the signal cannot be chosen it is SIGIO, which a process must act on itself.
    if hasattr(fcntl, "F_SETSIG"):
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
