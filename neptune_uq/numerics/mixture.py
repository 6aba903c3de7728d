"""Mixtures of Gaussians: proposals for chains and for importance sampling."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array

# A bound on the time. Each iteration gives a valid mixture, and a better one.
MOST_ITERATIONS = 40
# Expectation-maximisation stops when the mean log density gains less than this.
SMALL_GAIN = 2e-3


def log_sum_exp(terms: Array) -> Array:
    """Return log(sum(exp(terms))) over the first axis. It is far quicker than SciPy's on small arrays."""
    peak = terms.max(axis=0)
    return peak + np.log(np.exp(terms - peak).sum(axis=0))


def log_standard_normal(z: Array) -> Array:
    """Return the log density of each row under independent standard normals."""
    return -0.5 * (np.einsum("ij,ij->i", z, z) + z.shape[1] * math.log(2 * math.pi))


def effective_count(weights: Array) -> float:
    """Return the number of equally weighted points that weighted ones are worth."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


@dataclass(frozen=True)
class Mixture:
    """Components with Cholesky `factors` of their covariances. Finite `dof` gives them Student's heavy tails."""

    weights: Array
    means: Array
    factors: Array
    dof: float = math.inf

    @cached_property
    def _whiteners(self) -> Array:
        return np.linalg.inv(self.factors)

    @cached_property
    def _log_scales(self) -> Array:
        dimension, nu = self.means.shape[1], self.dof
        constant = -dimension / 2 * math.log(2 * math.pi)
        if nu < math.inf:
            constant += math.lgamma((nu + dimension) / 2) - math.lgamma(nu / 2) - dimension / 2 * math.log(nu / 2)
        return constant + np.log(self.weights) - np.log(np.diagonal(self.factors, axis1=1, axis2=2)).sum(axis=1)

    def log_terms(self, z: Array) -> Array:
        """Return the log of each component's weighted density, (components, points)."""
        squares = np.empty((len(self.weights), len(z)))
        for square, mean, whitener in zip(squares, self.means, self._whiteners):
            white = whitener @ (z - mean).T
            np.einsum("ij,ij->j", white, white, out=square)
        if self.dof < math.inf:
            squares = (self.dof + z.shape[1]) * np.log1p(squares / self.dof)
        return self._log_scales[:, None] - squares / 2

    def log_density(self, z: Array) -> Array:
        terms = self.log_terms(z)
        return log_sum_exp(terms) if len(terms) > 1 else terms[0]

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Return independent points."""
        owners = rng.choice(len(self.weights), count, p=self.weights)
        z = rng.standard_normal((count, self.means.shape[1]))
        if self.dof < math.inf:
            z *= np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        for component, (mean, factor) in enumerate(zip(self.means, self.factors)):
            owned = owners == component
            z[owned] = mean + z[owned] @ factor.T
        return z


def fit_mixture(z: Array, weights: Array, rng: np.random.Generator, *, most: int = 16) -> Mixture:
    """Return a mixture of weighted points, doubling its components for as long as Akaike's criterion gains."""
    kept = weights > 1e-8 * weights.max()
    z, weights = z[kept], weights[kept] / weights[kept].sum()
    count, dimension = effective_count(weights), z.shape[1]
    # Twice Akaike's charge, since points from a chain count for less than they seem to.
    charge = (dimension + 1) * (dimension + 2) / count
    best = _from_shares(z, weights[None], count)
    best_score = weights @ best.log_density(z) - charge
    components = 2
    while components <= min(most, count / (6 * (dimension + 1))):
        mixture, fit = _maximised(z, weights, _first_owners(z, weights, best, components, rng), count)
        score = fit - charge * len(mixture.weights)
        if score <= best_score:
            break
        best, best_score, components = mixture, score, 2 * components
    return best


def _first_owners(z: Array, weights: Array, previous: Mixture, components: int, rng: np.random.Generator) -> Array:
    """Cut each component in two, along the direction in which its points look least like one Gaussian."""
    owners = previous.log_terms(z).argmax(axis=0)
    halves = np.zeros(len(z), int)
    for component, (mean, whitener) in enumerate(zip(previous.means, previous._whiteners)):
        owned = np.flatnonzero(owners == component)
        if len(owned):
            white, shares = (z[owned] - mean) @ whitener.T, weights[owned] / weights[owned].sum()
            directions = np.vstack([np.eye(z.shape[1]), rng.standard_normal((24, z.shape[1]))])
            along = white @ (directions / np.linalg.norm(directions, axis=1, keepdims=True)).T
            squares = along * along
            # Kurtosis less squared skewness is least for two separate clumps, whatever their shares.
            clumped = shares @ (squares * squares) - (shares @ (squares * along)) ** 2
            halves[owned] = along[:, clumped.argmin()] > 0
    return np.eye(components)[2 * owners + halves].T


def _maximised(z: Array, weights: Array, responsibilities: Array, count: float) -> tuple[Mixture, float]:
    fit = -math.inf
    for _ in range(MOST_ITERATIONS):
        mixture = _from_shares(z, responsibilities * weights, count)
        terms = mixture.log_terms(z)
        density = log_sum_exp(terms)
        responsibilities, last, fit = np.exp(terms - density), fit, float(weights @ density)
        if abs(fit - last) < SMALL_GAIN:
            break
    return mixture, fit


def _from_shares(z: Array, shares: Array, count: float) -> Mixture:
    """Return the mixture whose components hold these shares of each point. One with too few points is dropped."""
    dimension, totals = z.shape[1], shares.sum(axis=1)
    kept = (totals * count >= 2 * (dimension + 1)) | (totals == totals.max())
    shares, totals = shares[kept] / totals[kept, None], totals[kept]
    means = shares @ z
    covariances = np.array([(share * (z - mean).T) @ (z - mean) for share, mean in zip(shares, means)])
    variances = np.einsum("kii->ki", covariances)
    # Too few points span too few directions; a little of the diagonal keeps every one open.
    variances += variances * (1e-12 if count > 2 * dimension else 0.1) + 1e-28
    return Mixture(totals / totals.sum(), means, np.linalg.cholesky(covariances))
