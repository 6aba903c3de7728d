"""What a sample's batch job runs, and the files through which it talks to whichever master is there at the time."""

import ast
import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, get_args

from neptune_uq.core.batches import SampleFailure
from neptune_uq.core.errors import StudyError
from neptune_uq.core.launchers import launch_environment
from neptune_uq.execution.environment import INSIDE_MODEL, one_thread
from neptune_uq.execution.messages import Death, Fatal
from neptune_uq.execution.parcel import Parcel, ParcelOutcome
from neptune_uq.execution.supervisor import Supervisor
from neptune_uq.sampling.signals import StopSignals

# Seconds between a job's signs of life: many to each wait of the master's, and nothing to a file server.
BEAT_EVERY = 10.0
OUTCOMES = {kind.__name__: kind for kind in get_args(ParcelOutcome)}


class JobFiles(NamedTuple):
    """A job's own folder. What the master reads from it is text, and never a pickle."""

    folder: Path

    def write(self, name: str, value: Any) -> bool:
        """Write a file whole, unless it is there already. Return whether it was not."""
        draft = self.folder / f"{name}.{os.urandom(4).hex()}"
        try:
            draft.write_text(repr(value), encoding="utf-8")
            # Of all ways to make a file only if it is new, this one holds on every shared file system.
            os.link(draft, self.folder / name)
        except (FileExistsError, FileNotFoundError):
            return False
        finally:
            draft.unlink(missing_ok=True)
        return True

    def read(self, name: str) -> Any:
        with suppress(FileNotFoundError):
            return ast.literal_eval((self.folder / name).read_text(encoding="utf-8"))

    def keep_outcome(self, outcome: ParcelOutcome) -> None:
        self.write("outcome", (type(outcome).__name__, tuple(outcome)))

    def outcome(self) -> ParcelOutcome | None:
        found = self.read("outcome")
        return found and OUTCOMES[found[0]](*found[1])


def main(folder: str, part: str = "job") -> None:
    files, hosts = JobFiles(Path(folder)), _hosts()
    working_folder, parcel = pickle.loads((files.folder / "task").read_bytes())
    os.chdir(working_folder)
    # A scheduler may start a job again, and a master that was killed as it submitted one cannot know that it did.
    if part == "job" and not files.write("started", (hosts or [os.uname().nodename], time.time())):
        return
    sys.path[:] = parcel.setup.path
    try:
        if part == "rank":
            return _run_as_rank(files, parcel.placed(files.read("started")[0]))
        threading.Thread(target=_beat, args=(files.folder / "started",), daemon=True).start()
        parcel = parcel.placed(hosts)
        is_team = parcel.size.ranks > 1 and "comm" in pickle.loads(parcel.setup.model)[0].supplied
        files.keep_outcome(_launch_ranks(files, parcel) if is_team else _run(parcel))
    except StudyError as error:
        files.keep_outcome(Fatal.of(error))


def _hosts() -> Sequence[str]:
    listed = Path(os.environ["PSIJ_NODEFILE"]).read_text().split() if "PSIJ_NODEFILE" in os.environ else []
    return list(dict.fromkeys(listed))


def _beat(path: Path) -> None:
    while True:
        time.sleep(BEAT_EVERY)
        with suppress(OSError):
            os.utime(path)


def _run(parcel: Parcel) -> ParcelOutcome:
    parcel.prove_launch()
    signals, supervisor, begun = StopSignals(), Supervisor(parcel.setup), time.monotonic()
    signals.deferred = True
    signals.install()
    outcome = parcel.outcome(supervisor, lambda: signals.received is None)
    supervisor.pass_on(signals.received)
    supervisor.drop_all()
    reason = "the scheduler ended its job, perhaps at the time limit"
    return outcome or Death(0, time.monotonic() - begun, "KILLED", reason, "")


def _launch_ranks(files: JobFiles, parcel: Parcel) -> ParcelOutcome:
    """Start a world for a model that takes `comm`. Its ranks keep their own outcome, if they get that far."""
    from neptune_uq.models.launching import Launch, run_in

    environment = launch_environment(parcel.run.slots) | one_thread() | {INSIDE_MODEL: parcel.setup.mark}
    command, begun = [sys.executable, "-m", __spec__.name, str(files.folder), "rank"], time.monotonic()
    try:
        run_in(files.folder, command, environment, launch=Launch.by(None, parcel.run.slots, environment))
    except SampleFailure as failure:
        return Death(0, time.monotonic() - begun, failure.status.name, str(failure), failure.details)
    return Death(0, time.monotonic() - begun, "CRASHED", "the model ended its processes", "")


def _run_as_rank(files: JobFiles, parcel: Parcel) -> None:
    from mpi4py import MPI

    from neptune_uq.core.evaluation import Place
    from neptune_uq.execution.host import ModelHost

    if (world := MPI.COMM_WORLD).size != parcel.size.ranks:
        raise StudyError("in a sample's job, each rank was an MPI world of its own. Put mpi4py's mpiexec on PATH.")

    def communicator(width: int) -> Any:
        return world.Create_group(world.group.Incl(range(width))) if world.rank < width else None

    host = ModelHost(parcel.setup)
    host.define(parcel.define)
    with host.watched(parcel.run, None):
        results = host.run(parcel.run, Place(host.alone.folder, communicator, rank=world.rank))
    if any(failures for *_, failures in results.batches):
        files.keep_outcome(results)
        # The others may be waiting for this one.
        world.Abort(1)
    world.Barrier()
    if world.rank == 0:
        files.keep_outcome(results)


if __name__ == "__main__":
    main(*sys.argv[1:])
