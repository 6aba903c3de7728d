"""A fit of one output that knows its own error at each point: a Gaussian process about a trend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.core.inputs import Inputs
from neptune_uq.learning.warps import Warp, warps_for
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.encoding import Encoding
from neptune_uq.surrogates.kriging_process import GaussianProcess, fit_process
from neptune_uq.surrogates.true_model import held_out_variances, scalar_output, surrogate_in

Values: TypeAlias = Callable[[Array], Array]
"""From (rows, inputs) points to (rows, columns) values."""


class Band(Protocol):
    def __call__(self, x: Array, spread: bool = True) -> Array:
        """Return the (3, rows) lower end, prediction and upper end of a number's 95% interval.

        Without its `spread` only the prediction counts, which is quicker.
        """


# The normal distribution's 97.5% point.
SURE = 1.96
# One run that failed among others that did not says nothing of its neighbourhood. Two side by side do.
FAILED_NEIGHBOURS = 2


@dataclass(frozen=True)
class Emulator:
    """A process on the `warp`'s scale, added to a multiple of the `trend` if there is one.

    The process gives the error's size from point to point. The rows of `misses` give its size overall, and its shape
    along a field: they are what the fit missed at runs that were left out of it, each over that size.
    """

    encoding: Encoding
    warp: Warp
    trend: Values | None
    process: GaussianProcess
    misses: Array
    runs: Array
    failed: BoolArray

    def __call__(self, x: Array) -> Array:
        """Return the (rows, columns) prediction, which is NaN among failed runs."""
        return self.warp.inverse(self._mean(x))

    def band(self, x: Array, spread: bool = True, sure: float = SURE) -> Array:
        mean, reach = self._mean(x), np.zeros(1)
        if spread:
            reach = np.hypot(
                sure * np.linalg.norm(self.misses) * self._spread(x), self._inherited(x, np.array([[sure]]))
            )
        return np.sort([self.warp.inverse(mean + side * reach)[:, 0] for side in (-1, 0, 1)], axis=0)

    def drawn(self, x: Array, germs: Array) -> Array:
        """Return the prediction with an error added, for a row of standard normals for each of the `misses`."""
        return self.warp.inverse(
            self._mean(x) + self._spread(x) * (germs.T @ self.misses) + self._inherited(x, germs[::-1])
        )

    def covariance(self, x: Array) -> Array:
        """Return the covariance of the errors at some points, up to a factor."""
        return self.process.covariance(self.encoding.scaled(x))

    def germs(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        """Return (count, misses, points) standard normals, which are alike between points as the errors are."""
        variances, axes = np.linalg.eigh(self.covariance(x))
        factor = axes * np.sqrt(np.maximum(variances, 0) + self.process.noise_variance.sum())
        factor /= np.linalg.norm(factor, axis=1, keepdims=True) + np.finfo(float).tiny
        return rng.standard_normal((count, len(self.misses), len(x))) @ factor.T

    def _mean(self, x: Array) -> Array:
        z = self.encoding.scaled(x)
        mean = self.process(z)
        if self.trend:
            mean += self.process.lower_weight * self.warp(self.trend(x))
        if np.count_nonzero(self.failed) >= FAILED_NEIGHBOURS:
            nearest = self._tree.query(z, FAILED_NEIGHBOURS)[1]
            mean[self.failed[nearest].all(axis=1)] = np.nan
        return mean

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.runs)

    def _inherited(self, x: Array, germs: Array) -> Array:
        """Return what a cheaper fidelity's own error adds. It is fitted at every run, and so no miss here shows it."""
        if not isinstance(self.trend, Emulator):
            return np.zeros(1)
        erring = self.trend.drawn(x, np.resize(germs, (len(self.trend.misses), germs.shape[1])))
        return self.process.lower_weight * (self.warp(erring) - self.warp(self.trend(x)))

    def _spread(self, x: Array) -> Array:
        """What the process takes for noise is error too, since the model may simply be rough."""
        variances = self.process.variance(self.encoding.scaled(x)) + self.process.noise_variance
        return np.sqrt(variances.sum(axis=1, keepdims=True) / (self.process.amplitudes.sum() or 1))


