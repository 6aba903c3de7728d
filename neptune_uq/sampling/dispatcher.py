"""Carrying the scheduler's decisions to an executor, and its results to the store."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from neptune_uq.core.batches import Batch
from neptune_uq.core.display import Estimates, Progress
from neptune_uq.core.errors import RESUMABLE, Stopped, StudyError, exit_status_of, listing
from neptune_uq.core.timing import pauses
from neptune_uq.sampling.capacity import Capacity
from neptune_uq.sampling.executor import Died, Event, Executor, Finished, Freed, Lost, Returned, Silent, Task
from neptune_uq.sampling.progress import ProgressReporter
from neptune_uq.sampling.roster import Roster
from neptune_uq.sampling.scheduler import Scheduler
from neptune_uq.sampling.sharing import SharedWork
from neptune_uq.sampling.signals import StopSignals
from neptune_uq.sampling.store import Store
from neptune_uq.sampling.table import Demand, RunTable

# Seconds between looks at deadlines, signals and progress: quick to the eye, and far longer than a look takes.
TICK = 0.1


class Dispatcher:
    """While a method waits for rows, its own thread dispatches. While it computes, a second thread does."""

    def __init__(self, store: Store, executor: Executor, progress: Callable[[Progress], None] | None) -> None:
        self.store, self.executor, self.model = store, executor, store.model
        self.signals, self.capacity = StopSignals(), Capacity(self.model, executor)
        self.scheduler: Scheduler | None = None
        self.estimates: Estimates = {}
        self._reporter = ProgressReporter(progress, store)
        self._lock = threading.RLock()
        self._error: BaseException | None = None
        self._demand: Demand = {}
        # Samples that run inside the job's own ranks, where they cannot be interrupted and a crash ends the job.
        self._exposed: set[Task] = set()
        self._shared: SharedWork | None = None
        self._lent: dict[int, tuple[SharedWork, int]] = {}
        self._next_tick = 0.0
        self._closed = False

    def fill(self, demand: Demand, forecast: Demand, run_ahead: bool = False) -> None:
        """Run whatever the demand lacks, and perhaps run ahead on the forecast. Call it `in_charge`."""
        self.store.judge_for_call()
        waiting = [(table, count) for table, count in demand.items() if table.complete < count]
        ahead = forecast if run_ahead else {}
        if waiting:
            self.executor.expect(demand, forecast, run_ahead)
        if waiting or (self.scheduler and self.executor.runs_unattended):
            for table in *demand, *forecast:
                self.capacity.check_group(table.stream.fidelities)
            self.signals.during(self.capacity.prove_launches)
            for table, count in waiting:
                table.reserve(count)
            scheduler, self._demand = self.scheduler or self._connect(), demand
            try:
                suspects = {table: self.store.suspects(table) for table in (*demand, *forecast)}
                scheduler.want(demand, ahead if self.executor.runs_unattended else {}, suspects)
                self._reporter.expect(demand, forecast)
                came = False
                while waiting:
                    came = self._step(scheduler, TICK, came)
                    self.signals.check()
                    while waiting and waiting[-1][0].complete >= waiting[-1][1]:
                        waiting.pop()
            except BaseException as error:
                self.disconnect(exit_status_of(error))
                raise
            finally:
                self._demand = {}
        for table, count in demand.items():
            self.store.review(table, count)

    def map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Work through the items, while the other thread hands some of them to idle workers."""
        work, now = SharedWork(function, items, self.executor.now()), self.executor.now
        try:
            with self.in_charge():
                if self.executor.takes_calls and len(items) > 1 and not self._closed:
                    self.scheduler, self._shared = self.scheduler or self._connect(), work
            while len(work.results) < len(items):
                with self.in_charge():
                    if (position := work.next_for_master(begun := now())) is None and work.sent and self.scheduler:
                        self._step(self.scheduler, TICK / 10)
                if position is not None:
                    work.results[position] = work.do(position)
                    work.longest = max(work.longest, now() - begun)
        finally:
            self._shared = None
        return [work.results[position] for position in range(len(items))]

    def in_flight(self, table: RunTable) -> int:
        """Return how many of a stream's samples are being run."""
        with self.in_charge():
            tasks = self.scheduler.running if self.scheduler else ()
            return sum(len(task.x) for task in tasks if task.stream.key == table.stream.key)

    def rest(self) -> None:
        """End a method's look-ahead."""
        with self.in_charge():
            if self.scheduler:
                self._reporter.report(self.scheduler, self.executor.now(), self.estimates, final=True)
                self.scheduler.want({}, {})
            self.estimates = {}

    def disconnect(self, exit_status: int = 0) -> None:
        """Give up the workers, and whatever they are running."""
        with self._lock:
            if self.scheduler:
                self.scheduler = self.executor.user = None
                self.executor.stop(exit_status, self.signals.stopped_by if exit_status == RESUMABLE else None)
                while self._exposed:
                    self.store.in_flight(self._exposed.pop(), False)

    def close(self, exit_status: int) -> None:
        if self._closed:
            return
        self.signals.deferred = True
        try:
            with self._lock:
                try:
                    self._finish_teams(exit_status)
                finally:
                    self._closed = True
                    self.disconnect(exit_status)
        finally:
            try:
                self.store.close()
            finally:
                self.signals.restore()
        if not exit_status:
            self.signals.check()

    @contextmanager
    def in_charge(self) -> Iterator[None]:
        """Hold off the other thread, and signals, which must not strike between a result and its record."""
        outer, self.signals.deferred = self.signals.deferred, True
        try:
            with self._lock:
                error, self._error = self._error, None
                if error:
                    raise error
                yield
        finally:
            self.signals.deferred = outer
        if not outer:
            self.signals.check()

    def _finish_teams(self, exit_status: int) -> None:
        # A rank inside compiled code cannot be interrupted, and aborting would make a good run look like a failed one.
        if self.scheduler and not exit_status:
            self.scheduler.want({}, {})
            while self._exposed and self.signals.received is None:
                self._step(self.scheduler, TICK)

    def _connect(self) -> Scheduler:
        if self._closed:
            raise StudyError("this Ensemble is closed. Run methods inside its `with` block.")
        executor = self.executor
        if executor.user:
            executor.user.disconnect()
        executor.start(self.model, self.store.runs_folder(), self.store.watch)
        roster = Roster(executor.hosts, executor.memory, executor.offers)
        roster.remove(executor.lost)
        may_queue = executor.runs_unattended and not executor.places_tasks
        self.scheduler = Scheduler(self.model, roster, may_queue, executor.fixed_batches)
        self.scheduler.takes_one_worker = executor.places_tasks
        self.scheduler.most_in_batch = min(Scheduler.most_in_batch, executor.most_in_batch)
        if executor.runs_unattended:
            executor.user = self
            threading.Thread(target=self._dispatch_meanwhile, args=(self.scheduler,), daemon=True).start()
        return self.scheduler

    def _step(self, scheduler: Scheduler, seconds: float, some_came: bool = False) -> bool:
        """Hand out work, and take in results for up to `seconds`. Return whether anything came.

        If `some_came` in a step just before this one, that step has handed out all that it freed.
        """
        unattended = self.executor.runs_unattended
        if not (some_came and unattended):
            self._submit(scheduler)
        # A model that runs in this process must stay open to Ctrl-C.
        events = self.executor.collect(seconds) if unattended else self.signals.during(self.executor.collect, seconds)
        for event in events:
            self._take(scheduler, event)
        if events and unattended:
            self._submit(scheduler)
        if (now := self.executor.now()) > self._next_tick or not unattended:
            for table, count in self._demand.items():
                self.store.review(table, count)
        if now > self._next_tick:
            self._next_tick = now + TICK
            self._tick(scheduler, now)
            if events and unattended:
                self._submit(scheduler)
        return bool(events)

    def _submit(self, scheduler: Scheduler) -> None:
        while scheduler.roster.retiring:
            self.executor.retire(scheduler.roster.retiring.pop())
        work = self._shared
        while work and work.has_some_to_send(now := self.executor.now()) and (worker := scheduler.lend()) is not None:
            position, packed = work.send(now)
            self._lent[worker] = work, position
            self.executor.call(worker, packed)
        for task in scheduler.assign():
            task.started = self.executor.now()
            if len(task.slots) > 1 and "comm" in self.model.supplied:
                self._exposed.add(task)
                self.store.in_flight(task, True)
            self.executor.submit(task)

    def _take(self, scheduler: Scheduler, event: Event) -> None:
        if isinstance(event, Finished):
            if event.loaded:
                self.store.loaded(event.loaded)
            if len(event.batches) > 1 or event.batches[0].failures:
                # Before the scheduler sees them, so that no sample is run again for an output that is not in use.
                judged = self.store.tables[event.task.stream.key].judged
                event = event._replace(batches=list(map(judged, event.batches)))
            self._keep(scheduler, event.task, scheduler.finish(event), event.seconds)
        elif isinstance(event, Died):
            self._keep(scheduler, event.task, scheduler.died(event), event.seconds)
        elif isinstance(event, Lost):
            self._keep(scheduler, event.task, scheduler.lost(event), 0.0)
        elif isinstance(event, Returned):
            scheduler.release(event.worker)
            work, position = self._lent.pop(event.worker)
            work.returned(position, event.packed)
        elif isinstance(event, Silent):
            scheduler.set_aside(*event)
        elif isinstance(event, Freed):
            scheduler.release(event.worker)
        else:
            scheduler.roster.measured(*event, self.executor.now())

    def _keep(self, scheduler: Scheduler, task: Task, batches: list[Batch], seconds: float) -> None:
        self.store.keep(task, batches, self.executor.now() - seconds, seconds)
        while scheduler.retried:
            self.store.count_retry(scheduler.retried.pop())
        if task in self._exposed:
            self._exposed.remove(task)
            self.store.in_flight(task, False)

    def _tick(self, scheduler: Scheduler, now: float) -> None:
        scheduler.roster.tick(now)
        for event in self.executor.overdue():
            self._take(scheduler, event)
        if lost := scheduler.roster.removed | self.executor.lost:
            waiting = {table.stream.size for table, count in self._demand.items() if table.complete < count}
            if not all(scheduler.roster.fits(size, without=lost) for size in waiting):
                hosts = listing(dict.fromkeys(self.executor.hosts[worker] for worker in sorted(lost)))
                raise Stopped(
                    f"{len(lost)} ranks on {hosts} are stuck or set aside, which leaves too few to go on. Repeat the "
                    "command to resume. A multi-rank model should raise its errors on all of its ranks."
                )
        self._reporter.report(scheduler, now, self.estimates)

    def _dispatch_meanwhile(self, scheduler: Scheduler) -> None:
        waits = pauses()
        while True:
            time.sleep(max(next(waits), 1e-3))
            with self._lock:
                if self.scheduler is not scheduler:
                    return
                try:
                    if self._step(scheduler, 0):
                        waits = pauses()
                except Exception as error:
                    self._error = error
                    self.disconnect(exit_status_of(error))
