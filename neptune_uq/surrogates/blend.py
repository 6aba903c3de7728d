"""Several regressions of the same runs, refitted on folds, and averaged with weights from their held-out errors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.core.kinds import storable
from neptune_uq.surrogates.learners import Learner, Predictor

Map: TypeAlias = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]
"""Calls a function on each item, perhaps on other ranks, and gives the results in order."""

# A member's weight is its held-out RMS error to the power -4. Powers of -2 and -8, and least squares on the held-out
# errors, were each 1 to 5% worse on 20 test functions.
ERROR_POWER = 4
# A member whose error is over this many times the least would get under 3% of its weight, and is left out.
HOPELESS = 2.5
# The first folds, which hold out this many runs between them, decide which members are fitted to the others.
RUNS_TO_JUDGE = 32


class Candidate(NamedTuple):
    """A way to fit some columns from one set of features. `name` is for users.

    One that is `whole` fits the values plus their base, which is then taken off its predictions.
    """

    name: str
    learner: Learner
    features: str
    columns: slice
    whole: bool = False


class FoldData(NamedTuple):
    """The runs as one fold sees them: its features by name, the values, their base, and which runs it may fit."""

    features: Mapping[str, Array]
    y: Array
    base: Array
    training: BoolArray


@storable("blend_member")
@dataclass(frozen=True, eq=False)
class Member:
    """A fitted candidate, with its weight in each of its columns."""

    name: str
    fit: Predictor
    features: str
    columns: slice
    whole: bool
    weights: Array


def blended(members: Sequence[Member], features: Mapping[str, Array], base: Array) -> Array:
    """Return the sum of the members' weighted predictions, in the shape of their (rows, columns) base."""
    total = np.zeros_like(base)
    for member in members:
        own = member.fit(features[member.features])
        total[:, member.columns] += member.weights * (own - base[:, member.columns] if member.whole else own)
    return total


def fit_blend(
    candidates: Sequence[Candidate], folds: Sequence[FoldData], weights: Array, map_fits: Map = map
) -> list[tuple[Member, ...]]:
    """Return the members of each fold's blend. `weights` are the runs' importance weights.

    A fold that holds nothing out gets the same blend, fitted to all that it has.
    """
    held = np.cumsum([np.count_nonzero(~fold.training) for fold in folds])
    first = min(int(np.searchsorted(held, min(RUNS_TO_JUDGE, held[-1]))) + 1, len(folds))
    squares = np.full((len(candidates), folds[0].y.shape[1]), np.inf)
    for row, candidate in zip(squares, candidates):
        row[candidate.columns] = 0
    fits: dict[tuple[int, int], Predictor] = {}
    for stage in (range(first), range(first, len(folds))):
        due = [(c, k) for c in np.flatnonzero(np.isfinite(squares).any(axis=1)).tolist() for k in stage]
        tasks = [_task(candidates[c], folds[k], weights) for c, k in due]
        for (c, k), (fit, missed) in zip(due, map_fits(_fit_and_test, tasks)):
            fits[c, k] = fit
            squares[c, candidates[c].columns] += missed
        squares[squares > HOPELESS**2 * squares.min(axis=0)] = np.inf
    shares = blend_weights(squares)
    return [
        tuple(
            Member(name, fits[c, k], features, columns, whole, shares[c, columns])
            for c, (name, _, features, columns, whole) in enumerate(candidates)
            if shares[c].any()
        )
        for k in range(len(folds))
    ]


def blend_weights(squares: Array) -> Array:
    """Return weights that sum to 1 in each column, from (candidates, columns) held-out sums of squares.

    >>> blend_weights(np.array([[1.0], [2.0], [np.inf]])).ravel()
    array([0.8, 0.2, 0. ])
    """
    squares = squares + np.finfo(float).tiny
    merits = (np.minimum(squares.min(axis=0), np.finfo(float).max) / squares) ** (ERROR_POWER / 2)
    return merits / np.maximum(merits.sum(axis=0), 1)


class _Task(NamedTuple):
    learner: Learner
    features: Array
    y: Array
    weights: Array
    training: BoolArray


def _task(candidate: Candidate, fold: FoldData, weights: Array) -> _Task:
    y = (fold.y + fold.base if candidate.whole else fold.y)[:, candidate.columns]
    return _Task(candidate.learner, fold.features[candidate.features], y, weights, fold.training)


def _fit_and_test(task: _Task) -> tuple[Predictor, Array]:
    """Return the fit, and each column's weighted sum of squared errors on the runs that were held out."""
    kept, held = task.training, ~task.training
    fit = task.learner(task.features[kept], task.y[kept], task.weights[kept])
    if not held.any():
        return fit, np.zeros(task.y.shape[1])
    with np.errstate(over="ignore", invalid="ignore"):
        missed = task.weights[held] @ np.square(fit(task.features[held]) - task.y[held])
    return fit, np.nan_to_num(missed, nan=np.inf, posinf=np.inf)