def bands_of(fits: Mapping[str, Emulator] | None, view: Ensemble, outputs: Sequence[str]) -> dict[str, Band]:
    """Return each output's band: that of its fit, or else an unchecked surrogate's, or else none at all."""
    if fits or not (surrogate := surrogate_in(view)):
        return {name: fit.band for name, fit in (fits or {}).items()}
    variances = held_out_variances(surrogate)

    def band(name: str, x: Array, spread: bool = True) -> Array:
        y = scalar_output(name, view.evaluate(x)[name])
        return y + SURE * np.sqrt(variances[name]) * np.array([[-1], [0], [1]])

    return {name: partial(band, name) for name in outputs}


def emulate(
    inputs: Inputs,
    x: Array,
    y: Array,
    focus: BoolArray,
    target: Array | None = None,
    trend: Values | None = None,
    last: Emulator | None = None,
) -> Emulator:
    """Return the fit, on whichever scale best predicts the runs in `focus` when each is left out.

    `y` is (runs, columns), and NaN where a run failed. Values near `target` are those that matter. The `last` round's
    fit is refined too, since a search from scratch can lose a good one.

    >>> inputs, x = uq.Inputs(a=uq.Uniform(low=0, high=1)), np.linspace(0, 1, 9)[:, None]
    >>> fit = emulate(inputs, x, np.sin(4 * x), np.ones(9, bool))
    >>> low, middle, high = fit.band(np.array([[0.3]]))[:, 0]
    >>> bool(low < np.sin(1.2) < high < low + 0.001)
    True
    """
    encoding, ok = Encoding.of(inputs, x), np.isfinite(y).all(axis=1)
    z, lower = encoding.scaled(x), trend(x[ok]) if trend else y[ok]
    focus = focus[ok] if focus[ok].any() else np.ones(ok.sum(), bool)
    warps, fits = warps_for(y[ok], target), []
    # A trend that is rough where it matters does more harm than good.
    tries: list[tuple[Warp, Values | None, GaussianProcess | None]] = [
        (warp, own, None) for warp in warps for own in ([trend, None] if trend else [None])
    ]
    if last and last.runs.shape[1] == z.shape[1]:
        tries += [(warp, last.trend and trend, last.process) for warp in warps if type(warp) is type(last.warp)][:1]
    for warp, own, start in tries:
        t = warp(y[ok])
        process = fit_process(z[ok], t, noise=warp.noise(t), lower=warp(lower) if own else None, start=start)
        missed = np.hypot.reduce((warp.inverse(t - process.left_out) - y[ok])[focus], axis=1, initial=0)
        # The mean of the square roots: one wild miss does not decide, and nor do a few runs that are hit exactly.
        fits.append((warp.handicap * float(np.sqrt(missed).mean()) ** 2, warp, own, process))
    _, warp, trend, process = min(fits, key=lambda fit: fit[0])
    return Emulator(encoding, warp, trend, process, _misses(process, focus), z, ~ok)


def _misses(process: GaussianProcess, focus: BoolArray) -> Array:
    """Return a factor of the covariance of the left-out errors, each over the process's relative spread there.

    A left-out error is its run's weight times that spread's square (Dubrule, 1983). The errors are never taken to be
    smaller than the process itself expects.
    """
    left_out, weights = process.left_out[focus], process.weights[focus] * process.reference.unit
    tiny = np.finfo(float).tiny
    spreads = np.sqrt(
        np.hypot.reduce(left_out, axis=1, initial=0) / (np.hypot.reduce(weights, axis=1, initial=0) + tiny)
    )
    misses = np.linalg.qr(weights * spreads[:, None], mode="r") / np.sqrt(len(weights))
    size = np.linalg.norm(misses)
    return misses * max(1, np.sqrt(process.amplitudes.sum()) / size) if size else misses
