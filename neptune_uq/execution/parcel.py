"""A task with all that it needs, for an engine that chooses where it runs: a batch queue, or a pool of futures."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from neptune_uq.core.errors import StudyError
from neptune_uq.core.slots import PLAIN, Size, Slot
from neptune_uq.execution.messages import Death, Define, Fatal, Results, Run, Setup, pack, unpack
from neptune_uq.execution.supervisor import Supervisor

# Seconds between looks at whether a task is still wanted.
LOOK_UP_EVERY = 0.2

ParcelOutcome = Results | Death | Fatal


class Parcel(NamedTuple):
    setup: Setup
    define: Define
    run: Run
    size: Size

    def placed(self, hosts: Sequence[str] = ()) -> "Parcel":
        """Return this with slots, shared evenly among some hosts or else all here. The engine sees to its cores."""
        size, here = self.size, Slot.here()
        if size == PLAIN:
            return self
        each = size.ranks // len(hosts := hosts or [here.host])
        if each * size.gpus > len(here.devices):
            raise StudyError(f"a sample needs {each * size.gpus} devices on {here.host}, and sees {len(here.devices)}.")
        devices = [here.devices[rank * size.gpus :][: size.gpus] for rank in range(each)]
        slots = tuple(Slot(host, (), own, size.threads) for host in hosts for own in devices)
        return self._replace(run=self.run._replace(slots=slots))

    def prove_launch(self) -> None:
        if self.size.ranks > 1:
            model, _ = pickle.loads(self.setup.model)
            model.ask("check_launch", self.run.slots)

    def outcome(self, supervisor: Supervisor, is_wanted: Callable[[], bool]) -> ParcelOutcome | None:
        """Run the task in a model process, and return how it ended. Return None as soon as it is no longer wanted."""
        messages: tuple[Any, ...] = self.define, self.run
        for message in messages:
            supervisor.obey(message, pack(message))
        while is_wanted():
            for reply in map(unpack, supervisor.collect(LOOK_UP_EVERY)):
                if isinstance(reply, ParcelOutcome):
                    return reply
        return None
