"""Running tasks in the process that holds the model."""

import pickle
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from neptune_uq.core.batches import Batch, Failure, width_of
from neptune_uq.core.deadlines import watched
from neptune_uq.core.errors import StudyError
from neptune_uq.core.evaluation import Evaluator, Place, evaluator
from neptune_uq.core.streams import Stream
from neptune_uq.execution.messages import Call, Define, Results, Run, Setup
from neptune_uq.sampling.in_process import UNWATCHED
from neptune_uq.sampling.sharing import call_packed


@cache
def own_communicator(ranks: int = 1) -> Any:
    """Return this process's one-rank communicator, or None where there is no MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        return None
    return MPI.COMM_SELF


class ModelHost:
    def __init__(self, setup: Setup) -> None:
        try:
            self.model, watch = pickle.loads(setup.model)
            self._watch = watch(self.model) if watch else UNWATCHED
            with self._watch.running():
                self.model.ask("prepare")
        except StudyError:
            raise
        except Exception as error:
            last = "".join(traceback.format_exception(error, limit=-3))
            raise StudyError(f"the model could not be loaded in a worker.\n{last}") from None
        self.alone = Place(Path(setup.folder), own_communicator)
        self.streams: dict[str, Stream] = {}
        self._evaluators: dict[str, Evaluator] = {}
        self._timing, self._time_slice = self.model.timing, self.model.timing.time_slice

    def define(self, message: Define) -> None:
        self.streams[message.key] = stream = pickle.loads(message.stream)
        self._evaluators[message.key] = evaluator(self.model, stream, self.alone, self._time_slice)

    def watched(self, task: Run, also: Callable[[], None] | None) -> AbstractContextManager[None]:
        limit = self._timing.limit(task.samples)
        return watched(limit, self._timing.reason, also) if limit or also else nullcontext()

    def run(self, task: Run, place: Place | None = None) -> Results:
        stream, begun = self.streams[task.key], time.perf_counter()
        evaluate = self._evaluators[task.key]
        if place or task.slots:
            evaluate = evaluator(self.model, stream, (place or self.alone).holding(task.slots), self._time_slice)
        x = np.frombuffer(task.x).reshape(task.samples, stream.inputs.dimension)
        with self._watch.running():
            found = evaluate(task.start, x)
        batches = [
            (b.start, len(b.values), b.layout, b.values.tobytes(), b.seconds.tobytes(), _plain(b.failures))
            for b in found
        ]
        return Results(task.number, time.perf_counter() - begun, batches, self._watch.news())


def answer(call: Call) -> Call:
    try:
        return Call(call_packed(call.packed or b""))
    except Exception:
        return Call(None)


def _plain(failures: dict[int, Failure]) -> dict[int, tuple[int, str, str]]:
    return {index: (int(status), reason, details) for index, (status, reason, details) in failures.items()}


def batches_in(results: Results) -> list[Batch]:
    return [
        Batch(
            start,
            layout,
            np.ndarray((count, width_of(layout)), np.float64, values),
            np.ndarray((count, len(layout)), np.float32, seconds),
            failures and {index: Failure(*failure) for index, failure in failures.items()},
        )
        for start, count, layout, values, seconds, failures in results.batches
    ]
