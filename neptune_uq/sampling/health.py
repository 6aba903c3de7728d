"""Telling a host that fails samples from samples that fail, by what becomes of them on other hosts."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from neptune_uq.core.batches import BY_THE_MACHINE, Failure

# A sample is moved to no more places than this. Three are enough to leave out each host of a team of two.
MOST_PLACES = 3
# A host is set aside once others have run this many samples that it failed, with no success of its own between. A
# model that fails at random in one run of twenty does that to a sound host once in 160,000 runs.
FAILURES_TO_SET_ASIDE = 4


class Attempt(NamedTuple):
    """A failed run. `successes` has each of its hosts, with how many runs had succeeded there before."""

    task: int
    successes: dict[str, int]
    reason: str


@dataclass
class HostRecord:
    """Since its last success, a host has failed `streak` times, and others have run `confirmed` of those samples.

    `doubted_after` is the number of the last task that had started when the first of those was confirmed. If a later
    one fails too, the fault `persists`, and was no outage that every host shared.
    """

    successes: int = 0
    streak: int = 0
    confirmed: int = 0
    doubted_after: int | None = None
    persists: bool = False


class Health:
    """`hosts` are those known beforehand. A batch queue's show only as samples run on them."""

    def __init__(self, hosts: Collection[str]) -> None:
        self._known = set(hosts)
        # Those that have not yet succeeded, or have failed since.
        self._in_doubt = set(hosts)
        self._records: dict[str, HostRecord] = defaultdict(HostRecord)
        self.attempts: dict[Hashable, list[Attempt]] = {}
        # Each host that is used no more, with the reason.
        self.set_aside: dict[str, str] = {}

    @property
    def has_doubts(self) -> bool:
        """Whether a success could tell anything that is not known."""
        return bool(self._in_doubt or self.attempts)

    def failed(self, sample: Hashable, hosts: Collection[str], task: int, failure: Failure) -> bool:
        """Note a failure, and return whether the hosts may be to blame, so that others should try the sample."""
        records, attempts = [self._records[host] for host in hosts], self.attempts.setdefault(sample, [])
        is_untried = not attempts and any(host in self._known and not self._records[host].successes for host in hosts)
        is_doubtful = failure.status in BY_THE_MACHINE or is_untried or any(record.streak for record in records)
        attempts.append(Attempt(task, {host: self._records[host].successes for host in hosts}, failure.reason))
        for record in records:
            record.streak += 1
        self._in_doubt.update(hosts)
        return is_doubtful and len(attempts) < MOST_PLACES

    def succeeded(self, sample: Hashable, hosts: Collection[str], last_task: int) -> dict[str, str]:
        """Note a success, and return the hosts that it shows to be faulty, each with the reason."""
        for host in hosts:
            self._records[host] = HostRecord(self._records[host].successes + 1)
        self._in_doubt.difference_update(hosts)
        faulty = {}
        for attempt in self.attempts.pop(sample, ()):
            for host, successes in attempt.successes.items():
                if (record := self._records[host]).successes == successes and host not in self.set_aside:
                    record.confirmed += 1
                    record.doubted_after = record.doubted_after or last_task
                    record.persists |= attempt.task > record.doubted_after
                    if record.persists and record.confirmed >= FAILURES_TO_SET_ASIDE:
                        faulty[host] = f"it failed {record.confirmed} samples that others then ran: {attempt.reason}"
        return faulty

    def excused(self, sample: Hashable) -> int:
        """Return how many of a sample's failures were on hosts that have been set aside."""
        return sum(not self.set_aside.keys().isdisjoint(tried.successes) for tried in self.attempts.get(sample, ()))

    def suspects(self, sample: Hashable) -> list[str]:
        """Return the hosts that a sample's next try had better leave out, the likeliest to fail it first."""
        own = Counter(host for attempt in self.attempts.get(sample, ()) for host in attempt.successes)
        failing = [host for host, record in self._records.items() if record.streak > 1 and host not in own]
        # If most hosts are failing, the fault is not theirs.
        others = failing if own and 2 * len(failing) <= max(len(self._known), len(self._records)) else []
        return sorted([*own, *others], key=lambda host: (-own[host], -self._records[host].streak))
