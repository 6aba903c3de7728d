"""Sobol indices by pick-freeze: two independent points A and B, and hybrids that take one factor from the other.

With D_i = f(A with factor i from B) - f(A), and E_i = f(B with factor i from A) - f(B):

    first-order variance    E[(f(B) - mean) D_i]     (Saltelli and others, 2010)
    total variance          E[D_i^2] / 2             (Jansen, 1999)
    second-order variance   E[E_i D_j]

Every term is a multiple of a difference, so the noise in a small index is small too.
"""

from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.numerics.jackknife import Bracketed, jackknife
from neptune_uq.numerics.shares import Reference, centred_variance


def picks(factors: BoolArray, second_order: bool) -> BoolArray:
    """Return which columns each run of a set takes from B. `factors` is (factors, columns)."""
    none = np.zeros((1, factors.shape[1]), bool)
    return np.concatenate([none, ~none, factors, ~factors[: len(factors) * second_order]])


def hybrids(pairs: Array, from_b: BoolArray) -> Array:
    """Return the (sets, runs, columns) points for rows that hold A and B side by side."""
    columns = from_b.shape[1]
    return np.where(from_b, pairs[:, None, columns:], pairs[:, None, :columns])


class PickFreeze:
    """Running sums for one output, a block of sets at a time. A failed run costs only the terms that it enters."""

    def __init__(self, factors: int, reference: Reference) -> None:
        self._factors, self._reference = factors, reference
        self._blocks: dict[int, list[Array]] = {}

    def add(self, values: Array, block: int | None = None, weights: Array | None = None) -> None:
        """Add (sets, runs, entries) values, with the runs in the order of `picks`, to a block: by default a new one.

        `weights` are the sets' importance weights.
        """
        k, y = self._factors, self._reference.measure(values).transpose(2, 0, 1)
        ok = np.isfinite(values[:, :, 0])
        # Every sum is of products of two things, so each takes the root of the weight.
        roots = np.ones((len(ok), 1)) if weights is None else np.sqrt(weights)[:, None]
        y = y if weights is None else roots * y
        bases = np.where(ok[:, :2], y[:, :, :2], 0)
        used = (ok[:, 2:] & ok[:, :1] & ok[:, 1:2]).reshape(len(ok), -1, k).transpose(1, 0, 2)
        # One side is A with its hybrids. The second, where it was run, is B with its own, and serves in the same way.
        changes = [np.where(on, y[:, :, 2 + s * k : 2 + s * k + k] - y[:, :, s, None], 0) for s, on in enumerate(used)]
        sums: list[Any] = [
            np.array([[(roots * roots * ok[:, :2]).sum()]]),
            (roots * bases).sum(axis=(1, 2))[None],
            np.square(bases).sum(axis=(1, 2))[None],
            (np.square(roots.T) @ used).sum(axis=0).T,
            sum((roots.T @ change)[:, 0] for change in changes).T,  # type: ignore[union-attr]
            sum((bases[:, None, :, 1 - s] @ change)[:, 0] for s, change in enumerate(changes)).T,  # type: ignore[union-attr]
            sum(np.einsum("enk,enk->ke", change, change) for change in changes),
        ]
        if len(changes) == 2:
            sums += [_both_ways(roots * used[1:], roots * used[:1]), _both_ways(*changes)]
        block = len(self._blocks) if block is None else block
        self._blocks[block] = [old + new for old, new in zip(self._blocks.get(block, [0] * len(sums)), sums)]

    def indices(self) -> dict[str, Bracketed]:
        """Return "first_order", "total" and "variance", pooled; and "second_order", by pairs, if its runs were made."""
        return jackknife(self._statistics, list(self._blocks.values()))

    def _statistics(self, count: Array, total: Array, squares: Array, used: Array, *sums: Array) -> dict[str, Array]:
        changes, products, change_squares, *pairs = sums
        variance, shares = centred_variance(count, total, squares), self._reference.shares
        found = {
            "first_order": shares((products - total / count * changes) / used, variance),
            "total": shares(change_squares / (2 * used), variance),
            "variance": self._reference.variance(variance[:, 0]),
        }
        return found | {"second_order": shares(pairs[1] / pairs[0], variance)} if pairs else found


def _both_ways(left: Array, right: Array) -> Array:
    """Return the sums of left_i right_j + left_j right_i for i < j, (pairs, entries), from (entries, sets, factors)."""
    products, (i, j) = left.transpose(0, 2, 1) @ right, np.triu_indices(left.shape[2], 1)
    return (products[:, i, j] + products[:, j, i]).T
