"""The scheduler's view of its workers, and the two kinds that need no MPI."""

import os
import select
import socket
import time
from collections import deque
from typing import Any

from neptune_uq.core.errors import StudyError
from neptune_uq.execution import messages
from neptune_uq.execution.host import ModelHost
from neptune_uq.execution.memory import available_memory
from neptune_uq.execution.messages import Setup, pack, unpack
from neptune_uq.execution.signals import StopSignals
from neptune_uq.execution.supervisor import Supervisor

Replies = list[tuple[int, Any]]
"""Each worker's number with a packed message from it."""


class Transport:
    """Workers numbered from 0, with the host of each, and the bytes of memory that each host offers."""

    hosts: list[str]
    memory: dict[str, int]
    description: str
    has_communicators = False
    runs_unattended = True
    user: Any = None
    """The pool that is using the workers, since the Ensembles of one MPI job take turns."""

    def send(self, worker: int, message: bytes) -> None:
        raise NotImplementedError

    def receive(self, seconds: float) -> Replies:
        """Return the messages that have arrived, waiting up to `seconds` for the first."""
        raise NotImplementedError

    def cancel(self, workers: list[int], exit_status: int) -> None:
        """Make these workers drop their work and their model. `exit_status` is that which the run is heading for."""

    def await_cancelled(self) -> bool:
        """Wait for the workers to drop their work, and say whether all have."""
        return True

    def ship(self, value: Any) -> bytes:
        """Return a model or a job in the form in which it travels."""
        import cloudpickle

        try:
            return cloudpickle.dumps(value)
        except Exception as error:
            raise StudyError(
                f"the model cannot be sent to workers ({error}). Open files, locks and communicators inside the "
                "model's function, or in a `prepare` method."
            ) from None

    now = staticmethod(time.time)


class LocalTransport(Transport):
    """Model processes that are the master's own children."""

    def __init__(self, workers: int) -> None:
        self.hosts = [socket.gethostname()] * workers
        self.memory = {self.hosts[0]: available_memory()}
        self.description = f"{workers} local worker{'s' * (workers > 1)}"
        self._supervisors: dict[int, Supervisor] = {}
        self._looked_at = 0.0

    def send(self, worker: int, message: bytes) -> None:
        content = unpack(message)
        if content[0] == messages.TASK:
            self._supervisors[worker].submit(content, message)
        elif content[0] == messages.JOB:
            self._supervisors[worker].jobs[content[1]] = content[2]
        elif content[0] == messages.SETUP:
            self._supervisors[worker] = Supervisor(Setup(*content[1:]))
        else:
            self._supervisors[worker].retire()

    def receive(self, seconds: float) -> Replies:
        busy = {s.process.channel.descriptor: w for w, s in self._supervisors.items() if s.tasks and s.process}
        poll = select.poll()
        for descriptor in busy:
            poll.register(descriptor, select.POLLIN)
        due = [busy[descriptor] for descriptor, _ in poll.poll(min(seconds, 0.05) * 1000)]
        if time.monotonic() > self._looked_at + 0.04:
            # The silent ones too, for their deadlines and their memory.
            self._looked_at, due = time.monotonic(), list(busy.values())
        return [(worker, reply) for worker in due for reply in self._supervisors[worker].collect(0)]

    def cancel(self, workers: list[int], exit_status: int) -> None:
        for worker in workers:
            self._supervisors.pop(worker).retire()


class InlineTransport(Transport):
    """One worker, which is the master itself: a task runs while the master waits for it."""

    description = "no workers: the model runs in this process"
    runs_unattended = False

    def __init__(self, signals: StopSignals) -> None:
        self.hosts = [socket.gethostname()]
        self.memory = {self.hosts[0]: available_memory()}
        self._signals, self._shipped, self._inbox = signals, list[Any](), deque[Any]()

    def ship(self, value: Any) -> bytes:
        self._shipped.append(value)
        return (len(self._shipped) - 1).to_bytes(8)

    def send(self, worker: int, message: bytes) -> None:
        self._inbox.append(unpack(message))

    def receive(self, seconds: float) -> Replies:
        self._signals.deferred = False
        try:
            while self._inbox:
                message = self._inbox.popleft()
                if message[0] == messages.SETUP:
                    self._host = ModelHost(Setup(*message[1:]), lambda ticket: self._shipped[int.from_bytes(ticket)])
                    return [(0, pack(messages.READY))]
                if message[0] == messages.JOB:
                    self._host.define(*message[1:])
                elif message[0] == messages.TASK:
                    with self._host.watched(message[4]):
                        return [(0, self._host.run(message))]
            return []
        finally:
            self._signals.deferred = True

    def cancel(self, workers: list[int], exit_status: int) -> None:
        self._inbox.clear()


def usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
