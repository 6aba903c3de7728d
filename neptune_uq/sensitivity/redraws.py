"""Sets of points in which some inputs are drawn afresh, and the parts of a function's variance that they measure.

Each part is E[g M g] for a linear operator M with 0 <= M <= I, such as M g = g - E[g | all inputs but one] for a total
index. A set that starts at x also gives an unbiased estimate of (M g)(x), which is what a correction by runs needs.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray, IntArray
from neptune_uq.core.distributions.base import normal_scores
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.streams import Design
from neptune_uq.designs.tails import WidenedTails, widened
from neptune_uq.numerics.pick_freeze import hybrids, picks
from neptune_uq.sensitivity.factors import Factors
from neptune_uq.sensitivity.indices import MOST_PAIRS, SMALLEST_PAIR


@dataclass(frozen=True)
class Redraws(ABC):
    """Rows `u` of the unit cube each give a set. Values `y` at its points are (sets, width, entries)."""

    inputs: Inputs
    factors: Factors
    largest: tuple[int, ...] = field(default=(), kw_only=True)
    """The places, among the pairs of factors, of those whose interactions are to be corrected too."""

    def with_largest(self, shares: Array) -> Self:
        """Return sets that serve for the largest of the pairs' `shares`. Each of those takes one more point a set."""
        order = np.argsort(-np.nan_to_num(shares), kind="stable")[:MOST_PAIRS]
        return replace(self, largest=tuple(order[shares[order] >= SMALLEST_PAIR].tolist()))

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of points in a set."""

    @property
    def dimension(self) -> int:
        """The number of columns of `u`."""
        return 2 * self.inputs.dimension

    def into_the_tails(self, design: Design, reach: float) -> Design:
        """Return a design for `u` in which both of a set's points have the inputs' tails widened."""
        if not isinstance(design := widened(design, self.inputs, reach, math.inf), WidenedTails):
            return design
        return replace(design, columns=(*design.columns, *(self.inputs.dimension + k for k in design.columns)))

    @abstractmethod
    def points(self, u: Array, start: Array | None = None) -> Array:
        """Return the sets' points, end to end. Each set starts at a draw from the inputs, or at a row of `start`."""

    @abstractmethod
    def parts(self, u: Array, y: Array) -> dict[str, Array]:
        """Return estimates of the "variance", (entries,), and of each kind of part of it, (factors, entries)."""

    @abstractmethod
    def projections(self, u: Array, y: Array) -> dict[str, Array]:
        """Return estimates of M g at each set's start, (sets, factors, entries)."""

    @abstractmethod
    def eigenvalues(self, uses: BoolArray) -> dict[str, Array]:
        """Return what M multiplies orthonormal polynomials by, (terms, factors), from the factors that each `uses`."""

    def exact_parts(self, uses: BoolArray, squares: Array) -> dict[str, Array]:
        """Return the `parts` of a polynomial, from the squared coefficients of its terms."""
        return {kind: each.T @ squares for kind, each in self.eigenvalues(uses).items()} | {"variance": squares.sum(0)}


