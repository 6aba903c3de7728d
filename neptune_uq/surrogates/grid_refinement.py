"""Which blocks of points an adaptive sparse grid runs next. A block's index holds its level along each axis."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.numerics.grid_rules import Rule
from neptune_uq.numerics.index_sets import DownwardClosedSet, Index, degree_set
from neptune_uq.sampling.filling import whole_waves

# A round adds this share of a grid's points, so that 1,000 take nine rounds.
GROWTH, FEWEST_ADDED = 0.5, 32
# Profits are forecast to fall by at least this factor a level, so that no one axis takes a whole round.
SLOWEST_DECAY = 0.8
ROUND_OFF = 1e-14


def round_of(points: int, batch: int | None) -> int:
    """Return how many points to add to a grid that has so many.

    >>> round_of(10, None), round_of(1000, None), round_of(10, 511), round_of(2044, 511)
    (32, 500, 511, 1022)
    """
    return whole_waves(GROWTH * points, batch) if batch else max(FEWEST_ADDED, math.ceil(GROWTH * points))


class Refinement:
    """Refines the blocks with most error for their cost, or profit (Gerstner and Griebel, 2003), several in a round.

    In few inputs, the blocks next to those that were run are too few to fill a `batch`. A round then goes on through
    blocks that have yet to be run, by the profits that are forecast for them. `pending` holds those that are to be run.
    """

    def __init__(self, rules: Sequence[Rule], interactions: int | None, most: int, batch: int | None) -> None:
        self._rules, self._interactions, self._batch = rules, interactions or len(rules), batch
        self.levels = DownwardClosedSet(len(rules), [len(rule.sizes) - 1 for rule in rules])
        # Every pair is tried if that is cheap, since an interaction need not show along either axis.
        first = 1 if 8 * len(rules) ** 2 <= most else 0
        for index in degree_set([int(limit) for limit in self.levels.limits], first).tolist():
            self.levels.accept(tuple(index))
        self.pending = self._allowed([*self.levels.accepted, *self.levels.frontier])
        if batch:
            waiting = self._allowed(self.levels.frontier)
            self._open(waiting, -np.array([sum(index) for index in waiting]), -np.ones(len(rules)), batch)

    def take(self, room: int) -> list[Index]:
        """Return the next round's blocks, given room for so many points. Any that spill over a batch stay pending."""
        count = len(self.pending)
        if self._batch and count:
            ends = np.cumsum([self._size(index) for index in self.pending])
            count = max(int(np.count_nonzero(ends <= whole_waves(min(ends[-1], room), self._batch))), 1)
        taken, self.pending = self.pending[:count], self.pending[count:]
        return taken

    def refine(self, blocks: Sequence[Index], profits: Array, points: int) -> None:
        """Choose more blocks, from the profits of all those that were run, which have so many points."""
        logs = np.log(np.maximum(profits, ROUND_OFF * profits.max()) + np.finfo(float).tiny)
        slopes = np.zeros(len(self._rules))
        if self._batch:
            # A smooth function's surpluses fall geometrically along each axis (Stoyanov and Webster, 2016).
            slopes = np.linalg.lstsq(np.c_[np.ones(len(blocks)), blocks][1:], logs[1:])[0][1:]
        waiting = [k for k, index in enumerate(blocks) if index not in self.levels]
        slopes = np.minimum(slopes, math.log(SLOWEST_DECAY))
        self._open([blocks[k] for k in waiting], logs[waiting], slopes, round_of(points, self._batch))

    def _open(self, waiting: Sequence[Index], logs: Array, slopes: Array, wanted: int) -> None:
        """Accept blocks in the order of their log profits, until so many points are pending."""
        queue = [(-log, place, index) for place, (log, index) in enumerate(zip(logs.tolist(), waiting))]
        heapq.heapify(queue)
        points = sum(map(self._size, self.pending))
        while queue and points < wanted:
            loss, place, index = heapq.heappop(queue)
            for opened in self._allowed(self.levels.accept(index)):
                self.pending.append(opened)
                points += self._size(opened)
                if self._batch:
                    heapq.heappush(queue, (loss - slopes @ np.subtract(opened, index), place, opened))

    def _allowed(self, indices: Sequence[Index]) -> list[Index]:
        """The last axis is that of the fidelities."""
        return [index for index in indices if np.count_nonzero(index[:-1]) <= self._interactions]

    def _size(self, index: Index) -> int:
        return math.prod(rule.sizes[k] - rule.sizes[k - 1] for rule, k in zip(self._rules, index) if k)
