"""Which fidelities refine one model, their rates of convergence, and the bias that those imply (Giles, 2015)."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Fidelity

# The floor on the rate, and the number of levels that the bias is read from, are those of Giles's own code.
SLOWEST_RATE = 0.5
BIAS_LEVELS = 3
FEWEST_REFINEMENTS = 3
# Rates come from this many of the finest differences, since coarse levels are often far from asymptotic.
RATE_LEVELS = 4
# Roache's (1998) factor of safety for a grid-convergence study on three grids or more.
BIAS_SAFETY = 1.25
# A setting that is so named counts refinements, and does not size a grid.
LEVEL_NAMES = frozenset({"level", "levels", "refinement", "refinements", "refine"})
# Successive ratios may differ by this much in their logarithm, as 17, 33, 65 and 10, 15, 22 do, but not 3, 4, 5.
RATIO_TOLERANCE = 0.15
LEAST_RATIO = 1.2


class Difference(NamedTuple):
    """What a term adds to a mean score, the variance of that figure, and the mean square of one run's difference."""

    mean: Array
    noise: Array
    mean_square: Array

    @property
    def sure_size(self) -> Array:
        """What is left of the mean's size beyond two standard errors."""
        return np.sqrt(np.maximum(self.mean**2 - 4 * self.noise, 0))

    @property
    def sign(self) -> Array:
        """The sign of the mean, or 0 where noise hides it."""
        return np.sign(self.mean) * (self.sure_size > 0)


class Bias(NamedTuple):
    """What a sum of terms lacks of its target: `centre`, give or take `size`. Noise cannot explain the `sure` size."""

    size: Array
    sure: Array
    centre: Array

    @classmethod
    def of(cls, sizes: Array, sign: Array | float = 0.0) -> "Bias":
        """Return the bias of at most these sizes, the whole and the sure. With a `sign`, it lies on that side of 0."""
        size, sure = sizes * (1 - np.abs(sign) / 2)
        return cls(size, sure, sign * size)


def refinements(fidelities: Sequence[Fidelity], declared: bool | None) -> int:
    """Return how many of the last fidelities are taken to refine one model: none, or at least three.

    Unless that is `declared` either way, their settings must show it. Every one that changes must be a geometric
    sequence, or be called a level and rise evenly.

    >>> [refinements([Fidelity({name: k}) for k in values], None) for name, values in
    ...  [("cells", [8, 16, 32]), ("level", [0, 1, 2]), ("model", [0, 1, 2])]]
    [3, 3, 0]
    """
    counts = range(len(fidelities), FEWEST_REFINEMENTS - 1, -1) if declared is not False else range(0)
    return next((count for count in counts if _refine(fidelities[-count:])), counts[0] if declared and counts else 0)


def _refine(fidelities: Sequence[Fidelity]) -> bool:
    if any(fidelity.settings.keys() != fidelities[0].settings.keys() for fidelity in fidelities):
        return False
    for name in fidelities[0].settings:
        values = [np.ravel(np.array(fidelity.settings[name], object)).tolist() for fidelity in fidelities]
        if len(set(map(len, values))) > 1:
            return False
        if not all(_steps_evenly(name, own) for own in zip(*values) if any(value != own[0] for value in own)):
            return False
    return True


def _steps_evenly(name: str, values: Sequence[float]) -> bool:
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return False
    if name.lower().rpartition("_")[2] in LEVEL_NAMES and not np.ptp(np.diff(values)):
        return True
    if min(values) <= 0:
        return False
    steps = np.diff(np.log(values))
    return bool(abs(steps.mean()) >= math.log(LEAST_RATIO) and np.ptp(steps) <= RATIO_TOLERANCE * abs(steps.mean()))


def decay_rate(values: Sequence[float] | Array) -> float:
    """Return r for values that fall as 2^(-r level), or NaN from fewer than two positive ones."""
    last = np.asarray(values, dtype=float)[-RATE_LEVELS:]
    levels = np.flatnonzero(last > 0)
    if len(levels) < 2:
        return np.nan
    centred = levels - levels.mean()
    return float(-centred @ np.log2(last[levels]) / (centred @ centred))


def mean_rate(differences: Sequence[Difference]) -> float:
    """Return alpha, the rate at which the means of successive differences fall.

    Means lost in noise say little about it. The rate of the root mean squares, which bounds it, then takes over.
    """
    last = differences[-RATE_LEVELS:]
    guess = decay_rate([np.sqrt(difference.mean_square.sum()) for difference in last])
    squares = np.array([np.square(difference.mean).sum() for difference in last])
    noise = np.array([difference.noise.sum() for difference in last])
    if np.isnan(guess) or not (seen := squares > 0).any():
        return guess
    # Weighted least squares on log2 |mean|. No level is trusted to better than 0.1, nor the guess to better than 0.5.
    weights = 1 / (
        0.1**2 + noise[seen] / np.maximum(squares[seen] - noise[seen], 1e-3 * squares[seen]) / np.log(2) ** 2
    )
    levels = np.flatnonzero(seen) - np.average(np.flatnonzero(seen), weights=weights)
    fall = -(weights * levels) @ np.log2(squares[seen]) / 2
    return float((fall + guess / 0.5**2) / (weights @ levels**2 + 1 / 0.5**2))


def bounded_rate(differences: Sequence[Difference]) -> float:
    """Return the alpha that is used to extrapolate."""
    return float(np.fmax(mean_rate(differences), SLOWEST_RATE))


def mean_sizes(difference: Difference) -> Array:
    """Return the size of a difference's mean, and its sure size, with the margin."""
    return BIAS_SAFETY * np.array([np.abs(difference.mean), difference.sure_size])


def common_sign(signs: Sequence[Array]) -> Array:
    """Return the sign that all have, or 0 where they differ."""
    return np.trunc(np.mean(signs, axis=0))


def remaining_bias(differences: Sequence[Difference], one_sided: bool) -> Bias:
    """Return the sum of all the differences beyond the last. If `one_sided`, it keeps the sign of the last two.

    The last mean may be small by chance, so those before it are scaled down to stand in for it.
    """
    factor = 2.0 ** bounded_rate(differences)
    sizes = [mean_sizes(difference) / factor**back for back, difference in enumerate(differences[::-1][:BIAS_LEVELS])]
    return Bias.of(np.max(sizes, axis=0) / (factor - 1), one_sided * common_sign([d.sign for d in differences[-2:]]))
