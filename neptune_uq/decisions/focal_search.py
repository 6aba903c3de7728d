"""The least and the greatest value of a function over many boxes, from points that are asked for in batches.

Corners and scattered points show whether the function is close to a quadratic in a box, and slopes along which axes
it is monotone. SciPy's differential evolution searches along the others. A compass search then polishes every box's
best points at once.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.designs import design_named

# A monotone output has its extremes at corners, so all are tried while that is cheap: up to six inputs.
MOST_CORNERS = 64
# A quadratic has no dip to hide a bound in. One that fits scattered points to this share of their spread will do.
QUADRATIC_ERROR = 0.01
# Sixteen Sobol' points put one in each sixteenth of every axis, and a step stays within that.
SLOPE_POINTS, SLOPE_STEP = 16, 1 / 64
# In benchmarks/bounds.py, SciPy's greedier default strategy takes half the runs, and misses far more bounds.
POPULATION_AN_UNKNOWN, RECOMBINATION = 16, 0.9
# In two unknowns, 32 members lost the eggholder function's deepest basin in 20 seeds of 50, and 64 in 8.
LEAST_POPULATION = 64
# Evolution ends when the spread of its population's values is this share of the function's.
AGREEMENT = 1e-2
MOST_GENERATIONS = 300
MOST_STEPS = 100
# A quick search also polishes one of every so many scattered points, within this share of the box on either side.
SCATTERED_A_START, NEIGHBOURHOOD = 1024, 0.2
SIGNS = np.array([1, -1])


@dataclass
class Extremes:
    """Each box's (2, boxes) `values`, least first, and their `points`. `boxes` is (boxes, unknowns, 2).

    Once the points that are `left` run out, every value is NaN, which ends each search.
    """

    function: Callable[[Array], Array]
    boxes: Array
    left: float = math.inf
    settled: bool = True
    points: Array = field(init=False)
    _signed: Array = field(init=False)

    def __post_init__(self) -> None:
        self.points = np.array([self.boxes[..., 0]] * 2, float)
        self._signed = np.full((2, len(self.boxes)), np.inf)

    @property
    def values(self) -> Array:
        return self._signed * SIGNS[:, None]

    @property
    def bounds(self) -> tuple[float, float]:
        return float(self.values[0].min()), float(self.values[1].max())

    @property
    def outermost(self) -> Array:
        """The two points at which the bounds lie."""
        return self.points[[0, 1], self._signed.argmin(axis=1)]

    def at(self, points: Array) -> Array:
        """Return the function's values. Boxes overlap, so each point serves all that it lies in."""
        if len(points) > self.left:
            if not np.isfinite(self._signed).any():
                raise StudyError(
                    "the budget is too little to search the model itself. Raise it, or set direct = false."
                )
            self.settled = False
            return np.full(len(points), np.nan)
        values, self.left = self.function(points), self.left - len(points)
        signed = np.nan_to_num(SIGNS[:, None] * values, nan=np.inf)
        low, high = self.boxes[..., 0], self.boxes[..., 1]
        for box in np.flatnonzero(((low <= points.max(axis=0)) & (points.min(axis=0) <= high)).all(axis=1)):
            inside = np.flatnonzero(((low[box] <= points) & (points <= high[box])).all(axis=1))
            for side in range(2 * bool(len(inside))):
                if signed[side, best := inside[signed[side, inside].argmin()]] < self._signed[side, box]:
                    self._signed[side, box], self.points[side, box] = signed[side, best], points[best]
        return values


def extremes(
    function: Callable[[Array], Array],
    boxes: Array,
    resolution: float,
    rng: np.random.Generator,
    scatter: int | None = None,
    most: float = math.inf,
    known: Array | None = None,
) -> Extremes:
    """Return the extremes over each box. The search ends when its step is `resolution` of the box.

    A quick search takes `scatter` points in each box in the place of evolution. No search tries over `most` points.
    Those that are `known` to be promising are tried too.

    >>> boxes, rng = np.array([[[0.0, 4.0]]]), np.random.default_rng(0)
    >>> found = extremes(lambda x: np.sin(5 * x[:, 0]) + x[:, 0], boxes, 1e-4, rng)
    >>> found.values.round(3).ravel().tolist()
    [-0.078, 4.913]
    """
    found, dimension = Extremes(function, boxes, most), boxes.shape[1]
    corners = list(itertools.product([0.0, 1.0], repeat=dimension)) if 2**dimension <= MOST_CORNERS else []
    # Twice as many as a quadratic has terms.
    scattered = design_named("sobol").points(0, 0, max(16, scatter or 0, (dimension + 1) * (dimension + 2)), dimension)
    shares = np.vstack([*corners, np.full(dimension, 0.5), scattered])
    values = found.at(placed(boxes[:, None], shares).reshape(-1, dimension)).reshape(len(boxes), -1)
    if known is not None and len(known):
        found.at(known)
    if starts := (scatter or 0) // SCATTERED_A_START:
        near = [_around_the_best(box, shares, sign * own, starts) for box, own in zip(boxes, values) for sign in SIGNS]
        local = Extremes(found.at, np.concatenate(near))
        local.at(local.boxes.mean(axis=2))
        _polish(local, resolution / NEIGHBOURHOOD)
    rough = [
        k
        for k, own in enumerate(values)
        if scatter is None and np.isfinite(own).any() and not _is_quadratic(shares, own)
    ]
    evolved = False
    if rough:
        base = scattered[:SLOPE_POINTS]
        steps = np.where(base < 0.5, SLOPE_STEP, -SLOPE_STEP)
        moved = placed(boxes[rough, None, None], base[:, None] + steps[:, None] * np.eye(dimension))
        beside = found.at(moved.reshape(-1, dimension)).reshape(len(rough), *base.shape)
        slopes = (beside - values[rough, -len(scattered) :][:, :SLOPE_POINTS, None]) / steps
        for k, rises, falls in zip(rough, (slopes > 0).any(axis=1), (slopes < 0).any(axis=1)):
            for sign in SIGNS:
                # Where the function only rises or only falls, each extreme lies at one end.
                ends = np.where(rises == (sign > 0), boxes[k, :, 0], boxes[k, :, 1])
                face = np.where((rises != falls)[:, None], ends[:, None], boxes[k])
                evolved |= bool((face[:, 0] < face[:, 1]).any())
                _evolve(found, face, sign, AGREEMENT * float(np.nanmax(values[k]) - np.nanmin(values[k])), rng)
    _polish(found, resolution, rng if evolved else None)
    return found


