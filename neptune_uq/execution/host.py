"""Running tasks in the process that holds the model."""

import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.batches import Batch, Failure, SampleFailure, Status, width_of
from neptune_uq.core.errors import StudyError
from neptune_uq.core.evaluation import Job, Place, evaluate
from neptune_uq.core.model import Model
from neptune_uq.execution.messages import RESULT, Setup, pack

WATCH_EVERY = 0.25


class Team(NamedTuple):
    """The workers of a multi-rank sample, leader first.

    They keep their communicator under `number`, or not at all if that is 0. With None, the leader alone is sent the
    task, and the model launches its own processes on the hosts.
    """

    number: int | None
    workers: tuple[int, ...]
    hosts: tuple[str, ...]


@cache
def own_communicator() -> Any:
    """Return this process's one-rank communicator, or None where there is no MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return MPI.COMM_SELF


class ModelHost:
    def __init__(self, setup: Setup, load: Callable[[bytes], Any] = pickle.loads) -> None:
        self.setup, self._load = setup, load
        try:
            self.model: Model = load(setup.model)
            if hasattr(self.model.solver, "prepare"):
                self.model.solver.prepare()
        except StudyError:
            raise
        except Exception as error:
            last = "".join(traceback.format_exception(error, limit=-3))
            raise StudyError(f"the model could not be loaded in a worker.\n{last}") from None
        self.alone = Place(Path(setup.folder), lambda ranks: own_communicator())
        self.jobs: dict[str, Job] = {}

    def define(self, key: str, packed_job: bytes) -> None:
        self.jobs[key] = self._load(packed_job)

    def run(self, task: tuple[Any, ...], place: Place | None = None) -> bytes:
        """Run a TASK message, and return the RESULT."""
        _, number, key, start, count, raw_x, team = task
        job = self.jobs[key]
        if place is None:
            place = self.alone if team is None else Place(self.alone.folder, self.alone.comm, Team(*team).hosts)
        begun = time.perf_counter()
        x = np.frombuffer(raw_x).reshape(count, job.inputs.dimension)
        parts = [
            (b.start, len(b.values), b.layout, b.values.tobytes(), b.seconds.tobytes(), _plain(b.failures))
            for b in evaluate(self.model, job, start, x, place, self.setup.time_slice)
        ]
        return pack(RESULT, number, time.perf_counter() - begun, parts)

    @contextmanager
    def watched(self, count: int, also: Callable[[], None] | None = None) -> Iterator[None]:
        """Enforce the timeout where there is no process to kill, by an exception, and call `also` regularly."""
        limit = self.setup.time_limit(count)
        if not (limit or also) or threading.current_thread() is not threading.main_thread():
            yield
            return
        begun = time.monotonic()

        def check(number: int, frame: Any) -> None:
            nonlocal begun
            if also:
                also()
            if limit and time.monotonic() - begun > limit:
                begun = time.monotonic()
                raise SampleFailure(f"no result within the timeout of {self.setup.timeout:g} s", Status.TIMEOUT)

        previous = signal.signal(signal.SIGALRM, check)
        signal.siginterrupt(signal.SIGALRM, False)
        interval = min(WATCH_EVERY, limit / 4) if limit else WATCH_EVERY
        signal.setitimer(signal.ITIMER_REAL, interval, interval)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous)


def _plain(failures: dict[int, Failure]) -> dict[int, tuple[int, str, str]]:
    return {index: (int(status), reason, details) for index, (status, reason, details) in failures.items()}


def batches_in(parts: list[tuple[Any, ...]]) -> list[Batch]:
    """Return the batches of a RESULT message."""
    return [
        Batch(
            start,
            layout,
            np.ndarray((count, width_of(layout)), np.float64, values),
            np.ndarray((count, len(layout)), np.float32, seconds),
            failures and {index: Failure(*failure) for index, failure in failures.items()},
        )
        for start, count, layout, values, seconds, failures in parts
    ]
