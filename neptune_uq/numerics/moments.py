"""Centred moments that merge, and an online accumulator of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array

# A block of this many numbers stays in the processor's cache.
BLOCK_ENTRIES = 2**16
SMALLEST_BLOCK = 256


@dataclass(frozen=True)
class Moments:
    """For each column: the mean, the sums of centred second to fourth powers, and the extremes."""

    count: int
    mean: Array
    m2: Array
    m3: Array
    m4: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        """Return the moments of a (samples, columns) matrix."""
        if not len(rows):
            zeros = np.zeros(rows.shape[1])
            return cls(0, zeros, zeros, zeros, zeros, zeros + np.inf, zeros - np.inf)
        columns = np.ascontiguousarray(rows.T)
        # Measuring from the first row leaves a constant column with no spread at all, not with round-off.
        centred = columns - columns[:, :1]
        offset = centred.sum(axis=1) / len(rows)
        centred -= offset[:, None]
        squares = centred * centred
        with np.errstate(over="ignore", invalid="ignore"):
            sums = squares.sum(axis=1), np.vecdot(squares, centred), np.vecdot(squares, squares)
        return cls(len(rows), columns[:, 0] + offset, *sums, columns.min(axis=1), columns.max(axis=1))

    def __add__(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together."""
        if not self.count or not other.count:
            return self if self.count else other
        count = self.count + other.count
        p, q, gap = self.count / count, other.count / count, other.mean - self.mean
        with np.errstate(over="ignore", invalid="ignore"):
            between = count * p * q * gap**2
            m3 = self.m3 + other.m3 + gap * (between * (p - q) + 3 * (p * other.m2 - q * self.m2))
            m4 = self.m4 + other.m4 + 4 * gap * (p * other.m3 - q * self.m3)
            m4 += gap**2 * (between * (p * p - p * q + q * q) + 6 * (p * p * other.m2 + q * q * self.m2))
        extremes = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(count, self.mean + q * gap, self.m2 + other.m2 + between, m3, m4, *extremes)

    @property
    def variance(self) -> Array:
        """The unbiased variance, or NaN from fewer than two rows."""
        return self.m2 / (self.count - 1) if self.count > 1 else self.m2 + np.nan


class Accumulator:
    """The moments of a growing sequence of rows, which `read(start, stop)` gives a block at a time.

    Blocks have fixed bounds and merge in index order, so the moments of the first n rows are the same to the last bit
    however those rows arrived. Each whole block is read once. `read` may leave rows out.
    """

    def __init__(self, read: Callable[[int, int], Array], columns: int) -> None:
        self._read = read
        self._block = max(BLOCK_ENTRIES // columns // SMALLEST_BLOCK, 1) * SMALLEST_BLOCK
        self._merged, self._position = Moments.of(np.empty((0, columns))), 0

    def up_to(self, stop: int) -> Moments:
        """Return the moments of the rows before `stop`, which must not fall from one call to the next."""
        while self._position + self._block <= stop:
            self._merged += Moments.of(self._read(self._position, self._position + self._block))
            self._position += self._block
        return self._merged + Moments.of(self._read(self._position, stop)) if stop > self._position else self._merged


def moments_of(values: Array, keep: Array | None = None) -> Moments:
    """Return the moments of (samples, ...) values, or of the rows that a mask keeps, without copying them all."""
    columns = int(np.prod(values.shape[1:]))

    def read(start: int, stop: int) -> Array:
        block = values[start:stop].reshape(stop - start, columns)
        return block if keep is None else block[keep[start:stop]]

    return Accumulator(read, columns).up_to(len(values))
