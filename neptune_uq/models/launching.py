"""Starting an external code: without a shell, under the site's launcher if it needs ranks, and leaving no orphans."""

import base64
import json
import os
import re
import signal
import subprocess
import sys
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from neptune_uq.core.batches import TRANSIENT, SampleFailure, Status
from neptune_uq.core.errors import RESUMABLE, StudyError
from neptune_uq.core.launchers import LAUNCHERS, SELF_PLACING, site_launcher, spans_hosts
from neptune_uq.core.machine_faults import TAIL_BYTES, cause_in, disk_fault, status_of
from neptune_uq.core.processes import kill_group_on_close
from neptune_uq.core.slots import Slot, short_name
from neptune_uq.models import rank_watch
from neptune_uq.models.draining import Drain, wait_or_drain
from neptune_uq.models.readers import STDERR, STDOUT

RANK_ENDED = re.compile(rank_watch.REPORT.format(r"(\d+)", r"(\S+)", r"(-?\d+)"))
# What MPICH and Open MPI print when a code gives up. The launcher then kills every rank, and may report only that.
ABORTED = re.compile(r"called MPI_Abort|MPI_ABORT was invoked|^Abort\(\d+\)")
# The exit statuses with which Hydra reports a kill, and srun a want of memory.
KILLED_UNDER_LAUNCHER = (9, 253)


class OutOfSteps(StudyError):
    """SLURM will start nothing more in this job, so every later sample would fail."""

    exit_status, drains = RESUMABLE, True


class Launch(NamedTuple):
    """A launcher's command, the slots in which it is to start ranks, and what to set if it does not."""

    launcher: list[str]
    slots: Sequence[Slot]
    remedy: str = "Give launcher in [model] the launcher of the MPI that the code was built with."

    @classmethod
    def by(cls, name: str | None, slots: Sequence[Slot], environment: Mapping[str, str]) -> "Launch":
        """Return the launch by a launcher of the table, by default the site's."""
        row = LAUNCHERS[name or site_launcher()]
        if row.fills_evenly:
            counts = Counter(slot.host for slot in slots)
            slots = sorted(slots, key=lambda slot: -counts[slot.host])
        return cls(row.words(slots, environment), slots, row.remedy)

    @property
    def places_itself(self) -> bool:
        return Path(self.launcher[0]).name in SELF_PLACING

    def of(self, arguments: Sequence[str]) -> list[str]:
        slots = [
            (short_name(slot.host), sum(1 << core for core in slot.cores), slot._replace(threads=0).variables)
            for slot in (() if self.places_itself else self.slots)
        ]
        # Across hosts, Hydra ends the other ranks when one is killed, but waits for ever when one exits.
        plan = {"slots": slots, "abrupt": spans_hosts(self.slots) and site_launcher() == "hydra"}
        # As one plain word, which no remote shell splits, and which stays short for thousands of ranks.
        packed = base64.b64encode(zlib.compress(json.dumps(plan).encode())).decode()
        return [*self.launcher, sys.executable, "-IS", rank_watch.__file__, packed, *arguments]


def run_in(
    folder: Path,
    arguments: Sequence[str],
    environment: Mapping[str, str],
    drain: Drain | None = None,
    launch: Launch | None = None,
    patience: float | None = None,
    cwd: Path | None = None,
) -> None:
    """Run a command to its end, and fail the sample unless it succeeds. Whatever it started ends with it."""
    command = launch.of(arguments) if launch else arguments
    lifeline, held = os.pipe()
    try:
        with open(f"{folder}/{STDOUT}", "ab", 0) as out, open(f"{folder}/{STDERR}", "ab", 0) as err:
            # What earlier stages and earlier starts printed says nothing of why this one fails.
            printed_before = out.tell(), err.tell()
            process = subprocess.Popen(
                command,
                cwd=cwd or folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                pass_fds=[lifeline],
                start_new_session=True,
            )
        try:
            kill_group_on_close(lifeline, process.pid)
            stopped_by = wait_or_drain(process, drain._replace(launched=bool(launch))) if drain else None
            if stopped_by is None:
                process.wait(patience)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            status = process.wait()
    except subprocess.TimeoutExpired:
        raise failure_in(folder, f"it had not ended after {patience:g} s", Status.TIMEOUT, printed_before) from None
    except OSError as error:
        raise SampleFailure(f"{command[0]} could not be started: {error.strerror}", Status.NOT_LAUNCHED) from None
    finally:
        os.close(lifeline)
        os.close(held)
    name = Path(arguments[0]).name
    if stopped_by is not None:
        # The signal was meant for this process too. Whatever the code's exit status, it has not reached its end.
        signal.raise_signal(stopped_by)
        raise SampleFailure(f"{name} was asked to stop, and will be restarted", Status.KILLED)
    if status and launch:
        raise failure_in(folder, *_end_of_ranks(folder, printed_before[1], name, launch, status), printed_before)
    if status:
        raise failure_in(folder, f"{name} {_ended(status)}", status_of(status), printed_before)


def _ended(status: int) -> str:
    return f"exited with status {status}" if status > 0 else f"was ended by a signal: {signal.strsignal(-status)}"


def _end_of_ranks(folder: Path, start: int, name: str, launch: Launch, status: int) -> tuple[str, Status]:
    """Return why a launched code failed. The first rank to end says so, and the rest only follow it."""
    with suppress(OSError), open(folder / STDERR, errors="replace") as printed:
        printed.seek(start)
        for line in printed:
            if ABORTED.search(line):
                return f"{name} called MPI_Abort", Status.EXCEPTION
            if first := RANK_ENDED.search(line):
                return f"{name} {_ended(int(first[3]))}", status_of(int(first[3]))
    kind = Status.KILLED if status in KILLED_UNDER_LAUNCHER else status_of(status)
    return f"{Path(launch.launcher[0]).name} {_ended(status)}", kind


def failure_in(
    folder: Path, reason: str, status: Status = Status.EXCEPTION, printed_before: Sequence[int] = (0, 0)
) -> SampleFailure:
    """Return a sample's failure, with the end of what its code printed. If that blames the machine, so does it."""
    tails = {}
    for name, start in zip((STDOUT, STDERR), printed_before):
        with suppress(OSError), open(folder / name, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - TAIL_BYTES, start))
            if tail := file.read(TAIL_BYTES).decode(errors="replace").strip():
                tails[name] = tail
    if "Step limit reached for this job" in tails.get(STDERR, ""):
        raise OutOfSteps(
            "this job has used all the steps that SLURM allows it (MaxStepCount), one for each launch. Finished "
            "samples are stored: submit it again. Under mpiexec, a sample that fits on one node takes no step."
        )
    if status not in TRANSIENT and (cause := cause_in("\n".join(tails.values())) or disk_fault(folder)):
        reason, status = f"{reason}, because of {cause}", Status.MACHINE
    details = [f"The end of {name}:\n{tail}" for name, tail in tails.items()]
    return SampleFailure(reason, status, "\n".join([f"It ran in {folder}", *details]))
