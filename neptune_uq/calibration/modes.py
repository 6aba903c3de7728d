"""Point estimates, and the Gaussian approximation of the posterior about its mode."""

from collections.abc import Callable

import numpy as np

from neptune_uq.calibration.likelihood import ERROR_LIMIT, Likelihood
from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.numerics.mixture import Mixture, log_standard_normal

LogDensity = Callable[[Array], Array]

# In normal variables, the end of a bounded input's range, and the furthest that an unbounded one is followed.
AT_A_BOUND = 5.5
FAR_OUT = 30.0
STARTS = 3
FEW_VALUES = 200
WIDER = 1.4
RAISES = np.linspace(0, 1, 21)


def maximise(objective: LogDensity, start: Array, factor: Array, step: float = 1e-3) -> tuple[Array, float]:
    """Return the local maximum near `start`, and its value. `factor` is a guess at the peak's covariance factor."""
    from scipy.optimize import minimize

    if not len(start):
        return start, float(objective(start[None])[0])
    stencil = step * np.vstack([np.zeros(len(start)), np.eye(len(start)), -np.eye(len(start))])
    level = float(objective(start[None])[0])

    def loss(v: Array) -> tuple[float, Array]:
        # The value and its whole gradient make one batch.
        values = objective(start + (v + stencil) @ factor.T)
        if not np.isfinite(values[0]):
            return 1e3 + abs(level), np.zeros(len(v))
        ahead, behind = np.where(np.isfinite(values), values, values[0])[1:].reshape(2, -1)
        return level - values[0], (behind - ahead) / (2 * step)

    options = {"maxcor": 30, "ftol": 1e-12, "gtol": 1e-5, "maxfun": 150 + 10 * len(start)}
    found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return start + factor @ found.x, level - float(found.fun)


def curvature(objective: LogDensity, peak: Array, factor: Array, step: float = 0.1) -> Array:
    """Return minus the Hessian at `peak`, by central differences along the columns of `factor`."""
    first, second = np.triu_indices(len(peak))
    axes = step * factor.T
    along, across = axes[first] + axes[second], axes[first] - axes[second]
    values = objective(peak + np.vstack([along, -along, across, -across])).reshape(4, -1)
    hessian = np.zeros((len(peak), len(peak)))
    with np.errstate(invalid="ignore"):
        differences = np.nan_to_num(values[2] + values[3] - values[0] - values[1], posinf=0, neginf=0)
    hessian[first, second] = hessian[second, first] = differences / (4 * step**2)
    whitener = np.linalg.inv(factor)
    return whitener.T @ hessian @ whitener


def require_finite(values: Array) -> None:
    """Stop if no point has a likelihood."""
    if not np.isfinite(values).any():
        raise StudyError(
            f"the model gave no finite value of the measured outputs at any of {len(values)} points drawn from the "
            "prior, so there is nothing to calibrate. Run one sample by itself to see why, or narrow the priors."
        )


def laplace(likelihood: Likelihood, rng: np.random.Generator) -> tuple[Mixture, float]:
    """Return the Gaussian about the highest mode that is found from several starts, and the log evidence it implies."""
    dimension = likelihood.dimension
    starts = np.vstack([np.zeros(dimension), rng.standard_normal((15 + 4 * dimension, dimension))])
    values = likelihood.log_posterior(starts)
    require_finite(values)
    factor = np.eye(dimension)
    best = [row for row in np.argsort(-values)[:STARTS] if np.isfinite(values[row])]
    peaks = [maximise(likelihood.log_posterior, starts[row], factor, 1e-5) for row in best]
    peak, height = max(peaks, key=lambda found: found[1])
    # The second pass takes its differences at the peak's own scale.
    for step in (1e-3, 0.1):
        precisions, axes = np.linalg.eigh(curvature(likelihood.log_posterior, peak, factor, step))
        factor = np.linalg.cholesky((axes / np.maximum(precisions, 0.25)) @ axes.T + 1e-20 * np.eye(dimension))
    gaussian = Mixture(np.ones(1), peak[None], factor[None])
    return gaussian, height - float(gaussian.log_density(peak[None])[0])


def point_estimates(likelihood: Likelihood, starts: Array, factor: Array) -> tuple[Array, Array, float]:
    """Return the points of greatest posterior density and of greatest likelihood, and that log likelihood."""
    prior, free = likelihood.forward.prior, likelihood.free
    limits = np.r_[np.full(free, FAR_OUT), np.full(likelihood.errors.dimension, ERROR_LIMIT)]
    low, high = -limits, limits.copy()
    for side, ends in ((-1, low), (1, high)):
        middle, near, far = prior.from_normal(side * np.outer([0, AT_A_BOUND, FAR_OUT], np.ones(free)))
        ends[:free][np.abs(far - near) <= 1e-4 * np.abs(near - middle)] = side * AT_A_BOUND

    def log_likelihood(w: Array) -> Array:
        return likelihood(np.clip(w, low, high))

    def log_density(w: Array) -> Array:
        w = np.clip(w, low, high)
        return likelihood(w) + log_standard_normal(w) - _log_stretch(prior, w[:, :free])

    most_probable, _ = maximise(log_density, starts[log_density(starts).argmax()], factor)
    starts = np.vstack([starts, most_probable])
    most_likely, height = maximise(log_likelihood, starts[log_likelihood(starts).argmax()], factor)
    return np.clip(most_probable, low, high), np.clip(most_likely, low, high), height


