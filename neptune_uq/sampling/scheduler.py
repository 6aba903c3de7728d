"""Deciding which samples go to which workers. It sends nothing and reads no clock, so it can be simulated."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from neptune_uq.core.batches import Batch, Failure, Status
from neptune_uq.core.fidelity import Group
from neptune_uq.core.model import Model
from neptune_uq.core.slots import PLAIN
from neptune_uq.sampling.backlog import Backlog, SampleTime
from neptune_uq.sampling.executor import Died, Finished, Lost, Task
from neptune_uq.sampling.health import Health
from neptune_uq.sampling.roster import Roster
from neptune_uq.sampling.table import VOTERS, Demand, RunTable

# Samples quicker than this are queued at a worker ahead of need, so that it never waits for the master.
BRIEF = 0.02
# A worker's queue covers the longest that the master is usually away, in seconds, with no more tasks than this.
QUEUED_SECONDS = 4e-3
DEEPEST_QUEUE = 32
# Less work than this is done before another model process could start.
WORTH_A_PROCESS = 0.2
# A sample that has been on more lost machines than this is likely to be what takes them down.
MOST_LOSSES = 2


class Scheduler:
    """What a method is waiting for goes first, then its forecast; within each, the most expensive samples."""

    most_in_batch = math.inf
    # Whether every sample takes one worker, whatever its size.
    takes_one_worker = False

    def __init__(self, model: Model, roster: Roster, may_queue: bool = True, fixed_batches: bool = False) -> None:
        self.health = Health(roster.nodes)
        self.model, self.roster, self._may_queue, self._fixed_batches = model, roster, may_queue, fixed_batches
        self.backlogs: dict[str, Backlog] = {}
        self.wanted: list[Backlog] = []
        # In the order in which they were assigned.
        self.running: dict[Task, None] = {}
        self._times: dict[Group, SampleTime] = defaultdict(SampleTime)
        self._queue: list[tuple[Backlog, int]] = []
        self._stale = False
        self._load = [0] * roster.size
        self._queueable: dict[int, None] = {}
        self._busy_by_width = Counter[int]()
        # The stream of each sample that has been sent back for another try, for whoever counts the cost to take.
        self.retried: list[str] = []
        self._tasks = 0
        self._seconds_run = 0.0
        self._alone: Task | None = None
        # Long enough that the master's time for a message, times the workers, stays a small part of it.
        self._batch_seconds = min(max(roster.size * 1e-3, 0.05), 0.4)

    def backlog(self, table: RunTable) -> Backlog:
        if (key := table.stream.key) not in self.backlogs:
            size = PLAIN if self.takes_one_worker else table.stream.size
            width = size.ranks * self.roster.holdings.workers_a_rank(size)
            self.backlogs[key] = Backlog(table, self._times[table.stream.fidelities], size, width)
        return self.backlogs[key]

    def want(self, demand: Demand, forecast: Demand, suspects: Mapping[RunTable, set[int]] | None = None) -> None:
        """Say what to run from now on. `suspects` are samples that must run with nothing beside them."""
        self.wanted = [self.backlog(table) for table in {**demand, **forecast}]
        for backlog in self.wanted:
            backlog.demand, backlog.fixed_size = demand.get(backlog.table, 0), VOTERS
            backlog.horizon = max(backlog.demand, forecast.get(backlog.table, 0))
            backlog.suspects = (suspects or {}).get(backlog.table, set())
            backlog.take_woken()
            if backlog.suspects:
                backlog.notice_stored()
        self._stale = True

    def assign(self) -> Iterator[Task]:
        """Yield tasks for as many workers as can take one."""
        if self._stale:
            self._prioritise()
        position = len(self._queue) - 1
        widest = self.roster.size
        while position >= 0 and not self._alone and (self._queueable or self.roster.may_have_free or not self.running):
            backlog, limit = self._queue[position]
            start = backlog.next_index()
            if start >= limit:
                del self._queue[position]
            elif start in backlog.suspects and self.running:
                return
            elif backlog.width <= widest and (task := self._task(backlog, start, limit)):
                yield task
                widest -= backlog.width * (widest < self.roster.size)
                continue
            elif self.roster.lacks_devices(backlog.size):
                pass
            elif backlog.width == 1:
                return
            elif backlog.width <= widest:
                # Free workers are kept for this sample. Narrower ones get those that its teams would leave over anyway.
                narrow = sum(busy for width, busy in self._busy_by_width.items() if width < backlog.width)
                widest = min(widest, self.roster.usable % backlog.width - narrow)
            position -= 1

    def lend(self) -> int | None:
        """Return an idle worker for other work than samples, until it is released."""
        if self._alone or (worker := self.roster.take(may_start=True)) is None:
            return None
        self._load[worker] += 1
        return worker

    def release(self, worker: int) -> None:
        """Note that a worker has finished with a task."""
        self._load[worker] -= 1
        if not self._load[worker]:
            self._queueable.pop(worker, None)
            self.roster.release(worker)
        elif worker not in self.roster.removed:
            self._queueable[worker] = None

    def finish(self, event: Finished) -> list[Batch]:
        """Return the results to keep. Samples that were not reached, or get another try, are to be sent again."""
        task, seconds, batches, may_retry, holds_workers, _ = event
        backlog, reached, failed = self._close(task, holds_workers), task.start, 0
        for batch in batches:
            reached, failed = max(reached, batch.stop), failed + len(batch.failures)
        if reached < task.stop:
            self._give_back(backlog, reached, task.stop)
        if backlog.time.seconds is None:
            self._stale = True
        self._seconds_run += seconds
        if failed < reached - task.start:
            backlog.time.observe(reached - task.start, seconds)
            if task.hosts or (len(self.roster.nodes) > 1 and self.health.has_doubts):
                self._note_success(task)
        if not failed:
            for worker in task.workers:
                self.roster.proven(worker)
        if not (failed and may_retry):
            return batches
        return [kept for batch in batches for kept in self._without_retries(backlog, task, batch)]

    def lost(self, event: Lost) -> list[Batch]:
        """Send a task again that its machine lost. Return the failure of a sample that keeps taking machines down."""
        task, backlog = event.task, self.backlogs[event.task.stream.key]
        backlog.losses[task.start] = backlog.losses.get(task.start, 0) + 1
        if backlog.losses[task.start] > MOST_LOSSES:
            failed = Batch.failed(task.start, len(task.stream.fidelities), Failure(Status.MACHINE, event.reason))
            return self.finish(Finished(task, 0.0, [failed], False, event.holds_workers))
        self._give_back(self._close(task, event.holds_workers), task.start, task.stop)
        self.retried.append(task.stream.key)
        return []

    def hosts_of(self, task: Task) -> tuple[str, ...]:
        if task.hosts or len(task.workers) == 1:
            return task.hosts or (self.roster.hosts[task.workers[0]],)
        return tuple(dict.fromkeys(self.roster.hosts[worker] for worker in task.workers))

    def set_aside(self, workers: Collection[int], reason: str) -> None:
        """Use some workers no more, and name their hosts."""
        self.roster.remove(workers)
        for worker in workers:
            self._queueable.pop(worker, None)
            self.health.set_aside[self.roster.hosts[worker]] = reason

    def died(self, event: Died) -> list[Batch]:
        """Return the results to keep of a task that took its model process down."""
        task, seconds, failure = event
        if len(task.x) > 1:
            self._close(task).give_back_in_pieces(task.start, task.stop)
            self._stale = True
            return []
        return self.finish(
            Finished(task, seconds, [Batch.failed(task.start, len(task.stream.fidelities), failure, seconds)])
        )

    def seconds_left(self, expected: Demand) -> float | None:
        """Return the time that the expected rows will take, once every group has been timed."""
        left = [(self.backlog(table), count - table.finished) for table, count in expected.items()]
        if any(backlog.time.seconds is None and count > 0 for backlog, count in left):
            return None
        work = [(count, backlog.time.seconds or 0.0, backlog.width) for backlog, count in left if count > 0]
        spread = sum(count * seconds * width for count, seconds, width in work) / self.roster.usable
        return max([spread, *(seconds / 2 for _, seconds, _ in work)])

    def _prioritise(self) -> None:
        backlogs = self.wanted
        if len(backlogs) > 1:
            costs = {backlog: self.model.declared_cost(backlog.table.stream.fidelities) or 0.0 for backlog in backlogs}
            costs = (
                costs if all(costs.values()) else {backlog: backlog.time.seconds or math.inf for backlog in backlogs}
            )
            # The queue is taken from its end. Among equals, later groups are finer, and replicates go in order.
            backlogs = sorted(backlogs, key=lambda b: (b.size.gpus, b.width, costs[b], -b.table.stream.replicate))
        self._queue = [(backlog, backlog.horizon) for backlog in backlogs] + [
            (backlog, backlog.demand) for backlog in backlogs
        ]
        self._stale = False

    def _task(self, backlog: Backlog, start: int, limit: int) -> Task | None:
        each, left, workers = backlog.time.seconds, limit - start, self.roster.size
        avoid = self._avoided(backlog, start) if self.health.attempts else ()
        is_plain = backlog.size == PLAIN
        if not is_plain or (avoid and not self.takes_one_worker):
            team, slots = self.roster.take_team(backlog.size, not self.running, avoid) or ([], ())
        else:
            worthwhile = not self.running or each is None or self._seconds_run + left * each > WORTH_A_PROCESS
            worker = self.roster.take(worthwhile)
            if worker is None and self._queueable and each and each < BRIEF and left > 2 * workers:
                worker = next(iter(self._queueable))
                del self._queueable[worker]
            team, slots = [] if worker is None else [worker], ()
        if not team:
            return None
        size = (
            backlog.next_fixed_size()
            if self._fixed_batches
            else backlog.batch_size(left, workers, self._batch_seconds, self.model.vectorized)
        )
        start, stop = backlog.claim(int(min(size, self.most_in_batch)), limit)
        self._tasks += 1
        task = Task(self._tasks, backlog.table.stream, start, backlog.x(start, stop), team)
        if not is_plain:
            task.slots = slots
        if self.takes_one_worker:
            task.avoid = {*avoid, *self.health.set_aside}
        if hasattr(backlog.table.design, "weights") or len(backlog.table.held) > start:
            task.weights = backlog.table.weights(start, stop)
        self.running[task] = None
        self._alone = task if start in backlog.suspects else None
        self._busy_by_width[backlog.width] += backlog.width
        for worker in team:
            self._load[worker] += 1
        if self._may_queue and is_plain and each and each < BRIEF:
            depth = min(max(QUEUED_SECONDS / (each * (stop - start)), 2), DEEPEST_QUEUE)
            if self._load[team[0]] < depth:
                self._queueable[team[0]] = None
        return task

    def _close(self, task: Task, holds_workers: bool = False) -> Backlog:
        del self.running[task]
        backlog = self.backlogs[task.stream.key]
        self._busy_by_width[backlog.width] -= backlog.width
        self._alone = None if task is self._alone else self._alone
        for worker in () if holds_workers else task.workers:
            self.release(worker)
        return backlog

    def _give_back(self, backlog: Backlog, start: int, stop: int) -> None:
        backlog.give_back(start, stop)
        self._stale = True

    def _note_success(self, task: Task) -> None:
        for host, reason in self.health.succeeded(
            (task.stream.key, task.start), self.hosts_of(task), self._tasks
        ).items():
            if all(self.roster.fits(backlog.size, [host]) for backlog in self.backlogs.values()):
                self.set_aside(self.roster.holdings.by_host.get(host, []), reason)
                self.health.set_aside[host] = reason

    def _avoided(self, backlog: Backlog, index: int) -> list[str]:
        """Return as many of the hosts that may fail a sample as it can do without."""
        avoid: list[str] = []
        if (sample := (backlog.table.stream.key, index)) in self.health.attempts:
            for host in self.health.suspects(sample):
                avoid += [host] * self.roster.fits(backlog.size, [*avoid, host])
        return avoid

    def _goes_again(self, backlog: Backlog, task: Task, index: int, failure: Failure) -> bool:
        attempts, sample = backlog.attempts.get(index, 0), (task.stream.key, index)
        if not task.hosts and len(self.roster.nodes) == 1:
            return attempts < self.model.retries
        is_doubtful = self.health.failed(sample, hosts := self.hosts_of(task), task.number, failure)
        if attempts - self.health.excused(sample) < self.model.retries:
            return True
        if is_doubtful and not set(hosts).isdisjoint(self._avoided(backlog, index)):
            return True
        del self.health.attempts[sample]
        return False

    def _without_retries(self, backlog: Backlog, task: Task, batch: Batch) -> Iterator[Batch]:
        again = [i for i in sorted(batch.failures) if self._goes_again(backlog, task, i, batch.failures[i])]
        first = batch.start
        for index in [*again, batch.stop]:
            if index > first:
                yield batch.between(first, index)
            first = index + 1
        for index in again:
            backlog.attempts[index] = backlog.attempts.get(index, 0) + 1
            self.retried.append(backlog.table.stream.key)
            self._give_back(backlog, index, index + 1)
