"""Rates of convergence over levels, and the bias that they imply."""

from collections.abc import Sequence
from itertools import pairwise
from numbers import Real

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.estimators.tally import Tally

SLOWEST_RATE = 0.5
FEWEST_REFINEMENTS = 3
# Rates come from this many of the finest differences, since coarse levels are often far from asymptotic.
RATE_LEVELS = 4
BIAS_LEVELS = 3


def refinements(fidelities: Sequence[Fidelity]) -> int:
    """Return how many of the last fidelities refine one model: the same numbers change, the same way, at each step."""

    def directions(coarse: Fidelity, fine: Fidelity) -> dict[str, bool] | None:
        if coarse.settings.keys() != fine.settings.keys():
            return None
        changed = {key: (value, fine.settings[key]) for key, value in coarse.settings.items()}
        changed = {key: pair for key, pair in changed.items() if not np.array_equal(*pair)}
        numbers = [number for pair in changed.values() for side in pair for number in np.ravel(side).tolist()]
        if not all(isinstance(number, Real) and not isinstance(number, bool) for number in numbers):
            return None
        return {key: bool(np.sum(new) > np.sum(old)) for key, (old, new) in changed.items()}

    steps = [directions(coarse, fine) for coarse, fine in pairwise(fidelities)]
    alike = [step is not None and step == steps[-1] for step in reversed(steps)]
    return 1 + (alike.index(False) if False in alike else len(alike))


def decay_rate(values: Sequence[float] | Array) -> float:
    """Return r for values that fall as 2^(-r level), or NaN from fewer than two positive ones."""
    last = np.asarray(values, dtype=float)[-RATE_LEVELS:]
    levels = np.flatnonzero(last > 0)
    if len(levels) < 2:
        return np.nan
    centred = levels - levels.mean()
    return float(-centred @ np.log2(last[levels]) / (centred @ centred))


def mean_rate(differences: Sequence[Tally]) -> float:
    """Return alpha, the rate at which the means of successive differences fall.

    Means lost in noise say little about it. The rate of the root mean squares, which bounds it, then takes over.
    """
    last = differences[-RATE_LEVELS:]
    guess = decay_rate([np.sqrt((tally.raw.mean**2 + tally.raw.variance).sum()) for tally in last])
    squares = np.array([np.square(tally.corrected.mean).sum() for tally in last])
    noise = np.array([tally.scatter.variance.sum() for tally in last])
    if np.isnan(guess) or not (seen := squares > 0).any():
        return guess
    # Weighted least squares on log2 |mean|. No level is trusted to better than 0.1, nor the guess to better than 0.5.
    weights = 1 / (
        0.1**2 + noise[seen] / np.maximum(squares[seen] - noise[seen], 1e-3 * squares[seen]) / np.log(2) ** 2
    )
    levels = np.flatnonzero(seen) - np.average(np.flatnonzero(seen), weights=weights)
    fall = -(weights * levels) @ np.log2(squares[seen]) / 2
    return float((fall + guess / 0.5**2) / (weights @ levels**2 + 1 / 0.5**2))


def bounded_rate(differences: Sequence[Tally]) -> float:
    """Return the alpha that is used to extrapolate."""
    return float(np.fmax(mean_rate(differences), SLOWEST_RATE))


def mean_sizes(tally: Tally) -> tuple[Array, Array]:
    """Return the size of a difference's mean, and what is left of it once noise is allowed for."""
    mean = tally.corrected.mean
    return np.abs(mean), np.sqrt(np.maximum(mean**2 - 4 * tally.scatter.variance, 0))


def remaining_bias(differences: Sequence[Tally], summed: Sequence[Tally]) -> tuple[Array, Array]:
    """Return the sum of all the differences beyond the last, and the part of that which is not noise.

    The last mean may be small by chance, so those before it are scaled down to stand in for it. A difference that has
    left the sum gets no more samples, so only its sure part counts.
    """
    factor = 2.0 ** bounded_rate(differences)
    last = differences[::-1][:BIAS_LEVELS]
    sizes = np.array([mean_sizes(tally) if tally in summed else mean_sizes(tally)[1:] * 2 for tally in last])
    bias, sure = (sizes / factor ** np.arange(len(last))[:, None, None]).max(axis=0) / (factor - 1)
    return bias, sure
