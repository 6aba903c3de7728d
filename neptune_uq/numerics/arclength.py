"""Pseudo-arclength continuation (Keller, 1977): following F(u, t) = 0 as t goes from 0 towards 1, round any folds."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array

Equations = Callable[[Array, float], tuple[Array, Any]]
"""Returns the residual, and its Jacobian by u as a dense or a sparse matrix."""

NEWTON_STEPS = 8
CONVERGED = 1e-8
DIFFERENCE = 1e-6
SHORTEST_SHARE = 1e-6
MOST_TURN = 0.3
FOLD_STEPS = 30


class Point(NamedTuple):
    """`at` is u with t after it, and `tangent` has unit length in the mean square of u plus the square of t."""

    at: Array
    tangent: Array
    is_fold: bool = False


def _strays(before: Point, after: Point, length: float) -> bool:
    """Whether a step may have landed on another branch. The largest entry decides, since a front is a few cells."""
    misses = [np.abs(after.at - before.at - length * point.tangent).max() for point in (before, after)]
    return bool(max(misses) > MOST_TURN * length * np.abs(before.tangent).max())


class Curve:
    def __init__(self, equations: Equations, size: int) -> None:
        self._equations, self._metric = equations, np.append(np.full(size, 1 / size), 1.0)

    def follow(self, start: Array, longest: float) -> Iterator[Point]:
        """Yield points until t leaves [0, 1], or no step succeeds. The last lies on the end that was reached."""
        along_t = np.eye(1, len(self._metric), len(start))[0]
        here, step = self._step(Point(np.append(start, 0.0), along_t), 0.0), longest / 4
        if here is None:
            return
        yield here
        while step > SHORTEST_SHARE * longest:
            new = self._step(here, step)
            if new is None or _strays(here, new, step):
                step /= 2.1
                continue
            if new.tangent[-1] * here.tangent[-1] < 0 and (fold := self._fold(here, new, step)).at[-1] <= 1:
                yield fold
            if not 0 <= new.at[-1] <= 1:
                share = (np.clip(new.at[-1], 0, 1) - here.at[-1]) / (new.at[-1] - here.at[-1])
                end = self._step(Point(here.at + share * (new.at - here.at), along_t), 0.0)
                if end is None:
                    step /= 2.1
                    continue
                yield Point(np.append(end.at[:-1], round(end.at[-1])), new.tangent)
                return
            yield (here := new)
            step = min(1.5 * step, longest)

    def _step(self, start: Point, length: float) -> Point | None:
        """Return the solution on the plane that lies `length` along the tangent, if Newton's method finds it."""
        from scipy import sparse
        from scipy.sparse.linalg import splu

        at, normal = start.at + length * start.tangent, self._metric * start.tangent
        for _ in range(NEWTON_STEPS):
            with np.errstate(all="ignore"):
                residual, jacobian = self._equations(at[:-1], at[-1])
                by_t = (self._equations(at[:-1], at[-1] + DIFFERENCE)[0] - residual) / DIFFERENCE
            if not np.isfinite(residual + by_t).all():
                return None
            matrix = sparse.csr_array(jacobian)
            scales = 1 / abs(matrix).max(axis=1).toarray().ravel().clip(1e-300)
            try:
                factors = splu(sparse.csc_array(matrix * scales[:, None]))
            except RuntimeError:
                return None
            # Bordering: two solves with the Jacobian give the step, and the tangent as well.
            correction, direction = factors.solve(-scales * residual), np.append(factors.solve(-scales * by_t), 1.0)
            change = np.append(correction, 0.0)
            change -= direction * (normal @ (at + change - start.at) - length) / (normal @ direction)
            at = at + change
            if not (size := np.abs(change).max()) < 10:
                return None
            if size < CONVERGED:
                return Point(at, direction * np.sign(normal @ direction) / math.sqrt(self._metric @ direction**2))
        return None

    def _fold(self, before: Point, after: Point, length: float) -> Point:
        """Find where the tangent's t changes sign, by false position."""
        ends, found = [(0.0, before.tangent[-1]), (length, after.tangent[-1])], after
        for _ in range(FOLD_STEPS):
            (near, near_slope), (far, far_slope) = ends
            middle = near + (far - near) * near_slope / (near_slope - far_slope)
            if (point := self._step(before, middle)) is None:
                break
            found = point
            if abs(found.tangent[-1]) < 1e-6:
                break
            ends[int(found.tangent[-1] * near_slope < 0)] = middle, found.tangent[-1]
        return found._replace(is_fold=True)
