"""Cheap problems with exact answers, for trying and testing methods: `use = "neptune_kernels.problems:Ishigami"`.

Each brings its own inputs and fidelities, is vectorised, and has one output, `y`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions.continuous import LogNormal, Normal, Uniform
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs

Values = Mapping[str, Any]
ANGLE = Uniform(low=-math.pi, high=math.pi)
UNIT = Uniform(low=0, high=1)


class AnalyticProblem:
    vectorized = True
    inputs: Inputs


class Ishigami(AnalyticProblem):
    """y = sin x1 + a sin^2 x2 + b x3^4 sin x1."""

    inputs = Inputs(x1=ANGLE, x2=ANGLE, x3=ANGLE)

    def __init__(self, a: float = 7.0, b: float = 0.1) -> None:
        self.a, self.b = a, b
        first, second, joint = (1 + b * math.pi**4 / 5) ** 2 / 2, a**2 / 8, 8 * b**2 * math.pi**8 / 225
        self.mean, self.variance = a / 2, first + second + joint
        self.first_order = {"x1": first / self.variance, "x2": second / self.variance, "x3": 0.0}
        self.total = self.first_order | {"x1": (first + joint) / self.variance, "x3": joint / self.variance}

    def __call__(self, x: Values) -> dict[str, Array]:
        return {"y": np.sin(x["x1"]) * (1 + self.b * np.square(x["x3"] ** 2)) + self.a * np.sin(x["x2"]) ** 2}


class IshigamiEnsemble(AnalyticProblem):
    """Ishigami's function with a = 5, and two cheaper imitations whose correlations with it are 0.9997 and 0.9465."""

    inputs = Ishigami.inputs
    fidelities = (
        {"form": "rough", "cost": 0.001},
        {"form": "close", "cost": 0.05},
        {"form": "true", "cost": 1.0},
    )
    mean = 2.5

    def __call__(self, x: Values, *, form: str) -> dict[str, Array]:
        a, b, power = {"rough": (3, 0.9, 1), "close": (4.75, 0.1, 2), "true": (5, 0.1, 2)}[form]
        return {"y": np.sin(x["x1"]) * (1 + b * (x["x3"] ** 2) ** power) + a * np.sin(x["x2"]) ** 2}


class GFunction(AnalyticProblem):
    """Sobol's y = prod (|4 x_i - 2| + a_i) / (1 + a_i), which has a kink in every input."""

    mean = 1.0

    def __init__(self, a: Sequence[float] = (0, 1, 4.5, 9, 99, 99, 99, 99)) -> None:
        self.a = {f"x{k + 1}": value for k, value in enumerate(a)}
        self.inputs = Inputs(**dict.fromkeys(self.a, UNIT))
        alone = {name: 1 / (3 * (1 + value) ** 2) for name, value in self.a.items()}
        self.variance = math.prod(1 + part for part in alone.values()) - 1
        self.first_order = {name: part / self.variance for name, part in alone.items()}
        self.total = {name: self.first_order[name] * (1 + self.variance) / (1 + alone[name]) for name in alone}

    def __call__(self, x: Values) -> dict[str, Any]:
        return {"y": math.prod((np.abs(4 * x[name] - 2) + a) / (1 + a) for name, a in self.a.items())}


class Borehole(AnalyticProblem):
    """The flow of water, in m^3 a year, through a borehole between two aquifers."""

    inputs = Inputs(
        radius=Normal(mean=0.1, std=0.0161812, unit="m"),
        influence_radius=LogNormal(median=math.exp(7.71), log_std=1.0056, unit="m"),
        upper_transmissivity=Uniform(low=63070, high=115600, unit="m^2/year"),
        upper_head=Uniform(low=990, high=1110, unit="m"),
        lower_transmissivity=Uniform(low=63.1, high=116, unit="m^2/year"),
        lower_head=Uniform(low=700, high=820, unit="m"),
        length=Uniform(low=1120, high=1680, unit="m"),
        conductivity=Uniform(low=9855, high=12045, unit="m/year"),
    )

    def __call__(self, x: Values) -> dict[str, Array]:
        spread, upper = np.log(x["influence_radius"] / x["radius"]), x["upper_transmissivity"]
        hole = 2 * x["length"] * upper / (x["radius"] ** 2 * x["conductivity"])
        resistance = hole + spread * (1 + upper / x["lower_transmissivity"])
        return {"y": 2 * math.pi * upper * (x["upper_head"] - x["lower_head"]) / resistance}


