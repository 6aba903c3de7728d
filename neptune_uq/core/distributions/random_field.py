"""A random field as an input. Samples hold its coefficients, and the model receives a function of position."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import Distribution, require_finite, require_ordered, require_positive
from neptune_uq.core.distributions.continuous import Normal
from neptune_uq.core.errors import StudyError, located, unknown
from neptune_uq.core.karhunen_loeve import (
    CORRELATIONS,
    MOST_LENGTHS_AN_AXIS,
    MOST_MODES_AN_AXIS,
    KarhunenLoeve,
    expansion,
)
from neptune_uq.core.keywords import Count

STANDARD = Normal(mean=0, std=1)


@dataclass(frozen=True, kw_only=True)
class RandomField(Distribution):
    """A Gaussian field with `mean` and `std`, or a log-normal one with `median` and `log_std`.

    `domain` is [low, high], or one such range an axis. The field keeps `size` Karhunen-Loeve terms, whose coefficients
    are independent standard normals.

    >>> uq.Inputs(k=uq.RandomField(domain=[0, 1], length=0.3, median=1, log_std=0.5, size=6)).dimension
    6
    """

    name = "random_field"
    size: Count = 16
    length: float | Sequence[float]
    domain: tuple[float, float] | Sequence[tuple[float, float]] = (0.0, 1.0)
    kernel: str = "matern32"
    mean: float | None = None
    std: float | None = None
    median: float | None = None
    log_std: float | None = None

    def __post_init__(self) -> None:
        if self.kernel not in CORRELATIONS:
            raise unknown("kernel", self.kernel, CORRELATIONS)
        if self.std is not None and self.median is self.log_std is None:
            require_positive(std=self.std)
            require_finite(mean=self.mean or 0)
        elif self.median is not None and self.log_std is not None and self.mean is self.std is None:
            require_positive(median=self.median, log_std=self.log_std)
        else:
            raise StudyError("a random field takes either mean and std, or median and log_std.")
        if not 1 <= len(self.ranges) <= 3 or np.size(self.length) not in (1, len(self.ranges)):
            raise StudyError("domain takes one to three ranges, and length one number or one for each range.")
        for (low, high), length in zip(self.ranges, self.lengths):
            require_positive(length=length)
            with located("domain"):
                require_ordered(low, high)
            if not high - low <= MOST_LENGTHS_AN_AXIS * length:
                raise StudyError(f"length = {length} is under the limit of 1/{MOST_LENGTHS_AN_AXIS} of the domain.")
        if not 1 <= self.size <= (most := MOST_MODES_AN_AXIS ** len(self.ranges)):
            raise StudyError(f"size = {self.size} must be between 1 and {most} terms.")

    @functools.cached_property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        return tuple((low, high) for low, high in np.reshape(self.domain, (-1, 2)).tolist())

    @functools.cached_property
    def lengths(self) -> tuple[float, ...]:
        return tuple(np.broadcast_to(self.length, len(self.ranges)).tolist())

    @property
    def expansion(self) -> KarhunenLoeve:
        return expansion(self.kernel, self.ranges, self.lengths, self.size)

    @property
    def variance_kept(self) -> float:
        """The share of the Gaussian field's variance that its terms hold. The rest is left out, not made up for."""
        return float(self.expansion.variances.sum())

    def ppf(self, u: Array) -> Array:
        return STANDARD.ppf(u)

    def cdf(self, x: Array) -> Array:
        return STANDARD.cdf(x)

    def log_density(self, x: Array) -> Array:
        return STANDARD.log_density(x)

    def from_normal(self, z: Array) -> Array:
        return z

    def to_normal(self, x: Array) -> Array:
        return x

    def decode(self, x: Array) -> "Field":
        return Field(self, x)

    def encode(self, values: Any) -> Array:
        return np.asarray(values, float)


@dataclass(frozen=True, eq=False)
class Field:
    """One draw of a random field, or for a vectorised model one a sample. As an array, it is its coefficients."""

    distribution: RandomField
    coefficients: Array

    def __call__(self, *coordinates: Any) -> Array:
        """Return the field at points. Give an array for each axis; they broadcast, as `x[:, None], y` do to a grid."""
        field = self.distribution
        if len(coordinates) != len(field.ranges):
            raise StudyError(f"the random field needs {len(field.ranges)} coordinates, not {len(coordinates)}.")
        points = np.broadcast_arrays(*coordinates)
        terms = math.prod(field.expansion.factor(axis, along.ravel()) for axis, along in enumerate(points))
        unit = (self.coefficients @ np.transpose(terms)).reshape(self.coefficients.shape[:-1] + points[0].shape)
        if field.median is not None:
            return field.median * np.exp(field.log_std * unit)
        return (field.mean or 0) + field.std * unit

    def on_cells(self, *counts: int) -> Array:
        """Return the field at the centres of a uniform grid of cells that covers the domain."""
        return self._on_grid([(np.arange(count) + 0.5) / count for count in counts])

    def on_nodes(self, *counts: int) -> Array:
        """Return the field at evenly spaced nodes, the first and last on the domain's edges."""
        return self._on_grid([np.linspace(0, 1, count) for count in counts])

    def _on_grid(self, shares: list[Array]) -> Array:
        axes = [low + (high - low) * share for (low, high), share in zip(self.distribution.ranges, shares)]
        return self(*np.ix_(*axes, *shares[len(axes) :]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.coefficients, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __getitem__(self, index: Any) -> Any:
        picks_samples = self.coefficients.ndim > 1 and not isinstance(index, tuple)
        return Field(self.distribution, self.coefficients[index]) if picks_samples else self.coefficients[index]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))
