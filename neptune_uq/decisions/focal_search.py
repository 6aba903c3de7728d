"""The least and the greatest value of a function over many boxes at once, with each step's points in one batch."""

import itertools
from collections.abc import Callable

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.designs import design_named

MOST_CORNERS = 64
MOST_STEPS = 60


def extremes(function: Callable[[Array], Array], boxes: Array, resolution: float) -> tuple[Array, Array]:
    """Return (2, boxes) values, least first, and the points at which they lie. `boxes` is (boxes, unknowns, 2).

    Corners and scattered points start a compass search, which ends when its step is `resolution` of each box.
    """
    low, width = boxes[..., 0], boxes[..., 1] - boxes[..., 0]
    count, dimension = low.shape
    corners = list(itertools.product([0.0, 1.0], repeat=dimension)) if 2**dimension <= MOST_CORNERS else []
    shares = np.vstack(
        [*corners, np.full(dimension, 0.5), design_named("sobol").points(0, 0, 8 * dimension, dimension)]
    )
    points = (low[:, None] + shares * width[:, None]).reshape(-1, dimension)
    values = function(points)
    # Boxes overlap, so each starts from the best of all the points that lie in it.
    best, signed = np.empty((2, count, dimension)), np.empty((2, count))
    for box in range(count):
        inside = np.flatnonzero(((points >= low[box]) & (points <= low[box] + width[box])).all(axis=1))
        for side, sign in enumerate((1, -1)):
            own = np.nan_to_num(sign * values[inside], nan=np.inf)
            best[side, box], signed[side, box] = points[inside[own.argmin()]], own.min()
    steps, moves = np.full((2, count), 0.5), np.vstack([np.eye(dimension), -np.eye(dimension)])
    for _ in range(MOST_STEPS):
        sides, at = np.nonzero(steps >= resolution)
        if not len(at):
            break
        trials = best[sides, at, None] + steps[sides, at, None, None] * moves * width[at, None]
        trials = np.clip(trials, low[at, None], (low + width)[at, None])
        found = (1 - 2 * sides[:, None]) * function(trials.reshape(-1, dimension)).reshape(len(at), -1)
        found, rows = np.nan_to_num(found, nan=np.inf), np.arange(len(at))
        winner = found.argmin(axis=1)
        better = found[rows, winner] < signed[sides, at]
        best[sides[better], at[better]] = trials[rows, winner][better]
        signed[sides[better], at[better]] = found[rows, winner][better]
        steps[sides[~better], at[~better]] /= 4
    return signed * [[1], [-1]], best
