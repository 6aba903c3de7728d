"""Sparse polynomial fits of arrays. A field is fitted through its principal components."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.numerics.basis import Basis
from neptune_uq.numerics.candidates import Candidates, first_candidates
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.index_sets import merged
from neptune_uq.numerics.pursuit import Pursuit, Screen

# A fit's time grows as the square of its terms.
MOST_TERMS = 1000
# With as many terms as runs, nothing would be left to judge the fit by.
MOST_TERMS_A_ROW = 0.95
# No term is fitted to round-off: that of the mean, and that of the fit as a share of the output's spread.
ROUND_OFF = 2 * np.finfo(float).eps
RESOLUTION = 1e-12
POWER_ITERATIONS = 3
# A field's next component is left out once it holds less than this share of the error that each entry already has.
NEGLIGIBLE_SHARE = 0.05

ScalarFit: TypeAlias = Callable[[Array, float], tuple[IntArray, Array, float]]
"""Takes centred values of unit size and their resolution; returns indices, coefficients and the error's variance."""


def fit_sparse(
    basis: Basis,
    z: Array,
    y: Array,
    *,
    weights: Array | None = None,
    candidates: Candidates | None = None,
    max_terms: int | None = None,
    start: Expansion | None = None,
) -> Expansion:
    """Return a sparse least-squares fit of finite y, (rows,) or (rows, entries), at the basis's variables z.

    Only terms that stand out from the residual are kept, so pure noise usually gives the constant alone. Without
    `candidates` the basis adapts. `start` is an earlier fit, to some of these rows, whose terms are tried first.
    `weights` are the rows' importance weights.
    """
    y = y.reshape(len(z), -1)
    most = min(max_terms or MOST_TERMS, max(int(MOST_TERMS_A_ROW * len(z)), min(len(z) - 1, 2)))
    offered, first = candidates or first_candidates(basis.highest, len(z)), None
    if start is not None and y.shape[1] == 1:
        offered, first = offered.including(start.indices)
    screen = Screen(basis, z, np.ones(len(z)) if weights is None else weights / weights.mean(), offered)

    def fit_scalar(values: Array, resolution: float) -> tuple[IntArray, Array, float]:
        pursuit = Pursuit(screen, values, most, resolution)
        if first is not None:
            pursuit.start_from(first)
        else:
            pursuit.start_dense()
        pursuit.settle() if candidates else pursuit.explore()
        error = pursuit.noise * (1 + pursuit.inverse.trace())
        return pursuit.screen.candidates.indices[pursuit.chosen], pursuit.coefficients, error

    return fit_entries(basis, y, fit_scalar)


def fit_entries(basis: Basis, y: Array, fit_scalar: ScalarFit) -> Expansion:
    """Return the expansion of y, (rows, entries), free of its offset and units. A constant entry gets exact zeros."""
    rows, entries = y.shape
    # Taken about the first row, so that a constant's mean is exact; and scaled before squaring, which could overflow.
    mean = y[0] + (y - y[0]).sum(axis=0) / rows
    rest = y - mean
    scale, round_off = np.abs(rest).max(axis=0), ROUND_OFF * np.abs(mean)
    varying = (scale > 4 * round_off).nonzero()[0]
    if not len(varying):
        return Expansion(basis, np.zeros((1, basis.dimension), np.int16), mean[None, :])
    if entries == 1:
        indices, coefficients, _ = fit_scalar(rest[:, 0] / scale, RESOLUTION + round_off[0] / scale[0])
        coefficients = coefficients[:, None] * scale
    else:
        resolutions = RESOLUTION + round_off[varying] / scale[varying]
        indices, scaled = _fit_components(rest[:, varying] / scale[varying], resolutions, fit_scalar)
        coefficients = np.zeros((len(indices), entries))
        coefficients[:, varying] = scaled * scale[varying]
    coefficients[0] += mean
    return Expansion(basis, indices, coefficients)


def _fit_components(rest: Array, resolutions: Array, fit_scalar: ScalarFit) -> tuple[IntArray, Array]:
    rows, entries = rest.shape
    errors, fits = np.zeros(entries), list[tuple[IntArray, Array, Array]]()
    while len(fits) < min(rows, entries):
        remaining = np.einsum("ne,ne->e", rest, rest) / rows
        unfinished = remaining > NEGLIGIBLE_SHARE * errors + resolutions**2
        if not unfinished.any():
            break
        scores = _leading_scores(rest, remaining, unfinished)
        loadings = np.einsum("n,ne->e", scores, rest) / rows
        rest -= scores[:, None] * loadings
        indices, coefficients, error = fit_scalar(scores, float((resolutions / (np.abs(loadings) + 1e-300)).min()))
        errors += error * loadings**2
        fits.append((indices, coefficients, loadings))
    if not fits:
        return fit_scalar(np.zeros(rows), 1.0)[0], np.zeros((1, entries))
    union, places = merged([indices for indices, _, _ in fits])
    total = np.zeros((len(union), entries))
    for at, (_, coefficients, loadings) in zip(places, fits):
        total[at] += coefficients[:, None] * loadings
    return union, total


def _leading_scores(rest: Array, remaining: Array, unfinished: Array) -> Array:
    # Any direction gives an exact decomposition, so a few power iterations do, and one component is found at a time.
    scores = rest[:, np.argmax(remaining * unfinished)]
    for _ in range(POWER_ITERATIONS):
        scores = np.einsum("ne,e->n", rest, np.einsum("n,ne->e", scores, rest) * unfinished)
        scores /= np.sqrt(np.square(scores).mean())
    return scores
