"""The normal and uniform distributions and their logarithmic forms.

Nearly every study has these, and their formulas are a line each, so they do without the slow import of scipy.stats.
"""

import math
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import (
    EDGE,
    Distribution,
    log_normal_density,
    require_finite,
    require_ordered,
    require_positive,
    require_representable,
)
from neptune_uq.core.errors import StudyError


@dataclass(frozen=True, kw_only=True)
class Uniform(Distribution):
    """Equally likely anywhere between `low` and `high`.

    >>> uq.Uniform(low=2, high=4).ppf(np.array([0.25, 0.5])).round(3).tolist()
    [2.5, 3.0]
    """

    name = "uniform"
    low: float
    high: float

    def __post_init__(self) -> None:
        require_ordered(self.low, self.high)
        if not math.isfinite(self.high - self.low):
            raise StudyError("low and high must be finite.")

    def ppf(self, u: Array) -> Array:
        return self.low + (self.high - self.low) * u

    def cdf(self, x: Array) -> Array:
        return np.clip((x - self.low) / (self.high - self.low), 0, 1)

    def log_density(self, x: Array) -> Array:
        return np.where((self.low <= x) & (x <= self.high), -math.log(self.high - self.low), -np.inf)


@dataclass(frozen=True, kw_only=True)
class LogUniform(Distribution):
    """Its logarithm is uniform; `low` and `high` bound the value itself.

    >>> uq.LogUniform(low=1, high=100).ppf(np.array([0.5])).round(3).tolist()
    [10.0]
    """

    name = "loguniform"
    low: float
    high: float

    def __post_init__(self) -> None:
        require_positive(low=self.low, high=self.high)
        require_ordered(self.low, self.high)

    def ppf(self, u: Array) -> Array:
        return self.low * np.exp(u * math.log(self.high / self.low))

    def cdf(self, x: Array) -> Array:
        return np.log(np.clip(x, self.low, self.high) / self.low) / math.log(self.high / self.low)

    def log_density(self, x: Array) -> Array:
        inside = np.clip(x, self.low, self.high)
        # `ppf` can round to just above `high`.
        kept = np.isclose(x, inside, rtol=1e-14, atol=0)
        return np.where(kept, -np.log(inside * math.log(self.high / self.low)), -np.inf)


@dataclass(frozen=True, kw_only=True)
class Normal(Distribution):
    """A Gaussian. `low` and `high` truncate it; `mean` and `std` are those before truncation.

    >>> uq.Normal(mean=10, std=1).ppf(np.array([0.5, 0.975])).round(3).tolist()
    [10.0, 11.96]
    """

    name = "normal"
    mean: float
    std: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        require_positive(std=self.std)
        require_ordered(self.low, self.high)
        require_finite(mean=self.mean)
        # Beyond 30 standard deviations lies a probability of 1e-197, which is close to underflow.
        if max(self.low - self.mean, self.mean - self.high) > 30 * self.std:
            raise StudyError(f"low = {self.low} and high = {self.high} leave no probability between them.")

    def _kept_probabilities(self) -> tuple[float, float, float]:
        # An upper tail is mirrored, because probabilities near 1 have no digits left.
        side = -1.0 if self.low > self.mean else 1.0
        at_low, at_high = (
            math.erfc(side * (self.mean - end) / (self.std * 2**0.5)) / 2 for end in (self.low, self.high)
        )
        return side, at_low, at_high

    def ppf(self, u: Array) -> Array:
        from scipy.special import ndtri

        side, at_low, at_high = self._kept_probabilities()
        # The sum can round up to 1, whose quantile is infinite.
        scores = ndtri(np.minimum(at_low + (at_high - at_low) * u, 1 - EDGE))
        return np.clip(self.mean + side * self.std * scores, self.low, self.high)

    def cdf(self, x: Array) -> Array:
        from scipy.special import ndtr

        side, at_low, at_high = self._kept_probabilities()
        return np.clip((ndtr(side * (x - self.mean) / self.std) - at_low) / (at_high - at_low), 0, 1)

    def log_density(self, x: Array) -> Array:
        _, at_low, at_high = self._kept_probabilities()
        with np.errstate(over="ignore"):
            whole = log_normal_density((x - self.mean) / self.std) - math.log(self.std)
        return np.where((self.low <= x) & (x <= self.high), whole - math.log(abs(at_high - at_low)), -np.inf)

    @property
    def truncated(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    def from_normal(self, z: Array) -> Array:
        return super().from_normal(z) if self.truncated else self.mean + self.std * z

    def to_normal(self, x: Array) -> Array:
        return super().to_normal(x) if self.truncated else (x - self.mean) / self.std


@dataclass(frozen=True, kw_only=True)
class LogNormal(Distribution):
    """Its logarithm is Gaussian. Give `median` and `log_std`, or the `mean` and `std` of the value itself.

    >>> uq.LogNormal(median=2, log_std=1).ppf(np.array([0.5, 0.975])).round(3).tolist()
    [2.0, 14.198]
    """

    name = "lognormal"
    median: float | None = None
    log_std: float | None = None
    mean: float | None = None
    std: float | None = None
    low: float = 0.0
    high: float = math.inf

    def __post_init__(self) -> None:
        require_ordered(max(self.low, 0.0), self.high)
        self.logarithm()

    def logarithm(self) -> Normal:
        """Return the distribution of the value's logarithm."""
        match self.median, self.log_std, self.mean, self.std:
            case median, log_std, None, None if median is not None and log_std is not None:
                require_positive(median=median, log_std=log_std)
                centre, spread = math.log(median), log_std
            case None, None, mean, std if mean is not None and std is not None:
                require_positive(mean=mean, std=std)
                spread = math.sqrt(math.log1p((std / mean) ** 2))
                centre = math.log(mean) - spread**2 / 2
            case _:
                raise StudyError("a lognormal input takes either median and log_std, or mean and std.")
        # No probability that can be drawn is nine standard deviations out.
        require_representable(min(centre + 9 * spread, math.log(self.high)), "log_std", spread)
        low = math.log(self.low) if self.low > 0 else -math.inf
        return Normal(mean=centre, std=spread, low=low, high=math.log(self.high))

    def ppf(self, u: Array) -> Array:
        return np.clip(np.exp(self.logarithm().ppf(u)), self.low, self.high)

    def cdf(self, x: Array) -> Array:
        return self.logarithm().cdf(np.log(np.maximum(x, np.finfo(float).tiny)))

    def log_density(self, x: Array) -> Array:
        logarithm, kept = self.logarithm(), (x > 0) & (self.low <= x) & (x <= self.high)
        logs = np.clip(np.log(np.where(kept, x, 1.0)), logarithm.low, logarithm.high)
        return np.where(kept, logarithm.log_density(logs) - logs, -np.inf)

    def from_normal(self, z: Array) -> Array:
        return np.clip(np.exp(self.logarithm().from_normal(z)), self.low, self.high)

    def to_normal(self, x: Array) -> Array:
        return self.logarithm().to_normal(np.log(np.maximum(x, np.finfo(float).tiny)))
