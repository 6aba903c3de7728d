"""A fit's failure probability, corrected by fresh runs that are drawn where the sign of its margin is in doubt.

    P[g < 0] = P[m < 0] + E[(g < 0) - (m < 0)]

A process follows a kink or a jump badly, and its error there falls slowly with more runs. The error of this mean falls
as one over the root of their number, however rough the model is. Runs are drawn in proportion to s, the root of the
fit's chance of the wrong sign, which gives the least variance (compare Dubourg, Sudret and Deheeger, 2013).
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from neptune_uq.core.arrays import Array
from neptune_uq.learning.emulator import SURE
from neptune_uq.numerics.intervals import MeanUncertainty, half_width
from neptune_uq.numerics.mixture import effective_count
from neptune_uq.numerics.moments import Moments

# Beside a jump a process is far too sure, though those are still the places where it is least so. So the next
# places beyond its band, up to this share of the event's probability, are taken to lie at the band's edge.
SUSPECT_SHARE, EDGE_CHANCE = 0.5, 0.025
# No run counts for more than this many typical ones. It is reached 4.8 standard deviations from the limit.
MOST_WEIGHT = 1000


def sureness(band: Array) -> Array:
    """Return the fit's distance from the limit in its standard deviations, from the (3, points) ends of its band."""
    low, middle, high = band
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(2 * SURE * np.abs(middle) / (high - low), nan=np.inf, posinf=np.inf)


class Doubts(NamedTuple):
    """Where a fit's signs are in doubt. It is `trusted` from that sureness up, and `mass` is E[s].

    The runs are picked from a pool of points, whose own error is that of `pooled` independent ones.
    """

    trusted: float
    mass: float
    pooled: float = math.inf

    @classmethod
    def of(cls, band: Array, weights: Array) -> "Doubts":
        """Return the doubts from the band at weighted draws."""
        order = np.argsort(sure := sureness(band))
        suspect = np.searchsorted(
            np.cumsum((weights * (sure > SURE))[order]), SUSPECT_SHARE * (weights @ (band[1] < 0))
        )
        found = cls(float(sure[order[min(suspect, len(order) - 1)]]), 0.0)
        need = weights * found.roots(band)
        return cls(found.trusted, float(need.sum()), max(effective_count(need), 1))

    def roots(self, band: Array) -> Array:
        """Return s at some points."""
        sure = sureness(band)
        return np.sqrt(np.maximum(ndtr(-sure), EDGE_CHANCE * (sure < self.trusted)))

    def correction(self, margins: Array, band: Array) -> tuple[float, float]:
        """Return what to add to the fit's probability, and its half-width, from runs drawn in proportion to s.

        Runs that happen to show no wrong sign would claim no error at all. So each is taken to vary by at least what
        the fit itself expects, which is the `mass`. A failed run may have been on either side.

        >>> band = np.array([[-1.0], [0.0], [1.0]]) * np.ones(100)
        >>> np.round(Doubts(0.0, 0.5**0.5).correction(np.where(np.arange(100) < 50, -1.0, 1.0), band), 2)
        array([0.5 , 0.14])
        """
        weights, failed = self.mass / np.maximum(self.roots(band), 1 / MOST_WEIGHT), np.isnan(margins)
        terms = weights * ~failed * ((margins < 0) - 1.0 * (band[1] < 0))
        seen = float(half_width([MeanUncertainty.of_mean(Moments.of(terms[:, None]))])[0])
        of_runs = max(seen, SURE * self.mass / math.sqrt(len(terms)))
        of_pool = SURE * math.sqrt(np.mean(terms**2) / self.pooled)
        return float(terms.mean()), math.hypot(of_runs, of_pool) + float(np.mean(weights * failed))
