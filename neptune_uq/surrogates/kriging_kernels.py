"""Stationary correlation functions, as functions of the squared distance s between points scaled by their lengths."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array

Kernel: TypeAlias = Literal["squared_exponential", "matern52", "matern32", "exponential"]
KernelDerivatives: TypeAlias = Callable[[Array, int], list[Array]]
"""Takes s, which it may overwrite, and returns k(s) with that many of its derivatives."""

# Correlations are floored at exp(-FARTHEST): products of smaller ones are subnormal, and very slow.
FARTHEST = 80.0


def _decay(t: Array) -> Array:
    exponent = np.minimum(t, FARTHEST)
    return np.exp(np.negative(exponent, out=exponent), out=exponent)


def _reciprocal(t: Array) -> Array:
    # Whatever this multiplies vanishes faster than t does.
    return np.divide(1, t, out=np.zeros_like(t), where=t > 1e-12)


def _squared_exponential(s: Array, order: int) -> list[Array]:
    k = _decay(np.multiply(s, 0.5, out=s))
    return [k, *(k * (-0.5) ** n for n in range(1, order + 1))]


def _matern52(s: Array, order: int) -> list[Array]:
    t = np.sqrt(5 * s)
    decay = _decay(t)
    t += 1
    t *= decay
    s *= 5 / 3
    s *= decay
    s += t
    return [s, *(factor * term for factor, term in [(-5 / 6, t), (25 / 12, decay)][:order])]


def _matern32(s: Array, order: int) -> list[Array]:
    t = np.sqrt(3 * s)
    decay = _decay(t)
    found = [(1 + t) * decay] + ([-1.5 * decay] if order else [])
    return [*found, 2.25 * decay * _reciprocal(t)] if order == 2 else found


def _exponential(s: Array, order: int) -> list[Array]:
    t = np.sqrt(s)
    decay = _decay(t)
    return [decay, -0.5 * decay * _reciprocal(t)] if order else [decay]


# From the smoothest to the roughest.
KERNELS: dict[str, KernelDerivatives] = {
    "squared_exponential": _squared_exponential,
    "matern52": _matern52,
    "matern32": _matern32,
    "exponential": _exponential,
}


def derivatives(kernel: str, a: Array, b: Array, order: int) -> list[Array]:
    """Return k and `order` of its derivatives by s, each (len(a), len(b)), between scaled points."""
    if kernel == "exponential":
        from scipy.spatial.distance import cdist

        # This kernel has a cusp, which would magnify the round-off of the product below to 1e-8.
        return _exponential(cdist(a, b, "sqeuclidean"), order)
    left = np.column_stack([-2 * a, np.vecdot(a, a), np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), np.vecdot(b, b)])
    squares = left @ right.T
    return KERNELS[kernel](np.abs(squares, out=squares), order)


def correlation(kernel: str, a: Array, b: Array) -> Array:
    """Return the correlation of the values at scaled points `a` with those at `b`."""
    return derivatives(kernel, a, b, 0)[0]


def correlation_with_slopes(kernel: str, lengths: Array, a: Array, b: Array, both: bool = False) -> Array:
    """Return the covariance of the values at `a` with the values, and then each slope, at `b`.

    With `both`, the rows go on to the slopes at `a` in the same order. These points are not scaled.
    """
    k, first, *second = derivatives(kernel, a / lengths, b / lengths, 1 + both)
    # Half the derivative of s by each coordinate of a: (columns, len(a), len(b)).
    gaps = (a.T[:, :, None] - b.T[:, None, :]) / lengths[:, None, None] ** 2
    blocks = np.empty((1 + both * len(lengths), len(a), 1 + len(lengths), len(b)))
    blocks[0, :, 0], blocks[0, :, 1:] = k, (-2 * first * gaps).swapaxes(0, 1)
    for row in range(1, len(blocks)):
        blocks[row, :, 0] = -blocks[0, :, row]
        blocks[row, :, 1:] = (-4 * second[0] * gaps[row - 1] * gaps).swapaxes(0, 1)
        blocks[row, :, row] -= 2 * first / lengths[row - 1] ** 2
    return blocks.reshape(len(blocks) * len(a), -1)
