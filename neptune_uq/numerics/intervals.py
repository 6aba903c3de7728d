"""The 95% interval of a sum of independent sample means. Every sampling error in the package comes from here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from neptune_uq.core.arrays import Array
from neptune_uq.numerics.moments import Moments

# The normal distribution's 97.5% point.
NORMAL_MULTIPLIER = 1.959963984540054
# The coefficient of the squared skewness in the two-sided Cornish-Fisher expansion of Student's statistic, at 95%:
# z (z^4 + 2 z^2 - 3) / 18 (Hall, 1992).
SKEWNESS_COEFFICIENT = NORMAL_MULTIPLIER * (NORMAL_MULTIPLIER**4 + 2 * NORMAL_MULTIPLIER**2 - 3) / 18


@dataclass(frozen=True)
class MeanUncertainty:
    """A sample mean's variance, the degrees of freedom of that variance, and the mean's third central moment."""

    variance: Array
    dof: Array | float
    third: Array | float = 0.0

    @classmethod
    def of_sums(cls, count: int, squares: Array, cubes: Array, fourths: Array) -> "MeanUncertainty":
        """Return the uncertainty of a sum of `count` independent terms, from the sums of their centred powers."""
        spare = max(count - 1, 1)
        kurtosis = count * np.divide(fourths, squares**2, out=np.zeros_like(squares), where=squares**2 > 0)
        # Satterthwaite's (1946) matching of the variance's own variance: count - 1 for normal terms, and fewer for
        # heavier tails, down to 2 when one term holds all the variance.
        return cls(squares * count / spare, np.maximum(2 * spare / (np.maximum(kurtosis, 3) - 1), 1), cubes)

    @classmethod
    def of_mean(cls, moments: Moments) -> "MeanUncertainty":
        """Return the uncertainty of the mean of independent, equally weighted rows."""
        count = float(max(moments.count, 1))
        return cls.of_sums(moments.count, moments.m2 / count**2, moments.m3 / count**3, moments.m4 / count**4)


def half_width(parts: Sequence[MeanUncertainty]) -> Array:
    """Return the half-width of the 95% interval for a sum of independent means.

    It is Student's t with Welch's (1947) degrees of freedom, plus a correction for the sum's skewness.

    >>> half_width([MeanUncertainty(np.array([4.0]), dof=10)]).round(3)
    array([4.456])
    """
    variance = np.sum([part.variance for part in parts], axis=0)
    scale = np.where(variance > 0, variance, 1.0)
    inverse_dof = np.sum([(part.variance / scale) ** 2 / part.dof for part in parts], axis=0)
    skewness = np.nan_to_num(sum(part.third for part in parts) / scale / np.sqrt(scale))
    multiplier = stdtrit(1 / np.maximum(inverse_dof, 1e-9), 0.975) + SKEWNESS_COEFFICIENT * skewness**2
    return multiplier * np.sqrt(variance)
