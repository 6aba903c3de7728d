"""The regressions that the automatic surrogate blends. Each maps a matrix of features to (rows, columns) values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy.special import stdtr

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.regression import weighted_ridge
from neptune_uq.surrogates.kriging_process import GaussianProcess, fit_process

if TYPE_CHECKING:
    from neptune_uq.numerics.terms import Terms

Predictor: TypeAlias = Callable[[Array], Array]
Learner: TypeAlias = Callable[[Array, Array, Array], Predictor]
"""Takes features, (rows, columns) values and importance weights, and returns a storable fit."""

# A fit's time grows as the square of its terms, and past this many a network is the better use of it.
MOST_TERMS = 300


@storable("sparse_polynomial")
@dataclass(frozen=True, eq=False)
class SparsePolynomial:
    """A polynomial chaos expansion of one column, in the variables of the inputs' basis.

    Unlike an `Expansion` it does not hold the inputs, which would go back from a worker with every fold's fit.
    """

    recurrences: Array
    indices: IntArray
    coefficients: Array

    def __call__(self, variables: Array) -> Array:
        if len(self.indices) == 1:
            return np.full((len(variables), 1), self.coefficients[0])
        terms, coefficients = self._sorted
        return terms.combine(self.recurrences, variables, coefficients)[:, None]

    @cached_property
    def _sorted(self) -> tuple["Terms", Array]:
        from neptune_uq.numerics.terms import Terms

        terms = Terms(self.indices)
        return terms, self.coefficients[terms.sort()]


def polynomial(inputs: Inputs, variables: Array, y: Array, weights: Array) -> SparsePolynomial:
    from neptune_uq.numerics.sparse_fit import fit_sparse

    found = fit_sparse(basis_of(inputs), variables, y, weights=weights, max_terms=MOST_TERMS)
    return SparsePolynomial(found.basis.recurrences, found.indices, found.coefficients[:, 0])


def process(z: Array, y: Array, weights: Array, kernel: str = "auto") -> GaussianProcess:
    """A Gaussian process follows the runs near each point, so where they were drawn from does not matter to it."""
    return fit_process(z, y, kernel=kernel)


def network(z: Array, y: Array, weights: Array, odds: bool = False) -> Predictor:
    from neptune_uq.numerics.network import fit_network

    # Each fold starts from weights of its own, so that their mistakes differ. The seed must not depend on round-off.
    return fit_network(z, y, weights, seed=int(np.arange(len(y)) @ (z[:, 0] > 0)), odds=odds)


@storable("flag_fit")
@dataclass(frozen=True, eq=False)
class FlagFit:
    """The expected value of an output that is either `low` or `high`, from a fit of the log odds of `high`."""

    fit: Predictor
    low: float
    high: float

    def __call__(self, features: Array) -> Array:
        # Student's t with 4 degrees of freedom, at the logistic curve's slope. The logistic itself would round to 0
        # or 1 a short way from the change, and so lose how far off that is.
        return self.low + (self.high - self.low) * stdtr(4, self.fit(features) * 2 / 3)


def classifier(low: float, high: float, z: Array, y: Array, weights: Array) -> FlagFit:
    return FlagFit(network(z, np.clip((y - low) / (high - low), 0, 1), weights, odds=True), low, high)


@storable("linear_fit")
@dataclass(frozen=True, eq=False)
class LinearFit:
    centre: Array
    slopes: Array
    intercept: Array

    def __call__(self, features: Array) -> Array:
        return self.intercept + (features - self.centre) @ self.slopes


def constant(features: Array, y: Array, weights: Array) -> LinearFit:
    columns = features.shape[1]
    return LinearFit(np.zeros(columns), np.zeros((columns, y.shape[1])), np.average(y, axis=0, weights=weights))


def ridge(features: Array, y: Array, weights: Array) -> LinearFit:
    return LinearFit(*weighted_ridge(features, y, weights))


@storable("logarithmic_fit")
@dataclass(frozen=True, eq=False)
class LogarithmicFit:
    """A fit of log |y - zero|, for values on one side of `zero`. Its logarithm stops at `ceiling`."""

    fit: Predictor
    zero: float
    sign: float
    ceiling: float

    def __call__(self, features: Array) -> Array:
        return self.zero + self.sign * np.exp(np.minimum(self.fit(features), self.ceiling))


def logarithmic(learner: Learner, zero: float, features: Array, y: Array, weights: Array) -> LogarithmicFit:
    logs = np.log(np.abs(y - zero) + np.finfo(float).tiny)
    # The exponential of a polynomial can overflow in an input's far tail. A log-normal output from 32 runs reaches
    # the ceiling only at 7 standard deviations.
    ceiling = float(logs.max() + np.ptp(logs))
    return LogarithmicFit(learner(features, logs, weights), zero, float(np.sign(np.median(y) - zero)), ceiling)
