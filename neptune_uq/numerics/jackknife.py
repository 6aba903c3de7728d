"""95% intervals for smooth functions of sums, by leaving out one block of samples at a time."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array


class Bracketed(NamedTuple):
    """Values with the ends of their 95% intervals, all of one shape."""

    value: Array
    low: Array
    high: Array

    @classmethod
    def about(cls, value: Array, half_width: Array) -> "Bracketed":
        return cls(value, value - half_width, value + half_width)

    def clipped(self, lowest: float = 0.0, highest: float = 1.0) -> "Bracketed":
        return Bracketed(*(np.clip(part, lowest, highest) for part in self))


def jackknife(statistics: Callable[..., dict[str, Array]], blocks: Sequence[Sequence[Array]]) -> dict[str, Bracketed]:
    """Return statistics of the sums over all blocks, each of which holds the same list of sums.

    `statistics` takes those sums with one more axis in front, and keeps it. The cost does not grow with the number of
    samples, as a bootstrap's does. Consecutive blocks of a low-discrepancy sequence err less together than independent
    ones would, so their intervals are on the safe side.
    """
    from scipy.special import stdtrit

    count = len(blocks)
    stacks = [np.array([np.zeros_like(sums[0]), *sums]) for sums in zip(*blocks)]
    with np.errstate(divide="ignore", invalid="ignore"):
        found = statistics(*(stack.sum(axis=0) - stack for stack in stacks))
        factor = stdtrit(count - 1, 0.975) * np.sqrt(count - 1)
        return {name: Bracketed.about(values[0], factor * values[1:].std(axis=0)) for name, values in found.items()}


def block_ranges(count: int, blocks: int) -> list[tuple[int, int]]:
    """Return the starts and stops of at most `blocks` nearly equal blocks."""
    edges = np.linspace(0, count, min(blocks, count) + 1).astype(int).tolist()
    return list(pairwise(edges))
