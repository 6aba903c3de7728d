"""The executor that hands its tasks to any `concurrent.futures.Executor`, such as Dask's or Parsl's."""

import concurrent.futures
import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path

from neptune_uq.core.errors import Stopped, StudyError
from neptune_uq.core.model import Model
from neptune_uq.execution.messages import Fatal
from neptune_uq.execution.parcel import Parcel, ParcelOutcome
from neptune_uq.execution.supervisor import Supervisor
from neptune_uq.execution.workers import outcome_of, parcel_of, setup_of
from neptune_uq.sampling.executor import Event, Executor, Lost, Task, Watch

# Tasks out at once, where the pool does not say how many it runs. More than it runs only wait in its queue.
UNKNOWN_WIDTH = 128
# Seconds for which a pool's worker keeps a model process that has nothing to do. Nothing tells it that a run is over.
KEEP_IDLE = 30.0

# In the pool's workers: the idle model processes with their runs' marks, and the marks of runs that have stopped.
_idle: list[tuple[str, Supervisor, threading.Timer]] = []
_stopped: set[str] = set()
_lock = threading.Lock()


class FuturesExecutor(Executor):
    places_tasks = True

    def __init__(self, pool: concurrent.futures.Executor, workers: int | None = None) -> None:
        self._pool, self.memory = pool, {}
        # The standard library's pools have this attribute, and Dask relies on it too.
        self.hosts = [""] * (workers or getattr(pool, "_max_workers", UNKNOWN_WIDTH))
        self.description = f"a {type(pool).__name__}"

    def start(self, model: Model, folder: Path, watch: Watch = None) -> None:
        self._setup = setup_of(model, folder, watch)
        self._tasks: dict[concurrent.futures.Future[ParcelOutcome | None], Task] = {}
        self._done = queue.SimpleQueue[concurrent.futures.Future[ParcelOutcome | None]]()
        self._fatal: Fatal | None = None

    def submit(self, task: Task) -> None:
        if self._fatal:
            return
        try:
            future = self._pool.submit(run_parcel, parcel_of(self._setup, task))
        except RuntimeError as error:
            raise Stopped(f"the executor takes no more work ({error}). Give a new one to go on.") from None
        self._tasks[future] = task
        future.add_done_callback(self._done.put)

    def collect(self, seconds: float) -> list[Event]:
        if self._fatal and not (self._fatal.drains and self._tasks):
            raise self._fatal.error
        events: list[Event] = []
        with suppress(queue.Empty):
            while future := self._done.get(timeout=0 if events else seconds):
                task, seconds = self._tasks.pop(future), 0
                try:
                    outcome = future.result()
                except (Exception, concurrent.futures.CancelledError) as error:
                    # A model's own errors are in the outcome, so this is the pool's: a worker that died, say.
                    events.append(Lost(task, f"the executor lost it: {type(error).__name__}: {error}"))
                    continue
                if isinstance(outcome, Fatal):
                    self._fatal = outcome
                elif outcome:
                    events.append(outcome_of(task, outcome))
        return events

    def stop(self, exit_status: int, signal: int | None = None) -> None:
        for future in self._tasks:
            future.cancel()
        # This reaches a pool of threads. Other pools' workers finish the tasks that they have begun.
        _stopped.add(self._setup.mark)
        for mark, supervisor, _ in list(_idle):
            if mark == self._setup.mark:
                _retire(supervisor)


def run_parcel(parcel: Parcel) -> ParcelOutcome | None:
    """Run a task in a pool's worker, but in a process of its own, so that a crash or a timeout costs no worker."""
    mark = parcel.setup.mark
    with _lock:
        if kept := next((entry for entry in _idle if entry[0] == mark), None):
            _idle.remove(kept)
            kept[2].cancel()
    # The worker may be on a machine with other paths.
    supervisor = kept[1] if kept else Supervisor(parcel.setup._replace(path=[*sys.path, *parcel.setup.path]))
    try:
        parcel = parcel.placed()
        if parcel.define.key not in supervisor.definitions:
            parcel.prove_launch()
        outcome = parcel.outcome(supervisor, lambda: mark not in _stopped)
    except StudyError as error:
        outcome = Fatal.of(error)
    if outcome is None or isinstance(outcome, Fatal):
        supervisor.drop_all()
    else:
        (timer := threading.Timer(KEEP_IDLE, _retire, [supervisor])).daemon = True
        _idle.append((mark, supervisor, timer))
        timer.start()
    return outcome


def _retire(supervisor: Supervisor) -> None:
    with _lock:
        for entry in [entry for entry in _idle if entry[1] is supervisor]:
            _idle.remove(entry)
            entry[2].cancel()
            supervisor.retire()
