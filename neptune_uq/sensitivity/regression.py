"""Weighted least squares on standardised columns, and the sensitivity measures that it gives.

The measures are those of Helton and others (2006), "Survey of sampling-based methods for uncertainty and sensitivity
analysis". An input with labels enters as an indicator for each label. Its coefficient is the standard deviation of
their joint term and its correlation is the correlation ratio, so neither depends on the labels' order.
"""

from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray, IntArray
from neptune_uq.numerics.jackknife import Bracketed

# Keeps a constant column at zero, in place of 0/0.
TINY = 1e-300


def weighted_ranks(values: Array, weights: Array) -> Array:
    """Return the weight below each value of each column, with half of the weight that ties with it."""
    ranks = np.empty(values.shape)
    for k, column in enumerate(values.T):
        which = np.unique(column, return_inverse=True)[1]
        masses = np.bincount(which, weights)
        ranks[:, k] = (masses.cumsum() - masses / 2)[which]
    return ranks


def _standardised(values: Array, weights: Array) -> Array:
    """Return centred columns of length 1, with each row multiplied by the root of its weight."""
    centred = values - values[0]
    centred = (centred - np.average(centred, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    centred /= np.abs(centred).max(axis=0, initial=0) + TINY
    return centred / (np.linalg.norm(centred, axis=0) + TINY)


@dataclass(frozen=True)
class Regressors:
    """Standardised `columns`, and the input that is the `owner` of each. A labelled input's are orthonormal."""

    columns: Array
    owner: IntArray
    labelled: BoolArray
    weights: Array

    @classmethod
    def of(cls, x: Array, labelled: BoolArray, weights: Array) -> "Regressors":
        blocks = []
        for column, is_labelled in zip(x.T, labelled):
            if is_labelled and len(labels := np.unique(column[weights > 0])) > 1:
                blocks.append(np.linalg.qr(_standardised(1.0 * (column[:, None] == labels[1:]), weights))[0])
            else:
                blocks.append(_standardised(column[:, None], weights))
        owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return cls(np.hstack(blocks), owner, labelled, weights)

    @property
    def draws(self) -> float:
        """The number of unweighted runs that these are worth (Kish, 1965)."""
        return float(self.weights.sum() ** 2 / np.square(self.weights).sum())

    @property
    def dof(self) -> float:
        return self.draws - len(self.owner) - 1

    def tied(self, tolerance: float) -> list[int]:
        """Return the inputs of which some weighted sum is constant, but for this share of their variance."""
        varying = np.flatnonzero(self.columns.any(axis=0))
        variances, directions = np.linalg.eigh(self.columns[:, varying].T @ self.columns[:, varying])
        parts = np.abs(directions[:, variances < tolerance]).max(axis=1, initial=0)
        return np.unique(self.owner[varying[parts > 0.1 * parts.max(initial=0)]]).tolist()

    def measures(self, y: Array, variances: Array) -> dict[str, Bracketed | Array]:
        """Return measures for (runs, entries) values. A field's pooled measure is its mean, weighted by `variances`."""
        from scipy.special import fdtri

        def pooled(values: Array) -> Array:
            mean = values @ variances / variances.sum() if variances.any() else np.full(values.shape[:-1], np.nan)
            return np.concatenate([np.where(variances > 0, values, np.nan), mean[..., None]], axis=-1)

        x, y, draws = self.columns, _standardised(y, self.weights), self.draws
        inverse, projections = np.linalg.pinv(x.T @ x, hermitian=True), x.T @ y
        slopes, influence = inverse @ projections, inverse @ x.T
        squares = np.square(y - x @ slopes)
        residual, first = squares.sum(axis=0), self.owner.searchsorted(np.arange(len(self.labelled)))
        # White's (1980) errors, since the residuals of ranks are larger in the middle than at the ends.
        coefficient, correlation, scatter = slopes[first], projections[first], np.square(influence[first]) @ squares
        gained = coefficient**2 / (inverse.diagonal()[first, None] + TINY)
        for k in np.flatnonzero(self.labelled):
            own = self.owner == k
            coefficient[k], correlation[k] = (np.linalg.norm(v[own], axis=0) for v in (slopes, projections))
            scatter[k] = (np.square(influence[own].T @ (slopes[own] / (coefficient[k] + TINY))) * squares).sum(axis=0)
            gained[k] = (slopes[own] * (np.linalg.pinv(inverse[np.ix_(own, own)]) @ slopes[own])).sum(axis=0)
        # The second term is the error of the standard deviations by which the columns were divided.
        errors = np.sqrt(scatter * draws / self.dof + np.square(coefficient * (1 - coefficient**2)) / draws)
        # Scheffe's multiplier allows for labels' effects that the data chose. For one column it is Student's t.
        widths = np.bincount(self.owner)[:, None]
        multiplier = np.sqrt(widths * fdtri(widths, self.dof, 0.95))
        return {
            "coefficient": Bracketed.about(pooled(coefficient), pooled(multiplier * errors)),
            "correlation": pooled(correlation),
            "partial_correlation": pooled(np.sign(coefficient) * np.sqrt(gained / (gained + residual + TINY))),
            "variance_explained": pooled(np.maximum(1 - residual * (draws - 1) / self.dof, 0)),
        }
