"""The restricted likelihood of a Gaussian process, and the search for its greatest value.

The covariance is amplitude * K, with K = R(lengths) + nugget * diag(R) + known noise / amplitude. With trend basis F,
P = K^-1 - K^-1 F (F' K^-1 F)^-1 F' K^-1 and weights w = P y, each parameter's derivative dK gives

    gradient      (trace(P dK) - w' dK w / amplitude) / 2
    information   (dK_a w)' P (dK_b w) / (2 amplitude)

The second, the average of the observed and expected information (Gilmour, Thompson and Cullis, 1995), comes almost free
with the first. Newton steps on it converge in about ten factorisations, where quasi-Newton methods take fifty or more.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable
from neptune_uq.surrogates.kriging_kernels import correlation_with_slopes, derivatives

# The parameters are the logarithms of each length, the nugget and the amplitude.
NUGGET, AMPLITUDE = -2, -1
LENGTH_RANGE = (1e-3, 1e5)
LARGEST_NUGGET = 1e3
# A weak log-normal prior keeps the lengths sensible where a few runs say little about them.
PRIOR_SPREAD = 3.0
LENGTH_STEP = 1.0
NUGGET_STEP = 4.0
MOST_STEPS = 60
MOST_HALVINGS = 4
DIFFERENCE_STEP = 0.01


@storable("kriging_observations")
@dataclass(frozen=True, kw_only=True)
class Observations:
    """What a process is conditioned on. `y` has a row for each point's value and, with gradients, for each slope.

    `basis` is the trend at those rows, `noise` their known variances, and `lower` a cheaper fidelity's prediction.
    """

    x: Array
    y: Array
    basis: Array
    noise: Array | None = None
    lower: Array | None = None

    @property
    def has_slopes(self) -> bool:
        return len(self.y) > len(self.x)

    def at(self, points: Array) -> "Observations":
        """Return the observations at some of the points."""
        rows = np.arange(len(self.y)).reshape(-1, len(self.x))[:, points].ravel()
        arrays = {name: getattr(self, name) for name in ("y", "basis", "noise", "lower")}
        return replace(self, x=self.x[points], **{k: v[rows] for k, v in arrays.items() if v is not None})


def typical_length(dimension: int) -> float:
    """Return the length at which two typical points of unit spread are neither alike nor unrelated."""
    return 1.5 * math.sqrt(dimension)


def smallest_nugget(rows: int) -> float:
    """Return the logarithm of the nugget that keeps the round-off of a factorisation harmless."""
    return math.log(4 * max(rows, 100) * np.finfo(float).eps)


class Conditioned:
    """One factorisation of K, with the trend solved for. It raises LinAlgError if K is not positive definite."""

    def __init__(self, kernel: str, parameters: Array, seen: Observations) -> None:
        self.kernel, self.parameters, self.seen = kernel, parameters.copy(), seen
        self.lengths, self.nugget = np.exp(parameters[:NUGGET]), math.exp(parameters[NUGGET])
        self.amplitude = math.exp(parameters[AMPLITUDE])
        matrix, self._slope = self._matrix(self.lengths)
        self._nuggets = matrix.diagonal() * (self.nugget / (1 + self.nugget))
        self._noise = np.zeros(len(matrix)) if seen.noise is None else seen.noise / self.amplitude
        matrix.flat[:: len(matrix) + 1] += self._noise
        self.factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError
        self.trend_axes, self.trend_factor = np.linalg.qr(self.whitened(seen.basis))
        y = self.whitened(seen.y)
        self.lower_weight = 0.0
        if seen.lower is not None:
            lower = self.whitened(seen.lower)
            varying = self._without_trend(lower)
            # The tie-break gives 1 where the cheaper fidelity is constant, and any weight would do.
            tie = 1e-20 * np.vdot(lower, lower) + 1e-300
            self.lower_weight = float((np.vdot(varying, y) + tie) / (np.vdot(varying, varying) + tie))
            y = y - self.lower_weight * lower
        self._whitened_y, self.residual = y, self._without_trend(y)
        self.dof = max(len(y) - seen.basis.shape[1] - (seen.lower is not None), 1)
        squares = np.vdot(self.residual, self.residual)
        if seen.noise is None:
            self.amplitude = max(squares / self.dof, 1e-100)
            self.parameters[AMPLITUDE] = math.log(self.amplitude)
        self._prior = (parameters[:NUGGET] - math.log(typical_length(len(self.lengths)))) / PRIOR_SPREAD
        volume = np.log(self.factor.diagonal()).sum() + np.log(np.abs(self.trend_factor.diagonal())).sum()
        misfit = squares / self.amplitude + self.dof * math.log(self.amplitude) + self._prior @ self._prior
        self.loss = float(volume + misfit / 2)

    def whitened(self, columns: Array, transposed: bool = False) -> Array:
        """Return L^-1 columns, where K = L L'."""
        return lapack.dtrtrs(self.factor, columns, lower=True, trans=transposed)[0] if columns.size else columns

    @cached_property
    def weights(self) -> Array:
        return self.whitened(self.residual, transposed=True)

    @property
    def trend_coefficients(self) -> Array:
        return np.linalg.solve(self.trend_factor, self.trend_axes.T @ self._whitened_y)

    @cached_property
    def precision(self) -> Array:
        """P, the precision of what the trend leaves."""
        lower = lapack.dpotri(self.factor, lower=True)[0]
        diagonal, trend = lower.diagonal().copy(), self.whitened(self.trend_axes, transposed=True)
        full = np.add(lower.T, lower, order="C")
        full.flat[:: len(full) + 1] = diagonal
        full -= trend @ trend.T
        return full

    def left_out_residuals(self) -> Array:
        """Return each value minus its prediction from the other points. A point's slopes are left out with it."""
        rows = np.arange(len(self.weights)).reshape(-1, len(self.seen.x)).T
        blocks = self.precision[rows[:, :, None], rows[:, None, :]]
        if not self.seen.has_slopes:
            return self.weights / np.maximum(blocks[:, 0], 1e-300)
        return np.linalg.solve(blocks, self.weights[rows])[:, 0]

    def gradient_and_information(self) -> tuple[Array, Array]:
        """Return the loss's gradient by the parameters, and an approximation to its Hessian."""
        weights, diagonal = self.weights, self.precision.diagonal()
        traces, pulls = self._by_differences() if self.seen.has_slopes else self._by_formula()
        signal = self.factor @ self.residual - self._noise[:, None] * weights
        traces = np.append(traces, [diagonal @ self._nuggets, self.dof - diagonal @ self._noise])
        pulls = np.concatenate([pulls, [self._nuggets[:, None] * weights, signal]])
        gradient = (traces - np.tensordot(pulls, weights) / self.amplitude) / 2
        white = self._without_trend(self.whitened(pulls.transpose(1, 2, 0).reshape(len(weights), -1)))
        white = white.reshape(-1, len(traces))
        information = white.T @ white / (2 * self.amplitude)
        lengths = np.arange(len(self.lengths))
        gradient[lengths] += self._prior / PRIOR_SPREAD
        information[lengths, lengths] += PRIOR_SPREAD**-2
        return gradient, information

    def _without_trend(self, whitened: Array) -> Array:
        return whitened - self.trend_axes @ (self.trend_axes.T @ whitened)

    def _matrix(self, lengths: Array) -> tuple[Array, Array]:
        """Return K without the known noise, and dk/ds where the formula for the gradient needs it."""
        x = self.seen.x
        if self.seen.has_slopes:
            matrix, slope = correlation_with_slopes(self.kernel, lengths, x, x, both=True), np.empty(0)
        else:
            matrix, slope = derivatives(self.kernel, x / lengths, x / lengths, 1)
            np.fill_diagonal(slope, 0)
        matrix.flat[:: len(matrix) + 1] *= 1 + self.nugget
        return matrix, slope

    def _by_formula(self) -> tuple[Array, Array]:
        """Return trace(P dK) and dK w for each length: dK = -2 k'(s) (z_i - z_j)^2, expanded into products."""
        z, weights = self.seen.x / self.lengths, self.weights
        powers = np.column_stack([np.ones(len(z)), z, z * z])
        linear, square = slice(1, 1 + z.shape[1]), slice(1 + z.shape[1], None)
        sums = (self.precision * self._slope) @ powers[:, : linear.stop]
        traces = -4 * (z * (z * sums[:, :1] - sums[:, linear])).sum(axis=0)
        moments = self._slope @ (powers[:, :, None] * weights[:, None]).reshape(len(z), -1)
        moments, z = moments.reshape(*powers.shape, -1), z[:, :, None]
        return traces, -2 * (z * z * moments[:, :1] - 2 * z * moments[:, linear] + moments[:, square]).swapaxes(0, 1)

    def _by_differences(self) -> tuple[Array, Array]:
        traces, pulls = [], []
        for stretch in np.exp(DIFFERENCE_STEP * np.eye(len(self.lengths))):
            change = self._matrix(self.lengths * stretch)[0] - self._matrix(self.lengths / stretch)[0]
            traces.append(np.vdot(self.precision, change))
            pulls.append(change @ self.weights)
        return np.array(traces) / (2 * DIFFERENCE_STEP), np.array(pulls) / (2 * DIFFERENCE_STEP)


