"""Outputs that jump. A finer level moves the jump a little, and so changes a few runs by its whole height."""

from collections.abc import Sequence

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray

# A gap is clear if it is wider than this many on each side of it together, as one in 256 is by chance.
GAPS_BESIDE = 4
# A difference stands apart if it is this many times the next smaller one.
APART = 5.0
# A fit's errors near a jump dwarf those elsewhere. Their 98th percentile was 14 to 58 times their median on two outputs
# that jump, and at most 9 times on five with kinks, fronts or long tails.
DWARFING = 11.0
# In this share of each tail, values lie far apart and are badly fitted with no jump between them.
SPARSE_TAIL = 0.05
# A gap below this share of the standard deviation is more often chance than a jump.
LEAST_HEIGHT = 0.5


def step_of(members: Sequence[Array]) -> float | None:
    """Return the smallest gap between the values of an output that takes few of them, or None if it takes many."""
    heads = [y[:64, :256] for y in members]
    distinct = np.unique(np.concatenate([head.ravel() for head in heads]))
    if len(distinct) == 1:
        # Nothing but zeros, or nothing but ones, may be a flag that has yet to change.
        return float(distinct[0] in (0, 1))
    return float(np.diff(distinct).min()) if len(distinct) <= max(map(len, heads)) / 4 else None


def widest_clear_gap(values: Array) -> Array:
    """Return the height of the jump that shows as a gap among each entry's (rows, entries) values, or 0.

    >>> x = np.linspace(0, 1, 101)[:, None]
    >>> widest_clear_gap(np.hstack([x, x + (x > 0.7)])).round(2)
    array([0.  , 1.01])
    """
    ordered, side = np.sort(values, axis=0), GAPS_BESIDE
    gaps, spans = np.diff(ordered, axis=0)[side:-side], ordered[2 * side + 1 :] - ordered[: -2 * side - 1]
    return np.max(gaps, axis=0, where=gaps > spans / 2, initial=0)


def in_the_middle(values: Sequence[Array], draws: Array, masses: Array) -> BoolArray:
    """Return which of some (rows, entries) values lie in neither tail of some weighted draws."""
    low, high = np.quantile(draws, [SPARSE_TAIL, 1 - SPARSE_TAIL], axis=0, weights=masses, method="inverted_cdf")
    return (low <= np.array(values)) & (np.array(values) <= high)


def change_that_stands_apart(differences: Array, counted: BoolArray) -> Array:
    """Return the height of the jump that shows as a few large changes between two levels, or 0."""
    sizes = np.abs(differences - np.median(differences, axis=0))
    order = np.argsort(sizes, axis=0)[len(differences) // 2 :]
    sizes, counted = (np.take_along_axis(own, order, axis=0) for own in (sizes, counted))
    return np.max(sizes[1:], axis=0, where=counted[1:] & (sizes[1:] > APART * sizes[:-1]), initial=0)


def error_that_dwarfs_the_rest(errors: Array, counted: BoolArray, masses: Array) -> Array:
    """Return the height of the jump that shows as a few large errors of a fit, or 0.

    A fit ramps across a jump, and so misses by up to half its height.
    """
    sizes, weights = np.abs(errors), masses[:, None] * counted + np.finfo(float).tiny
    usual, large = np.quantile(sizes, [0.5, 0.98], axis=0, weights=weights, method="inverted_cdf")
    return 2 * np.max(sizes, axis=0, where=counted, initial=0) * (large > DWARFING * usual)
