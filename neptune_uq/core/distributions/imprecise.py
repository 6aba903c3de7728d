"""Inputs that are not known well enough for a distribution. Only `evidence` takes them."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import Distribution
from neptune_uq.core.distributions.continuous import Uniform
from neptune_uq.core.errors import StudyError

# The share of a probability box's tails that its hull leaves out.
HULL_TAIL = 1e-4


def _require_range(low: float, high: float) -> None:
    if not (math.isfinite(high - low) and low <= high):
        raise StudyError(f"[{low}, {high}] is not a range. Give two finite numbers, the lower first.")


@dataclass(frozen=True, kw_only=True)
class Imprecise(Distribution):
    """An input with unknowns that are fixed, but only known to lie in ranges."""

    def __post_init__(self) -> None:
        if self.size is not None:
            raise StudyError(f'"{self.name}" takes no size. Give each component as an input of its own.')
        low, high = self.extent()
        _require_range(low, high)
        if low == high:
            raise StudyError(f"the range holds only {low}. Give a fixed input as a plain number.")

    @abstractmethod
    def extent(self) -> tuple[float, float]:
        """Return the least and the greatest value."""

    def focal_elements(self) -> tuple[Array, Array]:
        """Return boxes of the unknowns, (elements, unknowns, 2), and the mass of each."""
        return np.array([[self.extent()]]), np.ones(1)

    def ppf(self, u: Array) -> Array:
        raise self._refusal()

    def cdf(self, x: Array) -> Array:
        raise self._refusal()

    def log_density(self, x: Array) -> Array:
        raise self._refusal()

    def _refusal(self) -> StudyError:
        return StudyError(
            f'"{self.name}" is imprecise, and this method needs probabilities. Use the method "evidence", or give '
            'this step a distribution for the input, such as { distribution = "uniform", low = ..., high = ... }.'
        )


@dataclass(frozen=True, kw_only=True)
class Interval(Imprecise):
    """Somewhere between `low` and `high`, with nothing said about where.

    >>> inputs = uq.Inputs(gap=uq.Interval(low=1, high=2))
    """

    name = "interval"
    low: float
    high: float

    def extent(self) -> tuple[float, float]:
        return self.low, self.high


@dataclass(frozen=True, kw_only=True)
class DempsterShafer(Imprecise):
    """In each of the `intervals`, which may overlap, with the weight of evidence in `masses`.

    >>> inputs = uq.Inputs(gap=uq.DempsterShafer(intervals=[[1, 2], [1.5, 3]], masses=[0.7, 0.3]))
    """

    name = "dempster_shafer"
    intervals: Sequence[tuple[float, float]]
    masses: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.intervals) != len(self.masses) or not len(self.masses):
            raise StudyError(f"{len(self.intervals)} intervals have {len(self.masses)} masses. Give one for each.")
        for low, high in self.intervals:
            _require_range(low, high)
        # Thirds typed as 0.333 are let through.
        if not (min(self.masses) > 0 and abs(sum(self.masses) - 1) <= 2e-3):
            raise StudyError(f"masses = {list(self.masses)} must be positive and sum to 1.")
        super().__post_init__()

    def extent(self) -> tuple[float, float]:
        return min(low for low, _ in self.intervals), max(high for _, high in self.intervals)

    def focal_elements(self) -> tuple[Array, Array]:
        return np.array(self.intervals, float)[:, None], np.array(self.masses) / sum(self.masses)


@dataclass(frozen=True, kw_only=True)
class Fuzzy(Imprecise):
    """Fully possible at `core`, a value or a range, and less so towards `low` and `high`, where it is impossible.

    >>> inputs = uq.Inputs(gap=uq.Fuzzy(low=1, core=2, high=4))
    """

    name = "fuzzy"
    low: float
    core: float | tuple[float, float]
    high: float

    def __post_init__(self) -> None:
        first, last = np.broadcast_to(self.core, 2)
        if not self.low <= first <= last <= self.high:
            raise StudyError(f"core = {self.core} must lie between low = {self.low} and high = {self.high}, in order.")
        super().__post_init__()

    def extent(self) -> tuple[float, float]:
        return self.low, self.high

    def cuts(self, levels: Array) -> Array:
        """Return the range, (levels, 2), whose possibility is at least each level."""
        return (1 - levels[:, None]) * self.extent() + levels[:, None] * np.broadcast_to(self.core, 2)


@dataclass(frozen=True, kw_only=True)
class ProbabilityBox(Imprecise):
    """Random, from the distribution `family`, with some of its `parameters` known only as [low, high].

    >>> inputs = uq.Inputs(load=uq.ProbabilityBox(family="normal", parameters={"mean": [9, 11], "std": 1}))
    """

    name = "probability_box"
    family: str
    parameters: Mapping[str, float | tuple[float, float]]

    def __post_init__(self) -> None:
        if not self._ranges():
            raise StudyError(f'no parameter is a range. Write one as [low, high], or use "{self.family}" itself.')
        for low, high in self._ranges().values():
            _require_range(low, high)
        super().__post_init__()

    def _ranges(self) -> dict[str, Array]:
        return {name: np.array(value, float) for name, value in self.parameters.items() if np.ndim(value)}

    def member(self, unknowns: Sequence[float]) -> Distribution:
        """Return the distribution whose unknown parameters have these values."""
        from neptune_uq.core.distributions import distribution_from

        chosen = dict(zip(self._ranges(), map(float, unknowns)))
        return distribution_from({"distribution": self.family, **self.parameters, **chosen})

    def extent(self) -> tuple[float, float]:
        tails = np.array([HULL_TAIL, 1 - HULL_TAIL])
        ends = [self.member(corner).ppf(tails) for corner in itertools.product(*map(list, self._ranges().values()))]
        return float(np.min(ends)), float(np.max(ends))

    def focal_elements(self) -> tuple[Array, Array]:
        return np.array([list(self._ranges().values())]), np.ones(1)


IMPRECISE = (Interval, DempsterShafer, Fuzzy, ProbabilityBox)


def hull(distribution: Distribution) -> Distribution:
    """Return a uniform distribution over an imprecise input's range, and any other distribution as it is."""
    if not isinstance(distribution, Imprecise):
        return distribution
    low, high = distribution.extent()
    return Uniform(low=low, high=high, unit=distribution.unit)
