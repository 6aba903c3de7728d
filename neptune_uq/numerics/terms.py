"""Compiled products of one-variable polynomials.

Rows of data are cut into blocks that fit the cache. A *table*, (blocks, factors, block length), holds each one-variable
polynomial at each row; factor 0 is 1 on real rows and 0 on the padding. A term is a list of factors, padded with zeros
on the left. Every sum runs in a fixed order on one thread, so results do not depend on the BLAS or its threads.
"""

import numpy as np
from numba import njit

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.compiling import cached_njit

# Points are taken in blocks, so that a block's table of factors stays in the cache.
LONGEST_BLOCK = 512
# A multiple of the widest unrolled vector loop, so that no loop ends in scalar steps.
BLOCK_MULTIPLE = 32
EVALUATION_BLOCK = 256

compiled = cached_njit(nogil=True, fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")


class Terms:
    """Multi-indices, with the factors of each and the degree that each column's table must reach."""

    def __init__(self, indices: IntArray) -> None:
        self.indices = plain_array(indices, np.int16)
        self.degrees: IntArray = self.indices.max(axis=0).astype(np.int64)
        self.factors: IntArray = _factors(self.indices, self.degrees)

    def sort(self) -> IntArray:
        """Put side by side the terms that differ only in their last factor, which share work. Return the order."""
        order = np.lexsort(self.factors.T[::-1])
        self.indices, self.factors = self.indices[order], self.factors[order]
        return order

    def table(self, recurrences: Array, z: Array) -> Array:
        """Return the table of these terms' factors at variables z."""
        blocks = max(-(-len(z) // LONGEST_BLOCK), 1)
        length = -(-len(z) // (blocks * BLOCK_MULTIPLE)) * BLOCK_MULTIPLE
        table = np.empty((blocks, self.degrees.sum() + 1, length))
        z = plain_array(z)
        for block in range(blocks):
            _tabulate(recurrences, self.degrees, z, block * length, table[block])
        return table

    def matrix(self, recurrences: Array, z: Array) -> Array:
        """Return every term at variables z, (rows, terms)."""
        table, count = self.table(recurrences, z), len(self)
        columns = np.empty((len(table), count, table.shape[2]))
        fill_columns(table, table[:, 0].copy(), self.factors, np.arange(count), np.arange(count), columns)
        return columns.transpose(1, 0, 2).reshape(count, -1)[:, : len(z)].T

    def combine(self, recurrences: Array, z: Array, coefficients: Array) -> Array:
        """Return the sum of these terms at variables z, for one vector of coefficients."""
        values = np.empty(len(z))
        _combine(recurrences, self.degrees, self.factors, plain_array(coefficients), plain_array(z), values)
        return values

    def __len__(self) -> int:
        return len(self.indices)


def plain_array(values: Array, dtype: type = np.float64) -> Array:
    """Return a contiguous, writeable array: any other kind would be compiled for afresh."""
    values = np.ascontiguousarray(values, dtype)
    return values if values.flags.writeable else values.copy()


@compiled
def _factors(indices: IntArray, degrees: IntArray) -> IntArray:
    count, dimension = indices.shape
    width = 1
    for term in range(count):
        active = 0
        for column in range(dimension):
            active += indices[term, column] > 0
        width = active if active > width else width
    last = 0
    for column in range(dimension):
        last += degrees[column]
    factors = np.empty((count, width), np.int32)
    for term in range(count):
        place, offset = width, last
        for column in range(dimension - 1, -1, -1):
            offset -= degrees[column]
            if indices[term, column]:
                place -= 1
                factors[term, place] = offset + indices[term, column]
        for unused in range(place):
            factors[term, unused] = 0
    return factors


@compiled
def _tabulate(recurrences: Array, degrees: IntArray, z: Array, start: int, table: Array) -> None:
    length, factor = table.shape[1], 1
    for n in range(length):
        table[0, n] = start + n < len(z)
    for column in range(len(degrees)):
        if degrees[column] == 0:
            continue
        # The first polynomial is the variable itself, standardised, and the others are found from it.
        shift, scale = recurrences[column, 0, 0], recurrences[column, 0, 1]
        mean, std, first = recurrences[column, 1, 0], recurrences[column, 2, 1], factor
        for n in range(length):
            table[first, n] = ((z[start + n, column] - shift) / scale - mean) / std if start + n < len(z) else 0.0
        for k in range(1, degrees[column]):
            centre, spread = recurrences[column, k + 1, 0] - mean, recurrences[column, k + 1, 1]
            inverse = 1 / recurrences[column, k + 2, 1]
            t, before = table[first], table[factor - 1 if k > 1 else 0]
            current, following = table[factor], table[factor + 1]
            for n in range(length):
                following[n] = ((std * t[n] - centre) * current[n] - spread * before[n]) * inverse
            factor += 1
        factor += 1


@njit(inline="always")
def multiply_factors(table: Array, factors: IntArray, term: int, count: int, start: Array, product: Array) -> None:
    """Set `product` to `start` times the first `count` factors of a term."""
    last = table[factors[term, count - 1] if count else 0]
    for n in range(len(product)):
        product[n] = start[n] * last[n]
    for place in range(count - 1):
        if factors[term, place]:
            factor = table[factors[term, place]]
            for n in range(len(product)):
                product[n] *= factor[n]


@njit(inline="always")
def same_prefix(factors: IntArray, term: int, other: int) -> bool:
    """Whether two terms differ only in their last factor."""
    same = True
    for place in range(factors.shape[1] - 1):
        same &= factors[term, place] == factors[other, place]
    return same


@compiled
def fill_columns(
    table: Array, scales: Array, factors: IntArray, terms: IntArray, slots: IntArray, columns: Array
) -> None:
    """Write terms' values, times each row's scale, into slots of `columns`, (blocks, slots, block length)."""
    for block in range(len(table)):
        rows = table[block]
        for k in range(len(terms)):
            multiply_factors(rows, factors, terms[k], factors.shape[1], scales[block], columns[block, slots[k]])


@compiled
def _combine(recurrences: Array, degrees: IntArray, factors: IntArray, weights: Array, z: Array, out: Array) -> None:
    height, width = 1, factors.shape[1]
    for degree in degrees:
        height += degree
    length = EVALUATION_BLOCK if len(z) > 2 * BLOCK_MULTIPLE else 2 * BLOCK_MULTIPLE
    table, scratch = np.empty((height, length)), np.empty((3, length))
    total, inner, product = scratch[0], scratch[1], scratch[2]
    for start in range(0, len(z), length):
        _tabulate(recurrences, degrees, z, start, table)
        for n in range(length):
            total[n] = inner[n] = 0.0
        for term in range(len(factors)):
            weight, last = weights[term], factors[term, width - 1]
            for n in range(length):
                inner[n] += weight * table[last, n]
            if term + 1 == len(factors) or not same_prefix(factors, term, term + 1):
                multiply_factors(table, factors, term, width - 1, inner, product)
                for n in range(length):
                    total[n] += product[n]
                    inner[n] = 0.0
        for n in range(length if start + length < len(z) else len(z) - start):
            out[start + n] = total[n]
