"""Scores: each statistic is a smooth function of the mean of a score, so one estimator of means serves them all."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.distribution import Centring, EmpiricalDistribution

# Where a distribution function is estimated if no values are named: evenly, over the middle 99% of the runs.
KNOTS = 33
KNOT_SPAN = np.array([0.005, 0.995])
# A quantile's slope is read over at least this share of its tail, or it would be the spacing of two or three values.
LEAST_WINDOW = 1 / 8
FEWEST_IN_THE_TAIL = 5
# Where an interval is as wide as the spread that it is for, nothing bounds the pivot. With none, some problems were
# covered only 88% of the time. A limit of 2.5 covered no more than this one.
LARGEST_PIVOT = 1.5


class Linearised(NamedTuple):
    """A statistic, and its slope with respect to the mean score. It is not `bounded` if the runs allow any value.

    The slope is that on the interval's longer side. Its reach `below` and `above` the value are shares of that.
    """

    value: Array
    slope: Array | float = 1.0
    bounded: Array | bool = True
    below: Array | float = 1.0
    above: Array | float = 1.0


class Score:
    """The score of the mean, which is the output itself.

    `bounds` hold the statistic, and `knots` index a curve. `limits` are the values near which a statistic is decided,
    if it is decided by a few rows, which a small group may well have missed. `direction` is -1 if the statistic falls
    as the mean score rises.
    """

    bounds = (-math.inf, math.inf)
    direction = 1
    knots: Array | None = None
    limits: Array | None = None

    def __init__(self, distribution: EmpiricalDistribution) -> None:
        self.distribution = distribution

    def of(self, y: Array, centring: Centring) -> Array:
        """Return the (rows, columns) scores of one member of a group."""
        return y

    def mean_square_change(self, y: Array, size: Array, blur: Array) -> Array:
        """Return the mean square change in the score when a value that is y give or take `blur` moves by `size`."""
        centring = Centring(self.distribution.mean, 1.0)
        return np.square(self.of(y + size / 2, centring) - self.of(y - size / 2, centring))

    def jump(self) -> Array | float:
        """Return how far the score changes when the output jumps."""
        return self.distribution.jump

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        return Linearised(mean)

    def smoothed(self) -> "Score":
        """Return a score whose mean changes as this one's does between levels, and which a few runs can measure."""
        return self


class Variance(Score):
    """Squares about each member's own mean, so that a cheap model's offset adds no noise."""

    bounds = (0.0, math.inf)

    def of(self, y: Array, centring: Centring) -> Array:
        return centring.bessel * np.square(y - centring.mean)

    def jump(self) -> Array | float:
        return super().jump() ** 2

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        pivot = _pivot(mean, half_width)
        return Linearised(mean, pivot, below=1 / pivot)


class Std(Variance):
    def finish(self, mean: Array, half_width: Array) -> Linearised:
        # Where the variance cannot be told from zero, the interval reaches the root of its half-width.
        pivot, slope = _pivot(mean, half_width), _reciprocal(np.sqrt(np.maximum(4 * mean, half_width)))
        return Linearised(np.sqrt(np.maximum(mean, 0)), pivot * slope, below=1 / pivot)


class MeanPlusStd(Variance):
    bounds = Score.bounds

    def __init__(self, distribution: EmpiricalDistribution, factor: float) -> None:
        super().__init__(distribution)
        self.factor, self.slope = factor, factor / 2 * _reciprocal(distribution.std)

    def of(self, y: Array, centring: Centring) -> Array:
        return y + self.slope * super().of(y, centring)

    def jump(self) -> Array | float:
        return self.distribution.jump + np.abs(self.slope) * super().jump()

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        spread = self.factor * self.distribution.std
        return Linearised(self.distribution.mean + spread, _pivot(np.abs(spread) / 2, half_width))


class AtMost(Score):
    """The indicator of y <= limit."""

    bounds = (0.0, 1.0)
    limits: Array

    def __init__(self, distribution: EmpiricalDistribution, limits: Array | float) -> None:
        super().__init__(distribution)
        self.limits = limits + np.zeros_like(distribution.mean)

    def of(self, y: Array, centring: Centring) -> Array:
        return (y <= self.limits).astype(float)

    def mean_square_change(self, y: Array, size: Array, blur: Array) -> Array:
        """The indicator changes if the limit lies within the move: its size times the density of being at the limit."""
        return np.minimum(size * _reciprocal(blur) * nearness(y, self.limits, blur), 1)

    def jump(self) -> Array | float:
        return 1.0

    def smoothed(self) -> Score:
        return self if self.distribution.step is not None else Ramp(self)


