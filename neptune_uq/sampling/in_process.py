"""The executor whose one worker is the master itself: a task runs while the master waits for it."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from neptune_uq.core.deadlines import watched
from neptune_uq.core.evaluation import Place, evaluator
from neptune_uq.core.model import Model
from neptune_uq.core.slots import Slot
from neptune_uq.sampling.executor import Event, Executor, Finished, Task, Watch

UNWATCHED = SimpleNamespace(running=nullcontext, news=dict)


class InProcessExecutor(Executor):
    description = "no workers: the model runs in this process"
    runs_unattended = False

    def __init__(self, comm: Callable[[int], Any] = lambda ranks: None, fixed_batches: bool = True) -> None:
        self.hosts, self.memory = ["localhost"], {"localhost": sys.maxsize}
        self.offers = [Slot.here()._replace(host="localhost")]
        self._comm, self.fixed_batches = comm, fixed_batches

    def start(self, model: Model, folder: Path, watch: Watch = None) -> None:
        self.model, self._place, self._tasks = model, Place(folder, self._comm), list[Task]()
        self._watch = watch(model) if watch else UNWATCHED
        with self._watch.running():
            model.ask("prepare")

    def submit(self, task: Task) -> None:
        self._tasks.append(task)

    def collect(self, seconds: float) -> list[Event]:
        if not self._tasks:
            return []
        task, timing, begun = self._tasks.pop(0), self.model.timing, time.perf_counter()
        time_slice = math.inf if self.fixed_batches else timing.time_slice
        evaluate = evaluator(self.model, task.stream, self._place.holding(task.slots), time_slice)
        with watched(timing.limit(len(task.x)), timing.reason), self._watch.running():
            batches = evaluate(task.start, task.x)
        return [Finished(task, time.perf_counter() - begun, batches, loaded=self._watch.news())]
