"""Designs that are built for a given number of points."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.designs.sequences import Halton

PointSet: TypeAlias = Callable[[int, int, int, IntArray], Array]
"""Takes entropy, the set's size, the dimension and consecutive row numbers, and returns those rows."""

# A design with no size grows by sets that double its length, from this one.
FIRST_BLOCK = 2
# The search for a lattice's multiplier visits about this many coordinates, and never fewer than a few candidates.
SEARCH_WORK = 2e7
FEWEST_CANDIDATES, MOST_CANDIDATES = 4, 256


@dataclass(frozen=True)
class Blocks:
    """Independent point sets, end to end: all of one `size` or, without one, each as large as all before it."""

    key: str
    point_set: PointSet = field(compare=False, repr=False)
    size: int | None

    def points(self, entropy: int, start: int, stop: int, dimension: int) -> Array:
        points = np.empty((stop - start, dimension))
        row = start
        while row < stop and dimension:
            first, size = self._block_holding(row)
            end = min(stop, first + size)
            rows = np.arange(row - first, end - first)
            points[row - start : end - start] = self.point_set(entropy + (first << 64), size, dimension, rows)
            row = end
        return points

    def _block_holding(self, row: int) -> tuple[int, int]:
        if self.size:
            return row - row % self.size, self.size
        first = 1 << int(row).bit_length() >> 1
        return (0, FIRST_BLOCK) if row < FIRST_BLOCK else (first, first)


def latin_hypercube(entropy: int, size: int, dimension: int, rows: IntArray) -> Array:
    """One point in each of `size` equal slices of every input (McKay, Beckman and Conover, 1979)."""
    return _whole_hypercube(entropy, size, dimension)[rows]


@functools.lru_cache(maxsize=64)
def _whole_hypercube(entropy: int, size: int, dimension: int) -> Array:
    from scipy.stats import qmc

    return qmc.LatinHypercube(dimension, rng=np.random.default_rng(entropy)).random(size)


def hammersley(entropy: int, size: int, dimension: int, rows: IntArray) -> Array:
    """Evenly spaced in the first input, with a random shift, and scrambled Halton points in the rest."""
    first = (rows / size + np.random.default_rng([entropy, size]).random()) % 1
    return np.column_stack([first, Halton().points(entropy, int(rows[0]), int(rows[-1]) + 1, dimension - 1)])


def korobov_lattice(entropy: int, size: int, dimension: int, rows: IntArray) -> Array:
    """Korobov's rank-1 lattice, with generator (1, a, a^2, ...) modulo `size`, shifted at random."""
    generator = korobov_generator(size, dimension)
    return (np.outer(rows, generator) % size / size + np.random.default_rng(entropy).random(dimension)) % 1


@functools.lru_cache(maxsize=256)
def korobov_generator(size: int, dimension: int) -> IntArray:
    """Return the best generator found, judged by the worst-case error for smooth periodic functions."""
    multipliers = np.arange(1, size // 2 + 2)
    multipliers = multipliers[np.gcd(multipliers, size) == 1]
    affordable = int(np.clip(SEARCH_WORK / (size * dimension), FEWEST_CANDIDATES, MOST_CANDIDATES))
    if len(multipliers) > affordable:
        multipliers = np.random.default_rng(size).choice(multipliers, affordable, replace=False)
    generators = [np.array([pow(int(a), k, size) for k in range(dimension)]) for a in multipliers]
    return min(generators, key=lambda generator: _worst_case_error(generator, size))


def _worst_case_error(generator: IntArray, size: int) -> float:
    """Return 1 plus the weighted P_2 criterion (Sloan and Joe, 1994): the squared error for the worst such function."""
    rows = np.arange(size)
    bernoulli = (rows / size) ** 2 - rows / size + 1 / 6
    # Equal weights, since nothing says which inputs matter; small, so that pairs of inputs count most.
    factors = 1 + 6 / len(generator) * bernoulli
    product = np.ones(size)
    for step in generator:
        product *= factors[rows * step % size]
    return float(product.mean())
