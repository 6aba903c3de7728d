"""Inputs that take separate values: whole numbers, counts and labels."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import Distribution, require_positive
from neptune_uq.core.distributions.family import frozen
from neptune_uq.core.errors import StudyError, listing

# A list of this many values, with their probabilities, takes 16 MB.
MAX_ATOMS = 1_000_000


def checked_weights(key: str, weights: Sequence[float] | Array | None, count: int) -> Array:
    """Return a weight for each of `count` values; equal ones if none are given."""
    found = np.ones(count) if weights is None else np.array(weights, float)
    if found.shape != (count,):
        raise StudyError(f"{count} values have {found.size} {key}. Give one for each.")
    if not (np.isfinite(found).all() and found.min() >= 0 and found.max() > 0):
        raise StudyError(f"{key} must be finite, none negative and not all zero.")
    return found


def as_whole(x: Array) -> Array:
    return np.rint(x).astype(np.int64)


@dataclass(frozen=True, kw_only=True)
class Discrete(Distribution):
    """A distribution given by a list of values and their weights."""

    @abstractmethod
    def _weighted_values(self) -> tuple[Array, Array]:
        """Return ascending values, and weights in proportion to their probabilities."""

    @cached_property
    def _steps(self) -> tuple[Array, Array, Array]:
        values, weights = self._weighted_values()
        values, weights = np.asarray(values, float)[weights > 0], weights[weights > 0]
        if not len(values):
            raise StudyError("low and high leave no probability between them.")
        cumulative = np.cumsum(weights)
        return values, weights / cumulative[-1], np.append(0.0, cumulative / cumulative[-1])

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def discrete(self) -> bool:
        return True

    def atoms(self) -> tuple[Array, Array]:
        return self._steps[:2]

    def ppf(self, u: Array) -> Array:
        values, _, cumulative = self._steps
        return values[cumulative[1:-1].searchsorted(u, "right")]

    def cdf(self, x: Array) -> Array:
        values, _, cumulative = self._steps
        return cumulative[values.searchsorted(x, "right")]

    def log_density(self, x: Array) -> Array:
        values, probabilities = self.atoms()
        at = np.minimum(values.searchsorted(x), len(values) - 1)
        return np.where(values[at] == x, np.log(probabilities[at]), -np.inf)

    def to_unit(self, x: Array) -> Array:
        values, probabilities, cumulative = self._steps
        return np.interp(x, values, cumulative[:-1] + probabilities / 2)

    @property
    def whole(self) -> bool:
        """Whether the model receives integers."""
        return True

    def decode(self, x: Array) -> Any:
        return as_whole(x) if self.whole else x


@dataclass(frozen=True, kw_only=True)
class Integer(Discrete):
    """Each whole number from `low` to `high`, both included, is equally likely.

    >>> uq.Integer(low=1, high=6).ppf(np.array([0.1, 0.9])).round(3).tolist()
    [1.0, 6.0]
    """

    name = "integer"
    low: int
    high: int

    def __post_init__(self) -> None:
        if not (max(abs(self.low), abs(self.high)) < 2**52 and self.low % 1 == self.high % 1 == 0):
            raise StudyError(f"low = {self.low} and high = {self.high} must be whole numbers, below 2^52 in size.")
        if not self.low < self.high:
            raise StudyError(f"low = {self.low} must be below high = {self.high}.")

    @property
    def _count(self) -> int:
        return int(self.high - self.low + 1)

    def _weighted_values(self) -> tuple[Array, Array]:
        if self._count > MAX_ATOMS:
            raise StudyError(f"this method lists an integer input's values, and {self._count} are too many.")
        return np.arange(self.low, self.high + 1), np.ones(self._count)

    def ppf(self, u: Array) -> Array:
        return self.low + np.minimum(np.floor(u * self._count), self._count - 1)

    def cdf(self, x: Array) -> Array:
        return np.clip((np.floor(x) - self.low + 1) / self._count, 0, 1)

    def log_density(self, x: Array) -> Array:
        return np.where(x == np.clip(np.rint(x), self.low, self.high), -math.log(self._count), -np.inf)

    def to_unit(self, x: Array) -> Array:
        return (np.clip(x, self.low, self.high) - self.low + 0.5) / self._count


@dataclass(frozen=True, kw_only=True)
class Counting(Discrete):
    """A count, which `low` and `high` truncate, both included."""

    low: float = 0
    high: float = math.inf

    def _counts(self, mean: float, std: float, most: float) -> Array:
        """Return the counts that hold all but about 1e-30 of the probability that truncation keeps."""
        first, last = max(self.low, 0), min(self.high, most)
        if not (first < last and first < 2**52):
            raise StudyError(f"low = {self.low} and high = {self.high} must leave at least two counts.")
        centre, reach = min(max(mean, first), last), 12 * std + 40
        if 2 * reach > MAX_ATOMS:
            raise StudyError(f"counts that spread by {std:.3g} are too many to list. Use a normal distribution.")
        return np.arange(math.ceil(max(first, centre - reach)), math.floor(min(last, centre + reach)) + 1.0)

    @staticmethod
    def _weights(log_probabilities: Array) -> Array:
        """Return weights that do not underflow, however far out in a tail the counts that are kept."""
        return np.exp(log_probabilities - log_probabilities.max(initial=-np.inf))


@dataclass(frozen=True, kw_only=True)
class Poisson(Counting):
    """The number of independent events, of which `mean` are expected.

    >>> uq.Poisson(mean=1).ppf(np.array([0.3, 0.5, 0.9])).round(3).tolist()
    [0.0, 1.0, 2.0]
    """

    name = "poisson"
    mean: float

    def __post_init__(self) -> None:
        require_positive(mean=self.mean)
        self.atoms()

    @property
    def truncated(self) -> bool:
        return self.low > 0 or self.high < math.inf

    def _weighted_values(self) -> tuple[Array, Array]:
        counts = self._counts(self.mean, math.sqrt(self.mean), math.inf)
        return counts, self._weights(frozen("poisson", mu=self.mean).logpmf(counts))


@dataclass(frozen=True, kw_only=True)
class Binomial(Counting):
    """The number of successes in `trials` independent tries, each with this `probability`.

    >>> uq.Binomial(trials=2, probability=0.5).ppf(np.array([0.2, 0.5, 0.8])).round(3).tolist()
    [0.0, 1.0, 2.0]
    """

    name = "binomial"
    trials: int
    probability: float

    def __post_init__(self) -> None:
        if not (1 <= self.trials < 2**52 and self.trials % 1 == 0):
            raise StudyError(f"trials = {self.trials} must be a whole number, 1 or more.")
        if not 0 < self.probability < 1:
            raise StudyError(f"probability = {self.probability} must be above 0 and below 1.")
        self.atoms()

    @property
    def truncated(self) -> bool:
        return self.low > 0 or self.high < self.trials

    def _weighted_values(self) -> tuple[Array, Array]:
        n, p = self.trials, self.probability
        counts = self._counts(n * p, math.sqrt(n * p * (1 - p)), n)
        return counts, self._weights(frozen("binom", n=n, p=p).logpmf(counts))


@dataclass(frozen=True, kw_only=True)
class Categorical(Discrete):
    """One of `values`, with these `probabilities` or else equal ones.

    In a matrix of samples, numbers stand for themselves, and text or booleans for their position in `values`.

    >>> wall = uq.Categorical(values=["carbon", "tungsten"], probabilities=[0.2, 0.8])
    >>> wall.ppf(np.array([0.1, 0.3])).round(3).tolist()
    [0.0, 1.0]
    """

    name = "categorical"
    values: Sequence[bool | int | float | str]
    probabilities: Sequence[float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", tuple(np.array(self.values, object).ravel().tolist()))
        if not 2 <= len(set(self.values)) == len(self.values):
            raise StudyError(f"values = {list(self.values)!r:.80} must list two or more values, each once.")
        if not self.labelled and not np.isfinite(np.array(self.values, float)).all():
            raise StudyError("values must be finite.")
        if self.probabilities is not None:
            weights = checked_weights("probabilities", self.probabilities, len(self.values))
            # Thirds typed as 0.333 are let through.
            if abs(weights.sum() - 1) > 2e-3:
                raise StudyError(f"probabilities must sum to 1, not {weights.sum():.6g}.")
            object.__setattr__(self, "probabilities", tuple(weights.tolist()))

    @property
    def labelled(self) -> bool:
        """Whether samples hold positions in `values`, and not the values themselves."""
        return any(isinstance(value, str | bool) for value in self.values)

    @property
    def whole(self) -> bool:
        return all(isinstance(value, int | np.integer) for value in self.values)

    def _weighted_values(self) -> tuple[Array, Array]:
        stored = np.arange(len(self.values)) if self.labelled else np.array(self.values)
        order = stored.argsort()
        return stored[order], checked_weights("probabilities", self.probabilities, len(stored))[order]

    def decode(self, x: Array) -> Any:
        if not self.labelled:
            return super().decode(x)
        labels = np.array(self.values, None if len(set(map(type, self.values))) == 1 else object)
        return labels[np.clip(as_whole(x), 0, len(labels) - 1)]

    def encode(self, values: Any) -> Array:
        if not self.labelled:
            return values
        given, positions = np.array(values, object), {label: k for k, label in enumerate(self.values)}
        try:
            return np.reshape([float(positions[label]) for label in given.flat], given.shape)
        except KeyError as error:
            raise StudyError(f"{error} is not among the values {listing(map(repr, self.values))}.") from None