class Ramp(Score):
    """An indicator spread over half a standard deviation, and scaled so that a small shift changes its mean as much.

    One run in ten that crosses a limit would make a level's effect look like 0.1, however slight the shift.
    """

    def __init__(self, indicator: AtMost) -> None:
        super().__init__(indicator.distribution)
        self.knots, self.middles, self.width = indicator.knots, indicator.limits, self.distribution.std / 2
        reference = self.distribution.reference
        values, nearest = reference.members[0], min(math.isqrt(len(reference)), len(reference) - 1)
        blur = np.partition(np.abs(values - self.middles), nearest, axis=0)[nearest]
        density, spread_out = (
            reference.masses @ nearness(values, self.middles, own) * _reciprocal(own) for own in (blur, self.width)
        )
        rise = np.diff(indicator.of(np.array([[-np.inf], [np.inf]]), Centring(self.middles, 1.0)), axis=0)[0]
        self.height = rise * density * _reciprocal(spread_out)

    def of(self, y: Array, centring: Centring) -> Array:
        return self.height * stdtr(3, (y - self.middles) * _reciprocal(self.width))


class Above(AtMost):
    def of(self, y: Array, centring: Centring) -> Array:
        return 1 - super().of(y, centring)


class Below(AtMost):
    def __init__(self, distribution: EmpiricalDistribution, limit: float) -> None:
        super().__init__(distribution, math.nextafter(limit, -math.inf))


class AtLeast(Below, Above):
    pass


class Cdf(AtMost):
    def __init__(self, distribution: EmpiricalDistribution, *knots: float) -> None:
        self.knots = _knots(distribution, knots)
        super().__init__(distribution, self.knots)

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        return Linearised(np.sort(mean))


class Quantile(AtMost):
    """Its interval is that of the distribution function there, mapped back through the quantiles (Woodruff, 1952)."""

    bounds, direction = Score.bounds, -1

    def __init__(self, distribution: EmpiricalDistribution, level: float) -> None:
        self.level, self.tail = level, min(level, 1 - level)
        super().__init__(distribution, distribution.quantile(level))

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        least = LEAST_WINDOW * self.tail if self.distribution.step is None else 0.0
        window = np.clip(half_width, least, self.tail)
        low, high = (self.distribution.quantile(self.level + sign * window) for sign in (-1, 1))
        sides = np.array([self.limits - low, high - self.limits])
        reach, bounded = sides.max(axis=0), (half_width < self.tail) | (self.distribution.step is not None)
        return Linearised(self.limits, reach * _reciprocal(window), bounded, *(sides * _reciprocal(reach)))


class Cvar(Score):
    """The mean beyond a quantile is the least value of t + E[(y - t)+] / (1 - level), so errors in t hardly count.

    The identity is Rockafellar and Uryasev's (2000).
    """

    limits: Array

    def __init__(self, distribution: EmpiricalDistribution, level: float) -> None:
        super().__init__(distribution)
        self.tail, self.limits = 1 - level, distribution.quantile(level)

    def of(self, y: Array, centring: Centring) -> Array:
        return np.maximum(y - self.limits, 0) / self.tail

    def jump(self) -> Array | float:
        return super().jump() / self.tail

    def finish(self, mean: Array, half_width: Array) -> Linearised:
        in_the_tail = self.tail * max(map(len, self.distribution.groups))
        pivot = _pivot(mean, half_width)
        return Linearised(self.limits + mean, pivot, in_the_tail >= FEWEST_IN_THE_TAIL, below=1 / pivot)


class Density(Score):
    """A kernel estimate at each knot. Its kernel is of fourth order, so that the smoothing hides next to nothing."""

    bounds = (0.0, math.inf)
    knots: Array

    def __init__(self, distribution: EmpiricalDistribution, *knots: float) -> None:
        super().__init__(distribution)
        self.knots = self.limits = _knots(distribution, knots)
        quartiles = float(np.ptp(distribution.quantile(np.array([0.25, 0.75])))) / 1.34
        spread = min((s for s in (float(distribution.std[0]), quartiles) if s > 0), default=1.0)
        # Half of Silverman's (1986) rule of thumb, for the most rows that any group has.
        self.width = 0.45 * spread * max(map(len, distribution.groups)) ** -0.2

    def of(self, y: Array, centring: Centring) -> Array:
        squares = np.square((y - self.knots) / self.width)
        return (3 - squares) / 2 * np.exp(-squares / 2) / (self.width * math.sqrt(2 * math.pi))

    def jump(self) -> Array | float:
        return 0.0


def nearness(y: Array, limits: Array, blur: Array) -> Array:
    """Return the density, in units of `blur`, with which a value that is y give or take `blur` lies at the limits.

    It is Student's t with 3 degrees of freedom, since a surrogate's errors have heavier tails than a normal's.
    """
    with np.errstate(over="ignore"):
        return 2 / (math.pi * math.sqrt(3)) / np.square(1 + np.square((y - limits) * _reciprocal(blur)) / 3)


def _pivot(spread: Array, half_width: Array) -> Array:
    """Return the factor on the upper reach of a spread, whose error is in proportion to the true spread.

    A sample that has missed the tail has both too small a spread and too narrow an interval. If the true spread is
    s / (1 - h / s), as it is in the chi-squared interval for a variance, then the estimate s is h of it short.
    """
    return 1 / np.maximum(1 - half_width * _reciprocal(spread), 1 / LARGEST_PIVOT)


def _knots(distribution: EmpiricalDistribution, given: Sequence[float]) -> Array:
    if given:
        return np.unique(given)
    low, high = distribution.quantile(KNOT_SPAN)
    return np.linspace(low, high, KNOTS)


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=values > 1e-300)
