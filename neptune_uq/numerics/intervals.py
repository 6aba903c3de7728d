"""The 95% interval of a sum of independent sample means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from neptune_uq.core.arrays import Array
from neptune_uq.numerics.moments import Moments

NORMAL_MULTIPLIER = 1.959963984540054
# From the Edgeworth expansion of Student's statistic: (z^4 + 2 z^2 - 3) / 18.
SKEW_WIDENING = 1.08
# Set by coverage over many seeds, on level differences with kurtosis from 300 to 2,000.
MOST_LEAN = 1.6
CLEAR_SKEW = 1.5


@dataclass(frozen=True)
class Scatter:
    """How a sample mean scatters: its variance, that variance's degrees of freedom, and its third central moment.

    `lean` is how many standard errors the mean usually falls short by, for want of rows from a long upper tail.
    """

    variance: Array
    freedom: Array | float
    third: Array | float = 0.0
    lean: Array | float = 0.0

    @property
    def shortfall(self) -> Array:
        return self.lean * np.sqrt(self.variance)

    @classmethod
    def of_mean(cls, moments: Moments) -> "Scatter":
        """Return the scatter of the mean of independent rows."""
        count = max(moments.count, 1)
        # Heavy tails make a variance less certain: this is count - 1 for normal rows, and less for those.
        freedom = 2 * max(count - 1, 1) / (np.fmax(moments.kurtosis, 3) - 1)
        return cls(moments.variance / count, np.maximum(freedom, 1), moments.m3 / float(count) ** 3)


def half_width(parts: Sequence[Scatter]) -> Array:
    """Return the half-width for their sum: Student's t with Welch's degrees of freedom, widened for skewness."""
    variance = np.sum([part.variance for part in parts], axis=0)
    scale = np.where(variance > 0, variance, 1.0)
    doubt = np.sum([(part.variance / scale) ** 2 / part.freedom for part in parts], axis=0)
    skewness = np.nan_to_num(sum(part.third for part in parts) / scale / np.sqrt(scale))
    multiplier = stdtrit(1 / np.maximum(doubt, 1e-9), 0.975) + NORMAL_MULTIPLIER * SKEW_WIDENING * skewness**2
    # Means that lean the same way miss together, so their errors add as if they were correlated.
    shortfalls = np.array([part.shortfall for part in parts])
    together = np.maximum(np.square(shortfalls.sum(axis=0)) - np.square(shortfalls).sum(axis=0), 0)
    # A mean that makes up most of the sum has no others to make up for its own shortfall.
    alone = sum(np.square(shortfall * part.variance / scale) for shortfall, part in zip(shortfalls, parts)) / 2
    return multiplier * np.sqrt(variance + together + alone)


def lean(skewness: Array, kurtosis: Array, count: int) -> Array:
    """Return the lean of a mean of `count` independent draws, from a law that may have this kurtosis."""
    unexplored = np.clip(np.nan_to_num(kurtosis - 3) / count, 0, 1)
    return MOST_LEAN * np.tanh(np.nan_to_num(skewness) / CLEAR_SKEW) * np.sqrt(unexplored)
