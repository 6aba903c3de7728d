"""Carrying out the scheduler's decisions over a transport, and gathering what comes back."""

import math
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from neptune_uq.core.batches import Batch, Failure, Status
from neptune_uq.core.errors import Stopped, StudyError
from neptune_uq.core.model import Model
from neptune_uq.core.store import Track
from neptune_uq.execution import messages
from neptune_uq.execution.host import batches_in
from neptune_uq.execution.messages import Setup, pack, unpack
from neptune_uq.execution.roster import Roster
from neptune_uq.execution.scheduler import Scheduler, Task
from neptune_uq.execution.transport import Transport

# How long a team's other ranks get to return once one has failed. They may be waiting for it in a collective call.
TEAM_PATIENCE = 10.0
# MPI has a limited number of communicators; past this a rank makes and frees one for each sample.
MOST_TEAMS_A_WORKER = 64


class Dispatcher:
    """`keep` is given each finished task's results. `in_flight` is told when a sample that can end the job starts."""

    def __init__(
        self,
        model: Model,
        transport: Transport,
        folder: Path,
        keep: Callable[[Task, list[Batch], float], None],
        in_flight: Callable[[Track, int, bool], None],
    ) -> None:
        self.transport, self._keep, self._in_flight = transport, keep, in_flight
        self.roster = Roster(transport.hosts, transport.memory)
        self.scheduler = Scheduler(model, self.roster)
        self._setup = Setup(transport.ship(model), sys.path, str(folder), model.isolate, model.timeout)
        self._shares_comm = "comm" in model.supplied
        self._jobs: dict[str, bytes] = {}
        self._told: dict[int, set[str]] = {}
        self._teams: dict[tuple[int, ...], int] = {}
        self._teams_joined = Counter[int]()
        self._team_count = 0
        self._team_tasks: dict[int, Task] = {}
        self._written_off: set[int] = set()

    def step(self, seconds: float) -> bool:
        """Hand out work, and take in results for up to `seconds`. Return whether any message came."""
        self._send_tasks()
        replies = self.transport.receive(seconds)
        for worker, reply in replies:
            self._take(worker, *unpack(reply))
        if replies:
            self._send_tasks()
        return bool(replies)

    def tick(self) -> None:
        """Do what falls due with time, and not with a message."""
        now = self.transport.now()
        self.roster.tick(now)
        for task in {task for task in self._team_tasks.values() if task.give_up_at < now}:
            self._written_off |= task.silent
            failure = Failure(Status.TIMEOUT, f"no result within the timeout of {self._setup.timeout or 0:g} s")
            if task.outcome is None or not task.outcome[1][0].failures:
                task.outcome = 0.0, [Batch.failed(task.start, len(task.lane.track.job.fidelities), failure)]
            self._finish_team(task)
        widest = max((lane.width for lane in self.scheduler.wanted if lane.track.complete < lane.demand), default=0)
        if self._written_off and widest > self.roster.size - len(self._written_off):
            raise Stopped(
                f"{len(self._written_off)} ranks are stuck in failed samples, which leaves too few to go on. "
                "Repeat the command to resume. A multi-rank model should raise its errors on all of its ranks."
            )

    @property
    def has_teams_running(self) -> bool:
        return any(task.silent - self._written_off for task in self._team_tasks.values())

    def stop(self, exit_status: int) -> None:
        self.transport.cancel(list(self._told), exit_status)
        for task in set(self._team_tasks.values()):
            if task.number in self.scheduler.running:
                self._in_flight(task.lane.track, task.start, False)

    def _send_tasks(self) -> None:
        while self.roster.retiring:
            if (worker := self.roster.retiring.pop()) in self._told:
                self.transport.send(worker, pack(messages.RETIRE))
        for task in self.scheduler.assign():
            job, team, receivers = task.lane.track.job, None, task.workers[:1]
            if job.ranks > 1:
                number = self._form_team(task) if self._shares_comm else None
                team = number, tuple(task.workers), tuple(self.transport.hosts[worker] for worker in task.workers)
                receivers = task.workers if self._shares_comm else receivers
            message = pack(messages.TASK, task.number, job.key, task.start, len(task.x), task.x.tobytes(), team)
            for worker in receivers:
                if job.key not in self._told.get(worker, ()):
                    self._brief(worker, task.lane.track)
                self.transport.send(worker, message)

    def _brief(self, worker: int, track: Track) -> None:
        key = track.job.key
        if key not in self._jobs:
            self._jobs[key] = pack(messages.JOB, key, self.transport.ship(track.job))
        if worker not in self._told:
            self._told[worker] = set()
            self.transport.send(worker, pack(messages.SETUP, *self._setup))
        self._told[worker].add(key)
        self.transport.send(worker, self._jobs[key])

    def _form_team(self, task: Task) -> int:
        """Return the number under which the team keeps its communicator, or 0 if it is not to keep one."""
        task.silent = set(task.workers)
        self._team_tasks |= dict.fromkeys(task.workers, task)
        if self._setup.timeout and all(self._teams_joined[worker] for worker in task.workers):
            self._start_clock(task)
        self._in_flight(task.lane.track, task.start, True)
        team = tuple(task.workers)
        if team not in self._teams and max(self._teams_joined[worker] for worker in team) < MOST_TEAMS_A_WORKER:
            self._team_count += 1
            self._teams[team] = self._team_count
            self._teams_joined.update(team)
        return self._teams.get(team, 0)

    def _start_clock(self, task: Task) -> None:
        if task.outcome is None:
            task.give_up_at = self.transport.now() + (self._setup.timeout or math.inf) + TEAM_PATIENCE

    def _take(self, worker: int, kind: int, *content: Any) -> None:
        if kind == messages.RESULT and worker in self._team_tasks:
            self._take_from_team(worker, content[1], batches_in(content[2]))
        elif kind in (messages.RESULT, messages.DIED):
            task, seconds = self.scheduler.running[content[0]], content[1]
            for member in task.workers:
                self.scheduler.release(member)
            if kind == messages.RESULT:
                kept = self.scheduler.finish(task, seconds, batches_in(content[2]))
            else:
                kept = self.scheduler.died(task, seconds, Failure(Status[content[2]], *content[3:]))
            self._keep(task, kept, seconds)
        elif kind == messages.MEMORY:
            self.roster.measured(worker, content[0] // self._processes_of(worker), self.transport.now())
        elif kind == messages.READY and worker in self._team_tasks:
            # Loading the model is off the clock.
            self._start_clock(self._team_tasks[worker])
        elif kind == messages.FATAL:
            raise StudyError(content[0])

    def _processes_of(self, worker: int) -> int:
        """Return how many workers' shares of this node a report covers, as a launched code's ranks count together."""
        if self._shares_comm or not any(lane.width > 1 for lane in self.scheduler.wanted):
            return 1
        team = next((task.workers for task in self.scheduler.running.values() if task.workers[0] == worker), [worker])
        return sum(self.transport.hosts[member] == self.transport.hosts[worker] for member in team)

    def _take_from_team(self, worker: int, seconds: float, batches: list[Batch]) -> None:
        task = self._team_tasks.pop(worker)
        task.silent.remove(worker)
        self.scheduler.release(worker)
        if worker in self._written_off:
            self._written_off.remove(worker)
            return
        failed_before = task.outcome is not None and bool(task.outcome[1][0].failures)
        if not failed_before and (batches[0].failures or worker == task.workers[0]):
            task.outcome = seconds, batches
            if batches[0].failures:
                task.give_up_at = self.transport.now() + TEAM_PATIENCE + seconds
        if not task.silent:
            self._finish_team(task)

    def _finish_team(self, task: Task) -> None:
        assert task.outcome is not None
        seconds, batches = task.outcome
        task.give_up_at = math.inf
        if batches[0].failures:
            # The ranks may have left unmatched messages on the communicator.
            self._teams.pop(tuple(task.workers), None)
        self._keep(task, self.scheduler.finish(task, seconds, batches, may_retry=not task.silent), seconds)
        self._in_flight(task.lane.track, task.start, False)
