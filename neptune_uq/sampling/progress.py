"""Telling the user, and `status`, how far a run has come."""

import heapq
import itertools
import sys
from collections.abc import Callable
from typing import Any

from neptune_uq.core.display import Estimates, Progress
from neptune_uq.core.fidelity import group_label
from neptune_uq.sampling.executor import Task
from neptune_uq.sampling.scheduler import Scheduler
from neptune_uq.sampling.store import Store
from neptune_uq.sampling.table import Demand, RunTable

# Seconds between updates: of a display, as fast as it can be read; of the archive, as often as its journal is synced.
SHOW_EVERY = 0.5
RECORD_EVERY = 2.0
# How many running samples are named: enough to show whether the slow ones share a host.
MOST_OLDEST = 3


class ProgressReporter:
    def __init__(self, listener: Callable[[Progress], None] | None, store: Store) -> None:
        self._listener, self._store = listener, store
        self._named: set[str] = set()
        self._expected: dict[RunTable, int] = {}
        self._begun: float | None = None
        self._shown = self._recorded = 0.0
        self._last_recorded: Any = None

    def expect(self, demand: Demand, forecast: Demand) -> None:
        # A method's earlier rounds may have used other streams, whose samples still count.
        earlier = {table: min(table.finished, count) for table, count in self._expected.items() if table.finished}
        asked = {table: max(demand.get(table, 0), forecast.get(table, 0)) for table in {**demand, **forecast}}
        self._expected = earlier | asked

    def report(self, scheduler: Scheduler, now: float, estimates: Estimates, final: bool = False) -> None:
        self._begun = self._begun or now
        if len(scheduler.health.set_aside) > len(self._named):
            self._name_hosts(scheduler, now)
        if not self._expected or (now < self._shown + SHOW_EVERY and not final):
            return
        groups: dict[str, tuple[int, int]] = {}
        for table, expected in self._expected.items():
            done, total = groups.get(label := group_label(table.stream.fidelities), (0, 0))
            finished = min(table.finished, expected)
            groups[label] = done + finished, total + (finished if final else expected)
        progress = Progress(
            groups=[(label, *counts) for label, counts in groups.items()],
            estimates=dict(estimates),
            failed=sum(len(table.failures) for table in self._expected),
            workers=scheduler.roster.usable,
            seconds=now - self._begun,
            seconds_left=0.0 if final else scheduler.seconds_left(self._expected),
            time=now,
            oldest=[] if final else self._oldest(scheduler, now),
        )
        self._shown = now
        if final:
            self._expected = {}
        elif self._listener:
            self._listener(progress)
        state = groups, estimates, progress.oldest
        if (final or now > self._recorded + RECORD_EVERY) and state != self._last_recorded:
            self._recorded, self._last_recorded = now, state
            self._store.note("progress", "last", progress)

    def _oldest(self, scheduler: Scheduler, now: float) -> list[tuple[int, str, float]]:
        # Only in a batch queue do tasks start in another order than they were assigned.
        first = itertools.islice(scheduler.running, None if scheduler.takes_one_worker else MOST_OLDEST)
        # A younger one would be over before anybody had read of it.
        old = [(task.started, task) for task in first if task.started and task.started < now - RECORD_EVERY]
        return [
            (self._store.number_of(self._store.tables[task.stream.key], task.start), _hosts_text(scheduler, task), at)
            for at, task in heapq.nsmallest(MOST_OLDEST, old, key=lambda entry: (entry[0], entry[1].number))
        ]

    def _name_hosts(self, scheduler: Scheduler, now: float) -> None:
        for host, reason in scheduler.health.set_aside.items():
            if host not in self._named:
                self._named.add(host)
                self._store.note("host", host, {"reason": reason, "time": now})
                print(f"  Host {host} is set aside: {reason}. Its samples run elsewhere.", file=sys.stderr, flush=True)


def _hosts_text(scheduler: Scheduler, task: Task) -> str:
    first, *others = scheduler.hosts_of(task)
    return f"{first} and {others[0] if len(others) == 1 else f'{len(others)} more'}" if others else first
