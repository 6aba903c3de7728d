"""Continuous families with a skew or a bound, all of which can be truncated."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import Distribution, require_finite, require_ordered, require_positive
from neptune_uq.core.errors import StudyError


@dataclass(frozen=True, kw_only=True)
class Truncatable(Distribution):
    """A family that `low` and `high` truncate. Its other parameters are those before truncation."""

    low: float = -math.inf
    high: float = math.inf

    @abstractmethod
    def _probability(self, x: Array, above: bool) -> Array:
        """Return the probability below, or above, each value before truncation."""

    @abstractmethod
    def _quantile(self, p: Array, above: bool) -> Array:
        """Undo `_probability`."""

    def __post_init__(self) -> None:
        require_ordered(self.low, self.high)
        _, at_low, at_high = self._kept_probabilities()
        if not abs(at_high - at_low) > 1e-200:
            raise StudyError(f"low = {self.low} and high = {self.high} leave no probability between them.")

    @property
    def truncated(self) -> bool:
        return self._kept_probabilities() != (False, 0, 1)

    def _ends(self) -> Array:
        return np.array([self.low, self.high], float)

    def _kept_probabilities(self) -> tuple[bool, float, float]:
        # An upper tail is measured from above, because probabilities near 1 have no digits left.
        ends = self._ends()
        with np.errstate(over="ignore"):
            above = bool(self._probability(ends, False)[0] > 0.5)
            at_low, at_high = self._probability(ends, above)
        return above, at_low, at_high

    def ppf(self, u: Array) -> Array:
        above, at_low, at_high = self._kept_probabilities()
        with np.errstate(divide="ignore"):
            return np.clip(self._quantile(at_low + (at_high - at_low) * u, above), self.low, self.high)

    def cdf(self, x: Array) -> Array:
        above, at_low, at_high = self._kept_probabilities()
        with np.errstate(over="ignore"):
            return np.clip((self._probability(x, above) - at_low) / (at_high - at_low), 0, 1)


def _from_hazard(hazard: Array, above: bool) -> Array:
    return np.exp(-hazard) if above else -np.expm1(-hazard)


def _to_hazard(p: Array, above: bool) -> Array:
    return -np.log(p) if above else -np.log1p(-p)


@dataclass(frozen=True, kw_only=True)
class Exponential(Truncatable):
    """Its density falls as exp(-x / scale) from 0, so that `scale` is its mean."""

    name = "exponential"
    scale: float

    def __post_init__(self) -> None:
        require_positive(scale=self.scale)
        super().__post_init__()

    def _probability(self, x: Array, above: bool) -> Array:
        return _from_hazard(np.maximum(x, 0) / self.scale, above)

    def _quantile(self, p: Array, above: bool) -> Array:
        return self.scale * _to_hazard(p, above)


@dataclass(frozen=True, kw_only=True)
class Weibull(Truncatable):
    """It exceeds x with probability exp(-(x / scale)^shape)."""

    name = "weibull"
    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(shape=self.shape, scale=self.scale)
        super().__post_init__()

    def _probability(self, x: Array, above: bool) -> Array:
        return _from_hazard((np.maximum(x, 0) / self.scale) ** self.shape, above)

    def _quantile(self, p: Array, above: bool) -> Array:
        return self.scale * _to_hazard(p, above) ** (1 / self.shape)


@dataclass(frozen=True, kw_only=True)
class Gumbel(Truncatable):
    """The distribution of a largest value: below x with probability exp(-exp(-(x - mode) / scale))."""

    name = "gumbel"
    mode: float
    scale: float

    def __post_init__(self) -> None:
        require_finite(mode=self.mode)
        require_positive(scale=self.scale)
        super().__post_init__()

    def _probability(self, x: Array, above: bool) -> Array:
        return _from_hazard(np.exp((self.mode - x) / self.scale), not above)

    def _quantile(self, p: Array, above: bool) -> Array:
        return self.mode - self.scale * np.log(_to_hazard(p, not above))


@dataclass(frozen=True, kw_only=True)
class Gamma(Truncatable):
    """Its density goes as x^(shape - 1) exp(-x / scale), and its mean is shape times scale."""

    name = "gamma"
    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(shape=self.shape, scale=self.scale)
        super().__post_init__()

    def _probability(self, x: Array, above: bool) -> Array:
        from scipy.special import gammainc, gammaincc

        return (gammaincc if above else gammainc)(self.shape, np.maximum(x, 0) / self.scale)

    def _quantile(self, p: Array, above: bool) -> Array:
        from scipy.special import gammainccinv, gammaincinv

        return self.scale * (gammainccinv if above else gammaincinv)(self.shape, p)


@dataclass(frozen=True, kw_only=True)
class Beta(Distribution):
    """Its density goes as (x - low)^(alpha - 1) (high - x)^(beta - 1)."""

    name = "beta"
    alpha: float
    beta: float
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require_positive(alpha=self.alpha, beta=self.beta)
        require_finite(low=self.low, high=self.high)
        require_ordered(self.low, self.high)

    def ppf(self, u: Array) -> Array:
        from scipy.special import betaincinv

        return np.minimum(self.low + (self.high - self.low) * betaincinv(self.alpha, self.beta, u), self.high)

    def cdf(self, x: Array) -> Array:
        from scipy.special import betainc

        return betainc(self.alpha, self.beta, np.clip((x - self.low) / (self.high - self.low), 0, 1))


@dataclass(frozen=True, kw_only=True)
class Triangular(Distribution):
    """Its density rises in a line from `low` to `mode`, and falls in a line to `high`."""

    name = "triangular"
    low: float
    mode: float
    high: float

    def __post_init__(self) -> None:
        require_finite(low=self.low, high=self.high)
        require_ordered(self.low, self.high)
        if not self.low <= self.mode <= self.high:
            raise StudyError(f"mode = {self.mode} must lie between low = {self.low} and high = {self.high}.")

    def ppf(self, u: Array) -> Array:
        width = self.high - self.low
        peak = (self.mode - self.low) / width
        rising, falling = self.low + width * np.sqrt(u * peak), self.high - width * np.sqrt((1 - u) * (1 - peak))
        return np.clip(np.where(u < peak, rising, falling), self.low, self.high)

    def cdf(self, x: Array) -> Array:
        width = self.high - self.low
        peak, t = (self.mode - self.low) / width, np.clip((x - self.low) / width, 0, 1)
        return np.where(t <= peak, t**2 / (peak or 1), 1 - (1 - t) ** 2 / (1 - peak or 1))
