"""Intrusive stochastic Galerkin: arithmetic on polynomial chaos expansions, for solvers written with arrays.

Each operation projects its result back on the basis, through the triple products E[psi_i psi_j psi_k].
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import chosen_names
from neptune_uq.core.samples import as_matrix
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.index_sets import degree_set, degree_set_size

# The coupled system has a block for each pair of terms.
MAX_TERMS = 400


class Galerkin:
    """The orthonormal polynomials of independent inputs, up to a total degree.

    >>> a = uq.Galerkin(uq.Inputs(a=uq.Normal(mean=3, std=1)), degree=2).variable("a")
    >>> round(float((a * a).mean), 6)
    10.0
    """

    def __init__(self, inputs: Inputs, degree: int) -> None:
        if not inputs.independent or degree < 1:
            raise StudyError("a Galerkin basis needs independent inputs, and a degree of 1 or more.")
        self.basis, self.degree = basis_of(inputs), degree
        limits = self.basis.highest.tolist()
        if (count := degree_set_size(limits, degree)) > MAX_TERMS:
            raise StudyError(f"degree {degree} has {count:,} terms, and the limit is {MAX_TERMS}. Lower it.")
        self.indices = degree_set(limits, degree)

    @cached_property
    def triple_products(self) -> Array:
        """E[psi_i psi_j psi_k]. The basis is orthonormal, so there is no E[psi_k^2] to divide by."""
        products = np.ones((len(self.indices),) * 3)
        for column, degrees in zip(self.basis.columns, self.indices.T):
            nodes, weights = column.polynomials.gauss(3 * self.degree // 2 + 1)
            values = column.polynomials.values(nodes, int(degrees.max()))
            products *= np.einsum("n,ni,nj,nk->ijk", weights, values, values, values)[np.ix_(degrees, degrees, degrees)]
        return np.where(np.abs(products) > 1e-12, products, 0)

    def constant(self, value: Any) -> "Chaos":
        """Return a number, or an array, that is certain."""
        return Chaos(self, np.multiply.outer(np.asarray(value, float), np.eye(len(self.indices))[0]))

    def variable(self, name: str) -> "Chaos":
        """Return an input, or one component of it."""
        columns = self.basis.inputs.columns
        column = columns.index(chosen_names(name, columns, "input")[0])
        family, degrees = self.basis.columns[column].polynomials, self.indices[:, column]
        nodes, weights = family.gauss(2 * self.degree + 8)
        x = self.basis.points(np.outer(nodes, np.eye(len(columns))[column]))[:, column]
        own = (weights * x) @ family.values(nodes, int(degrees.max()))
        return Chaos(self, np.where(self.indices.sum(axis=1) == degrees, own[degrees], 0))


@dataclass(frozen=True, eq=False)
class Chaos:
    """An uncertain number or array. The last axis of `coefficients` counts terms, and indexing acts on the others."""

    space: Galerkin
    coefficients: Array
    # So that an array on the left hands the operation to this class.
    __array_ufunc__ = None

    @property
    def mean(self) -> Array:
        return self.coefficients[..., 0]

    @property
    def std(self) -> Array:
        return np.sqrt(np.square(self.coefficients[..., 1:]).sum(axis=-1))

    def at(self, x: Any) -> Array:
        """Return the values at points, (samples, ...)."""
        basis = self.space.basis
        expansion = Expansion(basis, self.space.indices, self.coefficients.reshape(-1, len(self.space.indices)).T)
        return expansion.values(basis.variables(as_matrix(basis.inputs, x))).reshape(-1, *self.mean.shape)

    def linear(self, operator: Callable[[Array], Array]) -> "Chaos":
        """Apply a linear map that acts on the leading axes, such as `lambda c: np.roll(c, 1, axis=0)`."""
        return Chaos(self.space, operator(self.coefficients))

    def apply(self, function: Callable[[Array], Array]) -> "Chaos":
        """Apply a smooth function, such as `np.exp`, through the eigenvalues of multiplication by this."""
        values, vectors = np.linalg.eigh(self._multiplier)
        return Chaos(self.space, np.einsum("...ik,...k->...i", vectors, function(values) * vectors[..., 0, :]))

    @cached_property
    def _multiplier(self) -> Array:
        return np.tensordot(self.coefficients, self.space.triple_products, axes=1)

    def _like(self, other: Any) -> "Chaos":
        return other if isinstance(other, Chaos) else self.space.constant(other)

    def __getitem__(self, index: Any) -> "Chaos":
        return Chaos(self.space, self.coefficients[(*np.index_exp[index], slice(None))])

    def __add__(self, other: Any) -> "Chaos":
        return Chaos(self.space, self.coefficients + self._like(other).coefficients)

    def __mul__(self, other: Any) -> "Chaos":
        if not isinstance(other, Chaos):
            return Chaos(self.space, self.coefficients * np.asarray(other)[..., None])
        small, large = sorted((self, other), key=lambda chaos: chaos.coefficients.size)
        return Chaos(self.space, (small._multiplier @ large.coefficients[..., None])[..., 0])

    def __truediv__(self, other: Any) -> "Chaos":
        if not isinstance(other, Chaos):
            return self * (1 / np.asarray(other))
        return Chaos(self.space, np.linalg.solve(other._multiplier, self.coefficients[..., None])[..., 0])

    def __pow__(self, exponent: float) -> "Chaos":
        return self.apply(lambda values: values**exponent)

    def __neg__(self) -> "Chaos":
        return self * -1.0

    def __sub__(self, other: Any) -> "Chaos":
        return self + -self._like(other)

    def __rsub__(self, other: Any) -> "Chaos":
        return -self + other

    def __rtruediv__(self, other: Any) -> "Chaos":
        return self._like(other) / self

    __radd__, __rmul__ = __add__, __mul__
