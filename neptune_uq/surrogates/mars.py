"""Multivariate adaptive regression splines (Friedman, 1991): sums of products of hinges, grown and then pruned."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.insight import Explained, explained
from neptune_uq.surrogates.training import Transform, check_samples, training_data

# Hinges may bend at the twelfths of each input's runs.
KNOTS = 11
# 1.6 GB for the table of every hinge at every run.
MAX_HINGE_VALUES = 200_000_000
# What generalised cross-validation charges for each term's choice of knot.
PENALTY = 3.0
# A term must be non-zero at 3 + log2(inputs / this chance) runs: more than a streak of errors of one sign is likely to
# span (Friedman, 1991, section 3.8). One that rests on fewer can take any size, and does between the runs.
CHANCE_OF_A_STREAK = 0.05
COLLINEAR = 1e-8
PATIENCE = 6
# A product of hinges can go far astray between few runs. The median of fits to shares of them (Buhlmann, 2003) had half
# the error of one fit on a kink, and on no test function more. With many runs one fit is steady enough.
COMMITTEE, SHARE, MANY_RUNS = 7, 0.8, 1000


@storable("splines")
@dataclass(frozen=True)
class Splines:
    """Term k is term `parents[k]` times max(signs[k] (z[columns[k]] - knots[k]), 0). Term 0 is the constant."""

    parents: IntArray
    columns: IntArray
    knots: Array
    signs: Array
    coefficients: Array
    influence: Array

    def __call__(self, z: Array) -> Array:
        terms, z = np.ones((len(self.parents), len(z))), np.ascontiguousarray(z.T)
        for k in range(1, len(terms)):
            terms[k] = terms[self.parents[k]] * np.maximum(self.signs[k] * (z[self.columns[k]] - self.knots[k]), 0)
        return self.coefficients @ terms


@storable("spline_committee")
@dataclass(frozen=True)
class Committee:
    members: tuple[Splines, ...]

    @property
    def influence(self) -> Array:
        return np.mean([member.influence for member in self.members], axis=0)

    def __call__(self, z: Array) -> Array:
        return np.median([member(z) for member in self.members], axis=0)


@method
def mars(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    terms: Count = 80,
    interactions: Count = 3,
    transform: Transform = None,
    seed: int | None = None,
) -> Explained:
    """Fit adaptive regression splines, which follow kinks, and say which inputs matter and how.

    An input's influence is the loss of fit when its terms go, as a share of all such losses.

    >>> model = uq.Model(lambda x: {"y": abs(x["a"] - 1) + x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.mars(uq.Ensemble(model, inputs), samples=100)
    >>> round(fit["y"].mean, 1)
    2.5

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        terms: The most terms to grow before pruning.
        interactions: The most inputs in one term.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)
    most = MAX_HINGE_VALUES // (2 * KNOTS * training.inputs.dimension + 2 * terms)
    if (rows := max(map(len, training.parts))) > most:
        raise StudyError(f"mars takes up to {most:,} runs of these inputs, not {rows:,}. Give samples = {most}.")
    return explained("mars", training, partial(_committee, most=terms, interactions=interactions))


checks(mars)(check_samples)


def _score(squares: float, rows: int, count: int) -> float:
    dof = rows - count - PENALTY * (count - 1) / 2
    return max(squares, 1e-20 * rows) / dof**2 if dof > 0 else np.inf


def _committee(z: Array, y: Array, most: int, interactions: int) -> Committee:
    rng, count = np.random.default_rng(0), round(SHARE * len(y))
    shares = [rng.permutation(len(y))[:count] for _ in range(COMMITTEE)] if len(y) <= MANY_RUNS else [np.arange(len(y))]
    return Committee(tuple(_fit(z[rows], y[rows], most, interactions) for rows in shares))


def _fit(z: Array, y: Array, most: int, interactions: int) -> Splines:
    rows, dimension = z.shape
    quantiles = np.quantile(z, np.arange(KNOTS + 1) / (KNOTS + 1), axis=0, method="nearest").T
    # A hinge far below the data is the input itself.
    quantiles[:, 0] -= 3
    choices = [(j, knot, s) for j, own in enumerate(quantiles) for knot in np.unique(own) for s in (1.0, -1.0)]
    columns, knots, signs = map(np.array, zip(*choices))
    hinges = np.maximum(signs * (z[:, columns] - knots), 0)
    parents, picked, terms, uses = _grown(hinges, columns, y, min(most, rows // 2) + 1, interactions)
    kept = _pruned(terms, y)
    coefficients = np.zeros(len(terms))
    coefficients[kept] = np.linalg.lstsq(terms[kept].T, y)[0]
    inverse, influence = np.linalg.pinv(terms[kept] @ terms[kept].T, hermitian=True), np.zeros(dimension)
    for column in np.flatnonzero(uses[kept].any(axis=0)):
        own = np.flatnonzero(uses[kept, column])
        influence[column] = coefficients[kept][own] @ np.linalg.solve(
            inverse[np.ix_(own, own)], coefficients[kept][own]
        )
    return Splines(parents, columns[picked], knots[picked], signs[picked], coefficients, influence / rows)


def _grown(hinges: Array, columns: IntArray, y: Array, most: int, interactions: int) -> tuple[Array, ...]:
    """Add the product of a term and a hinge that gains most. Each candidate's projections are kept up to date."""
    rows, squares = len(y), np.square(hinges)
    fewest = min(3 + np.log2((columns.max() + 1) / CHANCE_OF_A_STREAK), rows / 4)
    terms, axes = np.ones((most, rows)), np.full((most, rows), rows**-0.5)
    uses, (parents, picked) = np.zeros((most, columns.max() + 1), bool), np.zeros((2, most), int)
    norms, outside, pulls = np.zeros((3, most, len(columns)))
    residual, count, scores = y - y.mean(), 1, [np.inf]
    fertile: list[int] = []
    while count < most and len(scores) - np.argmin(scores) <= PATIENCE:
        if uses[new := count - 1].sum() < interactions:
            fertile.append(new)
            norms[new], pulls[new] = terms[new] ** 2 @ squares, (terms[new] * residual) @ hinges
            outside[new] = norms[new] - np.square((axes[:count] * terms[new]) @ hinges).sum(axis=0)
            support = (terms[new] > 0).astype(float) @ (hinges > 0)
            outside[new, uses[new, columns] | (support < fewest)] = 0
        usable = outside[:count] > COLLINEAR * norms[:count]
        gains = np.where(usable, pulls[:count] ** 2 / np.where(usable, outside[:count], 1), 0)
        parent, hinge = np.unravel_index(gains.argmax(), gains.shape)
        if gains[parent, hinge] <= 1e-18 * rows:
            break
        parents[count], picked[count], terms[count] = parent, hinge, terms[parent] * hinges[:, hinge]
        uses[count] = uses[parent]
        uses[count, columns[hinge]] = True
        axis = terms[count]
        for _ in range(2):
            axis = axis - (axes[:count] @ axis) @ axes[:count]
        axes[count] = axis = axis / np.linalg.norm(axis)
        along, step = (terms[fertile] * axis) @ hinges, axis @ residual
        outside[fertile] -= along**2
        pulls[fertile] -= step * along
        residual, count = residual - step * axis, count + 1
        scores.append(_score(residual @ residual, rows, count))
    return parents[:count], picked[:count], terms[:count], uses[:count]


def _pruned(terms: Array, y: Array) -> IntArray:
    """Drop the least useful term, again and again, and return the set with the best cross-validation score."""
    axes, triangle = np.linalg.qr(terms.T)
    root = np.linalg.inv(triangle)
    inverse, coefficients = root @ root.T, root @ (axes.T @ y)
    squares, kept = float(np.square(y - coefficients @ terms).sum()), np.arange(len(terms))
    best = _score(squares, len(y), len(kept)), kept
    while len(kept) > 1:
        losses = coefficients**2 / inverse.diagonal()
        worst = 1 + losses[1:].argmin()
        pull, rest = inverse[worst] / inverse[worst, worst], np.arange(len(kept)) != worst
        coefficients = (coefficients - pull * coefficients[worst])[rest]
        inverse = (inverse - np.outer(pull, inverse[worst]))[np.ix_(rest, rest)]
        squares, kept = squares + losses[worst], kept[rest]
        if (score := _score(squares, len(y), len(kept))) <= best[0]:
            best = score, kept
    return best[1]