def placed(boxes: Array, shares: Array) -> Array:
    """Return the points that lie these shares of the way across (..., unknowns, 2) boxes, with their ends exact."""
    low, high = boxes[..., 0], boxes[..., 1]
    return np.clip((1 - shares) * low + shares * high, low, high)


def _around_the_best(box: Array, shares: Array, values: Array, count: int) -> Array:
    """Return small boxes about the points of least value, none of which lies in another's."""
    centres, values = [], np.nan_to_num(values, nan=np.inf)
    for _ in range(count):
        centres.append(shares[values.argmin()])
        values = np.where(np.abs(shares - centres[-1]).max(axis=1) <= NEIGHBOURHOOD, np.inf, values)
    return np.stack([placed(box, np.array(centres) + side * NEIGHBOURHOOD) for side in (-1, 1)], axis=2)


def _is_quadratic(shares: Array, values: Array) -> bool:
    linear = np.c_[np.ones(len(shares)), shares][np.isfinite(values)]
    values, (first, second) = values[np.isfinite(values)], np.triu_indices(linear.shape[1])
    terms, values = linear[:, first] * linear[:, second], values - values[0]
    misfit = np.abs(values - terms @ np.linalg.lstsq(terms, values)[0]).max()
    return len(values) > len(first) and misfit <= QUADRATIC_ERROR * np.ptp(values)


def _evolve(found: Extremes, box: Array, sign: int, tolerance: float, rng: np.random.Generator) -> None:
    """Run differential evolution (Storn and Price, 1997) until its population's values agree."""
    from scipy.optimize import differential_evolution

    free = np.eye(len(box))[box[:, 0] < box[:, 1]]
    if not (dimension := len(free)):
        found.at(box[None, :, 0])
        return
    size = 2 ** math.ceil(math.log2(max(POPULATION_AN_UNKNOWN * dimension, LEAST_POPULATION * (dimension > 1))))
    # A failed run is worse than any other, yet leaves the population's spread finite.
    worst = np.finfo(float).max ** 0.25
    outcome = differential_evolution(
        lambda shares: np.nan_to_num(sign * found.at(placed(box, shares.T @ free)), nan=worst),
        [(0, 1)] * dimension,
        strategy="rand1bin",
        recombination=RECOMBINATION,
        maxiter=MOST_GENERATIONS,
        init=design_named("sobol").points(0, 0, size, dimension),
        tol=0,
        atol=tolerance,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=rng,
    )
    found.settled &= bool(outcome.success)


def _polish(found: Extremes, resolution: float, rng: np.random.Generator | None = None) -> None:
    """Step both ways along each axis from every best point, and shorten the steps of those that gain nothing.

    Such steps stall in a valley that lies across the axes. With `rng`, they are also taken along axes that are turned
    afresh each time (Audet and Dennis, 2006), and are shortened more slowly.
    """
    low, high = found.boxes[..., 0], found.boxes[..., 1]
    count, dimension = low.shape
    steps, axes = np.full((2, count), 0.5), np.eye(dimension)
    for _ in range(MOST_STEPS):
        sides, at = np.nonzero(steps >= resolution)
        if not len(at):
            return
        turned = np.linalg.qr(rng.standard_normal(axes.shape))[0] if rng and dimension > 1 else axes[:0]
        moves = np.vstack([axes, -axes, turned, -turned])
        trials = found.points[sides, at, None] + steps[sides, at, None, None] * moves * (high - low)[at, None]
        before = found.values
        found.at(np.clip(trials, low[at, None], high[at, None]).reshape(-1, dimension))
        steps[found.values == before] /= 2 if rng else 4
