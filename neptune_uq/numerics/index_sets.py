"""Sets of multi-indices: the degrees of a polynomial basis, the levels of a sparse grid, or a grid of fidelities."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import TypeAlias

import numpy as np

from neptune_uq.core.arrays import IntArray

Index: TypeAlias = tuple[int, ...]

# So that round-off in a power does not drop a term that lies exactly on the set's boundary.
SLACK = 1 + 1e-9


def degree_set(limits: Sequence[int], degree: float, q_norm: float = 1.0, interactions: int | None = None) -> IntArray:
    """Return the indices whose q-norm is at most `degree`, by rising total, so that the zero index is first.

    No entry passes its limit, and at most `interactions` entries are not zero. A q-norm of 1 bounds the total degree,
    and a lower one (a hyperbolic set) thins out the interactions. Call `degree_set_size` first.
    """
    room, active = np.array([degree**q_norm * SLACK]), np.zeros(1, int)
    steps = []
    for limit in limits:
        costs = np.arange(min(limit, int(degree * SLACK)) + 1.0) ** q_norm
        choices = np.where(active < (interactions or len(limits)), costs.searchsorted(room, "right"), 1)
        parents = np.repeat(np.arange(len(room)), choices)
        entries = np.arange(len(parents)) - (choices.cumsum() - choices)[parents]
        room, active = room[parents] - costs[entries], active[parents] + (entries > 0)
        steps.append((parents.astype(np.int32), entries.astype(np.int16)))
    # Columns are filled in last, because copying them at each step would cost the square of the dimension.
    indices, rows = np.empty((len(room), len(limits)), np.int16), np.arange(len(room))
    for column, (step_parents, step_entries) in reversed(list(enumerate(steps))):
        indices[:, column], rows = step_entries[rows], step_parents[rows]
    return indices[::-1][np.argsort(indices.sum(axis=1)[::-1], kind="stable")]


def degree_set_size(limits: Sequence[int], degree: float, q_norm: float = 1.0, interactions: int | None = None) -> int:
    """Return the size of `degree_set` without building it."""
    ways = Counter({(degree**q_norm * SLACK, 0): 1})
    for limit in limits:
        grown = ways.copy()
        for (room, active), count in ways.items():
            for entry in range(1, limit + 1 if interactions is None or active < interactions else 0):
                if entry**q_norm > room:
                    break
                grown[round(room - entry**q_norm, 11), 0 if interactions is None else active + 1] += count
        ways = grown
    return sum(ways.values())


def index_keys(indices: IntArray) -> IntArray:
    """Return a 64-bit hash of each row, for sorting and look-up. It is linear: the key of a sum is the keys' sum."""
    return np.einsum("ij,j->i", indices, _multipliers(indices.shape[1]), dtype=np.int64)


@cache
def _multipliers(dimension: int) -> IntArray:
    return np.random.default_rng(0).integers(-(2**63), 2**63 - 1, dimension)


def merged(sets: Sequence[IntArray]) -> tuple[IntArray, list[IntArray]]:
    """Return the union of index sets, in order of first appearance, and where each set's rows are in it."""
    stacked = np.concatenate(sets)
    _, first, inverse = np.unique(index_keys(stacked), return_index=True, return_inverse=True)
    order = np.argsort(first)
    places = np.argsort(order)[inverse]
    return stacked[first[order]], np.split(places, np.cumsum([len(rows) for rows in sets[:-1]], dtype=int))


def corners(index: Index) -> list[tuple[Index, int]]:
    """Return the indices and signs of the mixed difference at `index`, lowest first and `index` itself last."""
    choices = [(entry - 1, entry) if entry else (0,) for entry in index]
    total = sum(index)
    return [(corner, -1 if (total - sum(corner)) % 2 else 1) for corner in itertools.product(*choices)]


def stepped(index: Index, axis: int, step: int = 1) -> Index:
    """Return the index that is `step` further along one axis."""
    return (*index[:axis], index[axis] + step, *index[axis + 1 :])


class DownwardClosedSet:
    """A set that grows one index at a time, and always holds everything below each of its members.

    `frontier` lists the indices that could be accepted next, at first the zero index alone. `limits` holds the highest
    entry along each axis.
    """

    def __init__(self, dimension: int, limits: Sequence[float] | None = None) -> None:
        self.limits = [math.inf] * dimension if limits is None else list(limits)
        self.accepted: list[Index] = []
        self.frontier: list[Index] = [(0,) * dimension]
        self._members: set[Index] = set()

    def accept(self, index: Index) -> list[Index]:
        """Move an index from the frontier into the set, and return those that join the frontier as a result."""
        self.frontier.remove(index)
        self.accepted.append(index)
        self._members.add(index)
        raised = [axis for axis, entry in enumerate(index) if entry]
        above = [stepped(index, axis) for axis, limit in enumerate(self.limits) if index[axis] < limit]
        opened = [new for new in above if all(stepped(new, axis, -1) in self._members for axis in raised)]
        self.frontier += opened
        return opened

    def __contains__(self, index: object) -> bool:
        return index in self._members

    def __len__(self) -> int:
        return len(self.accepted)
