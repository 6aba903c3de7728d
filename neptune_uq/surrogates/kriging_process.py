"""A Gaussian process on plain arrays, whose inputs have a spread of order one."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.linalg import qr

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.kinds import storable
from neptune_uq.numerics.shares import ROUND_OFF, Reference
from neptune_uq.surrogates.kriging_kernels import KERNELS, correlation, correlation_with_slopes
from neptune_uq.surrogates.kriging_likelihood import (
    NUGGET,
    Conditioned,
    Observations,
    conditioned,
    most_likely,
    smallest_nugget,
    typical_length,
)

Trend: TypeAlias = float | Literal["constant", "linear", "quadratic"]
"""A number is a known mean (simple kriging). "constant" is ordinary kriging, and the others are universal."""

# The lengths are found on this many rows first, and then refined on four times as many at a time.
FIRST_ROWS = 200
SEARCH_COLUMNS = 6
NOISELESS = -18.0
# Numbers in a block of correlations that stays in the processor's cache.
BLOCK_ENTRIES = 2**16


@storable("gaussian_process")
@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianProcess:
    """A fitted process. A field's entries share one kernel, and each has its own amplitude.

    `left_out` is each value minus its prediction from the other points. With a cheaper fidelity, the process is what
    remains after `lower_weight` times that one's prediction.
    """

    kernel: str
    trend: Trend
    parameters: Array
    seen: Observations = field(repr=False)
    reference: Reference = field(repr=False)
    shape: tuple[int, ...]
    trend_terms: IntArray = field(repr=False)
    trend_coefficients: Array = field(repr=False)
    weights: Array = field(repr=False)
    amplitudes: Array = field(repr=False)
    lower_weight: float
    left_out: Array = field(repr=False)

    @property
    def lengths(self) -> Array:
        return np.exp(self.parameters[:NUGGET])

    @property
    def noise_variance(self) -> Array:
        """The fitted variance of one run about the process, for each entry."""
        return math.exp(self.parameters[NUGGET]) * self.amplitudes

    def __call__(self, x: Array) -> Array:
        """Return the mean prediction at each row of `x`."""
        found = self._basis(x) @ self.trend_coefficients
        for rows in self._blocks(len(x), BLOCK_ENTRIES):
            found[rows] += self._cross(x[rows]) @ self.weights
        return (self.reference.centre + self.reference.unit * found).reshape(len(x), *self.shape)

    def variance(self, x: Array) -> Array:
        """Return the variance of the prediction's error at each row of `x`, without the noise of a new run."""
        found = np.empty(len(x))
        for rows in self._blocks(len(x), 16 * BLOCK_ENTRIES):
            known, trend = self._explained(x[rows])
            found[rows] = 1 - np.einsum("ij,ij->j", known, known) + np.einsum("ij,ij->j", trend, trend)
        return np.outer(np.maximum(found, 0), self.amplitudes).reshape(len(x), *self.shape)

    def covariance(self, x: Array) -> Array:
        """Return the covariance of the errors at the rows of `x`, summed over a field's entries."""
        known, trend = self._explained(x)
        prior = correlation(self.kernel, x / self.lengths, x / self.lengths)
        return self.amplitudes.sum() * (prior - known.T @ known + trend.T @ trend)

    @cached_property
    def _conditioned(self) -> Conditioned:
        # Made on first use: the factor is large, and a saved surrogate rarely needs it.
        return conditioned(self.kernel, self.parameters, self.seen)

    def _blocks(self, count: int, entries: int) -> list[slice]:
        size = max(entries // len(self.weights), 32)
        return [slice(start, start + size) for start in range(0, count, size)]

    def _basis(self, x: Array) -> Array:
        return trend_basis(self.trend, x)[:, self.trend_terms]

    def _cross(self, x: Array) -> Array:
        if self.seen.has_slopes:
            return correlation_with_slopes(self.kernel, self.lengths, x, self.seen.x)
        return correlation(self.kernel, x / self.lengths, self.seen.x / self.lengths)

    def _explained(self, x: Array) -> tuple[Array, Array]:
        """Return factors of the variance that the runs remove, and of that which an estimated trend puts back."""
        fit = self._conditioned
        known = fit.whitened(self._cross(x).T)
        return known, np.linalg.solve(fit.trend_factor.T, self._basis(x).T) - fit.trend_axes.T @ known


def trend_basis(trend: Trend, x: Array) -> Array:
    """Return the trend's functions at each point. "quadratic" has no products of two different inputs."""
    powers = {"constant": 1, "linear": 2, "quadratic": 3}[trend] if isinstance(trend, str) else 0
    return np.column_stack([x[:, :0], *[np.ones(len(x)), x, x * x][:powers]])


def fit_process(
    x: Array,
    y: Array,
    *,
    kernel: str = "auto",
    trend: Trend = "constant",
    noise: float | Array | None = None,
    gradients: Array | None = None,
    lower: Array | None = None,
    start: GaussianProcess | None = None,
) -> GaussianProcess:
    """Return the most likely process through (points, columns) `x` and (points, ...) `y`.

    `noise` is the known variance of the runs, or of each; it is estimated if None. `gradients` is (points, columns).
    `lower` is a cheaper fidelity's prediction of `y`. `start` is an earlier fit, whose kernel is kept and refined.
    """
    values = y.reshape(len(x), -1)
    reference = Reference.of(values)
    if not isinstance(trend, str):
        reference = Reference(np.full(values.shape[1], float(trend)), float(np.abs(values - trend).max() or 1))
    measured = reference.measure(values)
    measured[:, ~reference.varies(np.square(measured).mean(axis=0))] = 0
    basis, variances = trend_basis(trend, x), np.broadcast_to(0.0 if noise is None else noise, len(x))
    if gradients is not None:
        measured = np.concatenate([measured, gradients.T.reshape(-1, 1) / reference.unit])
        # Central differences are exact for these polynomials.
        slopes = [(trend_basis(trend, x + step) - trend_basis(trend, x - step)) / 2 for step in np.eye(x.shape[1])]
        basis, variances = np.concatenate([basis, *slopes]), np.pad(variances, (0, gradients.size))
    terms = _independent_columns(basis)
    if len(terms) >= len(basis):
        raise StudyError(f'trend = "{trend}" has {basis.shape[1]} terms, and takes more runs than that, not {len(x)}.')
    seen = Observations(
        x=x,
        y=measured,
        basis=basis[:, terms],
        noise=variances / reference.unit / reference.unit if variances.any() else None,
        lower=None if lower is None else lower.reshape(len(x), -1) / reference.unit,
    )
    searched = _compressed(seen)
    fit = _search(searched, kernel, noise is None, start)
    fit = fit if searched is seen else conditioned(fit.kernel, fit.parameters, seen)
    spread = np.square(fit.residual).sum(axis=0) / fit.dof if seen.noise is None else np.array([fit.amplitude])
    return GaussianProcess(
        kernel=fit.kernel,
        trend=trend,
        parameters=fit.parameters,
        seen=seen,
        reference=reference,
        shape=y.shape[1:],
        trend_terms=terms,
        trend_coefficients=fit.trend_coefficients,
        weights=fit.weights,
        amplitudes=np.broadcast_to(spread, values.shape[1]) * reference.unit * reference.unit,
        lower_weight=fit.lower_weight,
        left_out=(fit.left_out_residuals() * reference.unit).reshape(y.shape),
    )


def _independent_columns(basis: Array) -> IntArray:
    if basis.shape[1] <= 1:
        return np.arange(basis.shape[1])
    triangle, order = qr(basis, mode="r", pivoting=True)
    sizes = np.abs(triangle.diagonal())
    return np.sort(order[: np.count_nonzero(sizes > 1e-9 * sizes[0])])


def _compressed(seen: Observations) -> Observations:
    """Return a field's leading components, which say as much about the lengths as all its entries do."""
    if seen.y.shape[1] <= SEARCH_COLUMNS:
        return seen
    own = (seen.y if seen.lower is None else seen.y - seen.lower)[:FIRST_ROWS]
    axes = np.linalg.svd(own - own.mean(axis=0), full_matrices=False)[2][:SEARCH_COLUMNS].T
    return replace(seen, y=seen.y @ axes, lower=None if seen.lower is None else seen.lower @ axes)


def _search(seen: Observations, kernel: str, fit_nugget: bool, start: GaussianProcess | None) -> Conditioned:
    points, dimension = seen.x.shape
    kernels = [kernel] if kernel != "auto" else list(KERNELS)[: 3 if seen.has_slopes else None]
    first = np.array([math.log(typical_length(dimension))] * dimension + [-9.0 if fit_nugget else -99.0, 0.0])
    plain = np.linalg.lstsq(seen.basis, seen.y)[0]
    if seen.noise is None and np.abs(seen.y - seen.basis @ plain).max() <= ROUND_OFF:
        return conditioned(kernels[0], first, seen)
    if start is not None:
        return most_likely(conditioned(start.kernel, start.parameters, seen), fit_nugget, _tolerance(seen))
    enough = max(FIRST_ROWS, 12 * dimension, 3 * seen.basis.shape[1]) * points / len(seen.y)
    sizes = [points]
    while sizes[0] > 1.5 * enough:
        sizes.insert(0, math.ceil(max(sizes[0] / 4, enough)))
    order = np.random.default_rng(points).permutation(points)
    stages = [seen.at(order[:size]) for size in sizes[:-1]]
    stages = [stage for stage in stages if len(_independent_columns(stage.basis)) == seen.basis.shape[1]] + [seen]
    fit = _best_kernel(stages[0], kernels, first, fit_nugget)
    for stage in stages[1:]:
        fit = most_likely(conditioned(fit.kernel, fit.parameters, stage), fit_nugget, _tolerance(stage))
    if fit_nugget and smallest_nugget(len(seen.y)) + 2 < fit.parameters[NUGGET] < NOISELESS:
        # So small a nugget is most likely a local optimum for runs that have no noise at all.
        parameters = np.where(np.arange(len(first)) == len(first) + NUGGET, -99.0, fit.parameters)
        exact = most_likely(conditioned(fit.kernel, parameters, seen), False, _tolerance(seen))
        # Round-off blurs the likelihood this close to singular, so the left-out errors decide.
        return min(exact, fit, key=lambda found: float(np.square(found.left_out_residuals()).sum()))
    return fit


def _best_kernel(seen: Observations, kernels: list[str], first: Array, fit_nugget: bool) -> Conditioned:
    """Return the most likely fit, trying rougher kernels for as long as they do better."""
    shifts = np.outer(np.log([1 / 16, 1 / 4, 1, 4]), np.arange(len(first)) < len(first) + NUGGET)
    fit = min((conditioned(kernels[0], first + shift, seen) for shift in shifts), key=lambda fit: fit.loss)
    fit = most_likely(fit, fit_nugget, _tolerance(seen))
    for kernel in kernels[1:]:
        parameters = fit.parameters.copy()
        parameters[:NUGGET] += math.log(2)
        rougher = most_likely(conditioned(kernel, parameters, seen), fit_nugget, _tolerance(seen))
        if rougher.loss > fit.loss:
            break
        fit = rougher
    return fit


def _tolerance(seen: Observations) -> float:
    # A gain of this much in the log-likelihood shrinks the prediction error by about 0.2%.
    return 0.05 + 0.002 * len(seen.y)
