"""The cross-fitted control variate: a surrogate of a group's scores whose mean is exactly zero.

Each row is corrected by a fit that never saw it, so the estimate stays unbiased however good or bad the fit is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.distributions.base import normal_scores
from neptune_uq.core.inputs import Inputs
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.ridges import Ridges, fit_ridges

FOLDS = 4
FEWEST_ROWS = 12
MOST_TRAINING = 32_768
MOST_TRAINING_IF_CHEAP = 1024
# A network needs this many rows, and is not tried where polynomials leave less than this share of the variance.
NETWORK_ROWS = 800
BORROWING_ROWS = 120
WELL_EXPLAINED = 0.004


@dataclass(frozen=True)
class Effort:
    """How hard to fit. For a `cheap` model, the fit must be quick and must halve the variance to pay for its use."""

    inputs: Inputs
    network: bool
    cheap: bool
    most_terms: int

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

    @cached_property
    def scores(self) -> Array:
        return normal_scores(self.u)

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
    networks: Sequence[Ridges] = ()
    unexplained: float = 1.0

    @property
    def kind(self) -> str:
        """What it is made of, for tables."""
        parts = {"coarser fit": self.slopes.any(), "network": self.networks, "polynomial": self.polynomials}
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
        own = self.polynomials[fold].fluctuation(points.variables(self.inputs)[rows]) if self.polynomials else 0.0
        return own + self.networks[fold].fluctuation(points.scores[rows]) if self.networks else own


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
    basis, z = basis_of(effort.inputs), points.variables(effort.inputs)

    def with_polynomials(control: Control, rests: Sequence[Array]) -> Control:
        alike = previous is not None and bool(previous.networks) == bool(control.networks)
        starts: Sequence[Expansion | None] = (previous.polynomials if previous and alike else ()) or [None] * FOLDS
        fits = [
            fit_sparse(basis, z[train], rest, max_terms=effort.most_terms, start=start)
            for train, rest, start in zip(trains, rests, starts)
        ]
        return _better(control, judged(replace(control, polynomials=fits)))

    # Once a network has won, the plain polynomials are the dearer fit, and would lose again.
    plain = best if previous and previous.networks else with_polynomials(best, rests)
    teacher = next((parent.networks[0] for parent in parents if parent.networks), None)
    if plain.unexplained < WELL_EXPLAINED:
        return plain
    if teacher and len(y) >= BORROWING_ROWS:
        # A level difference has too few rows to find its own units, but turns on the same directions as the output.
        networks = [teacher.refitted(points.scores[train], rest) for train, rest in zip(trains, rests)]
    elif effort.network and len(y) >= NETWORK_ROWS:
        networks = [fit_ridges(points.scores[train], rest) for train, rest in zip(trains, rests)]
    else:
        return plain
    rests = [rest - n.fluctuation(points.scores[train]) for rest, n, train in zip(rests, networks, trains)]
    return _better(plain, with_polynomials(judged(replace(best, networks=networks)), rests))


def _better(simple: Control, trial: Control) -> Control:
    return trial if trial.unexplained < 0.95 * simple.unexplained else simple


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
