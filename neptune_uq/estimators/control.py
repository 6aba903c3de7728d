"""The cross-fitted control variate: a surrogate of a group's scores whose mean is exactly zero.

Each row is corrected by a fit that never saw it, so the estimate stays unbiased however good or bad the fit is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.inputs import Inputs
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion

FOLDS = 4
FEWEST_ROWS = 12
MOST_TRAINING = 32_768
MOST_TRAINING_IF_CHEAP = 1024


@dataclass(frozen=True)
class Effort:
    """How hard to fit. For a `cheap` model, the fit must be quick and must halve the variance to pay for its use."""

    inputs: Inputs
    network: bool
    cheap: bool

    @property
    def worthwhile(self) -> float:
        """The share of the variance below which a control variate is used."""
        return 0.5 if self.cheap else 0.95


def training_size(count: int, effort: Effort) -> int:
    """Return how many of a group's first rows to fit: all of a few thousand, and ever fewer of the rest."""
    return min(count, MOST_TRAINING_IF_CHEAP if effort.cheap else min(int(48 * math.sqrt(count)), MOST_TRAINING))


@dataclass(eq=False)
class Points:
    """Rows' places in the unit cube, and their folds. `memo` keeps what has been worked out for them."""

    u: Array
    folds: IntArray
    memo: dict[Any, Array] = field(default_factory=dict)

    @classmethod
    def joined(cls, pieces: Sequence["Points"]) -> "Points":
        return cls(np.concatenate([piece.u for piece in pieces]), np.concatenate([piece.folds for piece in pieces]))

    def variables(self, inputs: Inputs) -> Array:
        """Return the arguments of the inputs' orthonormal polynomials."""
        if inputs not in self.memo:
            self.memo[inputs] = basis_of(inputs).variables_from_unit(self.u)
        return self.memo[inputs]


@dataclass(frozen=True, eq=False)
class Control:
    """For each fold: `slopes` on other groups' controls, (folds, parents, columns), plus a fit of its own.

    `unexplained` is the held-out variance over the raw variance.
    """

    inputs: Inputs
    parents: Sequence["Control"]
    slopes: Array
    polynomials: Sequence[Expansion] = ()
    unexplained: float = 1.0

    @property
    def kind(self) -> str:
        """What it is made of, for tables."""
        parts = {"coarser fit": self.slopes.any(), "polynomial": self.polynomials}
        return " + ".join(name for name, used in parts.items() if used)

    def held_out(self, points: Points) -> Array:
        """Return each row's value under the fit that left its fold out."""
        values = np.zeros((len(points.u), self.slopes.shape[2]))
        for parent, slopes in zip(self.parents, self.slopes.swapaxes(0, 1)):
            values += slopes[points.folds] * parent.average(points)
        for fold in range(FOLDS):
            if len(rows := np.flatnonzero(points.folds == fold)):
                values[rows] += self._own(fold, points, rows)
        return values

    def average(self, points: Points) -> Array:
        """Return the mean over the folds' fits, for rows of another group, which none of them saw."""
        if self not in points.memo:
            values = np.zeros((len(points.u), self.slopes.shape[2]))
            for parent, slopes in zip(self.parents, self.slopes.mean(axis=0)):
                values += slopes * parent.average(points)
            points.memo[self] = values + sum(self._own(fold, points, slice(None)) for fold in range(FOLDS)) / FOLDS
        return points.memo[self]

    def _own(self, fold: int, points: Points, rows: Any) -> Array | float:
        return self.polynomials[fold].fluctuation(points.variables(self.inputs)[rows]) if self.polynomials else 0.0


def cross_fit(
    points: Points, y: Array, parents: Sequence[Control], effort: Effort, previous: Control | None
) -> Control | None:
    """Return the best control found for (rows, columns) scores. An earlier one, for fewer rows, is a starting point."""
    from neptune_uq.numerics.sparse_fit import fit_sparse

    trains = [points.folds != fold for fold in range(FOLDS)]
    if len(y) < FEWEST_ROWS or min(map(np.count_nonzero, trains)) < FEWEST_ROWS / 2 or not np.ptp(y, axis=0).any():
        return None

    def judged(control: Control) -> Control:
        return replace(
            control, unexplained=float((y - control.held_out(points)).var(axis=0).sum() / y.var(axis=0).sum())
        )

    inherited = np.array([parent.average(points) for parent in parents]).reshape(len(parents), *y.shape)
    slopes = np.array([_slopes(inherited[:, train], y[train]) for train in trains])
    rests = [y[train] - np.einsum("pc,pnc->nc", s, inherited[:, train]) for s, train in zip(slopes, trains)]
    best = judged(Control(effort.inputs, parents, slopes))
    starts = previous.polynomials if previous and previous.polynomials else [None] * FOLDS
    basis, z = basis_of(effort.inputs), points.variables(effort.inputs)
    polynomials = [fit_sparse(basis, z[train], rest, start=start) for train, rest, start in zip(trains, rests, starts)]
    trial = judged(replace(best, polynomials=polynomials))
    return trial if trial.unexplained < 0.95 * best.unexplained else best


def _slopes(features: Array, y: Array) -> Array:
    """Return each column's least-squares slopes on (features, rows, columns), shrunk to zero unless they stand out."""
    count, rows, columns = features.shape
    if not count:
        return np.zeros((0, columns))
    centred, y = features - features.mean(axis=1, keepdims=True), y - y.mean(axis=0)
    sizes = np.sqrt(np.square(centred).sum(axis=1)) + 1e-300
    centred /= sizes[:, None]
    products = np.einsum("pnc,nc->cp", centred, y)
    gram = np.einsum("pnc,qnc->cpq", centred, centred) + 1e-12 * np.eye(count)
    slopes = np.linalg.solve(gram, products[..., None])[..., 0]
    explained = (slopes * products).sum(axis=1)
    by_chance = np.maximum(np.square(y).sum(axis=0) - explained, 0) * count / (rows - count - 1)
    return slopes.T / sizes * np.maximum(explained - by_chance, 0) / (explained + 1e-300)
