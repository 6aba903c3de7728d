"""Making sure, before any sample runs, that each will have its ranks, cores and devices, and can be launched."""

from functools import cached_property

from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Fidelity, Group, size_of
from neptune_uq.core.model import Model
from neptune_uq.core.slots import PLAIN, Size, Slot
from neptune_uq.sampling.executor import Executor
from neptune_uq.sampling.teams import Holdings


class Capacity:
    def __init__(self, model: Model, executor: Executor) -> None:
        self._model, self._executor = model, executor
        # The sizes that fit, with whether the launcher has been tried at each.
        self._proved: dict[Size, bool] = {PLAIN: True}

    @cached_property
    def _holdings(self) -> Holdings:
        return Holdings(self._executor.offers or [Slot(host) for host in self._executor.hosts])

    def check(self, fidelities: Group) -> None:
        """Refuse fidelities that need more than there is."""
        for fidelity in fidelities:
            if fidelity.size not in self._proved:
                self._check(fidelity)
                self._proved[fidelity.size] = fidelity.ranks == 1 or self._executor.places_tasks

    def check_group(self, group: Group) -> None:
        """Refuse a group too if no one team can run all of its members."""
        self.check(group)
        if (size := size_of(group)) not in self._proved:
            label = " with ".join(fidelity.label for fidelity in group)
            self.check((Fidelity({"the group": label}, None, size.ranks, None, size.threads, size.gpus),))

    def at_once(self, size: Size) -> int:
        """Return how many samples the workers hold. Places in a queue do not count: an empty one costs nothing."""
        if self._executor.places_tasks:
            return 1
        holdings = self._holdings
        by_cores = len(holdings.hosts) // holdings.workers_a_rank(size)
        by_devices = sum(map(len, holdings.devices)) // size.gpus if size.gpus else by_cores
        return max(min(by_cores, by_devices) // size.ranks, 1)

    def prove_launches(self) -> None:
        """Have a model that launches its own ranks try that: as a team would be packed, and across two hosts."""
        for size in [size for size, is_proved in self._proved.items() if not is_proved]:
            by_host = self._holdings.by_host
            # This host comes first if it can, since a team is launched from one of its own.
            here = {host: workers for host, workers in by_host.items() if Slot(host).is_here}
            teams = [self._holdings.team(size, here) or self._holdings.team(size, by_host)]
            if teams[0] and len({slot.host for slot in teams[0].slots}) == 1:
                teams.append(self._holdings.team(size._replace(ranks=2), dict(reversed(by_host.items())), 1))
            for team in filter(None, teams):
                self._model.ask("check_launch", team.slots)
            self._proved[size] = True

    def _check(self, fidelity: Fidelity) -> None:
        executor, size = self._executor, fidelity.size
        lacks_communicator = size.ranks > 1 and "comm" in self._model.supplied and not executor.has_communicators
        if executor.places_tasks and not lacks_communicator:
            return
        holdings, has = self._holdings, f"this run has {executor.description}"
        workers = size.ranks * holdings.workers_a_rank(size)
        if lacks_communicator or size.ranks > len(executor.hosts):
            raise StudyError(
                f"{fidelity.label} needs {size.ranks} MPI ranks a sample, besides the master, and {has}. "
                f"Start it with mpiexec -n {workers + 1} or more."
            )
        if holdings.team(size._replace(gpus=0), holdings.by_host) is None:
            most = max(map(len, holdings.by_host.values())) * holdings.cores_each
            raise StudyError(
                f"{fidelity.label} needs {size.ranks * size.threads} cores a sample, {size.threads} on one node for "
                f"each rank, and {has}, with at most {most} cores on a node. Ask for more, or lower threads."
            )
        if holdings.team(size, holdings.by_host) is None:
            raise StudyError(
                f"{fidelity.label} has gpus = {size.gpus} for each of its {size.ranks} ranks, and the workers see "
                f"{sum(map(len, holdings.devices))} devices. Ask the scheduler for them by the node, or list them in "
                "CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES or ZE_AFFINITY_MASK."
            )
