"""Starting an external code: without a shell, under the site's launcher if it needs ranks, and leaving no orphans."""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from neptune_uq.core.batches import SampleFailure, Status
from neptune_uq.core.processes import kill_group_on_close
from neptune_uq.models.readers import STDERR, STDOUT

TAIL_BYTES = 1500
# What srun tells each task about its own step, and a new srun would take for a request.
STEP_VARIABLES = ("SLURM_CPU_BIND", "SLURM_DISTRIBUTION", "SLURM_NNODES", "SLURM_NTASKS", "SLURM_NPROCS")


def default_launcher(hosts: Sequence[str]) -> list[str]:
    """Return the command that starts one rank on each of these hosts, which the sample's own workers leave idle."""
    count, listed = str(len(hosts)), ",".join(hosts)
    if "SLURM_STEP_ID" in os.environ:
        short = ",".join(host.partition(".")[0] for host in hosts)
        return ["srun", "--overlap", "--cpu-bind=none", "-n", count, "--distribution=arbitrary", f"--nodelist={short}"]
    if set(hosts) <= {"localhost", socket.gethostname()}:
        return ["mpiexec", "-n", count]
    return ["mpiexec", "-n", count, "-host", listed]


def run_in(folder: Path, arguments: Sequence[str], environment: Mapping[str, str]) -> None:
    """Run a command to its end, and fail the sample unless it succeeds. Whatever it started ends with it."""
    lifeline, held = os.pipe()
    try:
        with open(folder / STDOUT, "wb", 0) as out, open(folder / STDERR, "wb", 0) as err:
            process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=[lifeline],
                start_new_session=True,
            )
        try:
            kill_group_on_close(lifeline, process.pid)
            status = process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    except OSError as error:
        raise SampleFailure(f"{arguments[0]} could not be started: {error.strerror}", Status.NOT_LAUNCHED) from None
    finally:
        os.close(lifeline)
        os.close(held)
    name = Path(arguments[0]).name
    if status > 0:
        raise failure_in(folder, f"{name} exited with status {status}")
    if status < 0:
        outside = -status in (signal.SIGKILL, signal.SIGTERM)
        reason = f"{name} was ended by a signal: {signal.strsignal(-status)}"
        raise failure_in(folder, reason, Status.KILLED if outside else Status.CRASHED)


def failure_in(folder: Path, reason: str, status: Status = Status.EXCEPTION) -> SampleFailure:
    """Return a sample's failure, with the end of what its code printed."""
    details = []
    for name in STDOUT, STDERR:
        with suppress(OSError), open(folder / name, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, 0))
            if tail := file.read(TAIL_BYTES).decode(errors="replace").strip():
                details.append(f"The end of {name}:\n{tail}")
    return SampleFailure(reason, status, "\n".join([f"It ran in {folder}", *details]))