class LogNormalDiffusion(AnalyticProblem):
    """y = u(1) for -(a u')' = 1, with u(0) = 0 and no flux at 1, by the midpoint rule on 4, 8, 16, ... cells.

    ln a = sum_k c_k sqrt2 cos(k pi x) xi_k, with c_k proportional to 1/k and sum c_k^2 = sigma^2.
    """

    def __init__(self, modes: int = 16, levels: int = 5, sigma: float = 1.0) -> None:
        self.inputs = Inputs(xi=Normal(mean=0, std=1, size=modes))
        self.fidelities = [{"cells": 4 * 2**level, "cost": 4**level} for level in range(levels)]
        self.wavenumbers = np.arange(1, modes + 1)[:, None]
        self.amplitudes = sigma * math.sqrt(2) / self.wavenumbers / np.linalg.norm(1 / self.wavenumbers)
        self.mean = self.mean_at(2**14)

    def mean_at(self, cells: int) -> float:
        """Return the exact mean on a grid; `mean` is the fine-grid limit."""
        modes, weights = self._grid(cells)
        return float(np.exp((modes**2).sum(axis=0) / 2) @ weights)

    def _grid(self, cells: int) -> tuple[Array, Array]:
        centres = (np.arange(cells) + 0.5) / cells
        return self.amplitudes * np.cos(math.pi * self.wavenumbers * centres), (1 - centres) / cells

    def __call__(self, x: Values, *, cells: int) -> dict[str, Array]:
        modes, weights = self._grid(cells)
        return {"y": np.exp(-x["xi"] @ modes) @ weights}


class ExponentialPlate(AnalyticProblem):
    """y = the integral of exp(a s + b t + c s t) over the unit square, by the midpoint rule on `ns` by `nt` cells."""

    inputs = Inputs(a=Normal(mean=0.5, std=1), b=Normal(mean=0.2, std=0.5), c=Normal(mean=0, std=0.5))
    fidelities = tuple({"ns": 2**level, "nt": 2**level} for level in range(5))

    @property
    def mean(self) -> float:
        """The fine-grid limit."""
        return (4 * self.mean_at(512, 512) - self.mean_at(256, 256)) / 3

    def mean_at(self, ns: int, nt: int) -> float:
        s, t, st = self._grid(ns, nt)
        return float(np.exp(0.5 * s + 0.2 * t + (s**2 + t**2 / 4 + st**2 / 4) / 2).mean())

    def cost(self, group: Sequence[Values]) -> float:
        return sum((settings["ns"] * settings["nt"]) ** 1.5 for settings in group)

    def _grid(self, ns: int, nt: int) -> Array:
        s, t = np.repeat((np.arange(ns) + 0.5) / ns, nt), np.tile((np.arange(nt) + 0.5) / nt, ns)
        return np.array([s, t, s * t])

    def __call__(self, x: Values, *, ns: int, nt: int) -> dict[str, Array]:
        return {"y": np.exp(np.column_stack([x["a"], x["b"], x["c"]]) @ self._grid(ns, nt)).mean(axis=1)}


class Monomials(AnalyticProblem):
    """x, x^2, ..., x^5 on [0, 1] as five models of x^5, each ten times dearer than the last."""

    inputs = Inputs(x=UNIT)
    fidelities = tuple({"power": power, "cost": 10.0 ** (power - 5)} for power in range(1, 6))
    mean = 1 / 6

    @property
    def covariance(self) -> Array:
        """The exact covariance of the five models."""
        powers = np.arange(1, 6)
        return 1 / (np.add.outer(powers, powers) + 1) - 1 / np.outer(powers + 1, powers + 1)

    def __call__(self, x: Values, *, power: int) -> dict[str, Array]:
        return {"y": x["x"] ** power}


class EuropeanCall(AnalyticProblem):
    """The discounted payoff of a call at the money on geometric Brownian motion, over one year.

    Euler's scheme takes 4^level steps, and Milstein's 2^level. The input holds the finest level's increments.
    """

    price, rate, volatility = 100.0, 0.05, 0.2

    def __init__(self, scheme: Literal["euler", "milstein"] = "euler", levels: int = 4) -> None:
        if scheme not in ("euler", "milstein"):
            raise StudyError(f'scheme = {scheme!r} must be "euler" or "milstein".')
        self.milstein = scheme == "milstein"
        steps = [(2 if self.milstein else 4) ** level for level in range(levels)]
        self.inputs = Inputs(increments=Normal(mean=0, std=1, size=steps[-1]))
        self.fidelities = [{"steps": count, "cost": count} for count in steps]
        upper = self.rate / self.volatility + self.volatility / 2
        self.mean = self.price * float(ndtr(upper) - math.exp(-self.rate) * ndtr(upper - self.volatility))

    def __call__(self, x: Values, *, steps: int) -> dict[str, Array]:
        fine = x["increments"]
        shocks = self.volatility * fine.reshape(len(fine), steps, -1).sum(axis=2) / math.sqrt(fine.shape[1])
        growth = 1 + self.rate / steps + shocks
        if self.milstein:
            growth += (shocks**2 - self.volatility**2 / steps) / 2
        return {"y": math.exp(-self.rate) * self.price * np.maximum(growth.prod(axis=1) - 1, 0)}
