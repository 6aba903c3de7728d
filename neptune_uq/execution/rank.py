"""The loop of a worker rank. It relays one-rank samples to its model process, and runs multi-rank ones itself."""

import math
import os
import signal
import sys
import time
import traceback
from collections import deque
from contextlib import nullcontext
from typing import Any

from neptune_uq.core.errors import RESUMABLE, Interrupted, StudyError
from neptune_uq.core.memory import room_on_node
from neptune_uq.core.slots import Slot, occupying
from neptune_uq.execution.footprint import family, footprint, marked, signal_all
from neptune_uq.execution.mailbox import CONTROL, Mailbox
from neptune_uq.execution.messages import (
    Cancel,
    Drop,
    Exit,
    Fatal,
    Hello,
    Memory,
    Ping,
    Ready,
    Run,
    Setup,
    pack,
    unpack,
)
from neptune_uq.execution.supervisor import Supervisor
from neptune_uq.sampling.signals import leave_stopping_to_master

# Seconds between looks for a cancellation while a task runs.
LOOK_UP_EVERY = 0.1


def serve(world: Any) -> None:
    """Work for the master until it exits."""
    leave_stopping_to_master()
    try:
        WorkerRank(world).serve()
    except Exception:
        # The master would otherwise wait for this rank for ever.
        traceback.print_exc()
        world.Abort(RESUMABLE)


class WorkerRank:
    def __init__(self, world: Any) -> None:
        self._world, self._mailbox = world, Mailbox(world)
        self._supervisor: Supervisor | None = None
        self._host: Any = None
        self._communicators: dict[tuple[int, int], Any] = {}
        self._peak = 0
        # Work that arrived while a task ran.
        self._later: deque[tuple[int, Any]] = deque()
        self._cancelled = self._control_taken = self._quick = False

    def serve(self) -> None:
        self._mailbox.send(0, pack(Hello(Slot.here(), room_on_node().size)))
        while True:
            _, raw = self._later.popleft() if self._later else self._mailbox.wait(math.inf) or (0, b"")
            message = unpack(raw)
            if type(message) is Exit:
                return
            if type(message) is Setup:
                self._supervisor = Supervisor(message)
            elif (type(message) is Run or not self._answered(message, raw)) and self._supervisor is not None:
                self._obey(self._supervisor, message, raw)

    def _answered(self, message: Any, raw: Any) -> bool:
        """Deal with a message if it is one that cannot wait for a task to end."""
        if type(message) is Drop:
            if self._supervisor and any(
                getattr(task, "number", 0) == message.number for task, _ in self._supervisor.tasks
            ):
                self._supervisor.drop_all()
            signal_all(marked(message.mark), signal.SIGKILL)
        if is_urgent := type(message) in (Drop, Ping):
            self._mailbox.send(0, raw)
        return is_urgent

    def _obey(self, supervisor: Supervisor, message: Any, raw: Any) -> None:
        if type(message) is Cancel:
            supervisor.retire()
            taken, self._control_taken = self._control_taken, False
            self._supervisor, self._host, self._communicators, self._cancelled = None, None, {}, False
            while not taken and self._mailbox.poll(CONTROL) is None:
                time.sleep(1e-3)
            self._mailbox.send(0, raw)
        elif self._cancelled:
            return
        elif type(message) is Run and (message.team is not None or not supervisor.setup.isolate):
            self._run_here(supervisor, message)
        else:
            supervisor.obey(message, raw)
            self._relay(supervisor)

    def _relay(self, supervisor: Supervisor) -> None:
        while supervisor.tasks:
            replies = supervisor.collect(1e-3 if self._mailbox.is_sending() else LOOK_UP_EVERY)
            for reply in replies:
                self._mailbox.send(0, reply)
            if not replies and (control := self._mailbox.poll(CONTROL)):
                self._cancelled = self._control_taken = True
                supervisor.pass_on(control[1][0])
                supervisor.drop_all()
            while not replies and (found := self._mailbox.poll()):
                if not self._answered(unpack(found[1]), found[1]):
                    self._later.append(found)

    def _run_here(self, supervisor: Supervisor, task: Run) -> None:
        try:
            if self._host is None:
                from neptune_uq.execution.host import ModelHost

                sys.path[:0] = [entry for entry in supervisor.setup.path if entry not in sys.path]
                # A library may look for its devices as it is loaded.
                with occupying(task.slots[task.workers.index(self._world.rank - 1)]) if task.slots else nullcontext():
                    self._host = ModelHost(supervisor.setup)
                self._report_memory()
                self._mailbox.send(0, pack(Ready()))
            known = task.key in self._host.streams
            if not known:
                self._host.define(supervisor.definitions[task.key])
            place = None if task.team is None else self._place(task.team, task.workers)
            # Watching costs more than a quick task takes, and a quick task need not be interrupted.
            with self._host.watched(task, self._stop_if_cancelled if place or not (known and self._quick) else None):
                begun = time.monotonic()
                reply = self._host.run(task, place)
                self._quick = time.monotonic() - begun < LOOK_UP_EVERY
            if place or not known:
                self._report_memory()
        except Interrupted:
            self._cancelled = True
            return
        except StudyError as error:
            reply = Fatal.of(error)
        for key in [key for key in self._communicators if key[0] == 0]:
            self._communicators.pop(key).Free()
        self._mailbox.send(0, pack(reply))

    def _place(self, number: int, workers: tuple[int, ...]) -> Any:
        from neptune_uq.core.evaluation import Place

        ranks = [worker + 1 for worker in workers]
        position = ranks.index(self._world.rank)

        def communicator(width: int) -> Any:
            if position >= width:
                return None
            if (number, width) not in self._communicators:
                # Collective over these ranks alone, so the rest of the job goes on.
                self._communicators[number, width] = self._world.Create_group(self._world.group.Incl(ranks[:width]))
            return self._communicators[number, width]

        return Place(self._host.alone.folder, communicator, rank=position)

    def _stop_if_cancelled(self) -> None:
        if self._mailbox.is_cancelled():
            raise Interrupted("cancel")

    def _report_memory(self) -> None:
        if (used := footprint(family(os.getpid()))) > 1.1 * self._peak:
            self._peak = used
            self._mailbox.send(0, pack(Memory(used)))