def _log_stretch(prior: Inputs, z: Array) -> Array:
    """Return log |dx/dz|, which turns a density of normal variables into one of the inputs themselves."""
    count, dimension = z.shape
    # Independent inputs can all be moved at once.
    steps = 1e-3 * (np.ones((1, dimension)) if prior.independent else np.eye(dimension))
    moved = (z[:, None, None] + np.array([steps, -steps])).reshape(2 * count * len(steps), dimension)
    x = prior.from_normal(moved).reshape(count, 2, len(steps), dimension)
    change = x[:, 0] - x[:, 1]
    if prior.independent:
        return np.log(np.maximum(change[:, 0], 1e-300)).sum(axis=1)
    return np.maximum(np.linalg.slogdet(change)[1], -1e4)


def modular(likelihood: Likelihood, rng: np.random.Generator) -> Likelihood:
    """Return the likelihood with the errors' unknowns fixed where they are most probable.

    The free inputs are integrated out of a linearised model first. Maximising over them too would let them absorb
    the discrepancy, and its amplitude would come out too small.
    """
    free, observed = likelihood.free, likelihood.forward.measurements.observed
    w = laplace(likelihood, rng)[0].means[0].copy()

    def linear_posterior(unknowns: Array) -> tuple[Array, Array, Array]:
        """Return the unknowns' log density, and the free inputs' means and variances."""
        errors = likelihood.error_values(np.hstack([np.zeros((len(unknowns), free)), unknowns]))
        gram, total = np.zeros((len(unknowns), free + 1, free + 1)), log_standard_normal(unknowns)
        for name, vectors in linear.items():
            variance = likelihood.noise_variance(name, errors) + likelihood.floors.get(name, 0.0)
            stacked = np.broadcast_to(vectors, (len(unknowns), *vectors.shape))
            white, log_scale = likelihood.whitened(name, errors, variance, stacked)
            gram, total = gram + white @ white.transpose(0, 2, 1), total - log_scale
        precision, pull = gram[:, :free, :free] + np.eye(free), gram[:, :free, free:]
        covariance = np.linalg.inv(precision)
        means = covariance @ pull
        total -= (gram[:, free, free] - (pull * means).sum(axis=(1, 2)) + np.linalg.slogdet(precision)[1]) / 2
        return total, means[..., 0], np.einsum("bii->bi", covariance)

    def marginal(unknowns: Array) -> Array:
        return linear_posterior(unknowns)[0]

    for _ in range(2):
        values, linear = likelihood.forward(w[None, :free]), {}
        slopes = likelihood.slopes(w[None]) if free else {n: np.zeros((1, 0, y.size)) for n, y in values.items()}
        for name, seen in observed.items():
            linear[name] = np.vstack([slopes[name][0], seen.values - values[name][0] + w[:free] @ slopes[name][0]])
        w[free:] = maximise(marginal, w[free:], np.eye(len(w) - free))[0]
        fixed = likelihood.with_errors_fixed(w)
        w[:free] = maximise(fixed.log_posterior, w[:free], np.eye(free), 1e-5)[0]
    # Fixing the unknowns hides their own uncertainty, so the amplitudes are raised until the inputs' variances have it.
    strengths, axes = np.linalg.eigh(curvature(marginal, w[free:], np.eye(len(w) - free)))
    few = max(len(seen.values) for seen in observed.values()) <= FEW_VALUES
    white = rng.standard_normal((256 if few else 32, len(strengths)))
    white[0] = 0
    logs, means, variances = linear_posterior(w[free:] + WIDER * white / np.sqrt(np.maximum(strengths, 0.5)) @ axes.T)
    logs = logs - log_standard_normal(white)
    wanted = np.average(variances + np.square(means - means[0]), axis=0, weights=np.exp(logs - logs.max()))
    amplitudes = np.array([name.endswith(".discrepancy") for name in likelihood.errors.columns])
    raised = w[free:] + np.outer(RAISES, amplitudes)
    enough = (linear_posterior(raised)[2] >= wanted).all(axis=1)
    w[free:] = raised[enough.argmax() if enough.any() else -1]
    return likelihood.with_errors_fixed(w)