def conditioned(kernel: str, parameters: Array, seen: Observations) -> Conditioned:
    """Return the factorisation, with the nugget raised as far as round-off demands."""
    parameters = parameters.copy()
    parameters[NUGGET] = max(parameters[NUGGET], smallest_nugget(len(seen.y)))
    while True:
        try:
            return Conditioned(kernel, parameters, seen)
        except np.linalg.LinAlgError:
            if parameters[NUGGET] > 0:
                raise
            parameters[NUGGET] += math.log(10)


def most_likely(fit: Conditioned, fit_nugget: bool, tolerance: float) -> Conditioned:
    """Return the fit after Newton steps, which stop when the log-likelihood gains less than `tolerance`."""
    count = len(fit.lengths)
    lowest = np.array([math.log(LENGTH_RANGE[0])] * count + [smallest_nugget(len(fit.seen.y)), -250])
    highest = np.array([math.log(LENGTH_RANGE[1])] * count + [math.log(LARGEST_NUGGET), 250])
    longest = np.array([LENGTH_STEP] * count + [NUGGET_STEP, NUGGET_STEP])
    for _ in range(MOST_STEPS):
        gradient, information = fit.gradient_and_information()
        free = np.where(gradient > 0, fit.parameters > lowest, fit.parameters < highest)
        free[NUGGET] &= fit_nugget
        # The information lacks the curvature of the exponential, which is of the gradient's size. Adding it also keeps
        # the step finite along a parameter that has ceased to matter.
        curvature = information + np.diag(np.abs(gradient) / longest + 1e-6)
        step = np.zeros(len(gradient))
        step[free] = -np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        if -(gradient @ step) < tolerance:
            break
        step /= max(np.abs(step / longest).max() / 2, 1)
        for halving in range(MOST_HALVINGS):
            trial = conditioned(fit.kernel, np.clip(fit.parameters + step / 3**halving, lowest, highest), fit.seen)
            if trial.loss < fit.loss:
                break
        else:
            break
        fit = trial
    return fit
