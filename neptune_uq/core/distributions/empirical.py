"""Distributions taken from data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.base import Distribution, normal_probabilities, normal_scores
from neptune_uq.core.distributions.discrete import Discrete, checked_weights
from neptune_uq.core.errors import StudyError
from neptune_uq.tables import read_table

# More values are merged into this many, since each stream in an archive stores its inputs' distributions.
MOST_KEPT = 4096


def _finite(key: str, numbers: Any) -> Array:
    array = np.array(numbers, float)
    if array.ndim != 1 or len(array) < 2 or not np.isfinite(array).all():
        raise StudyError(f"{key} must list two or more finite numbers.")
    return array


@dataclass(frozen=True, kw_only=True, repr=False)
class Empirical(Discrete):
    """One of the observed `values`, in proportion to how often it was seen, or to its weight.

    Past 4096 distinct values, neighbours are merged into their mean, which keeps the mean and both extremes.

    >>> uq.Empirical(values=[5, 5, 5, 8]).ppf(np.array([0.7, 0.8])).round(3).tolist()
    [5.0, 8.0]
    """

    name = "empirical"
    values: Sequence[float] | Array
    weights: Sequence[float] | Array | None = None

    def __post_init__(self) -> None:
        values, seen_as = np.unique(_finite("values", self.values), return_inverse=True)
        weights = np.bincount(seen_as, checked_weights("weights", self.weights, len(seen_as)))
        values, weights = values[weights > 0], weights[weights > 0]
        if len(values) < 2:
            raise StudyError(f"every value is {values[0]:g}. Give a fixed input as a plain number.")
        if len(values) > MOST_KEPT:
            values, weights = _merged(values, weights)
        object.__setattr__(self, "values", tuple(values.tolist()))
        object.__setattr__(self, "weights", None if np.ptp(weights) == 0 else tuple(weights.tolist()))

    @classmethod
    def from_table(cls, file: str | os.PathLike[str], column: str | None = None, **common: Any) -> "Empirical":
        """Return the distribution of a table's column, which need not be named if it is the only one.

        Missing cells are left out: the columns of a spreadsheet often differ in length.
        """
        table = read_table(file, [column] if column else [], header=column is not None)
        if column is None and table.width > 1:
            raise StudyError(f'{file} has {table.width} columns, so "column" must name one.')
        table.refuse_totals()
        table.require_unit(column or 0, common.get("unit", ""))
        values = table.numbers(column or 0)
        if np.isinf(values).any():
            raise table.error(int(np.isinf(values).argmax()), column or 0, "is not a finite number.")
        return cls(values=values[~np.isnan(values)], **{"unit": table.unit(column or 0), **common})

    @property
    def whole(self) -> bool:
        values = self.atoms()[0]
        return bool((values % 1 == 0).all() and np.abs(values).max() < 2**31)

    def _weighted_values(self) -> tuple[Array, Array]:
        return np.array(self.values), checked_weights("weights", self.weights, len(self.values))

    def __repr__(self) -> str:
        return f"Empirical({len(self.values)} values from {self.values[0]:.6g} to {self.values[-1]:.6g})"


def _merged(values: Array, weights: Array) -> tuple[Array, Array]:
    # Runs are shortest in the tails, where neighbours lie furthest apart.
    shares = (1 - np.cos(np.linspace(0, np.pi, MOST_KEPT - 1))) / 2
    starts = np.unique(np.append(0, 1 + np.rint(shares * (len(values) - 2)))).astype(int)
    totals = np.add.reduceat(weights, starts)
    means = np.add.reduceat(values * weights, starts) / totals
    return np.clip(means, values[starts], values[np.append(starts[1:], len(values)) - 1]), totals


@dataclass(frozen=True, kw_only=True, repr=False)
class Quantiles(Distribution):
    """Below each of `values` with the matching entry of `probabilities`, which run from 0 to 1; uniform in between.

    >>> uq.Quantiles(values=[0, 1, 5], probabilities=[0, 0.5, 1]).ppf(np.array([0.75])).round(3).tolist()
    [3.0]
    """

    name = "quantiles"
    values: Sequence[float] | Array
    probabilities: Sequence[float] | Array

    def __post_init__(self) -> None:
        values, probabilities = _finite("values", self.values), _finite("probabilities", self.probabilities)
        if len(values) != len(probabilities):
            raise StudyError(f"{len(values)} values have {len(probabilities)} probabilities. Give one for each.")
        if not (np.diff(values) > 0).all():
            raise StudyError("each of the values must be above the one before.")
        if (np.diff(probabilities) < 0).any() or probabilities[0] != 0 or probabilities[-1] != 1:
            raise StudyError("probabilities must rise from 0, at the least value, to 1, at the greatest.")
        object.__setattr__(self, "values", tuple(values.tolist()))
        object.__setattr__(self, "probabilities", tuple(probabilities.tolist()))

    @classmethod
    def of(cls, sample: Array, knots: int = 65, **common: Any) -> "Quantiles":
        """Return a continuous distribution that follows a sample. Its knots are evenly spaced in normal score."""
        sample = _finite("the sample", sample)
        reach = normal_scores(np.array(0.5 / len(sample)))
        levels = np.concatenate([[0], normal_probabilities(np.linspace(reach, -reach, knots)[1:-1]), [1]])
        values, first = np.unique(np.quantile(sample, levels, method="hazen"), return_index=True)
        return cls(values=values, probabilities=np.append(levels[first][:-1], 1), **common)

    def ppf(self, u: Array) -> Array:
        return np.interp(u, self.probabilities, self.values)

    def cdf(self, x: Array) -> Array:
        return np.interp(x, self.values, self.probabilities)

    def log_density(self, x: Array) -> Array:
        with np.errstate(divide="ignore"):
            pieces = np.log(np.diff(self.probabilities) / np.diff(self.values))
        # A knot belongs to the pieces on both sides of it, of which one may be a gap.
        padded = np.pad(pieces, 1, constant_values=-np.inf)
        return np.maximum(*(padded[np.searchsorted(self.values, x, side)] for side in ("left", "right")))

    def __repr__(self) -> str:
        return f"Quantiles({len(self.values)} values from {self.values[0]:.6g} to {self.values[-1]:.6g})"
