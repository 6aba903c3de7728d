"""The terms that a sparse fit may choose from, and how likely each is to belong."""

import math
from functools import cached_property, lru_cache

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.numerics.index_sets import degree_set, degree_set_size, index_keys, merged
from neptune_uq.numerics.terms import Terms, compiled

# The first candidates are a hyperbolic set (Blatman and Sudret, 2011), of the highest degree that the runs allow.
# Neighbours of the chosen terms join later, so these settings decide the speed more than the fit.
FIRST_Q_NORM = 0.75
FIRST_DEGREES: tuple[float, ...] = (1, 2, 2.6, 3, 3.8, 4.4, 5, 5.5, 6, 7, 8, 9, 10, 12, 14)
FIRST_TERMS_A_ROW = 8
MOST_FIRST_TERMS = 6000
ROWS_FOR_ALL_PAIRS = 32
NEIGHBOUR_STEPS = np.array([1, 2, -1], np.int16)

# A term's hurdle is LEAST_HURDLE + HURDLE_SLOPE log(1 + 1 / odds), where the odds that it belongs rise with the chosen
# terms of its kind, and with those that share its factors or, less so, its inputs.
LEAST_HURDLE, HURDLE_SLOPE = 2.5, 1.8
UNSEEN_FACTOR, SHARED_INPUT, UNSEEN_KIND = 0.3, 0.25, 0.5


class Candidates(Terms):
    """Terms, the constant first. Those of one kind have the same total degree and the same number of inputs."""

    def __init__(self, indices: IntArray) -> None:
        super().__init__(indices)
        self.totals = self.indices.sum(axis=1, dtype=np.int64)
        self.column_of = np.repeat(np.arange(-1, len(self.degrees)), [1, *self.degrees])

    @classmethod
    def sorted(cls, indices: IntArray) -> "Candidates":
        """Return candidates in the order in which they are screened fastest."""
        return cls(indices[Terms(indices).sort()])

    def including(self, indices: IntArray) -> tuple["Candidates", IntArray]:
        """Return these candidates followed by any of `indices` that they lack, and where each of those is."""
        places = self._places(index_keys(indices))
        if not (lacking := (places < 0).nonzero()[0]).size:
            return self, places
        places[lacking] = len(self) + np.arange(len(lacking))
        return Candidates(np.concatenate([self.indices, indices[lacking]])), places

    def hurdles(self, chosen: IntArray) -> Array:
        """Return the squared t statistic that each term must reach, given the terms chosen so far."""
        return _hurdles(self.factors, self.totals, self.column_of, chosen)

    def neighbours(self, chosen: IntArray, coefficients: Array, highest: IntArray, count: int) -> IntArray:
        """Return up to `count` new terms beside the chosen ones, favouring large terms and important inputs.

        A step of two passes over the terms that an even or an odd function lacks.
        """
        parents, squares = self.indices[chosen[1:]], np.square(coefficients[1:])
        shares = np.einsum("t,tj->j", squares, parents > 0) / squares.sum() + 1e-6
        entries = parents + NEIGHBOUR_STEPS[:, None, None]
        promise = squares[:, None] * np.stack([shares, shares**2 / 4, np.ones_like(shares)])[:, None, :]
        unit_keys = index_keys(np.eye(len(shares), dtype=np.int16))
        keys = (index_keys(parents)[:, None] + NEIGHBOUR_STEPS[:, None, None] * unit_keys).ravel()
        places = np.flatnonzero((entries >= 0) & (entries <= highest))
        places = places[self._places(keys[places]) < 0]
        _, first, inverse = np.unique(keys[places], return_index=True, return_inverse=True)
        best = np.argsort(-np.bincount(inverse, promise.ravel()[places]), kind="stable")[:count]
        step, parent, column = np.unravel_index(np.sort(places[first[best]]), entries.shape)
        new = parents[parent]
        new[np.arange(len(new)), column] += NEIGHBOUR_STEPS[step]
        return new

    def _places(self, keys: IntArray) -> IntArray:
        own, order = self._sorted_keys
        nearest = np.minimum(own.searchsorted(keys), len(self) - 1)
        return np.where(own[nearest] == keys, order[nearest], -1)

    @cached_property
    def _sorted_keys(self) -> tuple[IntArray, IntArray]:
        keys = index_keys(self.indices)
        order = keys.argsort()
        return keys[order], order


def first_candidates(highest: IntArray, rows: int) -> Candidates:
    """Return where the automatic basis starts: a hyperbolic set as large as this many rows can choose from."""
    return _first_candidates(tuple(highest.tolist()), 2 ** math.ceil(math.log2(min(rows, MOST_FIRST_TERMS))))


@lru_cache(maxsize=32)
def _first_candidates(limits: tuple[int, ...], rows: int) -> Candidates:
    most, degree = min(FIRST_TERMS_A_ROW * rows, MOST_FIRST_TERMS), FIRST_DEGREES[0]
    for higher in FIRST_DEGREES[1:]:
        if higher > rows / 2 or degree_set_size(limits, higher, FIRST_Q_NORM) > most:
            break
        degree = higher
    indices = degree_set(limits, degree, FIRST_Q_NORM)
    # An interaction whose inputs have no effect of their own is nobody's neighbour, so it must be there from the start.
    if rows >= ROWS_FOR_ALL_PAIRS and degree_set_size(limits, 2) <= MOST_FIRST_TERMS:
        indices = merged([indices, degree_set(limits, 2)])[0]
    return Candidates.sorted(indices)


@compiled
def _hurdles(factors: IntArray, totals: IntArray, column_of: IntArray, chosen: IntArray) -> Array:
    count, width = factors.shape
    deepest = 0
    for term in range(count):
        deepest = totals[term] if totals[term] > deepest else deepest
    kinds, hurdles = np.empty(count, np.int64), np.empty(count)
    found, mass = np.zeros((deepest + 1) * (width + 1)), np.zeros((deepest + 1) * (width + 1))
    uses, column_uses, inside = np.zeros(len(column_of)), np.zeros(column_of[-1] + 1), np.zeros(count)
    for term in chosen:
        inside[term] = 1.0
        for place in range(width):
            factor = factors[term, place]
            if factor:
                uses[factor] += 1
                column_uses[column_of[factor]] += 1
    for term in range(count):
        weight, active, own = 1.0, 0, inside[term]
        for place in range(width):
            factor = factors[term, place]
            if factor:
                weight *= UNSEEN_FACTOR + uses[factor] - own + SHARED_INPUT * (column_uses[column_of[factor]] - own)
                active += 1
        kinds[term], hurdles[term] = totals[term] * (width + 1) + active, weight
        found[kinds[term]] += own
        mass[kinds[term]] += weight * (1 - own)
    for term in range(1, count):
        kind, own, weight = kinds[term], inside[term], hurdles[term]
        odds = (found[kind] - own + UNSEEN_KIND / totals[term]) * weight / (mass[kind] + own * weight)
        hurdles[term] = LEAST_HURDLE + HURDLE_SLOPE * np.log(1 + 1 / odds)
    return hurdles
