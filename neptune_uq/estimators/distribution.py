"""Weighted values whose signed sum stands for an output's distribution.

Every estimator is a sum over groups of a weighted mean over rows of a weighted sum over members. With or without a
surrogate, and on one level or many, they differ only in what the groups hold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.estimators import jumps

# Shapes that need no precision, such as how dense the values are about a limit, are read from this many rows.
HEAD_ROWS = 4096


class Centring(NamedTuple):
    """A member's mean, and the factor that makes the mean square about it an unbiased variance."""

    mean: Array
    bessel: float


@dataclass(frozen=True, eq=False)
class GroupValues:
    """One group's successful rows: a (rows, entries) array and a weight for each member.

    `masses` sum to 1. `blocks` are the bounds of rows that are evenly spread among themselves, as quasi-random ones
    are. `refines` says that this is a finer difference of the same kind as the group before. The members of `refits`
    are the output as each fold's fit of this group would have it, at common points. One group `shapes_the_fit`: the
    surrogate has its tails from that one's runs. `plain` is the same group before a surrogate was taken off.
    """

    members: Sequence[Array]
    weights: Sequence[float]
    masses: Array
    blocks: IntArray | None = None
    refines: bool = False
    refits: "GroupValues | None" = None
    shapes_the_fit: bool = False
    plain: "GroupValues | None" = None

    @classmethod
    def of(cls, members: Sequence[Array], weights: Sequence[float]) -> "GroupValues":
        """Return the group of independent, equally weighted rows."""
        return cls(members, weights, np.full(len(members[0]), 1 / max(len(members[0]), 1)))

    def __len__(self) -> int:
        return len(self.masses)

    @property
    def is_difference(self) -> bool:
        return abs(sum(self.weights)) < 1e-9

    @cached_property
    def centrings(self) -> list[Centring]:
        # The mean of evenly spread rows is too accurate to need Bessel's correction, which would then be a bias.
        spare = 1 - float(self.masses @ self.masses) if self.blocks is None else 1.0
        return [Centring(y[0] + self.masses @ (y - y[0]), 1 / spare if spare > 0 else 1.0) for y in self.members]

    @property
    def head(self) -> "GroupValues":
        """A few thousand of the rows, spread over them all."""
        # Cached, `self` would be a cycle, which keeps a long field's values in memory until the collector runs.
        return self if len(self) <= HEAD_ROWS else self._thinned

    @cached_property
    def _thinned(self) -> "GroupValues":
        rows = np.sort(np.random.default_rng(0).choice(len(self), HEAD_ROWS, replace=False))
        return GroupValues([y[rows] for y in self.members], self.weights, self.masses[rows] / self.masses[rows].sum())

    @cached_property
    def combined(self) -> Array:
        return np.asarray(sum(weight * member for weight, member in zip(self.weights, self.members)))


@dataclass(frozen=True, eq=False)
class EmpiricalDistribution:
    """The signed measure that gives each value its row's mass times its member's weight.

    `step` is None for a continuous output. For one that takes few values, such as a flag, it is their smallest gap.
    """

    groups: Sequence[GroupValues]
    step: float | None = None

    @cached_property
    def mean(self) -> Array:
        return np.sum([w * own.mean for g in self.groups for w, own in zip(g.weights, g.centrings)], axis=0)

    @cached_property
    def std(self) -> Array:
        variances = [
            weight * own.bessel * (group.masses @ np.square(y - own.mean))
            for group in self.groups
            for weight, y, own in zip(group.weights, group.members, group.centrings)
        ]
        return np.sqrt(np.maximum(np.sum(variances, axis=0), 0))

    @cached_property
    def reference(self) -> GroupValues:
        """Weighted draws of nearly this distribution: the last member of the largest group that is no difference."""
        group = max(self.groups, key=lambda group: (not group.is_difference, len(group))).head
        return GroupValues(group.members[-1:], (1.0,), group.masses)

    @cached_property
    def jump(self) -> Array | float:
        """The step, or else the height of each entry's jump. It is 0 if there is none."""
        plain = [group.plain.head for group in self.groups if group.plain] or [group.head for group in self.groups]
        if self.step is not None:
            return self.step
        values, draws = max(plain, key=len).members[-1], self.reference
        middle = partial(jumps.in_the_middle, draws=draws.members[0], masses=draws.masses)
        signs = [jumps.widest_clear_gap(values)]
        for rows in (group for group in plain if group.is_difference):
            signs.append(jumps.change_that_stands_apart(rows.combined, middle(rows.members).any(axis=0)))
        for rows in (group.head for group in self.groups if group.shapes_the_fit):
            errors = rows.combined / rows.weights[-1]
            signs.append(jumps.error_that_dwarfs_the_rest(errors, middle(rows.members).all(axis=0), rows.masses))
        height = np.max(signs, axis=0)
        return np.where(height > jumps.LEAST_HEIGHT * values.std(axis=0), height, 0)

    def quantile(self, levels: Array | float) -> Array:
        """Return the quantile of each entry, at one level or at one for each entry; or of one entry, at many.

        Negative weights make the distribution function wobble, so it is first rearranged into a rising one
        (Chernozhukov, Fernandez-Val and Galichon, 2010): its quantile is the length over which it is below the level.

        >>> EmpiricalDistribution([GroupValues.of([np.array([[3.0], [1.0], [2.0]])], [1.0])]).quantile(0.5)
        array([2.])
        """
        values, below = self._sorted
        wanted = np.atleast_1d(levels) - 1e-10
        if values.shape[1] == 1 < len(wanted):
            return np.array([self.quantile(level)[0] for level in np.ravel(levels)])
        short, columns = below[:-1] < wanted, np.arange(values.shape[1])
        # Measured from where it first reaches the level, so that with no wobble it is exactly one of the values.
        first = np.where(short.all(axis=0), len(short), short.argmin(axis=0))
        later = short & (np.arange(len(short))[:, None] > first)
        return values[first, columns] + np.sum(np.diff(values, axis=0), axis=0, where=later)

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        values = np.concatenate([y for group in self.groups for y in group.members])
        masses = np.concatenate([weight * group.masses for group in self.groups for weight in group.weights])
        order = np.argsort(values, axis=0)
        return np.take_along_axis(values, order, axis=0), np.cumsum(masses[order], axis=0)
