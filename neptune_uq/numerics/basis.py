"""The independent variables behind a model's inputs, each with its orthonormal polynomials."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.distributions import (
    Beta,
    Binomial,
    Distribution,
    Exponential,
    Gamma,
    LogNormal,
    LogUniform,
    Normal,
    Poisson,
    RandomField,
    Uniform,
)
from neptune_uq.core.errors import StudyError, located
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.numerics import polynomials
from neptune_uq.numerics.polynomials import HIGHEST_DEGREE, Polynomials

# A tail that reaches further than this many interquartile ranges is too heavy for polynomials in the value itself.
HEAVY_TAIL = 60.0
WIDEST_SCORE = 8.2
MEASURE_POINTS = 4097


@storable("polynomial_variable")
@dataclass(frozen=True, eq=False)
class Variable:
    """Polynomials in (z - shift) / scale, where z is a column's "value", its "log", or its normal "score"."""

    polynomials: Polynomials
    shift: float = 0.0
    scale: float = 1.0
    mapping: str = "value"
    discrete: bool = False


@storable("polynomial_basis")
@dataclass(frozen=True, eq=False)
class Basis:
    """Products of one polynomial for each column. They are orthonormal, so all but the constant have zero mean."""

    inputs: Inputs
    columns: tuple[Variable, ...]

    @property
    def dimension(self) -> int:
        return len(self.columns)

    @cached_property
    def highest(self) -> IntArray:
        """The highest degree that each column has."""
        return np.array([column.polynomials.highest for column in self.columns])

    @cached_property
    def recurrences(self) -> Array:
        """For compiled code, (columns, degrees, 2): each shift and scale, and then each centre and spread."""
        packed = np.ones((self.dimension, HIGHEST_DEGREE + 2, 2))
        for rows, column in zip(packed, self.columns):
            family = column.polynomials
            rows[0] = column.shift, column.scale
            rows[1 : family.highest + 2] = np.column_stack([family.centres, family.spreads])
        return packed

    def variables(self, x: Array) -> Array:
        """Return the independent variables z at inputs x."""
        logs, scores = self._mapped
        if not logs and not scores:
            return x
        z = np.array(x, order="C")
        with np.errstate(divide="ignore", invalid="ignore"):
            z[:, logs] = np.log(x[:, logs])
        if scores:
            z[:, scores] = self.inputs.to_normal(x)[:, scores]
        return z

    def checked_variables(self, x: Array) -> Array:
        """Return `variables` for runs made elsewhere, which may lie where the inputs' distributions do not."""
        z = self.variables(x)
        if not np.isfinite(z).all():
            row, column = np.argwhere(~np.isfinite(z))[0]
            name = self.inputs.columns[column]
            raise StudyError(f"{name} is {x[row, column]:g} in run {row}, which its distribution cannot give.")
        return z

    def points(self, t: Array) -> Array:
        """Return the inputs x at which the polynomials' own arguments are t."""
        logs, scores = self._mapped
        x = self.recurrences[:, 0, 0] + self.recurrences[:, 0, 1] * t
        x[:, logs] = np.exp(x[:, logs])
        if scores:
            normals = np.zeros(x.shape)
            normals[:, scores] = x[:, scores]
            x[:, scores] = self.inputs.from_normal(normals)[:, scores]
        return x

    @cached_property
    def _mapped(self) -> tuple[list[int], ...]:
        return tuple([j for j, c in enumerate(self.columns) if c.mapping == mapping] for mapping in ("log", "score"))


@lru_cache(maxsize=32)
def basis_of(inputs: Inputs) -> Basis:
    """Return the basis for these inputs."""
    columns: list[Variable] = []
    for name, distribution in inputs.uncertain.items():
        with located(f"inputs.{name}"):
            own = Variable(polynomials.hermite(), mapping="score") if name in inputs.correlated else None
            columns += [own or variable_of(distribution)] * (distribution.size or 1)
    return Basis(inputs, tuple(columns))


def variable_of(distribution: Distribution) -> Variable:
    """Return a distribution's Askey family if it has one, and otherwise polynomials built for it."""
    match distribution:
        case LogNormal():
            return _of_logarithm(distribution.logarithm())
        case LogUniform(low=low, high=high):
            return _of_logarithm(Uniform(low=math.log(low), high=math.log(high)))
        case Uniform(low=low, high=high):
            return Variable(polynomials.legendre(), low / 2 + high / 2, (high - low) / 2)
        case Normal(mean=mean, std=std, low=low, high=high) if low == -math.inf and high == math.inf:
            return Variable(polynomials.hermite(), mean, std)
        case RandomField():
            return Variable(polynomials.hermite())
        case Beta(alpha=alpha, beta=beta, low=low, high=high):
            return Variable(polynomials.jacobi(alpha, beta), low, high - low)
        case Gamma() | Exponential() if not distribution.truncated:
            return Variable(polynomials.laguerre(getattr(distribution, "shape", 1.0)), 0.0, distribution.scale)
        case Poisson(mean=mean) if not distribution.truncated:
            return Variable(polynomials.charlier(mean), discrete=True)
        case Binomial(trials=trials, probability=probability) if not distribution.truncated:
            return Variable(polynomials.krawtchouk(trials, probability), discrete=True)
    return _of_atoms(*distribution.atoms()) if distribution.discrete else _of_quantiles(distribution)


def _of_atoms(values: Array, probabilities: Array) -> Variable:
    mean = float(probabilities @ values)
    std = math.sqrt(probabilities @ np.square(values - mean)) or 1.0
    return Variable(polynomials.from_measure((values - mean) / std, probabilities), mean, std, discrete=True)


def _of_logarithm(logarithm: Distribution) -> Variable:
    # Polynomials in a log-normal value itself cannot represent every function of it; those in its logarithm can.
    inner = variable_of(logarithm)
    return Variable(inner.polynomials, inner.shift, inner.scale, "log")


def _of_quantiles(distribution: Distribution) -> Variable:
    from scipy.special import ndtr

    # The trapezium rule in the normal score converges geometrically, and resolves the tails.
    score = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, MEASURE_POINTS)
    values = distribution.ppf(ndtr(score))
    lower, median, upper = distribution.ppf(np.array([0.25, 0.5, 0.75])).tolist()
    if not np.abs(values - median).max() < HEAVY_TAIL * (upper - lower):
        return Variable(polynomials.hermite(), mapping="score")
    family = polynomials.from_measure((values - median) / (upper - lower), np.exp(-(score**2) / 2))
    return Variable(family, median, upper - lower)