@dataclass(frozen=True)
class Hybrids(Redraws):
    """Sobol indices, from points A and B, each also with one factor from the other (numerics/pick_freeze.py)."""

    pairs: bool = False

    @property
    def width(self) -> int:
        return 2 * len(self.factors) + 2 + len(self.largest)

    def points(self, u: Array, start: Array | None = None) -> Array:
        a, b = np.split(u, 2, axis=1)
        both = np.hstack([self.inputs.from_unit(a) if start is None else start, self.inputs.from_unit(b)])
        columns, (i, j) = self.factors.columns, self._largest_pairs
        # For a pair, B with both of its factors from A.
        return hybrids(both, np.vstack([picks(columns, True), ~(columns[i] | columns[j])])).reshape(-1, a.shape[1])

    def parts(self, u: Array, y: Array) -> dict[str, Array]:
        d, e = self._changes(y)
        found = {
            "variance": np.square(y[:, 0] - y[:, 1]).mean(axis=0) / 2,
            "first_order": -(d * e).mean(axis=0) / 2,
            "total": (d * d + e * e).mean(axis=0) / 4,
        }
        if self.pairs:
            products, (i, j) = e.transpose(2, 1, 0) @ d.transpose(2, 0, 1), np.triu_indices(len(self.factors), 1)
            found["second_order"] = (products[:, i, j] + products[:, j, i]).T / (2 * len(y))
        return found

    def projections(self, u: Array, y: Array) -> dict[str, Array]:
        (d, e), (i, j) = self._changes(y), self._largest_pairs
        pairs = y[:, 2 + 2 * len(self.factors) :] - y[:, 1:2] - e[:, i] - e[:, j]
        return {"first_order": e, "total": -d} | ({"second_order": pairs} if self.largest else {})

    def eigenvalues(self, uses: BoolArray) -> dict[str, Array]:
        active, (i, j) = uses.sum(axis=1, keepdims=True), self._largest_pairs
        found = {"first_order": 1.0 * uses * (active == 1), "total": 1.0 * uses}
        return found | {"second_order": 1.0 * uses[:, i] * uses[:, j] * (active == 2)} if self.largest else found

    def exact_parts(self, uses: BoolArray, squares: Array) -> dict[str, Array]:
        found, active, count = super().exact_parts(uses, squares), uses.sum(axis=1), len(self.factors)
        if self.pairs:
            first, second = np.nonzero(uses[active == 2])[1].reshape(-1, 2).T
            found["second_order"] = np.zeros((count * (count - 1) // 2, squares.shape[1]))
            places = first * (2 * count - first - 1) // 2 + second - first - 1
            np.add.at(found["second_order"], places, squares[active == 2])
        return found

    @cached_property
    def _largest_pairs(self) -> IntArray:
        return np.array(np.triu_indices(len(self.factors), 1))[:, list(self.largest)]

    def _changes(self, y: Array) -> tuple[Array, Array]:
        count = len(self.factors)
        return y[:, 2 : 2 + count] - y[:, :1], y[:, 2 + count : 2 + 2 * count] - y[:, 1:2]


@dataclass(frozen=True)
class Paths(Redraws):
    """Shapley effects. A path draws the factors afresh one by one, in a random order, given those that remain.

    The rise in half the squared change, E[Var(y | the rest)], is the newly drawn factor's part (Song and others, 2016).
    """

    @property
    def width(self) -> int:
        return len(self.factors) + 1

    @property
    def dimension(self) -> int:
        return 2 * self.inputs.dimension + len(self.factors)

    def points(self, u: Array, start: Array | None = None) -> Array:
        columns, correlation = self.inputs.dimension, self.inputs.correlation
        assert correlation is not None
        old = normal_scores(u[:, :columns]) if start is None else self._marginals.to_normal(start)
        new, turns = normal_scores(u[:, columns : 2 * columns]), self._turns(u)[:, self.factors.columns.argmax(axis=0)]
        # A Cholesky factor makes each column depend only on those before it: here, on those that are redrawn later.
        linked = np.flatnonzero(np.count_nonzero(correlation, axis=0) > 1)
        order = linked[np.argsort(-turns[:, linked], axis=1, kind="stable")]
        roots = np.linalg.cholesky(correlation[order[:, :, None], order[:, None, :]])
        if start is not None:
            np.put_along_axis(
                old, order, np.linalg.solve(roots, np.take_along_axis(old, order, 1)[..., None])[..., 0], 1
            )
        z = np.where(turns[:, None] < np.arange(self.width)[:, None], new[:, None], old[:, None])
        np.put_along_axis(z, order[:, None], np.take_along_axis(z, order[:, None], 2) @ roots.transpose(0, 2, 1), 2)
        return self._marginals.from_normal(z.reshape(-1, columns))

    def rises(self, u: Array, y: Array) -> Array:
        """Return each path's estimate of each factor's part, (sets, factors, entries)."""
        return self._by_factor(u, np.diff(np.square(y - y[:, :1]) / 2, axis=1))

    def parts(self, u: Array, y: Array) -> dict[str, Array]:
        rises = self.rises(u, y).mean(axis=0)
        return {"variance": rises.sum(axis=0), "shapley": rises}

    def projections(self, u: Array, y: Array) -> dict[str, Array]:
        return {"shapley": self._by_factor(u, -np.diff(y, axis=1))}

    def eigenvalues(self, uses: BoolArray) -> dict[str, Array]:
        """Among independent inputs, an interaction is shared equally by those in it (Owen, 2014)."""
        return {"shapley": uses / uses.sum(axis=1, keepdims=True)}

    @cached_property
    def _marginals(self) -> Inputs:
        return self.inputs.replace(correlation=[])

    def _turns(self, u: Array) -> IntArray:
        """Return the step at which each factor is drawn afresh."""
        return u[:, 2 * self.inputs.dimension :].argsort(axis=1)

    def _by_factor(self, u: Array, steps: Array) -> Array:
        return np.take_along_axis(steps, self._turns(u)[..., None], axis=1)
