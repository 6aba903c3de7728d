"""Orthonormal polynomials of one variable, held as their three-term recurrence.

    spreads[k + 1] p[k + 1](t) = (t - centres[k]) p[k](t) - spreads[k] p[k - 1](t),    p[0] = 1,  spreads[0] = 0.

The weight is a probability distribution, so centres[0] is its mean and spreads[1] its standard deviation.
"""

from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable

# The degree of the largest rule of a sparse grid, with 129 nodes.
HIGHEST_DEGREE = 128
# A recurrence worked out from points ends at the degree where round-off leaves it less orthogonal than this.
ORTHOGONALITY = 1e-11


@storable("polynomials")
@dataclass(frozen=True, eq=False)
class Polynomials:
    """A family up to degree `highest`, which is lower for a distribution with few values."""

    family: str
    centres: Array
    spreads: Array

    @property
    def highest(self) -> int:
        return len(self.centres) - 1

    def values(self, t: Array, degree: int) -> Array:
        """Return the polynomials up to `degree`, (points, degree + 1)."""
        p = np.ones((degree + 1, len(t)))
        for k in range(degree):
            p[k + 1] = ((t - self.centres[k]) * p[k] - self.spreads[k] * p[k - 1]) / self.spreads[k + 1]
        return p.T

    def jacobi_matrix(self, size: int) -> Array:
        """Return E[t p_i p_j] for the first `size` polynomials."""
        beside = self.spreads[1:size]
        return np.diag(self.centres[:size]) + np.diag(beside, 1) + np.diag(beside, -1)

    def gauss(self, count: int) -> tuple[Array, Array]:
        """Return nodes, and weights that sum to 1, exact up to degree 2 count - 1. There are at most highest + 1."""
        count = min(count, self.highest + 1)
        nodes = np.linalg.eigvalsh(self.jacobi_matrix(count))
        # Christoffel's formula keeps the digits of the tiny weights in the tails, which eigenvectors lose.
        weights = 1 / np.square(self.values(nodes, count - 1)).sum(axis=1)
        return nodes, weights / weights.sum()


def _degrees(highest: int = HIGHEST_DEGREE) -> Array:
    return np.arange(min(highest, HIGHEST_DEGREE) + 1.0)


def hermite() -> Polynomials:
    """For a standard normal variable."""
    return Polynomials("Hermite", 0 * _degrees(), np.sqrt(_degrees()))


def legendre() -> Polynomials:
    """For a uniform variable on [-1, 1]."""
    k = _degrees()
    return Polynomials("Legendre", 0 * k, k / np.sqrt(np.abs(4 * k**2 - 1)))


def laguerre(shape: float) -> Polynomials:
    """For a gamma variable of this shape and unit scale."""
    k = _degrees()
    return Polynomials("Laguerre", 2 * k + shape, np.sqrt(np.abs(k * (k + shape - 1))))


def jacobi(alpha: float, beta: float) -> Polynomials:
    """For a beta variable on [0, 1], with density proportional to t**(alpha - 1) (1 - t)**(beta - 1)."""
    total, k = alpha + beta, _degrees()[1:]
    centres = 0.5 + (alpha - beta) * (total - 2) / (2 * (2 * k + total - 2) * (2 * k + total))
    # The general formulas are 0/0 in their first entries for some shapes, so the mean and variance stand there.
    k = k[1:]
    n = 2 * k + total - 2
    squares = k * (k + alpha - 1) * (k + beta - 1) * (k + total - 2) / (n**2 * (n**2 - 1))
    variance = alpha * beta / (total**2 * (total + 1))
    return Polynomials("Jacobi", np.r_[alpha / total, centres], np.sqrt(np.r_[0, variance, squares]))


def charlier(mean: float) -> Polynomials:
    """For a Poisson variable."""
    return Polynomials("Charlier", _degrees() + mean, np.sqrt(_degrees() * mean))


def krawtchouk(trials: int, probability: float) -> Polynomials:
    """For a binomial variable."""
    k, p = _degrees(trials if 0 < probability < 1 else 0), probability
    return Polynomials("Krawtchouk", p * (trials - k) + k * (1 - p), np.sqrt(k * p * (1 - p) * (trials - k + 1)))


def from_measure(points: Array, weights: Array) -> Polynomials:
    """For any distribution, given as points with weights, by Stieltjes's procedure.

    It ends at the degree where the points run out or round-off spoils orthogonality.
    """
    root = np.sqrt(weights / weights.sum())
    before, current = np.zeros_like(root), root
    centres, spreads = [float((points * root**2).sum())], [0.0]
    for _ in range(min(HIGHEST_DEGREE, len(np.unique(points[weights > 0])) - 1)):
        following = (points - centres[-1]) * current - spreads[-1] * before
        spread = float(np.sqrt(np.square(following).sum()))
        if not abs((following * root).sum()) < ORTHOGONALITY * spread:
            break
        before, current = current, following / spread
        centres.append(float((points * current**2).sum()))
        spreads.append(spread)
    return Polynomials("numerical", np.array(centres), np.array(spreads))
