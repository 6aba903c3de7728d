"""Continuous families with a skew or a bound, under this package's names for their parameters.

A stored run is found by the exact bits of its inputs. So three families keep quantile formulas of their own: SciPy's
differ from them in the last bit of about one value in a hundred, and an archive's runs there would be paid for again.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import (
    EDGE,
    Distribution,
    require_finite,
    require_ordered,
    require_positive,
    require_representable,
)
from neptune_uq.core.distributions.family import Truncatable, frozen
from neptune_uq.core.errors import StudyError


def _cumulative_hazard(p: Array, above: bool) -> Array:
    return -np.log(p) if above else -np.log1p(-p)


@dataclass(frozen=True, kw_only=True)
class Exponential(Truncatable):
    """Its density falls as exp(-x / scale) from 0, so that `scale` is its mean.

    >>> uq.Exponential(scale=1).ppf(np.array([0.5])).round(3).tolist()
    [0.693]
    """

    name = "exponential"
    scale: float

    def __post_init__(self) -> None:
        require_positive(scale=self.scale)
        super().__post_init__()

    @property
    def _scipy(self) -> Any:
        return frozen("expon", scale=self.scale)

    def _quantile(self, p: Array, above: bool) -> Array:
        return self.scale * _cumulative_hazard(p, above)


@dataclass(frozen=True, kw_only=True)
class Weibull(Truncatable):
    """It exceeds x with probability exp(-(x / scale)^shape).

    >>> uq.Weibull(shape=2, scale=1).ppf(np.array([0.5])).round(3).tolist()
    [0.833]
    """

    name = "weibull"
    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(shape=self.shape, scale=self.scale)
        if self.high == np.inf:
            require_representable(np.log(self.scale) + np.log(-np.log(EDGE)) / self.shape, "shape", self.shape)
        super().__post_init__()

    @property
    def _scipy(self) -> Any:
        return frozen("weibull_min", c=self.shape, scale=self.scale)

    def _quantile(self, p: Array, above: bool) -> Array:
        return self.scale * _cumulative_hazard(p, above) ** (1 / self.shape)


@dataclass(frozen=True, kw_only=True)
class Gumbel(Truncatable):
    """The distribution of a largest value: below x with probability exp(-exp(-(x - mode) / scale)).

    >>> uq.Gumbel(mode=0, scale=1).ppf(np.array([0.5])).round(3).tolist()
    [0.367]
    """

    name = "gumbel"
    mode: float
    scale: float

    def __post_init__(self) -> None:
        require_finite(mode=self.mode)
        require_positive(scale=self.scale)
        super().__post_init__()

    @property
    def _scipy(self) -> Any:
        return frozen("gumbel_r", loc=self.mode, scale=self.scale)


@dataclass(frozen=True, kw_only=True)
class Gamma(Truncatable):
    """Its density goes as x^(shape - 1) exp(-x / scale), and its mean is shape times scale.

    >>> uq.Gamma(shape=2, scale=1).ppf(np.array([0.5])).round(3).tolist()
    [1.678]
    """

    name = "gamma"
    shape: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        require_positive(shape=self.shape, scale=self.scale)
        super().__post_init__()

    @property
    def _scipy(self) -> Any:
        return frozen("gamma", a=self.shape, scale=self.scale)


@dataclass(frozen=True, kw_only=True)
class Beta(Truncatable):
    """Its density goes as (x - low)^(alpha - 1) (high - x)^(beta - 1).

    >>> uq.Beta(alpha=2, beta=1, low=0, high=10).ppf(np.array([0.25])).round(3).tolist()
    [5.0]
    """

    name = "beta"
    alpha: float
    beta: float
    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require_positive(alpha=self.alpha, beta=self.beta)
        require_finite(low=self.low, high=self.high)
        require_ordered(self.low, self.high)

    @property
    def _scipy(self) -> Any:
        return frozen("beta", a=self.alpha, b=self.beta, loc=self.low, scale=self.high - self.low)

    def _kept_probabilities(self) -> tuple[bool, float, float]:
        # `low` and `high` stretch this family, and cut nothing off.
        return False, 0.0, 1.0


@dataclass(frozen=True, kw_only=True)
class Triangular(Distribution):
    """Its density rises in a line from `low` to `mode`, and falls in a line to `high`.

    >>> uq.Triangular(low=0, mode=1, high=4).ppf(np.array([0.25])).round(3).tolist()
    [1.0]
    """

    name = "triangular"
    low: float
    mode: float
    high: float

    def __post_init__(self) -> None:
        require_finite(low=self.low, high=self.high)
        require_ordered(self.low, self.high)
        if not self.low <= self.mode <= self.high:
            raise StudyError(f"mode = {self.mode} must lie between low = {self.low} and high = {self.high}.")

    @property
    def _scipy(self) -> Any:
        width = self.high - self.low
        return frozen("triang", c=(self.mode - self.low) / width, loc=self.low, scale=width)

    def ppf(self, u: Array) -> Array:
        width = self.high - self.low
        peak = (self.mode - self.low) / width
        rising, falling = self.low + width * np.sqrt(u * peak), self.high - width * np.sqrt((1 - u) * (1 - peak))
        return np.clip(np.where(u < peak, rising, falling), self.low, self.high)

    def cdf(self, x: Array) -> Array:
        return self._scipy.cdf(x)

    def log_density(self, x: Array) -> Array:
        return np.where(np.isnan(x), -np.inf, self._scipy.logpdf(x))
