"""Which workers are free, and how many model processes each node's memory holds."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from neptune_uq.core.slots import Size, Slot
from neptune_uq.sampling.teams import Holdings, Team

# The rest is for the ranks themselves, and for samples larger than those measured so far.
USABLE_MEMORY = 0.8
# Two measurements of each running model process come in between doublings of their number.
DOUBLING_SECONDS = 1.0


@dataclass
class Node:
    """`cold` workers have no model process. `warm` counts the rest, and `trusted` bounds it while ramping up."""

    memory: int
    cold: list[int] = field(default_factory=list)
    warm: int = 0
    trusted: float = 1
    peak: int = 1
    next_doubling: float | None = None

    @property
    def holds(self) -> int:
        return int(USABLE_MEMORY * self.memory / self.peak) or 1

    @property
    def has_room(self) -> bool:
        return bool(self.cold) and self.warm < min(self.trusted, self.holds)


class Roster:
    """A node starts with one model process, since its size is unknown, and adds more as measurements come in."""

    def __init__(self, hosts: Sequence[str], memory: Mapping[str, int], offers: Sequence[Slot] = ()) -> None:
        self.hosts, self.size = hosts, len(hosts)
        self.holdings = Holdings(offers or [Slot(host) for host in hosts])
        # Where no memory is stated, something else sees to it.
        self.nodes = {
            host: Node(memory[host]) if host in memory else Node(sys.maxsize, trusted=self.size)
            for host in dict.fromkeys(hosts)
        }
        # Workers are taken from the end, and those that hold devices last.
        for worker in sorted(range(self.size), key=lambda worker: (not self.holdings.devices[worker], -worker)):
            self.nodes[hosts[worker]].cold.append(worker)
        self.removed: set[int] = set()
        self.idle: list[int] = []
        self.retiring: list[int] = []
        self._roomy = dict(self.nodes)

    @property
    def may_have_free(self) -> bool:
        return bool(self.idle or self._roomy)

    def take(self, may_start: bool) -> int | None:
        """Return a free worker, one that already has a model process if there is any."""
        if self.idle:
            return self.idle.pop()
        while may_start and self._roomy:
            host, node = next(iter(self._roomy.items()))
            if node.has_room:
                node.warm += 1
                return node.cold.pop()
            del self._roomy[host]
        return None

    def take_team(self, size: Size, must: bool, avoid: Collection[str] = ()) -> Team | None:
        """Return free workers for a sample, on none of the hosts to `avoid`. With `must`, memory is no objection."""
        free: dict[str, list[int]] = defaultdict(list)
        for worker in sorted(self.idle):
            free[self.hosts[worker]].append(worker)
        for host, node in (self.nodes if must else self._roomy).items():
            if must or node.has_room:
                cold = sorted(
                    node.cold, key=lambda worker: (bool(self.holdings.devices[worker]) != bool(size.gpus), worker)
                )
                free[host] += cold[: None if must else node.holds - node.warm]
        if (team := self.holdings.team(size, {host: free[host] for host in free if host not in avoid})) is None:
            return None
        for worker in set(team.workers).difference(self.idle):
            node = self.nodes[self.hosts[worker]]
            node.cold.remove(worker)
            node.warm += 1
        self.idle = [worker for worker in self.idle if worker not in team.workers]
        # An idle process may still hold memory on a device that it lends.
        self.retiring += [worker for worker in team.workers[size.ranks :] if self.holdings.devices[worker]]
        return team

    def fits(self, size: Size, avoid: Collection[str] = (), without: Collection[int] = ()) -> bool:
        """Whether a sample could ever start, on other hosts and workers than these."""
        left = {
            host: [worker for worker in workers if worker not in self.removed and worker not in without]
            for host, workers in self.holdings.by_host.items()
            if host not in avoid
        }
        return self.holdings.team(size, left) is not None

    def lacks_devices(self, size: Size) -> bool:
        """Whether a sample is waiting for devices, so that there is no use in keeping other workers free for it."""
        free = [*self.idle, *(worker for node in self.nodes.values() for worker in node.cold)] if size.gpus else []
        return sum(len(self.holdings.devices[worker]) for worker in free) < size.ranks * size.gpus

    def remove(self, workers: Iterable[int]) -> None:
        """Give some workers nothing more to do."""
        self.removed.update(workers)
        idle, self.idle = self.idle, [worker for worker in self.idle if worker not in self.removed]
        for worker in self.removed.intersection(idle):
            self.release(worker)
        for node in self.nodes.values():
            node.cold = [worker for worker in node.cold if worker not in self.removed]

    def release(self, worker: int) -> None:
        """Take back a worker that has finished. If its node is over-full, its model process is to end."""
        node = self.nodes[self.hosts[worker]]
        if worker in self.removed:
            node.warm -= 1
        elif node.warm > node.holds:
            node.warm -= 1
            node.cold.append(worker)
            self.retiring.append(worker)
        else:
            self.idle.append(worker)

    def measured(self, worker: int, peak: int, now: float) -> None:
        node = self.nodes[self.hosts[worker]]
        node.peak = max(node.peak, peak)
        node.next_doubling = node.next_doubling or now + DOUBLING_SECONDS
        if node.warm > node.holds:
            idle, self.idle = self.idle, []
            for other in idle:
                self.release(other)

    def proven(self, worker: int) -> None:
        """Lift a node's ramp, as a whole sample has been measured there."""
        host = self.hosts[worker]
        if self.nodes[host].trusted < self.size:
            self.nodes[host].trusted = self.size
            self._roomy[host] = self.nodes[host]

    def tick(self, now: float) -> None:
        """Go on ramping up while the first samples run, which may be for hours."""
        for host, node in self.nodes.items():
            if node.trusted < self.size and node.next_doubling is not None and now > node.next_doubling:
                node.trusted, node.next_doubling = 2 * max(node.trusted, node.warm), now + DOUBLING_SECONDS
                self._roomy[host] = node

    @property
    def usable(self) -> int:
        return max(sum(min(node.holds, node.warm + len(node.cold)) for node in self.nodes.values()), 1)
