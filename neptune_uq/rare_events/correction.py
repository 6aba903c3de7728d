"""A fit's failure probability, corrected by fresh runs that are drawn where the sign of its margin is in doubt.

    P[g < 0] = P[m < 0] + E[(g < 0) - (m < 0)]

A process follows a kink or a jump badly, and its error there falls slowly with more runs. The error of this mean falls
as one over the root of their number, however rough the model is. Runs are drawn in proportion to s, the root of the
fit's chance of the wrong sign, which gives the least variance (compare Dubourg, Sudret and Deheeger, 2013).
"""

import numpy as np
from scipy.special import ndtr

from neptune_uq.core.arrays import Array
from neptune_uq.learning.emulator import SURE
from neptune_uq.numerics.intervals import MeanUncertainty, half_width
from neptune_uq.numerics.moments import Moments

# No run counts for more than this many typical ones. It is reached 4.8 standard deviations from the limit.
MOST_WEIGHT = 1000


def wrong_chance(band: Array) -> Array:
    """Return the chance that the margin has the other sign than the fit's, from the (3, points) ends of its band."""
    low, middle, high = band
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(ndtr(-2 * SURE * np.abs(middle) / (high - low)))


def corrected(margins: Array, band: Array, mass: float) -> tuple[float, float]:
    """Return what to add to the fit's probability, and its half-width, from the drawn runs. `mass` is E[s].

    Runs that happen to show no wrong sign would claim no error at all. So each is taken to vary by at least what the
    fit itself expects, which is `mass`. A failed run may have been on either side.

    >>> band = np.array([[-1.0], [0.0], [1.0]]) * np.ones(100)
    >>> np.round(corrected(np.where(np.arange(100) < 50, -1.0, 1.0), band, 0.5**0.5), 2)
    array([0.5 , 0.14])
    """
    weights = mass / np.maximum(np.sqrt(wrong_chance(band)), 1 / MOST_WEIGHT)
    failed = np.isnan(margins)
    moments = Moments.of((weights * ~failed * ((margins < 0) - 1.0 * (band[1] < 0)))[:, None])
    seen = float(half_width([MeanUncertainty.of_mean(moments)])[0])
    return float(moments.mean[0]), max(seen, SURE * mass / len(margins) ** 0.5) + float(np.mean(weights * failed))
